use std::sync::{Arc, Mutex, MutexGuard};

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::Transcript;
use super::clock::Clock;
use super::memory::MemoryTotal;
use super::stdio::Stdio;
use crate::base::lock;
use crate::policy::{Limit, Meter, Name};
use crate::view::View;

/// The host's state for one instance.
pub struct Guest {
    wasi: WasiCtx,
    pub table: ResourceTable,
    /// Shared with the instance's file streams, which Wasmtime calls without the store.
    pub shared_view: Arc<Mutex<View>>,
    pub meter: Arc<Meter>,
    pub memory: MemoryTotal,
    pub clock: Clock,
    pub transcript: Arc<Transcript>,
}

impl Guest {
    /// The guest gets its arguments and nothing else: no environment, no stdin, no sockets.
    pub fn new(
        name: &Name,
        args: &[String],
        view: View,
        meter: Arc<Meter>,
        transcript: Arc<Transcript>,
    ) -> Self {
        let wasi = WasiCtx::builder()
            .arg(name)
            .args(args)
            .stdout(Stdio::new(transcript.clone()))
            .stderr(Stdio::new(transcript.clone()))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(usize::try_from(meter.limits.get(Limit::Handles)).unwrap_or(usize::MAX));
        let (memory, clock) = (MemoryTotal::new(meter.limits.get(Limit::Memory)), Clock::new(meter.clone()));
        Self { wasi, table, shared_view: Arc::new(Mutex::new(view)), meter, memory, clock, transcript }
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        lock(&self.shared_view)
    }

    pub fn into_view(self) -> View {
        let Self { table, shared_view, .. } = self;
        drop(table);
        let view = Arc::into_inner(shared_view).expect("only streams in the table share the view");
        view.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}
