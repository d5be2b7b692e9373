//! Gets a spec's branch and worktree ready for a hop, and works out what the hop is given.

use super::branch::{self, worktree};
use super::decide::{Facts, Progress};
use super::gates;
use super::hop::Hop;
use super::hop_variables::{Assignment, Building, Landing, Publishing, Releasing, variables};
use super::invocation::{Invocation, Project};
use super::launch::HopRun;
use crate::base::{Error, Result};
use crate::config::{Role, Variables};
use crate::effects::fork_point_of;
use crate::forge::{Consent, Lease, Mergeable, PullRequest};
use crate::gate::Gate;
use crate::repo::ObjectId;
use crate::store::{BuildState, Done, NewTask, Spec, TaskStatus};

/// The description of the one task that a spec with no plan gets.
pub const WHOLE_SPEC: &str = "The whole spec.";

pub enum Prepared {
    Ready(Box<HopRun>, Variables),
    /// Getting ready changed the facts, so the hop has to be chosen again.
    FactsChanged,
}

pub fn prepare(invocation: &Invocation, hop: Hop, facts: &Facts, claim: Option<&Lease>) -> Result<Prepared> {
    let (project, id) = (&invocation.project, &facts.spec);
    if let (Some(pull), false) = (facts.pull(), facts.has_spec) {
        return land_without_spec(invocation, facts, pull);
    }
    if let Some(role) = hop.needs_agent() {
        invocation.require_agent(role, id)?;
    }
    let spec = project.spec(id)?;
    // `by-hand` is chosen only while there is no worktree, so it would not be chosen again.
    if branch::ensure_worktree(invocation, &spec, claim)? && hop != Hop::ByHand {
        return Ok(Prepared::FactsChanged);
    }
    if matches!(hop, Hop::Work | Hop::Publish) && spec.tasks.is_empty() {
        add_whole_task(project, &spec)?;
        return Ok(Prepared::FactsChanged);
    }
    let build = worktree::require_workable(project, &project.build(id)?)?;

    let whole_branch = || -> Result<ObjectId> {
        Ok(fork_point_of(&project.repo, &*project.forge, &build)?.unwrap_or(build.checkpoint.clone()))
    };
    let rework = Assignment::without_id(format!("Rework {id}"));
    let mut route = None;
    let (variables, checkpoint) = match (hop, facts.pull()) {
        (Hop::Land, Some(pull)) if branch::follow_pull(project, &build, pull)? => {
            return Ok(Prepared::FactsChanged);
        }
        (Hop::Land, Some(pull)) => (for_landing(invocation, &build, pull), build.checkpoint.clone()),
        (Hop::ByHand | Hop::Rework, _) => (variables(&build, rework, false, ()), whole_branch()?),
        (Hop::GateVerify, _) => {
            let behind = gates::begin_verifying(project, &spec, &build, facts)?;
            (variables(&build, rework, behind, ()), whole_branch()?)
        }
        (Hop::GateRelease, _) => {
            if let Some(remote) = project.forge.remote() {
                remote.fetch_tags()?;
            }
            let releasing = Releasing { no_version: facts.ledger.has_no_version };
            (variables(&build, rework, false, releasing), whole_branch()?)
        }
        (Hop::Publish, _) => {
            mark_tasks_done(project, &spec)?;
            (variables(&build, rework, false, for_publishing(facts)), whole_branch()?)
        }
        // With no task to do, any part of the branch may be what lacks evidence.
        _ if facts.tasks.runnable.is_none() => (for_building(&spec, &build, false), whole_branch()?),
        _ => {
            let chosen = own_route(project, &spec)?;
            route = if hop == Hop::Work { chosen } else { None };
            (for_building(&spec, &build, route.is_some()), build.checkpoint.clone())
        }
    };
    let options = invocation.options().clone();
    let run = HopRun { hop, route, spec: id.clone(), options, checkpoint, before: facts.progress() };
    Ok(Prepared::Ready(run.into(), variables))
}

