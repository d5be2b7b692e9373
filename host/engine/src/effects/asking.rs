//! Putting a step to an agent, or a question to the person. Either may park the run.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::children::Place;
use super::launcher::AgentLauncher;
use super::replay::Answer;
use super::setup::Preparation;
use super::{Effects, OpenReview, Ran, Spending};
use crate::agent::{self, Usage};
use crate::base::text::clip;
use crate::base::{Error, Result};
use crate::config::{Backend, Config};
use crate::journal::{AgentRequest, Key, Question, Wait};
use crate::policy::{Access, CONFIG_PATH, Name};
use crate::repo::copies::{Contents, CopyKind, TreeCopy};
use crate::repo::{RepoPath, Worktree};
use crate::view::Tree;

const YES: &str = "yes";
const SIGNED_YES: &str = "yes, signed by ";

/// What a run's caller has said about agents.
#[derive(Clone)]
pub struct AgentOptions {
    /// The back end for every stage, whatever the config says.
    pub forced: Option<Backend>,
    pub is_attended: bool,
    pub spending: Option<Arc<Spending>>,
}

pub(super) struct AgentCall<'a> {
    pub request: AgentRequest,
    pub tree: &'a Tree,
    pub access: &'a Access,
    /// The route's step, under whose name progress is shown.
    pub step: &'a Name,
    /// Set if the stage is the reviewer.
    pub review: Option<&'a OpenReview>,
}

pub(super) struct AgentReply {
    pub answer: Answer,
    pub backend: Backend,
    pub usage: Usage,
    /// Where the agent worked.
    pub worktree: Worktree,
    /// A file of the spec's that the agent changed, and that has been put back.
    pub tampered: Option<RepoPath>,
}

/// The back end that answers `stage`: the forced one, or the configured one, or the driver where someone attends.
/// `None` if the stage needs an agent and has none.
pub fn choose_backend(
    config: &Config,
    stage: &Name,
    forced: Option<Backend>,
    is_attended: bool,
) -> Option<Backend> {
    let asks_no_agent =
        || config.unchecked_stage(stage).is_ok_and(|stage| stage.access.granted.agent.is_none());
    forced
        .or(config.agents.for_stage(stage).backend)
        .or_else(|| (is_attended || asks_no_agent()).then_some(Backend::Driver))
}

/// The error for when [`choose_backend`] finds none. `needed_by` is a stage or a spec, in words.
pub fn no_backend_error(needed_by: impl std::fmt::Display) -> Error {
    Error::needs_person(format!("no agent is configured, and {needed_by} needs one")).hint(format!(
        "set `backend` under [agent] in {CONFIG_PATH}, or pass `--agent driver` to answer the steps yourself"
    ))
}

impl AgentOptions {
    pub(crate) fn backend_for(&self, config: &Config, stage: &Name) -> Result<Backend> {
        choose_backend(config, stage, self.forced, self.is_attended)
            .ok_or_else(|| no_backend_error(format!("stage `{stage}`")))
    }
}

/// Has the stage's back end answer `call`, which is the effect at `key`.
pub(super) fn ask_agent(effects: &Effects, key: Key, call: &AgentCall<'_>) -> Result<AgentReply> {
    let AgentCall { request, tree, .. } = call;
    let spending = effects.agents().spending.as_deref();
    // Once the driver has been told where to edit, that folder is the driver's until it answers.
    let is_with_driver = effects.log().has_parked_at(key);
    let backend = if is_with_driver {
        Backend::Driver
    } else {
        let backend = effects.agents().backend_for(effects.config(), &request.stage)?;
        if let Some(spending) = spending {
            spending.begin_round()?;
        }
        backend
    };
    // A model behind an API sees no files, and an agent that only answers gets a copy.
    let works_there = backend == Backend::Driver || (request.edits && backend != Backend::Api);
    let worktree = if works_there && !is_with_driver {
        effects.worktrees().holding(tree)?
    } else {
        effects.worktrees().current()?
    };

    let mut usage = Usage::default();
    let answer = if backend == Backend::Driver {
        if !is_with_driver {
            hand_to_driver(effects, call, &worktree)?;
        }
        effects
            .log()
            .answer_or_park(key, Wait::Agent { request: request.clone(), folder: worktree.root.clone() })?
    } else {
        let settings = effects.config().agents.for_stage(&request.stage).for_backend(backend);
        let mut copy = None;
        let place = match (backend, request.edits) {
            (Backend::Api, _) => Place { folders: worktree.child_folders(), editable: None },
            (_, true) => place_to_edit(effects, call, &worktree)?,
            (_, false) => Place { folders: copy.insert(copy_to_read(call)?).for_reading()?, editable: None },
        };
        let launcher = AgentLauncher::new(effects.repo(), effects.ui(), call, &settings, &place);
        (effects.ui().progress)(call.step, "asking the agent");
        agent::converse(backend, &settings, request, &mut usage, &launcher)?
    };
    let tampered = effects.worktrees().restore_store(&worktree)?;
    if let Some(spending) = spending {
        spending.add(usage);
    }
    Ok(AgentReply { answer, backend, usage, worktree, tampered })
}

