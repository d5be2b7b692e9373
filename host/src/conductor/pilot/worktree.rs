//! Making a spec's worktree, and making sure before each hop that it is still what we know it to be.

use std::sync::Arc;

use super::Pilot;
use super::teardown::{self, put_copy};
use crate::base::{Error, Result, files};
use crate::conductor::overtaken::is_overtaken;
use crate::config::Config;
use crate::effects::{base_of, refuse_dropped_commits, worktree_names};
use crate::repo::link::{self, Link};
use crate::repo::{Listing, Objects, Repo, RepoPath, Snapshots, Worktree, branches, history, listing};
use crate::store::{Flight, Shelf, SpecId, belongs_to};

impl Pilot {
    /// Checks the flight's branch out afresh. What an earlier worktree had, and git doesn't, is set aside.
    pub(super) fn check_out(&self, mut flight: Flight, snapshots: &Arc<Snapshots>) -> Result<()> {
        let (repo, branch) = (&self.repo, flight.local_branch());
        self.require_branch_free(&flight)?;
        let head = self.tip_of(&flight)?;
        let files = Listing::from(listing::tree_with_submodules(repo, &head, &[])?);
        // Filters run on the host, so only under the attributes that the user's own checkout has.
        let attributes = |files: &[listing::Entry]| {
            files.iter().filter(|entry| entry.path.name() == ".gitattributes").cloned().collect::<Vec<_>>()
        };
        let own =
            history::head(repo)?.map(|head| listing::tree(repo, &head, &[])).transpose()?.unwrap_or_default();
        self.note_all(teardown::unregister(repo, &flight, Some(&head))?.notes());
        let worktree = Worktree::at_unclaimed(snapshots, &worktree_names(&flight.spec).0)?;
        self.note_all(worktree.set_all_aside()?.iter().map(ToString::to_string).collect());
        worktree.root.parent().map_or(Ok(()), files::remove_tree)?;
        flight.worktree.clone_from(&worktree.root);
        flight.checkout = Some(repo.root.clone());
        worktree.make(|| {
            let with_filters = attributes(&files) == attributes(&own);
            flight.git_dir = Some(branches::add_worktree(repo, &worktree.root, &branch, with_filters)?);
            flight.save(repo)?;
            let pointers: Vec<_> = files.iter().filter(|entry| entry.stat.is_submodule()).cloned().collect();
            worktree.track_submodules(&pointers)?;
            pointers.iter().try_for_each(|pointer| worktree.fill_submodule(pointer))
        })
    }

    /// Repairs what moving the repository or emptying the worktree broke, and ends a run that can't go on.
    pub(super) fn mend_worktree(&self, id: &SpecId) -> Result<()> {
        let repo = &self.repo;
        let Some(mut flight) = Flight::load(repo, id)?.filter(|flight| flight.merged.is_none()) else {
            return Ok(());
        };
        let Some(git_dir) = flight.git_dir.clone() else { return Ok(()) };
        let snapshots = Snapshots::new(repo);
        let worktree = flight.open_worktree(&snapshots);
        if flight.has_worktree() && self.is_emptied(&flight)? {
            // The spec's own files may hold progress that is not committed yet.
            let spec_files = Shelf::open(&worktree.root)?.files_of(id)?;
            self.note(&format!("{} has lost its files, and is made again", worktree.root.display()));
            self.note_all(worktree.set_all_aside()?.iter().map(ToString::to_string).collect());
            worktree.retire()?;
            self.drop_overtaken_run(&flight)?;
            self.check_out(flight, &snapshots)?;
            let Some(flight) = Flight::load(repo, id)? else { return Ok(()) };
            let mut shelf = Shelf::open(&flight.worktree)?;
            return spec_files.iter().try_for_each(|(path, bytes)| shelf.put(path, Some(bytes)));
        }
        if flight.link() == Link::Broken {
            self.tip_of(&flight)?;
            let own_repository = worktree.root.join(".git").is_dir().then(|| ".git".into());
            self.note_all(worktree.set_aside(own_repository)?.iter().map(ToString::to_string).collect());
            let spare = worktree.private.join("spare").join(worktree.root.file_name().unwrap_or_default());
            flight.git_dir =
                Some(link::repair(repo, &worktree.root, &git_dir, &flight.local_branch(), &spare)?);
            flight.save(repo)?;
        }
        self.drop_overtaken_run(&flight)
    }

    /// Refuses to start or go on with a hop while the branch or the worktree is in the person's use, or would bring
    /// back what the base has dropped.
    pub(super) fn require_workable(&self, flight: &Flight) -> Result<()> {
        let repo = &self.repo;
        flight.require_worktree_on_branch(repo)?;
        self.require_branch_free(flight)?;
        let tip = self.tip_of(flight)?;
        refuse_dropped_commits(repo, &*self.forge, flight, &tip)?;
        let base = base_of(repo, &*self.forge, flight)?;
        let fork = base.map(|base| history::fork_point(repo, &base, &tip)).transpose()?.flatten();
        let holds_checkpoint = history::find_commit(repo, flight.checkpoint.as_str())?.is_some()
            && history::is_ancestor(repo, &flight.checkpoint, &tip)?;
        Flight::update(repo, &flight.spec, |flight| {
            // The person has rewritten the branch.
            if !holds_checkpoint {
                flight.checkpoint = fork.clone().unwrap_or(tip);
                flight.reviewed = None;
            }
            flight.built_on = fork;
        })
    }

