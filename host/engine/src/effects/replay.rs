//! Replaying a run from its journal. A run is resumed by starting it again from the top: each step and each effect
//! gets the next key, and one whose key the journal has gives its recorded result instead of happening again.

use std::collections::HashSet;
use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::{Digest, Error, ErrorKind, Result, lock};
use crate::journal::{Header, Journal, Key, Record, RunId, Wait};
use crate::repo::{ObjectId, RUN_REFS, Repo, commit};

/// The steps that the host puts before step N of a route are numbered from `FIRST_HOST_STEP + N * HOST_STEPS_EACH`.
const FIRST_HOST_STEP: u32 = 1_000_000_000;
const HOST_STEPS_EACH: u32 = 10;

/// A run's journal, and how far through it the run has come.
pub struct ReplayLog {
    repo: Repo,
    header: Header,
    journal: Mutex<Journal>,
    /// The key of the last step or effect that was begun.
    cursor: Mutex<Key>,
    kept_from_gc: Mutex<HashSet<ObjectId>>,
}

/// The folder of the refs that keep `git gc` from the objects which the journal of `run` names.
pub(super) fn gc_roots(run: &RunId) -> String {
    format!("{RUN_REFS}/{run}")
}

/// The error that a run stops with while it waits for `wait`.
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

impl ReplayLog {
    pub(super) fn new(repo: Repo, journal: Journal) -> Self {
        Self {
            repo,
            header: journal.header.clone(),
            journal: Mutex::new(journal),
            cursor: Mutex::default(),
            kept_from_gc: Mutex::default(),
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn run(&self) -> &RunId {
        &self.header.id
    }

    /// Whether the journal is on disk. It stays in memory until the run has an effect.
    pub(crate) fn is_durable(&self) -> bool {
        lock(&self.journal).is_durable()
    }

    pub(crate) fn make_durable(&self) -> Result<()> {
        lock(&self.journal).make_durable()
    }

    /// Moves on to the next step, and gives the key of that step's result.
    pub(crate) fn begin_step(&self) -> Key {
        let mut cursor = lock(&self.cursor);
        *cursor = Key(cursor.0 + 1, 0);
        *cursor
    }

    /// Whether the journal has the result of the step that begins next.
    pub(crate) fn has_next_step(&self) -> bool {
        let Key(step, _) = *lock(&self.cursor);
        lock(&self.journal).has_done(Key(step + 1, 0))
    }

    /// Runs the steps that the host inserts before the route's next one, under a separate range of keys. That way
    /// a replay finds the route's own steps whether or not it needs the host's.
    pub(crate) fn host_steps<T>(&self, take: impl FnOnce() -> T) -> T {
        let cursor = *lock(&self.cursor);
        *lock(&self.cursor) = Key(FIRST_HOST_STEP + cursor.0 * HOST_STEPS_EACH, 0);
        let result = take();
        *lock(&self.cursor) = cursor;
        result
    }

    /// The key that the next effect of the current step gets.
    pub(crate) fn next_key(&self) -> Key {
        let Key(step, effect) = *lock(&self.cursor);
        Key(step, effect + 1)
    }

    /// Whether the journal has the result of the next effect.
    pub(crate) fn has_next_effect(&self) -> bool {
        lock(&self.journal).has_done(self.next_key())
    }

    /// Whether the next effect was begun before, whatever came of it.
    pub(crate) fn has_begun_next_effect(&self) -> bool {
        lock(&self.journal).has_intent(self.next_key())
    }

    /// A value that nobody can guess, and that is the same at this point of every replay.
    pub fn next_seed(&self) -> Digest {
        Digest::of_json(&(self.header.seed, self.next_key()))
    }

    /// Gives the recorded result of the next effect or, if there is none, calls `perform` and records its result.
    /// `request` has to hold all that decides what `perform` does.
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        about: &str,
        request: &impl Serialize,
        perform: impl FnOnce(Key) -> Result<T>,
    ) -> Result<T> {
        let key = self.next_key();
        *lock(&self.cursor) = key;
        let request = Digest::of_json(&(kind, about, request));
        if let Some(result) = self.recorded(key, |recorded, _| recorded == request)? {
            return Ok(result);
        }
        if !self.has_parked_at(key) {
            lock(&self.journal).append(Record::Intent { key, kind: kind.into(), about: about.into() })?;
        }
        let result = perform(key)?;
        self.record(key, kind, request, &result)?;
        Ok(result)
    }

    /// As [`Self::once`], for an effect of the host's that is a whole step and takes no request.
    pub(crate) fn once_as_step<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        about: &str,
        perform: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.begin_step();
        self.once(kind, about, &(), |_| perform())
    }

