//! A flight's two ends: the branch and the worktree that a spec gets, and clearing them away.

use std::sync::Arc;

use super::{Pilot, Position};
use crate::base::{Error, Result, files, now_s};
use crate::effects::{stop_dev, worktree_names};
use crate::forge::{self, PullRequest};
use crate::gate::Ledger;
use crate::journal::{RunId, runs};
use crate::repo::commit::{self, Draft};
use crate::repo::{Listing, ObjectId, Repo, RepoPath, Snapshots, Worktree, branches, history, listing};
use crate::store::{Flight, Shelf, Spec, SpecId, Store, belongs_to, in_store};

type Files = Vec<(RepoPath, Option<Vec<u8>>)>;

impl Pilot {
    pub(super) fn worktree(&self, snapshots: &Arc<Snapshots>, id: &SpecId) -> Result<Worktree> {
        Worktree::at(snapshots, &worktree_names(id).0)
    }

    /// Each part looks before it acts, so a take-off that was cut off is finished by the next.
    pub(super) fn take_off(&self, spec: &Spec) -> Result<()> {
        let (repo, snapshots) = (&self.repo, Snapshots::new(&self.repo));
        if let Some(flight) = spec.in_flight().filter(|flight| flight.git_dir.is_some()) {
            return self.check_out(flight.clone(), &snapshots);
        }
        let (branch, base_name) = (spec.branch(), self.forge.default_branch()?);
        branches::check_name(&branch)
            .map_err(|error| error.hint(format!("correct `branch_name` in {}", spec.path)))?;
        let root = self.worktree(&snapshots, &spec.id)?.root;
        if let Some(holder) = branches::checkout_of(repo, &branch)?
            .filter(|holder| *holder != root)
            .or((branch == base_name).then(|| repo.root.clone()))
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
        let local = branches::tip(repo, &branch)?;
        let existing = local.clone().map_or_else(|| self.forge.fetch(&branch), |tip| Ok(Some(tip)))?;
        let has_own_work = |tip: &ObjectId| {
            !base.as_ref().is_some_and(|base| history::is_ancestor(repo, tip, base).unwrap_or(false))
        };
        let adopted = self.furthest(existing)?.filter(has_own_work);
        let parent = adopted.clone().or(base.clone());

        let files = self.store.shelf(spec)?.files_of(&spec.id)?;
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
        let mut flight = spec.flight.clone().unwrap_or_else(|| {
            let mut flight =
                Flight::new(spec.id.clone(), branch, base_name, root, fork.unwrap_or(first.clone()));
            self.inherit(&mut flight);
            flight
        });
        flight.has_baseline |= adopted.is_some() && spec.flight.is_none();
        put_copy(repo, &flight, &files)?;
        flight.save(repo)?;
        if let Some(local) =
            local.as_ref().filter(|local| !history::is_ancestor(repo, local, &first).unwrap_or(false))
        {
            let name = kept_name(&spec.id);
            commit::set_ref(repo, &name, local)?;
            self.note(&format!(
                "another worker has begun {}; what `{}` had here is kept at {name}",
                spec.id, flight.branch
            ));
        }
        commit::move_branch(repo, &flight.branch, local.as_ref(), &first)?;
        move_out_of_checkout(repo, &snapshots, &uncommitted)?;
        self.check_out(flight, &snapshots)
    }

    /// A pull request that no spec of ours is behind gets a branch of our own, since the person may have its own checked out.
    pub(super) fn take_up(&self, pull: &PullRequest) -> Result<Flight> {
        let id = SpecId::of_pull(pull.number);
        let snapshots = Snapshots::new(&self.repo);
        let flight = match Flight::load(&self.repo, &id)? {
            Some(flight) if flight.has_worktree() => return Ok(flight),
            Some(flight) => flight,
            None => Flight::new(
                id.clone(),
                pull.branch.clone(),
                pull.base.clone(),
                self.worktree(&snapshots, &id)?.root,
                pull.head.clone(),
            )
            .for_pull(pull.number),
        };
        self.forge.fetch_head(pull)?;
        if branches::tip(&self.repo, &flight.local_branch())?.is_none() {
            commit::move_branch(&self.repo, &flight.local_branch(), None, &pull.head)?;
        }
        self.check_out(flight, &snapshots)?;
        Flight::load(&self.repo, &id)?.ok_or_else(|| Error::failed(format!("{id} has vanished")))
    }

