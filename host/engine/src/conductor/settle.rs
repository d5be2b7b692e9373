//! Decides what a stage's run came to, and whether its changes land.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::batch::{Part, Task};
use super::{Changed, Run, StepReport, Writes};
use crate::base::Result;
use crate::base::text::count;
use crate::config::Stage;
use crate::policy::{Globs, Right, Used};
use crate::repo::RepoPath;
use crate::sandbox::{Fault, Finding, Outcome, Severity, Status};
use crate::view::{self, Change, ChangeKind, Content, Tree};

/// The reason of a stage that was not started.
pub(super) const NO_FILES: &str = "no files in scope";

impl Run {
    /// `made` is the snapshot that has the changes, where the stage ran on snapshots and there is one.
    pub(super) fn settle(
        &mut self,
        task: Task,
        parts: Vec<Part>,
        made: Option<Arc<Tree>>,
    ) -> Result<StepReport> {
        let stage = task.stage();
        let mut outcome = match task.passed_over {
            0 => Outcome::new(Status::Skipped, if parts.is_empty() { NO_FILES } else { "" }),
            _ => Outcome::new(Status::Pass, ""),
        };
        let (mut changes, mut denials, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        let elapsed = parts.iter().map(|part| part.elapsed).max().unwrap_or_default();
        let vanished: usize = parts.iter().map(|part| part.vanished.len()).sum();
        let used = self.used_by(stage, &parts)?;
        for part in parts {
            changes.extend(part.changes);
            denials.extend(part.denials);
            match part.outcome {
                Ok(theirs) => merge(&mut outcome, theirs),
                Err(Fault::Breach(breach)) => {
                    faults.push(breach.to_error(&stage.name, &stage.limits, stage.origin))
                }
                Err(Fault::Other(error)) => faults.push(error),
                Err(Fault::Stop(error)) => return Err(error),
                Err(Fault::NeedsJournal) => unreachable!("the stage is started again with a journal"),
            }
        }
        if outcome.status != Status::Pass || !denials.is_empty() || !faults.is_empty() {
            changes.clear();
        }
        if made.is_none() || !self.is_on_snapshots() {
            let refused = view::vet(&self.tree, &stage.access, &changes)?;
            denials.extend(refused.map(|denial| denial.to_error(&stage.name, &stage.access, stage.origin)));
        }

        let mut errors = denials.clone();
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
                Writes::Land => errors.extend(self.land(&changes, made).err()),
            }
        }
        if let Some(error) = errors.pop() {
            outcome = Outcome::new(Status::Error, errors.first().unwrap_or(&error).message.clone());
            let tried_to_write =
                stage.access.holds(Right::Write) || error.message.contains(" may not write ");
            let is_untouched = tried_to_write && !error.message.starts_with(view::HALF_APPLIED);
            errors.push(if is_untouched { error.detail("nothing was changed") } else { error });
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
            digest: Some(stage.program.digest),
            results: outcome.results,
            used: Some(used),
            files: task.files.len() - vanished + task.passed_over,
            cached: task.passed_over,
            said,
            errors,
            landed: self.writes == Writes::Land && !changes.is_empty(),
            changes: changes
                .iter()
                .map(|change| Changed { path: change.path.clone(), kind: change.kind() })
                .collect(),
            diff,
            milliseconds: elapsed.as_millis() as u64,
            ..StepReport::of_host(task.step.clone(), outcome.status, outcome.reason)
        })
    }

    fn used_by(&self, stage: &Stage, parts: &[Part]) -> Result<Used> {
        let (access, changes) = (&stage.access, || parts.iter().flat_map(|part| &part.changes));
        if stage.program.is_per_file() {
            return Ok(Used { granted: access.granted.clone(), needed: access.granted.clone() });
        }
        let mut needed = parts.first().map(|part| part.used.clone()).unwrap_or_default();
        let narrowed = |right, paths: BTreeSet<RepoPath>| match paths.is_empty() {
            true => Ok(Globs::default()),
            false => self.tree.whole().map(|files| access.narrowed(right, &paths, files)),
        };
        let is_executable = |content: &Option<Content>| content.as_ref().is_some_and(Content::is_executable);
        // We can't see what an agent looked at, or which files a stage told apart by name alone.
        needed.read = match parts.iter().flat_map(|part| part.seen.iter().cloned()).collect::<BTreeSet<_>>() {
            seen if seen.is_empty() || needed.agent.is_some() => access.granted.read.clone(),
            seen => narrowed(Right::Read, seen)?,
        };
        needed.write = narrowed(Right::Write, changes().map(|change| change.path.clone()).collect())?;
        let flipped = changes().filter(|change| {
            change.after.is_some() && is_executable(&change.before) != is_executable(&change.after)
        });
        needed.executable = narrowed(Right::Executable, flipped.map(|change| change.path.clone()).collect())?;
        Ok(Used { granted: access.granted.clone(), needed })
    }

    fn land(&mut self, changes: &[Change], made: Option<Arc<Tree>>) -> Result<()> {
        self.tree = match made {
            _ if changes.is_empty() => return Ok(()),
            Some(made) if self.is_on_snapshots() => made,
            None if self.is_on_snapshots() => self.tree.with_changes(changes)?,
            _ => view::apply(&self.tree.repo, changes).and_then(|()| self.tree.again())?,
        };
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
