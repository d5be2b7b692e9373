//! The host's state for one running instance.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;
use stagekeep_tree::base::{Digest, Error, lock};
use stagekeep_tree::policy::{Grant, Limit, Meter};
use stagekeep_tree::view::View;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};

use crate::memory::MemoryTotal;
use crate::wasi::clock::Clock;
use crate::wasi::stdio::Stdio;
use crate::{Capabilities, Stage, Transcript};

/// What an instance is given, and what it hands back when it ends.
pub struct InstanceState {
    pub view: View,
    pub effects: EffectState,
}

/// An instance's calls to [`Capabilities`].
#[derive(Default)]
pub struct EffectState {
    /// With `None`, the first call that the grant allows ends the instance.
    pub capabilities: Option<Box<dyn Capabilities>>,
    /// The calls that were denied. The view has the denials of paths.
    pub denials: Vec<Error>,
    /// The capabilities that the instance has asked for.
    pub used: Grant,
    /// How many calls `capabilities` has carried out.
    pub calls: u64,
}

/// The data in an instance's Wasmtime store. Every function that a stage imports is a method of this type.
pub struct Guest {
    wasi: WasiCtx,
    pub table: ResourceTable,
    pub stage: Arc<Stage>,
    /// Shared with the instance's file streams, which Wasmtime calls without the store.
    pub shared_view: Arc<Mutex<View>>,
    pub effects: EffectState,
    pub meter: Arc<Meter>,
    pub memory: MemoryTotal,
    pub clock: Clock,
    pub transcript: Arc<Transcript>,
}

impl Guest {
    /// Of what WASI offers, the guest gets its arguments, and no environment, stdin or sockets.
    pub fn new(
        stage: Arc<Stage>,
        args: &[String],
        state: InstanceState,
        meter: Arc<Meter>,
        transcript: Arc<Transcript>,
    ) -> Self {
        let InstanceState { view, effects } = state;
        let capabilities = effects.capabilities.as_deref();
        let mut wasi = WasiCtx::builder();
        wasi.arg(&stage.name)
            .args(args)
            .stdout(Stdio::new(transcript.clone()))
            .stderr(Stdio::new(transcript.clone()));
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        if let Some(seed) = capabilities.and_then(Capabilities::random_seed) {
            seed_random_numbers(&mut wasi, seed);
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(usize::try_from(meter.limits.get(Limit::Handles)).unwrap_or(usize::MAX));
        Self {
            wasi: wasi.build(),
            table,
            stage,
            shared_view: Arc::new(Mutex::new(view)),
            memory: MemoryTotal::new(meter.limits.get(Limit::Memory)),
            clock: Clock::new(meter.clone(), capabilities.and_then(Capabilities::clock)),
            effects,
            meter,
            transcript,
        }
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        lock(&self.shared_view)
    }

    pub fn into_state(self) -> InstanceState {
        let Self { table, shared_view, effects, .. } = self;
        drop(table);
        let view = Arc::into_inner(shared_view).expect("only streams in the table share the view");
        InstanceState { view: view.into_inner().unwrap_or_else(PoisonError::into_inner), effects }
    }
}

/// Names the generator, since a later build may have another default, and has to replay with the same numbers.
fn seed_random_numbers(wasi: &mut WasiCtxBuilder, seed: Digest) {
    let seed_for = |purpose: &str| Digest::of_json(&(seed, purpose)).bytes();
    wasi.secure_random(ChaCha20Rng::from_seed(seed_for("secure")));
    wasi.insecure_random(ChaCha20Rng::from_seed(seed_for("insecure")));
    wasi.insecure_random_seed(
        seed_for("hash").into_iter().fold(0, |number, byte| number << 8 | u128::from(byte)),
    );
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}
