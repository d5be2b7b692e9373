//! The report of a whole run, and what callers ask of it.

use serde::Serialize;

use super::step_key::StepKind;
use super::{CriteriaReport, StepReport, commit};
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};
use crate::journal::{RunId, Wait};
use crate::policy::Name;
use crate::sandbox::{Outcome, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Verdict {
    Pass,
    /// The tree was judged, and is not acceptable.
    Fail,
    /// The tree could not be judged.
    Error,
}

/// What a whole run came to.
#[derive(Debug)]
pub struct RunReport {
    pub status: Status,
    pub reason: String,
    pub steps: Vec<StepReport>,
    /// What stopped the run short of its route's end.
    pub error: Option<Error>,
    /// Set where the run has a journal.
    pub run: Option<RunId>,
    pub is_resumable: bool,
    /// What the run is parked on.
    pub wait: Option<Wait>,
    /// The refs of edits that were still in the run's worktree at the end.
    pub kept: Vec<String>,
    /// `cancel` asked it to stop. If that came late, the run has still reached its end.
    pub was_cancelled: bool,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::Error => "ERROR",
        }
    }
}

impl RunReport {
    pub fn stopped(error: Error) -> Self {
        Self::new(Err(error), Vec::new())
    }

    /// A pass in which no step ran.
    pub fn of_nothing() -> Self {
        Self::new(Ok(Outcome::new(Status::Pass, "")), Vec::new())
    }

    /// `None` for a run that has ended, or that `cancel` is about to end.
    pub fn resume_command(&self) -> Option<String> {
        let run = self.run.as_ref()?;
        (self.is_resumable && !self.was_cancelled).then(|| format!("stagekeep resume {run}"))
    }

    /// The error to show, and the command that goes on from where the run stopped.
    pub fn error_and_next(&self) -> (Option<Error>, Option<String>) {
        let resume = self.resume_command();
        let next = self.error.as_ref().and_then(|error| error.next.clone()).or(resume.clone());
        // A parked run shows what it waits for instead.
        if self.wait.is_some() {
            return (None, next);
        }
        let hint = resume.map(|resume| format!("`{resume}` goes on from here"));
        (self.error.clone().map(|error| error.hints(hint)), next)
    }

    pub(super) fn new(outcome: Result<Outcome>, steps: Vec<StepReport>) -> Self {
        let mut report = Self {
            status: Status::Pass,
            reason: String::new(),
            steps,
            error: None,
            run: None,
            is_resumable: false,
            wait: None,
            kept: Vec::new(),
            was_cancelled: false,
        };
        match outcome {
            Ok(Outcome { status, reason, .. }) => {
                report.status = status;
                report.reason = if status.is_ok() { report.summary() } else { reason };
            }
            Err(error) => report.stop_with(error),
        }
        report
    }

    pub(super) fn stop_with(&mut self, error: Error) {
        self.status = Status::Error;
        self.reason.clone_from(&error.message);
        self.error = Some(error);
    }

    /// Changes the reason of a pass in which no step looked at anything, since the pass of `check` or `run` is taken
    /// to mean more. A change or a few paths may well hold nothing for the stages, but for the whole tree it is an error.
    pub fn flag_empty_pass(&mut self, is_whole_tree: bool) {
        // A stage that ran and found nothing to do has looked.
        let has_looked =
            |step: &StepReport| step.status != Status::Skipped || (step.is_stage() && !step.had_no_files);
        if !self.status.is_ok() || self.steps.iter().any(has_looked) {
            return;
        }
        let (why, hint) = match self.steps.iter().any(|step| step.is_stage()) {
            true => (
                "no stage was given a file",
                "look at the stages' `read` and `exclude`, and at what git ignores",
            ),
            false if self.steps.iter().any(|step| step.had_no_files) => {
                ("no command was given a file", "look at the commands' `on`")
            }
            false => ("no step ran", "look at the route's `steps` and their `when`"),
        };
        self.reason = format!("nothing was checked: {why}");
        if is_whole_tree {
            self.stop_with(Error::input(self.reason.clone()).hint(hint));
        }
    }

