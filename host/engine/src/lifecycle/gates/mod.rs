//! What the gated route does at its gates: asking, taking answers, and passing. `decide` says when.

mod answers;
mod passing;
mod questions;
mod tools;

pub use answers::{GateFlags, Yes, answer_inline, apply_flags, confirm, reject};
pub use passing::{begin_verifying, pass, start_gated};
pub use questions::{ask, open_question, stop_for, subject_digest};
pub use tools::{Skew, accept_tools, ask_about_tools, tools};
