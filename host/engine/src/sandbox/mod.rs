//! Runs components. This is the only module that knows Wasmtime.

mod bindings;
mod clock;
mod compile;
mod effects;
mod filesystem;
mod forge;
mod guest;
mod http;
mod memory;
mod repo;
mod report;
mod specs;
mod stdio;
mod streams;
mod transcript;

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasmtime::component::{HasSelf, InstancePre, Linker};
use wasmtime::{Engine, Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::bindings::sync::Command;

pub use compile::{COMPILE_COMMAND, compile_stdin};
pub use transcript::{Decision, Finding, Listener, Live, Said, Severity, Transcript};

use self::bindings::stagekeep::stage::types;
use self::compile::Compiler;
use self::effects::Unwind;
use self::guest::Guest;
use crate::base::text::clip;
use crate::base::{Error, Result, interrupt};
use crate::config::{Stage, Variables};
use crate::effects::Session;
use crate::policy::{Breach, Limit, Meter, Shape};
use crate::repo::RepoPath;
use crate::view::View;

/// What a thread that runs guests needs: their stack, and room for the host's calls on top.
pub const THREAD_STACK: usize = 8 << 20;
const MAX_REASON: usize = 2000;
const FRAMES_SHOWN: usize = 16;

pub struct Sandbox {
    linker: Linker<Guest>,
    compiler: Compiler,
}

/// A stage that is compiled and linked.
pub struct Compiled(InstancePre<Guest>);

/// One call of one stage.
pub struct Call<'a> {
    pub stage: &'a Arc<Stage>,
    pub holdings: Holdings,
    pub meter: Arc<Meter>,
    pub transcript: Arc<Transcript>,
    pub input: &'a Input,
    pub files: Vec<RepoPath>,
}

/// What an instance works on, and gives back.
pub struct Holdings {
    pub view: View,
    /// Only for a stage that runs through the journal.
    pub session: Option<Session>,
    pub denial: Option<Error>,
}

/// What is the same for every instance of a stage.
#[derive(Debug, Clone, Default)]
pub struct Input {
    pub config: String,
    pub variables: String,
    pub fix: bool,
    pub base: Option<String>,
    pub head: Option<String>,
    pub spec: Option<String>,
}

/// How a step ended, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Skipped,
    Pass,
    Fail,
    /// It crashed, gave up, was denied or broke a limit, so it has no opinion on the tree.
    Error,
    /// Last, so that no handler of anything else can take it over.
    NeedsHuman,
}

#[derive(Debug, Clone)]
pub struct Outcome {
    pub status: Status,
    pub reason: String,
    pub results: Variables,
    /// A route ended in error, and another of its steps failed, which `on_error` doesn't take over.
    pub hides_failure: bool,
}

/// Why a call gave no outcome.
#[derive(Debug)]
pub enum Fault {
    Breach(Breach),
    Other(Error),
    /// It wants an effect, and has to start again with a journal.
    NeedsJournal,
    /// The run parked, or the host failed. The stage will be replayed.
    Stop(Error),
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::NeedsHuman => "needs-human",
            Self::Error => "error",
        }
    }

    pub fn is_ok(self) -> bool {
        self <= Self::Pass
    }
}

impl Outcome {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), results: Variables::default(), hides_failure: false }
    }
}

impl Sandbox {
    /// No compiled code is kept under `repo_root`, where the repository could replace it.
    pub fn new(repo_root: &Path, may_write: bool) -> Result<Self> {
        let engine = compile::engine()?;
        let linker =
            link(&engine).map_err(|error| Error::failed(format!("cannot set up the sandbox: {error:#}")))?;
        let ticking = engine.weak();
        std::thread::spawn(move || {
            while ticking.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(interrupt::POLL);
            }
        });
        Ok(Self { compiler: Compiler::new(engine, repo_root, may_write), linker })
    }

    /// Calls `on_compile` first if the stage's code is not in the cache.
    pub fn load(&self, stage: &Stage, on_compile: impl FnOnce()) -> Result<Compiled> {
        let component = self.compiler.load(stage, on_compile)?;
        let mismatch = |error: wasmtime::Error| {
            Error::input(format!("stage `{}` doesn't fit this host: {error:#}", stage.name))
                .hint("stagekeep provides its own interfaces and WASI 0.2 without `wasi:http`")
                .hint("rebuild the stage for those with the current SDK or, if the stage is the newer, upgrade stagekeep")
        };
        let linked = self.linker.instantiate_pre(&component).map_err(mismatch)?;
        if stage.program.shape == Shape::Stage {
            bindings::StageIndices::new(&linked).map_err(mismatch)?;
        }
        Ok(Compiled(linked))
    }
}

fn link(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    linker.allow_shadowing(true);
    filesystem::add_to_linker(&mut linker)?;
    clock::add_to_linker(&mut linker)?;
    bindings::Stage::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    Ok(linker)
}

