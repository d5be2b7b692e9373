//! The log of one run, from which the run is replayed after it parks or crashes. In a replay, each step and effect that
//! had finished gives its recorded result, and the rest happen for the first time.

pub mod channel;
mod file;
mod record;
pub mod runs;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

pub use record::{AgentRequest, GateAsked, Header, Line, Question, Record, ResultType, Wait};
pub(crate) use record::{FORMAT, Key};
pub use runs::RunId;
use serde_json::Value;

use crate::base::{CancelToken, Digest, Error, IoContext, Result, files, interrupt, now_ns};
use crate::repo::Repo;

/// One run's journal, open for appending, with an index of what it holds.
pub struct Journal {
    pub header: Header,
    folder: PathBuf,
    storage: Storage,
    /// The digest of the request, and the result, of each effect that had finished when the journal was opened. Later
    /// results are not added, since a run never asks for an effect twice.
    done: HashMap<Key, (Digest, Value)>,
    /// The keys of the effects that were begun, by their kind and subject.
    intents: HashMap<(String, String), BTreeSet<Key>>,
    parked: Option<(Key, Wait)>,
    answers: HashMap<Key, std::result::Result<Value, String>>,
    /// The status and the reason that the run ended with.
    ended: Option<(String, String)>,
    /// Whether the last line was incomplete when the journal was opened. Its bytes were moved to the file `torn`.
    pub was_torn: bool,
    cancel_token: CancelToken,
}

enum Storage {
    /// The journal stays in memory until the run's first effect, so that most runs leave nothing on disk.
    Memory(Vec<Line>),
    Disk {
        file: File,
        _lock: Arc<File>,
    },
}

impl Journal {
    /// The journal of a new run. Nothing is written until [`Self::make_durable`].
    pub fn new(repo: &Repo, header: Header) -> Self {
        let started = Line { time: now_ns() / 1_000_000, record: Record::Started(header.clone().into()) };
        Self::with(runs::folder(repo, &header.id), header, Storage::Memory(vec![started]))
    }

    /// Opens a run's journal to go on with the run. Fails if a live process holds the run.
    pub fn open(repo: &Repo, id: &RunId) -> Result<Self> {
        let folder = runs::folder(repo, id);
        let lock = runs::take_lock(&folder)?.ok_or_else(|| {
            Error::input(format!("run {id} is still running"))
                .hint(format!("wait for it, or stop it with `stagekeep cancel {id}`"))
        })?;
        let path = folder.join(runs::JOURNAL);
        let bytes = std::fs::read(&path).or_cannot("read", &path)?;
        let contents = file::parse(&path, &bytes)?;
        let mut records = contents.lines.into_iter().map(|line| line.record);
        let Some(Record::Started(header)) = records.next() else { return Err(file::damaged(&path, 1)) };

        let file = File::options().append(true).open(&path).or_cannot("open", &path)?;
        let was_torn = contents.whole < bytes.len();
        if was_torn {
            files::write_whole(&folder.join("torn"), &bytes[contents.whole..])?;
            file.set_len(contents.whole as u64).or_cannot("repair", &path)?;
        }
        let cancel_token = CancelToken::new();
        let storage = Storage::Disk { file, _lock: watch_for_cancel(&folder, lock, cancel_token.clone()) };
        let mut journal = Self { was_torn, cancel_token, ..Self::with(folder, *header, storage) };
        for record in records {
            journal.index(&record);
            if let Record::Done { key, request, result, .. } = record {
                journal.done.insert(key, (request, result));
            }
        }
        Ok(journal)
    }

    fn with(folder: PathBuf, header: Header, storage: Storage) -> Self {
        Self {
            header,
            folder,
            storage,
            done: HashMap::new(),
            intents: HashMap::new(),
            parked: None,
            answers: HashMap::new(),
            ended: None,
            was_torn: false,
            cancel_token: CancelToken::new(),
        }
    }

    /// The token that is cancelled when `stagekeep cancel` names this run. The thread that does the run enters it.
    pub(crate) fn cancel_token(&self) -> &CancelToken {
        &self.cancel_token
    }

    pub(crate) fn is_durable(&self) -> bool {
        matches!(self.storage, Storage::Disk { .. })
    }