    fn check_out(&self, mut flight: Flight, snapshots: &Arc<Snapshots>) -> Result<()> {
        let (repo, worktree) = (&self.repo, self.worktree(snapshots, &flight.spec)?);
        let head = history::commit(repo, &format!("refs/heads/{}", flight.local_branch()))?;
        let files = Listing::from(listing::tree_with_submodules(repo, &head, &[])?);
        // Filters run on the host, so only under the attributes that the user's own checkout has.
        let attributes = |files: &[listing::Entry]| {
            files.iter().filter(|entry| entry.path.name() == ".gitattributes").cloned().collect::<Vec<_>>()
        };
        let own =
            history::head(repo)?.map(|head| listing::tree(repo, &head, &[])).transpose()?.unwrap_or_default();
        worktree.root.parent().map_or(Ok(()), files::remove_tree)?;
        files::create_private_dir(&worktree.private)?;
        let git_dir = branches::add_worktree(
            repo,
            &worktree.root,
            &flight.local_branch(),
            attributes(&files) == attributes(&own),
        )?;
        for entry in files.iter().filter(|entry| entry.stat.is_submodule()) {
            entry.blob.iter().try_for_each(|commit| worktree.fill_submodule(&entry.path, commit))?;
        }
        (flight.worktree, flight.git_dir) = (worktree.root, Some(git_dir));
        flight.save(repo)
    }

    /// Refuses an edit to the checkout's idle copy of the spec. Puts the spec back in a worktree that has
    /// lost it, as to a `git reset`, and says whether it had to.
    pub(super) fn reclaim_spec(&self, spec: &Spec, flight: &Flight) -> Result<bool> {
        let (repo, snapshots) = (&self.repo, Snapshots::new(&self.repo));
        let committed = committed_store(repo)?;
        for (path, bytes) in Shelf::open(&repo.root)?.files_of(&spec.id)? {
            let original = committed
                .find(&path)
                .and_then(|entry| entry.blob.as_ref())
                .map(|blob| snapshots.objects.read(blob));
            let plain =
                |bytes: &[u8]| bytes.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<_>>();
            if original.transpose()?.is_none_or(|original| plain(&original) != plain(&bytes)) {
                return Err(Error::needs_person(format!(
                    "`{path}` was edited in the checkout, where the build of {} doesn't read it",
                    spec.id
                ))
                .hint(format!(
                    "make that edit in {}, and undo it here",
                    flight.worktree.join(path.to_path()).display()
                )));
            }
        }
        let mut shelf = self.store.shelf(spec)?;
        let is_lost = shelf.root != flight.worktree;
        if is_lost {
            let mut worktree = Shelf::open(&flight.worktree)?;
            shelf.files_of(&spec.id)?.iter().try_for_each(|(path, bytes)| worktree.put(path, Some(bytes)))?;
        }
        Ok(is_lost)
    }

    /// Brings in commits that someone added to the pull request, and says whether there were any.
    pub(super) fn follow(&self, flight: &Flight, pull: &PullRequest) -> Result<bool> {
        let (repo, branch) = (&self.repo, flight.local_branch());
        let tip = history::commit(repo, &format!("refs/heads/{branch}"))?;
        if tip == pull.head {
            return Ok(false);
        }
        self.forge.fetch_head(pull)?;
        if history::is_ancestor(repo, &pull.head, &tip)? {
            return Ok(false);
        }
        let snapshots = Snapshots::new(repo);
        if flight.has_spec && !history::is_ancestor(repo, &tip, &pull.head)? {
            return Err(Error::needs_person(format!(
                "the head of {} moved to {}, which doesn't hold our commits",
                pull.url,
                pull.head.short()
            ))
            .hint(format!(
                "bring the two together in {}; stagekeep never forces a push",
                flight.worktree.display()
            )));
        }
        if let Some(name) = keep_leftovers(&snapshots, flight, Some(&pull.head))? {
            self.note(&format!("what the pull request doesn't have is kept at {name}"));
        }
        commit::move_branch(repo, &branch, Some(&tip), &pull.head)?;
        self.check_out(flight.clone(), &snapshots).map(|()| true)
    }

