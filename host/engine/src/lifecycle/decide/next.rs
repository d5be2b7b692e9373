//! What comes next for a spec.

use super::{Action, Build, Facts, ForgeFacts};
use crate::base::Error;
use crate::forge::{Consent, PullRequest, PullState};
use crate::gate::{Gate, Ledger};
use crate::lifecycle::hop::Hop;
use crate::lifecycle::options::Mode;
use crate::lifecycle::stop::{Stop, StopKind};
use crate::store::SpecId;

/// Where a fact was not looked at, this gives what comes next unless that fact says otherwise.
pub fn next(facts: &Facts, mode: &Mode, consent: Consent) -> Action {
    if let Some(stop) = wrong_route(&facts.spec, &facts.ledger, mode) {
        return Action::Stop(stop);
    }
    if let Some((hop, run)) = &facts.unfinished {
        return Action::Resume(*hop, run.clone());
    }
    if let Mode::Gated { up_to } = mode {
        return through_gates(facts, *up_to);
    }
    if let Some(stop) = ended(facts, mode) {
        return Action::Stop(stop);
    }
    if let Some(pull) = facts.pull() {
        let is_complete = facts.tasks.are_finished() || !facts.is_being_built();
        if consent == Consent::None && is_complete && facts.progress().is_published && facts.has_spec {
            return Action::Stop(deferred(pull));
        }
        if !facts.has_spec || !facts.is_being_built() {
            return Action::Run(Hop::Land, "it has an open PR");
        }
    }
    plan(facts).or_else(|| work(facts)).unwrap_or_else(|| publish(facts, consent))
}

/// The stop for a pull request that waits for consent, or for other people.
pub fn deferred(pull: &PullRequest) -> Stop {
    let why = pull.obstacle().map(|(_, why)| format!("; {why}")).unwrap_or_default();
    Stop::new(StopKind::Queued, format!("all tasks done, open PR {}{why}", pull.url))
        .about(pull)
        .next(format!("stagekeep land {}", pull.number))
}

/// Only the gates' commands move a spec on the gated route, and they move no other.
pub fn wrong_route(spec: &SpecId, ledger: &Ledger, mode: &Mode) -> Option<Stop> {
    match (ledger.is_gated(), mode.is_gated()) {
        (true, false) => {
            let gate = ledger.next_gate();
            let stop = Stop::new(StopKind::OnGatedRoute(gate), format!("{spec} is on the gated route"));
            Some(stop.next(ledger.command_for(gate, spec)))
        }
        (false, true) => {
            let message = format!("{spec} is not on the gated route: it was never started, or it has ended");
            Some(Stop::by(Error::input(message).next("stagekeep status")))
        }
        _ => None,
    }
}

/// The stop for a spec that is merged or given up.
fn ended(facts: &Facts, mode: &Mode) -> Option<Stop> {
    let spec = &facts.spec;
    let recorded = if let Build::Merged(commit) = &facts.build { Some(commit) } else { None };
    if let Some(commit) = recorded.or(facts.merge()) {
        return Some(match mode {
            Mode::Land { .. } => Stop::naming_merge(StopKind::AlreadyMerged, "already ", commit),
            _ => Stop::new(StopKind::AlreadyMerged, format!("already merged: {commit}")),
        });
    }
    let reason = match facts.pull() {
        Some(pull) if pull.state != PullState::Closed => return None,
        Some(_) if mode.is_land() => "it was closed without being merged".into(),
        Some(pull) => format!("{spec}: its PR {} was closed without being merged", pull.url),
        None if facts.is_open || facts.is_being_built() => return None,
        None => format!("{spec} is closed, and has no PR"),
    };
    Some(Stop::needs_person(reason))
}

fn plan(facts: &Facts) -> Option<Action> {
    if facts.tasks.total == 0 {
        return facts.wants_plan.then_some(Action::Run(Hop::Plan, "it asks for a plan"));
    }
    let needs_review = facts.is_planned && !facts.has_passed_plan_review;
    needs_review.then_some(Action::Run(Hop::PlanReview, "its plan has not been reviewed"))
}

fn work(facts: &Facts) -> Option<Action> {
    let Facts { spec, tasks, .. } = facts;
    if let Some(action) = do_tasks(facts) {
        return Some(action);
    }
    if !tasks.are_finished() {
        let reason = format!("the remaining tasks are blocked: {}", tasks.left.join(", "));
        return Some(Action::Stop(Stop::needs_person(reason)));
    }
    if !facts.is_being_built() && facts.forge.as_ref().is_some_and(|forge| forge.finished_tip.is_none()) {
        return Some(Action::Stop(Stop::needs_person(format!(
            "all tasks of {spec} are done, and no branch has the work; `stagekeep spec close {spec}` if it is in"
        ))));
    }
    let evidence = facts.evidence.as_ref()?;
    if !evidence.is_verified {
        return Some(Action::Run(Hop::Work, "its tree lacks fresh checks or a review"));
    }
    let needs_qa = evidence.has_qa && !evidence.has_passed_qa && facts.pull().is_none();
    needs_qa.then_some(Action::Run(Hop::Qa, "QA is configured"))
}

