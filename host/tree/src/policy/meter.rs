use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::{Breach, Limit, Limits};
use crate::base::interrupt;

/// Running totals for one stage, shared by all of its instances.
#[derive(Debug)]
pub struct Meter {
    pub limits: Limits,
    used: [AtomicU64; Limit::ALL.len()],
    started: OnceLock<Instant>,
    excused_ns: AtomicU64,
}

impl Meter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, used: Default::default(), started: OnceLock::new(), excused_ns: AtomicU64::new(0) }
    }

    pub fn charge(&self, limit: Limit, amount: u64) -> Result<(), Breach> {
        let add = |used: u64| used.checked_add(amount).filter(|&total| total <= self.limits.get(limit));
        let charged = self.used[limit as usize].fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        charged.map(drop).map_err(|_| Breach(limit))
    }

    /// The time since the first call of this function, so that a stage is not charged for waiting for a core.
    pub fn elapsed(&self) -> Duration {
        self.started.get_or_init(Instant::now).elapsed()
    }

    /// Runs `wait` without charging its time to the stage. Commands and agents have timeouts of their own.
    pub fn excuse<T>(&self, wait: impl FnOnce() -> T) -> T {
        let before = self.elapsed();
        let result = wait();
        self.excused_ns.fetch_add((self.elapsed() - before).as_nanos() as u64, Ordering::Relaxed);
        result
    }

    /// An interrupt ends the stage's time too. The caller tells the two apart with [`interrupt::check`].
    pub fn check_time(&self) -> Result<(), Breach> {
        let excused = Duration::from_nanos(self.excused_ns.load(Ordering::Relaxed));
        if self.elapsed().saturating_sub(excused) >= self.limits.time(Limit::Timeout)
            || interrupt::is_requested()
        {
            return Err(Breach(Limit::Timeout));
        }
        Ok(())
    }
}