/// Readies `worktree` for the driving agent, which is not confined.
fn hand_to_driver(effects: &Effects, call: &AgentCall<'_>, worktree: &Worktree) -> Result<()> {
    if call.request.edits
        && let Some(setup) = effects.commands().set_up(worktree, call.tree, call.step)?
    {
        note_if_failed(effects, &setup);
    }
    // Also where the driver is only to read, since running the tests there may leave files.
    effects.commands().place_in(worktree, worktree.child_folders(), call.tree)?;
    effects.worktrees().save_store(worktree)
}

fn place_to_edit<'a>(effects: &Effects, call: &AgentCall<'a>, worktree: &Worktree) -> Result<Place<'a>> {
    let preparation =
        Preparation { runner: effects.commands(), tree: call.tree, step: call.step, command: None };
    let folders = match preparation.for_worktree(worktree)? {
        ControlFlow::Continue(folders) => folders,
        ControlFlow::Break(setup) => {
            note_if_failed(effects, &setup);
            worktree.child_folders()
        }
    };
    effects.commands().place_in(worktree, folders, call.tree)
}

/// A `setup` that fails doesn't stop the step, since the agent may be there to fix it.
fn note_if_failed(effects: &Effects, setup: &Ran) {
    if !setup.passed() {
        let last = setup.output.lines().rfind(|line| !line.trim().is_empty());
        let cause = last.map(|line| format!(": {}", clip(line, 300))).unwrap_or_default();
        (effects.ui().note)(&format!("{} in the agent's worktree{cause}", setup.how_it_ended()));
    }
}

/// A copy with just the files that the agent's stage may read.
fn copy_to_read(call: &AgentCall<'_>) -> Result<TreeCopy> {
    let files = match call.review {
        Some(review) => review.files()?,
        None => call.access.readable(call.tree.whole()?),
    };
    let mut copy = TreeCopy::take(&call.tree.snapshots, CopyKind::Reading)?;
    copy.hold(&Arc::new(Contents::of_files(&call.tree.repo, &files)?))?;
    Ok(copy)
}

/// Gives the person's answer, as an effect of its own. At a terminal they are asked at once; otherwise the run parks.
pub fn ask_person(effects: &Effects, question: &Question) -> Result<String> {
    let about = question.stage.as_ref().map_or("", Name::as_str);
    effects.log().once("question", about, question, |key| answer_at(effects, key, question))
}

/// Asks the person a question of the host's, and gives whether they said yes.
pub fn confirm(effects: &Effects, text: String) -> Result<bool> {
    Ok(is_yes(&ask_person(effects, &Question::yes_or_no(text))?))
}

/// Gives the person's answer to a question that comes up within the effect at `key`.
pub(super) fn answer_at(effects: &Effects, key: Key, question: &Question) -> Result<String> {
    let needs_signature = question.gate.as_ref().is_some_and(|gate| gate.needs_signature);
    match &effects.ui().ask {
        Some(ask) if !effects.log().has_answer(key) && !needs_signature => ask(question),
        _ => {
            let answer =
                effects.log().answer_or_park(key, Wait::Person(question.clone()))?.unwrap_or_default();
            Ok(answer.as_str().unwrap_or_default().to_owned())
        }
    }
}

/// How the journal stores a yes that the operator `signer` has signed.
pub fn signed_yes(signer: &str) -> String {
    format!("{SIGNED_YES}{signer}")
}

/// Whether the stored answer to a yes-or-no question is a yes, signed or not.
pub fn is_yes(answer: &str) -> bool {
    answer == YES || answer.strip_prefix(SIGNED_YES).is_some()
}
