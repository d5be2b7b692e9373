//! A flight's two ends: the branch and the worktree that a spec gets, and clearing them away.

use super::teardown::{self, Leftovers, kept_name, put_copy};
use super::{Pilot, Position};
use crate::base::text::is_same_text;
use crate::base::{Error, Result, now_s};
use crate::effects::worktree_names;
use crate::forge::{self, PullRequest};
use crate::gate::Ledger;
use crate::journal::runs;
use crate::repo::commit::{self, Draft};
use crate::repo::{Listing, ObjectId, Repo, RepoPath, Snapshots, Worktree, branches, history, listing};
use crate::store::{BuildState, FlowDir, Spec, SpecId, Store, belongs_to};

type Files = Vec<(RepoPath, Option<Vec<u8>>)>;

impl Pilot {
    /// Each part looks before it acts, so a take-off that was cut off is finished by the next.
    pub(super) fn take_off(&self, spec: &Spec) -> Result<()> {
        let (repo, snapshots) = (&self.repo, Snapshots::new(&self.repo));
        if let Some(build) = spec.open_build().filter(|build| build.git_dir.is_some()) {
            return self.check_out(build.clone(), &snapshots);
        }
        let (branch, base_name) = (spec.branch(), self.forge.default_branch()?);
        branches::check_name(&branch)
            .map_err(|error| error.hint(format!("correct `branch_name` in {}", spec.path)))?;
        let root = Worktree::at_unclaimed(&snapshots, &worktree_names(&spec.id).0)?.root;
        if let Some(holder) =
            branches::other_user(repo, &branch, &root)?.or((branch == base_name).then(|| repo.root.clone()))
        {
            return Err(Error::needs_person(format!(
                "{} is to be built on `{branch}`, which is in use at {}",
                spec.id,
                holder.display()
            ))
            .hint(format!("switch to another branch there, or change `branch_name` in {}", spec.path)));
        }
        self.store.body(spec)?;

        let base = self.forge.fetch(&base_name)?;
        if base.is_none() && history::head(repo)?.is_some() {
            return Err(Error::needs_person(format!("there is no branch `{base_name}` to build on"))
                .hint("push or create it, or set `base` under [forge]"));
        }
        if let Some(current) = branches::current(repo, &repo.git_dir)?.filter(|current| *current != base_name)
        {
            self.note(&format!(
                "{} is built on `{base_name}` and merged into it, not into `{current}`; `base` under [forge] chooses that",
                spec.id
            ));
        }
        let local = branches::tip(repo, &branch)?;
        let existing = local.clone().map_or_else(|| self.forge.fetch(&branch), |tip| Ok(Some(tip)))?;
        let has_own_work = |tip: &ObjectId| {
            !base.as_ref().is_some_and(|base| history::is_ancestor(repo, tip, base).unwrap_or(false))
        };
        let adopted = self.furthest(existing)?.filter(has_own_work);
        let parent = adopted.clone().or(base.clone());

        let files = self.store.flow_dir(spec)?.files_of(&spec.id)?;
        let uncommitted = uncommitted(repo, &snapshots, &spec.id, &files)?;
        let stored =
            parent.as_ref().map(|parent| listing::tree(repo, parent, &[])).transpose()?.unwrap_or_default();
        // A checkout that is behind the base has an older spec, which must not undo anyone's edit.
        let is_behind = history::head(repo)?
            .zip(base.as_ref())
            .map_or(Ok(false), |(head, base)| history::is_ancestor(repo, &head, base))?;
        let lives_there =
            (adopted.is_some() || is_behind) && stored.iter().any(|entry| entry.path == spec.path);
        let moved = if lives_there {
            uncommitted.clone()
        } else {
            files
                .iter()
                .map(|(path, bytes)| (path.clone(), Some(bytes.clone())))
                .chain(uncommitted.clone())
                .collect()
        };
        let (snapshot, message) = (
            snapshots.of_stored(stored, Vec::new())?,
            format!("Start {}: {}", spec.id, spec.fields.title.replace('\n', " ")),
        );
        let draft = Draft {
            parent: parent.as_ref(),
            snapshot: &snapshot,
            since: None,
            store: &moved,
            message: &message,
            time: now_s(),
        };
        let first = snapshots
            .commit(&draft)?
            .or(parent)
            .ok_or_else(|| Error::failed("there is nothing to commit"))?;

        let fork = adopted
            .as_ref()
            .zip(base.as_ref())
            .map(|(tip, base)| history::fork_point(repo, tip, base))
            .transpose()?
            .flatten();
        let mut build = spec.build.clone().unwrap_or_else(|| {
            let mut build =
                BuildState::new(spec.id.clone(), branch, base_name, root, fork.unwrap_or(first.clone()));
            self.inherit(&mut build);
            build
        });
        build.has_baseline |= adopted.is_some() && spec.build.is_none();
        if adopted.is_none() {
            build.built_on = base;
        }
        put_copy(repo, &build, &files)?;
        build.save(repo)?;
        if let Some(local) =
            local.as_ref().filter(|local| !history::is_ancestor(repo, local, &first).unwrap_or(false))
        {
            let name = kept_name(&spec.id);
            commit::set_ref(repo, &name, local)?;
            self.note(&format!(
                "another worker has begun {}; what `{}` had here is kept at {name}",
                spec.id, build.branch
            ));
        }
        commit::move_branch(repo, &build.branch, local.as_ref(), &first)?;
        move_out_of_checkout(repo, &snapshots, &uncommitted)?;
        self.check_out(build, &snapshots)
    }

