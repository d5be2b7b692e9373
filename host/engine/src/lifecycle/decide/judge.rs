//! Whether to go on after a hop. A hop is judged by the facts that are read after it, so that a stage can't claim
//! progress or a merge.

use super::{Action, Facts, Progress, deferred};
use crate::base::{Error, ErrorKind};
use crate::conductor::RunReport;
use crate::forge::{Consent, Obstacle, PullRequest};
use crate::lifecycle::hop::Hop;
use crate::lifecycle::options::FlowOptions;
use crate::lifecycle::stop::{Stop, StopKind};
use crate::sandbox::Status;

/// How often one invocation lands a spec whose base keeps moving.
const MAX_LANDINGS: usize = 3;

/// A hop whose run has ended.
pub struct HopResult<'a> {
    pub hop: Hop,
    pub run: &'a RunReport,
    pub before: Progress,
    /// The run ended at a gate in its route.
    pub is_at_gate: bool,
    /// The run ended because the agent had changed nothing.
    pub changed_nothing: bool,
    /// A stage asked the person something.
    pub has_asked: bool,
    /// The implementer changed the code.
    pub has_edited: bool,
    /// The stop for the spec's open questions, where the mode parks a spec behind those.
    pub questions: Option<Stop>,
    /// How many `land` hops this invocation has run for the spec, this one included.
    pub landings: usize,
}

/// `None` leaves the choice to [`super::next`].
pub fn judge(
    result: &HopResult<'_>,
    facts: &Facts,
    options: &FlowOptions,
    consent: Consent,
) -> Option<Action> {
    let action = if result.is_at_gate && facts.ledger.question.is_some() {
        Some(Action::Relay(result.hop))
    } else if options.mode.is_gated() {
        after_gated_hop(result, facts).map(Action::Stop)
    } else if result.hop == Hop::Land {
        after_landing(result, facts, options, consent)
    } else {
        after_building(result, facts, options, consent)
    };
    // A `cancel` that came too late to stop this hop still keeps the next from starting.
    if result.run.was_cancelled && matches!(action, None | Some(Action::Relay(_))) {
        return Some(Action::Stop(Stop::by(Error::new(ErrorKind::Interrupted, "the run was cancelled"))));
    }
    action
}

fn after_building(
    result: &HopResult<'_>,
    facts: &Facts,
    options: &FlowOptions,
    consent: Consent,
) -> Option<Action> {
    let (HopResult { hop, run, before, .. }, spec) = (result, &facts.spec);
    if let Some(commit) = facts.merge() {
        return Some(Action::Stop(Stop::naming_merge(StopKind::Merged, &format!("{hop}: "), commit)));
    }
    let now = facts.progress();
    let is_last_hop = options.mode.is_tick() || consent == Consent::None;
    let stop = match (run.status, facts.pull().filter(|pull| pull.is_open())) {
        (Status::NeedsHuman, _) if let Some(stop) = &result.questions => stop.clone(),
        (Status::NeedsHuman, _) if result.has_asked => {
            Stop::of_failed_run(hop.name(), run).next(format!("stagekeep spec show {spec}"))
        }
        // The evidence lapsed while the run was parked, and a `work` hop will renew it.
        (Status::Error, _) if *hop == Hop::MakePr && before.is_verified && !now.is_verified => return None,
        (Status::Error | Status::NeedsHuman, _) => Stop::of_failed_run(hop.name(), run),
        _ if !now.is_beyond(before) => {
            let mut why = format!("{hop}: {}", run.reason);
            if result.changed_nothing
                && let Some(task) = &facts.tasks.runnable
            {
                why += &format!("; if {task} needs no edit, run `stagekeep task done {task}`");
            }
            return Some(Action::Strike(why));
        }
        (_, Some(pull)) if *hop == Hop::MakePr && is_last_hop => {
            Stop::new(StopKind::Advanced, format!("{hop}: open PR {}", pull.url))
                .about(pull)
                .next(format!("stagekeep land {}", pull.number))
        }
        _ if options.mode.is_tick() => {
            Stop::new(StopKind::Advanced, format!("{hop}: {} of {} tasks done", now.done, now.tasks))
                .next(format!("{} --tick", options.flow_command(spec, consent)))
        }
        _ => return None,
    };
    Some(Action::Stop(stop))
}

