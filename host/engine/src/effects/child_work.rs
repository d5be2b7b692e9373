//! Taking the edits that a command or an agent made in its worktree, or keeping them where they can't be taken.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::child_edits::{ChildKind, Excess, Held, hold_to_grant, too_much_to_read};
use super::command_run::Manner;
use super::kept::keep_object;
use super::{Effects, Ran, changed_by_hand};
use crate::base::{Error, Result};
use crate::config::Stage;
use crate::policy::Name;
use crate::repo::copies::{Leftovers, OpenCommand};
use crate::repo::{ObjectId, Worktree, WorktreeContents, branches, commit};
use crate::view::Tree;

/// What became of a child's edits.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Edits {
    /// The snapshot that has the edits. `None` if there were none, or they were undone.
    pub tree: Option<ObjectId>,
    /// The grant or the limit that the edits broke.
    pub denial: Option<Error>,
    /// The ref that keeps edits which were undone.
    pub kept: Option<String>,
}

/// Takes the child's edits if it ended well and kept to the stage's grant and limits. Otherwise the edits are kept
/// under a ref, and the tree stays as `before`.
pub(super) fn take_edits(
    effects: &Effects,
    stage: &Stage,
    before: &Tree,
    worktree: &Worktree,
    child: ChildKind,
    ended_well: bool,
) -> Result<Edits> {
    take_back_branch(effects, before, worktree)?;
    let earlier = &before.snapshot()?.files;
    let found = worktree.observe_except(|on_disk| too_much_to_read(earlier, on_disk, stage, child))?;
    let (edits, is_taken) = judge(effects, stage, before, &found, child, ended_well)?;
    // Files that were too large to read are a command's stray files if the edits were taken. Otherwise they are a
    // part of the work, and are set aside.
    if !is_taken && let Some(moved) = worktree.clear_way_for(&found, &found.snapshot)? {
        (effects.ui().note)(&moved.to_string());
    }
    worktree.restore(&found, &found.snapshot)?;
    Ok(edits)
}

/// Runs the command `name` for `stage`, and takes its edits as [`take_edits`] does. In a build it runs in the spec's
/// worktree, among what the agents have built there, and otherwise in the run's copy.
pub(super) fn run_for_stage(
    effects: &Effects,
    stage: &Stage,
    before: &Tree,
    name: &Name,
    args: &[String],
) -> Result<(Ran, Edits)> {
    let (commands, child) = (effects.commands(), ChildKind::Command);
    if effects.worktrees().build_in_use()?.is_some() {
        let worktree = effects.worktrees().holding(before)?;
        let ran = commands.run_in_worktree(&worktree, before, name, Manner::With(args))?;
        return Ok((ran, take_edits(effects, stage, before, &worktree, child, true)?));
    }
    let mut loan = match commands.lend_copy(before, name, Leftovers::ForStages)? {
        ControlFlow::Continue(loan) => loan,
        ControlFlow::Break(ran) => return Ok((ran, Edits::default())),
    };
    loan.note_open(Some(&OpenCommand {
        run: effects.log().run().to_string(),
        tree: before.id()?.clone(),
        head: before.head()?.cloned(),
        folders: loan.place.folders.clone(),
    }))?;
    let ran = commands.run_alone(&loan.place, name, name, Manner::With(args))?;
    let earlier = before.snapshot()?;
    let found = loan.take_back(ran.passed())?.applied_to(earlier, &before.snapshots, |on_disk| {
        too_much_to_read(&earlier.files, on_disk, stage, child)
    })?;
    let (edits, _) = judge(effects, stage, before, &found, child, true)?;
    loan.note_open(None)?;
    Ok((ran, edits))
}

/// Decides what becomes of the edits that turned `before` into `found`. Also gives whether they were taken.
fn judge(
    effects: &Effects,
    stage: &Stage,
    before: &Tree,
    found: &WorktreeContents,
    child: ChildKind,
    ended_well: bool,
) -> Result<(Edits, bool)> {
    let allowed = match Excess::among(&before.snapshot()?.files, found, stage, child) {
        Some(excess) => Err(excess.to_error(stage)),
        None => match hold_to_grant(before, found, &stage.access, child)? {
            Held::Accepted(snapshot) => Ok(snapshot),
            Held::Denied(denial) => Err(denial.to_error(&stage.name, &stage.access, stage.origin)),
        },
    };
    let is_taken = allowed.is_ok() && ended_well;
    let mut edits = Edits::default();
    match allowed {
        Ok(accepted) if accepted.id == *before.id()? => {}
        Ok(accepted) if ended_well => {
            effects.log().keep_from_gc(&accepted.id, None)?;
            effects.save_position(&accepted.id, before.head()?, false)?;
            edits.tree = Some(accepted.id);
        }
        refused => {
            let who = if child == ChildKind::Command { "a command that it ran" } else { "its agent" };
            edits.denial = refused.err().map(|error| error.detail(format!("{who} did that")));
            let why = edits.denial.as_ref().map_or("The agent gave no answer.", |denial| &denial.message);
            edits.kept = Some(effects.worktrees().keep(before.head()?, &found.snapshot, why)?);
        }
    }
    Ok((edits, is_taken))
}

/// Moves the spec's branch back to where the run had it, if an agent that is not confined has committed there. The
/// files of such commits are judged as any edit is, and the commits themselves are only kept under a ref.
fn take_back_branch(effects: &Effects, before: &Tree, worktree: &Worktree) -> Result<()> {
    let (Some(build), Some(head)) = (effects.worktrees().build_in_use()?, before.head()?) else {
        return Ok(());
    };
    let repo = effects.repo();
    build.require_worktree_on_branch(repo)?;
    let branch = build.local_branch();
    let Some(tip) = branches::tip(repo, &branch)?.filter(|tip| tip != head) else { return Ok(()) };
    if !branches::only_adds_commits(repo, head, &tip)? {
        return Err(changed_by_hand(worktree));
    }
    let name = keep_object(repo, effects.log().run(), tip.short(), &tip)?;
    (effects.ui().note)(&format!(
        "commits that were made on `{branch}` while an agent worked are kept at {name}; their files count as its edits"
    ));
    commit::move_branch(repo, &branch, Some(&tip), head)?;
    if let Some(git_dir) = &build.git_dir {
        branches::reset_index(&build.worktree, git_dir, head)?;
    }
    Ok(())
}
