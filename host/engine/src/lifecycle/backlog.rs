//! Backlog mode: a ready spec is triaged before it is built, and one that is too thin waits behind its questions.

use super::invocation::Invocation;
use super::launch::{SideRun, SideRunKind};
use super::stop::{History, Stop, StopKind};
use crate::base::Result;
use crate::base::text::clip;
use crate::config::{Role, Variables};
use crate::store::{Spec, SpecId};

/// What the verdict line calls this step.
pub const TRIAGE: &str = "triage";
const ROUTE: &str = "backlog";

/// Triages the spec if it needs that. Gives the stop for a spec that is not to be built now.
pub fn triage(invocation: &Invocation, history: &mut History, id: &SpecId) -> Result<Option<Stop>> {
    let (project, runner) = (&invocation.project, &invocation.runner);
    if !needs_triage(invocation, &project.spec(id)?)? {
        return Ok(None);
    }
    invocation.require_agent(Role::Triager, id)?;
    history.taken.push(TRIAGE.into());
    let run = match SideRun::unfinished(&project.repo, SideRunKind::Triage, id)? {
        Some((run, _)) => runner.resume(&run, None)?.1,
        None => {
            runner.start_side_run(ROUTE, SideRunKind::Triage, Some(id.clone()), None, Variables::default())?
        }
    };
    let run = history.runs.push_mut(run);
    if let Some(stop) = open_questions(invocation, &project.spec(id)?)? {
        history.taken.push("ask".into());
        return Ok(Some(stop));
    }
    Ok(Stop::of_unfinished(run).or((!run.status.is_ok()).then(|| Stop::of_failed_run(TRIAGE, run))))
}

pub fn needs_triage(invocation: &Invocation, spec: &Spec) -> Result<bool> {
    Ok(invocation.options().backlog
        && spec.build.is_none()
        && spec.is_open()
        && invocation.project.forge.find(&spec.branch())?.is_none())
}

/// The stop for a spec with open questions, under `--backlog` or `--goal`. They are read from the spec, whatever a
/// stage said.
pub fn open_questions(invocation: &Invocation, spec: &Spec) -> Result<Option<Stop>> {
    let (options, project) = (invocation.options(), &invocation.project);
    let parks_specs = options.backlog || options.goal.is_some();
    if !parks_specs
        || !spec.is_open()
        || SideRun::unfinished(&project.repo, SideRunKind::Triage, &spec.id)?.is_some()
    {
        return Ok(None);
    }
    let questions = project.store().open_questions(spec)?;
    Ok(questions.first().map(|first| {
        let reason =
            format!("parked behind {} open question(s): {}", questions.len(), clip(&first.text, 250));
        Stop::new(StopKind::HasQuestions, reason).next(format!("stagekeep flow {}", spec.id))
    }))
}
