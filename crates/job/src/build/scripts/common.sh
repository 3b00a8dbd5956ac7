#!/bin/sh
# What launcher.sh and preprocess.sh share.
# shellcheck disable=SC2034 # those scripts use the variables

tools=/cache/debwright
# A build can change nothing else. debwright has hashed the rest before the build started.
writable_directories='/build /cache /tmp /var/tmp /dev/shm'
read -r system_digest <"$tools/system-digest"

# What compilers and linkers write. Which of these exist depends on the timing of a parallel build,
# so the direct key leaves them out, and a compilation that includes one is not cached.
output_pattern='.*\.(o|so|obj|lo|d|Po|Plo|Tpo|a|la)(\.[^/]*)?'

is_writable() {
    case $1 in /*) ;; *) return 0 ;; esac
    # A path of build.read_only may lie below /tmp.
    while read -r shown; do
        case $1 in "$shown" | "$shown"/*) return 1 ;; esac
    done <"$tools/read-only"
    for writable in $writable_directories; do
        case $1 in "$writable" | "$writable"/*) return 0 ;; esac
    done
    return 1
}

# The variables by which GCC, Clang and nvcc pick programs or take options.
compiler_variables() {
    export -p | /bin/grep -E \
        '^[a-z -]* (PATH|LD_LIBRARY_PATH|INCLUDES|(GCC|CCC|CLANG|LLVM|AMD|HIP|ROCM|DEVICE_LIB|CUDA|NVCC|NVVM|OPENCC|PTXAS)[A-Z_]*)='
}