    /// Writes the journal to disk, where every later record goes too, and takes the run's lock.
    pub(crate) fn make_durable(&mut self) -> Result<()> {
        let Storage::Memory(lines) = &self.storage else { return Ok(()) };
        let lock =
            runs::take_lock(&self.folder)?.ok_or_else(|| Error::failed("another run has this run's id"))?;
        let path = self.folder.join(runs::JOURNAL);
        files::write_whole(&path, &lines.iter().map(file::encode).collect::<Result<Vec<_>>>()?.concat())?;
        let file = File::options().append(true).open(&path).or_cannot("open", &path)?;
        let lock = watch_for_cancel(&self.folder, lock, self.cancel_token.clone());
        self.storage = Storage::Disk { file, _lock: lock };
        Ok(())
    }

    pub fn append(&mut self, record: Record) -> Result<()> {
        self.index(&record);
        // An intent needs no sync: if a power cut loses it, the effect is tried again just as if it had been kept.
        let sync = !matches!(record, Record::Intent { .. });
        self.write(record, sync)
    }

    /// Records an intent and waits for the disk. For an effect that must not be repeated without asking the person.
    pub(crate) fn intend_once(&mut self, key: Key, kind: &str, about: &str) -> Result<()> {
        let record = Record::Intent { key, kind: kind.into(), about: about.into() };
        self.index(&record);
        self.write(record, true)
    }

    fn write(&mut self, record: Record, sync: bool) -> Result<()> {
        let line = Line { time: now_ns() / 1_000_000, record };
        match &mut self.storage {
            Storage::Memory(lines) => lines.push(line),
            Storage::Disk { file, .. } => {
                file::append(file, &self.folder.join(runs::JOURNAL), &file::encode(&line)?, sync)?
            }
        }
        if self.ended.is_some() && self.is_durable() { runs::mark_ended(&self.folder) } else { Ok(()) }
    }

    /// The digest of the request, and the result, that were recorded for `key`. Each is given only once.
    pub(crate) fn take_done(&mut self, key: Key) -> Option<(Digest, Value)> {
        self.done.remove(&key)
    }

    pub(crate) fn has_done(&self, key: Key) -> bool {
        self.done.contains_key(&key)
    }

    /// Whether an effect at `key` was begun before.
    pub(crate) fn has_intent(&self, key: Key) -> bool {
        self.intents.values().any(|keys| keys.contains(&key))
    }

    /// How many effects before `key` had this kind and subject.
    pub(crate) fn count_before(&self, key: Key, kind: &str, about: &str) -> usize {
        self.intents.get(&(kind.into(), about.into())).map_or(0, |keys| keys.range(..key).count())
    }

    /// The key at which the run is parked, and what it waits for. `None` once that has been answered.
    pub fn waiting(&self) -> Option<&(Key, Wait)> {
        self.parked.as_ref()
    }

    /// The answer that a parked run was given at `key`. An `Err` is an agent's report that it failed.
    pub fn answer(&self, key: Key) -> Option<&std::result::Result<Value, String>> {
        self.answers.get(&key)
    }

    /// The status and the reason that the run ended with.
    pub fn ended(&self) -> Option<&(String, String)> {
        self.ended.as_ref()
    }

    /// Updates the index for one more record.
    fn index(&mut self, record: &Record) {
        match record {
            Record::Started(_) => {}
            Record::Intent { key, kind, about } => {
                // A person's permission to try an effect again is good for one try.
                self.answers.remove(key);
                self.intents.entry((kind.clone(), about.clone())).or_default().insert(*key);
            }
            Record::Done { .. } => self.parked = None,
            Record::Parked { key, wait } => self.parked = Some((*key, wait.clone())),
            Record::Answered { key, answer } => {
                self.parked = None;
                self.answers.insert(*key, answer.clone());
            }
            Record::Ended { status, reason } => {
                self.parked = None;
                self.ended = Some((status.clone(), reason.clone()));
            }
        }
    }
}

/// Cancels `token` if [`runs::stop`] leaves its request in the run's folder, for as long as the returned lock is held.
/// The request is a file, since a signal would stop every run of the process, and a process id means nothing in another
/// container.
fn watch_for_cancel(folder: &std::path::Path, lock: File, token: CancelToken) -> Arc<File> {
    let request = folder.join(runs::CANCEL);
    let lock = Arc::new(lock);
    let held = Arc::downgrade(&lock);
    let _ = std::fs::remove_file(&request);
    std::thread::spawn(move || {
        while held.strong_count() > 0 {
            if request.exists() {
                return token.cancel();
            }
            std::thread::sleep(5 * interrupt::POLL);
        }
    });
    lock
}
