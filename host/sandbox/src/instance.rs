//! Makes one instance of a stage, and calls its entry point.

use std::sync::Arc;

use stagekeep_tree::base::text::clip;
use stagekeep_tree::base::{Error, json};
use stagekeep_tree::policy::{Limit, Meter, Shape};
use stagekeep_tree::repo::Listing;
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::bindings::sync::Command;

use crate::contract::bindings::{self, stagekeep::stage::types};
use crate::guest::{Guest, InstanceState};
use crate::{Fault, Input, LoadedStage, StageOutcome, Status, Transcript, trap};

/// A longer reason or failure message is cut to this many bytes.
pub const MAX_REASON: usize = 2000;
/// The bytes that a result costs beyond its name and its value.
const RESULT_COST: u64 = 32;

/// All that one instance is started with.
pub struct Call<'a> {
    pub state: InstanceState,
    pub meter: Arc<Meter>,
    pub transcript: Arc<Transcript>,
    pub input: &'a Input,
    pub commits: &'a Commits,
    pub files: &'a Listing,
}

/// The commits that a stage is told of. Both are `None` for a stage that may not see history.
#[derive(Default)]
pub struct Commits {
    pub base: Option<String>,
    pub head: Option<String>,
}

/// Runs the stage in a fresh instance. The view in the state that comes back holds the instance's writes.
pub fn run(loaded: &LoadedStage, call: Call<'_>) -> (InstanceState, Result<StageOutcome, Fault>) {
    let Call { state, meter, transcript, input, commits, files } = call;
    let stage = &loaded.stage;
    let files: Vec<String> = files.iter().map(|entry| entry.path.to_string()).collect();
    let mut args = stage.args.clone();
    if stage.pass_files {
        args.extend(files.iter().map(|path| as_argument(path)));
    }
    let mut store = limited_store(loaded, Guest::new(stage.clone(), &args, state, meter.clone(), transcript));

    let returned = meter.check_time().map_err(Into::into).and_then(|()| match stage.program.shape {
        Shape::Stage => {
            let input = types::Input {
                config: input.config.clone(),
                variables: input.variables.clone(),
                args,
                mode: if input.fix { types::Mode::Fix } else { types::Mode::Check },
                files,
                base: commits.base.clone(),
                head: commits.head.clone(),
                spec: input.spec.clone(),
            };
            call_stage(loaded, &mut store, &input)
        }
        Shape::Command | Shape::Module => call_command(loaded, &mut store),
    });
    // A sleep that the timeout cuts short returns to the guest, which may then end before its time is checked again.
    let outcome = match meter.check_time() {
        Ok(()) => returned.map_err(|error| trap::to_fault(&stage.name, &error)),
        Err(breach) => Err(Fault::Breach(breach)),
    };
    (store.into_data().into_state(), outcome)
}

/// Keeps a path that starts with a dash from being read as a flag.
fn as_argument(path: &str) -> String {
    if path.starts_with('-') { format!("./{path}") } else { path.to_owned() }
}

fn limited_store(loaded: &LoadedStage, guest: Guest) -> Store<Guest> {
    let memory = guest.meter.limits.get(Limit::Memory);
    let mut store = Store::new(loaded.linked.engine(), guest);
    store.limiter(|guest| &mut guest.memory);
    // Bounds the bytes that one call can make the host copy out of the guest.
    store.set_hostcall_fuel(usize::try_from(memory).unwrap_or(usize::MAX));
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|store| {
        store.data().meter.check_time()?;
        Ok(UpdateDeadline::Continue(1))
    });
    store
}

fn call_stage(
    loaded: &LoadedStage,
    store: &mut Store<Guest>,
    input: &types::Input,
) -> wasmtime::Result<StageOutcome> {
    let instance = loaded.linked.instantiate(&mut *store)?;
    let returned = bindings::Stage::new(&mut *store, &instance)?.call_run(&mut *store, input)?;
    let returned = returned.map_err(|failure| Error::failed(clip(&failure.message, MAX_REASON)))?;

    let status = match returned.status {
        types::Status::Pass => Status::Pass,
        types::Status::Fail => Status::Fail,
        types::Status::Skipped => Status::Skipped,
        types::Status::NeedsHuman => Status::NeedsHuman,
    };
    let mut outcome = StageOutcome::new(status, clip(&returned.reason, MAX_REASON));
    for (name, text) in returned.results {
        store.data().meter.charge(Limit::Output, (name.len() + text.len()) as u64 + RESULT_COST)?;
        let value = json::parse(&text).map_err(|error| {
            Error::failed(format!("its result `{}` is not JSON: {error}", clip(&name, 100)))
        })?;
        outcome.results.insert(name, value);
    }
    Ok(outcome)
}

fn call_command(loaded: &LoadedStage, store: &mut Store<Guest>) -> wasmtime::Result<StageOutcome> {
    let instance = loaded.linked.instantiate(&mut *store)?;
    let code = match Command::new(&mut *store, &instance)?.wasi_cli_run().call_run(store) {
        Ok(result) => i32::from(result.is_err()),
        Err(error) => error.downcast::<I32Exit>()?.0,
    };
    Ok(match code {
        0 => StageOutcome::new(Status::Pass, ""),
        _ => StageOutcome::new(Status::Fail, format!("exited with status {code}")),
    })
}
