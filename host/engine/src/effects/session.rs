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
use crate::policy::{CONFIG_PATH, Denial, Limit, Meter, Name, Refusal, Right};
use crate::repo::ObjectId;
use crate::sandbox::{AgentPrompt, RecordedClock, Refused};
use crate::store::SpecId;
use crate::view::{Tree, View};

const MAX_ARGUMENT_BYTES: usize = 100_000;

/// Carries out the calls of one stage, through the run's journal. `capabilities.rs` offers it to the sandbox,
/// which checks the stage's grant before each call.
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

/// What the journal holds for one effect of a stage. `time_ns` is when the effect ended.
#[derive(Serialize, Deserialize)]
struct Done<T> {
    value: T,
    after: After,
    time_ns: i64,
}

/// What an effect did to the tree.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct After {
    /// The snapshot that the effect left. `None` if the tree is as it was.
    pub tree: Option<ObjectId>,
    /// Why the edits of a command or an agent were refused.
    pub denial: Option<Error>,
    /// The git ref that keeps the edits that were refused or undone.
    pub kept: Option<String>,
}

/// What the journal holds for an agent's step.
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
        shared: Arc<Mutex<Effects>>,
        stage: Arc<Stage>,
        step: Name,
        meter: Arc<Meter>,
        tree: &Tree,
    ) -> Result<(Self, Arc<Tree>)> {
        let mut effects = lock(&shared);
        let seed = Digest::of_json(&(effects.journal.header.seed, effects.next_key()));
        let was_begun = effects.journal.has_done(effects.next_key());
        let (id, head, time_ns): (ObjectId, Option<ObjectId>, i64) =
            effects.once("snapshot", step.as_str(), &stage.program.digest, |effects, _| {
                effects.pin(tree.id()?, tree.head()?)?;
                effects.note_position(tree.id()?, tree.head()?, true)?;
                Ok((tree.id()?.clone(), tree.head()?.cloned(), now_ns()))
            })?;
        let clock = Arc::new(RecordedClock::new(time_ns));
        clock.set_replaying(was_begun && effects.journal.has_intent(effects.next_key()));
        drop(effects);
        let session = Self {
            effects: shared,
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
            return Err(Refused::Denied(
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
        self.perform(view, "command", name.as_str(), &args, |effects, _, tree| {
            if let Some(mock_effects) = &effects.ui.mock_effects {
                return Ok((mock_effects.run(name, args)?, After::default()));
            }
            let worktree = effects.worktree_holding(tree)?;
            let ran = effects.run_command(&worktree, tree, name, super::commands::Manner::With(args))?;
            Ok((ran, effects.take_edits(&stage, tree, &worktree, Child::Command, true)?))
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
        let stage = self.stage.clone();
        let step = self.step.clone();
        let child = Child::Agent { on_a_branch: self.on_a_branch };
        let answered =
            self.perform(view, "agent", request.step.as_str(), &request, |effects, key, tree| {
                let request = complete_request(effects, key, request.clone())?;
                call_agent(
                    effects,
                    key,
                    AgentCall { request, tree, access: &stage.access, step: &step },
                    &stage,
                    child,
                )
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
        // Journals the time of the answer, so that the stage's clock moves on by the same amount in a replay.
        self.observe(view, "time", &(), |_| Ok(()))?;
        Ok(answer)
    }

    /// Journals an effect that neither needs the stage's writes nor changes the tree. An error from `look` stops the
    /// run.
    pub fn observe<T: Serialize + DeserializeOwned>(
        &mut self,
        view: &View,
        kind: &str,
        request: &impl Serialize,
        look: impl FnOnce(&mut Effects) -> Result<T>,
    ) -> Result<T, Refused> {
        self.admit(view)?;
        let step = self.step.clone();
        Ok(self
            .journaled(kind, step.as_str(), request, |effects, _| Ok((look(effects)?, After::default())))?
            .value)
    }

    /// As [`Self::observe`], but an error from `call` is journaled and handed to the stage. Only an interrupt stops the
    /// run.
    pub(super) fn observe_fallible<T: Serialize + DeserializeOwned>(
        &mut self,
        view: &View,
        kind: &str,
        request: &impl Serialize,
        call: impl FnOnce(&mut Effects) -> Result<T>,
    ) -> Result<T, Refused> {
        let result = self.observe(view, kind, request, |effects| match call(effects) {
            Err(error) if error.kind == ErrorKind::Interrupted => Err(error),
            other => Ok(other.map_err(|error| error.in_one_line())),
        })?;
        result.map_err(Refused::Failed)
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
            self.journaled(kind, about, &(tree.id()?, request), |effects, key| act(effects, key, &tree))?;
        self.kept.extend(after.kept);
        if let Some(denial) = after.denial {
            return Err(Refused::Denied(denial));
        }
        if let Some(id) = after.tree {
            view.move_to(tree.moved_to(id)?)?;
        }
        Ok(value)
    }

    /// Does `act` unless the journal has its result, and moves the stage's clock to the time at which `act` ended. The
    /// wait doesn't count towards the stage's timeout.
    fn journaled<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        about: &str,
        request: &impl Serialize,
        act: impl FnOnce(&mut Effects, Key) -> Result<(T, After)>,
    ) -> Result<Done<T>> {
        let mut effects = lock(&self.effects);
        let was_done = effects.journal.has_done(effects.next_key());
        let act = |effects: &mut Effects, key| {
            act(effects, key).map(|(value, after)| Done { value, after, time_ns: now_ns() })
        };
        let done = self.meter.excuse(|| effects.once(kind, about, request, act))?;
        self.clock.advance_to(done.time_ns);
        self.clock.set_replaying(was_done && effects.journal.has_intent(effects.next_key()));
        Ok(done)
    }
}

/// Numbers the step's name if the run has used that name before, and adds the host's note to a reviewer's prompt.
fn complete_request(effects: &Effects, key: Key, mut request: AgentRequest) -> Result<AgentRequest> {
    let earlier = effects.journal.count_before(key, "agent", request.step.as_str());
    if earlier > 0 {
        request.step = Name::from_any(&format!("{:.56}-{}", request.step, earlier + 1));
    }
    if let Some(review) = &effects.review {
        request.prompt += &review.note()?;
    }
    Ok(request)
}

/// Has an agent do one step, and holds its edits to the stage's grant.
fn call_agent(
    effects: &mut Effects,
    key: Key,
    call: AgentCall<'_>,
    stage: &Stage,
    child: Child,
) -> Result<(Answered, After)> {
    let reply = effects.ask_agent(key, &call)?;
    let written_in_store = if call.request.edits { reply.tampered } else { None };
    let mut answer = reply.answer;
    if written_in_store.is_some() && answer.is_ok() {
        // The stage never sees this error, since it gets the denial below.
        answer = Err(String::new());
    }
    let mut after = match reply.worktree {
        Some(worktree) => effects.take_edits(stage, call.tree, &worktree, child, answer.is_ok())?,
        None => After::default(),
    };
    if after.denial.is_none()
        && let Some(path) = written_in_store
    {
        let why = Refusal::Never("only stagekeep itself writes `.flow/`".into());
        let denial = Denial::new(Right::Write, path.as_str(), why);
        after.denial = Some(denial.to_error(&stage.name, &stage.access, stage.origin));
    }
    Ok((Answered { answer, backend: reply.backend, usage: reply.usage, request: call.request }, after))
}
