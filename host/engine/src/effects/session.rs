//! One stage's effects: each is authorised, put on top of the stage's own writes, and journaled with the
//! tree and the time that follow it.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::child_edits::Child;
use super::{AgentCall, Effects, Ran};
use crate::agent::Usage;
use crate::base::{Digest, Error, ErrorKind, Result, lock, now_ns};
use crate::config::{Backend, Stage};
use crate::journal::{AgentRequest, Key, Question};
use crate::policy::{
    AgentRight, Breach, CONFIG_PATH, Capability, Denial, Grant, Limit, Meter, Name, Refusal, Right,
};
use crate::repo::ObjectId;
use crate::store::SpecId;
use crate::view::{self, Tree, View, ViewError};

pub struct Session {
    pub effects: Arc<Mutex<Effects>>,
    pub stage: Arc<Stage>,
    pub step: Name,
    pub meter: Arc<Meter>,
    pub time: Arc<StageTime>,
    pub seed: Digest,
    /// Its changes go to a branch, not to the user's checkout.
    pub on_a_branch: bool,
    /// Those that are not about a path of the stage's own. The view has the rest.
    pub denials: Vec<Error>,
    /// The refs of what children did that was undone.
    pub kept: Vec<String>,
    pub backends: Vec<Backend>,
    pub usage: Usage,
    /// The capabilities that it has called on.
    pub used: Grant,
    pub drafted: Vec<SpecId>,
}

/// A replayed stage has to see the same clock. So its clock moves only when it is read, when it sleeps,
/// and to the recorded end of each effect.
#[derive(Debug, Default)]
pub struct StageTime {
    now_ns: AtomicI64,
    is_replaying: AtomicBool,
}

/// Why an effect gave the stage no result.
#[derive(Debug)]
pub enum Refused {
    /// It has been recorded, and the stage will end in error.
    Denied,
    Invalid(String),
    Failed(String),
    Breach(Breach),
    /// The run stops here, to be resumed: it parked, or the host itself failed.
    Stop(Error),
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
    answer: std::result::Result<Value, String>,
    backend: Backend,
    usage: Usage,
    request: AgentRequest,
}

impl StageTime {
    /// Each reading is a microsecond later, so that a loop that waits on the clock ends.
    pub fn read(&self) -> i64 {
        self.now_ns.fetch_add(1000, Ordering::Relaxed)
    }

    pub fn advance_to(&self, time_ns: i64) {
        self.now_ns.fetch_max(time_ns, Ordering::Relaxed);
    }

    /// The stage is going over old ground, so its sleeps and its output can be skipped.
    pub fn is_replaying(&self) -> bool {
        self.is_replaying.load(Ordering::Relaxed)
    }
}

