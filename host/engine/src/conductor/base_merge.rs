//! Merging the base into a spec's branch.

use super::run::Run;
use super::step_key::StepKey;
use super::workspace::Workspace;
use super::{Editor, StepReport, spec_branch};
use crate::base::{Error, Result, now_s};
use crate::config::Proof;
use crate::effects::{Effects, Evidence, is_committed, refuse_dropped_commits};
use crate::evidence::Statement;
use crate::policy::Name;
use crate::repo::{
    Difference, Listing, MergedTree, ObjectId, RepoPath, StoredIn, Worktree, branches, commit, history,
    is_in_store, listing,
};
use crate::sandbox::Status;
use crate::store::FlowDir;
use crate::view::Tree;

/// Merges the base in before a route's first step, because what failed before may have been fixed there since.
/// A conflict is an error if a person does the editing. With an agent at work, it is left until the branch is merged.
pub(super) fn merge_before_route(run: &mut Run, edits_by: Editor) -> Result<()> {
    let (base, is_reviewed) = run.effects().log().once_as_step("base", "work", || {
        let tree = run.tree();
        let is_reviewed = tree.differences()?.iter().all(|difference| is_in_store(&difference.path));
        Ok((base_to_merge(run.effects(), tree, edits_by)?, is_reviewed))
    })?;
    let Some(base) = base else { return Ok(()) };
    run.once(StepKey::MergeBaseFirst, |run| {
        merge_in(run.workspace_mut(), &Proof::UpToDate.name(), Some(&base))
    })?;
    if is_reviewed {
        spec_branch::review_from_head(run.workspace_mut())
    } else {
        spec_branch::review_from(run.workspace_mut(), Some(base))
    }
}

/// Fetches the base, and gives its tip if that is new to a committed `tree` and merges cleanly.
fn base_to_merge(effects: &Effects, tree: &Tree, edits_by: Editor) -> Result<Option<ObjectId>> {
    let build = effects.build()?;
    let state = build.state()?;
    let (Some(base), Some(head)) = (build.forge().fetch(&state.base)?, tree.head()?) else { return Ok(None) };
    if history::is_ancestor(&tree.repo, &base, head)? {
        return Ok(None);
    }
    match branches::merged_tree(&tree.repo, head, &base)? {
        MergedTree::Clean(_) => Ok(is_committed(tree)?.then_some(base)),
        MergedTree::Conflict(_) if edits_by == Editor::Agent => Ok(None),
        MergedTree::Conflict(path) => {
            let name = &state.base;
            let remote = if build.forge().is_hosted() { "origin/" } else { "" };
            Err(Error::failed(format!(
                "`{path}` conflicts with `{name}`; run `git merge {remote}{name}` in {}, and commit",
                state.worktree.display()
            )))
        }
    }
}

/// Merges `base`, which has just been fetched, into the branch and its worktree. Gives the report of the step `step`.
pub(super) fn merge_in(
    workspace: &mut Workspace,
    step: &Name,
    base: Option<&ObjectId>,
) -> Result<StepReport> {
    let effects = workspace.effects().clone();
    let tree = workspace.tree().clone();
    let repo = &tree.repo;
    let build = effects.build()?;
    let state = build.state()?;
    let worktree = effects.worktrees().current()?;
    let report = |status, reason: String| Ok(StepReport::of_host(step.clone(), status, reason));
    let (Some(base), Some(head)) = (base, tree.head()?) else {
        return report(Status::Skipped, String::new());
    };
    if history::is_ancestor(repo, base, head)? {
        return report(Status::Skipped, String::new());
    }
    // This has to come first: once the base is merged in, nothing shows which commits it had dropped.
    refuse_dropped_commits(repo, build.forge(), &state, head)?;
    let merged = match branches::merged_tree(repo, head, base)? {
        MergedTree::Clean(merged) => merged,
        MergedTree::Conflict(path) => {
            return report(Status::Fail, format!("`{path}` conflicts with `{}`", state.base));
        }
    };

    let files = |id: &ObjectId| listing::tree_with_submodules(repo, id, &[]).map(Listing::from);
    let (in_store, in_tree): (Vec<_>, Vec<_>) = files(head)?
        .differences(&files(&merged)?)
        .into_iter()
        .partition(|difference| is_in_store(&difference.path));
    let snapshot = match merged_snapshot(&tree, &worktree, &in_tree, &files(&merged)?)? {
        MergedSnapshot::Made(snapshot) => snapshot,
        MergedSnapshot::LacksSubmodule(path) => {
            let why =
                format!("the base moves the submodule `{path}`; run `git submodule update` in your checkout");
            return report(Status::NeedsHuman, why);
        }
    };
    let time = effects.log().once("time", "merge", &(), |_| Ok(now_s()))?;
    let message = format!("Merge branch '{}' into {}", state.base, state.branch);
    let made = commit::commit_tree(repo, &merged, &[head, base], &message, time)?;

    let after = tree.stored(snapshot.clone(), Some(made.clone()))?;
    carry_review_over(&effects, &tree, &after)?;
    spec_branch::move_branch(&effects, &after, Some(head), &made)?;
    workspace.move_to(snapshot, Some(made))?;
    update_store_files(&effects, &tree, &worktree, &in_store)?;
    update_submodules(&worktree, &in_tree)?;
    build.update_state(|state| state.built_on = Some(base.clone()))?;
    report(Status::Pass, format!("merged `{}` in", state.base))
}

