//! What resuming a run needs: the setting that it began in, and the reply that it waits for.

use std::sync::Arc;

use crate::agent;
use crate::base::text::clip;
use crate::base::{Error, Result};
use crate::config::{Config, ConfigSource};
use crate::effects::{parked_error, signed_yes};
use crate::gate::signature;
use crate::journal::{Journal, Question, Record, ResultType, Wait};
use crate::repo::Repo;

/// The answer to what a parked run waits for. An agent's `result` is an `Err` if the agent gives up.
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
    let config = Config::read(ConfigSource::saved(&checkout, header.config.clone()))?;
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
            let signer = signature::signer(&gate.token, &text, operators)?.ok_or_else(unsigned)?;
            Ok(signed_yes(&signer).into())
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
                Err(error) => Err(clip(&error, 8000)),
            }
        }
        _ => {
            let waiting = parked_error(id, wait);
            return Err(Error::input(format!(
                "that is not what run {id} waits for now, so nothing was changed"
            ))
            .detail(&waiting.message)
            .next(waiting.next.clone().unwrap_or_default()));
        }
    };
    Ok(Record::Answered { key: *key, answer })
}
