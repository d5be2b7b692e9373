//! Tells work that it has to stop. Every wait calls [`check`], so that a run unwinds and still prints its verdict.
//!
//! A signal stops all work in the process. A [`CancelToken`] stops the threads that have entered it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{CancelToken, Error, ErrorKind, Result};

/// The longest that any wait goes without calling [`check`].
pub const POLL: Duration = Duration::from_millis(20);

/// The number of the last signal that arrived, or 0. Only the handlers of [`catch_signals`] write it.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From now on SIGINT, SIGTERM and SIGHUP make [`check`] fail, and no longer kill the process.
pub fn catch_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize)
            .map_err(|error| Error::failed(format!("cannot handle signal {signal}: {error}")))?;
    }
    Ok(())
}

/// Whether a signal has arrived, or this thread's token is cancelled.
pub fn is_requested() -> bool {
    signal().is_some() || CancelToken::is_current_cancelled()
}

/// Fails with [`ErrorKind::Interrupted`] if a signal has arrived, or this thread's token is cancelled.
pub fn check() -> Result<()> {
    if let Some(signal) = signal() {
        let name = signal_hook::low_level::signal_name(signal.into()).unwrap_or("a signal");
        return Err(Error::new(ErrorKind::Interrupted, format!("interrupted by {name}")));
    }
    if CancelToken::is_current_cancelled() {
        return Err(Error::new(ErrorKind::Interrupted, "the run was cancelled"));
    }
    Ok(())
}

/// Sleeps for `time`, or until [`check`] fails.
pub fn sleep(time: Duration) -> Result<()> {
    let started = Instant::now();
    while let Some(left) = time.checked_sub(started.elapsed()) {
        check()?;
        std::thread::sleep(left.min(POLL));
    }
    Ok(())
}

/// The exit code for interrupted work: 128 plus the signal's number, as in a shell. Cancelling counts as SIGTERM.
pub fn exit_code() -> u8 {
    128 + signal().unwrap_or(SIGTERM as u8)
}

fn signal() -> Option<u8> {
    u8::try_from(SIGNAL.load(Ordering::Relaxed)).ok().filter(|&signal| signal != 0)
}
