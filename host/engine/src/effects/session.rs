//! The effects of one run of one stage. Each effect works on the tree as the stage has left it, and is journaled
//! together with the tree and the time that follow it, so that a replay sees the same.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::asking::{self, AgentCall};
use super::child_edits::ChildKind;
use super::child_work::{Edits, run_for_stage, take_edits};
use super::replay::Answer;
use super::{Effects, OpenReview, Publisher, Ran};
use crate::agent::Usage;
use crate::base::{Digest, Error, ErrorKind, Result, now_ns};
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
    effects: Effects,
    setup: SessionSetup,
    clock: Arc<RecordedClock>,
    /// Decides the stage's random numbers.
    seed: Digest,
    summary: SessionSummary,
}

/// The stage of a session, and what the host has prepared for it.
pub struct SessionSetup {
    pub stage: Arc<Stage>,
    pub step: Name,
    pub meter: Arc<Meter>,
    /// Whether the stage's changes go to a branch. Otherwise they go to the user's checkout, or nowhere.
    pub on_a_branch: bool,
    /// The commit whose history has just been scanned for secrets, if the stage may publish.
    pub scanned: Option<ObjectId>,
    /// Set if the stage is the reviewer.
    pub review: Option<Arc<OpenReview>>,
}

/// What a stage's effects came to.
#[derive(Default)]
pub struct SessionSummary {
    /// The git refs that keep edits of commands and agents that were undone.
    pub kept: Vec<String>,
    /// A command or an agent made an edit that the stage's grant doesn't allow.
    pub was_denied_an_edit: bool,
    /// The back end that answered each of the stage's prompts.
    pub backends: Vec<Backend>,
    pub usage: Usage,
    /// The specs that the stage has drafted.
    pub drafted: Vec<SpecId>,
}

/// What the journal holds for one effect of a stage. `time_ns` is when the effect ended.
#[derive(Serialize, Deserialize)]
struct RecordedEffect<T> {
    value: T,
    #[serde(rename = "after")]
    edits: Edits,
    time_ns: i64,
}

/// What the journal holds as the value of an agent step.
#[derive(Serialize, Deserialize)]
struct Answered {
    answer: Answer,
    backend: Backend,
    usage: Usage,
    request: AgentRequest,
}

impl Session {
    /// Journals a snapshot of `tree` as the stage's first effect. Gives the session, and the snapshot that the stage is
    /// to see, which in a replay is the recorded one.
    pub fn begin(effects: Effects, setup: SessionSetup, tree: &Tree) -> Result<(Self, Arc<Tree>)> {
        let log = effects.log();
        let seed = log.next_seed();
        let was_begun = log.has_next_effect();
        let (id, head, time_ns): (ObjectId, Option<ObjectId>, i64) =
            log.once("snapshot", setup.step.as_str(), &setup.stage.program.digest, |_| {
                log.keep_from_gc(tree.id()?, tree.head()?)?;
                effects.save_position(tree.id()?, tree.head()?, true)?;
                Ok((tree.id()?.clone(), tree.head()?.cloned(), now_ns()))
            })?;
        let clock = Arc::new(RecordedClock::new(time_ns));
        clock.set_replaying(was_begun && log.has_begun_next_effect());
        let session = Self { effects, setup, clock, seed, summary: SessionSummary::default() };
        Ok((session, tree.stored(id, head)?))
    }

    pub fn into_summary(self) -> SessionSummary {
        self.summary
    }

    pub(super) fn effects(&self) -> &Effects {
        &self.effects
    }

    pub(super) fn stage(&self) -> &Stage {
        &self.setup.stage
    }

    pub(super) fn step(&self) -> &Name {
        &self.setup.step
    }

    pub(super) fn meter(&self) -> &Meter {
        &self.setup.meter
    }

    pub(super) fn recorded_clock(&self) -> Arc<RecordedClock> {
        self.clock.clone()
    }

    pub(super) fn seed(&self) -> Digest {
        self.seed
    }

    pub(super) fn is_on_spec_branch(&self) -> bool {
        self.effects.builds_a_spec() && self.setup.on_a_branch
    }

