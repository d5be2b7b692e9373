//! `wasi:clocks`. Wasmtime's epochs can't stop a guest that sleeps, so every timer also ends at the stage's timeout.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stagekeep_tree::base::{interrupt, now_ns};
use stagekeep_tree::policy::Meter;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use crate::RecordedClock;
use crate::guest::Guest;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wall_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

/// The time as one instance sees it.
#[derive(Clone)]
pub struct Clock {
    /// With `None`, the instance reads the system's clock.
    recorded: Option<Arc<RecordedClock>>,
    started: Instant,
    started_ns: i64,
    meter: Arc<Meter>,
}

impl Clock {
    pub fn new(meter: Arc<Meter>, recorded: Option<Arc<RecordedClock>>) -> Self {
        let started_ns = recorded.as_ref().map_or_else(now_ns, |clock| clock.read());
        Self { recorded, started: Instant::now(), started_ns, meter }
    }

    /// Nanoseconds since 1970.
    pub fn wall(&self) -> u64 {
        self.started_ns as u64 + self.since_start()
    }

    fn since_start(&self) -> u64 {
        match &self.recorded {
            Some(clock) => (clock.read() - self.started_ns) as u64,
            None => self.started.elapsed().as_nanos() as u64,
        }
    }
}

struct Timer {
    clock: Clock,
    /// When the timer ends, in nanoseconds since the instance started.
    ends_ns: u64,
    /// When the timer ends by the system's clock. `None` means never.
    deadline: Option<Instant>,
}

impl Timer {
    fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        let Clock { recorded, meter, started_ns, .. } = &self.clock;
        if recorded.as_ref().is_some_and(|clock| clock.is_replaying()) {
            // Lets anything else that is ready come before the timer, as it did in the first run.
            tokio::task::yield_now().await;
        } else {
            while !self.time_left().is_zero() && meter.check_time().is_ok() {
                tokio::time::sleep(self.time_left().min(interrupt::POLL)).await;
            }
        }
        if let Some(clock) = recorded {
            clock.advance_to(started_ns.saturating_add_unsigned(self.ends_ns).min(i64::MAX / 2));
        }
    }
}

impl wall_clock::Host for Guest {
    fn now(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        let now = Duration::from_nanos(self.clock.wall());
        Ok(wall_clock::Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() })
    }

    fn resolution(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: 1 })
    }
}

impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> wasmtime::Result<u64> {
        Ok(self.clock.since_start())
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, ends_ns: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.meter.check_time()?;
        let wait = Duration::from_nanos(ends_ns.saturating_sub(self.clock.since_start()));
        let timer = Timer { clock: self.clock.clone(), ends_ns, deadline: Instant::now().checked_add(wait) };
        let timer = self.table.push(timer)?;
        subscribe(&mut self.table, timer)
    }

    fn subscribe_duration(&mut self, duration: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_instant(self.clock.since_start().saturating_add(duration))
    }
}
