//! Why a command ends. The CLI turns a [`Report`] into the last line that callers route on.

use crate::agent::Usage;
use crate::base::Error;
use crate::conductor::RunReport;
use crate::forge::PullRequest;
use crate::gate::{Asked, Gate};
use crate::journal::Wait;
use crate::repo::ObjectId;
use crate::store::SpecId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopKind {
    NoWork,
    /// It was merged before this invocation.
    AlreadyMerged,
    /// Only the command of this gate moves the spec.
    OnGatedRoute(Gate),
    /// A hop made progress, and no more was asked for.
    Advanced,
    Merged,
    /// A fix was pushed for a red check.
    FixingCi,
    /// A fix was pushed for open threads.
    Resolving,
    /// The pull request waits for consent, CI or the merge queue.
    Queued,
    AwaitingReview,
    /// `--explain` found a spec that would be triaged.
    WouldTriage,
    GoalMet,
    GatePassed(Gate),
    /// A route that builds no spec has run. Its run has the verdict.
    RouteEnded,
    /// The spec has open questions.
    HasQuestions,
    /// A hop moved nothing, or the pull request has an obstacle that waiting won't remove.
    Blocked,
    /// A run is parked on an agent step.
    WaitingAgent,
    /// A run is parked on a question.
    WaitingPerson,
    GateAsked,
    /// The tools changed on the gated route, and the person has to choose what to do.
    ToolsChanged,
    NeedsPerson,
    /// An error came before any spec was taken up.
    Refused,
}

#[derive(Debug, Clone)]
pub struct Stop {
    pub kind: StopKind,
    pub reason: String,
    /// The URL of the pull request.
    pub pull: Option<String>,
    /// The command that goes on from here.
    pub next: Option<String>,
    pub question: Option<GateQuestion>,
    pub error: Option<Error>,
}

#[derive(Debug, Clone)]
pub struct GateQuestion {
    pub asked: Asked,
    pub needs_signature: bool,
    /// The command that says yes.
    pub answer: String,
}

/// What an invocation has done so far.
#[derive(Default)]
pub(super) struct History {
    pub spec: Option<SpecId>,
    /// The names of the rows and hops, for people to read.
    pub taken: Vec<String>,
    pub runs: Vec<RunReport>,
}

/// What an invocation did, and why it ended.
pub struct Report {
    pub stop: Stop,
    pub spec: Option<SpecId>,
    /// The names of the rows and hops, for people to read.
    pub taken: Vec<String>,
    pub runs: Vec<RunReport>,
    pub usage: Usage,
    pub has_consent: bool,
}

impl StopKind {
    /// The word after `PILOT_VERDICT=`.
    pub fn flow_verdict(self) -> &'static str {
        match self {
            Self::NoWork | Self::AlreadyMerged | Self::OnGatedRoute(_) => "NO_WORK",
            Self::Advanced | Self::Merged | Self::FixingCi | Self::Resolving => "ADVANCED",
            Self::GatePassed(_) | Self::RouteEnded => "ADVANCED",
            Self::Queued | Self::AwaitingReview => "DEFERRED_TO_LAND",
            Self::WouldTriage => "TRIAGED",
            Self::GoalMet => "GOAL_MET",
            Self::HasQuestions => "ASKED",
            Self::Blocked => "BLOCKED",
            Self::WaitingAgent => "WAITING_AGENT",
            Self::WaitingPerson | Self::GateAsked | Self::ToolsChanged => "NEEDS_HUMAN",
            Self::NeedsPerson | Self::Refused => "NEEDS_HUMAN",
        }
    }

    /// The word after `LAND_VERDICT=`.
    pub fn land_verdict(self) -> &'static str {
        match self {
            Self::Merged | Self::AlreadyMerged => "MERGED",
            Self::Advanced | Self::Queued => "QUEUED",
            Self::FixingCi => "FIXING_CI",
            Self::Resolving => "RESOLVING",
            Self::AwaitingReview => "AWAITING_REVIEW",
            Self::Blocked => "BLOCKED",
            Self::WaitingAgent => "WAITING_AGENT",
            _ => "NEEDS_HUMAN",
        }
    }

    pub(super) fn is_merged(self) -> bool {
        matches!(self, Self::Merged | Self::AlreadyMerged)
    }
}

