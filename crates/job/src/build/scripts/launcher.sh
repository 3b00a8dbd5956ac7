#!/bin/sh
# A build runs this wrapper in place of `ccache` and the compilers. It passes a compilation to the
# real ccache only if the cache key covers all inputs. Otherwise it runs the compiler directly.
#
# ccache has two keys. The direct key is quick: it hashes the files that the same command read last
# time. That key misses a new file which shadows one of them, so this script adds the name of every
# file that the compiler could find. If the direct key does not match, preprocess.sh supplies the
# full key.

set -f
# shellcheck source=crates/job/src/build/scripts/common.sh
. /cache/debwright/common.sh

# Fails if one of these arguments can make the compiler read something that neither key covers.
are_covered() {
    case $* in *__DATE__* | *__TIME*) return 1 ;; esac
    while [ $# -gt 0 ]; do
        case $1 in
        # These depend on the machine, load code or read files that no argument names.
        *=native | -B* | -load | -f*plugin* | -f*profile*-use* | -fauto-profile* | \
            -fbranch-probabilities | -f*module*) return 1 ;;
        # These hide the names of the included files.
        -P | -fpreprocessed) return 1 ;;
        # These name outputs, or inputs that show in the preprocessed text.
        -o | -MF | -MT | -MQ | -I | -D | -U | -L | -isystem | -iquote | -idirafter | -include)
            [ $# -gt 1 ] && shift ;;
        -[IDUL]* | -isystem* | -iquote* | -f*-prefix-map=* | -Wp,-MD,* | -Wp,-MMD,*) ;;
        -x)
            [ $# -gt 1 ] && shift
            case $1 in c | c++ | cu | hip | assembler-with-cpp) ;; *) return 1 ;; esac ;;
        -x?*) are_covered -x "${1#-x}" || return 1 ;;
        -X[a-z]*=* | --*-options=*) are_words_covered ', ' "${1#*=}" || return 1 ;;
        # ccache would move such a value away from its option.
        -X[a-z]* | --*-options)
            case $2 in -[DIUMcox]* | -i* | -Werror* | -W[alp],*) return 1 ;; esac ;;
        @*) is_file_covered "${1#@}" || return 1 ;;
        --options-file | -optf) [ $# -gt 1 ] && shift && is_file_covered "$1" || return 1 ;;
        *[=,\ ]*) are_words_covered '=, ' "$1" || return 1 ;;
        *.c | *.cc | *.cpp | *.cxx | *.c++ | *.C | *.S | *.cu | *.hip) ;;
        # Any other file is covered only if the build cannot change it.
        *) [ -e "$1" ] && is_writable "$1" && return 1 ;;
        esac
        shift
    done
    return 0
}

# Checks the parts of an argument such as -Wa,--option=value. $1 has the separators, and $2 is the
# argument.
are_words_covered() {
    IFS=$1
    # shellcheck disable=SC2086 # splits the argument
    set -- $2
    unset IFS
    are_covered "$@"
}

# Checks the arguments in a response file.
is_file_covered() {
    # shellcheck disable=SC2046 # splits the file
    [ -f "$1" ] && are_covered $(tr -d \"\' <"$1")
}

# Prints everything that decides which file an #include finds.
describe_include_context() {
    echo "$system_digest"
    compiler_variables
    # shellcheck disable=SC2086 # a list of paths
    /usr/bin/find $writable_directories -xdev -regextype posix-extended \
        \( -name .git -o -path "$tools" -o -path "$CCACHE_DIR" \) -prune \
        -o ! -type d ! -regex "$output_pattern" -printf '%p %l\n' 2>&1
}

compiler=${0##*/}
while [ "${compiler##*/}" = ccache ]; do
    case $1 in
    '' | -*) exec /usr/bin/ccache "$@" ;;
    # A setting for ccache is dropped, because it could weaken the key.
    *=*) ;;
    *) compiler=$1 ;;
    esac
    shift
done
case $compiler in "$tools"/* | /usr/lib/ccache/*) compiler=${compiler##*/} ;; esac

# Remove the wrappers from PATH, and find the real compiler in the remaining directories.
IFS=: search=
for directory in $PATH; do
    case $directory in "$tools"/* | /usr/lib/ccache | /usr/lib/ccache/) continue ;; esac
    search=${search:+$search:}$directory
    case $compiler in */*) continue ;; esac
    [ -f "$directory/$compiler" ] && [ -x "$directory/$compiler" ] && compiler=$directory/$compiler
done
unset IFS
PATH=$search

case " $* " in *" -c "*) ;; *) exec "$compiler" "$@" ;; esac
# Count the compilation by appending one byte.
echo >>"$tools/compilations"

case $compiler in
*nvcc) nvcc_flags="$NVCC_PREPEND_FLAGS $NVCC_APPEND_FLAGS" ;;
*) nvcc_flags= ;;
esac
# shellcheck disable=SC2086 # nvcc splits its variables into arguments
if [ "$CCACHE_DISABLE" != except-through-debwright ] || is_writable "$compiler" ||
    [ -n "$GCC_EXEC_PREFIX$LD_PRELOAD${COMPILER_PATH#"$tools/assembler"}" ] ||
    ! are_covered "$@" $nvcc_flags; then
    exec "$compiler" "$@"
fi

context_digest=$(describe_include_context | LC_ALL=C /usr/bin/sort | /usr/bin/sha256sum)
# ccache adds this variable to the direct key alone, and only Objective-C++ reads it.
export OBJCPLUS_INCLUDE_PATH="/none/${context_digest%% *}"

# The environment overrides ccache's config files, so a project cannot weaken the keys.
unset CCACHE_DISABLE CCACHE_DEPEND CCACHE_HARDLINK CCACHE_INODECACHE CCACHE_NOCPP2 CCACHE_NOHASHDIR
export CCACHE_NODEPEND=1 CCACHE_NOHARDLINK=1 CCACHE_NOINODECACHE=1 CCACHE_CPP2=1 CCACHE_HASHDIR=1 \
    CCACHE_BASEDIR='' CCACHE_COMPILER='' CCACHE_IGNOREHEADERS='' CCACHE_IGNOREOPTIONS='' \
    CCACHE_PREFIX='' CCACHE_SLOPPINESS='' CCACHE_COMPILERCHECK=content \
    CCACHE_EXTRAFILES="$tools/toolchain-digest" CCACHE_PREFIX_CPP="$tools/preprocess.sh" \
    TMPDIR="$tools/tmp"
exec /usr/bin/ccache "$compiler" "$@"