fn do_tasks(facts: &Facts) -> Option<Action> {
    if facts.tasks.total == 0 {
        return Some(Action::Run(Hop::Work, "it is ready, and has no tasks or call for a plan"));
    }
    facts.tasks.runnable.is_some().then_some(Action::Run(Hop::Work, "it has tasks to do"))
}

fn publish(facts: &Facts, consent: Consent) -> Action {
    let make_pr = Action::Run(Hop::MakePr, "all its tasks are done");
    match &facts.forge {
        // `make-pr` begins by closing the spec on its branch.
        None if !facts.is_open => Action::Run(Hop::Land, "it is closed on its branch"),
        None | Some(ForgeFacts { pull: None, .. }) => make_pr,
        Some(_) if facts.progress().needs_a_yes => {
            Action::Run(Hop::MakePr, "it has gained changes that need your yes")
        }
        Some(_) if consent == Consent::None => make_pr,
        Some(ForgeFacts { pull: Some(pull), pinned: Some(path), .. }) if consent == Consent::Unattended => {
            let reason = format!(
                "open PR {} changes `{path}`, which decides what the checks do, so it is never merged unattended; read it, then run `stagekeep land {}`",
                pull.url, pull.number
            );
            Action::Stop(Stop::needs_person(reason).about(pull).next(format!("stagekeep pr {}", pull.number)))
        }
        Some(_) => Action::Run(Hop::Land, "it has an open PR, and you consented to a merge"),
    }
}

/// The same plan, work and merge, with a person's yes before each.
fn through_gates(facts: &Facts, up_to: Gate) -> Action {
    let is_released = facts.ledger.release.merge.is_some();
    let is_merged = is_released || facts.merge().is_some();
    let at = |gate: Gate| match gate {
        Gate::Approve | Gate::Verify if is_merged => None,
        Gate::Approve => approve(facts).or_else(|| implement(facts)),
        Gate::Verify => run_once(facts, Hop::GateVerify, "its tree has to pass its checks, and get your yes"),
        Gate::Release if is_released => None,
        Gate::Release if is_merged => Some(Action::Run(Hop::Publish, "it is merged, and not tagged yet")),
        Gate::Release => Some(release(facts)),
        Gate::Finish => {
            let is_answered = facts.ledger.approvals.contains_key(gate.as_str());
            (facts.is_being_built() && facts.pull().is_some() && !is_answered).then_some(Action::Ask(gate))
        }
    };
    Gate::ALL.into_iter().filter(|gate| *gate <= up_to).find_map(at).unwrap_or(Action::Pass(up_to))
}

fn approve(facts: &Facts) -> Option<Action> {
    let Facts { spec, ledger, gates, .. } = facts;
    let agent_plans = !ledger.is_by_hand && gates.has_planning_agent && facts.tasks.done == 0;
    let is_plan_rejected = ledger.needs_rework && ledger.next_gate() == Gate::Approve && facts.is_planned;
    let planning = match &gates.missing_plan {
        Some(_) if agent_plans => run_once(facts, Hop::Plan, "it has no written plan"),
        Some(file) => Some(Action::Stop(Stop::by(
            Error::failed(format!("there is no written plan; write it in {file}"))
                .hint(format!("a small change needs none: `stagekeep start {spec} --patch`")),
        ))),
        None if agent_plans && is_plan_rejected => run_once(facts, Hop::Plan, "its plan was rejected"),
        None => None,
    };
    planning.or((!gates.is_approved).then_some(Action::Ask(Gate::Approve)))
}

fn implement(facts: &Facts) -> Option<Action> {
    if facts.ledger.is_by_hand || !facts.gates.has_working_agent {
        let has_worktree = facts.build == Build::Open { has_worktree: true };
        return if has_worktree { None } else { run_once(facts, Hop::ByHand, "you write the code") };
    }
    if facts.gates.passed.contains(&Hop::Work) {
        return None;
    }
    match do_tasks(facts) {
        None if facts.ledger.needs_rework => run_once(facts, Hop::Rework, "its work was rejected"),
        action => action,
    }
}

fn release(facts: &Facts) -> Action {
    if !facts.gates.changed_tools.is_empty() {
        return Action::ChooseTools(facts.gates.changed_tools.clone());
    }
    run_once(facts, Hop::GateRelease, "it has to meet the version rules, and get your yes")
        .unwrap_or(Action::Run(Hop::Publish, "you said yes to its release"))
}

fn run_once(facts: &Facts, hop: Hop, why: &'static str) -> Option<Action> {
    (!facts.gates.passed.contains(&hop)).then_some(Action::Run(hop, why))
}
