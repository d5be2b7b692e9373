//! Goal mode: measure, have one child spec written, build and land it, and measure again.

use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::json;

use super::backlog;
use super::builder::Builder;
use super::commands::DRY_RUN;
use super::invocation::{Invocation, Project};
use super::launch::{SideRun, SideRunKind};
use super::select::Selector;
use super::stop::{History, Stop, StopKind};
use crate::base::{Error, Result};
use crate::conductor::{CriteriaReport, RunReport};
use crate::config::{Role, Variables};
use crate::repo::ObjectId;
use crate::sandbox::Status;
use crate::store::goal::{ChildSpec, Goal, Reading};
use crate::store::{Criterion, Measure, Spec, SpecId, in_store};

const ROUTE: &str = "goal";
/// What the verdict line calls the writing of a child spec.
const CAPTURE: &str = "capture";

pub fn pursue(invocation: &Invocation, history: &mut History, text: &str) -> Result<Stop> {
    let project = &invocation.project;
    let (goal, _) = find_goal(project, text)?;
    let _lease = project.lease(&goal.id)?;
    history.spec = Some(goal.id.clone());
    if let Some(stop) = backlog::open_questions(invocation, &goal)? {
        return Ok(stop);
    }
    loop {
        let record = Goal::load(&project.repo, &goal.id)?;
        if let Some(child) = record.children.last()
            && let Break(stop) = deliver(invocation, history, &child.spec)?
        {
            return Ok(stop);
        }
        history.spec = Some(goal.id.clone());
        if let Break(stop) = measure(invocation, history, &goal, record)? {
            return Ok(stop);
        }
    }
}

/// Adds a line for how each criterion would be judged. It writes nothing.
pub fn explain(
    invocation: &Invocation,
    history: &mut History,
    text: &str,
    lines: &mut Vec<String>,
) -> Result<Stop> {
    let (goal, criteria) = find_goal(&invocation.project, text)?;
    history.spec = Some(goal.id);
    lines.extend(criteria.iter().map(|criterion| match &criterion.measure {
        Some(Measure { command, target }) => format!("measured by `{command}` {target}: {}", criterion.text),
        None => format!("put to you: {}", criterion.text),
    }));
    Ok(Stop::new(StopKind::NoWork, DRY_RUN))
}

fn find_goal(project: &Project, text: &str) -> Result<(Spec, Vec<Criterion>)> {
    let store = project.store();
    let goal = store
        .find(text)
        .map_err(|error| error.hint("a goal is a spec; `stagekeep flow --route outcome TEXT` drafts one"))?;
    if goal.fields.ready || goal.open_build().is_some() {
        let command = if goal.open_build().is_some() { "abort" } else { "spec unready" };
        let undo = format!("stagekeep {command} {}", goal.id);
        return Err(Error::input(format!(
            "{} is to be built as one change, so it can't be a goal too",
            goal.id
        ))
        .hint(format!("run `{undo}`"))
        .next(undo));
    }
    let criteria =
        Criterion::all_in(&store.body(&goal)?.1, &project.config).map_err(|error| error.about(&goal.id))?;
    Ok((goal, criteria))
}

/// Builds a child spec. The goal goes on once the child is merged or given up.
fn deliver(invocation: &Invocation, history: &mut History, child: &SpecId) -> Result<ControlFlow<Stop>> {
    let is_over = || -> Result<bool> {
        Ok(invocation.project.store().spec(child)?.is_none_or(|spec| !spec.is_under_way()))
    };
    if is_over()? {
        return Ok(Continue(()));
    }
    history.spec = Some(child.clone());
    let selection = Selector::new(invocation, Some(child.as_str())).take()?;
    let mut stop = match &selection.chosen {
        Some(_) => Builder::new(invocation, history, child).build()?,
        None => selection.why_none(),
    };
    if matches!(stop.kind, StopKind::NoWork | StopKind::AlreadyMerged) {
        stop = Stop::needs_person(format!("its child can't be built: {}", stop.reason))
            .next(format!("stagekeep spec show {child}"));
    }
    Ok(if is_over()? { Continue(()) } else { Break(stop) })
}

