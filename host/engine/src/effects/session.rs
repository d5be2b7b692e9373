//! The effects of one run of one stage. Each effect works on the tree as the stage has left it, and is journaled
//! together with the tree and the time that follow it, so that a replay sees the same.

use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::child_edits::Child;
use super::{AgentCall, Effects, Ran};
use crate::agent::Usage;
use crate::base::{Digest, Error, ErrorKind, Result, lock, now_ns};
use crate::config::{Backend, Stage};
use crate::journal::{AgentRequest, Key, Question, ResultType};
use crate::policy::{CONFIG_PATH, Capability, Denial, Limit, Meter, Name, Refusal, Right};
use crate::repo::ObjectId;
use crate::sandbox::{AgentPrompt, RecordedClock, Refused};
use crate::store::SpecId;
use crate::view::{Tree, View};

const MAX_ARGUMENT_BYTES: usize = 100_000;

/// Carries out the calls of one stage, through the run's journal. `capabilities.rs` offers it to the sandbox.
pub struct Session {
    pub effects: Arc<Mutex<Effects>>,
    pub stage: Arc<Stage>,
    pub step: Name,
    pub meter: Arc<Meter>,
    pub clock: Arc<RecordedClock>,
    /// Decides the stage's random numbers.
    pub seed: Digest,
    /// Whether the stage's changes go to a branch. Otherwise they go to the user's checkout.
    pub on_a_branch: bool,
    /// The git refs that keep edits of commands and agents that were undone.
    pub kept: Vec<String>,
    /// The back end that answered each of the stage's prompts.
    pub backends: Vec<Backend>,
    pub usage: Usage,
    /// The specs that the stage has drafted.
    pub drafted: Vec<SpecId>,
}