    pub(super) fn publisher<'a>(&'a self, view: &'a View) -> Result<Publisher<'a>> {
        Publisher::new(&self.effects, view.tree(), self.setup.scanned.as_ref())
    }

    pub(super) fn note_draft(&mut self, spec: SpecId) {
        self.summary.drafted.push(spec);
    }

    pub(super) fn last_draft(&self) -> Option<&SpecId> {
        self.summary.drafted.last()
    }

    pub(super) fn run_command(
        &mut self,
        view: &mut View,
        name: &str,
        args: &[String],
    ) -> Result<Ran, Refused> {
        let config = self.effects.config().clone();
        let (name, command) = config.command(name).map_err(|error| Refused::Invalid(error.to_string()))?;
        if !args.is_empty() && !command.args {
            let message =
                format!("stage `{}` may not add arguments to the command `{name}`", self.stage().name);
            return Err(Refused::Denied(Error::new(ErrorKind::Denied, message).hint(format!(
                "to allow it, set `args = true` for `{name}` under [commands] in {CONFIG_PATH}, then run `stagekeep trust`"
            ))));
        }
        if args.iter().any(|arg| arg.contains('\0'))
            || args.iter().map(|arg| arg.len() + 8).sum::<usize>() > MAX_ARGUMENT_BYTES
        {
            return Err(Refused::Invalid("arguments hold no NUL, and at most 100,000 bytes".into()));
        }
        self.perform(view, "command", name.as_str(), &args, |session, _, tree| {
            let effects = &session.effects;
            if let Some(mock_effects) = &effects.ui().mock_effects {
                return Ok((mock_effects.run(name, args)?, Edits::default()));
            }
            run_for_stage(effects, session.stage(), tree, name, args)
        })
    }

    pub(super) fn ask_agent(&mut self, view: &mut View, prompt: AgentPrompt) -> Result<Value, Refused> {
        let request = AgentRequest {
            run: self.effects.log().run().clone(),
            step: prompt.name.unwrap_or_else(|| self.step().clone()),
            stage: self.stage().name.clone(),
            prompt: prompt.text,
            context: prompt.context,
            result_type: if prompt.wants_json { ResultType::Json } else { ResultType::Text },
            schema: prompt.schema,
            edits: prompt.edits,
        };
        let size = request.prompt.len() + request.context.to_string().len();
        self.meter().charge(Limit::Written, size as u64)?;
        let answered =
            self.perform(view, "agent", request.step.as_str(), &request, |session, key, tree| {
                session.put_to_agent(request.clone(), key, tree)
            })?;
        if let Some(review) = &self.setup.review {
            review.note_prompt(answered.backend, &answered.request.prompt);
        }
        self.summary.backends.push(answered.backend);
        self.summary.usage.add(answered.usage);
        answered.answer.map_err(|why| Refused::Failed(format!("the agent gave no answer: {why}")))
    }

    /// Has an agent answer `request`, and takes its edits. If the run has had an agent step of the same name, the name
    /// gets a number.
    fn put_to_agent(&self, mut request: AgentRequest, key: Key, tree: &Tree) -> Result<(Answered, Edits)> {
        let SessionSetup { stage, step, on_a_branch, review, .. } = &self.setup;
        if let earlier @ 1.. = self.effects.log().count_before(key, "agent", request.step.as_str()) {
            request.step = Name::from_any(&format!("{:.56}-{}", request.step, earlier + 1));
        }
        if let Some(review) = review {
            request.prompt += &review.note()?;
        }
        let call = AgentCall { request, tree, access: &stage.access, step, review: review.as_deref() };
        let mut reply = asking::ask_agent(&self.effects, key, &call)?;
        let mut edits = Edits::default();
        if call.request.edits {
            if reply.tampered.is_some() && reply.answer.is_ok() {
                // The stage never sees this error, since it gets the denial below.
                reply.answer = Err(String::new());
            }
            let child = ChildKind::Agent { on_a_branch: *on_a_branch };
            edits = take_edits(&self.effects, stage, tree, &reply.worktree, child, reply.answer.is_ok())?;
            if let Some(path) = reply.tampered {
                let refusal = Refusal::Never("only stagekeep itself writes `.flow/`".into());
                let denial = Denial::new(Right::Write, path.as_str(), refusal);
                edits.denial.get_or_insert(denial.to_error(&stage.name, &stage.access, stage.origin));
            }
        }
        let answered = Answered {
            answer: reply.answer,
            backend: reply.backend,
            usage: reply.usage,
            request: call.request,
        };
        Ok((answered, edits))
    }

