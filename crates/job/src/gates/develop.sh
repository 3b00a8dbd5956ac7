#!/bin/sh
# Builds and runs a program with one part of a development package, as its users would.
#
#   module NAME SONAME          through a pkg-config module, which is to link SONAME if that is given
#   package NAME DIRECTORY PREFIX LIBRARY
#                               through a CMake package, which is to link libLIBRARY if that is given
#   archive FILE FLAG...        against a static library; $module may name its pkg-config module
#
# $EMULATOR starts the programs of a foreign target.
# $external has the SONAMEs that a client provides, and that may be missing here.
# $headers has the shipped headers, one to a line and the likeliest first. The status is 0 if all
# is well, 1 for a fault, 2 for a doubt and 3 if it cannot be tried. "says" starts the line that
# gives the reason, and "uses" those that name an included file.

# Flags are split into words on purpose.
# shellcheck disable=SC2086
set +e -f
: "${EMULATOR:=}" "${headers:=}" "${module:=}" "${external:=}"
newline='
'
cd "$(mktemp -d)" || exit 1
: >said

end() {
    echo "says $2"
    { grep -A2 -iE 'error|undefined|cannot|not found|no rule' said || cat said; } | head -n 8
    exit "$1"
}

need() {
    for tool; do
        command -v "$tool" >/dev/null || end 3 "$tool is not installed"
    done
}

# Prints the first few headers that can be included with these flags, as a program names them.
reachable() {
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
        case $flag in -I/*) [ -d "${flag#-I}" ] || end 2 "it has $flag, and there is no such directory" ;; esac
    done
}

# Some headers want others first, or are not for inclusion at all, so one that compiles is enough.
compile() {
    : >said
    [ -n "$headers" ] || return 0
    names=$(reachable "$@")
    [ -n "$names" ] || end 1 "none of the shipped headers is in its include path ($*)"
    first=
    while read -r name; do
        printf '#include <%s>\n' stddef.h stdint.h stdio.h "$name" >use.c
        for compiler in "cc -x c" "$linker -x c++"; do
            if $compiler -w -fsyntax-only -MD -MF used "$@" use.c >errors 2>&1; then
                tr ' ' '\n' <used | sed -n 's/^\//uses \//p'
                : >said
                check_directories "$@"
                return 0
            fi
            [ $linker = c++ ] || end 3 "<$name> does not compile as C, and c++ is not installed"
        done
        [ -n "$first" ] || { first=$name && cp errors said; }
        if [ "$first" = "$name" ] && grep -q 'fatal error: .*\(No such file\|not found\)' errors; then
            end 1 "<$name> includes a file that is not there"
        fi
    done <<END
$names
END
    end 2 "<$first> does not compile"
}

lacks_only_external() {
    missing=$(ldd ./program | sed -n 's/ => not found$//p')
    for soname in $missing; do
        case " $external " in *" $soname "*) ;; *) return 1 ;; esac
    done
    [ -n "$missing" ]
}

run() {
    $EMULATOR ./program >said 2>&1
    case $? in
    0) ;;
    127) lacks_only_external || end 1 "the program does not load" ;;
    *) end 2 "the program fails, although it does nothing itself" ;;
    esac
}

try_module() {
    need pkg-config
    cflags=$(pkg-config --print-errors --cflags "$1" 2>said) || end 1 "pkg-config refuses it"
    libs=$(pkg-config --print-errors --libs "$1" 2>said) || end 1 "pkg-config refuses it"
    $linker -o program main.o -Wl,--no-as-needed $LDFLAGS $libs >said 2>&1 || end 1 "linking with $libs fails"
    run
    if [ -n "$2" ] && ! ldd ./program | grep -qF "$2 => "; then
        end 1 "its Libs ($libs) do not link $2"
    fi
    # A module may only hold variables, such as a directory for plugins.
    [ -z "$cflags$libs" ] || compile $cflags
}

try_package() {
    need cmake make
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
        -Dtried_languages="$(echo $languages | tr ' ' ';')" >/dev/null 2>said; then
        ! grep -qi 'component' said || end 3 "it wants to be asked for components"
        end 1 "find_package fails"
    fi
    cmake --build objects >said 2>&1 || end 1 "linking its targets fails"
    cp objects/program . && run
    flags=$(sed -En 's/^C(XX)?_(DEFINES|INCLUDES|FLAGS) = //p' objects/CMakeFiles/program.dir/flags.make)
    linked=objects/CMakeFiles/program.dir/link.txt
    # A package may only hold functions or programs.
    if [ -n "$flags" ] || grep -q '\.\(so\|a\)\b' $linked; then
        compile $flags
    fi
    : >said
    [ -z "$4" ] || grep -qF -e "/lib$4" -e " -l$4" $linked || end 2 "no target or variable of it links lib$4"
}

try_archive() {
    need nm ar
    archive=$1 && shift
    members=$(ar t "$archive" 2>said) || end 1 "it is no archive"
    [ -n "$members" ] || return 0
    nm -gP --defined-only "$archive" >symbols 2>said
    [ -n "$(sed -n '/:$/!p' symbols)" ] || end 1 "it defines no symbol"
    # Each member that defines something must be found through the index, and be complete.
    sed -En 's/^([A-Za-z0-9_]+) [TDBR] .*/--require-defined=\1/p' symbols >wanted
    libs="$* -lm -lpthread -ldl"
    [ -z "$module" ] || libs=$(pkg-config --static --libs "$module" 2>/dev/null) || libs=$*
    $linker -no-pie -o program main.o -Wl,--allow-multiple-definition,@wanted "$archive" $libs >said 2>&1 && return
    if grep -q 'undefined reference\|cannot find -l' said; then
        end 2 "it needs more than $libs; list that in Libs.private of a pkg-config file"
    fi
    end 1 "linking it fails"
}

need cc
# The `load` check has bound the libraries' symbols, as far as that is possible here.
export LDFLAGS="${external:+-Wl,--allow-shlib-undefined}"
linker=cc
! command -v c++ >/dev/null || linker=c++
echo '__attribute__((weak)) int main(void) { return 0; }' >main.c
cc -fPIC -c main.c >said 2>&1 || end 3 "cc does not work"
kind=$1 && shift
case $kind in
module) try_module "$@" ;;
package) try_package "$@" ;;
archive) try_archive "$@" ;;
esac
exit 0
