//! Whether a person has worked on a spec since one of its runs stopped. That run is about the tree as it was, and
//! must not undo what they did.

use super::Editor;
use crate::base::Result;
use crate::journal::{Record, RunId, Wait, runs};
use crate::repo::{Repo, Snapshots, branches};
use crate::store::BuildState;

pub fn is_overtaken(repo: &Repo, run: &RunId, build: &BuildState, edits_by: Editor) -> Result<bool> {
    if build.require_worktree_on_branch(repo).is_err() {
        return Ok(true);
    }
    let Some(position) = runs::position(repo, run) else { return Ok(false) };
    let tip = branches::tip(repo, &build.local_branch())?;
    let is_ours = tip.is_some() && (tip == position.head || tip == position.moving_from);
    let is_drivers = || match (&position.head, &tip) {
        (Some(head), Some(tip)) if is_with_editing_driver(repo, run) => {
            branches::only_adds_commits(repo, head, tip)
        }
        _ => Ok(false),
    };
    if !is_ours && !is_drivers()? {
        return Ok(true);
    }
    let worktree = build.open_worktree(&Snapshots::new(repo));
    let found = worktree.observe()?;
    let has_no_agent = edits_by == Editor::Person;
    Ok(worktree.was_edited_by_hand(&found) || (has_no_agent && worktree.is_unexpected(&found.snapshot)))
}

/// A driver that was told to edit the worktree may also commit there. A merge or a rebase is no edit.
fn is_with_editing_driver(repo: &Repo, run: &RunId) -> bool {
    let records = runs::lines(repo, run).unwrap_or_default().into_iter().map(|line| line.record);
    let mut open = records.rev().take_while(|record| !matches!(record, Record::Done { .. }));
    open.any(
        |record| matches!(record, Record::Parked { wait: Wait::Agent { request, .. }, .. } if request.edits),
    )
}