impl Compiled {
    /// Runs the stage in an instance of its own, and gives back the view with what it staged.
    pub fn run(&self, call: Call<'_>) -> (Holdings, Result<Outcome, Fault>) {
        let Call { stage, holdings, meter, transcript, input, files } = call;
        let mut args = stage.args.clone();
        if stage.pass_files {
            args.extend(
                files
                    .iter()
                    .map(|path| format!("{}{path}", if path.as_str().starts_with('-') { "./" } else { "" })),
            );
        }
        let mut store = Store::new(
            self.0.engine(),
            Guest::new(stage.clone(), &args, holdings, meter.clone(), transcript),
        );
        store.limiter(|guest| &mut guest.memory);
        // Bounds what one call can make us copy out of the guest.
        store.set_hostcall_fuel(usize::try_from(meter.limits.get(Limit::Memory)).unwrap_or(usize::MAX));
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            Ok(store.data().meter.check_time().map(|()| UpdateDeadline::Continue(1))?)
        });

        let returned = meter.check_time().map_err(Into::into).and_then(|()| match stage.program.shape {
            Shape::Stage => self.call_stage(&mut store, input, args, files),
            Shape::Command | Shape::Module => self.call_command(&mut store),
        });
        // A sleep that we cut short returns to the guest, which may then end before it is checked again.
        let outcome =
            meter.check_time().map_err(Fault::Breach).and(returned.map_err(|error| fault(stage, error)));
        (store.into_data().into_holdings(), outcome)
    }

    fn call_stage(
        &self,
        store: &mut Store<Guest>,
        input: &Input,
        args: Vec<String>,
        files: Vec<RepoPath>,
    ) -> wasmtime::Result<Outcome> {
        let Input { config, variables, fix, base, head, spec } = input.clone();
        let mode = if fix { types::Mode::Fix } else { types::Mode::Check };
        let files = files.into_iter().map(String::from).collect();
        let input = types::Input { config, variables, args, mode, files, base, head, spec };
        let instance = self.0.instantiate(&mut *store)?;
        let outcome = bindings::Stage::new(&mut *store, &instance)?.call_run(&mut *store, &input)?;
        let outcome = outcome.map_err(|failure| Error::failed(clip(&failure.message, MAX_REASON)))?;

        let mut results = Variables::default();
        for (name, json) in outcome.results {
            store.data().meter.charge(Limit::Output, (name.len() + json.len()) as u64 + 32)?;
            let value = crate::base::json::parse(&json).map_err(|error| {
                Error::failed(format!("its result `{}` is not JSON: {error}", clip(&name, 100)))
            })?;
            results.set(name, value);
        }
        let status = match outcome.status {
            types::Status::Pass => Status::Pass,
            types::Status::Fail => Status::Fail,
            types::Status::Skipped => Status::Skipped,
            types::Status::NeedsHuman => Status::NeedsHuman,
        };
        Ok(Outcome { results, ..Outcome::new(status, clip(&outcome.reason, MAX_REASON)) })
    }

    fn call_command(&self, store: &mut Store<Guest>) -> wasmtime::Result<Outcome> {
        let instance = self.0.instantiate(&mut *store)?;
        let code = match Command::new(&mut *store, &instance)?.wasi_cli_run().call_run(store) {
            Ok(result) => i32::from(result.is_err()),
            Err(error) => error.downcast::<I32Exit>()?.0,
        };
        Ok(match code {
            0 => Outcome::new(Status::Pass, ""),
            _ => Outcome::new(Status::Fail, format!("exited with status {code}")),
        })
    }
}

fn fault(stage: &Stage, error: wasmtime::Error) -> Fault {
    let name = &stage.name;
    match error.downcast_ref() {
        Some(Unwind::NeedsJournal) => return Fault::NeedsJournal,
        Some(Unwind::Stop(error)) => return Fault::Stop(error.clone()),
        None => {}
    }
    if let Some(&breach) = error.downcast_ref::<Breach>() {
        return Fault::Breach(breach);
    }
    if let Some(wasmtime::component::ResourceTableError::Full) = error.downcast_ref() {
        return Fault::Breach(Breach(Limit::Handles));
    }
    if let Some(own) = error.downcast_ref::<Error>() {
        return Fault::Other(own.clone().about(format!("stage `{name}`")));
    }
    let crash = match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => {
            format!(
                "stage `{name}` recursed past its stack limit of {}, which is fixed",
                Limit::Memory.show(compile::STACK as u64)
            )
        }
        Some(Trap::UnreachableCodeReached) => format!("stage `{name}` panicked or aborted"),
        _ if error.is::<I32Exit>() => format!("stage `{name}` exited without returning an outcome"),
        _ => format!("stage `{name}` crashed: {}", clip(&error.root_cause().to_string(), MAX_REASON)),
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map(WasmBacktrace::frames).unwrap_or_default();
    let named =
        frames.iter().filter_map(|frame| Some(format!("{:#}", rustc_demangle::demangle(frame.func_name()?))));
    // What lies between a panic and its trap is the same every time.
    let is_machinery = |name: &String| {
        name == "abort"
            || ["panic", "std::sys::", "std::process::abort", "__rust"].iter().any(|part| name.contains(part))
    };
    let named = named.skip_while(is_machinery).take(FRAMES_SHOWN);
    let frame_line = |function: String| format!("in {}", clip(&function, 200));
    Fault::Other(named.map(frame_line).fold(Error::failed(crash), Error::detail))
}
