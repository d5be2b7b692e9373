//! Runs a stage that has effects: on a fixed snapshot, through the journal.

use super::finish_step::finish_step;
use super::{Prepared, give_input};
use crate::base::{Result, interrupt};
use crate::conductor::StepReport;
use crate::conductor::run::Run;
use crate::config::Variables;
use crate::effects::{Session, SessionSetup};
use crate::policy::Name;
use crate::sandbox::{Fault, StageRun, Status};

pub(super) fn run(
    run: &mut Run,
    variables: &Variables,
    step: &Name,
    stage: &Name,
    prepared: &Prepared,
) -> Result<StepReport> {
    run.make_durable()?;
    let mut stage_run = StageRun::new(&run.stage(stage).compiled, step, run.listener());
    let setup = SessionSetup {
        stage: run.stage(stage).stage.clone(),
        step: step.clone(),
        meter: stage_run.meter().clone(),
        on_a_branch: run.workspace().branch().is_some(),
        scanned: prepared.scanned.clone(),
        review: prepared.review.clone(),
    };
    let (session, start) = Session::begin(run.effects().clone(), setup, run.tree())?;
    give_input(run, variables, stage, &mut stage_run, &start)?;

    let mut view = stage_run.view_of(&start)?;
    if let Some(review) = &prepared.review {
        let files = review.files()?;
        stage_run.files = stage_run.files.filtered(|entry| files.find(&entry.path).is_some());
        view = view.showing(files);
    }
    let (mut result, end, session) = stage_run.run_with(view, session);
    interrupt::check()?;
    if let Err(Fault::Stop(error)) = result.outcome {
        return Err(error);
    }

    let summary = session.into_summary();
    result.was_denied_a_write |= summary.was_denied_an_edit;
    let mut report = finish_step(run.workspace_mut(), step, stage_run, vec![result], Some(end.clone()))?;
    report.kept = summary.kept;
    report.backends = summary.backends;
    report.usage = summary.usage;
    report.drafted = summary.drafted;
    // A tree that was not applied is kept, since the work of agents and commands can't be made again for free.
    if !report.is_applied && end.id()? != start.id()? {
        let why = match report.status {
            Status::Pass => format!("Stage {stage} made it in a run that writes nothing."),
            status => format!("Stage {stage} ended as {}: {}", status.as_str(), report.reason),
        };
        report.kept.push(run.effects().worktrees().keep(start.head()?, end.snapshot()?, &why)?);
    }
    Ok(report)
}
