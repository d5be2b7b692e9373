//! `wasi:clocks/monotonic-clock`. Epochs can't stop a guest that sleeps, so its timers end when its
//! time does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use super::Guest;
use crate::base::interrupt;
use crate::policy::Meter;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

#[derive(Clone)]
pub struct Clock {
    started: Instant,
    meter: Arc<Meter>,
}

impl Clock {
    pub fn new(meter: Arc<Meter>) -> Self {
        Self { started: Instant::now(), meter }
    }

    /// Nanoseconds since 1970.
    pub fn wall(&self) -> u64 {
        crate::base::now_ns() as u64
    }

    fn now(&self) -> u64 {
        u64::try_from(self.started.elapsed().as_nanos()).unwrap_or(u64::MAX)
    }
}

struct Timer {
    clock: Clock,
    ends: u64,
}

#[wasmtime_wasi::async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        while self.clock.now() < self.ends && self.clock.meter.check_time().is_ok() {
            let left = Duration::from_nanos(self.ends.saturating_sub(self.clock.now()));
            tokio::time::sleep(left.min(interrupt::POLL)).await;
        }
    }
}

impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> wasmtime::Result<u64> {
        Ok(self.clock.now())
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, ends: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.meter.check_time()?;
        let timer = self.table.push(Timer { clock: self.clock.clone(), ends })?;
        subscribe(&mut self.table, timer)
    }

    fn subscribe_duration(&mut self, duration: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_instant(self.clock.now().saturating_add(duration))
    }
}
