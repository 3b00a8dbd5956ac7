#!/bin/sh
# Definitions that launcher.sh and preprocess.sh share.
# shellcheck disable=SC2034 # those scripts use the variables

tools=/cache/debwright
# A build can write only to these directories. debwright has hashed everything else in advance.
writable_directories='/build /cache /tmp /var/tmp /dev/shm'
read -r system_digest <"$tools/system-digest"

# Matches the files that compilers and linkers write. Which of them exist depends on the timing of a
# parallel build, so the direct key leaves them out. A compilation that includes such a file is not
# cached.
output_pattern='.*\.(o|so|obj|lo|d|Po|Plo|Tpo|a|la)(\.[^/]*)?'

# Succeeds if the build could change the file $1.
is_writable() {
    case $1 in /*) ;; *) return 0 ;; esac
    # A path of build.read_only may be under /tmp.
    while read -r read_only; do
        case $1 in "$read_only" | "$read_only"/*) return 1 ;; esac
    done <"$tools/read-only"
    for writable in $writable_directories; do
        case $1 in "$writable" | "$writable"/*) return 0 ;; esac
    done
    return 1
}

# Prints the variables through which GCC, Clang and nvcc select programs or get options.
compiler_variables() {
    name_prefixes='GCC|CCC|CLANG|LLVM|AMD|HIP|ROCM|DEVICE_LIB|CUDA|NVCC|NVVM|OPENCC|PTXAS'
    export -p | /bin/grep -E "^[a-z -]* (PATH|LD_LIBRARY_PATH|INCLUDES|($name_prefixes)[A-Z_]*)="
}