    /// A pull request that no spec of ours is behind gets a branch of our own, since the person may have its own checked out.
    pub(super) fn take_up(&self, pull: &PullRequest) -> Result<BuildState> {
        let id = SpecId::of_pull(pull.number);
        let snapshots = Snapshots::new(&self.repo);
        let build = match BuildState::load(&self.repo, &id)? {
            Some(build) if build.has_worktree() => return Ok(build),
            Some(build) => build,
            None => BuildState::new(
                id.clone(),
                pull.branch.clone(),
                pull.base.clone(),
                Worktree::at_unclaimed(&snapshots, &worktree_names(&id).0)?.root,
                pull.head.clone(),
            )
            .for_pull(pull.number),
        };
        self.forge.fetch_head(pull)?;
        if branches::tip(&self.repo, &build.local_branch())?.is_none() {
            commit::move_branch(&self.repo, &build.local_branch(), None, &pull.head)?;
        }
        self.check_out(build, &snapshots)?;
        BuildState::load(&self.repo, &id)?.ok_or_else(|| Error::failed(format!("{id} has vanished")))
    }

    /// Refuses an edit to the checkout's idle copy of the spec. Puts the spec back in a worktree that has
    /// lost it, as to a `git reset`, and says whether it had to.
    pub(super) fn reclaim_spec(&self, spec: &Spec, build: &BuildState) -> Result<bool> {
        let (repo, snapshots) = (&self.repo, Snapshots::new(&self.repo));
        let committed = committed_store(repo)?;
        for (path, bytes) in FlowDir::open(&repo.root)?.files_of(&spec.id)? {
            let original = committed
                .find(&path)
                .and_then(|entry| entry.blob.as_ref())
                .map(|blob| snapshots.objects.read(blob));
            if original.transpose()?.is_none_or(|original| !is_same_text(&original, &bytes)) {
                return Err(Error::needs_person(format!(
                    "`{path}` was edited in the checkout, where the build of {} doesn't read it",
                    spec.id
                ))
                .hint(format!(
                    "make that edit in {}, and undo it here",
                    build.worktree.join(path.to_path()).display()
                )));
            }
        }
        let mut flow_dir = self.store.flow_dir(spec)?;
        let is_lost = flow_dir.root != build.worktree;
        if is_lost {
            let mut worktree = FlowDir::open(&build.worktree)?;
            flow_dir
                .files_of(&spec.id)?
                .iter()
                .try_for_each(|(path, bytes)| worktree.put(path, Some(bytes)))?;
        }
        Ok(is_lost)
    }

    /// Brings in commits that someone added to the pull request, and says whether there were any.
    pub(super) fn follow(&self, build: &BuildState, pull: &PullRequest) -> Result<bool> {
        let (repo, branch) = (&self.repo, build.local_branch());
        let tip = history::commit(repo, &format!("refs/heads/{branch}"))?;
        if tip == pull.head {
            return Ok(false);
        }
        self.forge.fetch_head(pull)?;
        if history::is_ancestor(repo, &pull.head, &tip)? {
            return Ok(false);
        }
        let snapshots = Snapshots::new(repo);
        if build.has_spec && !history::is_ancestor(repo, &tip, &pull.head)? {
            return Err(Error::needs_person(format!(
                "the head of {} moved to {}, which doesn't hold our commits",
                pull.url,
                pull.head.short()
            ))
            .hint(format!(
                "bring the two together in {}; stagekeep never forces a push",
                build.worktree.display()
            )));
        }
        self.note_all(teardown::remove_worktree(&snapshots, build, Some(&pull.head))?.notes());
        commit::move_branch(repo, &branch, Some(&tip), &pull.head)?;
        self.check_out(build.clone(), &snapshots).map(|()| true)
    }

    pub(super) fn fork_point(&self, build: &BuildState) -> Result<Option<ObjectId>> {
        crate::effects::fork_point_of(&self.repo, &*self.forge, build)
    }

    pub(super) fn arrive_if_merged(&self, Position { spec, pull, .. }: &Position) -> Result<()> {
        match (spec.open_build(), pull) {
            (Some(build), Some(pull)) if pull.merge_commit.is_some() => self.arrive(build, pull),
            _ => Ok(()),
        }
    }

    /// The flight's record stays until the checkout has the merge, so that the spec is not built again meanwhile.
    pub(super) fn arrive(&self, build: &BuildState, pull: &PullRequest) -> Result<()> {
        let repo = &self.repo;
        if build.has_spec && build.has_worktree() {
            put_copy(repo, build, &FlowDir::open(&build.worktree)?.files_of(&build.spec)?)?;
        }
        self.note_all(teardown::remove_all(repo, build, Some(&pull.head))?.notes());
        BuildState { merged: pull.merge_commit.clone(), ..build.clone() }.save(repo)?;
        match self.store.spec(&build.spec)?.filter(|spec| spec.build.is_some()) {
            Some(spec) => self.store.set(&spec, serde_json::json!({"status": "done"})),
            None => build.forget(repo),
        }
    }
}

