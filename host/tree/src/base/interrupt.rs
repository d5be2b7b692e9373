//! SIGINT and SIGTERM set a flag that every wait looks at, so a run unwinds and prints its verdict.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{Error, ErrorKind, Result};

/// The longest that any wait goes without looking at the flag.
pub const POLL: Duration = Duration::from_millis(20);

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub fn catch_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize)
            .map_err(|error| Error::failed(format!("cannot handle signal {signal}: {error}")))?;
    }
    Ok(())
}

/// Unwinds this process as SIGTERM would.
pub fn raise() {
    SIGNAL.store(SIGTERM as usize, Ordering::Relaxed);
}

/// The number of the signal that arrived, if one did.
pub fn signal() -> Option<u8> {
    u8::try_from(SIGNAL.load(Ordering::Relaxed)).ok().filter(|&signal| signal != 0)
}

pub fn check() -> Result<()> {
    match signal() {
        None => Ok(()),
        Some(signal) => {
            let name = signal_hook::low_level::signal_name(signal.into()).unwrap_or("a signal");
            Err(Error::new(ErrorKind::Interrupted, format!("interrupted by {name}")))
        }
    }
}

/// Sleeps, unless a signal comes.
pub fn sleep(time: std::time::Duration) -> Result<()> {
    let started = std::time::Instant::now();
    while let Some(left) = time.checked_sub(started.elapsed()) {
        check()?;
        std::thread::sleep(left.min(POLL));
    }
    Ok(())
}
