//! A run on a spec's branch: how it takes up the spec's worktree, keeps that and the branch in step with its
//! snapshots, and hands the worktree back.

use serde_json::json;

use super::interpreter::run_route;
use super::run::Run;
use super::workspace::Workspace;
use super::{Editor, Milestone, SpecBranch, base_merge};
use crate::base::{Error, Result};
use crate::config::{Role, Route, Variables};
use crate::effects::{Effects, changed_by_hand, is_committed};
use crate::evidence::{Receipt, Statement};
use crate::repo::listing::{self, Entry};
use crate::repo::{
    Listing, ObjectId, RepoPath, Worktree, WorktreeContents, branches, commit, history, submodules,
};
use crate::sandbox::{Outcome, Status};
use crate::store::{FlowDir, Reviewed, Store, belongs_to};
use crate::view::Tree;

/// The claim of the receipt for [`Milestone::QaPassed`]. Receipts are filed under these words, so they can't change.
pub const QA_CLAIM: &str = "the qa route passed";

/// Paths in `.flow/`, each with its bytes, or with `None` if it is to be removed.
type StoreFiles = Vec<(RepoPath, Option<Vec<u8>>)>;

/// Runs `route` on what the spec's worktree holds now.
pub(super) fn run(
    run: &mut Run,
    route: &Route,
    variables: Variables,
    target: &SpecBranch,
) -> Result<Outcome> {
    run.make_durable()?;
    let branch = run.effects().build()?.state()?.local_branch();
    let (id, head) = snapshot_worktree(run.effects(), &branch)?;
    let workspace = run.workspace_mut();
    workspace.move_to(id, Some(head))?;
    workspace.measure_from(Some(target.review_base.clone()))?;
    workspace.commit_to(Some(branch));

    if target.merges_base_first {
        base_merge::merge_before_route(run, target.edits_by)?;
    }
    let outcome = run_route(run, route, variables)?;
    if outcome.status.is_ok()
        && let Some(milestone) = target.records
    {
        record_milestone(run, milestone)?;
    }
    Ok(outcome)
}

/// Journals the snapshot and the commit that the run starts from. Between runs the worktree is the person's, so
/// whatever it holds counts.
fn snapshot_worktree(effects: &Effects, branch: &str) -> Result<(ObjectId, ObjectId)> {
    let repo = effects.repo();
    let worktree = effects.worktrees().current()?;
    effects.log().once_as_step("snapshot", "worktree", || {
        let head = history::commit(repo, &format!("refs/heads/{branch}"))?;
        worktree.track(&listing::tree(repo, &head, &[])?)?;
        let pointers = submodules::pointers(repo, &head)?;
        worktree.track_submodules(&pointers)?;
        let found = worktree.observe()?;
        require_committable(&worktree, &found, &pointers)?;
        effects.log().keep_from_gc(&found.snapshot.id, None)?;
        effects.save_position(&found.snapshot.id, Some(&head), true)?;
        worktree.expect(&found.snapshot.id)?;
        Ok((found.snapshot.id, head))
    })
}

/// Records `milestone` if the stage in its role passed, the last time that it ran.
fn record_milestone(run: &Run, milestone: Milestone) -> Result<()> {
    let stage = run.config().stage_for(match milestone {
        Milestone::PlanApproved => Role::PlanReviewer,
        Milestone::QaPassed => Role::Qa,
    });
    let last = run.reports().iter().rfind(|report| report.stage == stage && report.is_stage());
    if last.is_none_or(|report| report.status != Status::Pass) {
        return Ok(());
    }
    let effects = run.effects();
    match (milestone, effects.spec()?) {
        (Milestone::PlanApproved, Some(spec)) => {
            Store::new(effects.repo()).set(&spec, json!({"plan_review_status": "ship"}))
        }
        (Milestone::PlanApproved, None) => Ok(()),
        (Milestone::QaPassed, _) => {
            Receipt::new(effects.subject(run.tree())?, Statement::Holds(QA_CLAIM.into())).file(effects.repo())
        }
    }
}

/// At the end of a run, makes the spec's worktree hold the tree that the last finished step left. If a person has
/// been at work there, the worktree stays as it is, and the run's uncommitted work is kept under a ref.
pub(super) fn reset_worktree(workspace: &Workspace, edits_by: Editor) -> Result<()> {
    if !workspace.is_on_snapshots() {
        return Ok(());
    }
    let effects = workspace.effects();
    let tree = workspace.tree();
    // A worktree that a person has taken off its branch can't be opened. The next run tells them so.
    let worktree = effects.worktrees().current().ok();
    let tip = branches::tip(effects.repo(), &effects.build()?.state()?.local_branch())?;
    if let Some(worktree) = &worktree {
        let is_the_persons = tip.as_ref() != tree.head()?
            || (edits_by == Editor::Person && worktree.is_unexpected(&worktree.observe()?.snapshot));
        if !is_the_persons && effects.worktrees().restore_unless_edited(worktree, tree)? {
            return effects.worktrees().restore_store(worktree).map(drop);
        }
    }
    let has_the_work = worktree.and_then(|worktree| worktree.expected()).as_ref() == Some(tree.id()?);
    if !has_the_work && !is_committed(tree)? {
        let why = "The worktree was in someone else's hands.";
        let name = effects.worktrees().keep(tree.head()?, tree.snapshot()?, why)?;
        (effects.ui().note)(&format!("unfinished work is kept at {name}"));
    }
    Ok(())
}

