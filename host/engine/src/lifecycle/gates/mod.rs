//! What the gated route does at its gates: asking, taking answers, and passing. `decide` says when.

mod answers;
mod passing;
mod questions;
mod tools;

pub use answers::{GateFlags, Yes, confirm, reject};
pub(crate) use answers::{answer_inline, apply_flags};
pub(crate) use passing::begin_verifying;
pub use passing::{pass, start_gated};
pub use questions::ask;
pub(crate) use questions::{open_question, stop_for, subject_digest};
pub use tools::{Skew, tools};
pub(crate) use tools::{accept_tools, ask_about_tools};
