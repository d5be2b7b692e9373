use std::sync::{Arc, Mutex, MutexGuard};

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::clock::Clock;
use super::memory::MemoryTotal;
use super::stdio::Stdio;
use super::{Holdings, Transcript};
use crate::base::{Digest, Error, lock};
use crate::config::Stage;
use crate::effects::Session;
use crate::policy::{Limit, Meter};
use crate::view::View;

/// The host's state for one instance.
pub struct Guest {
    wasi: WasiCtx,
    pub table: ResourceTable,
    pub stage: Arc<Stage>,
    /// Shared with the instance's file streams, which Wasmtime calls without the store.
    pub shared_view: Arc<Mutex<View>>,
    pub session: Option<Session>,
    /// The first effect that was refused with no session to record it.
    pub denial: Option<Error>,
    pub meter: Arc<Meter>,
    pub memory: MemoryTotal,
    pub clock: Clock,
    pub transcript: Arc<Transcript>,
}

impl Guest {
    /// The guest gets its arguments and nothing else: no environment, no stdin, no sockets.
    pub fn new(
        stage: Arc<Stage>,
        args: &[String],
        holdings: Holdings,
        meter: Arc<Meter>,
        transcript: Arc<Transcript>,
    ) -> Self {
        let Holdings { view, session, denial } = holdings;
        let mut wasi = WasiCtx::builder();
        wasi.arg(&stage.name)
            .args(args)
            .stdout(Stdio::new(transcript.clone()))
            .stderr(Stdio::new(transcript.clone()));
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        if let Some(session) = &session {
            // A named generator, since a parked run may outlive this build's default one.
            let seed = |purpose: &str| Digest::of_json(&(session.seed, purpose)).bytes();
            wasi.secure_random(ChaCha20Rng::from_seed(seed("secure")))
                .insecure_random(ChaCha20Rng::from_seed(seed("insecure")));
            wasi.insecure_random_seed(
                seed("hash").into_iter().fold(0, |number, byte| number << 8 | u128::from(byte)),
            );
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(usize::try_from(meter.limits.get(Limit::Handles)).unwrap_or(usize::MAX));
        let memory = MemoryTotal::new(meter.limits.get(Limit::Memory));
        let clock = Clock::new(meter.clone(), session.as_ref().map(|session| session.time.clone()));
        Self {
            wasi: wasi.build(),
            table,
            stage,
            shared_view: Arc::new(Mutex::new(view)),
            session,
            denial,
            meter,
            memory,
            clock,
            transcript,
        }
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        lock(&self.shared_view)
    }

    pub fn into_holdings(self) -> Holdings {
        let Self { table, shared_view, session, denial, .. } = self;
        drop(table);
        let view = Arc::into_inner(shared_view).expect("only streams in the table share the view");
        Holdings {
            view: view.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner),
            session,
            denial,
        }
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}
