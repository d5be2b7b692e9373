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
}

impl Meter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, used: Default::default(), started: OnceLock::new() }
    }

    pub fn charge(&self, limit: Limit, amount: u64) -> Result<(), Breach> {
        let add = |used: u64| used.checked_add(amount).filter(|&total| total <= self.limits.get(limit));
        let charged = self.used[limit as usize].fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        charged.map(drop).map_err(|_| Breach(limit))
    }

    /// The clock starts at the first call, so time in the queue for a core is free.
    pub fn elapsed(&self) -> Duration {
        self.started.get_or_init(Instant::now).elapsed()
    }

    /// A signal ends the stage's time too. The conductor tells the two apart.
    pub fn check_time(&self) -> Result<(), Breach> {
        if self.elapsed() >= self.limits.time(Limit::Timeout) || interrupt::signal().is_some() {
            return Err(Breach(Limit::Timeout));
        }
        Ok(())
    }
}
