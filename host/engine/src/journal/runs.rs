//! Finds a repository's runs, tells their states, stops them and prunes them. Each run has a folder under the git
//! folder.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Header, Line, Record, Wait, file};
use crate::base::{Error, IoContext, Result, files, interrupt};
use crate::config::Saved;
use crate::repo::{ObjectId, Repo};

pub(super) const JOURNAL: &str = "journal";
/// A file that asks the live run to stop.
pub(super) const CANCEL: &str = "cancel";
/// A file that marks a run as ended, so that listing the unfinished runs doesn't read every old journal.
const ENDED: &str = "ended";
const LOCK: &str = "lock";
const POSITION: &str = "position";

/// How long a run that has ended is kept.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// The time at which the run started, in UTC, and four random hex digits. Ids sort by time.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunId(String);

#[derive(Debug, Clone)]
pub enum State {
    Running,
    Waiting(Wait),
    /// The run was interrupted or crashed, and can be resumed.
    Stopped,
    Ended {
        status: String,
        reason: String,
    },
    Unreadable(Error),
}

/// What lists show of a run.
pub struct Summary {
    pub id: RunId,
    /// `None` if the journal's first line can't be read.
    pub header: Option<Header>,
    pub state: State,
    /// When the journal's last record was written, in milliseconds since 1970.
    pub updated: i64,
}

impl Summary {
    /// Whether the run works on the branch of this spec.
    pub fn builds(&self, spec: &str) -> bool {
        self.header.as_ref().is_some_and(|header| header.spec.as_deref() == Some(spec))
    }
}

impl RunId {
    /// The id that the host has stored as `text`.
    pub(crate) fn from_stored(text: String) -> Self {
        Self(text)
    }

