//! Ends a build, after its merge or because it is given up.

use serde_json::json;

use super::spec_files;
use super::teardown::{self, Leftovers};
use crate::base::{Error, Result};
use crate::forge::{self, PullRequest};
use crate::gate::Ledger;
use crate::journal::runs;
use crate::lifecycle::decide::Facts;
use crate::lifecycle::invocation::Project;
use crate::lifecycle::resume::cancel;
use crate::repo::Repo;
use crate::store::{BuildState, FlowDir, SpecId, Store};

/// Removes the worktree and the branch of a build whose pull request is merged. The build's record stays until the
/// checkout has the merge, so that the spec is not built again meanwhile.
pub fn clean_up_merged(project: &Project, facts: &Facts) -> Result<()> {
    let (Some(pull), true) = (facts.pull(), facts.is_being_built()) else { return Ok(()) };
    let repo = &project.repo;
    // Another run may have cleaned up between the reading of the facts and the taking of the lease.
    let Some(build) = BuildState::load(repo, &facts.spec)?.filter(|build| build.merged.is_none()) else {
        return Ok(());
    };
    if build.has_spec && build.has_worktree() {
        spec_files::save_copy(repo, &build, &FlowDir::open(&build.worktree)?.files_of(&build.spec)?)?;
    }
    project.note_all(teardown::remove_all(repo, &build, Some(&pull.head))?.notes());
    BuildState { merged: pull.merge_commit.clone(), ..build.clone() }.save(repo)?;
    match project.store().spec(&build.spec)?.filter(|spec| spec.build.is_some()) {
        Some(spec) => project.store().set(&spec, json!({"status": "done"})),
        None => build.forget(repo),
    }
}

/// `abort`: ends a build, and puts the spec back in the checkout as it was. Gives where the work went.
pub fn abort(repo: &Repo, id: &SpecId) -> Result<Leftovers> {
    if BuildState::load(repo, id)?.is_none_or(|build| build.merged.is_some()) {
        let _lease = BuildState::lease(repo, id)?;
        return match Ledger::archive(repo, id)? {
            Some(_) => Ok(Leftovers::default()),
            None => Err(Error::input(format!("{id} is not being built"))),
        };
    }
    let from_runs = cancel_runs(repo, id)?;
    let _lease = BuildState::lease(repo, id)?
        .ok_or_else(|| Error::needs_person(format!("{id} is held by a live run; try again")))?;
    // The run that was stopped may have changed the record.
    let Some(build) = BuildState::load(repo, id)?.filter(|build| build.merged.is_none()) else {
        return Err(Error::input(format!("{id} has just been merged")));
    };
    let mut leftovers = give_up(repo, &build)?;
    leftovers.refs.extend(from_runs);
    Ledger::archive(repo, id)?;
    // If it stayed ready, the next unattended run would start it again.
    let store = Store::new(repo);
    if let Some(spec) = store.spec(id)? {
        store.set(&spec, json!({"ready": false}))?;
    }
    Ok(leftovers)
}

/// Ends the spec's unfinished runs. Gives where their work is kept.
pub fn cancel_runs(repo: &Repo, spec: &SpecId) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    for run in runs::unfinished(repo)?.into_iter().filter(|run| run.builds(spec.as_str())) {
        kept.extend(cancel(repo, &run.id)?);
    }
    Ok(kept)
}

/// Ends a build that is not merged. The caller holds the spec's lease.
pub fn give_up(repo: &Repo, build: &BuildState) -> Result<Leftovers> {
    let local = forge::local(repo, &Default::default());
    if let Some(pull) = local.find(&build.branch)?.filter(PullRequest::is_open) {
        local.close(&pull)?;
    }
    spec_files::move_back_to_checkout(repo, build)?;
    let kept = teardown::remove_all(repo, build, None)?;
    build.forget(repo)?;
    Ok(kept)
}
