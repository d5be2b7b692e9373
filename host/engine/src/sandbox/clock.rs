//! `wasi:clocks`. Epochs can't stop a guest that sleeps, so its timers end when its time does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use super::Guest;
use crate::base::{interrupt, now_ns};
use crate::effects::StageTime;
use crate::policy::Meter;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wall_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

#[derive(Clone)]
pub struct Clock {
    /// Only for a stage with effects.
    recorded: Option<Arc<StageTime>>,
    started: Instant,
    started_ns: i64,
    meter: Arc<Meter>,
}

impl Clock {
    pub fn new(meter: Arc<Meter>, recorded: Option<Arc<StageTime>>) -> Self {
        let started_ns = recorded.as_ref().map_or_else(now_ns, |time| time.read());
        Self { recorded, started: Instant::now(), started_ns, meter }
    }

    /// Nanoseconds since 1970.
    pub fn wall(&self) -> u64 {
        self.started_ns as u64 + self.since_start()
    }

    fn since_start(&self) -> u64 {
        self.recorded.as_ref().map_or_else(
            || self.started.elapsed().as_nanos() as u64,
            |time| (time.read() - self.started_ns) as u64,
        )
    }
}

struct Timer {
    clock: Clock,
    ends: u64,
    /// When it ends by the real clock. `None` is never.
    rings: Option<Instant>,
}

#[wasmtime_wasi::async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        let Clock { recorded, meter, started_ns, .. } = &self.clock;
        if recorded.as_ref().is_some_and(|time| time.is_replaying()) {
            // As on the first run, whatever else is ready comes first.
            tokio::task::yield_now().await;
        } else {
            let left =
                || self.rings.map_or(Duration::MAX, |rings| rings.saturating_duration_since(Instant::now()));
            while !left().is_zero() && meter.check_time().is_ok() {
                tokio::time::sleep(left().min(interrupt::POLL)).await;
            }
        }
        recorded.iter().for_each(|time| {
            time.advance_to(started_ns.saturating_add_unsigned(self.ends).min(i64::MAX / 2))
        });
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

    fn subscribe_instant(&mut self, ends: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.meter.check_time()?;
        let rings =
            Instant::now().checked_add(Duration::from_nanos(ends.saturating_sub(self.clock.since_start())));
        let timer = self.table.push(Timer { clock: self.clock.clone(), ends, rings })?;
        subscribe(&mut self.table, timer)
    }

    fn subscribe_duration(&mut self, duration: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_instant(self.clock.since_start().saturating_add(duration))
    }
}