impl Stop {
    /// Callers take `merged=` in a reason for proof of a merge, so it is broken up in anyone else's words.
    pub(super) fn new(kind: StopKind, reason: impl AsRef<str>) -> Self {
        let reason = reason.as_ref().replace("merged=", "merged =");
        Self { kind, reason, pull: None, next: None, question: None, error: None }
    }

    pub(super) fn needs_person(reason: impl AsRef<str>) -> Self {
        Self::new(StopKind::NeedsPerson, reason)
    }

    /// The only way to get `merged=` into a reason.
    pub(super) fn naming_merge(kind: StopKind, prefix: &str, commit: &ObjectId) -> Self {
        Self { reason: format!("{prefix}merged={commit}"), ..Self::new(kind, "") }
    }

    pub(super) fn by(error: Error) -> Self {
        let stop = Self::needs_person(&error.message);
        Self { next: error.next.clone(), error: Some(error), ..stop }
    }

    pub(super) fn refused(error: Error) -> Self {
        Self { kind: StopKind::Refused, ..Self::by(error) }
    }

    /// The stop for a run that parked, was interrupted or never started. `None` for one that ended.
    pub(super) fn of_unfinished(run: &RunReport) -> Option<Self> {
        if !run.is_resumable && run.run.is_some() {
            return None;
        }
        let stop = Self::by(run.error.clone()?);
        Some(match run.wait {
            Some(Wait::Agent { .. }) => Self { kind: StopKind::WaitingAgent, error: None, ..stop },
            Some(Wait::Person(_)) => Self { kind: StopKind::WaitingPerson, error: None, ..stop },
            None => stop,
        })
    }

    /// The stop for a run that ended in a way that only a person can mend. `doing` says what the run was for.
    pub(super) fn of_failed_run(doing: &str, run: &RunReport) -> Self {
        Self {
            error: run.error.clone(),
            next: run.run.as_ref().map(|run| format!("stagekeep log {run}")),
            ..Self::needs_person(format!("{doing}: {}", run.reason))
        }
    }

    /// The stop for a route that builds no spec.
    pub(super) fn of_route(run: &RunReport) -> Self {
        let branch = run.branch();
        let (reason, merge) = match (run.status.is_ok(), &branch) {
            (false, _) => (run.reason.clone(), None),
            (true, None) if run.answer().is_some() => ("the answer".into(), None),
            (true, _) => (format!("the end: {}", run.reason), branch.map(|name| format!("git merge {name}"))),
        };
        let (error, next) = run.error_and_next();
        let log = run.run.as_ref().map(|run| format!("stagekeep log {run}"));
        Self { error, next: next.or(merge).or(log), ..Self::new(StopKind::RouteEnded, reason) }
    }

    pub(super) fn about(self, pull: &PullRequest) -> Self {
        Self { pull: Some(pull.url.clone()), ..self }
    }

    pub(super) fn next(self, command: String) -> Self {
        Self { next: Some(command), ..self }
    }
}

impl Report {
    pub(super) fn new(stop: Stop, History { spec, taken, runs }: History) -> Self {
        Self { stop, spec, taken, runs, usage: Usage::default(), has_consent: false }
    }

    /// For an error that came before anything ran.
    pub fn refused(error: Error) -> Self {
        Self::new(Stop::refused(error), History::default())
    }

    /// For a route that was run by name, and is no row of the table.
    pub fn of_route(run: RunReport) -> Self {
        let taken = run.steps.iter().map(|step| step.step.to_string()).collect();
        Self::new(Stop::of_route(&run), History { spec: None, taken, runs: vec![run] })
    }
}
