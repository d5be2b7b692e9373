//! Committing a run's tree, and asking the person first where no pull request will.

use super::run::Run;
use super::step_key::{StepKey, StepKind};
use super::{StepReport, spec_branch};
use crate::base::text::is_deceptive;
use crate::base::{Result, now_s};
use crate::effects::{self, Span};
use crate::policy::Name;
use crate::repo::commit::{Draft, move_branch};
use crate::repo::{ObjectId, RepoPath};
use crate::sandbox::{Outcome, Status};

/// The result of a commit step that names the branch which it moved.
pub(super) const BRANCH: &str = "branch";

/// Commits the tree as the step `step`, and moves the run's branch if it has one.
pub(super) fn commit(run: &mut Run, step: &Name, message: &str) -> Result<Outcome> {
    let message = with_trailers(run, message);
    let outcome = run.once(StepKey::Named(StepKind::Commit, step), |run| make_commit(run, step, &message))?;
    run.workspace_mut().note_commit()?;
    Ok(outcome)
}

/// Commits what the host has just recorded in the spec's files.
pub(super) fn commit_records(run: &mut Run, message: &str) -> Result<()> {
    commit(run, &Name::from_any("record"), message).map(drop)
}

fn make_commit(run: &mut Run, step: &Name, message: &str) -> Result<StepReport> {
    let branch = run.workspace().branch().map(String::from);
    let is_for_a_spec = run.effects().builds_a_spec();
    if branch.is_some()
        && !is_for_a_spec
        && let Some(refusal) = ask_about_agents_work(run, step, run.workspace().committed())?
    {
        return Ok(refusal);
    }
    let time = run.effects().log().once("time", "commit", &(), |_| Ok(now_s()))?;
    let tree = run.tree().clone();
    let store = spec_branch::store_files(run.workspace())?;
    let since = run.workspace().committed().map(|id| tree.snapshots.load(id)).transpose()?;
    let parent = tree.head()?;
    let draft =
        Draft { parent, snapshot: tree.snapshot()?, since: since.as_ref(), store: &store, message, time };
    let Some(made) = tree.snapshots.commit(&draft)? else {
        return Ok(StepReport::of_host(step.clone(), Status::Skipped, "nothing to commit"));
    };

    let mut report = StepReport::of_host(step.clone(), Status::Pass, made.short());
    run.workspace_mut().move_to(tree.id()?.clone(), Some(made.clone()))?;
    if let Some(branch) = branch {
        if is_for_a_spec {
            spec_branch::move_branch(run.effects(), run.tree(), parent, &made)?;
        } else {
            move_branch(&tree.repo, &branch, parent, &made)?;
        }
        report.reason += &format!(" on {branch}");
        report.results.set(BRANCH, branch);
    }
    report.results.set("commit", made.as_str());
    Ok(report)
}

/// Adds the run's id and the stages that made the changes. `message` may hold an agent's words, so a line of it that
/// could pass for such a trailer is indented.
fn with_trailers(run: &mut Run, message: &str) -> String {
    let mut text = String::new();
    for line in message.trim().lines() {
        let indent = if line.to_lowercase().starts_with("stagekeep-") { " " } else { "" };
        text += &format!("{indent}{}\n", line.replace(|c| is_deceptive(c) && c != '\t', " ").trim_end());
    }
    if text.is_empty() {
        text += "Update\n";
    }
    text += &format!("\nStagekeep-Run: {}\n", run.effects().log().run());
    for (name, digest) in run.workspace_mut().take_authors() {
        text += &format!("Stagekeep-Stage: {name} {digest}\n");
    }
    text
}

/// Asks the person before an agent's changes to protected paths, since the snapshot `since`, reach a branch or the
/// checkout. If they refuse, this keeps the work under a ref, and gives the report of the step `step` that says so.
pub(super) fn ask_about_agents_work(
    run: &Run,
    step: &Name,
    since: Option<&ObjectId>,
) -> Result<Option<StepReport>> {
    if !run.reports().iter().any(|report| report.is_applied && !report.backends.is_empty()) {
        return Ok(None);
    }
    let changes =
        run.effects().change_set_of(&Span { from: since.cloned(), to: run.tree().id()?.clone() })?;
    let Some((_, paths)) = changes.unapproved(&[], None) else { return Ok(None) };
    let question = format!("the work changes protected paths: {}. Take it?", changes.with_reasons(&paths));
    if effects::confirm(run.effects(), question)? {
        return Ok(None);
    }
    let paths = paths.iter().map(RepoPath::as_str).collect::<Vec<_>>().join(", ");
    let refusal =
        StepReport::of_host(step.clone(), Status::Fail, format!("you refused the change to {paths}"));
    run.workspace().keep(refusal).map(Some)
}
