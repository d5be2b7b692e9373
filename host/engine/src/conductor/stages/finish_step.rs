//! Decides what a stage's run came to, and does with its changes what the run's [`Writes`] says.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::Result;
use crate::conductor::workspace::Workspace;
use crate::conductor::{Changed, StepReport, Writes};
use crate::config::Variables;
use crate::policy::{Globs, Name, Right, Used};
use crate::repo::RepoPath;
use crate::sandbox::{Finding, InstanceResult, Severity, StageRun};
use crate::view::{self, Change, ChangeKind, Content, Tree};

/// Gives the report of the step `step`, from the `results` of its stage's instances. `made` is the snapshot that has
/// the changes, if the stage ran on one.
pub(super) fn finish_step(
    workspace: &mut Workspace,
    step: &Name,
    stage_run: StageRun,
    results: Vec<InstanceResult>,
    made: Option<Arc<Tree>>,
) -> Result<StepReport> {
    let stage = stage_run.stage().clone();
    let used = used_by(workspace.tree(), &stage_run, &results)?;
    let meant_to_write =
        stage.access.holds(Right::Write) || results.iter().any(|result| result.was_denied_a_write);
    let is_validated = made.is_some() && workspace.is_on_snapshots();
    let mut combined = stage_run.combine(results, (!is_validated).then_some(workspace.tree()))?;

    let mut diff = None;
    let mut is_half_applied = false;
    if combined.errors.is_empty() {
        match deliver(workspace, workspace.writes(), &combined.changes, made) {
            Ok(delivery) => {
                for finding in delivery.findings {
                    stage_run.transcript().add_finding(finding);
                }
                diff = delivery.diff;
            }
            Err(error) => {
                is_half_applied = view::is_half_applied(&workspace.tree().repo);
                combined.errors.push(error);
            }
        }
    }
    if meant_to_write
        && !is_half_applied
        && let Some(error) = combined.errors.pop()
    {
        combined.errors.push(error.detail("nothing was changed"));
    }

    let cached = stage_run.known_clean;
    let report = stage_run.finish(combined);
    Ok(StepReport {
        had_no_files: stage.program.is_per_file() && report.files == 0,
        digest: Some(stage.program.digest),
        stage: stage.name,
        results: Variables(report.outcome.results),
        used: Some(used),
        files: report.files,
        cached,
        stage_output: report.output,
        errors: report.errors,
        is_applied: workspace.writes() == Writes::Apply && !report.changes.is_empty(),
        changes: report.changes.iter().map(Changed::from).collect(),
        diff,
        milliseconds: report.elapsed.as_millis() as u64,
        ..StepReport::of_host(step.clone(), report.outcome.status, report.outcome.reason)
    })
}

/// How changes that were not applied are shown.
#[derive(Default)]
pub(in crate::conductor) struct Delivery {
    pub findings: Vec<Finding>,
    pub diff: Option<String>,
}

/// Does with the `changes` of a stage or a command what `writes` says.
pub(in crate::conductor) fn deliver(
    workspace: &mut Workspace,
    writes: Writes,
    changes: &[Change],
    made: Option<Arc<Tree>>,
) -> Result<Delivery> {
    let mut delivery = Delivery::default();
    match writes {
        Writes::Findings => delivery.findings = changes.iter().map(would_change).collect(),
        Writes::Preview => delivery.diff = Some(changes.iter().map(view::unified_diff).collect()),
        Writes::Apply => workspace.apply(changes, made)?,
    }
    Ok(delivery)
}

/// The part of its grant that the stage needed on `tree`, for `--suggest-grant`.
fn used_by(tree: &Tree, stage_run: &StageRun, results: &[InstanceResult]) -> Result<Used> {
    let stage = stage_run.stage();
    let granted = stage.access.granted.clone();
    if stage.program.is_per_file() {
        return Ok(Used { needed: granted.clone(), granted });
    }
    let narrowed = |right, paths: BTreeSet<RepoPath>| -> Result<Globs> {
        if paths.is_empty() {
            Ok(Globs::default())
        } else {
            Ok(stage.access.narrowed(right, &paths, tree.whole()?))
        }
    };
    let changes = || results.iter().flat_map(|result| &result.changes);
    let is_executable = |content: &Option<Content>| content.as_ref().is_some_and(Content::is_executable);
    let flipped = changes().filter(|change| {
        change.after.is_some() && is_executable(&change.before) != is_executable(&change.after)
    });
    let seen: BTreeSet<_> = results.iter().flat_map(|result| &result.seen).cloned().collect();

    let mut needed = results.first().map(|result| result.used.clone()).unwrap_or_default();
    // The host can't see what an agent looked at, or which files a stage told apart by name alone.
    needed.read = if seen.is_empty() || needed.agent.is_some() {
        granted.read.clone()
    } else {
        narrowed(Right::Read, seen)?
    };
    needed.write = narrowed(Right::Write, changes().map(|change| change.path.clone()).collect())?;
    needed.executable = narrowed(Right::Executable, flipped.map(|change| change.path.clone()).collect())?;
    Ok(Used { granted, needed })
}

fn would_change(change: &Change) -> Finding {
    let verb = match change.kind() {
        ChangeKind::Added => "create",
        ChangeKind::Modified => "change",
        ChangeKind::Removed => "remove",
    };
    let finding = Finding::new(
        Severity::Error,
        "would-change",
        format!("`stagekeep check --fix` would {verb} this file"),
    );
    Finding { path: Some(change.path.clone()), line: change.first_line(), ..finding }
}