    /// The verdict as users see it: a run that waits for an agent has none of its own yet.
    pub fn verdict_name(&self) -> &'static str {
        if matches!(self.wait, Some(Wait::Agent { .. })) { "WAITING_AGENT" } else { self.verdict().as_str() }
    }

    pub fn verdict(&self) -> Verdict {
        match self.status {
            Status::Skipped | Status::Pass => Verdict::Pass,
            Status::Fail | Status::NeedsHuman => Verdict::Fail,
            Status::Error => Verdict::Error,
        }
    }

    /// The kind of error that the run's ending counts as, which decides the exit code. `None` if the run passed.
    pub fn exit_kind(&self) -> Option<ErrorKind> {
        match (&self.error, self.status) {
            (Some(error), _) => Some(error.kind),
            (None, Status::Skipped | Status::Pass) => None,
            (None, Status::NeedsHuman) => Some(ErrorKind::NeedsPerson),
            (None, _) => Some(ErrorKind::Failed),
        }
    }

    /// The steps whose results count.
    pub fn current(&self) -> impl Iterator<Item = &StepReport> {
        self.steps.iter().filter(|step| !step.superseded)
    }

    /// What went wrong in the run, in words for the agent that is to fix it.
    pub(crate) fn failures(&self) -> String {
        super::report::failures(&self.steps)
    }

    /// Whether the run ended at a gate that waits for an answer.
    pub(crate) fn is_at_gate(&self) -> bool {
        self.ended_at(StepKind::Gate, Status::NeedsHuman)
    }

    /// Whether the run ended because the proof `changed` failed.
    pub(crate) fn changed_nothing(&self) -> bool {
        self.ended_at(StepKind::Changed, Status::Fail)
    }

    fn ended_at(&self, kind: StepKind, status: Status) -> bool {
        self.steps.last().is_some_and(|step| step.kind == kind && step.status == status)
    }

    /// What the last proof `criteria` found, if the run had one.
    pub fn criteria(&self) -> Option<CriteriaReport> {
        CriteriaReport::of(self.steps.iter().rfind(|step| step.kind == StepKind::Criteria)?)
    }

    /// The branch on which the last commit step put the work.
    pub fn branch(&self) -> Option<String> {
        let commits = self.current().filter(|step| step.kind == StepKind::Commit);
        commits.filter_map(|step| step.results.0.get(commit::BRANCH)?.as_str()).last().map(String::from)
    }

    /// The last answer that a stage gave, with its step. A run that did not pass has none, since a proof about the
    /// answer may be what failed.
    pub fn answer(&self) -> Option<(&Name, &str)> {
        if !self.status.is_ok() {
            return None;
        }
        let stages = self.current().filter(|step| step.is_stage());
        stages.filter_map(|step| Some((&step.step, step.results.0.get("answer")?.as_str()?))).last()
    }

    pub fn finding_count(&self) -> usize {
        self.current().map(|step| step.stage_output.finding_count).sum()
    }

    fn summary(&self) -> String {
        let with = |wanted: fn(Status) -> bool| self.current().filter(|step| wanted(step.status)).count();
        let changed = |is_applied| {
            self.steps
                .iter()
                .filter(|step| step.is_applied == is_applied && (is_applied || step.diff.is_some()))
                .map(|step| step.changes.len())
                .sum()
        };
        let parts = [
            (with(|status| status == Status::Pass), "stage", "passed"),
            (with(|status| status == Status::Skipped), "stage", "had nothing to do"),
            (with(|status| !status.is_ok()), "failure", "handled by the route"),
            (changed(true), "file", "changed"),
            (changed(false), "file", "would change"),
        ];
        let parts: Vec<_> = parts
            .iter()
            .filter(|(n, ..)| *n > 0)
            .map(|(n, noun, what)| format!("{} {what}", count(*n, noun)))
            .collect();
        match &self.steps[..] {
            [] => "no stage ran".to_owned(),
            [only] if !only.reason.is_empty() => {
                format!("{}; {}: {}", parts.join(", "), only.step, only.reason)
            }
            _ => parts.join(", "),
        }
    }
}
