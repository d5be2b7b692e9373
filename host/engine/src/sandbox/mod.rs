//! How the engine sets up `stagekeep-sandbox`, and that crate's types under one path.

mod outcome;

use std::path::Path;

pub use outcome::Outcome;
pub(crate) use stagekeep_sandbox::{
    AgentPrompt, Capabilities, InstanceResult, Listener, LoadedStage, RecordedClock, Sandbox, StageOutput,
    StageRun, pool, run_together,
};
use stagekeep_sandbox::{CodeCache, Options};
pub use stagekeep_sandbox::{
    Fault, Finding, Input, Live, Refused, Severity, Status, THREAD_STACK, Transcript, contract,
    serve_as_compile_helper,
};

use crate::base::{IoContext, Result};
use crate::config::Stage;

/// A sandbox that caches compiled code, and has this program compile the stages that are not bundled.
pub fn open(checkout: &Path, may_write_cache: bool) -> Result<Sandbox> {
    Sandbox::new(Options {
        code_cache: Some(CodeCache { checkout: checkout.to_owned(), may_write: may_write_cache }),
        compile_helper: Some(std::env::current_exe().or_cannot("find", "stagekeep")?),
    })
}

/// Makes a stage of the config ready to run, and tells `listener` whether it had to be compiled.
pub fn load(sandbox: &Sandbox, stage: &Stage, listener: &Listener) -> Result<LoadedStage> {
    let runnable = stagekeep_sandbox::Stage {
        name: stage.name.clone(),
        program: stage.program.clone(),
        access: stage.access.clone(),
        limits: stage.limits,
        args: stage.args.clone(),
        pass_files: stage.pass_files,
        origin: stage.origin,
        is_bundled: stage.source.is_none(),
    };
    sandbox.load_reporting(runnable, |event| listener(&stage.name, event))
}
