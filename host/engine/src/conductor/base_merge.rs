//! Bringing the base into a spec's branch.

use super::{Run, StepReport};
use crate::base::{Error, Result, now_s};
use crate::config::Step;
use crate::effects::refuse_dropped_commits;
use crate::evidence::Claim;
use crate::policy::Name;
use crate::repo::{Difference, Listing, ObjectId, Worktree, branches, commit, history, is_in_store, listing};
use crate::sandbox::{Outcome, Status};
use crate::store::{BuildState, FlowDir, Store};

impl Run {
    pub(super) fn prove_up_to_date(&mut self, step: &Step) -> Result<Outcome> {
        let build = self.open_build(step)?;
        let outcome = self.once_for_one(&"up-to-date", |run| {
            let forge = run.effects().spec_context()?.forge.clone();
            let base = forge.fetch(&build.base)?;
            if !forge.is_hosted() {
                run.bring_shared_files(&build, base.as_ref())?;
            }
            run.merge_in(&step.name, &build, base.filter(|_| !forge.is_hosted() || run.is_behind))
        })?;
        // A hosted pull request's head must not move for the sake of bookkeeping, or its CI starts again.
        if outcome.status.is_ok() && !self.effects().spec_context()?.forge.is_hosted() {
            self.commit(&Name::from_any("record"), &format!("Record the state of {}", build.spec))?;
        }
        if outcome.status.is_ok() {
            self.move_checkpoint()?;
        }
        // Nothing has checked someone else's pull request yet, so stages get all of it.
        if !build.has_spec {
            let fork = self.effects().fork_point(&self.tree)?;
            self.tree = self.tree.since(fork)?;
        }
        Ok(outcome)
    }

    /// What failed may have been mended on the base since. With an agent at work, a conflict is left for the landing.
    pub(super) fn take_in_base(&mut self, build: &BuildState) -> Result<()> {
        let mut effects = self.effects();
        effects.begin_step();
        let (base, is_reviewed): (Option<ObjectId>, bool) =
            effects.once("base", "work", &(), |effects, _| {
                let (repo, head) = (effects.repo(), self.tree.head()?);
                let base = effects.spec_context()?.forge.fetch(&build.base)?;
                let Some((base, head)) = base.zip(head) else { return Ok((None, false)) };
                let merged = (!history::is_ancestor(repo, &base, head)?)
                    .then(|| branches::merged_tree(repo, head, &base))
                    .transpose()?;
                if let Some(Err(path)) = merged.as_ref().filter(|_| self.is_hands_on) {
                    let from = if effects.spec_context()?.forge.is_hosted() {
                        format!("origin/{}", build.base)
                    } else {
                        build.base.clone()
                    };
                    return Err(Error::failed(format!(
                        "`{path}` conflicts with `{}`; run `git merge {from}` in {}, and commit",
                        build.base,
                        build.worktree.display()
                    )));
                }
                let is_new = merged.is_some_and(|merged| merged.is_ok());
                let is_wanted = is_new && effects.is_committed(&self.tree)?;
                Ok((
                    is_wanted.then_some(base),
                    self.tree.differences()?.iter().all(|difference| is_in_store(&difference.path)),
                ))
            })?;
        drop(effects);
        let Some(base) = base else { return Ok(()) };
        self.once_for_one(&"take-in-base", |run| {
            run.merge_in(&Name::from_any("up-to-date"), build, Some(base.clone()))
        })?;
        let checkpoint = if is_reviewed { self.tree.head()?.cloned() } else { Some(base) };
        self.set_checkpoint(checkpoint)
    }

    pub(super) fn merge_in(
        &mut self,
        name: &Name,
        build: &BuildState,
        base: Option<ObjectId>,
    ) -> Result<StepReport> {
        let (tree, worktree) = (self.tree.clone(), self.worktree()?);
        let repo = &tree.repo;
        let report = |status, reason: String| Ok(StepReport::of_host(name.clone(), status, reason));
        let Some((base, head)) = base.zip(tree.head()?.cloned()) else {
            return report(Status::Skipped, String::new());
        };
        if history::is_ancestor(repo, &base, &head)? {
            return report(Status::Skipped, String::new());
        }
        // The base has just been fetched. Once it is merged in, nothing shows what it had dropped.
        let forge = self.effects().spec_context()?.forge.clone();
        refuse_dropped_commits(repo, &*forge, build, &head)?;
        let merged = match branches::merged_tree(repo, &head, &base)? {
            Ok(merged) => merged,
            Err(path) => return report(Status::Fail, format!("`{path}` conflicts with `{}`", build.base)),
        };

        let files = |id: &ObjectId| listing::tree_with_submodules(repo, id, &[]).map(Listing::from);
        let (in_store, in_tree): (Vec<_>, Vec<_>) = files(&head)?
            .differences(&files(&merged)?)
            .into_iter()
            .partition(|difference| is_in_store(&difference.path));
        let snapshot = match merged_snapshot(&tree, &worktree, &in_tree)? {
            Ok(snapshot) => snapshot,
            Err(why) => return report(Status::NeedsHuman, why),
        };
        let time = self.effects().once("time", "merge", &(), |_, _| Ok(now_s()))?;
        let made = commit::commit_tree(
            repo,
            &merged,
            &[&head, &base],
            &format!("Merge branch '{}' into {}", build.base, build.branch),
            time,
        )?;

        // What the base brings was not written here. The checks run again, and the review stands.
        let reviewed = self
            .effects()
            .earned(&tree)?
            .ok()
            .and_then(|mut receipts| receipts.pop_if(|last| last.review.is_some()));
        self.tree = tree.stored(snapshot, Some(made.clone()))?;
        let terms = self.effects().required(&self.tree)?.review_terms;
        if let (Some(mut receipt), Ok(terms)) = (reviewed, terms) {
            let from = std::mem::replace(&mut receipt.subject.tree, self.tree.id()?.clone());
            receipt.review.iter_mut().for_each(|review| _ = review.carried_from.get_or_insert(from.clone()));
            receipt.claim = Claim::Reviewed(terms);
            receipt.file(repo)?;
        }
        if let Err(error) = self.move_spec_branch(Some(&head), &made) {
            self.tree = tree;
            return Err(error);
        }
        self.follow_outside_snapshot(&worktree, &in_store, &in_tree)?;
        BuildState::update(repo, &build.spec, |build| build.built_on = Some(base))?;
        report(Status::Pass, format!("merged `{}` in", build.base))
    }
}