fn land_without_spec(invocation: &Invocation, facts: &Facts, pull: &PullRequest) -> Result<Prepared> {
    let project = &invocation.project;
    let build = branch::adopt_pull(project, pull)?;
    // With the build's record there, this also shows a wait for CI that has not started.
    let pull = project.pull_of_build(&facts.spec)?.unwrap_or(pull.clone());
    let before = Progress {
        pull_head: Some(pull.head.to_string()),
        had_threads: !pull.threads.is_empty(),
        ..Progress::default()
    };
    let run = HopRun {
        hop: Hop::Land,
        route: None,
        spec: facts.spec.clone(),
        options: invocation.options().clone(),
        checkpoint: build.checkpoint.clone(),
        before,
    };
    Ok(Prepared::Ready(run.into(), for_landing(invocation, &build, &pull)))
}

/// A route that a spec chose does one task in each run, where the bundled one goes through `tasks`.
fn for_building(spec: &Spec, build: &BuildState, does_one_task: bool) -> Variables {
    let runnable = spec.runnable_tasks().into_iter();
    let tasks: Vec<_> =
        runnable.map(|task| Assignment { id: Some(task.id.clone()), title: task.title.clone() }).collect();
    let task = match tasks.first() {
        Some(first) if does_one_task => first.clone(),
        _ => Assignment::without_id(format!("Mend {}", spec.id)),
    };
    let fixes_checks = spec.fields.fixes_checks;
    let needs_baseline = !build.has_baseline && !fixes_checks;
    // What failed last time may have been mended on the base since.
    let behind = needs_baseline || tasks.is_empty() || !build.last_failure.is_empty();
    variables(
        build,
        task,
        behind,
        Building { tasks, needs_baseline, fixes_checks, untouched: !build.has_baseline },
    )
}

fn for_landing(invocation: &Invocation, build: &BuildState, pull: &PullRequest) -> Variables {
    let landing = Landing {
        has_spec: build.has_spec,
        patient: !invocation.mode().is_tick() && !invocation.mode().is_land(),
        may_merge: invocation.consent != Consent::None,
        can_fix: !pull.is_from_fork && invocation.has_agent(Role::Implementer),
        fixes: build.fixes,
        handed: Vec::new(),
    };
    let task = Assignment::without_id(format!("Address the feedback on PR {}", pull.number));
    variables(build, task, pull.mergeable == Mergeable::Behind, landing)
}

fn for_publishing(facts: &Facts) -> Publishing {
    let release = facts.ledger.release.clone();
    // A branch that was merged by hand, with no yes to `Release?`, gets no tag.
    let is_approved = facts.ledger.approvals.contains_key(Gate::Release.as_str());
    Publishing {
        is_merged: facts.merge().is_some(),
        tag_name: if is_approved { release.tag } else { None },
        notes: release.notes,
        round: 1,
        landing: Landing { has_spec: true, patient: true, may_merge: true, ..Landing::default() },
    }
}

/// The route that `spec` names for its tasks. It can choose only among those that the table builds with.
fn own_route(project: &Project, spec: &Spec) -> Result<Option<String>> {
    let Some(name) = spec.fields.built_by.clone().filter(|name| name != Hop::Work.name()) else {
        return Ok(None);
    };
    let mut offered = project.config.routes().values().filter_map(|route| route.row.builds.as_ref());
    if offered.any(|route| route.as_str() == name) {
        return Ok(Some(name));
    }
    Err(Error::input(format!(
        "{} is to be built by `{name}`, and no route has that as its `builds`",
        spec.id
    ))
    .hint(format!("correct `built_by` in {}", spec.path)))
}

fn add_whole_task(project: &Project, spec: &Spec) -> Result<()> {
    let task = NewTask {
        title: spec.fields.title.clone(),
        description: WHOLE_SPEC.into(),
        acceptance: "Its acceptance criteria.".into(),
        ..NewTask::default()
    };
    project.store().add_task(spec, &task).map(drop)
}

/// On the gated route, the person's yes covers the tasks that they did by hand.
fn mark_tasks_done(project: &Project, spec: &Spec) -> Result<()> {
    let done = Done { summary: spec.fields.title.clone(), ..Done::default() };
    for task in spec.tasks.iter().filter(|task| !task.is(TaskStatus::Done)) {
        project.store().set_task(spec, &task.id, TaskStatus::Done, &done)?;
    }
    Ok(())
}
