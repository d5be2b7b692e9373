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
use crate::store::{BuildState, FlowDir, SpecId, belongs_to};

impl Pilot {
    /// Checks the flight's branch out afresh. What an earlier worktree had, and git doesn't, is set aside.
    pub(super) fn check_out(&self, mut build: BuildState, snapshots: &Arc<Snapshots>) -> Result<()> {
        let (repo, branch) = (&self.repo, build.local_branch());
        self.require_branch_free(&build)?;
        let head = self.tip_of(&build)?;
        let files = Listing::from(listing::tree_with_submodules(repo, &head, &[])?);
        // Filters run on the host, so only under the attributes that the user's own checkout has.
        let attributes = |files: &[listing::Entry]| {
            files.iter().filter(|entry| entry.path.name() == ".gitattributes").cloned().collect::<Vec<_>>()
        };
        let own =
            history::head(repo)?.map(|head| listing::tree(repo, &head, &[])).transpose()?.unwrap_or_default();
        self.note_all(teardown::unregister(repo, &build, Some(&head))?.notes());
        let worktree = Worktree::at_unclaimed(snapshots, &worktree_names(&build.spec).0)?;
        self.note_all(worktree.set_all_aside()?.iter().map(ToString::to_string).collect());
        worktree.root.parent().map_or(Ok(()), files::remove_tree)?;
        build.worktree.clone_from(&worktree.root);
        build.checkout = Some(repo.root.clone());
        worktree.make(|| {
            let with_filters = attributes(&files) == attributes(&own);
            build.git_dir = Some(branches::add_worktree(repo, &worktree.root, &branch, with_filters)?);
            build.save(repo)?;
            let pointers: Vec<_> = files.iter().filter(|entry| entry.stat.is_submodule()).cloned().collect();
            worktree.track_submodules(&pointers)?;
            pointers.iter().try_for_each(|pointer| worktree.fill_submodule(pointer))
        })
    }

    /// Repairs what moving the repository or emptying the worktree broke, and ends a run that can't go on.
    pub(super) fn mend_worktree(&self, id: &SpecId) -> Result<()> {
        let repo = &self.repo;
        let Some(mut build) = BuildState::load(repo, id)?.filter(|build| build.merged.is_none()) else {
            return Ok(());
        };
        let Some(git_dir) = build.git_dir.clone() else { return Ok(()) };
        let snapshots = Snapshots::new(repo);
        let worktree = build.open_worktree(&snapshots);
        if build.has_worktree() && self.is_emptied(&build)? {
            // The spec's own files may hold progress that is not committed yet.
            let spec_files = FlowDir::open(&worktree.root)?.files_of(id)?;
            self.note(&format!("{} has lost its files, and is made again", worktree.root.display()));
            self.note_all(worktree.set_all_aside()?.iter().map(ToString::to_string).collect());
            worktree.retire()?;
            self.drop_overtaken_run(&build)?;
            self.check_out(build, &snapshots)?;
            let Some(build) = BuildState::load(repo, id)? else { return Ok(()) };
            let mut flow_dir = FlowDir::open(&build.worktree)?;
            return spec_files.iter().try_for_each(|(path, bytes)| flow_dir.put(path, Some(bytes)));
        }
        if build.link() == Link::Broken {
            self.tip_of(&build)?;
            let own_repository = worktree.root.join(".git").is_dir().then(|| ".git".into());
            self.note_all(worktree.set_aside(own_repository)?.iter().map(ToString::to_string).collect());
            let spare = worktree.private.join("spare").join(worktree.root.file_name().unwrap_or_default());
            build.git_dir =
                Some(link::repair(repo, &worktree.root, &git_dir, &build.local_branch(), &spare)?);
            build.save(repo)?;
        }
        self.drop_overtaken_run(&build)
    }

    /// Refuses to start or go on with a hop while the branch or the worktree is in the person's use, or would bring
    /// back what the base has dropped.
    pub(super) fn require_workable(&self, build: &BuildState) -> Result<()> {
        let repo = &self.repo;
        build.require_worktree_on_branch(repo)?;
        self.require_branch_free(build)?;
        let tip = self.tip_of(build)?;
        refuse_dropped_commits(repo, &*self.forge, build, &tip)?;
        let base = base_of(repo, &*self.forge, build)?;
        let fork = base.map(|base| history::fork_point(repo, &base, &tip)).transpose()?.flatten();
        let holds_checkpoint = history::find_commit(repo, build.checkpoint.as_str())?.is_some()
            && history::is_ancestor(repo, &build.checkpoint, &tip)?;
        BuildState::update(repo, &build.spec, |build| {
            // The person has rewritten the branch.
            if !holds_checkpoint {
                build.checkpoint = fork.clone().unwrap_or(tip);
                build.reviewed = None;
            }
            build.built_on = fork;
        })
    }

