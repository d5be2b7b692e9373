//! A clock that gives the same readings each time that a stage is replayed.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

/// A clock for a stage that may be run again from its start, and must then read the same times.
///
/// The clock moves only when the stage reads it, when the stage sleeps, and when the host calls
/// [`advance_to`](Self::advance_to) with the recorded end of a call.
#[derive(Debug)]
pub struct RecordedClock {
    now_ns: AtomicI64,
    is_replaying: AtomicBool,
}

impl RecordedClock {
    /// A clock that starts at `now_ns`, in nanoseconds since 1970.
    pub fn new(now_ns: i64) -> Self {
        Self { now_ns: now_ns.into(), is_replaying: AtomicBool::new(false) }
    }

    /// Moves the clock forward to `time_ns`. An earlier time changes nothing.
    pub fn advance_to(&self, time_ns: i64) {
        self.now_ns.fetch_max(time_ns, Ordering::Relaxed);
    }

    /// Says whether the stage is repeating what it did in an earlier run. While it is, its sleeps end at once, and
    /// the [`Listener`](crate::Listener) is not told of the lines that it prints.
    pub fn set_replaying(&self, is_replaying: bool) {
        self.is_replaying.store(is_replaying, Ordering::Relaxed);
    }

    pub(crate) fn is_replaying(&self) -> bool {
        self.is_replaying.load(Ordering::Relaxed)
    }

    /// Each reading is a microsecond later than the last, so that a loop that waits for the clock ends.
    pub(crate) fn read(&self) -> i64 {
        self.now_ns.fetch_add(1000, Ordering::Relaxed)
    }
}
