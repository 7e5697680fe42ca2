//! Keeps OpenSSL from freeing its state at exit, when clients that are still closing may use it.
//!
//! Only the first use of OpenSSL in a process can ask for that. It may be the program's own, as
//! when it makes a topic before it starts its job, so this runs before `main`.

ctor::declarative::ctor! {
    // It needs nothing of Rust's runtime: it makes one C call, behind a `Once`.
    #[ctor(unsafe)]
    fn initialize() {
        openssl_sys::init();
    }
}
