use super::Status;
use crate::config::Variables;

/// How a step or a whole route ended.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub status: Status,
    pub reason: String,
    pub results: Variables,
    /// Set when one step of a route ended in error and another failed. `on_error` handles the error, and must not
    /// hide the failure.
    pub hides_failure: bool,
}

impl Outcome {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), results: Variables::default(), hides_failure: false }
    }
}