    pub(super) fn fork_point(&self, flight: &Flight) -> Result<Option<ObjectId>> {
        let (base, tip) = (
            branches::last_seen(&self.repo, &flight.base, self.forge.is_hosted())?,
            branches::tip(&self.repo, &flight.local_branch())?,
        );
        Ok(base
            .zip(tip)
            .map(|(base, tip)| history::fork_point(&self.repo, &base, &tip))
            .transpose()?
            .flatten())
    }

    pub(super) fn arrive_if_merged(&self, Position { spec, pull, .. }: &Position) -> Result<()> {
        match (spec.in_flight(), pull) {
            (Some(flight), Some(pull)) if pull.merge_commit.is_some() => self.arrive(flight, pull),
            _ => Ok(()),
        }
    }

    /// The flight's record stays until the checkout has the merge, so that the spec is not built again meanwhile.
    pub(super) fn arrive(&self, flight: &Flight, pull: &PullRequest) -> Result<()> {
        let (repo, snapshots) = (&self.repo, Snapshots::new(&self.repo));
        if let Some(name) = keep_leftovers(&snapshots, flight, Some(&pull.head))? {
            self.note(&format!("what the merge doesn't have is kept at {name}"));
        }
        if flight.has_spec && flight.worktree.exists() {
            put_copy(repo, flight, &Shelf::open(&flight.worktree)?.files_of(&flight.spec)?)?;
        }
        clear(&snapshots, flight)?;
        Flight { merged: pull.merge_commit.clone(), ..flight.clone() }.save(repo)?;
        match self.store.spec(&flight.spec)?.filter(|spec| spec.flight.is_some()) {
            Some(spec) => self.store.set(&spec, serde_json::json!({"status": "done"})),
            None => flight.forget(repo),
        }
    }
}

/// Ends a flight, and puts the spec back in the checkout as it was. Gives the ref that holds the work.
pub fn abort(repo: &Repo, spec: &Spec) -> Result<Option<String>> {
    let Some(flight) = spec.in_flight() else {
        let _lease = Flight::lease(repo, &spec.id)?;
        return Ledger::archive(repo, &spec.id)?
            .map(|_| None)
            .ok_or_else(|| Error::input(format!("{} is not being built", spec.id)));
    };
    cancel_runs(repo, &spec.id)?;
    let _lease = Flight::lease(repo, &spec.id)?
        .ok_or_else(|| Error::needs_person(format!("{} is held by a live run; try again", spec.id)))?;
    let kept = give_up(repo, flight)?;
    Ledger::archive(repo, &spec.id)?;
    // Or the next unattended run would start it again.
    let store = Store::new(repo);
    store.spec(&spec.id)?.map_or(Ok(()), |spec| store.set(&spec, serde_json::json!({"ready": false})))?;
    Ok(kept)
}

pub(super) fn cancel_runs(repo: &Repo, spec: &SpecId) -> Result<()> {
    let mut own = runs::unfinished(repo)?.into_iter().filter(|run| run.builds(spec.as_str()));
    own.try_for_each(|run| crate::conductor::cancel(repo, &run.id).map(drop))
}

