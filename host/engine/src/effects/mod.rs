//! Everything that a run does to the world passes through [`Effects::once`]: it is replayed if the
//! journal has it, and otherwise recorded as intended, performed, and recorded as done.

mod advice;
mod asking;
mod base;
mod capabilities;
mod change_set;
#[cfg(test)]
mod change_set_tests;
mod child_edits;
mod child_work;
mod children;
mod ci_triggers;
mod ci_wait;
mod commands;
mod dev;
mod earned;
mod forge_calls;
mod http_calls;
mod launcher;
mod publishing;
mod pull_body;
mod resending;
mod review;
mod session;
mod spec_calls;
mod spec_context;
mod spending;
mod store_guard;
mod workshop;

use std::collections::HashSet;
use std::sync::Arc;

pub use asking::{AgentCall, choose_backend, no_backend_error, parked_error};
pub use base::{base_of, fork_point_of, refuse_dropped_commits};
pub use change_set::{ChangeSet, Classifier, Span, as_commit};
pub use ci_wait::pull_of;
pub use commands::Ran;
pub use dev::{dev_worktree, stop_dev};
pub use earned::{Evidence, RequiredEvidence, verified_receipts};
pub use review::{OpenReview, ReviewScope};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use session::Session;
pub use spec_context::{SpecContext, worktree_names};
pub use spending::{Spending, Spent};
pub use store_guard::restore_store;
pub use workshop::{changed_by_hand, clear_away, keep, kept_ref};

use crate::base::{Digest, Error, Result};
use crate::config::{Backend, Config};
use crate::journal::{Journal, Key, Question, Record, runs};
use crate::policy::Name;
use crate::repo::{ObjectId, Repo, Snapshots, commit};
use crate::sandbox::Refused;

const FIRST_HOST_STEP: u32 = 1_000_000_000;
const HOST_STEPS_EACH: u32 = 10;

/// One run's dealings with the world.
pub struct Effects {
    pub journal: Journal,
    pub config: Arc<Config>,
    pub ui: Ui,
    /// For every stage, over the config.
    pub forced_backend: Option<Backend>,
    pub is_attended: bool,
    pub worktree: Workplace,
    /// The one where proofs run. No agent works there, so none can rig what git ignores.
    pub bench: String,
    /// Set in a run that builds a spec.
    pub spec_context: Option<SpecContext>,
    /// The spec that a run on no branch is about.
    pub about: Option<crate::store::SpecId>,
    pub spending: Option<Arc<Spending>>,
    pub is_in_scratch: bool,
    /// Set while the reviewer runs.
    pub review: Option<OpenReview>,
    /// The commit whose history this run has scanned for secrets. No other is pushed or merged.
    pub scanned: Option<ObjectId>,
    snapshots: Arc<Snapshots>,
    /// The last effect that was begun.
    cursor: Key,
    pinned: HashSet<ObjectId>,
}

/// Where stages' commands and agents work.
pub enum Workplace {
    /// The spec's own worktree, which its person may work in too.
    Spec,
    /// A copy of the tree with this name, which goes with the run.
    Copy(String),
}

type Hook<T> = Arc<dyn Fn(&Name, &str) -> T + Send + Sync>;
type Asker = Arc<dyn Fn(&Question) -> Result<String> + Send + Sync>;

/// Whoever is watching the run.
#[derive(Clone)]
pub struct Ui {
    pub progress: Hook<()>,
    pub note: Arc<dyn Fn(&str) + Send + Sync>,
    /// `None` with nobody at a terminal.
    pub ask: Option<Asker>,
    pub mock_effects: Option<Arc<dyn MockEffects>>,
}

/// Answers a stage's commands and requests in place of the world, for `stage test`. No proof goes by it.
pub trait MockEffects: Send + Sync {
    fn run(&self, name: &Name, args: &[String]) -> Result<Ran>;
    fn send(&self, request: &crate::net::Request) -> Result<crate::net::Response>;
}

