//! Keeps a build's branch in step with its pull request, to which other people may push.

use super::teardown;
use super::worktree::{check_out, require_workable};
use crate::base::{Error, Result};
use crate::effects::spec_worktree;
use crate::forge::PullRequest;
use crate::lifecycle::invocation::Project;
use crate::repo::{Snapshots, Worktree, branches, commit, history};
use crate::store::{BuildState, SpecId};

/// Gives a pull request with no spec a build at its head. That is on a branch of our own, since the person may have
/// the pull request's branch checked out.
pub fn adopt_pull(project: &Project, pull: &PullRequest) -> Result<BuildState> {
    let (repo, id) = (&project.repo, SpecId::of_pull(pull.number));
    let build = match BuildState::load(repo, &id)? {
        Some(build) => build,
        None => {
            let root = Worktree::at_unclaimed(&Snapshots::new(repo), &spec_worktree(&id))?.root;
            BuildState::new(id.clone(), pull.branch.clone(), pull.base.clone(), root, pull.head.clone())
                .for_pull(pull.number)
        }
    };
    if !build.has_worktree() {
        project.forge.fetch_head(pull)?;
        if branches::tip(repo, &build.local_branch())?.is_none() {
            commit::move_branch(repo, &build.local_branch(), None, &pull.head)?;
        }
        check_out(project, build)?;
    }
    follow_pull(project, &require_workable(project, &project.build(&id)?)?, pull)?;
    BuildState::update(repo, &id, |build| {
        build.checkpoint = pull.head.clone();
        build.base.clone_from(&pull.base);
    })?;
    project.build(&id)
}

/// Brings in commits that someone added to the pull request. Gives whether there were any.
pub fn follow_pull(project: &Project, build: &BuildState, pull: &PullRequest) -> Result<bool> {
    let (repo, branch) = (&project.repo, build.local_branch());
    let tip = history::commit(repo, &format!("refs/heads/{branch}"))?;
    if tip == pull.head {
        return Ok(false);
    }
    project.forge.fetch_head(pull)?;
    if history::is_ancestor(repo, &pull.head, &tip)? {
        return Ok(false);
    }
    if build.has_spec && !history::is_ancestor(repo, &tip, &pull.head)? {
        let (url, head) = (&pull.url, pull.head.short());
        return Err(Error::needs_person(format!(
            "the head of {url} moved to {head}, which doesn't hold our commits"
        ))
        .hint(format!(
            "bring the two together in {}; stagekeep never forces a push",
            build.worktree.display()
        )));
    }
    project.note_all(teardown::remove_worktree(&Snapshots::new(repo), build, Some(&pull.head))?.notes());
    commit::move_branch(repo, &branch, Some(&tip), &pull.head)?;
    check_out(project, build.clone())?;
    Ok(true)
}