impl Run {
    /// The fixed files that `spec new` wrote and nobody committed go along with a merge into this very checkout,
    /// which is then clean. Anywhere else they would be in the way of the user's `git pull` or `git switch`.
    fn bring_shared_files(&self, build: &BuildState, base: Option<&ObjectId>) -> Result<()> {
        let repo = &self.tree.repo;
        if branches::current(repo, &repo.git_dir)?.as_ref() != Some(&build.base) {
            return Ok(());
        }
        let paths = Store::shared_files().map(|(path, _)| path);
        let committed = base.map(|base| listing::tree(repo, base, &paths)).transpose()?.unwrap_or_default();
        let ignored = listing::ignored(repo, &paths)?;
        let (mut checkout, mut flow_dir) =
            (FlowDir::open(&repo.root)?, FlowDir::open(&self.worktree()?.root)?);
        for (path, text) in Store::shared_files() {
            let is_new = !ignored.contains(&path) && committed.iter().all(|entry| entry.path != path);
            let is_as_written = checkout.bytes(&path)?.as_deref() == Some(text.as_bytes());
            if is_new && is_as_written && flow_dir.bytes(&path)?.is_none() {
                flow_dir.put(&path, Some(text.as_bytes()))?;
            }
        }
        Ok(())
    }

    /// Brings to the worktree what the base changed and a snapshot doesn't hold: `.flow/` and submodule pointers.
    fn follow_outside_snapshot(
        &self,
        worktree: &Worktree,
        in_store: &[Difference],
        in_tree: &[Difference],
    ) -> Result<()> {
        let (mut flow_dir, objects) = (FlowDir::open(&worktree.root)?, &self.tree.snapshots.objects);
        let mut edited = Vec::new();
        for Difference { path, old, new } in in_store {
            let known =
                old.iter().chain(new).filter(|entry| entry.stat.is_file()).flat_map(|entry| &entry.blob);
            let known = known.map(|blob| objects.read(blob)).collect::<Result<Vec<_>>>()?;
            if flow_dir.bytes(path).is_ok_and(|now| now.is_some_and(|now| !known.contains(&now))) {
                edited.push(path.to_path());
            }
        }
        if let Some(moved) = worktree.set_aside(edited)? {
            (self.effects().ui.note)(&moved.to_string());
        }
        for gone in in_store.iter().filter(|difference| difference.new.is_none()) {
            flow_dir.put(&gone.path, None)?;
        }
        worktree.place(in_store.iter().flat_map(|it| &it.new).filter(|entry| !entry.stat.is_submodule()))?;
        for Difference { path, old, new } in in_tree {
            match new {
                Some(pointer) if pointer.stat.is_submodule() => worktree.point_submodule(pointer)?,
                _ if old.as_ref().is_some_and(|old| old.stat.is_submodule()) => {
                    worktree.unlink_submodule(path)?
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The snapshot of `tree` with the base's changes, each submodule's files at its new pointer among them. The inner
/// error is why it can't be made.
fn merged_snapshot(
    tree: &crate::view::Tree,
    worktree: &Worktree,
    changes: &[Difference],
) -> Result<std::result::Result<ObjectId, String>> {
    let is_changed =
        |path: &crate::repo::RepoPath| changes.binary_search_by(|change| change.path.cmp(path)).is_ok();
    let moved = changes.iter().flat_map(|change| &change.old).filter(|old| old.stat.is_submodule());
    let moved: Vec<_> = moved.map(|old| &old.path).collect();
    let mut files = tree.whole()?.to_vec();
    files.retain(|entry| {
        !is_changed(&entry.path) && !moved.iter().any(|submodule| entry.path.is_within(submodule))
    });
    for new in changes.iter().flat_map(|change| &change.new) {
        if !new.stat.is_submodule() {
            files.push(new.clone());
        } else if let Some(inner) = worktree.submodule_files(new)? {
            files.extend(inner);
        } else if !tree.whole()?.under(&new.path).is_empty() {
            let path = &new.path;
            return Ok(Err(format!(
                "the base moves the submodule `{path}`; run `git submodule update` in your checkout"
            )));
        }
    }
    Ok(Ok(tree.snapshots.of_stored(files, Vec::new())?.id))
}
