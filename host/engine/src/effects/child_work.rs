//! Taking what a command or an agent did in its worktree, or keeping it where it can't be taken.

use super::child_edits::{Child, Excess, hold_to_grant, too_much_to_read};
use super::session::After;
use super::{Effects, Workplace, changed_by_hand, keep};
use crate::base::Result;
use crate::config::Stage;
use crate::repo::{Worktree, branches, commit};
use crate::view::Tree;

impl Effects {
    /// Takes the child's edits if it ended well and kept to the stage's grant and limits. Otherwise its work is
    /// kept under a ref, and the tree stays as it was.
    pub(super) fn take_edits(
        &mut self,
        stage: &Stage,
        before: &Tree,
        worktree: &Worktree,
        child: Child,
        ended_well: bool,
    ) -> Result<After> {
        self.take_back_branch(before, worktree)?;
        let earlier = &before.snapshot()?.files;
        let found = worktree.observe_except(|on_disk| too_much_to_read(earlier, on_disk, stage, child))?;
        let mut after = After::default();
        let held = match Excess::among(earlier, &found, stage, child) {
            Some(excess) => Err(excess.to_error(stage)),
            None => hold_to_grant(before, &found, &stage.access, child)?
                .map_err(|denial| denial.to_error(&stage.name, &stage.access, stage.origin)),
        };
        let is_taken = held.is_ok() && ended_well;
        match held {
            Ok(accepted) if accepted.id == *before.id()? => {}
            Ok(accepted) if ended_well => {
                self.pin(&accepted.id, None)?;
                self.note_position(&accepted.id, before.head()?, false)?;
                after.tree = Some(accepted.id);
            }
            refused => {
                let who = if child == Child::Command { "a command that it ran" } else { "its agent" };
                after.denial = refused.err().map(|error| error.detail(format!("{who} did that")));
                let why = after.denial.as_ref().map_or("The agent gave no answer.", |denial| &denial.message);
                let run = &self.journal.header.id;
                after.kept = Some(keep(&self.snapshots, run, before.head()?, &found.snapshot, why)?);
            }
        }
        // What was not read is a command's litter if its edits were taken, and otherwise part of the work.
        if !is_taken && let Some(moved) = worktree.clear_way_for(&found, &found.snapshot)? {
            (self.ui.note)(&moved.to_string());
        }
        worktree.restore(&found, &found.snapshot)?;
        Ok(after)
    }

    /// An agent that is not confined may have committed. Its files are judged as any edit is, so its commits are
    /// only kept, and the spec's branch goes back to where the run had it.
    fn take_back_branch(&self, before: &Tree, worktree: &Worktree) -> Result<()> {
        let (Workplace::Spec, Some(head)) = (&self.worktree, before.head()?) else { return Ok(()) };
        let (repo, build) = (self.repo(), self.build()?);
        build.require_worktree_on_branch(repo)?;
        let branch = build.local_branch();
        let Some(tip) = branches::tip(repo, &branch)?.filter(|tip| tip != head) else { return Ok(()) };
        if !branches::only_adds_commits(repo, head, &tip)? {
            return Err(changed_by_hand(worktree));
        }
        let name = format!("refs/stagekeep/kept/{}/{}", self.journal.header.id, tip.short());
        commit::set_ref(repo, &name, &tip)?;
        (self.ui.note)(&format!(
            "commits that were made on `{branch}` while an agent worked are kept at {name}; their files count as its edits"
        ));
        commit::move_branch(repo, &branch, Some(&tip), head)?;
        build.git_dir.as_ref().map_or(Ok(()), |git_dir| branches::reset_index(&build.worktree, git_dir, head))
    }
}