/// Measures the criteria on the base. While one is unmet, the same run drafts the next child.
fn measure(
    invocation: &Invocation,
    history: &mut History,
    goal: &Spec,
    record: Goal,
) -> Result<ControlFlow<Stop>> {
    let (project, runner) = (&invocation.project, &invocation.runner);
    let branch = project.forge.default_branch()?;
    let base = project.forge.fetch(&branch)?;
    let base =
        base.ok_or_else(|| Error::needs_person(format!("there is no branch `{branch}` to measure")))?;
    let (measured_at, run) = match SideRun::unfinished(&project.repo, SideRunKind::Goal, &goal.id)? {
        Some((run, earlier)) => (earlier.at, runner.resume(&run, None)?.1),
        None => {
            let (subject, at) = (Some(goal.id.clone()), Some(base.clone()));
            (
                at.clone(),
                runner.start_side_run(
                    ROUTE,
                    SideRunKind::Goal,
                    subject,
                    at,
                    variables(invocation, &record)?,
                )?,
            )
        }
    };
    let run = history.runs.push_mut(run);
    if let Some(stop) = Stop::of_unfinished(run) {
        return Ok(Break(stop));
    }
    let Some(criteria) = run.criteria() else { return Ok(Break(Stop::of_failed_run(ROUTE, run))) };
    // While the run was parked, the base or the goal's text may have changed.
    let is_current = measured_at.as_ref() == Some(&base) && criteria.goal == project.store().hash(goal)?;
    match (criteria.status, run.steps.iter().flat_map(|step| &step.drafted).next_back()) {
        (Status::Pass, _) if is_current => close(project, goal, &base, &criteria.readings, run).map(Break),
        (Status::Pass, _) => Ok(Continue(())),
        (Status::NeedsHuman, _) => {
            let reason = format!("no advancement ({}); editing the goal resets it", criteria.reason);
            Ok(Break(Stop::new(StopKind::Blocked, reason).next(format!("stagekeep spec show {}", goal.id))))
        }
        (_, Some(child)) if run.status.is_ok() => {
            history.taken.push(CAPTURE.into());
            adopt_child(project, goal, record, child, criteria).map(Continue)
        }
        _ => {
            invocation.require_agent(Role::ChildWriter, &goal.id)?;
            Ok(Break(Stop::of_failed_run(CAPTURE, run)))
        }
    }
}

fn variables(invocation: &Invocation, record: &Goal) -> Result<Variables> {
    let mut children = Vec::new();
    for child in &record.children {
        if let Some(spec) = invocation.project.store().spec(&child.spec)? {
            children.push(format!("{}: {}", spec.id, spec.fields.title));
        }
    }
    let mut variables = Variables::default();
    variables.set("children", children);
    variables.set("has_agent", invocation.has_agent(Role::ChildWriter));
    Ok(variables)
}

/// Records a drafted spec as the goal's next child, and readies it. Naming the goal was the consent to that.
fn adopt_child(
    project: &Project,
    goal: &Spec,
    mut record: Goal,
    child: &SpecId,
    criteria: CriteriaReport,
) -> Result<()> {
    let command_of = |reading: &Reading| Some(reading.criterion.measure.as_ref()?.command.clone());
    let commands: Vec<_> = criteria.readings.iter().filter_map(command_of).collect();
    let mut unmet = criteria.readings.iter().filter(|reading| !reading.is_met).filter_map(command_of);
    let fixes_checks = unmet.any(|command| project.config.checks().any(|check| *check == command));
    record.children.push(ChildSpec { spec: child.clone(), goal: criteria.goal, before: criteria.readings });
    record.save(&project.repo, &goal.id)?;
    let fields = json!({"ready": true, "measured_by": commands, "fixes_checks": fixes_checks});
    project.store().set(&project.spec(child)?, fields)
}

fn close(
    project: &Project,
    goal: &Spec,
    commit: &ObjectId,
    readings: &[Reading],
    run: &RunReport,
) -> Result<Stop> {
    let store = project.store();
    let receipts: Vec<_> = run.steps.iter().filter_map(|step| step.receipt.as_ref()).collect();
    let evidence = json!({"commit": commit, "criteria": readings, "receipts": receipts});
    store.flow_dir(goal)?.put_json(&in_store(&format!("evidence/{}/goal.json", goal.id)), &evidence)?;
    store.set(goal, json!({"status": "done"}))?;
    let seen: Vec<_> = readings.iter().map(|reading| reading.evidence.as_str()).collect();
    let reason =
        format!("goal {}; every criterion holds at {}: {}", goal.id, commit.short(), seen.join("; "));
    Ok(Stop::new(StopKind::GoalMet, reason))
}
