//! A secret that was committed and then removed is still published with the branch.

use super::{Run, StepReport};
use crate::base::Result;
use crate::config::Step;
use crate::policy::{Name, Right};
use crate::repo::{ObjectId, listing};
use crate::sandbox::{Outcome, Status};

pub(super) const SCANNER: &str = "secrets";

impl Run {
    /// Shows the scanner each version of a file that the branch's commits have and its tree doesn't.
    pub(super) fn prove_clean_history(&mut self, step: &Step) -> Result<Outcome> {
        let scanner = Name::from_any(SCANNER);
        let (tree, stage) = (self.tree.clone(), self.stages.get(&scanner).filter(|_| self.spec.is_some()));
        let access = stage
            .ok_or_else(|| step.error("this proof is for the routes that run on a spec's branch"))?
            .stage
            .access
            .clone();
        let mut effects = self.effects();
        effects.begin_step();
        let earlier: Option<ObjectId> = effects.once("snapshot", "history", &(), |effects, _| {
            let Some(head) = tree.head()? else { return Ok(None) };
            let mut entries = Vec::new();
            for (commit, mut entry) in
                listing::written_between(&tree.repo, effects.fork_point(&tree)?.as_ref(), head)?
            {
                let is_current = tree.whole()?.find(&entry.path).is_some_and(|now| now.blob == entry.blob);
                if !is_current && access.check(Right::Read, &entry.path).is_ok() {
                    // Beside the real path, so that several versions fit and each finding names its commit.
                    entry.path = entry.path.with_prefix(&format!("{}-", commit.short()));
                    entries.push(entry);
                }
            }
            entries.sort_by(|one, other| one.path.cmp(&other.path));
            let snapshot =
                (!entries.is_empty()).then(|| tree.snapshots.of_stored(entries, Vec::new())).transpose()?;
            snapshot.iter().try_for_each(|snapshot| effects.pin(&snapshot.id, None))?;
            Ok(snapshot.map(|snapshot| snapshot.id))
        })?;
        let was_in_scratch = std::mem::replace(&mut effects.is_in_scratch, true);
        drop(effects);
        let scanned = earlier.map(|id| {
            self.tree = tree.stored(id, tree.head()?.cloned())?;
            self.run_stages(&[(&step.name, &scanner)])
        });
        self.tree = tree;
        self.effects().is_in_scratch = was_in_scratch;
        match scanned.transpose()?.and_then(|mut outcomes| outcomes.pop()) {
            Some(outcome) if outcome.status == Status::Fail => {
                let worktree = self.effects().flight()?.worktree;
                let reason = format!(
                    "an earlier commit holds a secret; rewrite it with `git rebase -i` in {}",
                    worktree.display()
                );
                Ok(Outcome { reason, ..outcome })
            }
            Some(outcome) => Ok(outcome),
            None => Ok(StepReport::of_host(step.name.clone(), Status::Skipped, "").outcome()),
        }
    }
}