impl Session {
    /// Pins `tree` as the stage's first effect, and gives the snapshot that the stage is to see.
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
        let is_replaying = was_begun && run.journal.has_intent(run.next_key());
        let time = Arc::new(StageTime { now_ns: time_ns.into(), is_replaying: is_replaying.into() });
        drop(run);
        let (on_a_branch, denials, kept, backends, usage, used, drafted) = Default::default();
        Ok((
            Self {
                effects,
                stage,
                step,
                meter,
                time,
                seed,
                on_a_branch,
                denials,
                kept,
                backends,
                usage,
                used,
                drafted,
            },
            tree.stored(id, head)?,
        ))
    }

    pub fn command_names(&self) -> Vec<String> {
        let names = lock(&self.effects).config.commands.keys().map(Name::to_string).collect::<Vec<_>>();
        names.into_iter().filter(|name| self.stage.access.has(Capability::Command(name))).collect()
    }

    pub fn run_command(
        &mut self,
        view: &mut View,
        name: &str,
        args: &[String],
    ) -> std::result::Result<Ran, Refused> {
        self.require(Capability::Command(name))?;
        let config = lock(&self.effects).config.clone();
        let (name, command) = config.command(name).map_err(|error| Refused::Invalid(error.to_string()))?;
        if !args.is_empty() && !command.args {
            return Err(self.deny(
                Error::new(ErrorKind::Denied, format!("stage `{}` may not add arguments to the command `{name}`", self.stage.name))
                    .hint(format!("to allow it, set `args = true` for `{name}` under [commands] in {CONFIG_PATH}, then run `stagekeep trust`")),
            ));
        }
        if args.iter().any(|arg| arg.contains('\0'))
            || args.iter().map(|arg| arg.len() + 8).sum::<usize>() > 100_000
        {
            return Err(Refused::Invalid("arguments hold no NUL, and at most 100,000 bytes".into()));
        }
        let stage = self.stage.clone();
        self.perform(view, "command", name.as_str(), &args, |run, _, tree| {
            if let Some(stand_in) = &run.ui.stand_in {
                return Ok((stand_in.run(name, args)?, After::default()));
            }
            let worktree = run.worktree_holding(tree)?;
            let ran = run.run_command(&worktree, tree, name, super::commands::Manner::With(args))?;
            Ok((ran, run.take_edits(&stage, tree, &worktree, Child::Command, true)?))
        })
    }

    /// `request.step` gets a suffix if the run has had a step of that name.
    pub fn ask_agent(
        &mut self,
        view: &mut View,
        request: AgentRequest,
    ) -> std::result::Result<Value, Refused> {
        self.require(Capability::Agent(if request.edits { AgentRight::Edit } else { AgentRight::Ask }))?;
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

    pub fn ask_person(
        &mut self,
        view: &View,
        text: String,
        options: Vec<String>,
    ) -> std::result::Result<String, Refused> {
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
    ) -> std::result::Result<T, Refused> {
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
    ) -> std::result::Result<T, Refused> {
        let result = self.observe(view, kind, request, |run| match call(run) {
            Err(error) if error.kind == ErrorKind::Interrupted => Err(error),
            other => Ok(other.map_err(|error| error.in_one_line())),
        })?;
        result.map_err(Refused::Failed)
    }

    pub fn require(&mut self, capability: Capability<'_>) -> std::result::Result<(), Refused> {
        self.used.add(capability);
        self.stage
            .access
            .require(capability, &self.stage.name, self.stage.origin)
            .map_err(|denial| self.deny(denial))
    }

    pub fn deny(&mut self, denial: Error) -> Refused {
        if self.denials.len() < view::MAX_DENIALS && !self.denials.contains(&denial) {
            self.denials.push(denial);
        }
        Refused::Denied
    }

    /// Makes the stage's own writes a part of the snapshot.
    pub fn flush(view: &mut View, stage: &Stage) -> view::Result<Arc<Tree>> {
        if view.has_staged_anything() {
            let changes = view.take_changes()?;
            if let Some(denial) = view::vet(view.tree(), &stage.access, &changes)? {
                return Err(view.deny(denial.right, &denial.path, denial.refusal));
            }
            view.move_to(view.tree().with_changes(&changes)?)?;
        }
        Ok(view.tree().clone())
    }

    /// Nothing more is spent on a stage that is already lost.
    fn admit(&self, view: &View) -> std::result::Result<(), Refused> {
        if !self.denials.is_empty() || !view.denials().is_empty() {
            return Err(Refused::Denied);
        }
        Ok(self.meter.charge(Limit::Effects, 1)?)
    }

    fn perform<T: Serialize + DeserializeOwned>(
        &mut self,
        view: &mut View,
        kind: &str,
        about: &str,
        request: &impl Serialize,
        act: impl FnOnce(&mut Effects, Key, &Tree) -> Result<(T, After)>,
    ) -> std::result::Result<T, Refused> {
        self.admit(view)?;
        let tree = Self::flush(view, &self.stage)?;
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
        self.time.advance_to(done.time_ns);
        self.time.is_replaying.store(was_done && run.journal.has_intent(run.next_key()), Ordering::Relaxed);
        Ok(done)
    }
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self::Stop(error)
    }
}

impl From<Breach> for Refused {
    fn from(breach: Breach) -> Self {
        Self::Breach(breach)
    }
}

impl From<ViewError> for Refused {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Breach(breach) => Self::Breach(breach),
            ViewError::Failed(error) => Self::Stop(error),
            _ => Self::Denied,
        }
    }
}
