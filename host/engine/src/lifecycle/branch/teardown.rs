//! Removing a spec's worktree and branch. Whatever they hold that was not delivered is kept first: under a ref
//! where git can hold it, and otherwise in a folder.

use std::sync::Arc;

use crate::base::text::some_of;
use crate::base::{Error, Result, files, interrupt, now_s};
use crate::effects::{kept_ref, stop_dev};
use crate::repo::commit::{self, Draft};
use crate::repo::link::{self, Link};
use crate::repo::{
    Listing, ObjectId, Repo, RepoPath, SetAside, Snapshot, Snapshots, branches, history, listing, stranded,
    submodules,
};
use crate::store::{BuildState, FlowDir, SpecId, belongs_to};

/// Where the work in a removed worktree went.
#[derive(Default)]
pub struct Leftovers {
    pub refs: Vec<String>,
    pub set_aside: Vec<SetAside>,
    /// The folders that were not kept, since tools make them again.
    pub deleted: Vec<String>,
}

impl Leftovers {
    pub fn notes(&self) -> Vec<String> {
        let refs = self.refs.iter().map(|name| format!("work that was not merged is kept at {name}"));
        refs.chain(self.notes_on_files()).collect()
    }

    pub fn notes_on_files(&self) -> Vec<String> {
        let mut notes: Vec<_> = self.set_aside.iter().map(ToString::to_string).collect();
        if !self.deleted.is_empty() {
            notes.push(format!(
                "folders that tools make again go with the worktree: {}",
                some_of(&self.deleted)
            ));
        }
        notes
    }

    fn keep(
        &mut self,
        repo: &Repo,
        spec: &SpecId,
        work: &ObjectId,
        delivered: Option<&ObjectId>,
    ) -> Result<()> {
        if !delivered.is_some_and(|delivered| history::is_ancestor(repo, work, delivered).unwrap_or(false)) {
            let name = kept_ref(spec.as_str());
            commit::set_ref(repo, &name, work)?;
            self.refs.push(name);
        }
        Ok(())
    }
}

/// Removes the build's worktree and its branch. `delivered` is a commit whose history needs no keeping.
pub(super) fn remove_all(repo: &Repo, build: &BuildState, delivered: Option<&ObjectId>) -> Result<Leftovers> {
    let (snapshots, branch) = (Snapshots::new(repo), build.local_branch());
    let tip = branches::tip(repo, &branch)?;
    stop_dev(&snapshots, &build.spec)?;
    let leftovers = remove_worktree(&snapshots, build, delivered)?;
    if let Some(tip) = tip
        && branches::other_user(repo, &branch, &build.worktree)?.is_none()
        && branches::tip(repo, &branch)?.as_ref() == Some(&tip)
    {
        repo.git("update-ref").args(["-d", &format!("refs/heads/{branch}"), tip.as_str()]).bytes()?;
    }
    Ok(leftovers)
}

/// Removes the spec's own worktree, and keeps the branch's tip too unless `delivered` holds it.
pub(super) fn remove_worktree(
    snapshots: &Arc<Snapshots>,
    build: &BuildState,
    delivered: Option<&ObjectId>,
) -> Result<Leftovers> {
    let (repo, worktree) = (&snapshots.repo, build.open_worktree(snapshots));
    let mut work = branches::tip(repo, &build.local_branch())?;
    let mut leftovers = Leftovers::default();
    let is_ours =
        build.git_dir.as_ref().is_none_or(|git_dir| Link::between(&worktree.root, git_dir) != Link::Foreign);
    let saved =
        build.has_worktree().then(|| save(snapshots, build, &mut work, &mut leftovers).ok()).flatten();
    // A worktree that can't be read, whatever is wrong with it, must not keep the person from giving the spec up.
    if is_ours && saved.is_none() {
        interrupt::check()?;
        leftovers.set_aside.extend(worktree.set_all_aside()?);
    }
    if let Some(work) = &work {
        leftovers.keep(repo, &build.spec, work, delivered)?;
    }
    match saved.zip(build.git_dir.as_ref()) {
        _ if !is_ours => {}
        Some((snapshot, git_dir)) => worktree.recycle(git_dir, &snapshot)?,
        None => worktree.retire()?,
    }
    leftovers.refs.extend(unregister(repo, build, work.as_ref())?.refs);
    Ok(leftovers)
}

