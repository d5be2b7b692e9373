//! Decides what a stage's run came to, and whether its changes land.

use serde_json::Value;

use super::batch::{Part, Task};
use super::{Changed, Run, StepReport, Writes};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::policy::Right;
use crate::sandbox::{Fault, Finding, Outcome, Severity, Status};
use crate::view::{self, Change, ChangeKind};

impl Run {
    pub(super) fn settle(&mut self, task: Task, parts: Vec<Part>) -> Result<StepReport> {
        let stage = task.stage();
        let mut outcome =
            Outcome::new(Status::Skipped, if parts.is_empty() { "no files in scope" } else { "" });
        let (mut changes, mut denials, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        let elapsed = parts.iter().map(|part| part.elapsed).max().unwrap_or_default();
        for part in parts {
            changes.extend(part.changes);
            denials.extend(part.denials);
            match part.outcome {
                Ok(theirs) => merge(&mut outcome, theirs),
                Err(Fault::Breach(breach)) => {
                    faults.push(breach.to_error(&stage.name, &stage.limits, stage.origin))
                }
                Err(Fault::Other(error)) => faults.push(error),
            }
        }
        if outcome.status != Status::Pass || !denials.is_empty() || !faults.is_empty() {
            changes.clear();
        }
        denials.extend(view::vet(&self.tree, &stage.access, &mut changes)?);

        let mut errors: Vec<Error> =
            denials.iter().map(|denial| denial.to_error(&stage.name, &stage.access, stage.origin)).collect();
        // A stage that was denied usually gives up because of it, which adds nothing.
        errors.extend(
            faults
                .into_iter()
                .filter(|fault| denials.is_empty() || fault.kind == crate::base::ErrorKind::Limit),
        );
        errors.dedup();
        let mut diff = None;
        if errors.is_empty() {
            match self.writes {
                Writes::Findings => {
                    changes.iter().for_each(|change| task.transcript.add_finding(would_change(change)))
                }
                Writes::Preview => diff = Some(changes.iter().map(view::unified_diff).collect()),
                Writes::Land => errors.extend(self.land(&changes).err()),
            }
        }
        if let Some(error) = errors.pop() {
            outcome = Outcome::new(Status::Error, errors.first().unwrap_or(&error).message.clone());
            let tried_to_write =
                stage.access.holds(Right::Write) || denials.iter().any(|denial| denial.right != Right::Read);
            errors.push(if tried_to_write { error.detail("nothing was changed") } else { error });
            changes.clear();
        }

        let said = task.transcript.take();
        if said.error_count > 0 && outcome.status <= Status::Fail {
            if outcome.status.is_ok() || outcome.reason.is_empty() {
                outcome.reason = count(said.finding_count, "finding");
            }
            outcome.status = Status::Fail;
        }
        Ok(StepReport {
            stage: stage.name.clone(),
            digest: stage.program.digest,
            step: task.step.clone(),
            status: outcome.status,
            reason: outcome.reason,
            results: outcome.results,
            files: task.files.len(),
            said,
            errors,
            landed: self.writes == Writes::Land && !changes.is_empty(),
            changes: changes
                .iter()
                .map(|change| Changed { path: change.path.clone(), kind: change.kind() })
                .collect(),
            diff,
            milliseconds: elapsed.as_millis() as u64,
            superseded: false,
        })
    }

    fn land(&mut self, changes: &[Change]) -> Result<()> {
        if !changes.is_empty() {
            view::apply(&self.tree.repo, changes)?;
            self.tree = self.tree.again()?;
        }
        Ok(())
    }
}

/// Adds one instance's outcome to the stage's: the worst status, lists joined and numbers summed.
fn merge(whole: &mut Outcome, part: Outcome) {
    if part.status > whole.status || (part.status == whole.status && whole.reason.is_empty()) {
        (whole.status, whole.reason) = (part.status, part.reason);
    }
    for (name, value) in part.results.0 {
        match (whole.results.0.entry(name).or_insert(Value::Null), value) {
            (Value::Array(all), Value::Array(more)) => all.extend(more),
            (Value::Number(sum), Value::Number(more)) => {
                let whole_number =
                    sum.as_i64().zip(more.as_i64()).and_then(|(sum, more)| sum.checked_add(more));
                let any_number = || serde_json::Number::from_f64(sum.as_f64()? + more.as_f64()?);
                *sum = whole_number.map(Into::into).or_else(any_number).unwrap_or(more);
            }
            (first @ Value::Null, value) => *first = value,
            _ => {}
        }
    }
}

fn would_change(change: &Change) -> Finding {
    let verb = match change.kind() {
        ChangeKind::Added => "create",
        ChangeKind::Modified => "change",
        ChangeKind::Removed => "remove",
    };
    let finding = Finding::new(
        Severity::Error,
        "would-change",
        format!("`stagekeep check --fix` would {verb} this file"),
    );
    Finding { path: Some(change.path.clone()), line: change.first_line(), ..finding }
}