impl Effects {
    pub fn new(journal: Journal, config: Arc<Config>, snapshots: Arc<Snapshots>, ui: Ui) -> Self {
        Self {
            worktree: Workplace::Copy(journal.header.id.to_string()),
            bench: format!("{}-proofs", journal.header.id),
            journal,
            config,
            ui,
            forced_backend: None,
            is_attended: false,
            spec_context: None,
            about: None,
            spending: None,
            is_in_scratch: false,
            review: None,
            scanned: None,
            snapshots,
            cursor: Key::default(),
            pinned: HashSet::new(),
        }
    }

    pub fn repo(&self) -> &Repo {
        &self.snapshots.repo
    }

    /// Moves on to the next step, and gives the key of its result.
    pub fn begin_step(&mut self) -> Key {
        self.cursor = Key(self.cursor.0 + 1, 0);
        self.cursor
    }

    /// Whether the journal has the result of the step that begins next.
    pub fn has_taken_next_step(&self) -> bool {
        self.journal.has_done(Key(self.cursor.0 + 1, 0))
    }

    /// Begins the steps that the host puts before one of the route's. They are numbered apart, so that a replay
    /// finds the route's own steps whether or not it needs these. Gives what [`Self::end_host_steps`] takes.
    pub fn begin_host_steps(&mut self) -> Key {
        let apart = Key(FIRST_HOST_STEP + self.cursor.0 * HOST_STEPS_EACH, 0);
        std::mem::replace(&mut self.cursor, apart)
    }

    pub fn end_host_steps(&mut self, cursor: Key) {
        self.cursor = cursor;
    }

    pub fn next_key(&self) -> Key {
        Key(self.cursor.0, self.cursor.1 + 1)
    }

    /// Does `perform` unless it has been done. `request` has to hold all that decides what it does.
    pub fn once<T: Serialize + DeserializeOwned>(
        &mut self,
        kind: &str,
        about: &str,
        request: &impl Serialize,
        perform: impl FnOnce(&mut Self, Key) -> Result<T>,
    ) -> Result<T> {
        let key = self.next_key();
        self.cursor = key;
        let request = Digest::of_json(&(kind, about, request));
        if let Some(result) = self.recorded(key, request)? {
            return Ok(result);
        }
        if self.journal.waiting().is_none_or(|(parked, _)| *parked != key)
            && self.journal.answer(key).is_none()
        {
            self.journal.append(Record::Intent { key, kind: kind.into(), about: about.into() })?;
        }
        let result = perform(self, key)?;
        self.record(key, kind, request, &result)?;
        Ok(result)
    }

    pub fn recorded<T: DeserializeOwned>(&mut self, key: Key, request: Digest) -> Result<Option<T>> {
        let Some((recorded, result)) = self.journal.take_done(key) else { return Ok(None) };
        let result = serde_json::from_value(result).ok().filter(|_| recorded == request);
        result.map(Some).ok_or_else(|| {
            let id = &self.journal.header.id;
            Error::failed(format!(
                "run {id} can't be replayed: at step {}, it now asks for something other than it did",
                key.0
            ))
            .hint(format!(
                "a stage has to act the same on the same input; `stagekeep cancel {id}` keeps the work so far"
            ))
        })
    }

    pub fn record(&mut self, key: Key, kind: &str, request: Digest, result: &impl Serialize) -> Result<()> {
        self.journal.append(Record::Done {
            key,
            kind: kind.into(),
            request,
            result: serde_json::json!(result),
        })
    }

    /// Keeps `git gc` from a snapshot, and a commit, that the journal is about to name.
    pub fn pin(&mut self, tree: &ObjectId, head: Option<&ObjectId>) -> Result<()> {
        for id in std::iter::once(tree).chain(head) {
            if self.journal.is_durable() && self.pinned.insert(id.clone()) {
                commit::set_ref(
                    self.repo(),
                    &format!("{}/{id}", workshop::pins(&self.journal.header.id)),
                    id,
                )?;
            }
        }
        Ok(())
    }

    /// Notes where the run's work stands, for `cancel`, which may have no readable journal to go by.
    pub fn note_position(
        &self,
        tree: &ObjectId,
        head: Option<&ObjectId>,
        is_between_steps: bool,
    ) -> Result<()> {
        if self.is_in_scratch || !self.journal.is_durable() {
            return Ok(());
        }
        runs::set_position(self.repo(), &self.journal.header.id, tree, head, is_between_steps)
    }
}