/// Ends a flight, and puts the spec back in the checkout as it was. Gives where the work went.
pub fn abort(repo: &Repo, id: &SpecId) -> Result<Leftovers> {
    if BuildState::load(repo, id)?.is_none_or(|build| build.merged.is_some()) {
        let _lease = BuildState::lease(repo, id)?;
        return Ledger::archive(repo, id)?
            .map(|_| Leftovers::default())
            .ok_or_else(|| Error::input(format!("{id} is not being built")));
    }
    let from_runs = cancel_runs(repo, id)?;
    let _lease = BuildState::lease(repo, id)?
        .ok_or_else(|| Error::needs_person(format!("{id} is held by a live run; try again")))?;
    // The run that was stopped may have changed it.
    let build = BuildState::load(repo, id)?.filter(|build| build.merged.is_none());
    let mut leftovers =
        give_up(repo, &build.ok_or_else(|| Error::input(format!("{id} has just been merged")))?)?;
    leftovers.refs.extend(from_runs);
    Ledger::archive(repo, id)?;
    // Or the next unattended run would start it again.
    let store = Store::new(repo);
    store.spec(id)?.map_or(Ok(()), |spec| store.set(&spec, serde_json::json!({"ready": false})))?;
    Ok(leftovers)
}

/// Gives where their work is kept.
pub(super) fn cancel_runs(repo: &Repo, spec: &SpecId) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    for run in runs::unfinished(repo)?.into_iter().filter(|run| run.builds(spec.as_str())) {
        kept.extend(crate::conductor::cancel(repo, &run.id, super::editor_of(repo, &run.id))?);
    }
    Ok(kept)
}

/// The caller holds the spec's lease.
pub(super) fn give_up(repo: &Repo, build: &BuildState) -> Result<Leftovers> {
    let snapshots = Snapshots::new(repo);
    let local = forge::local(repo, &Default::default());
    local.find(&build.branch)?.filter(PullRequest::is_open).map_or(Ok(()), |pull| local.close(&pull))?;

    let mut checkout = FlowDir::open(&repo.root)?;
    let edited_since = uncommitted(repo, &snapshots, &build.spec, &checkout.files_of(&build.spec)?)?;
    let before = FlowDir::open(&build.copy(repo))?.files_of(&build.spec)?;
    for (path, bytes) in uncommitted(repo, &snapshots, &build.spec, &before)? {
        if edited_since.iter().all(|(edited, _)| *edited != path) {
            checkout.put(&path, bytes.as_deref())?;
        }
    }
    let kept = teardown::remove_all(repo, build, None)?;
    build.forget(repo)?;
    Ok(kept)
}

/// Where `files` differ from the spec's files in the checkout's last commit.
fn uncommitted(
    repo: &Repo,
    snapshots: &Snapshots,
    spec: &SpecId,
    files: &[(RepoPath, Vec<u8>)],
) -> Result<Files> {
    let committed = committed_store(repo)?.filtered(|entry| belongs_to(&entry.path, spec));
    let mut changed: Files = committed
        .iter()
        .filter(|entry| files.iter().all(|(path, _)| *path != entry.path))
        .map(|entry| (entry.path.clone(), None))
        .collect();
    for (path, bytes) in files {
        if committed.find(path).and_then(|entry| entry.blob.as_ref())
            != Some(&snapshots.objects.blob(bytes.clone())?.id)
        {
            changed.push((path.clone(), Some(bytes.clone())));
        }
    }
    Ok(changed)
}

fn committed_store(repo: &Repo) -> Result<Listing> {
    Ok(history::head(repo)?
        .map(|head| listing::tree(repo, &head, &[RepoPath::root().join(".flow")]))
        .transpose()?
        .unwrap_or_default()
        .into())
}

/// They are on the branch now. Left here, they would be in the way of the `git pull` that brings them back.
fn move_out_of_checkout(repo: &Repo, snapshots: &Snapshots, moved: &Files) -> Result<()> {
    let (mut checkout, committed) = (FlowDir::open(&repo.root)?, committed_store(repo)?);
    for (path, bytes) in moved {
        if checkout.bytes(path)? == *bytes {
            let original = committed
                .find(path)
                .and_then(|entry| entry.blob.as_ref())
                .map(|blob| snapshots.objects.read(blob));
            checkout.put(path, original.transpose()?.as_deref())?;
        }
    }
    let staged = listing::staged_since(repo, history::head(repo)?.as_ref())?;
    let staged: Vec<_> =
        moved.iter().map(|(path, _)| path.clone()).filter(|path| staged.contains(path)).collect();
    if staged.is_empty() {
        Ok(())
    } else {
        repo.git("reset").args(["--quiet"]).within(&staged).bytes().map(drop)
    }
}
