//! Building under a claim on the remote, so that workers on many machines share the specs.

use super::branch;
use super::invocation::Project;
use super::record::MAX_STRIKES;
use super::stop::{Stop, StopKind};
use crate::base::{Digest, Result};
use crate::conductor::RunReport;
use crate::forge::{Claim, Lease};
use crate::repo::{ObjectId, branches, history, listing};
use crate::sandbox::Status;
use crate::store::{Blocker, BuildState, SpecId, spec_paths};

/// The stop for a spec that an earlier worker left for a person, whose text has not changed since.
pub fn held_back(project: &Project, id: &SpecId, claim: &Claim) -> Result<Option<Stop>> {
    let Some(Blocker { text: why, spec_hash }) = &claim.held_back else { return Ok(None) };
    let base = project.forge.fetch(&project.forge.default_branch()?)?;
    let stop = Stop::needs_person(format!("{id} waits for a person: {why}")).next("stagekeep claims".into());
    Ok((text_digest(project, base, id)? == *spec_hash).then_some(stop))
}

/// Gives up our build of the spec, if another worker has carried the spec further since.
pub fn catch_up(project: &Project, id: &SpecId, lease: &Lease) -> Result<()> {
    let (repo, spec) = (&project.repo, project.spec(id)?);
    let Some(build) = spec.open_build() else { return Ok(()) };
    // A worker that finished has left no claim, and a branch that we never pushed.
    let published = if build.pushed_at.is_none() { project.forge.fetch(&build.branch)? } else { None };
    BuildState::update(repo, id, |build| pass_on_question(build, lease))?;
    let Some(work) = furthest_work(project, Some(lease), published)? else { return Ok(()) };
    let is_ours = match branches::tip(repo, &build.branch)? {
        _ if build.shared.as_ref() == Some(&work) => true,
        Some(tip) => history::is_ancestor(repo, &work, &tip)?,
        None => false,
    };
    if !is_ours {
        project.note_kept(&branch::cancel_runs(repo, id)?);
        project.note(&format!("another worker has gone on with {id}"));
        project.note_all(branch::give_up(repo, build)?.notes());
    }
    Ok(())
}

/// The commit to go on from: the work under the claim, unless the branch's `tip` holds that already.
pub fn furthest_work(
    project: &Project,
    lease: Option<&Lease>,
    tip: Option<ObjectId>,
) -> Result<Option<ObjectId>> {
    Ok(match (lease.and_then(|lease| lease.claim().work), tip) {
        (Some(work), Some(tip)) if history::is_ancestor(&project.repo, &work, &tip)? => Some(tip),
        (work, tip) => work.or(tip),
    })
}

/// Starts a build from what the last worker left. Receipts and consent never come from the remote, so the branch
/// is checked and reviewed here again.
pub fn inherit(build: &mut BuildState, lease: &Lease) {
    let claim = lease.claim();
    build.strikes = if claim.held_back.is_some() { 0 } else { claim.strikes };
    if claim.work.is_some() {
        build.is_planned = claim.is_planned;
        build.decisions = claim.decisions;
        build.stages = claim.stages;
        build.shared = claim.work;
        pass_on_question(build, lease);
    }
}

/// Tells the agent what the last worker stopped for. Setting `last_failure` also makes the next `work` hop merge
/// the base in, which is where a person's answer would be.
fn pass_on_question(build: &mut BuildState, lease: &Lease) {
    if let Some(Blocker { text: why, .. }) = lease.claim().held_back {
        build.strikes = 0;
        build.last_failure = format!("The spec may answer this now: {why}");
    }
}

/// Gives the claim up, and tells the next worker how the build ended. A build that waits for its driver keeps the
/// claim until the lease ends.
pub fn release(project: &Project, id: &SpecId, lease: &Lease, stop: &Stop, last_run: Option<&RunReport>) {
    if stop.kind == StopKind::WaitingAgent {
        return;
    }
    let mut claim = lease.claim();
    if let Ok(Some(BuildState { merged: None, strikes, .. })) = BuildState::load(&project.repo, id) {
        claim.strikes = strikes;
    }
    // An error may be this machine's alone, and its text may hold whatever a child printed. So it is not shared.
    let is_error = stop.error.is_some() || last_run.is_some_and(|run| run.status == Status::Error);
    let why = match stop.kind {
        StopKind::WaitingPerson => Some(stop.reason.clone()),
        StopKind::HasQuestions | StopKind::GateAsked | StopKind::NeedsPerson if !is_error => {
            Some(stop.reason.clone())
        }
        _ => (claim.strikes >= MAX_STRIKES).then(|| format!("{MAX_STRIKES} hops in a row moved nothing")),
    };
    let is_handed_over = stop.pull.is_some() || stop.kind == StopKind::AlreadyMerged;
    let has_news = claim.strikes > 0 || why.is_some() || (claim.work.is_some() && !is_handed_over);
    let text_on_base = || {
        let base = branches::last_seen(&project.repo, &project.forge.default_branch()?, true)?;
        text_digest(project, base, id)
    };
    claim.held_back = why.and_then(|text| Some(Blocker { text, spec_hash: text_on_base().ok()? }));
    if let Err(error) = lease.release(has_news.then_some(claim)) {
        project.note(&format!("the claim on {id} stays until its lease ends: {error}"));
    }
}

/// A digest of the spec's text in `commit`.
fn text_digest(project: &Project, commit: Option<ObjectId>, id: &SpecId) -> Result<Digest> {
    let paths = spec_paths(id, "md");
    let found = commit.map(|commit| listing::tree(&project.repo, &commit, &paths)).transpose()?;
    Ok(Digest::of_json(&found.into_iter().flatten().map(|entry| entry.blob).collect::<Vec<_>>()))
}
