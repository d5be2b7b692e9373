use serde::Serialize;

use crate::agent::Usage;
use crate::base::{Error, ErrorKind};
use crate::conductor::RunReport;
use crate::forge::PullRequest;
use crate::journal::Wait;
use crate::repo::ObjectId;
use crate::store::SpecId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum PilotVerdict {
    Advanced,
    NoWork,
    DeferredToLand,
    Blocked,
    NeedsHuman,
    Asked,
    Triaged,
    GoalMet,
    WaitingAgent,
}

impl PilotVerdict {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum LandVerdict {
    Merged,
    Queued,
    FixingCi,
    Resolving,
    AwaitingReview,
    Blocked,
    NeedsHuman,
    WaitingAgent,
}

/// Why an invocation ends.
#[derive(Debug, Clone)]
pub struct Stop<Verdict = PilotVerdict> {
    pub verdict: Verdict,
    pub reason: String,
    pub pull: Option<String>,
    pub next: Option<String>,
    /// The line that relays a gate's question.
    pub question: Option<String>,
    pub error: Option<Error>,
}

pub struct PilotReport<Verdict = PilotVerdict> {
    pub stop: Stop<Verdict>,
    pub trouble: Option<ErrorKind>,
    pub spec: Option<SpecId>,
    pub hops: Vec<String>,
    pub runs: Vec<RunReport>,
    pub usage: Usage,
    pub has_consent: bool,
}

pub type LandReport = PilotReport<LandVerdict>;

impl<Verdict> Stop<Verdict> {
    /// Drivers take `merged=` in a reason for a merge, so nobody else's words may hold it.
    pub(super) fn new(verdict: Verdict, reason: impl AsRef<str>) -> Self {
        Self {
            verdict,
            reason: reason.as_ref().replace("merged=", "merged ="),
            pull: None,
            next: None,
            question: None,
            error: None,
        }
    }

    pub(super) fn merged(verdict: Verdict, prefix: &str, commit: &ObjectId) -> Self {
        Self { reason: format!("{prefix}merged={commit}"), ..Self::new(verdict, "") }
    }

    pub(super) fn about(self, pull: &PullRequest) -> Self {
        Self { pull: Some(pull.url.clone()), ..self }
    }

    pub(super) fn next(self, command: String) -> Self {
        Self { next: Some(command), ..self }
    }

    pub(super) fn read_as<Other>(self, verdict: Other) -> Stop<Other> {
        Stop {
            verdict,
            reason: self.reason,
            pull: self.pull,
            next: self.next,
            question: self.question,
            error: self.error,
        }
    }
}

impl Stop {
    pub(super) fn by(error: Error) -> Self {
        Self {
            next: error.next.clone(),
            error: Some(error.clone()),
            ..Self::new(PilotVerdict::NeedsHuman, &error.message)
        }
    }

    /// For a run that parked or was interrupted.
    pub(super) fn of_unfinished(run: &RunReport) -> Option<Self> {
        let error = run.error.clone().filter(|_| run.is_resumable || run.run.is_none())?;
        let verdict = if let Some(Wait::Agent { .. }) = run.wait {
            PilotVerdict::WaitingAgent
        } else {
            PilotVerdict::NeedsHuman
        };
        let stop = Self::by(error).read_as(verdict);
        Some(if run.wait.is_some() { Self { error: None, ..stop } } else { stop })
    }

    pub(super) fn of_trouble(hop: &str, run: &RunReport) -> Self {
        let stop = Self {
            error: run.error.clone(),
            ..Self::new(PilotVerdict::NeedsHuman, format!("{hop}: {}", run.reason))
        };
        Self { next: run.run.as_ref().map(|run| format!("stagekeep log {run}")), ..stop }
    }
}

impl<Verdict> PilotReport<Verdict> {
    /// For what went wrong before there was a pilot.
    pub fn stopped(verdict: Verdict, error: Error) -> Self {
        let (spec, hops, runs, usage, has_consent) = Default::default();
        Self {
            trouble: Some(trouble_of(Some(&error))),
            stop: Stop::by(error).read_as(verdict),
            spec,
            hops,
            runs,
            usage,
            has_consent,
        }
    }
}

/// The exit code's kind behind `NEEDS_HUMAN`.
pub(super) fn trouble_of(error: Option<&Error>) -> ErrorKind {
    error
        .map(|error| error.kind)
        .filter(|kind| matches!(kind, ErrorKind::Input | ErrorKind::Interrupted))
        .unwrap_or(ErrorKind::NeedsPerson)
}