    /// The result that the journal has at `key`. `is_same` is given the digest of the recorded request and that
    /// result. If it says no, the run has left the path that it took before, which is an error.
    pub fn recorded<T: DeserializeOwned>(
        &self,
        key: Key,
        is_same: impl FnOnce(Digest, &T) -> bool,
    ) -> Result<Option<T>> {
        let Some((request, result)) = lock(&self.journal).take_done(key) else { return Ok(None) };
        if let Ok(result) = serde_json::from_value(result)
            && is_same(request, &result)
        {
            return Ok(Some(result));
        }
        let id = self.run();
        Err(Error::failed(format!(
            "run {id} can't be replayed: at step {}, it now asks for something other than it did",
            key.0
        ))
        .hint(format!(
            "a stage has to act the same on the same input; `stagekeep cancel {id}` keeps the work so far"
        )))
    }

    pub fn record(&self, key: Key, kind: &str, request: Digest, result: &impl Serialize) -> Result<()> {
        let result = serde_json::json!(result);
        lock(&self.journal).append(Record::Done { key, kind: kind.into(), request, result })
    }

    /// Forces to disk that the effect at `key` begins now. It is for an effect that must never be repeated unasked.
    pub(super) fn record_intent(&self, key: Key, kind: &str, about: &str) -> Result<()> {
        lock(&self.journal).intend_once(key, kind, about)
    }

    /// How many effects before `key` had this kind and subject.
    pub(super) fn count_before(&self, key: Key, kind: &str, about: &str) -> usize {
        lock(&self.journal).count_before(key, kind, about)
    }

    pub(super) fn has_answer(&self, key: Key) -> bool {
        lock(&self.journal).answer(key).is_some()
    }

    /// Whether the run has parked at `key`, whether or not it has been answered since.
    pub(super) fn has_parked_at(&self, key: Key) -> bool {
        let journal = lock(&self.journal);
        journal.answer(key).is_some() || journal.waiting().is_some_and(|(parked, _)| *parked == key)
    }

    /// The answer that was given at `key`. With none, this parks the run and gives [`parked_error`].
    pub(super) fn answer_or_park(&self, key: Key, wait: Wait) -> Result<Answer> {
        if let Some(answer) = lock(&self.journal).answer(key) {
            return Ok(answer.clone());
        }
        let error = parked_error(self.run(), &wait);
        if !self.has_parked_at(key) {
            lock(&self.journal).append(Record::Parked { key, wait })?;
        }
        Err(error)
    }

    /// What the run is parked on, if that has no answer yet.
    pub fn waiting(&self) -> Option<Wait> {
        lock(&self.journal).waiting().map(|(_, wait)| wait.clone())
    }

    /// Records that the run is over and can't be resumed.
    pub fn end(&self, status: &str, reason: &str) -> Result<()> {
        lock(&self.journal).append(Record::Ended { status: status.into(), reason: reason.into() })
    }

    pub(crate) fn has_ended(&self) -> bool {
        lock(&self.journal).ended().is_some()
    }

    /// Keeps `git gc` from a snapshot, and a commit, that the journal is about to name.
    pub(crate) fn keep_from_gc(&self, tree: &ObjectId, head: Option<&ObjectId>) -> Result<()> {
        for id in std::iter::once(tree).chain(head) {
            if self.is_durable() && lock(&self.kept_from_gc).insert(id.clone()) {
                commit::set_ref(&self.repo, &format!("{}/{id}", gc_roots(self.run())), id)?;
            }
        }
        Ok(())
    }
}

/// What an agent or a person answered, or why the agent gave no answer.
pub(super) type Answer = Result<Value, String>;
