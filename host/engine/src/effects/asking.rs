//! Putting a step to an agent, or a question to the person. Either may park the run.

use serde_json::Value;

use super::Effects;
use super::launcher::AgentLauncher;
use crate::agent::{self, Usage};
use crate::base::{Error, ErrorKind, Result, files};
use crate::config::{Backend, Config};
use crate::journal::{AgentRequest, Key, Question, Record, RunId, Wait};
use crate::policy::{Access, CONFIG_PATH, Name};

use crate::repo::{RepoPath, Worktree};
use crate::view::Tree;

pub struct AgentCall<'a> {
    pub request: AgentRequest,
    pub tree: &'a Tree,
    pub access: &'a Access,
    /// The route's step, which shows the progress.
    pub step: &'a Name,
}

pub(super) struct Reply {
    pub answer: std::result::Result<Value, String>,
    pub backend: Backend,
    pub usage: Usage,
    /// Where it worked, if it was to edit.
    pub worktree: Option<Worktree>,
    /// A file of the spec's that it changed, and that has been put back.
    pub tampered: Option<RepoPath>,
}

/// What a parked run ends with, for now.
pub fn parked_error(run: &RunId, wait: &Wait) -> Error {
    match wait {
        Wait::Agent { request, .. } => Error::new(
            ErrorKind::NeedsAgent,
            format!("run {run} waits for an agent to answer step {}", request.step),
        )
        .next(format!("stagekeep agent get {run} {}", request.step)),
        Wait::Person(question) => {
            Error::needs_person(question.to_string()).next(format!("stagekeep resume {run}"))
        }
    }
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

impl Effects {
    pub fn backend_for(&self, stage: &Name) -> Result<Backend> {
        choose_backend(&self.config, stage, self.forced_backend, self.is_attended)
            .ok_or_else(|| no_backend_error(format!("stage `{stage}`")))
    }

    pub(super) fn ask_agent(&mut self, key: Key, call: &AgentCall<'_>) -> Result<Reply> {
        let AgentCall { request, tree, .. } = call;
        let mut usage = Usage::default();
        // Once the driver has been told where to edit, that folder is the driver's until it answers.
        let is_with_driver = self.journal.answer(key).is_some()
            || self.journal.waiting().is_some_and(|(parked, _)| *parked == key);
        let backend = if is_with_driver { Backend::Driver } else { self.backend_for(&request.stage)? };
        let spending = self.spending.clone();
        spending.iter().filter(|_| !is_with_driver).try_for_each(|spending| spending.begin_round())?;
        let worktree = match (is_with_driver, request.edits, backend) {
            // A model behind an API sees no files.
            (true, ..) | (.., Backend::Api) => self.working_copy()?,
            (_, false, Backend::Driver) => self.worktree_holding(tree)?,
            (_, true, _) => {
                let worktree = self.worktree_holding(tree)?;
                // The agent may be there to mend it.
                if let Some(setup) = self.set_up(&worktree, tree, call.step)?.filter(|setup| !setup.passed())
                {
                    (self.ui.note)(&format!("{} in the agent's worktree", setup.how_it_ended()));
                }
                worktree
            }
            (_, false, _) => {
                let files = match &self.review {
                    Some(review) => review.files()?,
                    None => call.access.readable(tree.whole()?),
                };
                let readable = self.snapshots.of_stored(files.to_vec(), Vec::new())?;
                let sight = self.disposable(&format!("{}-sight", self.journal.header.id), &readable)?;
                // Another stage's agent may have seen more, and left it in the home folder.
                files::remove_tree(&sight.private.join("child"))?;
                sight
            }
        };

        let answer = if backend == Backend::Driver {
            if !is_with_driver {
                worktree.git_for_children(tree.head()?, tree.snapshot()?)?;
                self.guard_store(&worktree)?;
                // Also where it is only to read: running the tests there may leave files.
                worktree.lend()?;
            }
            self.answer_or_park(key, Wait::Agent { request: request.clone(), folder: worktree.root.clone() })?
        } else {
            let settings = self.config.agents.for_stage(&request.stage).for_backend(backend);
            let launcher = AgentLauncher {
                effects: self,
                call,
                settings: &settings,
                worktree: &worktree,
                given: Default::default(),
            };
            (self.ui.progress)(call.step, "asking the agent");
            agent::converse(backend, &settings, request, &mut usage, &launcher)?
        };
        let tampered = self.restore_store(&worktree)?;
        spending.iter().for_each(|spending| spending.add(usage));
        Ok(Reply { answer, backend, usage, worktree: request.edits.then_some(worktree), tampered })
    }

    /// At a terminal, the person is asked there and then.
    pub fn ask_person(&mut self, question: &Question) -> Result<String> {
        let about = question.stage.as_ref().map_or("", Name::as_str);
        self.once("question", about, question, |effects, key| effects.answer_at(key, question))
    }

    pub(super) fn answer_at(&mut self, key: Key, question: &Question) -> Result<String> {
        let needs_signature = question.gate.as_ref().is_some_and(|gate| gate.needs_signature);
        match self.ui.ask.clone() {
            Some(ask) if self.journal.answer(key).is_none() && !needs_signature => ask(question),
            _ => {
                let answer = self.answer_or_park(key, Wait::Person(question.clone()))?.unwrap_or_default();
                Ok(answer.as_str().unwrap_or_default().to_owned())
            }
        }
    }

    fn answer_or_park(&mut self, key: Key, wait: Wait) -> Result<std::result::Result<Value, String>> {
        if let Some(answer) = self.journal.answer(key) {
            return Ok(answer.clone());
        }
        let error = parked_error(&self.journal.header.id, &wait);
        if self.journal.waiting().is_none_or(|(parked, _)| *parked != key) {
            self.journal.append(Record::Parked { key, wait })?;
        }
        Err(error)
    }
}
