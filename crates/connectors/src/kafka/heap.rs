//! Gives the memory of a closed client back to the system.
//!
//! librdkafka allocates through glibc, which keeps what is freed in an arena for each thread. Every
//! restart and re-plan makes new clients with new threads, so the process would grow with each.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) fn release_freed_memory() {
    #[expect(unsafe_code, reason = "no crate that we use wraps this call")]
    // SAFETY: it takes no pointer, and locks each arena as `malloc` does.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn release_freed_memory() {}
