//! Checks a build's branch out, and makes sure before each hop that the worktree is still what we know it to be.

use super::{spec_files, teardown};
use crate::base::{Error, Result};
use crate::conductor::{self, is_overtaken};
use crate::effects::{fork_point_of, refuse_dropped_commits, spec_worktree};
use crate::journal::runs;
use crate::lifecycle::invocation::Project;
use crate::lifecycle::launch::unfinished_hop;
use crate::process::trash;
use crate::repo::copies::attributes_of;
use crate::repo::link::{self, Link};
use crate::repo::{Listing, ObjectId, Repo, Snapshots, Worktree, branches, history, listing};
use crate::store::{BuildState, FlowDir, SpecId};

/// Checks the build's branch out afresh. What an earlier worktree had, and git doesn't, is set aside.
pub(super) fn check_out(project: &Project, mut build: BuildState) -> Result<()> {
    let (repo, branch) = (&project.repo, build.local_branch());
    require_branch_free(repo, &build)?;
    let head = tip_of(repo, &build)?;
    let files = Listing::from(listing::tree_with_submodules(repo, &head, &[])?);
    // Filters run on the host, so they run only under the attributes that the user's own checkout has.
    let users_files = history::head(repo)?.map(|head| listing::tree(repo, &head, &[])).transpose()?;
    let with_filters = attributes_of(&files) == attributes_of(&users_files.unwrap_or_default());

    project.note_all(teardown::unregister(repo, &build, Some(&head))?.notes());
    let worktree = Worktree::at_unclaimed(&Snapshots::new(repo), &spec_worktree(&build.spec))?;
    project.note_all(worktree.set_all_aside()?);
    if let Some(parent) = worktree.root.parent() {
        trash::discard(parent)?;
    }
    build.worktree.clone_from(&worktree.root);
    build.checkout = Some(repo.root.clone());
    worktree.make(|| {
        build.git_dir = Some(branches::add_worktree(&worktree, &branch, (&head, &files), with_filters)?);
        build.save(repo)?;
        let pointers: Vec<_> = files.iter().filter(|entry| entry.stat.is_submodule()).cloned().collect();
        worktree.track_submodules(&pointers)?;
        pointers.iter().try_for_each(|pointer| worktree.fill_submodule(pointer))
    })
}

/// Repairs what moving the repository or emptying the worktree broke, and ends a run that can't go on.
pub fn repair(project: &Project, id: &SpecId) -> Result<()> {
    let repo = &project.repo;
    let Some(mut build) = BuildState::load(repo, id)?.filter(|build| build.merged.is_none()) else {
        return Ok(());
    };
    let Some(git_dir) = build.git_dir.clone() else { return Ok(()) };
    let worktree = build.open_worktree(&Snapshots::new(repo));
    if build.has_worktree() && is_emptied(repo, &build, &worktree)? {
        // The spec's own files may hold progress that is not committed yet.
        let own_files = FlowDir::open(&worktree.root)?.files_of(id)?;
        project.note(&format!("{} has lost its files, and is made again", worktree.root.display()));
        project.note_all(worktree.set_all_aside()?);
        worktree.retire()?;
        cancel_overtaken_run(project, &build)?;
        check_out(project, build)?;
        return spec_files::write_all(&mut FlowDir::open(&project.build(id)?.worktree)?, &own_files);
    }
    if build.link() == Link::Broken {
        tip_of(repo, &build)?;
        let own_repository = worktree.root.join(".git").is_dir().then(|| ".git".into());
        project.note_all(worktree.set_aside(own_repository)?);
        let spare = worktree.private.join("spare").join(worktree.root.file_name().unwrap_or_default());
        build.git_dir = Some(link::repair(repo, &worktree.root, &git_dir, &build.local_branch(), &spare)?);
        build.save(repo)?;
    }
    cancel_overtaken_run(project, &build)
}

/// Refuses to start or resume a hop while the person is using the branch or the worktree, or while the branch
/// would bring back a commit that the base has dropped. Gives the build's record, brought up to date.
pub fn require_workable(project: &Project, build: &BuildState) -> Result<BuildState> {
    let Project { repo, forge, .. } = project;
    build.require_worktree_on_branch(repo)?;
    require_branch_free(repo, build)?;
    let tip = tip_of(repo, build)?;
    refuse_dropped_commits(repo, &**forge, build, &tip)?;
    let fork = fork_point_of(repo, &**forge, build)?;
    let holds_checkpoint = history::find_commit(repo, build.checkpoint.as_str())?.is_some()
        && history::is_ancestor(repo, &build.checkpoint, &tip)?;
    BuildState::update(repo, &build.spec, |build| {
        // The person has rewritten the branch, so none of it counts as reviewed.
        if !holds_checkpoint {
            build.checkpoint = fork.clone().unwrap_or(tip);
            build.reviewed = None;
        }
        build.built_on = fork;
    })?;
    project.build(&build.spec)
}

/// Two checkouts of one branch would each undo the other's commits.
fn require_branch_free(repo: &Repo, build: &BuildState) -> Result<()> {
    let (spec, branch) = (&build.spec, build.local_branch());
    let Some(other) = branches::other_user(repo, &branch, &build.worktree)? else { return Ok(()) };
    Err(Error::needs_person(format!(
        "{spec} is to be built on `{branch}`, which is in use at {}",
        other.display()
    ))
    .hint("commit what you have there, switch it to another branch, and run again"))
}

fn tip_of(repo: &Repo, build: &BuildState) -> Result<ObjectId> {
    let (spec, branch) = (&build.spec, build.local_branch());
    branches::tip(repo, &branch)?.ok_or_else(|| {
        Error::needs_person(format!("the branch `{branch}` of {spec} has been deleted"))
            .hint(format!("`git branch {branch} {}` puts back what was reviewed", build.checkpoint.short()))
            .hint(format!("`stagekeep abort {spec}` starts over"))
    })
}

/// Ends the build's unfinished run if the person has changed the worktree since, so that it can't undo their work.
fn cancel_overtaken_run(project: &Project, build: &BuildState) -> Result<()> {
    let repo = &project.repo;
    let Some((hop, run)) = unfinished_hop(&runs::unfinished(repo)?, &build.spec)? else { return Ok(()) };
    // The run can go on once the person has finished their rebase, or has switched back.
    if build.has_worktree() {
        build.require_worktree_on_branch(repo)?;
    }
    if is_overtaken(repo, &run, build, hop.edits_by())? {
        project.note(&format!(
            "the worktree has changed since run {run} stopped, so a new run takes it as it is"
        ));
        project.note_kept(&conductor::cancel(repo, &run, hop.edits_by())?);
    }
    Ok(())
}

/// Whether all files are gone, as after `rm -r *` or a cleaner of old files. Reading that as an edit would commit
/// the deletion of the project.
fn is_emptied(repo: &Repo, build: &BuildState, worktree: &Worktree) -> Result<bool> {
    if worktree.has_visible_files() {
        return Ok(false);
    }
    let Some(tip) = branches::tip(repo, &build.local_branch())? else { return Ok(false) };
    let is_lost = |entry: &listing::Entry| {
        !entry.path.as_str().starts_with('.')
            && build.worktree.join(entry.path.to_path()).symlink_metadata().is_err()
    };
    let is_on_branch = build.link() == Link::Broken || build.require_worktree_on_branch(repo).is_ok();
    Ok(is_on_branch && listing::tree(repo, &tip, &[])?.iter().any(is_lost))
}
