use serde::{Deserialize, Serialize};

use crate::agent::Usage;
use crate::base::text::clip;
use crate::base::{Digest, Error};
use crate::config::{Backend, Variables};
use crate::evidence::Receipt;
use crate::policy::{Name, Used};
use crate::repo::{ObjectId, RepoPath};
use crate::sandbox::{Outcome, Severity, StageOutput, Status};
use crate::store::SpecId;
use crate::view::ChangeKind;

/// What one run of one stage, or one step of the host's own, came to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepReport {
    pub step: Name,
    pub stage: Name,
    /// `None` for a step of the host's.
    pub digest: Option<Digest>,
    pub status: Status,
    pub reason: String,
    pub results: Variables,
    /// How many files it was given.
    pub files: usize,
    /// How many of those it had found clean before, and did not look at again.
    #[serde(default)]
    pub cached: usize,
    #[serde(flatten)]
    pub said: StageOutput,
    /// Denials, broken limits and crashes.
    pub errors: Vec<Error>,
    pub changes: Vec<Changed>,
    /// Whether `changes` were written.
    pub landed: bool,
    /// Only with `--dry-run`.
    pub diff: Option<String>,
    /// The refs that hold work which did not land.
    pub kept: Vec<String>,
    pub receipt: Option<Receipt>,
    /// Who answered its agent steps, and what they used.
    pub backends: Vec<Backend>,
    pub usage: Usage,
    #[serde(default)]
    pub used: Option<Used>,
    #[serde(default)]
    pub drafted: Vec<SpecId>,
    /// The run's snapshot and commit after the step, in a run that has its own.
    pub tree: Option<ObjectId>,
    pub head: Option<ObjectId>,
    pub milliseconds: u64,
    /// The step ran again later, and that run is the one that counts.
    pub superseded: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Changed {
    pub path: RepoPath,
    pub kind: ChangeKind,
}

impl StepReport {
    pub(super) fn of_host(step: Name, status: Status, reason: impl Into<String>) -> Self {
        let (digest, results, files, cached, said, errors, changes, landed, diff) = Default::default();
        let (kept, receipt, backends, usage, used, drafted, tree, head, milliseconds, superseded) =
            Default::default();
        let (stage, reason) = (step.clone(), reason.into());
        Self {
            step,
            stage,
            digest,
            status,
            reason,
            results,
            files,
            cached,
            said,
            errors,
            changes,
            landed,
            diff,
            kept,
            receipt,
            backends,
            usage,
            used,
            drafted,
            tree,
            head,
            milliseconds,
            superseded,
        }
    }

    /// What the route sees.
    pub(super) fn outcome(&self) -> Outcome {
        let mut results = self.results.clone();
        results.set("findings", self.said.finding_count);
        results.set("changed", self.changes.iter().map(|change| change.path.as_str()).collect::<Vec<_>>());
        let (name, reason) = (&self.step, &self.reason);
        let reason = match self.status {
            Status::Fail if reason.is_empty() => format!("{name} failed"),
            Status::Fail | Status::NeedsHuman if self.digest.is_some() => format!("{name}: {reason}"),
            _ => reason.clone(),
        };
        Outcome { results, ..Outcome::new(self.status, reason) }
    }
}

/// What went wrong in these steps, for the agent that is to mend it.
pub(super) fn failures(reports: &[StepReport]) -> String {
    let mut text = String::new();
    for report in reports.iter().filter(|report| !report.superseded && !report.status.is_ok()) {
        text += &format!("{}\n", report.outcome().reason);
        let mut findings: Vec<_> = report.said.findings.iter().collect();
        findings.sort_by_key(|finding| finding.severity);
        for finding in findings.into_iter().take(50) {
            let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
            let place = finding.path.as_ref().map(|path| format!("{path}{line}: ")).unwrap_or_default();
            let optional = if finding.severity == Severity::Error { "" } else { "(optional) " };
            text += &format!("- {optional}{place}{}\n", finding.message);
        }
        let output = &report.said.output;
        output[output.len().saturating_sub(150)..]
            .iter()
            .for_each(|line| text += &format!("{}\n", clip(line, 500)));
    }
    clip(&text, 64 * 1024)
}