/// Has git forget the build's worktree. What only its git folder leads to, and `held` lacks, is kept.
pub(super) fn unregister(repo: &Repo, build: &BuildState, held: Option<&ObjectId>) -> Result<Leftovers> {
    let mut leftovers = Leftovers::default();
    // After a `git worktree prune`, git may have given that folder's name to another worktree.
    let Some(git_dir) =
        build.git_dir.as_ref().filter(|git_dir| link::is_registered(git_dir, &build.worktree))
    else {
        return Ok(leftovers);
    };
    // A git folder that can't be read has nothing to give.
    for commit in stranded::commits(repo, git_dir, &build.local_branch(), held).unwrap_or_default() {
        leftovers.keep(repo, &build.spec, &commit, held)?;
    }
    interrupt::check()?;
    let _turn = repo.take_turn()?;
    files::remove_tree(git_dir).map(|()| leftovers)
}

/// Commits what is uncommitted on top of `work`, and sets aside what that commit can't hold. Gives the worktree's files.
fn save(
    snapshots: &Arc<Snapshots>,
    build: &BuildState,
    work: &mut Option<ObjectId>,
    leftovers: &mut Leftovers,
) -> Result<Snapshot> {
    let worktree = build.open_worktree(snapshots);
    let snapshot = worktree.observe()?.snapshot;
    let mut flow_dir = FlowDir::open(&worktree.root)?;
    let mut store: Vec<_> =
        flow_dir.files_of(&build.spec)?.into_iter().map(|(path, bytes)| (path, Some(bytes))).collect();
    let git_dir = build.git_dir.as_ref().filter(|git_dir| link::is_registered(git_dir, &worktree.root));
    let git_dir = git_dir.ok_or_else(|| Error::failed("git has forgotten the worktree"))?;
    for path in listing::modified_or_new(&worktree.root, git_dir, &RepoPath::root().join(".flow"))? {
        if !belongs_to(&path, &build.spec) {
            store.extend(flow_dir.bytes(&path)?.map(|bytes| (path, Some(bytes))));
        }
    }
    let (message, time) = ("Keep what was not committed", now_s());
    let draft =
        Draft { parent: work.as_ref(), snapshot: &snapshot, since: None, store: &store, message, time };
    *work = snapshots.commit_to_keep(&draft)?.or(work.take());
    let mut held = snapshot.files.to_vec();
    if let Some(work) = work {
        leftovers.set_aside.extend(worktree.set_submodule_work_aside(work, &snapshot)?);
        held.extend(listing::tree(&snapshots.repo, work, &[RepoPath::root().join(".flow")])?);
    }
    held.sort_by(|one, other| one.path.cmp(&other.path));
    let unlisted = worktree.unlisted(&Listing::from(held));
    leftovers.set_aside.extend(worktree.set_aside(unlisted.worth_keeping)?);
    leftovers.deleted = unlisted.rebuilt.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    Ok(snapshot)
}

/// Whether the branch or the worktree has anything, outside the store, that `delivered` lacks.
pub fn has_undelivered_code(repo: &Repo, build: &BuildState, delivered: &ObjectId) -> Result<bool> {
    let snapshots = Snapshots::new(repo);
    let Some(tip) = branches::tip(repo, &build.local_branch())? else { return Ok(false) };
    if !history::is_ancestor(repo, &tip, delivered)? {
        return Ok(true);
    }
    if !build.has_worktree() {
        return Ok(false);
    }
    let worktree = build.open_worktree(&snapshots);
    let snapshot = worktree.observe()?.snapshot;
    for pointer in submodules::pointers(repo, &tip)? {
        if worktree.edit_in_submodule(&pointer, &snapshot)?.is_some() {
            return Ok(true);
        }
    }
    Ok(!snapshots.is_committed(Some(&tip), &snapshot)?)
}
