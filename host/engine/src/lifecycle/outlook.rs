//! What would come next, from the records alone: for `status`, `runs`, `doctor`, and a `flow` with no input.

use super::decide::{Action, next};
use super::hop::Hop;
use super::observe;
use super::options::Mode;
use super::stop::{Stop, StopKind};
use crate::base::Result;
use crate::base::text::{count, shell_word};
use crate::config::Config;
use crate::effects::parked_error;
use crate::forge::Consent;
use crate::gate::Ledger;
use crate::journal::runs::{self, State, Summary};
use crate::repo::{Repo, is_in_store};
use crate::store::goal::Goal;
use crate::store::{Spec, SpecId, Store};
use crate::view::{Scope, Source, Tree};

/// The next step, and why.
pub(super) struct Recommendation {
    pub why: String,
    pub command: String,
}

/// The hop or gate that is next for `spec`, or `blocked`. This starts no git process.
pub fn stage_of(repo: &Repo, spec: &Spec, unfinished: &[Summary]) -> &'static str {
    match next_action(repo, spec, unfinished) {
        Ok(Action::Run(hop, _) | Action::Resume(hop, _)) => hop.name(),
        Ok(Action::Stop(Stop { kind: StopKind::OnGatedRoute(gate), .. })) => gate.as_str(),
        _ => "blocked",
    }
}

/// The command that goes on with a spec, on whichever route it is.
pub fn command_for_spec(spec: &SpecId, ledger: &Ledger) -> String {
    if ledger.is_gated() {
        ledger.command_for(ledger.next_gate(), spec)
    } else {
        format!("stagekeep flow --auto {spec}")
    }
}

/// The command that deals with a run. `None` for one that is live or has ended.
pub fn command_for_run(run: &Summary) -> Option<String> {
    match &run.state {
        State::Waiting(wait) => parked_error(&run.id, wait).next.clone(),
        State::Stopped => Some(format!("stagekeep resume {}", run.id)),
        State::Unreadable(_) => Some(format!("stagekeep cancel {}", run.id)),
        State::Running | State::Ended { .. } => None,
    }
}

fn next_action(repo: &Repo, spec: &Spec, unfinished: &[Summary]) -> Result<Action> {
    Ok(next(&observe::records(repo, spec, unfinished)?, &Mode::default(), Consent::None))
}

/// What is under way comes before what could be started.
pub(super) fn recommend(repo: &Repo, config: &Config) -> Result<Recommendation> {
    let specs = Store::new(repo).specs()?;
    match under_way(repo, &specs)? {
        Some(recommendation) => Ok(recommendation),
        None => to_start(repo, config, &specs),
    }
}

fn under_way(repo: &Repo, specs: &[Spec]) -> Result<Option<Recommendation>> {
    let unfinished = runs::unfinished(repo)?;
    for run in &unfinished {
        let why = match &run.state {
            State::Waiting(wait) => parked_error(&run.id, wait).message.clone(),
            State::Stopped => format!("run {} stopped before its end", run.id),
            _ => continue,
        };
        return Ok(Some(Recommendation { why, command: command_for_run(run).unwrap_or_default() }));
    }
    for spec in specs.iter().filter(|spec| spec.is_under_way()) {
        let is_being_built = spec.open_build().is_some() && spec.is_wanted(true);
        if !is_being_built && !Ledger::load(repo, &spec.id)?.is_gated() {
            continue;
        }
        return Ok(Some(match next_action(repo, spec, &unfinished)? {
            Action::Stop(Stop { reason, next, .. }) => Recommendation {
                why: reason,
                command: next.unwrap_or(format!("stagekeep spec show {}", spec.id)),
            },
            Action::Run(Hop::Land, _) => flow_on(spec, "is built, and not merged"),
            _ => flow_on(spec, "is being built"),
        }));
    }
    Ok(None)
}

fn to_start(repo: &Repo, config: &Config, specs: &[Spec]) -> Result<Recommendation> {
    let store = Store::new(repo);
    let is_delivered =
        |id: &String| specs.iter().any(|other| other.id.as_str() == id && other.is_delivered());
    let mut open =
        specs.iter().filter(|spec| spec.is_open() && spec.fields.depends_on_epics.iter().all(is_delivered));
    if let Some(spec) = open.clone().find(|spec| spec.is_wanted(true)) {
        let has_questions = !store.open_questions(spec)?.is_empty();
        return Ok(flow_on(spec, if has_questions { "has questions for you" } else { "is ready" }));
    }
    let tree = Tree::new(repo, Source::Checkout, Scope::default())?;
    let changed = tree.differences()?.iter().filter(|difference| !is_in_store(&difference.path)).count();
    let (why, command) = if changed > 0 {
        (format!("you have uncommitted changes to {}", count(changed, "file")), "check".into())
    } else if let Some(spec) = open.next_back() {
        if Goal::fits(repo, config, spec)? {
            (format!("{} is a goal that has not been met", spec.id), format!("flow --goal {}", spec.id))
        } else {
            (format!("{} is a draft, to be read and readied", spec.id), format!("spec show {}", spec.id))
        }
    } else if let Some(item) = store.roadmap()?.into_iter().find(|item| !item.is_done && item.spec.is_none())
    {
        (format!("the roadmap's next item is: {}", item.text), format!("roadmap pick {}", item.number))
    } else if config.exists() {
        (
            "nothing is under way or waiting".into(),
            format!("flow {}", shell_word("What should we build next?")),
        )
    } else {
        ("this project has no config yet".into(), "init".into())
    };
    Ok(Recommendation { why, command: format!("stagekeep {command}") })
}

fn flow_on(spec: &Spec, why: &str) -> Recommendation {
    Recommendation { why: format!("{} {why}", spec.id), command: format!("stagekeep flow {}", spec.id) }
}
