# Shell functions with which the packaging tests fill the staging tree `stage`.

LIB=usr/lib/$(gcc -print-multiarch)

# library PATH SONAME [GCC_ARGUMENT...]
# Stages a shared library whose answer() returns $ANSWER. $MORE is appended to its source.
library() {
    mkdir -p "stage/${1%/*}"
    printf 'int answer(void)\n{\n    return %s;\n}\n%s\n' "${ANSWER:-42}" "${MORE:-}" >answer.c
    gcc -g -shared -fPIC -o "stage/$1" answer.c ${2:+-Wl,-soname,$2} "${@:3}"
}

# program PATH [GCC_ARGUMENT...]
# Builds a program that prints answer(). PATH is not relative to the staging tree.
program() {
    mkdir -p "$(dirname "$1")"
    cat >main.c <<'END'
#include <stdio.h>
int answer(void);
int main(void) { return printf("%d\n", answer()) < 0; }
END
    gcc -g -o "$1" main.c "${@:2}"
}

# put PATH [TEXT]
# Stages a text file.
put() {
    mkdir -p "$(dirname "stage/$1")"
    printf '%s\n' "${2:-text}" >"stage/$1"
}
