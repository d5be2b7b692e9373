//! Errors, digests, files and text: what every other module needs. Nothing here knows about stages.

mod cancel;
mod digest;
mod error;
pub mod files;
pub mod interrupt;
pub mod json;
pub mod shell;
pub mod text;
pub mod toml_file;
pub mod user_dirs;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cancel::{CancelToken, EnteredToken};
pub use digest::Digest;
pub use error::{Error, ErrorKind, IoContext, Result};

/// Locks `mutex`, even if it is poisoned. A panic on another thread ends the run anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Nanoseconds since 1970.
pub fn now_ns() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64)
}

/// Seconds since 1970.
pub fn now_s() -> i64 {
    now_ns() / 1_000_000_000
}
