#!/bin/sh
# Builds and runs a test program with one part of a development package, as its users would.
#
#   module NAME SONAME
#       Uses a pkg-config module. If SONAME is not empty, the module must link that library.
#   package NAME DIRECTORY PREFIX LIBRARY
#       Uses a CMake package. If LIBRARY is not empty, the package should link libLIBRARY.
#   archive FILE FLAG...
#       Links a static library. $module may name its pkg-config module.
#
# $EMULATOR starts the programs of a foreign target.
# $external lists the SONAMEs that a client provides, and that may be missing here.
# $headers lists the shipped headers, one to a line, starting with the most relevant.
#
# The exit status is 0 for success, 1 for a fault, 2 for a warning, and 3 if the test cannot run.
# In the output, a line that starts with "reason: " explains the status, and each line that starts
# with "uses " names an included file.

# Flags are split into words on purpose.
# shellcheck disable=SC2086
set +e -f
: "${EMULATOR:=}" "${headers:=}" "${module:=}" "${external:=}"
newline='
'
cd "$(mktemp -d)" || exit 1
: >output

# Exits with the status $1. Prints the reason $2, and the relevant output of the last tool.
finish() {
    echo "reason: $2"
    { grep -A2 -iE 'error|undefined|cannot|not found|no rule' output || cat output; } | head -n 8
    exit "$1"
}

require_tools() {
    for tool; do
        command -v "$tool" >/dev/null || finish 3 "$tool is not installed"
    done
}

