//! `stage` steps, and the host's duties around the stages that review or publish.

mod clean_files;
mod durable;
mod finish_step;
mod history_scan;
mod review;
mod together;

use std::sync::Arc;

pub(super) use finish_step::deliver;
pub(super) use history_scan::{Scan, scan_history};

use super::run::Run;
use super::step_key::StepKey;
use super::{StepReport, Writes, variables};
use crate::base::Result;
use crate::config::{Proof, Role, Variables};
use crate::effects::{Effects, OpenReview};
use crate::policy::{Capability, ForgeVerb, Name, Right};
use crate::repo::ObjectId;
use crate::sandbox::{Input, Outcome, StageRun, Status};
use crate::store::StageDecision;
use crate::view::Tree;

/// What the host has prepared for one stage.
#[derive(Default)]
struct Prepared {
    /// The commit whose history has been scanned for secrets, for a stage that may publish.
    scanned: Option<ObjectId>,
    /// The review, for the reviewer.
    review: Option<Arc<OpenReview>>,
}

/// Takes the step `step`, which runs `stage`. The host scans the branch before a stage that could publish it, and
/// sets up the review for the reviewer, so that no route can leave either out.
pub(super) fn run_step(
    run: &mut Run,
    variables: &mut Variables,
    step: &Name,
    stage: &Name,
) -> Result<Outcome> {
    let log = run.effects().log().clone();
    let base = run.tree().scope.base.clone();
    let is_reviewer = *stage == run.config().stage_for(Role::Reviewer);
    let mut prepared = Prepared::default();
    if !log.has_next_step() {
        let refusal = log.host_steps(|| -> Result<Option<Outcome>> {
            if may_publish(run, stage) {
                let Scan { outcome, clean_head } = scan_history(run, variables, &Proof::CleanHistory.name())?;
                if !outcome.status.is_ok() {
                    // No agent can take a secret out of a commit that has been made.
                    return Ok(Some(Outcome { status: Status::NeedsHuman, ..outcome }));
                }
                prepared.scanned = clean_head;
            }
            if is_reviewer {
                prepared.review = Some(Arc::new(review::open(run, stage)?));
            }
            Ok(None)
        })?;
        if let Some(refusal) = refusal {
            return Ok(refusal);
        }
    }
    let outcome = run_prepared(run, variables, &[(step, stage)], &prepared)?.remove(0);
    if is_reviewer && run.workspace().is_on_snapshots() {
        run.workspace_mut().measure_from(base)?;
    }
    Ok(outcome)
}

/// Whether `stage` changes nothing and needs no preparing, so that it can run at the same time as its neighbours.
pub(super) fn can_run_beside_others(run: &Run, stage: &Name) -> bool {
    let ready = &run.stage(stage).stage;
    let may_change_files = run.workspace().writes() == Writes::Apply && ready.access.holds(Right::Write);
    !ready.has_effects() && !may_change_files && *stage != run.config().stage_for(Role::Reviewer)
}

/// Takes steps whose stages need no preparing, as one step of the journal. Each pair is a step's name and its stage.
pub(super) fn run_group(
    run: &mut Run,
    variables: &mut Variables,
    steps: &[(&Name, &Name)],
) -> Result<Vec<Outcome>> {
    run_prepared(run, variables, steps, &Prepared::default())
}

fn run_prepared(
    run: &mut Run,
    variables: &mut Variables,
    steps: &[(&Name, &Name)],
    prepared: &Prepared,
) -> Result<Vec<Outcome>> {
    run.count_steps(steps.len());
    variables::set_head(variables, run.tree());
    run.once_for_group(StepKey::Stages(steps), |run| {
        let mut reports = run_stages(run, variables, steps, prepared)?;
        for report in &mut reports {
            if let Some(review) = &prepared.review {
                review::close(run.workspace(), review, variables::current_task(variables), report)?;
            }
            note_in_build_state(run.effects(), report)?;
        }
        Ok(reports)
    })
}

/// Runs the stages side by side if none has effects, and otherwise one after another through the journal.
fn run_stages(
    run: &mut Run,
    variables: &Variables,
    steps: &[(&Name, &Name)],
    prepared: &Prepared,
) -> Result<Vec<StepReport>> {
    let has_effects = run.effects().log().has_next_effect()
        || steps.iter().any(|(_, stage)| run.stage(stage).stage.has_effects());
    if !has_effects && let Some(reports) = together::run(run, variables, steps)? {
        return Ok(reports);
    }
    let mut reports = Vec::new();
    for &(step, stage) in steps {
        if run.stage(stage).stage.program.is_per_file() {
            reports.extend(together::run(run, variables, &[(step, stage)])?.unwrap_or_default());
        } else {
            reports.push(durable::run(run, variables, step, stage, prepared)?);
        }
    }
    Ok(reports)
}

/// Gives `stage_run` its input, from the config of `stage` and the variables, and its files, from `tree`.
fn give_input(
    run: &Run,
    variables: &Variables,
    stage: &Name,
    stage_run: &mut StageRun,
    tree: &Tree,
) -> Result<()> {
    let (config, variables) = run.stage(stage).stage.given(variables)?;
    let input = Input {
        config: config.to_string(),
        variables: variables.to_string(),
        fix: run.workspace().writes() != Writes::Findings,
        spec: run.effects().spec_id().map(ToString::to_string),
    };
    stage_run.prepare(tree, input)
}

fn may_publish(run: &Run, stage: &Name) -> bool {
    let access = &run.stage(stage).stage.access;
    let verbs = [ForgeVerb::Push, ForgeVerb::Open, ForgeVerb::Merge];
    run.workspace().is_on_spec_branch() && verbs.into_iter().any(|verb| access.has(Capability::Forge(verb)))
}

/// In a spec's run, saves the stage's digest and decisions for the pull request's text and the evidence.
fn note_in_build_state(effects: &Effects, report: &StepReport) -> Result<()> {
    let (Ok(build), Some(digest)) = (effects.build(), report.digest) else { return Ok(()) };
    build.update_state(|state| {
        state.stages.insert(report.stage.clone(), digest);
        state.has_baseline |= report.is_applied;
        for decision in &report.stage_output.decisions {
            let entry = StageDecision {
                stage: report.stage.clone(),
                choice: decision.choice.clone(),
                reason: decision.reason.clone(),
            };
            if !state.decisions.contains(&entry) {
                state.decisions.push(entry);
            }
        }
    })
}
