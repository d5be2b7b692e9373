use serde::{Deserialize, Serialize};

use crate::base::{Digest, Error};
use crate::config::Variables;
use crate::policy::Name;
use crate::repo::RepoPath;
use crate::sandbox::{Outcome, Said, Status};
use crate::view::ChangeKind;

/// What one run of one stage came to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepReport {
    pub step: Name,
    pub stage: Name,
    pub digest: Digest,
    pub status: Status,
    pub reason: String,
    pub results: Variables,
    /// How many files it was given.
    pub files: usize,
    #[serde(flatten)]
    pub said: Said,
    /// Denials, broken limits and crashes.
    pub errors: Vec<Error>,
    pub changes: Vec<Changed>,
    /// Whether `changes` were written.
    pub landed: bool,
    /// Only with `--dry-run`.
    pub diff: Option<String>,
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
    /// What the route sees.
    pub(super) fn outcome(&self) -> Outcome {
        let mut results = self.results.clone();
        results.set("findings", self.said.finding_count);
        results.set("changed", self.changes.iter().map(|change| change.path.as_str()).collect::<Vec<_>>());
        let (name, reason) = (&self.step, &self.reason);
        let reason = match self.status {
            Status::Fail if reason.is_empty() => format!("{name} failed"),
            Status::Fail | Status::NeedsHuman => format!("{name}: {reason}"),
            _ => reason.clone(),
        };
        Outcome { status: self.status, reason, results }
    }
}
