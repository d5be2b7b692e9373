//! Takes a spec to its merge, one hop at a time. A hop is one run of a route on the spec's branch.
//!
//! `observe` reads the facts, the pure functions in `decide` choose an action, and `builder` is the one loop that
//! performs it. Every command ends with one [`Stop`]. Goals, `--all` and an attended `flow` only choose the spec.

mod backlog;
mod branch;
mod build_all;
mod builder;
mod claims;
mod commands;
mod decide;
mod gates;
mod goal;
mod hop;
mod hop_variables;
mod invocation;
mod launch;
mod observe;
mod options;
mod outlook;
mod plan_request;
mod prepare;
mod record;
mod resume;
mod routing;
mod runner;
mod select;
mod stop;

pub use branch::{abort, recover_builds};
pub use build_all::{BatchObserver, build_all};
pub use commands::{auto, explain, land, through_gates};
pub use gates::{GateFlags, Skew, Yes, confirm, reject, start_gated, tools};
pub use invocation::Invocation;
pub use launch::{Job, Launch};
pub use options::{FlowOptions, Mode};
pub use outlook::{command_for_run, command_for_spec, stage_of};
pub use resume::{Resumed, cancel, resume};
pub use routing::{Explanation, Input, InputRouter};
pub use stop::{GateQuestion, Report, Stop, StopKind};
