//! The project's specs.

use crate::Result;
use crate::bindings::stagekeep::stage::specs as host;
pub use host::{NewTask, Question, Spec, Task};

/// The spec that this run builds, if it builds one.
pub fn current() -> Result<Option<Spec>> {
    host::get(None).map_err(crate::plain)
}

/// The same, for a stage that has no use without one.
pub fn own() -> Result<Spec> {
    Ok(current()?.ok_or("this stage works on a spec, so run it through `stagekeep flow --auto`")?)
}

pub fn get(id: &str) -> Result<Spec> {
    Ok(host::get(Some(id)).map_err(crate::plain)?.ok_or("there is no such spec")?)
}

pub fn ids() -> Result<Vec<String>> {
    host::ids().map_err(crate::plain)
}

/// Gives the run's spec these tasks, in place of an earlier plan that has not been started.
pub fn set_plan(tasks: &[NewTask]) -> Result<Vec<String>> {
    host::set_plan(tasks).map_err(crate::plain)
}

/// Adds a spec that is not ready, and gives its id.
pub fn draft(title: &str, body: &str) -> Result<String> {
    host::draft(title, body).map_err(crate::plain)
}

pub fn add_question(question: &str) -> Result<()> {
    host::add_question(question).map_err(crate::plain)
}

pub fn open_questions() -> Result<Vec<Question>> {
    host::open_questions().map_err(crate::plain)
}

/// Has the host ask the person, and write their answer into the spec.
pub fn settle_question(id: &str) -> Result<String> {
    host::settle_question(id).map_err(crate::plain)
}
