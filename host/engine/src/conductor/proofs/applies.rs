//! The `applies` proof: someone else's change is put in the tree, to be judged.

use serde::{Deserialize, Serialize};

use super::Judgement;
use crate::base::Result;
use crate::base::text::count;
use crate::conductor::StepReport;
use crate::conductor::run::Run;
use crate::conductor::step_key::StepKey;
use crate::conductor::workspace::Workspace;
use crate::config::{Step, VarPath, Variables};
use crate::effects::Span;
use crate::policy::Name;
use crate::repo::patch::{self, Patched};
use crate::repo::{MergedTree, ObjectId, branches, history};
use crate::sandbox::Outcome;

/// A commit, and the commit that it would be merged into.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub head: ObjectId,
    pub base: ObjectId,
}

enum Applied {
    /// The change turns the commit `base` into the git tree `tree`.
    Onto { base: ObjectId, tree: ObjectId },
    /// With the reason.
    Not(String),
}

/// The results of a step whose change applied.
#[derive(Serialize, Deserialize)]
struct AppliesResults {
    span: Span,
}

/// Takes the step `step`, which applies the diff or the [`Proposal`] in `variable`.
pub(super) fn prove(
    run: &mut Run,
    step: &Step,
    variable: &VarPath,
    variables: &Variables,
) -> Result<Outcome> {
    if !run.effects().worktrees().is_scratch() {
        return Err(step.error("`applies` replaces the tree, so it belongs in a `scratch` route"));
    }
    let change = variables.get(variable).map_err(|error| step.error(&error.message))?;
    let outcome = run.once(StepKey::Applies(change), |run| {
        let applied = if let Some(diff) = change.as_str() {
            apply_diff(run.workspace(), diff)?
        } else if let Ok(Proposal { head, base }) = Proposal::deserialize(change) {
            match branches::merged_tree(run.effects().repo(), &base, &head)? {
                MergedTree::Clean(tree) => Applied::Onto { base, tree },
                MergedTree::Conflict(path) => Applied::Not(format!("`{path}` conflicts with its base")),
            }
        } else {
            return Err(step.error(format!("`{variable}` holds neither a diff nor a `head` and a `base`")));
        };
        match applied {
            Applied::Onto { base, tree } => move_to_change(run.workspace_mut(), &step.name, base, tree),
            Applied::Not(why) => Ok(Judgement::Fails(why).report(&step.name)),
        }
    })?;
    let results = AppliesResults::deserialize(&outcome.results.0).ok();
    run.workspace_mut().judge_proposal(results.map(|results| results.span))?;
    Ok(outcome)
}

fn move_to_change(
    workspace: &mut Workspace,
    step: &Name,
    base: ObjectId,
    tree: ObjectId,
) -> Result<StepReport> {
    let snapshot = workspace.tree().snapshots.of_tree(&tree)?;
    workspace.move_to(snapshot.id, Some(base.clone()))?;
    workspace.effects().log().keep_from_gc(&tree, None)?;
    let span = Span { from: Some(base.clone()), to: tree };
    let judgement = match workspace.effects().change_set_of(&span)?.iter().len() {
        0 => Judgement::Fails(format!("it changes no file of {}", base.short())),
        changed => Judgement::Holds(format!("{} on {}", count(changed, "file"), base.short())),
    };
    Ok(StepReport { results: Variables::of(&AppliesResults { span }), ..judgement.report(step) })
}

/// Tries `diff` on each commit that it may have been made against, as by `git diff`, `git diff main` or `git show`.
fn apply_diff(workspace: &Workspace, diff: &str) -> Result<Applied> {
    let repo = workspace.effects().repo();
    let Some(head) = workspace.tree().head()? else {
        return Ok(Applied::Not("there is no commit to apply it to".into()));
    };
    let base = match workspace.effects().config().forge.base_in(repo) {
        Ok(branch) => branches::tip(repo, &branch)?,
        Err(_) => None,
    };
    let fork = match &base {
        Some(base) => history::fork_point(repo, base, head)?,
        None => None,
    };
    let parent = history::find_commit(repo, &format!("{head}^"))?;
    let mut first_complaint = None;
    for base in [Some(head.clone()), base, fork, parent].into_iter().flatten() {
        match patch::apply(repo, &base, diff)? {
            Patched::Tree(tree) => return Ok(Applied::Onto { base, tree }),
            Patched::Rejected(why) => first_complaint = first_complaint.or(Some(why)),
        }
    }
    let line_ends =
        if diff.contains("\r\n") { "; it has CRLF line ends, which the files may not" } else { "" };
    Ok(Applied::Not(format!(
        "it applies to neither HEAD, its parent nor the base branch{line_ends}: {}",
        first_complaint.unwrap_or_default()
    )))
}
