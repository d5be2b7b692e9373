//! The branch and the worktree of a build, from making them to clearing them away.
//!
//! None of this is journaled. Each function looks at what is there before it acts, so a call that was cut off is
//! finished by the next one.

mod create;
mod end;
mod pull;
mod recover;
mod spec_files;
mod teardown;
pub mod worktree;

pub(crate) use create::ensure_worktree;
pub use end::abort;
pub(crate) use end::{cancel_runs, clean_up_merged, give_up};
pub(crate) use pull::{adopt_pull, follow_pull};
pub use recover::recover_builds;
pub(crate) use teardown::has_undelivered_code;
