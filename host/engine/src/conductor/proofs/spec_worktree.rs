//! The proofs about a spec's branch and worktree as a person has left them.

use super::Judgement;
use crate::base::Result;
use crate::base::text::count;
use crate::conductor::StepReport;
use crate::conductor::workspace::Workspace;
use crate::effects::{Deployed, deploy, is_committed};
use crate::policy::Name;

pub(super) fn committed(workspace: &Workspace) -> Result<Judgement> {
    if is_committed(workspace.tree())? {
        return Ok(Judgement::Holds(String::new()));
    }
    let worktree = workspace.effects().build()?.state()?.worktree;
    Ok(Judgement::Fails(format!("there are changes that are not committed in {}", worktree.display())))
}

pub(super) fn has_commits(workspace: &Workspace) -> Result<Judgement> {
    let build = workspace.effects().build()?;
    Ok(match build.change_set(workspace.tree())?.iter().len() {
        0 => Judgement::Fails(format!(
            "the branch has no commits yet that its base lacks; commit the change in {}, or `abort` if you merged it by hand",
            build.state()?.worktree.display()
        )),
        changed => Judgement::Holds(count(changed, "file")),
    })
}

/// Runs `setup` in the spec's worktree, if that is due.
pub(super) fn set_up(workspace: &Workspace, step: &Name) -> Result<StepReport> {
    let effects = workspace.effects();
    let worktree = effects.worktrees().holding(workspace.tree())?;
    let Some(ran) = effects.commands().set_up(&worktree, workspace.tree(), step)? else {
        return Ok(Judgement::Skipped.report(step));
    };
    let reason = ran.how_it_ended();
    let mut report =
        if ran.passed() { Judgement::Holds(reason) } else { Judgement::Fails(reason) }.report(step);
    report.stage_output.output = ran.output.lines().map(String::from).collect();
    report.stage_output.hints = ran.hints;
    Ok(report)
}

/// Deploys the tree, and gives the server's address as the result `url`.
pub(super) fn healthy(workspace: &Workspace, step: &Name) -> Result<StepReport> {
    let (judgement, url, output) = match deploy(workspace.effects(), workspace.tree(), step)? {
        Deployed::Nothing => (Judgement::Skipped, None, String::new()),
        Deployed::At(url) => (Judgement::Holds(url.clone()), Some(url), String::new()),
        Deployed::Down { why, output } => (Judgement::Fails(why), None, output),
    };
    let mut report = judgement.report(step);
    report.stage_output.output = output.lines().map(String::from).collect();
    report.results.set("url", url);
    Ok(report)
}