/// What the journal holds for one effect of a stage's.
#[derive(Serialize, Deserialize)]
struct Done<T> {
    value: T,
    after: After,
    time_ns: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct After {
    /// `None` if the tree is as it was.
    pub tree: Option<ObjectId>,
    pub denial: Option<Error>,
    pub kept: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Answered {
    answer: Result<Value, String>,
    backend: Backend,
    usage: Usage,
    request: AgentRequest,
}

impl Session {
    /// Journals a snapshot of `tree` as the stage's first effect. Gives the session, and the snapshot that the stage is
    /// to see, which in a replay is the recorded one.
    pub fn begin(
        effects: Arc<Mutex<Effects>>,
        stage: Arc<Stage>,
        step: Name,
        meter: Arc<Meter>,
        tree: &Tree,
    ) -> Result<(Self, Arc<Tree>)> {
        let mut run = lock(&effects);
        let seed = Digest::of_json(&(run.journal.header.seed, run.next_key()));
        let was_begun = run.journal.has_done(run.next_key());
        let (id, head, time_ns): (ObjectId, Option<ObjectId>, i64) =
            run.once("snapshot", step.as_str(), &stage.program.digest, |run, _| {
                run.pin(tree.id()?, tree.head()?)?;
                run.note_position(tree.id()?, tree.head()?, true)?;
                Ok((tree.id()?.clone(), tree.head()?.cloned(), now_ns()))
            })?;
        let clock = Arc::new(RecordedClock::new(time_ns));
        clock.set_replaying(was_begun && run.journal.has_intent(run.next_key()));
        drop(run);
        let session = Self {
            effects,
            stage,
            step,
            meter,
            clock,
            seed,
            on_a_branch: false,
            kept: Vec::new(),
            backends: Vec::new(),
            usage: Usage::default(),
            drafted: Vec::new(),
        };
        Ok((session, tree.stored(id, head)?))
    }

    pub fn run_command(&mut self, view: &mut View, name: &str, args: &[String]) -> Result<Ran, Refused> {
        let config = lock(&self.effects).config.clone();
        let (name, command) = config.command(name).map_err(|error| Refused::Invalid(error.to_string()))?;
        if !args.is_empty() && !command.args {
            return Err(self.deny(
                Error::new(ErrorKind::Denied, format!("stage `{}` may not add arguments to the command `{name}`", self.stage.name))
                    .hint(format!("to allow it, set `args = true` for `{name}` under [commands] in {CONFIG_PATH}, then run `stagekeep trust`")),
            ));
        }
        if args.iter().any(|arg| arg.contains('\0'))
            || args.iter().map(|arg| arg.len() + 8).sum::<usize>() > MAX_ARGUMENT_BYTES
        {
            return Err(Refused::Invalid("arguments hold no NUL, and at most 100,000 bytes".into()));
        }
        let stage = self.stage.clone();
        self.perform(view, "command", name.as_str(), &args, |run, _, tree| {
            if let Some(mock_effects) = &run.ui.mock_effects {
                return Ok((mock_effects.run(name, args)?, After::default()));
            }
            let worktree = run.worktree_holding(tree)?;
            let ran = run.run_command(&worktree, tree, name, super::commands::Manner::With(args))?;
            Ok((ran, run.take_edits(&stage, tree, &worktree, Child::Command, true)?))
        })
    }

    /// Puts a prompt to an agent. If the run has had an agent step of the same name, the name gets a number.
    pub fn ask_agent(&mut self, view: &mut View, prompt: AgentPrompt) -> Result<Value, Refused> {
        let request = AgentRequest {
            run: lock(&self.effects).journal.header.id.clone(),
            step: prompt.name.unwrap_or_else(|| self.step.clone()),
            stage: self.stage.name.clone(),
            prompt: prompt.text,
            context: prompt.context,
            result_type: if prompt.wants_json { ResultType::Json } else { ResultType::Text },
            schema: prompt.schema,
            edits: prompt.edits,
        };
        self.meter
            .charge(Limit::Written, (request.prompt.len() + request.context.to_string().len()) as u64)?;
        let (stage, step, child) =
            (self.stage.clone(), self.step.clone(), Child::Agent { on_a_branch: self.on_a_branch });
        let answered: Answered =
            self.perform(view, "agent", request.step.as_str(), &request, |run, key, tree| {
                let mut request = request.clone();
                if let earlier @ 1.. = run.journal.count_before(key, "agent", request.step.as_str()) {
                    request.step = Name::from_any(&format!("{:.56}-{}", request.step, earlier + 1));
                }
                if let Some(review) = &run.review {
                    request.prompt += &review.note()?;
                }
                let call = AgentCall { request, tree, access: &stage.access, step: &step };
                let mut reply = run.ask_agent(key, &call)?;
                let tampered = reply.tampered.take().filter(|_| call.request.edits);
                reply.answer = reply
                    .answer
                    .and_then(|answer| tampered.as_ref().map_or(Ok(answer), |_| Err(String::new())));
                let after = reply
                    .worktree
                    .map(|worktree| run.take_edits(&stage, tree, &worktree, child, reply.answer.is_ok()))
                    .transpose()?;
                let mut after = after.unwrap_or_default();
                let in_store = tampered.map(|path| {
                    Denial::new(
                        Right::Write,
                        path.as_str(),
                        Refusal::Never("only stagekeep itself writes `.flow/`".into()),
                    )
                });
                after.denial = after
                    .denial
                    .or(in_store.map(|denial| denial.to_error(&stage.name, &stage.access, stage.origin)));
                Ok((
                    Answered {
                        answer: reply.answer,
                        backend: reply.backend,
                        usage: reply.usage,
                        request: call.request,
                    },
                    after,
                ))
            })?;
        if let Some(review) = &mut lock(&self.effects).review {
            review.heard(answered.backend, &answered.request.prompt);
        }
        self.backends.push(answered.backend);
        self.usage.add(answered.usage);
        answered.answer.map_err(|why| Refused::Failed(format!("the agent gave no answer: {why}")))
    }

    pub fn ask_person(&mut self, view: &View, text: String, options: Vec<String>) -> Result<String, Refused> {
        self.admit(view)?;
        let question = Question { stage: Some(self.stage.name.clone()), text, options, gate: None };
        let answer = self.meter.excuse(|| lock(&self.effects).ask_person(&question))?;
        // The clock, and nothing else, has moved on.
        self.observe(view, "time", &(), |_| Ok(()))?;
        Ok(answer)
    }

    /// An effect that neither needs the stage's writes nor changes the tree.
    pub fn observe<T: Serialize + DeserializeOwned>(
        &mut self,
        view: &View,
        kind: &str,
        request: &impl Serialize,
        look: impl FnOnce(&mut Effects) -> Result<T>,
    ) -> Result<T, Refused> {
        self.admit(view)?;
        let step = self.step.clone();
        Ok(self.journaled(kind, step.as_str(), request, |run, _| Ok((look(run)?, After::default())))?.value)
    }

    /// The same for a call whose failure is the stage's to handle.
    pub(super) fn observe_fallible<T: Serialize + DeserializeOwned>(
        &mut self,
        view: &View,
        kind: &str,
        request: &impl Serialize,
        call: impl FnOnce(&mut Effects) -> Result<T>,
    ) -> Result<T, Refused> {
        let result = self.observe(view, kind, request, |run| match call(run) {
            Err(error) if error.kind == ErrorKind::Interrupted => Err(error),
            other => Ok(other.map_err(|error| error.in_one_line())),
        })?;
        result.map_err(Refused::Failed)
    }

    /// Checks the stage's grant. The sandbox has checked it already for the call that the stage made.
    pub fn require(&self, capability: Capability<'_>) -> Result<(), Refused> {
        self.stage.access.require(capability, &self.stage.name, self.stage.origin).map_err(Refused::Denied)
    }

    /// Refuses a call that the grant allows and another rule forbids.
    pub fn deny(&self, denial: Error) -> Refused {
        Refused::Denied(denial)
    }

    /// Counts one more journaled effect against the stage's limit, unless the stage has been denied a path.
    fn admit(&self, view: &View) -> Result<(), Refused> {
        if !view.denials().is_empty() {
            return Err(Refused::DeniedByView);
        }
        Ok(self.meter.charge(Limit::Effects, 1)?)
    }

    /// Journals an effect that sees the stage's writes and may change the tree. Moves the view to the tree that the
    /// effect left.
    fn perform<T: Serialize + DeserializeOwned>(
        &mut self,
        view: &mut View,
        kind: &str,
        about: &str,
        request: &impl Serialize,
        act: impl FnOnce(&mut Effects, Key, &Tree) -> Result<(T, After)>,
    ) -> Result<T, Refused> {
        self.admit(view)?;
        let tree = view.flush()?;
        let Done { value, after, .. } =
            self.journaled(kind, about, &(tree.id()?, request), |run, key| act(run, key, &tree))?;
        self.kept.extend(after.kept);
        if let Some(denial) = after.denial {
            return Err(self.deny(denial));
        }
        if let Some(id) = after.tree {
            view.move_to(tree.moved_to(id)?)?;
        }
        Ok(value)
    }

    fn journaled<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        about: &str,
        request: &impl Serialize,
        act: impl FnOnce(&mut Effects, Key) -> Result<(T, After)>,
    ) -> Result<Done<T>> {
        let mut run = lock(&self.effects);
        let was_done = run.journal.has_done(run.next_key());
        let act = |run: &mut Effects, key| {
            act(run, key).map(|(value, after)| Done { value, after, time_ns: now_ns() })
        };
        let done = self.meter.excuse(|| run.once(kind, about, request, act))?;
        self.clock.advance_to(done.time_ns);
        self.clock.set_replaying(was_done && run.journal.has_intent(run.next_key()));
        Ok(done)
    }
}
