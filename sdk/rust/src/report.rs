//! Telling people what the stage found and did.

use crate::bindings::stagekeep::stage::report as host;
pub use host::{Severity, decision, log, progress};

/// Something that a person should look at.
#[derive(Debug, Clone)]
#[must_use = "a finding does nothing until `report` is called"]
pub struct Finding(host::Finding);

impl Finding {
    /// A finding that fails the step.
    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn note(message: impl Into<String>) -> Self {
        Self::new(Severity::Note, message)
    }

    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(host::Finding { severity, message, rule: None, path: None, line: None, column: None })
    }

    /// A short, stable name for this kind of finding.
    pub fn rule(mut self, rule: impl Into<String>) -> Self {
        self.0.rule = Some(rule.into());
        self
    }

    pub fn file(mut self, path: impl Into<String>) -> Self {
        self.0.path = Some(path.into());
        self
    }

    /// From 1.
    pub fn line(mut self, line: usize) -> Self {
        self.0.line = line.try_into().ok();
        self
    }

    /// From 1, in characters.
    pub fn column(mut self, column: usize) -> Self {
        self.0.column = column.try_into().ok();
        self
    }

    pub fn report(self) {
        host::add_finding(&self.0);
    }
}

/// A choice that an agent made on the person's behalf, as a part of its answer.
#[derive(Debug, Clone, serde::Deserialize)]
pub struct Decision {
    pub choice: String,
    pub reason: String,
}

impl Decision {
    /// The JSON Schema of a list of them.
    pub fn list_schema() -> serde_json::Value {
        let properties = serde_json::json!({"choice": {"type": "string"}, "reason": {"type": "string"}});
        serde_json::json!({"type": "array", "items": {"type": "object", "required": ["choice", "reason"], "properties": properties}})
    }

    pub fn report(&self) {
        decision(&self.choice, &self.reason);
    }
}
