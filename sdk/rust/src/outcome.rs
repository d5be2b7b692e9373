use serde_json::Value;

use crate::{Status, bindings};

/// How a stage ended.
#[derive(Debug, Clone)]
#[must_use]
pub struct Outcome(bindings::Outcome);

impl Outcome {
    /// The stage ran to its end, and its changes may land. The step still fails if the stage
    /// reported an error finding.
    pub fn pass() -> Self {
        Self::new(Status::Pass, String::new())
    }

    /// The tree is not acceptable. None of the stage's changes land.
    pub fn fail(reason: impl Into<String>) -> Self {
        Self::new(Status::Fail, reason.into())
    }

    /// There was nothing to do.
    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::new(Status::Skipped, reason.into())
    }

    /// A person has to decide before the route can go on.
    pub fn needs_human(reason: impl Into<String>) -> Self {
        Self::new(Status::NeedsHuman, reason.into())
    }

    /// Sets the one line that people see.
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.0.reason = reason.into();
        self
    }

    /// Adds a value that the route can read as `<step>.<name>`.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.results.push((name.into(), value.into().to_string()));
        self
    }

    fn new(status: Status, reason: String) -> Self {
        Self(bindings::Outcome { status, reason, results: Vec::new() })
    }
}

impl From<Outcome> for bindings::Outcome {
    fn from(outcome: Outcome) -> Self {
        outcome.0
    }
}
