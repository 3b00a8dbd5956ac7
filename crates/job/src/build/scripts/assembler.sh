#!/bin/sh
# GCC runs this in place of its assembler, and passes all of its own options in a variable. Objects
# that were compiled for this machine's processor get a mark, which survives linking and stripping.

directory=${0%/*}
COMPILER_PATH=$(printf '%s\n' "$COMPILER_PATH" | sed "s|$directory/*:*||g")
[ -n "$COMPILER_PATH" ] || unset COMPILER_PATH
assembler=as
[ -z "$COLLECT_GCC" ] || assembler=$("$COLLECT_GCC" -print-prog-name=as)

case $COLLECT_GCC_OPTIONS in
*"'-march=native"* | *"'-mcpu=native"*)
    : >"$directory/used"
    # With -pipe, the code arrives on standard input.
    case $COLLECT_GCC_OPTIONS in *"'-pipe'"*) set -- "$@" - ;; esac
    set -- "$@" "$directory/mark.s"
    ;;
esac
exec "$assembler" "$@"