# Prints the first few headers that can be included with these flags, as #include would name them.
includable_headers() {
    directories="$(printf '%s\n' "$@" | sed -n 's/^-I//p; s/^-isystem//p; /^\//p')
/usr/include/$(cc -print-multiarch 2>/dev/null)
/usr/include
/usr/local/include"
    IFS=$newline
    directories=$(realpath -ms $directories)
    for header in $headers; do
        for directory in $directories; do
            case $header in "$directory"/*) echo "${header#"$directory"/}" && break ;; esac
        done
    done | head -n 4
}

check_directories() {
    for flag; do
        case $flag in
        -I/*) [ -d "${flag#-I}" ] || finish 2 "it passes $flag, but there is no such directory" ;;
        esac
    done
}

# Compiles a shipped header with these flags. One header that compiles is enough, because some
# headers must follow others, or are not meant to be included directly.
compile() {
    : >output
    [ -n "$headers" ] || return 0
    names=$(includable_headers "$@")
    [ -n "$names" ] || finish 1 "none of the shipped headers is in its include path ($*)"
    first=
    while read -r name; do
        printf '#include <%s>\n' stddef.h stdint.h stdio.h "$name" >use.c
        for compiler in "cc -x c" "$linker -x c++"; do
            if $compiler -w -fsyntax-only -MD -MF used "$@" use.c >errors 2>&1; then
                tr ' ' '\n' <used | sed -n 's/^\//uses \//p'
                : >output
                check_directories "$@"
                return 0
            fi
            [ $linker = c++ ] || finish 3 "<$name> does not compile as C, and c++ is not installed"
        done
        [ -n "$first" ] || { first=$name && cp errors output; }
        if [ "$first" = "$name" ] &&
            grep -q 'fatal error: .*\(No such file\|not found\)' errors; then
            finish 1 "<$name> includes a file that does not exist"
        fi
    done <<END
$names
END
    finish 2 "<$first> does not compile"
}

# Succeeds if the program fails to load only because external libraries are missing.
lacks_only_external() {
    missing=$(ldd ./program | sed -n 's/ => not found$//p')
    for soname in $missing; do
        case " $external " in *" $soname "*) ;; *) return 1 ;; esac
    done
    [ -n "$missing" ]
}

run() {
    $EMULATOR ./program >output 2>&1
    case $? in
    0) ;;
    127) lacks_only_external || finish 1 "the program does not load" ;;
    *) finish 2 "the program fails, although its main function is empty" ;;
    esac
}

test_module() {
    require_tools pkg-config
    cflags=$(pkg-config --print-errors --cflags "$1" 2>output) || finish 1 "pkg-config rejects it"
    libs=$(pkg-config --print-errors --libs "$1" 2>output) || finish 1 "pkg-config rejects it"
    $linker -o program main.o -Wl,--no-as-needed $LDFLAGS $libs >output 2>&1 ||
        finish 1 "linking with $libs fails"
    run
    if [ -n "$2" ] && ! ldd ./program | grep -qF "$2 => "; then
        finish 1 "its Libs ($libs) do not link $2"
    fi
    # A module may contain only variables, such as a directory for plugins.
    [ -z "$cflags$libs" ] || compile $cflags
}

test_package() {
    require_tools cmake make
    languages=C source=main.c
    [ $linker = cc ] || { languages='C CXX' source=main.cc && cp main.c main.cc; }
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(program ${tried_languages})
find_package(${tried_name} CONFIG REQUIRED)
add_executable(program ${tried_source})
# Older packages set variables in place of targets.
string(TOUPPER ${tried_name} upper)
foreach(name ${tried_name} ${upper})
  target_include_directories(program PRIVATE ${${name}_INCLUDE_DIRS})
  target_link_libraries(program PRIVATE ${${name}_LIBRARIES})
endforeach()
target_link_options(program PRIVATE LINKER:--no-as-needed)
get_directory_property(targets IMPORTED_TARGETS)
foreach(target IN LISTS targets)
  get_target_property(type ${target} TYPE)
  if(type MATCHES "^(SHARED|STATIC|INTERFACE|UNKNOWN)_LIBRARY$")
    target_link_libraries(program PRIVATE ${target})
  endif()
endforeach()
END
    if ! cmake -Wno-dev -G 'Unix Makefiles' -B objects -Dtried_name="$1" -D"$1_DIR=$2" \
        -DCMAKE_PREFIX_PATH="$3" -Dtried_source=$source \
        -Dtried_languages="$(echo $languages | tr ' ' ';')" >/dev/null 2>output; then
        ! grep -qi 'component' output || finish 3 "it requires a list of components"
        finish 1 "find_package fails"
    fi
    cmake --build objects >output 2>&1 || finish 1 "linking its targets fails"
    cp objects/program . && run
    flags=$(sed -En 's/^C(XX)?_(DEFINES|INCLUDES|FLAGS) = //p' \
        objects/CMakeFiles/program.dir/flags.make)
    linked=objects/CMakeFiles/program.dir/link.txt
    # A package may contain only functions or programs.
    if [ -n "$flags" ] || grep -q '\.\(so\|a\)\b' $linked; then
        compile $flags
    fi
    : >output
    [ -z "$4" ] || grep -qF -e "/lib$4" -e " -l$4" $linked ||
        finish 2 "none of its targets or variables links lib$4"
}

test_archive() {
    require_tools nm ar
    archive=$1 && shift
    members=$(ar t "$archive" 2>output) || finish 1 "it is not an archive"
    [ -n "$members" ] || return 0
    nm -gP --defined-only "$archive" >symbols 2>output
    [ -n "$(sed -n '/:$/!p' symbols)" ] || finish 1 "it defines no symbol"
    # Each member that defines something must be in the archive's index, and must link.
    sed -En 's/^([A-Za-z0-9_]+) [TDBR] .*/--require-defined=\1/p' symbols >wanted
    libs="$* -lm -lpthread -ldl"
    [ -z "$module" ] || libs=$(pkg-config --static --libs "$module" 2>/dev/null) || libs=$*
    $linker -no-pie -o program main.o -Wl,--allow-multiple-definition,@wanted "$archive" $libs \
        >output 2>&1 && return
    if grep -q 'undefined reference\|cannot find -l' output; then
        finish 2 "it needs more than $libs; list the rest in Libs.private of a pkg-config file"
    fi
    finish 1 "linking it fails"
}

require_tools cc
# The `load` gate has already bound the libraries' symbols, as far as that is possible here.
export LDFLAGS="${external:+-Wl,--allow-shlib-undefined}"
linker=cc
! command -v c++ >/dev/null || linker=c++
echo '__attribute__((weak)) int main(void) { return 0; }' >main.c
cc -fPIC -c main.c >output 2>&1 || finish 3 "cc does not work"
kind=$1 && shift
case $kind in
module) test_module "$@" ;;
package) test_package "$@" ;;
archive) test_archive "$@" ;;
esac
exit 0