/// The caller holds the spec's lease.
pub(super) fn give_up(repo: &Repo, flight: &Flight) -> Result<Option<String>> {
    let snapshots = Snapshots::new(repo);
    let kept = keep_leftovers(&snapshots, flight, None)?;
    let local = forge::local(repo, &Default::default());
    local.find(&flight.branch)?.filter(PullRequest::is_open).map_or(Ok(()), |pull| local.close(&pull))?;

    let mut checkout = Shelf::open(&repo.root)?;
    let edited_since = uncommitted(repo, &snapshots, &flight.spec, &checkout.files_of(&flight.spec)?)?;
    let before = Shelf::open(&flight.copy(repo))?.files_of(&flight.spec)?;
    for (path, bytes) in uncommitted(repo, &snapshots, &flight.spec, &before)? {
        if edited_since.iter().all(|(edited, _)| *edited != path) {
            checkout.put(&path, bytes.as_deref())?;
        }
    }
    clear(&snapshots, flight)?;
    flight.forget(repo)?;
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
    let (mut checkout, committed) = (Shelf::open(&repo.root)?, committed_store(repo)?);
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

fn put_copy(repo: &Repo, flight: &Flight, spec_files: &[(RepoPath, Vec<u8>)]) -> Result<()> {
    files::create_private_dir(&flight.copy(repo))?;
    let mut copy = Shelf::open(&flight.copy(repo))?;
    copy.create_folder(&in_store("specs"))?;
    spec_files.iter().try_for_each(|(path, bytes)| copy.put(path, Some(bytes)))
}

/// Whether the branch or the worktree has anything, outside the store, that `delivered` lacks.
pub(super) fn has_undelivered_code(repo: &Repo, flight: &Flight, delivered: &ObjectId) -> Result<bool> {
    let snapshots = Snapshots::new(repo);
    let (worktree, tip) = (
        Worktree::at(&snapshots, &worktree_names(&flight.spec).0)?,
        branches::tip(repo, &flight.local_branch())?,
    );
    if !tip.as_ref().map_or(Ok(true), |tip| history::is_ancestor(repo, tip, delivered))? {
        return Ok(true);
    }
    Ok(worktree.root.exists() && !snapshots.is_committed(tip.as_ref(), &worktree.observe()?.snapshot)?)
}

/// Puts the branch, with whatever is uncommitted in its worktree, under a ref, unless `delivered` holds it all.
fn keep_leftovers(
    snapshots: &Arc<Snapshots>,
    flight: &Flight,
    delivered: Option<&ObjectId>,
) -> Result<Option<String>> {
    let (repo, worktree) = (&snapshots.repo, Worktree::at(snapshots, &worktree_names(&flight.spec).0)?);
    let mut tip = branches::tip(repo, &flight.local_branch())?;
    if let Some(git_dir) = flight.git_dir.clone().filter(|_| worktree.root.exists()) {
        let (snapshot, time) = (worktree.observe()?.snapshot, now_s());

        let mut shelf = Shelf::open(&worktree.root)?;
        let mut store: Files =
            shelf.files_of(&flight.spec)?.into_iter().map(|(path, bytes)| (path, Some(bytes))).collect();
        if git_dir.exists() {
            let others = listing::modified_or_new(&worktree.root, &git_dir, &RepoPath::root().join(".flow"))?;
            for path in others.into_iter().filter(|path| !belongs_to(path, &flight.spec)) {
                store.extend(shelf.bytes(&path)?.map(|bytes| (path, Some(bytes))));
            }
        }
        tip = snapshots
            .commit(&Draft {
                parent: tip.as_ref(),
                snapshot: &snapshot,
                since: None,
                store: &store,
                message: "Keep what was not committed",
                time,
            })?
            .or(tip);
    }
    let is_delivered = |tip: &ObjectId| {
        delivered.is_some_and(|delivered| history::is_ancestor(repo, tip, delivered).unwrap_or(false))
    };
    let Some(tip) = tip.filter(|tip| !is_delivered(tip)) else { return Ok(None) };
    let name = kept_name(&flight.spec);
    commit::set_ref(repo, &name, &tip).map(|()| Some(name))
}

fn kept_name(spec: &SpecId) -> String {
    format!("refs/stagekeep/kept/{spec}/{}", RunId::new())
}

fn clear(snapshots: &Arc<Snapshots>, flight: &Flight) -> Result<()> {
    stop_dev(snapshots, &flight.spec)?;
    let (work, proofs) = worktree_names(&flight.spec);
    [work, proofs].iter().try_for_each(|name| Worktree::at(snapshots, name)?.remove())?;
    let turn = snapshots.repo.take_turn()?;
    flight.git_dir.iter().try_for_each(|git_dir| files::remove_tree(git_dir))?;
    drop(turn);
    if branches::checkout_of(&snapshots.repo, &flight.local_branch())?.is_none() {
        snapshots
            .repo
            .git("update-ref")
            .args(["-d", &format!("refs/heads/{}", flight.local_branch())])
            .bytes()?;
    }
    Ok(())
}
