//! Returning a release's memory to the system. glibc would keep it all day for the next one.

/// glibc can shrink only its first heap on request, and would give each thread another.
pub fn use_one_heap() {
    // SAFETY: it takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1)
    };
}

pub fn give_back() {
    // SAFETY: it takes no pointer, and releases only what is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::malloc_trim(0)
    };
}
