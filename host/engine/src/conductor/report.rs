//! The report of one step. Journals hold these, and `--json` shows them.

use serde::{Deserialize, Serialize};

use super::step_key::StepKind;
use crate::agent::Usage;
use crate::base::text::clip;
use crate::base::{Digest, Error};
use crate::config::{Backend, Variables};
use crate::evidence::Receipt;
use crate::policy::{Name, Used};
use crate::repo::{ObjectId, RepoPath};
use crate::sandbox::{Outcome, Severity, StageOutput, Status};
use crate::store::SpecId;
use crate::view::{Change, ChangeKind};

/// How many of a step's findings an agent is told.
const MAX_FINDINGS_TOLD: usize = 50;

/// What one run of one stage, or one step of the host's own, came to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepReport {
    pub step: Name,
    pub stage: Name,
    /// The digest of the stage's bytes. `None` for a step of the host's own.
    pub digest: Option<Digest>,
    pub status: Status,
    pub reason: String,
    pub results: Variables,
    /// How many files the stage was given.
    pub files: usize,
    /// How many of those the stage had found clean before, and did not look at again.
    pub cached: usize,
    #[serde(flatten)]
    pub stage_output: StageOutput,
    /// Denials, broken limits and crashes.
    pub errors: Vec<Error>,
    pub changes: Vec<Changed>,
    /// Whether `changes` were written.
    #[serde(rename = "landed")]
    pub is_applied: bool,
    /// The changes as a diff, in a run that only previews them.
    pub diff: Option<String>,
    /// The refs that hold work which was not applied.
    pub kept: Vec<String>,
    pub receipt: Option<Receipt>,
    /// Who answered the stage's agent steps, and what they used.
    pub backends: Vec<Backend>,
    pub usage: Usage,
    /// What the stage was granted, and what it needed of that.
    pub used: Option<Used>,
    /// The specs that the stage drafted.
    pub drafted: Vec<SpecId>,
    /// The run's snapshot and commit after the step, in a run that has its own.
    pub tree: Option<ObjectId>,
    pub head: Option<ObjectId>,
    pub milliseconds: u64,
    /// The step ran again later, and that run is the one that counts.
    pub superseded: bool,
    /// Set from the step's key, also in a replay.
    #[serde(skip)]
    pub(super) kind: StepKind,
    /// The step was skipped because its command or `per-file` stage had no file to look at. A replayed step loses this.
    #[serde(skip)]
    pub had_no_files: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Changed {
    pub path: RepoPath,
    pub kind: ChangeKind,
}

impl From<&Change> for Changed {
    fn from(change: &Change) -> Self {
        Self { path: change.path.clone(), kind: change.kind() }
    }
}

impl StepReport {
    /// Whether a stage took this step, and not the host.
    pub fn is_stage(&self) -> bool {
        self.digest.is_some()
    }

    pub(super) fn of_host(step: Name, status: Status, reason: impl Into<String>) -> Self {
        Self {
            stage: step.clone(),
            step,
            digest: None,
            status,
            reason: reason.into(),
            results: Variables::default(),
            files: 0,
            cached: 0,
            stage_output: StageOutput::default(),
            errors: Vec::new(),
            changes: Vec::new(),
            is_applied: false,
            diff: None,
            kept: Vec::new(),
            receipt: None,
            backends: Vec::new(),
            usage: Usage::default(),
            used: None,
            drafted: Vec::new(),
            tree: None,
            head: None,
            milliseconds: 0,
            superseded: false,
            kind: StepKind::Other,
            had_no_files: false,
        }
    }

    /// The step's status, reason and results, as its route sees them.
    pub(super) fn outcome(&self) -> Outcome {
        let mut results = self.results.clone();
        results.set("findings", self.stage_output.finding_count);
        results.set("changed", self.changes.iter().map(|change| change.path.as_str()).collect::<Vec<_>>());
        let (name, reason) = (&self.step, &self.reason);
        let reason = match self.status {
            Status::Fail if reason.is_empty() => format!("{name} failed"),
            Status::Fail | Status::NeedsHuman if self.is_stage() => format!("{name}: {reason}"),
            _ => reason.clone(),
        };
        Outcome { results, ..Outcome::new(self.status, reason) }
    }
}

/// What went wrong in these steps, for the agent that is to fix it.
pub(super) fn failures(reports: &[StepReport]) -> String {
    let mut text = String::new();
    for report in reports.iter().filter(|report| !report.superseded && !report.status.is_ok()) {
        text += &format!("{}\n", report.outcome().reason);
        let mut findings: Vec<_> = report.stage_output.findings.iter().collect();
        findings.sort_by_key(|finding| finding.severity);
        for finding in findings.iter().take(MAX_FINDINGS_TOLD) {
            let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
            let place = finding.path.as_ref().map(|path| format!("{path}{line}: ")).unwrap_or_default();
            let optional = if finding.severity == Severity::Error { "" } else { "(optional) " };
            text += &format!("- {optional}{place}{}\n", finding.message);
        }
        if let Some(more @ 1..) = report.stage_output.finding_count.checked_sub(MAX_FINDINGS_TOLD) {
            text += &format!("- and {more} more\n");
        }
        let output = &report.stage_output.output;
        for line in &output[output.len().saturating_sub(150)..] {
            text += &format!("{}\n", clip(line, 500));
        }
    }
    clip(&text, 64 * 1024)
}
