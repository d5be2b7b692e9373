//! Runs stages that have no effects: side by side, with no journal.

use super::clean_files::{CleanFiles, WORTH_KEEPING};
use super::finish_step::finish_step;
use super::give_input;
use crate::base::Result;
use crate::conductor::StepReport;
use crate::conductor::run::Run;
use crate::config::Variables;
use crate::policy::Name;
use crate::sandbox::{self, Fault, InstanceResult, StageRun};
use crate::view::Source;

/// Runs each pair of a step's name and its stage. At most one of the stages may have its changes applied, since no
/// stage sees another's writes.
///
/// Gives `None` if a stage turns out to ask the person a question, which needs a journal. No stage has changed anything
/// by then, so all of them can start again.
pub(super) fn run(
    run: &mut Run,
    variables: &Variables,
    steps: &[(&Name, &Name)],
) -> Result<Option<Vec<StepReport>>> {
    let tree = run.tree().clone();
    let mut stage_runs = Vec::new();
    let mut caches = Vec::new();
    for &(step, stage) in steps {
        let mut stage_run = StageRun::new(&run.stage(stage).compiled, step, run.listener());
        give_input(run, variables, stage, &mut stage_run, &tree)?;
        caches.push(skip_clean_files(run, stage, &mut stage_run));
        stage_runs.push(stage_run);
    }
    let results = sandbox::run_together(&stage_runs, &tree)?;
    if results.iter().flatten().any(|result| matches!(result.outcome, Err(Fault::NeedsCapabilities))) {
        return Ok(None);
    }

    let mut reports = Vec::new();
    let finished = stage_runs.into_iter().zip(results).zip(caches);
    for (&(step, _), ((stage_run, results), cache)) in steps.iter().zip(finished) {
        let checked = stage_run.files.clone();
        let unsure =
            results.iter().flat_map(|result| result.seen.iter().chain(&result.vanished)).cloned().collect();
        let all_passed = results.iter().all(passed_without_remark);
        let report = finish_step(run.workspace_mut(), step, stage_run, results, None)?;
        if all_passed && let Some(cache) = cache {
            cache.update(&tree, &checked, &unsure, &report);
        }
        reports.push(report);
    }
    Ok(Some(reports))
}

/// Takes the files in which a `per-file` stage found nothing before off the invocation's list. Gives the cache of
/// such files, to be updated after the run, or `None` if this run uses no cache.
fn skip_clean_files(run: &Run, stage: &Name, stage_run: &mut StageRun) -> Option<CleanFiles> {
    let stage = &run.stage(stage).stage;
    let uses_cache = run.options().reuses_results
        && run.tree().source == Source::Checkout
        && stage.program.is_per_file()
        && stage_run.files.len() >= WORTH_KEEPING;
    if !uses_cache {
        return None;
    }
    let mut cache = CleanFiles::open(run.tree(), stage, stage_run.input());
    let to_check = cache.rest_of(&stage_run.files);
    stage_run.known_clean = stage_run.files.len() - to_check.len();
    stage_run.files = to_check;
    Some(cache)
}

fn passed_without_remark(result: &InstanceResult) -> bool {
    result.passed() && result.outcome.as_ref().is_ok_and(|outcome| outcome.reason.is_empty())
}