/// The files in `.flow/` that go into a commit on the spec's branch: the spec's own, as its worktree has them, and
/// the store's fixed files that were brought there for a local merge.
pub(super) fn store_files(workspace: &Workspace) -> Result<StoreFiles> {
    let effects = workspace.effects();
    let (true, Some(head)) = (workspace.is_on_spec_branch(), workspace.tree().head()?) else {
        return Ok(Vec::new());
    };
    let build = effects.build()?;
    let committed = Listing::from(listing::tree(effects.repo(), head, &[RepoPath::root().join(".flow")])?);
    let mut flow_dir = FlowDir::open(&effects.worktrees().current()?.root)?;
    let mut files: StoreFiles = committed
        .iter()
        .filter(|entry| belongs_to(&entry.path, build.id()))
        .map(|entry| (entry.path.clone(), None))
        .collect();
    files.extend(flow_dir.files_of(build.id())?.into_iter().map(|(path, bytes)| (path, Some(bytes))));
    for (path, text) in Store::shared_files() {
        let is_brought =
            committed.find(&path).is_none() && flow_dir.bytes(&path)?.as_deref() == Some(text.as_bytes());
        if is_brought && !build.forge().is_hosted() {
            files.push((path, Some(text.into())));
        }
    }
    Ok(files)
}

/// Moves the spec's branch and its index from the commit `from` to `to`, and makes its worktree hold `tree`. An error
/// if a person has committed or edited there.
pub(super) fn move_branch(
    effects: &Effects,
    tree: &Tree,
    from: Option<&ObjectId>,
    to: &ObjectId,
) -> Result<()> {
    let state = effects.build()?.state()?;
    let tip = branches::tip(effects.repo(), &state.local_branch())?;
    if tip.as_ref() != from && tip.as_ref() != Some(to) {
        return Err(changed_by_hand(&effects.worktrees().current()?));
    }
    // The files go first. If a crash left them behind the branch, they would read as undoing its last commit.
    effects.worktrees().holding(tree)?;
    effects.save_position(tree.id()?, Some(to), true)?;
    commit::move_branch(effects.repo(), &state.local_branch(), tip.as_ref(), to)?;
    if let Some(git_dir) = &state.git_dir {
        branches::reset_index(&state.worktree, git_dir, to)?;
    }
    Ok(())
}

/// Makes the run's commit the one from which the next review starts.
pub(super) fn review_from_head(workspace: &mut Workspace) -> Result<()> {
    let head = workspace.tree().head()?.cloned();
    review_from(workspace, head)
}

/// Makes `commit` the one from which the next review starts, in this run and in later ones. If it has passed a
/// review, the terms of that are saved with it.
pub(super) fn review_from(workspace: &mut Workspace, commit: Option<ObjectId>) -> Result<()> {
    workspace.measure_from(commit.clone())?;
    let Some(commit) = commit else { return Ok(()) };
    let effects = workspace.effects();
    let tree = workspace.tree();
    let required = effects.build()?.required_evidence(tree)?;
    let subject = effects.subject(tree)?;
    let review = required.review(effects.repo(), &subject).and_then(|receipt| receipt.review);
    let reviewed = match (review, required.review_terms) {
        (Some(review), Ok(terms)) if tree.head()? == Some(&commit) && is_committed(tree)? => {
            Some(Reviewed { terms, spec: subject.spec, unseen: review.unseen })
        }
        _ => None,
    };
    effects.build()?.update_state(|state| {
        state.checkpoint = commit;
        state.reviewed = reviewed;
    })
}

/// Refuses a worktree with something in it that would count for the checks and be left out of the commit.
fn require_committable(worktree: &Worktree, found: &WorktreeContents, pointers: &[Entry]) -> Result<()> {
    let place = worktree.root.display();
    if let Some(nested) = found.nested.first() {
        return Err(Error::needs_person(format!(
            "`{nested}` in {place} is another repository; move it away"
        )));
    }
    if let Some(Entry { path, .. }) = found.unread.first() {
        let most = bytesize::ByteSize(WorktreeContents::MAX_FILE_BYTES);
        return Err(Error::needs_person(format!("`{path}` in {place} is over the limit of {most}"))
            .hint("move it away, or have git ignore it"));
    }
    for pointer in pointers {
        if let Some(path) = worktree.edit_in_submodule(pointer, &found.snapshot)? {
            let submodule = &pointer.path;
            return Err(Error::needs_person(format!(
                "`{path}` in {place} is not as in the commit that the submodule `{submodule}` points to, and a merge carries only that pointer"
            ))
            .hint(format!("commit and push the edit in `{submodule}`, then commit the new pointer"))
            .hint("or undo it, as with `git submodule update --force`"));
        }
    }
    Ok(())
}
