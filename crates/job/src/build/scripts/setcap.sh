#!/bin/sh
# Stands in for setcap, which cannot work in the sandbox. It records each request for packaging.
while [ $# != 0 ]; do
    case $1 in
    -v) exit 0 ;;
    -q) shift ;;
    -n) shift 2 ;;
    *)
        file=$(realpath -e -- "$2") || exit
        printf '%s\t%s\n' "$1" "$file" >>/build/capabilities
        shift 2
        ;;
    esac
done
