//! The next step, from the repository's state alone.

use crate::base::Result;
use crate::base::text::{count, shell_word};
use crate::conductor::pilot::ask_again;
use crate::config::Config;
use crate::effects::parked_error;
use crate::gate::Ledger;
use crate::journal::runs::{self, State};
use crate::repo::{Repo, is_in_store};
use crate::store::goal::Goal;
use crate::store::{Spec, Store};
use crate::view::{Scope, Source, Tree};

/// Why, and the command. What is under way comes before what could be started.
pub fn recommend(repo: &Repo, config: &Config) -> Result<(String, String)> {
    for run in runs::unfinished(repo)? {
        match &run.state {
            State::Waiting(wait) => {
                let parked = parked_error(&run.id, wait);
                return Ok((parked.message.clone(), parked.next.clone().unwrap_or_default()));
            }
            State::Stopped => {
                return Ok((
                    format!("run {} stopped before its end", run.id),
                    format!("stagekeep resume {}", run.id),
                ));
            }
            _ => {}
        }
    }
    let store = Store::new(repo);
    let specs = store.specs()?;
    let flow =
        |spec: &Spec, why: &str| Ok((format!("{} {why}", spec.id), format!("stagekeep flow {}", spec.id)));
    for spec in specs.iter().filter(|spec| spec.is_under_way()) {
        let ledger = Ledger::load(repo, &spec.id)?;
        if ledger.is_gated() {
            return Ok((format!("{} is on the gated route", spec.id), ask_again(&spec.id, &ledger)));
        }
        if spec.open_build().is_some() && spec.is_wanted(true) {
            return flow(spec, if spec.is_open() { "is being built" } else { "is built, and not merged" });
        }
    }
    let is_delivered =
        |id: &String| specs.iter().any(|other| other.id.as_str() == id && other.is_delivered());
    let mut open =
        specs.iter().filter(|spec| spec.is_open() && spec.fields.depends_on_epics.iter().all(is_delivered));
    if let Some(spec) = open.clone().find(|spec| spec.is_wanted(true)) {
        return flow(
            spec,
            if store.open_questions(spec)?.is_empty() { "is ready" } else { "has questions for you" },
        );
    }
    let tree = Tree::new(repo, Source::Checkout, Scope::default())?;
    if let changed @ 1.. =
        tree.differences()?.iter().filter(|difference| !is_in_store(&difference.path)).count()
    {
        return Ok((
            format!("you have uncommitted changes to {}", count(changed, "file")),
            "stagekeep check".into(),
        ));
    }
    if let Some(spec) = open.next_back() {
        if Goal::fits(repo, config, spec)? {
            return Ok((
                format!("{} is a goal that has not been met", spec.id),
                format!("stagekeep flow --goal {}", spec.id),
            ));
        }
        return Ok((
            format!("{} is a draft, to be read and readied", spec.id),
            format!("stagekeep spec show {}", spec.id),
        ));
    }
    if let Some(item) = store.roadmap()?.into_iter().find(|item| !item.is_done && item.spec.is_none()) {
        return Ok((
            format!("the roadmap's next item is: {}", item.text),
            format!("stagekeep roadmap pick {}", item.number),
        ));
    }
    Ok(match config.exists() {
        false => ("this project has no config yet".into(), "stagekeep init".into()),
        true => (
            "nothing is under way or waiting".into(),
            format!("stagekeep flow {}", shell_word("What should we build next?")),
        ),
    })
}
