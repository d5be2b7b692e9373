//! The engine: runs the steps of a route, decides which changes are applied, and reports what the run came to.
//! It is told what to run by a [`RunRequest`], and knows no route or stage by name.
//!
//! [`Plan`] starts or resumes a run. The `interpreter` picks each step, and `stages`, `proofs`, `commit` and `gates`
//! take the steps of their kinds, on the run's `workspace`.

mod base_merge;
mod cancel;
mod commit;
mod conclusion;
mod finish;
mod gates;
mod interpreter;
mod plan;
mod proofs;
mod report;
mod request;
mod resume;
mod run;
mod snapshot_run;
mod spec_branch;
mod stages;
mod step_key;
mod variables;
mod verdict;
mod workspace;

pub use cancel::cancel;
pub(crate) use cancel::is_overtaken;
pub use plan::Plan;
pub(crate) use proofs::{CriteriaReport, Proposal};
pub(crate) use report::Changed;
pub use report::StepReport;
pub use request::Writes;
pub(crate) use request::{Editor, Milestone, RunRequest, SpecBranch, Steps, Target};
pub use resume::Reply;
pub(crate) use resume::{record_reply, saved_setting};
pub use run::Watcher;
pub(crate) use spec_branch::QA_CLAIM;
pub use verdict::{RunReport, Verdict};

pub(crate) use crate::sandbox::pool;
