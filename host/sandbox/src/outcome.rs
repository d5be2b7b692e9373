//! How one instance of a stage ended.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};
use stagekeep_tree::base::Error;
use stagekeep_tree::policy::Breach;

/// How a stage ended, ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// The stage had nothing to do.
    Skipped,
    /// The stage ran to its end, and stands behind its changes.
    Pass,
    /// The stage found something wrong with the tree.
    Fail,
    /// The stage crashed, gave up, was denied or broke a limit, so it has no opinion on the tree.
    Error,
    /// A person has to decide. This sorts last, so that no other status can hide it when several are combined.
    NeedsHuman,
}

/// A stage's status, with its reason and its results.
#[derive(Debug, Clone)]
pub struct StageOutcome {
    /// How the stage ended.
    pub status: Status,
    /// One line for people. It may be empty.
    pub reason: String,
    /// The named values that the stage returned.
    pub results: Map<String, Value>,
}

/// Why an instance returned no outcome.
#[derive(Debug)]
pub enum Fault {
    /// The stage broke a limit.
    Breach(Breach),
    /// The stage crashed or gave up, or its files could not be read.
    Other(Error),
    /// The stage was started with no [`Capabilities`](crate::Capabilities), and made a call that needs them. Nothing
    /// has left the sandbox, so the stage can start again with [`StageRun::run_with`](crate::StageRun::run_with).
    NeedsCapabilities,
    /// A capability answered with [`Refused::Stop`](crate::Refused::Stop).
    Stop(Error),
}

impl Status {
    /// The status as it is printed and stored, such as `needs-human`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::NeedsHuman => "needs-human",
            Self::Error => "error",
        }
    }

    /// Whether the status is `Pass` or `Skipped`.
    pub fn is_ok(self) -> bool {
        self <= Self::Pass
    }
}

impl StageOutcome {
    /// An outcome with no results.
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), results: Map::new() }
    }

    /// Adds the outcome of another instance of the same stage. The worse status wins, lists are joined, and numbers
    /// are summed. For any other result, the first value stays.
    pub(crate) fn merge(&mut self, other: Self) {
        if other.status > self.status || (other.status == self.status && self.reason.is_empty()) {
            self.status = other.status;
            self.reason = other.reason;
        }
        for (name, value) in other.results {
            match (self.results.entry(name).or_insert(Value::Null), value) {
                (Value::Array(all), Value::Array(more)) => all.extend(more),
                (Value::Number(total), Value::Number(more)) => *total = sum(total, &more).unwrap_or(more),
                (unset @ Value::Null, value) => *unset = value,
                _ => {}
            }
        }
    }
}

/// The sum of two integers stays an integer if it fits. `None` if the sum is not finite.
fn sum(first: &Number, second: &Number) -> Option<Number> {
    if let (Some(first), Some(second)) = (first.as_i64(), second.as_i64())
        && let Some(total) = first.checked_add(second)
    {
        return Some(total.into());
    }
    Number::from_f64(first.as_f64()? + second.as_f64()?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_worse_status_wins_with_the_first_reason_that_was_given_for_it() {
        use Status::{Fail, NeedsHuman, Pass, Skipped};
        for (first, second, expected) in [
            ((Skipped, "a"), (Pass, ""), (Pass, "")),
            ((Fail, "a"), (Pass, "b"), (Fail, "a")),
            ((Fail, "a"), (Fail, "b"), (Fail, "a")),
            ((Fail, ""), (Fail, "b"), (Fail, "b")),
            ((Status::Error, "a"), (NeedsHuman, "b"), (NeedsHuman, "b")),
        ] {
            let mut merged = StageOutcome::new(first.0, first.1);
            merged.merge(StageOutcome::new(second.0, second.1));
            assert_eq!((merged.status, merged.reason.as_str()), expected, "{first:?} and {second:?}");
        }
    }

    #[test]
    fn lists_are_joined_numbers_are_summed_and_other_results_keep_their_first_value() {
        let with_result = |value: Value| StageOutcome {
            results: Map::from_iter([("x".to_owned(), value)]),
            ..StageOutcome::new(Status::Pass, "")
        };
        for (first, second, expected) in [
            (json!([1]), json!([2]), json!([1, 2])),
            (json!(1), json!(2), json!(3)),
            (json!(1), json!(0.5), json!(1.5)),
            (json!(i64::MAX), json!(1), json!(i64::MAX as f64)),
            (json!(null), json!("b"), json!("b")),
            (json!("a"), json!("b"), json!("a")),
        ] {
            let mut merged = with_result(first);
            merged.merge(with_result(second));
            assert_eq!(merged.results["x"], expected);
        }
    }
}
