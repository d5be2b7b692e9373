//! How each command finds its spec, before the one loop in `builder` takes over.

use super::builder::Builder;
use super::decide::{Action, next, wrong_route};
use super::gates::{self, GateFlags};
use super::invocation::Invocation;
use super::options::Mode;
use super::select::{Chosen, Selector, refuse_dirty_checkout};
use super::stop::{History, Report, Stop, StopKind};
use super::{backlog, claims, goal, observe};
use crate::base::{Error, Result};
use crate::gate::Ledger;
use crate::journal::runs;
use crate::store::goal::Goal;
use crate::store::{BuildState, Spec, SpecId};

pub(super) const DRY_RUN: &str = "dry-run: classification only, nothing dispatched";

/// `flow --auto` and `flow --goal`. With no spec named, it takes the first that can be built.
pub fn auto(invocation: &Invocation, named: Option<&str>) -> Report {
    invocation.report(|history| {
        refuse_dirty_checkout(&invocation.project.repo)?;
        build_goal_or_spec(invocation, history, named)
    })
}

pub(super) fn build_goal_or_spec(
    invocation: &Invocation,
    history: &mut History,
    named: Option<&str>,
) -> Result<Stop> {
    if let Some(goal) = &invocation.options().goal {
        return goal::pursue(invocation, history, goal);
    }
    let selection = Selector::new(invocation, named).take()?;
    Ok(match selection.chosen {
        Some(chosen) => build_chosen(invocation, history, chosen),
        None => selection.why_none(),
    })
}

/// Triages and builds a spec that was selected, and then gives up its claim.
pub(super) fn build_chosen(invocation: &Invocation, history: &mut History, chosen: Chosen) -> Stop {
    let (project, id) = (&invocation.project, &chosen.spec.id);
    history.spec = Some(id.clone());
    let mut build = || {
        if let Some(claim) = &chosen.claim {
            claims::catch_up(project, id, claim)?;
        }
        match backlog::triage(invocation, history, id)? {
            Some(stop) => Ok(stop),
            None => Builder::new(invocation, history, id).under_claim(chosen.claim.clone()).build(),
        }
    };
    let stop = build().unwrap_or_else(Stop::by);
    if let Some(claim) = &chosen.claim {
        claims::release(project, id, claim, &stop, history.runs.last());
    }
    stop
}

/// The build in an attended `flow`. It takes the spec as far as the person's next decision.
pub(super) fn attend(invocation: &Invocation, history: &mut History, id: &SpecId) -> Result<Stop> {
    let project = &invocation.project;
    history.spec = Some(id.clone());
    let spec = project.spec(id)?;
    if let Some(stop) = wrong_route(id, &Ledger::load(&project.repo, id)?, invocation.mode()) {
        return Ok(stop);
    }
    if spec.is_under_way() && !spec.is_wanted(true) {
        let how =
            if Goal::fits(&project.repo, &project.config, &spec)? { "flow --goal" } else { "spec ready" };
        let stop = Stop::needs_person(format!("your review of {id}, which is not ready"));
        return Ok(stop.next(format!("stagekeep {how} {id}")));
    }
    if spec.build.is_none() && refuse_dirty_checkout(&project.repo).is_err() {
        project.note("it is built from the base branch, without your uncommitted changes");
    }
    let selection = Selector::new(invocation, Some(id.as_str())).take()?;
    match &selection.chosen {
        Some(_) => Builder::new(invocation, history, id).build(),
        None => Ok(selection.why_none()),
    }
}

/// `flow --auto --explain`: what would be picked and why not the others, one line each. It writes nothing.
pub fn explain(invocation: &Invocation, named: Option<&str>) -> (Report, Vec<String>) {
    let mut lines = Vec::new();
    let report = invocation.report(|history| match &invocation.options().goal {
        Some(goal) => goal::explain(invocation, history, goal, &mut lines),
        None => explain_selection(invocation, history, named, &mut lines),
    });
    (report, lines)
}

fn explain_selection(
    invocation: &Invocation,
    history: &mut History,
    named: Option<&str>,
    lines: &mut Vec<String>,
) -> Result<Stop> {
    let repo = &invocation.project.repo;
    let (selection, cleanliness) =
        rayon::join(|| Selector::new(invocation, named).look(), || refuse_dirty_checkout(repo));
    let selection = selection?;
    if let Err(error) = cleanliness {
        lines.push(format!("a real run would stop: {error}"));
    }
    lines.extend(selection.passed_over.iter().map(|passed| format!("not {}: {}", passed.spec, passed.why)));
    let Some(Chosen { spec, .. }) = &selection.chosen else { return Ok(selection.why_none()) };
    let id = &spec.id;
    history.spec = Some(id.clone());
    if backlog::needs_triage(invocation, spec)? {
        history.taken.push(backlog::TRIAGE.into());
        let reason = format!("dry-run: {id} has no open question, and an agent would triage it");
        return Ok(Stop::new(StopKind::WouldTriage, reason));
    }
    let facts =
        observe::with_forge(invocation, spec, observe::records(repo, spec, &runs::unfinished(repo)?)?)?;
    let (hop, why) = match next(&facts, invocation.mode(), invocation.consent) {
        Action::Resume(hop, run) => (hop, format!("run {run} is unfinished")),
        Action::Run(hop, why) if facts.tasks.are_finished() => {
            (hop, format!("{why}; a real run first looks whether its checks and review are fresh"))
        }
        Action::Run(hop, why) => (hop, why.into()),
        // Selection has passed over every spec that would stop.
        _ => return Ok(Stop::new(StopKind::NoWork, DRY_RUN)),
    };
    lines.insert(0, format!("{id} goes to `{hop}`: {why}"));
    history.taken.push(hop.name().into());
    Ok(Stop::new(StopKind::NoWork, DRY_RUN))
}

/// `land`, for the pull request that the invocation's mode names.
pub fn land(invocation: &Invocation) -> Report {
    invocation.report(|history| {
        let project = &invocation.project;
        let Mode::Land { pull } = invocation.mode() else {
            return Err(Error::input("no pull request was named"));
        };
        let pull = project.forge.pull(pull)?;
        let is_its_spec =
            |spec: &Spec| !pull.is_from_fork && spec.branch() == pull.branch && spec.is_under_way();
        let spec = project.store().specs()?.into_iter().find(is_its_spec).map(|spec| spec.id);
        let id = spec.clone().unwrap_or(SpecId::of_pull(pull.number));
        let _lease = BuildState::lease(&project.repo, &id)?
            .ok_or_else(|| Error::needs_person(format!("{} is held by another run", pull.url)))?;
        history.spec = spec;
        let stop = Builder::new(invocation, history, &id).landing(&pull).build();
        Ok(stop.unwrap_or_else(Stop::by).about(&pull))
    })
}

/// `approve`, `verify`, `release` and `finish`, up to the gate that the invocation's mode names.
pub fn through_gates(invocation: &Invocation, id: &SpecId, flags: GateFlags) -> Report {
    let project = &invocation.project;
    let mut report = invocation.report(|history| {
        history.spec = Some(id.clone());
        let _lease = project.lease(id)?;
        gates::apply_flags(invocation, id, &flags)?;
        Builder::new(invocation, history, id).with_flags(flags).build()
    });
    let ledger = Ledger::load(&project.repo, id).unwrap_or_default();
    if report.stop.next.is_none() && ledger.is_gated() {
        report.stop.next = Some(ledger.command_for(ledger.next_gate(), id));
    }
    report
}