fn after_landing(
    result: &HopResult<'_>,
    facts: &Facts,
    options: &FlowOptions,
    consent: Consent,
) -> Option<Action> {
    let Some(pull) = facts.pull() else {
        return Some(Action::Stop(Stop::by(Error::failed("the forge no longer shows the pull request"))));
    };
    let now = facts.progress();
    let is_behind = matches!(pull.obstacle(), Some((Obstacle::Behind, _)));
    // Merging the base in may have brought an edit to the spec, which the review has not seen.
    let is_stale = result.run.status == Status::Error && (!now.is_verified || now.needs_a_yes);
    let may_retry = facts.has_spec && !options.mode.is_tick() && result.landings < MAX_LANDINGS;
    if (is_behind || is_stale) && may_retry && pull.merge_commit.is_none() {
        return None;
    }

    let mut stop = landing_outcome(result, facts, pull, consent).about(pull);
    if pull.merge_commit.is_none() && stop.next.is_none() {
        stop = stop.next(format!("stagekeep land {}", pull.number));
    }
    let reason = format!("{}: {}", result.hop, stop.reason);
    Some(match stop.kind {
        _ if options.mode.is_land() => Action::Stop(stop),
        StopKind::Merged | StopKind::FixingCi | StopKind::Resolving => Action::Stop(Stop { reason, ..stop }),
        StopKind::Queued | StopKind::AwaitingReview => Action::Stop(deferred(pull)),
        StopKind::Blocked => Action::Strike(reason),
        _ => Action::Stop(stop),
    })
}

/// Where the pull request stands after a `land` hop.
fn landing_outcome(result: &HopResult<'_>, facts: &Facts, pull: &PullRequest, consent: Consent) -> Stop {
    let HopResult { hop, run, before, .. } = result;
    if let Some(commit) = &pull.merge_commit {
        return Stop::naming_merge(StopKind::Merged, "", commit);
    }
    let has_pushed_a_fix = result.has_edited && before.pull_head.as_deref() != Some(pull.head.as_str());
    match (pull.obstacle(), run.status) {
        (Some((Obstacle::Queued, why)), _) => Stop::new(StopKind::Queued, why),
        (Some((Obstacle::Conflict, why)), _) => {
            Stop::new(StopKind::Blocked, format!("{why}; merge that in at {}", facts.worktree.display()))
        }
        (_, Status::Error | Status::NeedsHuman) => Stop::of_failed_run(hop.name(), run),
        (Some((Obstacle::Closed | Obstacle::Merged, why)), _) => Stop::needs_person(why),
        (Some((Obstacle::Threads | Obstacle::RedChecks | Obstacle::Waiting, why)), status)
            if has_pushed_a_fix && status.is_ok() =>
        {
            let kind = if before.had_threads { StopKind::Resolving } else { StopKind::FixingCi };
            Stop::new(kind, format!("a fix was pushed; {why}"))
        }
        (_, Status::Fail) => Stop::new(StopKind::Blocked, &run.reason),
        (Some((Obstacle::Threads | Obstacle::RedChecks | Obstacle::CancelledChecks, why)), _) => {
            Stop::new(StopKind::Blocked, why)
        }
        (Some((Obstacle::Draft | Obstacle::Review, why)), _) => Stop::new(StopKind::AwaitingReview, why),
        (Some((Obstacle::Behind | Obstacle::Waiting, why)), _) => Stop::new(StopKind::Queued, why),
        (None, _) if consent == Consent::None => {
            Stop::new(StopKind::Queued, "it can be merged, once someone consents")
        }
        (None, _) => {
            Stop::new(StopKind::Blocked, "nothing stands in the way, but the `land` stage did not merge it")
        }
    }
}

/// A person is at hand on the gated route, so a hop that fails is refused, and costs no strike.
fn after_gated_hop(HopResult { hop, run, .. }: &HopResult<'_>, facts: &Facts) -> Option<Stop> {
    if !run.status.is_ok() {
        return Some(Stop::by(run.error.clone().unwrap_or_else(|| Error::failed(&run.reason))));
    }
    if *hop != Hop::Publish || facts.ledger.release.merge.is_some() {
        return None;
    }
    let not_merged = |why: &str| Stop::by(Error::failed(format!("it was not merged: {why}")));
    let Some((pull, (obstacle, why))) = facts.pull().and_then(|pull| Some((pull, pull.obstacle()?))) else {
        return Some(not_merged("the `land` stage did not"));
    };
    Some(match obstacle {
        Obstacle::Queued | Obstacle::Draft | Obstacle::Review | Obstacle::Waiting | Obstacle::Behind => {
            Stop::new(StopKind::Queued, format!("{}: {why}", pull.url))
        }
        // A merge queue took it while the hop ran.
        Obstacle::Merged => Stop::new(StopKind::Queued, "it is merged, and not tagged yet"),
        _ => not_merged(&why),
    })
}
