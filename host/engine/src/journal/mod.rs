//! The log of one run. A run is replayed from it: each step that finished gives its recorded result,
//! and the rest happen for the first time.

pub mod channel;
mod file;
mod record;
pub mod runs;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

pub use record::{AgentRequest, FORMAT, GateAsked, Header, Key, Line, Question, Record, ResultType, Wait};
pub use runs::RunId;
use serde_json::Value;

use crate::base::{CancelToken, Digest, Error, IoContext, Result, files, interrupt, now_ns};
use crate::repo::Repo;

pub struct Journal {
    pub header: Header,
    folder: PathBuf,
    storage: Storage,
    /// Only what an earlier process recorded: a live run never looks back.
    done: HashMap<Key, (Digest, Value)>,
    /// By kind and subject.
    intents: HashMap<(String, String), BTreeSet<Key>>,
    parked: Option<(Key, Wait)>,
    answers: HashMap<Key, std::result::Result<Value, String>>,
    ended: Option<(String, String)>,
    /// The last write had been cut off, and was set aside.
    pub was_torn: bool,
    cancel_token: CancelToken,
}

enum Storage {
    /// Most runs have no effects, and leave nothing behind.
    Memory(Vec<Line>),
    Disk {
        file: File,
        _lock: Arc<File>,
    },
}

impl Journal {
    pub fn new(repo: &Repo, header: Header) -> Self {
        let started = Line { time: now_ns() / 1_000_000, record: Record::Started(header.clone().into()) };
        Self::with(runs::folder(repo, &header.id), header, Storage::Memory(vec![started]))
    }

    /// Takes over a run that no live process holds.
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
            journal.absorb(&record);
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
    pub fn cancel_token(&self) -> &CancelToken {
        &self.cancel_token
    }

    pub fn is_durable(&self) -> bool {
        matches!(self.storage, Storage::Disk { .. })
    }

    pub fn make_durable(&mut self) -> Result<()> {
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
        self.absorb(&record);
        // Losing an intent to a power cut only makes the log shorter. The effect is tried again either way.
        let sync = !matches!(record, Record::Intent { .. });
        self.write(record, sync)
    }

    /// Records, on the disk, that an effect which must never be repeated unasked is about to begin.
    pub fn intend_once(&mut self, key: Key, kind: &str, about: &str) -> Result<()> {
        let record = Record::Intent { key, kind: kind.into(), about: about.into() };
        self.absorb(&record);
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

    /// The recorded request's digest and result. Each is handed out once.
    pub fn take_done(&mut self, key: Key) -> Option<(Digest, Value)> {
        self.done.remove(&key)
    }

    pub fn has_done(&self, key: Key) -> bool {
        self.done.contains_key(&key)
    }

    /// Whether an effect at `key` was begun before.
    pub fn has_intent(&self, key: Key) -> bool {
        self.intents.values().any(|keys| keys.contains(&key))
    }

    /// How many effects before `key` had this kind and subject.
    pub fn count_before(&self, key: Key, kind: &str, about: &str) -> usize {
        self.intents.get(&(kind.into(), about.into())).map_or(0, |keys| keys.range(..key).count())
    }

    /// What the run waits for, if that has no answer yet.
    pub fn waiting(&self) -> Option<&(Key, Wait)> {
        self.parked.as_ref()
    }

    pub fn answer(&self, key: Key) -> Option<&std::result::Result<Value, String>> {
        self.answers.get(&key)
    }

    /// Its status and reason.
    pub fn ended(&self) -> Option<&(String, String)> {
        self.ended.as_ref()
    }

    fn absorb(&mut self, record: &Record) {
        match record {
            Record::Started(_) => {}
            Record::Intent { key, kind, about } => {
                // A yes to trying an effect again is used up by that try.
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
                (self.parked, self.ended) = (None, Some((status.clone(), reason.clone())))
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
