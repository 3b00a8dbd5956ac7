//! Returns a release's memory to the system. glibc would otherwise keep it until the next release.

/// Makes all threads share one heap. By default glibc gives each thread a heap of its own, but it
/// can shrink only the first heap on request.
pub fn use_one_heap() {
    // SAFETY: `mallopt` takes no pointers.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1)
    };
}

/// Returns the heap's free memory to the system.
pub fn release_free_memory() {
    // SAFETY: `malloc_trim` takes no pointers, and releases only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0)
    };
}
