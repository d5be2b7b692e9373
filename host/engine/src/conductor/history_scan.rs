//! Scanning every commit that is about to leave. A secret that was committed and then removed is still published
//! with the branch.

use super::{Run, StepReport};
use crate::base::{Error, Result};
use crate::effects::{Effects, Workplace};
use crate::policy::{Access, Capability, ForgeVerb, Name, Right};
use crate::repo::listing::Entry;
use crate::repo::{ObjectId, Outgoing, RepoPath, Stat, is_in_store};
use crate::sandbox::{Outcome, Status};
use crate::view::Tree;

impl Run {
    /// Scans the branch before a stage that could push or merge it, whatever the route has done. Gives the outcome
    /// that stops that stage.
    pub(super) fn scan_before_publishing(&mut self, access: &Access) -> Result<Option<Outcome>> {
        let verbs = [ForgeVerb::Push, ForgeVerb::Open, ForgeVerb::Merge];
        let may_publish = verbs.into_iter().any(|verb| access.has(Capability::Forge(verb)));
        if !may_publish || self.spec.is_none() || self.branch.is_none() {
            return Ok(None);
        }
        let outcome = self.prove_clean_history(&Name::from_any("clean-history"))?;
        // No agent can mend a commit that has been made.
        Ok((!outcome.status.is_ok()).then_some(Outcome { status: Status::NeedsHuman, ..outcome }))
    }

    /// Shows the scanner every version of a file, and every message, that the branch has and its base lacks.
    pub(super) fn prove_clean_history(&mut self, step: &Name) -> Result<Outcome> {
        let (tree, scanner) = (self.tree.clone(), self.config.stage_for(crate::config::Role::SecretScanner));
        let Some(stage) = self.stages.get(&scanner).filter(|_| self.spec.is_some()) else {
            return Err(Error::input(format!("step `{step}` is for the routes that run on a spec's branch")));
        };
        let access = stage.stage.access.clone();
        let mut effects = self.effects();
        effects.scanned = None;
        effects.begin_step();
        let outgoing: Option<ObjectId> = effects
            .once("snapshot", "history", &(), |effects, _| snapshot_of_history(effects, &tree, &access))?;
        // A scanner that runs a command must not get the person's worktree for these files.
        let copy = format!("{}-history", effects.journal.header.id);
        let outer = (
            std::mem::replace(&mut effects.worktree, Workplace::Copy(copy)),
            std::mem::replace(&mut effects.is_in_scratch, true),
        );
        drop(effects);
        let scanned = outgoing.map(|id| {
            self.tree = tree.stored(id, tree.head()?.cloned())?.since(None)?;
            self.run_stages(&[(step, &scanner)])
        });
        self.tree = tree.clone();
        let mut effects = self.effects();
        (effects.worktree, effects.is_in_scratch) = outer;
        let nothing = || StepReport::of_host(step.clone(), Status::Skipped, "").outcome();
        let mut outcome =
            scanned.transpose()?.and_then(|mut outcomes| outcomes.pop()).unwrap_or_else(nothing);
        if outcome.status.is_ok() {
            effects.scanned = tree.head()?.cloned();
        } else if outcome.status == Status::Fail {
            let worktree = effects.build()?.worktree;
            outcome.reason = format!(
                "an earlier commit holds a secret; rewrite it with `git rebase -i` in {}",
                worktree.display()
            );
        }
        Ok(outcome)
    }
}

/// One tree with all that is to be scanned. A version that the branch still has keeps its path. Any other stands
/// beside that path under its commit's id, so that several versions fit and each finding names its commit.
fn snapshot_of_history(effects: &mut Effects, tree: &Tree, access: &Access) -> Result<Option<ObjectId>> {
    let Some(head) = tree.head()? else { return Ok(None) };
    let base = effects.spec_context()?.forge.fetch(&effects.build()?.base)?;
    let Outgoing { files, messages } = Outgoing::between(&tree.repo, base.as_ref(), head)?;
    let (mut entries, mut blobs) = (Vec::new(), Vec::new());
    for (commit, mut entry) in files.into_iter().filter(|(_, entry)| access.allows(Right::Read, &entry.path))
    {
        let is_current = tree.whole()?.find(&entry.path).is_some_and(|now| now.blob == entry.blob);
        // Another commit may have had a file where this one has a folder, and no snapshot holds `.flow/`.
        let is_displaced = is_in_store(&entry.path)
            || entry.path.folders().any(|folder| tree.whole().is_ok_and(|now| now.find(&folder).is_some()));
        if is_displaced {
            entry.path = RepoPath::root().join(&format!("{}-{}", commit.short(), entry.path));
        } else if !is_current {
            entry.path = entry.path.with_prefix(&format!("{}-", commit.short()));
        }
        entries.push(entry);
    }
    for (commit, message) in messages {
        let stat = Stat { mode: 0o100_644, size: message.len() as u64, stamp: Default::default() };
        let blob = tree.snapshots.objects.blob(message)?;
        let path = RepoPath::root().join(&format!("{}.commit-message", commit.short()));
        entries.push(Entry::stored(path, stat, blob.id.clone()));
        blobs.push(blob);
    }
    if entries.is_empty() {
        return Ok(None);
    }
    let snapshot = tree.snapshots.of_stored(entries, blobs)?;
    effects.pin(&snapshot.id, None)?;
    Ok(Some(snapshot.id))
}