/// Files the review of `before` for `after` too. What the base brings was not written on this branch, so the checks
/// have to run again, but the review stands.
fn carry_review_over(effects: &Effects, before: &Tree, after: &Tree) -> Result<()> {
    let build = effects.build()?;
    let Evidence::Complete(mut receipts) = build.evidence(before)? else { return Ok(()) };
    let Some(mut receipt) = receipts.pop() else { return Ok(()) };
    let (Some(review), Ok(terms)) = (&mut receipt.review, build.required_evidence(after)?.review_terms)
    else {
        return Ok(());
    };
    review.carried_from.get_or_insert(before.id()?.clone());
    receipt.subject.tree = after.id()?.clone();
    receipt.claim = Statement::Reviewed(terms);
    receipt.file(effects.repo())
}

/// Makes the base's changes to `.flow/` in the worktree, since no snapshot holds that folder. A file that someone has
/// edited there is set aside first.
fn update_store_files(
    effects: &Effects,
    tree: &Tree,
    worktree: &Worktree,
    changes: &[Difference],
) -> Result<()> {
    let mut flow_dir = FlowDir::open(&worktree.root)?;
    let mut edited = Vec::new();
    for Difference { path, old, new } in changes {
        let known = old.iter().chain(new).filter(|entry| entry.stat.is_file()).flat_map(|entry| &entry.blob);
        let known = known.map(|blob| tree.snapshots.objects.read(blob)).collect::<Result<Vec<_>>>()?;
        if flow_dir.bytes(path).is_ok_and(|now| now.is_some_and(|now| !known.contains(&now))) {
            edited.push(path.to_path());
        }
    }
    if let Some(moved) = worktree.set_aside(edited)? {
        (effects.ui().note)(&moved.to_string());
    }
    for gone in changes.iter().filter(|change| change.new.is_none()) {
        flow_dir.put(&gone.path, None)?;
    }
    worktree.place(changes.iter().flat_map(|change| &change.new).filter(|entry| !entry.stat.is_submodule()))
}

/// Makes the base's changes to submodule pointers in the worktree, since no snapshot holds those.
fn update_submodules(worktree: &Worktree, changes: &[Difference]) -> Result<()> {
    for Difference { path, old, new } in changes {
        match (old, new) {
            (_, Some(pointer)) if pointer.stat.is_submodule() => worktree.point_submodule(pointer)?,
            (Some(pointer), _) if pointer.stat.is_submodule() => worktree.unlink_submodule(path)?,
            _ => {}
        }
    }
    Ok(())
}

enum MergedSnapshot {
    Made(ObjectId),
    /// The base points this submodule to a commit that this machine doesn't have.
    LacksSubmodule(RepoPath),
}

/// The snapshot of `tree` with the base's `changes`, and with each submodule's files as of its new pointer.
/// `merged` is the result of the merge, as git holds it.
fn merged_snapshot(
    tree: &Tree,
    worktree: &Worktree,
    changes: &[Difference],
    merged: &Listing,
) -> Result<MergedSnapshot> {
    let is_changed = |path: &RepoPath| changes.binary_search_by(|change| change.path.cmp(path)).is_ok();
    let moved = changes.iter().flat_map(|change| &change.old).filter(|old| old.stat.is_submodule());
    let moved: Vec<_> = moved.map(|old| &old.path).collect();
    let mut files = tree.whole()?.to_vec();
    files.retain(|entry| {
        !is_changed(&entry.path) && !moved.iter().any(|submodule| entry.path.is_within(submodule))
    });
    let stored = changes.iter().filter_map(|change| change.new.clone()).collect();
    for new in tree.snapshots.checked_out(stored, StoredIn::Tree(merged))? {
        if !new.stat.is_submodule() {
            files.push(new);
        } else if let Some(inner) = worktree.submodule_files(&new)? {
            files.extend(inner);
        } else if !tree.whole()?.under(&new.path).is_empty() {
            return Ok(MergedSnapshot::LacksSubmodule(new.path.clone()));
        }
    }
    Ok(MergedSnapshot::Made(tree.snapshots.of_stored(files, Vec::new())?.id))
}
