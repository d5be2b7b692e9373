//! Runs a *stage*, a WebAssembly program that you need not trust, on the files of a git checkout. The stage can do
//! only what its [`Grant`] allows. Its writes come back as a list of [`Change`]s, and nothing is written until you
//! [`apply`] them.
//!
//! ```no_run
#![doc = include_str!("../examples/fix.rs")]
//! ```
//!
//! - [`Sandbox`] compiles a [`Stage`], and [`LoadedStage::run`] runs it and gives a [`Report`].
//! - Commands, agents, questions, specs, the forge and HTTP reach a stage only through your implementation of
//!   [`Capabilities`]. [`DenyAll`] provides none of them.
//! - A [`CancelToken`] stops a run from another thread.
//! - [`StageRun`] is the layer below [`LoadedStage::run`], for a host that runs several stages together, or that
//!   acts between the end of a stage and its report.
//!
//! This crate needs `git` on `PATH`. It starts no other program, except a [compile helper](Options::compile_helper)
//! that you name, and it handles no signals.

#![deny(missing_docs)]

mod capabilities;
mod compile;
mod compile_helper;
pub mod contract;
mod finding;
mod guest;
mod instance;
mod load;
mod memory;
mod outcome;
mod parallel;
pub mod pool;
mod recorded_clock;
mod report;
mod run;
mod stage;
mod stage_run;
mod transcript;
mod trap;
mod wasi;

pub use capabilities::{AgentPrompt, Capabilities, DenyAll, Refused};
pub use compile::CodeCache;
pub use compile_helper::serve_as_compile_helper;
pub use finding::{Finding, Severity};
pub use load::{LoadedStage, Options, Sandbox};
pub use outcome::{Fault, StageOutcome, Status};
pub use parallel::run_together;
pub use recorded_clock::RecordedClock;
pub use report::{Combined, Report};
pub use run::RunOptions;
pub use stage::Stage;
pub use stage_run::{Input, InstanceResult, NO_FILES, StageRun};
pub use stagekeep_tree::base::{CancelToken, Digest, Error, ErrorKind, Result};
pub use stagekeep_tree::policy::{
    Access, AgentRight, Breach, ForgeVerb, Globs, Grant, HttpOrigin, Limit, LimitSettings, Limits, Name,
    Origin, Program, Schema, SpecsRight,
};
pub use stagekeep_tree::repo::history::Tag;
pub use stagekeep_tree::repo::{Repo, RepoPath};
pub use stagekeep_tree::view::{Change, ChangeKind, Content, Scope, Source, Tree, View, apply};
pub use transcript::{Decision, Listener, Live, StageOutput, Transcript};

/// The stack size for a thread that runs stages: the stage's own stack, and room for the host's calls on top.
pub const THREAD_STACK: usize = 8 << 20;
