//! Taking a run up again, with or without an answer, or ending it for good.

use std::sync::Arc;

use super::Editor;
use super::overtaken::is_overtaken;
use crate::agent;
use crate::base::{Error, Result, interrupt};
use crate::config::{Config, Source};
use crate::effects::{self, restore_store};
use crate::gate::signature;
use crate::journal::{Journal, Question, Record, ResultType, RunId, Wait, runs};
use crate::repo::{Repo, Snapshots, branches};
use crate::store::{BuildState, SpecId};

/// What a parked run is told.
pub enum Reply {
    Agent { step: String, result_type: Option<ResultType>, result: std::result::Result<String, String> },
    Person(String),
}

/// The checkout where a run began, if that is still there, and the config that the run began with.
pub fn saved_setting(repo: &Repo, journal: &Journal) -> Result<(Repo, Arc<Config>)> {
    let header = &journal.header;
    let checkout = Repo::discover(&header.checkout)
        .ok()
        .filter(|found| found.common_dir == repo.common_dir && found.root == header.checkout)
        .unwrap_or_else(|| repo.clone());
    let config = Config::read(Source::saved(&checkout, header.config.clone()))?;
    Ok((checkout, config.into()))
}

/// Checks `reply` against what the run waits for, and adds it to the journal.
pub fn record_reply(journal: &mut Journal, reply: Reply, config: &Config) -> Result<()> {
    let answered = accept(journal, reply, &config.gates.operators)?;
    journal.append(answered)
}

fn accept(journal: &Journal, reply: Reply, operators: &[String]) -> Result<Record> {
    let id = &journal.header.id;
    let Some((key, wait)) = journal.waiting() else {
        return Err(Error::input(format!("run {id} waits for no answer, so nothing was changed"))
            .next(format!("stagekeep resume {id}")));
    };
    let still_open = |why: String| {
        Error::input(format!("the answer was refused: {why}"))
            .detail("nothing was changed, and the step is still open")
    };
    let answer = match (wait, reply) {
        (Wait::Person(Question { gate: Some(gate), .. }), Reply::Person(text))
            if gate.needs_signature && !text.trim().eq_ignore_ascii_case("no") =>
        {
            let unsigned =
                || still_open(format!("an operator has to sign it: `stagekeep sign {}`", gate.token));
            Ok(format!(
                "yes, signed by {}",
                signature::signer(&gate.token, &text, operators)?.ok_or_else(unsigned)?
            )
            .into())
        }
        (Wait::Person(question), Reply::Person(text)) => {
            Ok(question.accept(&text).map_err(still_open)?.into())
        }
        (Wait::Agent { request, .. }, Reply::Agent { step, result_type, result })
            if request.step.as_str() == step =>
        {
            match result {
                Ok(_) if result_type == Some(ResultType::Json) && request.result_type == ResultType::Text => {
                    return Err(still_open("this step takes text, so drop `--type json`".into()));
                }
                Ok(text) => Ok(agent::accept(request, &text).map_err(still_open)?),
                Err(error) => Err(crate::base::text::clip(&error, 8000)),
            }
        }
        _ => {
            let waiting = effects::parked_error(id, wait);
            return Err(Error::input(format!(
                "that is not what run {id} waits for now, so nothing was changed"
            ))
            .detail(&waiting.message)
            .next(waiting.next.clone().unwrap_or_default()));
        }
    };
    Ok(Record::Answered { key: *key, answer })
}

/// Stops the run if it is live, and ends it. Gives the refs under which its work is kept.
pub fn cancel(repo: &Repo, id: &RunId, edits_by: Editor) -> Result<Vec<String>> {
    runs::stop(repo, id)?;
    let journal = Journal::open(repo, id).ok();
    if let Some((status, _)) = journal.as_ref().and_then(Journal::ended) {
        return Err(Error::input(format!("run {id} has ended already, as `{status}`")));
    }
    let (snapshots, position) = (Snapshots::new(repo), runs::position(repo, id));
    let head = position.as_ref().and_then(|position| position.head.as_ref());
    let mut kept = Vec::new();
    if let Some(position) = position.as_ref().filter(|position| position.tree != position.start) {
        kept.push(effects::keep(
            &snapshots,
            id,
            head,
            &snapshots.load(&position.tree)?,
            "The run was cancelled.",
        )?);
    }
    let spec = runs::summary(repo, id.clone()).header.and_then(|header| SpecId::parse(&header.spec?));
    let build =
        spec.and_then(|spec| BuildState::load(repo, &spec).ok().flatten()).filter(BuildState::has_worktree);
    if let Some((build, position)) = build.zip(position.as_ref())
        && undo_unfinished_step(&snapshots, id, &build, position, edits_by, &mut kept).is_err()
    {
        // A child may have left it in a state that we can't read. The next run makes it again from the branch.
        interrupt::check()?;
        let worktree = build.open_worktree(&snapshots);
        kept.extend(worktree.set_all_aside()?.map(|moved| moved.folder));
        worktree.retire()?;
    }
    kept.extend(effects::clear_away(&snapshots, id, head)?);
    match journal {
        Some(mut journal) => journal
            .append(Record::Ended { status: "cancelled".into(), reason: "by `stagekeep cancel`".into() })?,
        None => runs::give_up(repo, id)?,
    }
    Ok(kept)
}

/// A spec's worktree outlasts its run, and the next run would take an unfinished agent's edits for the person's.
fn undo_unfinished_step(
    snapshots: &Arc<Snapshots>,
    run: &RunId,
    build: &BuildState,
    position: &runs::RunPosition,
    edits_by: Editor,
    kept: &mut Vec<String>,
) -> Result<()> {
    let worktree = build.open_worktree(snapshots);
    if !is_overtaken(&snapshots.repo, run, build, edits_by)? {
        let (found, finished) = (worktree.observe()?, snapshots.load(&position.finished)?);
        if worktree.is_unexpected(&found.snapshot) {
            let why = "It was in the worktree when the run was cancelled.";
            kept.push(effects::keep(snapshots, run, position.head.as_ref(), &found.snapshot, why)?);
        }
        kept.extend(worktree.clear_way_for(&found, &finished)?.map(|moved| moved.folder));
        // Behind a commit that a driver has made, the files would read as undoing that commit.
        let tip = branches::tip(&snapshots.repo, &build.local_branch())?;
        if tip == position.head || tip == position.moving_from {
            worktree.restore(&found, &finished)?;
        }
    }
    kept.extend(restore_store(snapshots, run, &worktree, &build.spec)?.map(|(_, name)| name));
    Ok(())
}
