//! Taking a run up again, with or without an answer, or ending it for good.

use std::sync::Arc;

use super::{Launch, Plan, RunReport, Watcher};
use crate::agent;
use crate::base::{Error, Result};
use crate::config::{Config, Source};
use crate::effects;
use crate::journal::{Journal, Record, ResultType, RunId, Wait, runs};
use crate::repo::{ObjectId, Repo, Snapshots, history};

/// What a parked run is told.
pub enum Reply {
    Agent { step: String, result_type: Option<ResultType>, result: std::result::Result<String, String> },
    Person(String),
}

/// `watcher` is given the run's launch, which says how it is to be shown.
pub fn resume(
    repo: &Repo,
    id: &RunId,
    reply: Option<Reply>,
    watcher: impl FnOnce(&Launch) -> Watcher,
) -> Result<(Launch, RunReport)> {
    let mut journal = Journal::open(repo, id)?;
    if let Some((status, reason)) = journal.ended() {
        return Err(Error::input(format!("run {id} has ended, so nothing was changed"))
            .detail(format!("{status}: {reason}"))
            .next(format!("stagekeep log {id}")));
    }
    let launch: Launch = serde_json::from_value(journal.header.launch.clone()).map_err(|error| {
        Error::input(format!("cannot tell what run {id} was doing: {error}")).hint("upgrade stagekeep")
    })?;
    // The checkout where it began, which need not be this one.
    let checkout = Repo::discover(&journal.header.checkout)
        .ok()
        .filter(|found| found.common_dir == repo.common_dir && found.root == journal.header.checkout);
    let checkout = checkout.unwrap_or_else(|| repo.clone());
    let config = Config::read(Source::saved(&checkout, journal.header.config.clone()))?;
    let plan = Plan::new(&checkout, Arc::new(config), launch.clone())?;
    if let Some(reply) = reply {
        let answered = accept(&journal, reply)?;
        journal.append(answered)?;
    }
    let watcher = watcher(&launch);
    if journal.was_torn {
        (watcher.attendant.note)(
            "the journal's last write had been cut off; the run goes on from the one before",
        );
    }
    Ok((launch, plan.carry_on(journal, watcher)))
}

fn accept(journal: &Journal, reply: Reply) -> Result<Record> {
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
pub fn cancel(repo: &Repo, id: &RunId) -> Result<Vec<String>> {
    runs::stop(repo, id)?;
    let journal = Journal::open(repo, id).ok();
    if let Some((status, _)) = journal.as_ref().and_then(Journal::ended) {
        return Err(Error::input(format!("run {id} has ended already, as `{status}`")));
    }
    let (snapshots, head) = (Snapshots::new(repo), history::head(repo)?);
    let mut kept = Vec::new();
    // The journal may be past reading, so take the snapshots from the run's pins.
    let mut pinned = effects::pinned(repo, id)?;
    let lines = runs::lines(repo, id).unwrap_or_default();
    let mentions = |tree: &ObjectId| {
        lines.iter().position(|line| serde_json::json!(line).to_string().contains(tree.as_str()))
    };
    if !lines.is_empty() {
        pinned.sort_by_cached_key(mentions);
        // The first is where it began.
        pinned = pinned.into_iter().skip(1).last().into_iter().collect();
    }
    for tree in pinned {
        kept.push(effects::keep(
            &snapshots,
            id,
            head.as_ref(),
            &snapshots.load(&tree)?,
            "The run was cancelled.",
        )?);
    }
    kept.extend(effects::clear_away(&snapshots, id, head.as_ref())?);
    match journal {
        Some(mut journal) => journal
            .append(Record::Ended { status: "cancelled".into(), reason: "by `stagekeep cancel`".into() })?,
        None => runs::give_up(repo, id)?,
    }
    Ok(kept)
}
