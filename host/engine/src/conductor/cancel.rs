//! Ending a run for good, and telling whether a person has worked on its spec since it stopped.

use std::sync::Arc;

use super::Editor;
use crate::base::{Error, Result, interrupt};
use crate::effects::{clear_away, keep, restore_store};
use crate::journal::runs::{self, RunPosition};
use crate::journal::{Journal, Record, RunId, Wait};
use crate::repo::{Repo, Snapshots, branches};
use crate::store::{BuildState, SpecId};

/// Stops the run if it is live, and ends it. Gives the refs under which its work is kept. `edits_by` is that of the
/// run's request, and matters only for a run on a spec's branch.
pub fn cancel(repo: &Repo, id: &RunId, edits_by: Editor) -> Result<Vec<String>> {
    runs::stop(repo, id)?;
    let journal = Journal::open(repo, id).ok();
    if let Some((status, _)) = journal.as_ref().and_then(Journal::ended) {
        return Err(Error::input(format!("run {id} has ended already, as `{status}`")));
    }
    let snapshots = Snapshots::new(repo);
    let position = runs::position(repo, id);
    let head = position.as_ref().and_then(|position| position.head.as_ref());
    let mut kept = Vec::new();
    if let Some(position) = &position {
        if position.tree != position.start {
            kept.push(keep(
                &snapshots,
                id,
                head,
                &snapshots.load(&position.tree)?,
                "The run was cancelled.",
            )?);
        }
        if let Some(build) = build_of(repo, id)
            && undo_unfinished_step(&snapshots, id, &build, position, edits_by, &mut kept).is_err()
        {
            // A child may have left the worktree in a state that can't be read. The next run makes it again.
            interrupt::check()?;
            let worktree = build.open_worktree(&snapshots);
            kept.extend(worktree.set_all_aside()?.map(|moved| moved.folder));
            worktree.retire()?;
        }
    }
    kept.extend(clear_away(&snapshots, id, head)?);
    match journal {
        Some(mut journal) => journal
            .append(Record::Ended { status: "cancelled".into(), reason: "by `stagekeep cancel`".into() })?,
        None => runs::give_up(repo, id)?,
    }
    Ok(kept)
}

/// Whether a person has committed or edited in the spec's worktree since `run` stopped. The run is then about an
/// older tree, and resuming it would undo their work.
pub fn is_overtaken(repo: &Repo, run: &RunId, build: &BuildState, edits_by: Editor) -> Result<bool> {
    if build.require_worktree_on_branch(repo).is_err() {
        return Ok(true);
    }
    let Some(position) = runs::position(repo, run) else { return Ok(false) };
    let tip = branches::tip(repo, &build.local_branch())?;
    let is_the_runs = tip.is_some() && (tip == position.head || tip == position.moving_from);
    // A driver that was told to edit the worktree may also commit there. It may not merge or rebase.
    let is_the_drivers = || match (&position.head, &tip) {
        (Some(head), Some(tip)) if waits_for_edits(repo, run) => branches::only_adds_commits(repo, head, tip),
        _ => Ok(false),
    };
    if !is_the_runs && !is_the_drivers()? {
        return Ok(true);
    }
    let worktree = build.open_worktree(&Snapshots::new(repo));
    let found = worktree.observe()?;
    Ok(worktree.was_edited_by_hand(&found)
        || (edits_by == Editor::Person && worktree.is_unexpected(&found.snapshot)))
}

/// Whether the run's unfinished effect is an agent step that was handed to the driver to edit files.
fn waits_for_edits(repo: &Repo, run: &RunId) -> bool {
    let records = runs::lines(repo, run).unwrap_or_default().into_iter().map(|line| line.record);
    let mut open = records.rev().take_while(|record| !matches!(record, Record::Done { .. }));
    open.any(
        |record| matches!(record, Record::Parked { wait: Wait::Agent { request, .. }, .. } if request.edits),
    )
}

/// The state of the spec that `run` builds, if that spec has a worktree.
fn build_of(repo: &Repo, run: &RunId) -> Option<BuildState> {
    let spec = SpecId::parse(&runs::summary(repo, run.clone()).header?.spec?)?;
    BuildState::load(repo, &spec).ok()?.filter(BuildState::has_worktree)
}

/// Puts the spec's worktree back as the run's last finished step left it, and adds what it keeps to `kept`. The
/// worktree outlasts the run, and the next run would take an agent's unfinished edits for the person's.
fn undo_unfinished_step(
    snapshots: &Arc<Snapshots>,
    run: &RunId,
    build: &BuildState,
    position: &RunPosition,
    edits_by: Editor,
    kept: &mut Vec<String>,
) -> Result<()> {
    let worktree = build.open_worktree(snapshots);
    if !is_overtaken(&snapshots.repo, run, build, edits_by)? {
        let found = worktree.observe()?;
        let finished = snapshots.load(&position.finished)?;
        if worktree.is_unexpected(&found.snapshot) {
            let why = "It was in the worktree when the run was cancelled.";
            kept.push(keep(snapshots, run, position.head.as_ref(), &found.snapshot, why)?);
        }
        kept.extend(worktree.clear_way_for(&found, &finished)?.map(|moved| moved.folder));
        // If the driver has committed, the files stay, since older ones would read as undoing that commit.
        let tip = branches::tip(&snapshots.repo, &build.local_branch())?;
        if tip == position.head || tip == position.moving_from {
            worktree.restore(&found, &finished)?;
        }
    }
    kept.extend(restore_store(snapshots, run, &worktree, &build.spec)?.map(|(_, name)| name));
    Ok(())
}