    pub fn new() -> Self {
        let time =
            humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(['-', ':', '.', 'Z'], "");
        Self(format!("{}-{:04x}", time[2..].replace('T', "-"), rand::random::<u16>()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for RunId {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl State {
    pub fn name(&self) -> &str {
        match self {
            Self::Running => "running",
            Self::Waiting(Wait::Agent { .. }) => "waiting-agent",
            Self::Waiting(Wait::Person(_)) => "waiting-person",
            Self::Stopped => "stopped",
            Self::Ended { status, .. } => status,
            Self::Unreadable(_) => "unreadable",
        }
    }
}

fn parent(repo: &Repo) -> PathBuf {
    repo.state_dir().join("runs")
}

pub fn folder(repo: &Repo, id: &RunId) -> PathBuf {
    parent(repo).join(&id.0)
}

/// The ids of all runs, oldest first.
pub fn all(repo: &Repo) -> Result<Vec<RunId>> {
    let ids = files::names_in(&parent(repo))?.into_iter().map(RunId);
    Ok(ids.filter(|id| folder(repo, id).join(JOURNAL).exists()).collect())
}

/// The runs that have not ended, oldest first.
pub fn unfinished(repo: &Repo) -> Result<Vec<Summary>> {
    let ids = files::names_in(&parent(repo))?.into_iter().map(RunId);
    let open =
        ids.filter(|id| !folder(repo, id).join(ENDED).exists() && folder(repo, id).join(JOURNAL).exists());
    Ok(open.map(|id| summary(repo, id)).filter(|run| !matches!(run.state, State::Ended { .. })).collect())
}

/// Finds a run by its id, or by a start or end of its id that no other run shares.
pub fn find(repo: &Repo, text: &str) -> Result<RunId> {
    let mut matching = all(repo)?;
    matching.retain(|id| !text.is_empty() && (id.0.starts_with(text) || id.0.ends_with(text)));
    let problem = match <[RunId; 1]>::try_from(matching) {
        Ok([only]) => return Ok(only),
        Err(none) if none.is_empty() => format!("there is no run `{text}`"),
        Err(several) => format!("`{text}` could be any of {} runs", several.len()),
    };
    Err(Error::input(problem).hint("`stagekeep runs` lists them").next("stagekeep runs"))
}

pub fn lines(repo: &Repo, id: &RunId) -> Result<Vec<Line>> {
    let path = folder(repo, id).join(JOURNAL);
    Ok(file::parse(&path, &std::fs::read(&path).or_cannot("read", &path)?)?.lines)
}

/// Tells a run's state. Reads the whole journal, but parses only its first and last lines.
pub fn summary(repo: &Repo, id: RunId) -> Summary {
    let folder = folder(repo, &id);
    let bytes = std::fs::read(folder.join(JOURNAL)).unwrap_or_default();
    let mut whole = bytes[..memchr::memrchr(b'\n', &bytes).unwrap_or(0)].split(|&byte| byte == b'\n');
    let first = whole.clone().next().and_then(file::decode);
    let last = whole.next_back().and_then(file::decode);
    let header =
        if let Some(Line { record: Record::Started(header), .. }) = first { Some(*header) } else { None };
    let updated = last.as_ref().map_or(0, |line| line.time);
    // Without its header, the journal counts as unreadable.
    let last_record = if header.is_some() { last.map(|line| line.record) } else { None };
    let state = match last_record {
        Some(Record::Ended { status, reason }) => State::Ended { status, reason },
        _ if folder.join(ENDED).exists() => {
            State::Ended { status: "cancelled".into(), reason: "its journal was damaged".into() }
        }
        _ if is_locked(&folder) => State::Running,
        Some(Record::Parked { wait, .. }) => State::Waiting(wait),
        Some(_) => State::Stopped,
        None => State::Unreadable(
            lines(repo, &id).err().unwrap_or_else(|| file::damaged(&folder.join(JOURNAL), 1)),
        ),
    };
    Summary { id, header, state, updated }
}

/// Where a run's work stands. It is kept beside the journal, so that `cancel` can save the work even if the journal is
/// damaged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RunPosition {
    /// The snapshot that the run began with.
    pub start: ObjectId,
    /// The snapshot after the last step that finished.
    pub finished: ObjectId,
    /// The latest snapshot.
    pub tree: ObjectId,
    /// The commit that `tree` is based on.
    pub head: Option<ObjectId>,
    /// The commit before `head`, while the branch is being moved from there to `head`.
    #[serde(default)]
    pub moving_from: Option<ObjectId>,
}

pub fn position(repo: &Repo, id: &RunId) -> Option<RunPosition> {
    serde_json::from_slice(&std::fs::read(folder(repo, id).join(POSITION)).ok()?).ok()
}

/// Records that the run now has the snapshot `tree`, based on `head`. With `is_between_steps`, no step is under way.
pub(crate) fn set_position(
    repo: &Repo,
    id: &RunId,
    tree: &ObjectId,
    head: Option<&ObjectId>,
    is_between_steps: bool,
) -> Result<()> {
    let old = position(repo, id);
    let start = old.as_ref().map_or(tree, |old| &old.start).clone();
    let finished = match &old {
        Some(old) if !is_between_steps => old.finished.clone(),
        _ => tree.clone(),
    };
    let moving_from = old.as_ref().and_then(|old| old.head.clone()).filter(|old| Some(old) != head);
    let new = RunPosition { start, finished, tree: tree.clone(), head: head.cloned(), moving_from };
    if old.as_ref() == Some(&new) {
        Ok(())
    } else {
        files::write_cache(&folder(repo, id).join(POSITION), serde_json::json!(new).to_string().as_bytes())
    }
}

/// Asks a live run to stop, and waits until it has. Other runs of the same process go on.
pub fn stop(repo: &Repo, id: &RunId) -> Result<()> {
    let folder = folder(repo, id);
    while is_locked(&folder) {
        interrupt::check()?;
        files::write_cache(&folder.join(CANCEL), b"")?;
        std::thread::sleep(interrupt::POLL);
    }
    Ok(())
}

/// Marks a run as ended without writing to its journal. For a journal that is damaged.
pub(crate) fn give_up(repo: &Repo, id: &RunId) -> Result<()> {
    mark_ended(&folder(repo, id))
}

/// Removes the runs that ended longer ago than `age`, and the copies of stages that no run needs any more. Gives the
/// number of runs removed.
pub fn prune(repo: &Repo, age: Duration) -> Result<usize> {
    let is_old = |path: &Path, age| {
        path.metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|since| since >= age))
    };
    let folders = files::names_in(&parent(repo))?.into_iter().map(|id| parent(repo).join(id));
    let old: Vec<_> = folders.filter(|folder| is_old(&folder.join(ENDED), age)).collect();
    for folder in &old {
        files::remove_tree(folder)?;
    }
    if !old.is_empty() {
        let headers = unfinished(repo)?.into_iter().filter_map(|run| run.header);
        let in_use: Vec<_> = headers
            .flat_map(|header| header.config.programs.into_values())
            .map(|digest| digest.hex())
            .collect();
        for name in files::names_in(&Saved::folder(repo))?.iter().filter(|name| !in_use.contains(name)) {
            // Spares recent copies, since a run that is just starting has saved its stages and has no journal yet.
            let path = Saved::folder(repo).join(name);
            if is_old(&path, Duration::from_secs(3600)) {
                files::remove_tree(&path)?;
            }
        }
    }
    Ok(old.len())
}

pub(super) fn mark_ended(folder: &Path) -> Result<()> {
    files::write_cache(&folder.join(ENDED), b"")
}

pub(super) fn take_lock(folder: &Path) -> Result<Option<File>> {
    files::lock_soon(&folder.join(LOCK))
}

fn is_locked(folder: &Path) -> bool {
    files::is_locked(&folder.join(LOCK))
}