    pub(super) fn ask_person(
        &self,
        view: &View,
        text: String,
        options: Vec<String>,
    ) -> Result<String, Refused> {
        self.admit(view)?;
        let question = Question { stage: Some(self.stage().name.clone()), text, options, gate: None };
        let answer = self.meter().excuse(|| asking::ask_person(&self.effects, &question))?;
        // Journals the time of the answer, so that the stage's clock moves on by the same amount in a replay.
        self.observe(view, "time", &(), || Ok(()))?;
        Ok(answer)
    }

    /// Journals an effect that neither needs the stage's writes nor changes the tree. An error from `look` stops the
    /// run.
    pub(super) fn observe<T: Serialize + DeserializeOwned>(
        &self,
        view: &View,
        kind: &str,
        request: &impl Serialize,
        look: impl FnOnce() -> Result<T>,
    ) -> Result<T, Refused> {
        self.admit(view)?;
        Ok(self.journaled(kind, self.step().as_str(), request, |_| Ok((look()?, Edits::default())))?.value)
    }

    /// As [`Self::observe`], for a call whose failure is journaled too, and is the stage's to handle.
    pub(super) fn observe_fallible<T: Serialize + DeserializeOwned>(
        &self,
        view: &View,
        kind: &str,
        request: &impl Serialize,
        call: impl FnOnce() -> Result<T>,
    ) -> Result<T, Refused> {
        let result = self.observe(view, kind, request, || match call() {
            // A recorded full disk would still be full in every replay.
            Err(error) if error.kind == ErrorKind::Interrupted || error.is_disk_full() => Err(error),
            other => Ok(other.map_err(|error| error.in_one_line())),
        })?;
        result.map_err(Refused::Failed)
    }

    /// Counts one more journaled effect against the stage's limit, unless the stage has been denied a path.
    fn admit(&self, view: &View) -> Result<(), Refused> {
        if !view.denials().is_empty() {
            return Err(Refused::DeniedByView);
        }
        Ok(self.meter().charge(Limit::Effects, 1)?)
    }

    /// Journals an effect that sees the stage's writes and may change the tree. Moves the view to the tree that the
    /// effect left.
    fn perform<T: Serialize + DeserializeOwned>(
        &mut self,
        view: &mut View,
        kind: &str,
        about: &str,
        request: &impl Serialize,
        act: impl FnOnce(&Self, Key, &Tree) -> Result<(T, Edits)>,
    ) -> Result<T, Refused> {
        self.admit(view)?;
        let tree = view.flush()?;
        let RecordedEffect { value, edits, .. } =
            self.journaled(kind, about, &(tree.id()?, request), |key| act(self, key, &tree))?;
        self.summary.kept.extend(edits.kept);
        if let Some(denial) = edits.denial {
            self.summary.was_denied_an_edit |= denial.kind == ErrorKind::Denied;
            return Err(Refused::Denied(denial));
        }
        if let Some(id) = edits.tree {
            view.move_to(tree.moved_to(id)?)?;
        }
        Ok(value)
    }

    /// Does `act` once, without charging its time to the stage, and moves the stage's clock to when it ended.
    fn journaled<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        about: &str,
        request: &impl Serialize,
        act: impl FnOnce(Key) -> Result<(T, Edits)>,
    ) -> Result<RecordedEffect<T>> {
        let log = self.effects.log();
        let was_done = log.has_next_effect();
        let act = |key| act(key).map(|(value, edits)| RecordedEffect { value, edits, time_ns: now_ns() });
        let recorded = self.meter().excuse(|| log.once(kind, about, request, act))?;
        self.clock.advance_to(recorded.time_ns);
        self.clock.set_replaying(was_done && log.has_begun_next_effect());
        Ok(recorded)
    }
}
