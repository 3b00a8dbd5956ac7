#!/bin/sh
# ccache runs the preprocessor through this script, and hashes the output for its full key. The
# script adds the inputs that the preprocessed text does not show. If it cannot, it fails, and
# ccache then runs the compiler and stores nothing.

set -ef
# shellcheck source=crates/job/src/build/scripts/common.sh
. /cache/debwright/common.sh

# Prints gcc, clang or nvcc. Fails for a wrapper script, because its inputs are unknown.
compiler_family() {
    program=$(readlink -e "$(command -v "$1")")
    ! is_writable "$program" && [ "$(head -c 4 "$program")" = "$(printf '\177ELF')" ] || return 1
    case ${program##*/} in
    nvcc) echo nvcc ;;
    clang*) echo clang ;;
    *gcc* | *g++* | *-linux-*-cc | *-linux-*-c++) echo gcc ;;
    *) return 1 ;;
    esac
}

# `nvcc -E` shows only the device's side. A real compilation preprocesses the source once for the
# host and once for each kind of GPU, so this asks nvcc for those commands and runs them all.
preprocess_cuda() {
    "$@" --dryrun -c -o "$scratch/object.o" 2>"$scratch/steps"
    sed -n 's/^#\$ \(.* -E .*\) -o "[^"]*" *$/\1/p' "$scratch/steps" >"$scratch/commands"
    [ "$(wc -l <"$scratch/commands")" -ge 2 ]
    # nvcc finds the host compiler on a PATH of its own.
    PATH=$(sed -n 's/^#\$ PATH=//p' "$scratch/steps")
    while read -r step; do
        eval "set -- $step"
        host_family=$(compiler_family "$1")
        [ "$host_family" = gcc ] || [ "$host_family" = clang ]
        "$@"
    done <"$scratch/commands"
}

# Older versions of ccache read the text from standard output.
output=/dev/stdout previous=
for argument; do
    shift
    case $previous/$argument in
    -o/*) output=$argument ;;
    */-o | */-E) ;;
    *) set -- "$@" "$argument" ;;
    esac
    previous=$argument
done

family=$(compiler_family "$1")
if assembler=$(command -v as) && is_writable "$(readlink -e "$assembler")"; then exit 1; fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# ccache leaves -D and -I out of the full key. That is wrong if the object records them.
named_options=
case $family/"$* " in
nvcc/*) (preprocess_cuda "$@") >"$scratch/text" ;;
clang/*offload* | clang/*openmp-targets* | clang/*sycl* | clang/*"-x hip "* | \
    clang/*".hip "* | clang/*".cu "*)
    named_options=$*
    "$@" -E >"$scratch/text"
    # Clang bundles the text for the host and for each GPU, but only for some languages.
    grep -q '__CLANG_OFFLOAD_BUNDLE____START__ host' "$scratch/text" ;;
*) "$@" -E >"$scratch/text" ;;
esac
case $* in *-[fg]record-*) named_options=$* ;; esac

export LC_ALL=C
# The assembler reads such files itself. Adjacent string literals are joined before the search.
if sed '/^#/d' "$scratch/text" | tr -d ' \t\n' | sed 's/""//g' |
    grep -qiE '\.(include|incbin)["\\%]'; then
    exit 1
fi

sed -n 's/^# [0-9]* "\(.*\)"[ 0-9]*$/\1/p' "$scratch/text" | sort -u >"$scratch/names"
# A name with a backslash is escaped, so its file cannot be read here.
if grep -qE -e "^$output_pattern\$" -e '[\]' "$scratch/names"; then exit 1; fi
# A #line directive may name a file that does not exist.
while read -r name; do
    if [ -f "$name" ]; then printf '%s\0' "$name"; fi
done <"$scratch/names" | xargs -0 cat -- >"$scratch/sources"
# The preprocessed text does not name an embedded file, so the direct key would miss it.
if grep -aqE '^[[:space:]]*#[[:space:]]*embed|__has_embed' "$scratch/sources"; then exit 1; fi

# The debug information has columns, which the preprocessed text loses, so the sources count too.
# Clang even records their checksums. For GCC, a definition matters only where it is used: a new
# build number in a common header then recompiles only the files that use it.
definitions='/^[[:space:]]*#[[:space:]]*define[[:space:]]/d'
[ "$family" = gcc ] || [ "$family" = nvcc ] || definitions=
digest=$({ echo "$named_options"; compiler_variables; sed "$definitions" "$scratch/sources"; } |
    sha256sum)
{ cat "$scratch/text"; printf '\ninputs_%s\n' "${digest%% *}"; } >"$output"