    /// Two checkouts of one branch would each undo the other's commits.
    pub(super) fn require_branch_free(&self, build: &BuildState) -> Result<()> {
        let branch = build.local_branch();
        let Some(other) = branches::other_user(&self.repo, &branch, &build.worktree)? else { return Ok(()) };
        Err(Error::needs_person(format!(
            "{} is to be built on `{branch}`, which is in use at {}",
            build.spec,
            other.display()
        ))
        .hint("commit what you have there, switch it to another branch, and run again"))
    }

    fn tip_of(&self, build: &BuildState) -> Result<crate::repo::ObjectId> {
        let branch = build.local_branch();
        branches::tip(&self.repo, &branch)?.ok_or_else(|| {
            Error::needs_person(format!("the branch `{branch}` of {} has been deleted", build.spec))
                .hint(format!(
                    "`git branch {branch} {}` puts back what was reviewed",
                    build.checkpoint.short()
                ))
                .hint(format!("`stagekeep abort {}` starts over", build.spec))
        })
    }

    fn drop_overtaken_run(&self, build: &BuildState) -> Result<()> {
        let Some(run) = self.unfinished_run(&build.spec)? else { return Ok(()) };
        // The run can go on once the person has finished their rebase, or has switched back.
        if build.has_worktree() {
            build.require_worktree_on_branch(&self.repo)?;
        }
        if is_overtaken(&self.repo, &run, build, super::editor_of(&self.repo, &run))? {
            self.note(&format!(
                "the worktree has changed since run {run} stopped, so a new run takes it as it is"
            ));
            let kept = crate::conductor::cancel(&self.repo, &run, super::editor_of(&self.repo, &run))?;
            self.note_all(kept.iter().map(|name| format!("unfinished work is kept at {name}")).collect());
        }
        Ok(())
    }

    /// Whether all files are gone, as after `rm -r *` or a cleaner of old files. Reading that as an edit would commit the deletion of the project.
    fn is_emptied(&self, build: &BuildState) -> Result<bool> {
        if build.open_worktree(&Snapshots::new(&self.repo)).has_visible_files() {
            return Ok(false);
        }
        let Some(tip) = branches::tip(&self.repo, &build.local_branch())? else { return Ok(false) };
        let is_lost = |entry: &listing::Entry| {
            !entry.path.as_str().starts_with('.')
                && build.worktree.join(entry.path.to_path()).symlink_metadata().is_err()
        };
        let is_on_branch =
            build.link() == Link::Broken || build.require_worktree_on_branch(&self.repo).is_ok();
        Ok(is_on_branch && listing::tree(&self.repo, &tip, &[])?.iter().any(is_lost))
    }

    pub(super) fn note_all(&self, notes: Vec<String>) {
        notes.iter().for_each(|note| self.note(note));
    }
}

/// Makes the record of each spec again whose worktree outlived it, as when the git folder's `stagekeep` was
/// deleted. Its evidence is gone, so the branch is checked and reviewed again. Gives those specs.
pub fn recover_builds(repo: &Repo) -> Result<Vec<SpecId>> {
    let mut recovered = Vec::new();
    for (spec, root, git_dir) in BuildState::orphans(repo)? {
        let (Some(_lease), Some(branch)) =
            (BuildState::lease(repo, &spec)?, branches::current(repo, &git_dir)?)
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
        if spec_files.is_empty() || BuildState::load(repo, &spec)?.is_some() {
            continue;
        }
        let forge = Config::read(crate::config::Source::new(repo, None)?)?.forge;
        let base = forge.base_in(repo)?;
        let fork = branches::last_seen(repo, &base, forge.is_hosted())?
            .map(|base| history::fork_point(repo, &base, &tip))
            .transpose()?
            .flatten();
        let mut build = BuildState::new(spec.clone(), branch, base, root, fork.unwrap_or(tip));
        build.git_dir = Some(git_dir);
        build.has_baseline = true;
        put_copy(repo, &build, &spec_files)?;
        build.save(repo)?;
        recovered.push(spec);
    }
    Ok(recovered)
}