    /// Two checkouts of one branch would each undo the other's commits.
    pub(super) fn require_branch_free(&self, flight: &Flight) -> Result<()> {
        let branch = flight.local_branch();
        let Some(other) = branches::other_user(&self.repo, &branch, &flight.worktree)? else { return Ok(()) };
        Err(Error::needs_person(format!(
            "{} is to be built on `{branch}`, which is in use at {}",
            flight.spec,
            other.display()
        ))
        .hint("commit what you have there, switch it to another branch, and run again"))
    }

    fn tip_of(&self, flight: &Flight) -> Result<crate::repo::ObjectId> {
        let branch = flight.local_branch();
        branches::tip(&self.repo, &branch)?.ok_or_else(|| {
            Error::needs_person(format!("the branch `{branch}` of {} has been deleted", flight.spec))
                .hint(format!(
                    "`git branch {branch} {}` puts back what was reviewed",
                    flight.checkpoint.short()
                ))
                .hint(format!("`stagekeep abort {}` starts over", flight.spec))
        })
    }

    fn drop_overtaken_run(&self, flight: &Flight) -> Result<()> {
        let Some(run) = self.unfinished_run(&flight.spec)? else { return Ok(()) };
        // The run can go on once the person has finished their rebase, or has switched back.
        if flight.has_worktree() {
            flight.require_worktree_on_branch(&self.repo)?;
        }
        if is_overtaken(&self.repo, &run, flight)? {
            self.note(&format!(
                "the worktree has changed since run {run} stopped, so a new run takes it as it is"
            ));
            let kept = crate::conductor::cancel(&self.repo, &run)?;
            self.note_all(kept.iter().map(|name| format!("unfinished work is kept at {name}")).collect());
        }
        Ok(())
    }

    /// Whether all files are gone, as after `rm -r *` or a cleaner of old files. Reading that as an edit would commit the deletion of the project.
    fn is_emptied(&self, flight: &Flight) -> Result<bool> {
        if flight.open_worktree(&Snapshots::new(&self.repo)).has_visible_files() {
            return Ok(false);
        }
        let Some(tip) = branches::tip(&self.repo, &flight.local_branch())? else { return Ok(false) };
        let is_lost = |entry: &listing::Entry| {
            !entry.path.as_str().starts_with('.')
                && flight.worktree.join(entry.path.to_path()).symlink_metadata().is_err()
        };
        let is_on_branch =
            flight.link() == Link::Broken || flight.require_worktree_on_branch(&self.repo).is_ok();
        Ok(is_on_branch && listing::tree(&self.repo, &tip, &[])?.iter().any(is_lost))
    }

    pub(super) fn note_all(&self, notes: Vec<String>) {
        notes.iter().for_each(|note| self.note(note));
    }
}

/// Makes the record of each spec again whose worktree outlived it, as when the git folder's `stagekeep` was
/// deleted. Its evidence is gone, so the branch is checked and reviewed again. Gives those specs.
pub fn recover_flights(repo: &Repo) -> Result<Vec<SpecId>> {
    let mut recovered = Vec::new();
    for (spec, root, git_dir) in Flight::orphans(repo)? {
        let (Some(_lease), Some(branch)) = (Flight::lease(repo, &spec)?, branches::current(repo, &git_dir)?)
        else {
            continue;
        };
        let Some(tip) = branches::tip(repo, &branch)? else { continue };
        let (objects, mut spec_files) = (Objects::new(repo), Vec::new());
        for entry in listing::tree(repo, &tip, &[RepoPath::root().join(".flow")])? {
            if let Some(blob) = entry.blob.filter(|_| belongs_to(&entry.path, &spec)) {
                spec_files.push((entry.path, objects.read(&blob)?));
            }
        }
        if spec_files.is_empty() || Flight::load(repo, &spec)?.is_some() {
            continue;
        }
        let forge = Config::read(crate::config::Source::new(repo, None)?)?.forge;
        let base = forge.base_in(repo)?;
        let fork = branches::last_seen(repo, &base, forge.is_hosted())?
            .map(|base| history::fork_point(repo, &base, &tip))
            .transpose()?
            .flatten();
        let mut flight = Flight::new(spec.clone(), branch, base, root, fork.unwrap_or(tip));
        flight.git_dir = Some(git_dir);
        flight.has_baseline = true;
        put_copy(repo, &flight, &spec_files)?;
        flight.save(repo)?;
        recovered.push(spec);
    }
    Ok(recovered)
}
