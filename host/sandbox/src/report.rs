//! Turns the results of a stage's instances into one report.

use std::time::Duration;

use stagekeep_tree::base::text::count;
use stagekeep_tree::base::{Error, ErrorKind, Result};
use stagekeep_tree::view::{Change, Tree, validate_changes};

use crate::stage_run::NO_FILES;
use crate::{Fault, InstanceResult, StageOutcome, StageOutput, StageRun, Status};

/// What a run of a stage came to.
#[derive(Debug)]
pub struct Report {
    /// The stage's own outcome, except that the status is `Error` if there are `errors`, and at best `Fail` if a
    /// finding has severity `error`.
    pub outcome: StageOutcome,
    /// The findings, decisions and printed lines.
    pub output: StageOutput,
    /// The files that the stage changed. Empty if it has `errors`, or itself returned a failure. A finding that it
    /// could not fix makes the `outcome` a `Fail`, and leaves its other fixes here. Nothing has been written:
    /// [`apply`](crate::apply) does that.
    pub changes: Vec<Change>,
    /// What the stage was denied, the limits that it broke, or how it crashed.
    pub errors: Vec<Error>,
    /// How many files the report covers.
    pub files: usize,
    /// How long the stage ran.
    pub elapsed: Duration,
}

/// The results of a stage's instances taken together. A host can act on `changes`, and add to `errors`, before it
/// calls [`StageRun::finish`].
#[derive(Debug)]
pub struct Combined {
    /// The changes of all instances. They may be applied only if there are no `errors`.
    pub changes: Vec<Change>,
    /// The denials, and then the other faults.
    pub errors: Vec<Error>,
    outcome: StageOutcome,
    vanished_files: usize,
    elapsed: Duration,
}

impl StageRun {
    /// Takes the results of the stage's instances together, and checks that their changes may be applied to `target`.
    /// `target` may be `None` only if the stage ran on the snapshot that the changes are for, since
    /// [`run_with`](Self::run_with) has then checked them.
    ///
    /// An error here is no verdict on the stage: a capability stopped the run, or `target` could not be read.
    pub fn combine(&self, results: Vec<InstanceResult>, target: Option<&Tree>) -> Result<Combined> {
        let stage = self.stage();
        let elapsed = results.iter().map(|result| result.elapsed).max().unwrap_or_default();
        let vanished_files = results.iter().map(|result| result.vanished.len()).sum();
        let mut outcome = if self.known_clean > 0 {
            StageOutcome::new(Status::Pass, "")
        } else {
            StageOutcome::new(Status::Skipped, if results.is_empty() { NO_FILES } else { "" })
        };
        let mut changes = Vec::new();
        let mut denials = Vec::new();
        let mut faults = Vec::new();
        for result in results {
            changes.extend(result.changes);
            denials.extend(result.denials);
            match result.outcome {
                Ok(returned) => outcome.merge(returned),
                Err(Fault::Breach(breach)) => {
                    faults.push(breach.to_error(&stage.name, &stage.limits, stage.origin));
                }
                Err(Fault::Other(error)) => faults.push(error),
                Err(Fault::NeedsCapabilities) => faults.push(Error::failed(format!(
                    "stage `{}` made a call that needs capabilities, and was run without them",
                    stage.name
                ))),
                Err(Fault::Stop(error)) => return Err(error),
            }
        }
        if outcome.status != Status::Pass || !denials.is_empty() || !faults.is_empty() {
            changes.clear();
        }
        if let Some(target) = target
            && let Some(denial) = validate_changes(target, &stage.access, &changes)?
        {
            denials.push(stage.explain(&denial));
        }
        if !denials.is_empty() {
            // A stage that was denied usually gives up because of the denial, so its own failure adds nothing.
            faults.retain(|fault| fault.kind == ErrorKind::Limit);
        }
        let mut errors = denials;
        errors.append(&mut faults);
        errors.dedup();
        Ok(Combined { changes, errors, outcome, vanished_files, elapsed })
    }

    /// Ends the run, and decides the stage's status from its errors and its findings.
    pub fn finish(self, combined: Combined) -> Report {
        let Combined { mut changes, errors, mut outcome, vanished_files, elapsed } = combined;
        if let Some(first) = errors.first() {
            outcome = StageOutcome::new(Status::Error, &first.message);
            changes.clear();
        }
        let output = self.transcript().take();
        if output.error_count > 0 && outcome.status <= Status::Fail {
            if outcome.status.is_ok() || outcome.reason.is_empty() {
                outcome.reason = count(output.finding_count, "finding");
            }
            outcome.status = Status::Fail;
        }
        let files = self.files.len() - vanished_files + self.known_clean;
        Report { outcome, output, changes, errors, files, elapsed }
    }
}
