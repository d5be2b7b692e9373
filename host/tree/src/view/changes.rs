//! Turns a stage's writes into a list of changed files.

use serde::{Deserialize, Serialize};

use super::{FileId, Node, Result, Source, View};
use crate::base::Error;
use crate::policy::{Limit, Refusal, Right};
use crate::repo::RepoPath;
use crate::repo::listing::Entry;

/// A file before and after a stage. `None` means that there is no file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: RepoPath,
    pub before: Option<Content>,
    pub after: Option<Content>,
    /// Whether git did not list the path before, because the file is new or ignored.
    #[serde(skip)]
    pub is_unlisted: bool,
}

/// The bytes and the mode of a file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Content {
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
    /// `None` for a new file, whose permissions the umask decides.
    pub permissions: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Added,
    Modified,
    Removed,
}

impl ChangeKind {
    pub fn of<T>(before: &Option<T>, after: &Option<T>) -> Self {
        match (before, after) {
            (None, _) => Self::Added,
            (_, None) => Self::Removed,
            _ => Self::Modified,
        }
    }
}

impl Change {
    pub fn kind(&self) -> ChangeKind {
        ChangeKind::of(&self.before, &self.after)
    }

    /// The number of the first line that differs, from 1. `None` for a file that was added or removed.
    pub fn first_line(&self) -> Option<u32> {
        let (before, after) = (&self.before.as_ref()?.bytes, &self.after.as_ref()?.bytes);
        let same = before.iter().zip(after).take_while(|(old, new)| old == new);
        u32::try_from(1 + same.filter(|&(&byte, _)| byte == b'\n').count()).ok()
    }
}

impl Content {
    pub fn new(bytes: Vec<u8>, mode: u32) -> Self {
        Self { bytes, permissions: Some(mode & 0o777) }
    }

    pub fn is_executable(&self) -> bool {
        self.permissions.is_some_and(|permissions| permissions & 0o100 != 0)
    }
}

/// Compares the bytes and the executable bit, as git does.
impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes && self.is_executable() == other.is_executable()
    }
}

pub(super) fn edited_meanwhile(path: &RepoPath) -> Error {
    Error::failed(format!("`{path}` was edited while the stage ran"))
        .hint("your edit was kept; run the stage again")
}

impl View {
    /// Gives the files that the stage changed, sorted by path, and empties the overlay. Fails if a file that the stage
    /// could not see is in the way, or if someone edited a changed file meanwhile.
    pub fn take_changes(&mut self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for (path, slot) in std::mem::take(&mut self.overlay) {
            let listed = self.listed(&path)?;
            let file = if let Some(Node::File(id)) = slot { Some(id) } else { None };
            let is_unlisted = listed.is_none();
            let is_assumed_free = self.assumed_free.contains(&path);
            let listed = if is_unlisted && (file.is_some() || is_assumed_free) {
                self.ignored_file(&path)?
            } else {
                listed
            };
            if file.is_none() && listed.is_none() {
                continue;
            }
            if listed.as_ref().is_some_and(|entry| entry.stat.is_link()) {
                return Err(self.deny(Right::Write, path.as_str(), Refusal::Never("it is a symlink".into())));
            }
            if is_assumed_free && listed.is_some() {
                self.require(Right::Read, &path)?;
                let why = "an ignored file is there, which a stage can replace or append to, but not see";
                return Err(self.deny(Right::Write, path.as_str(), Refusal::Never(why.into())));
            }
            self.require(Right::Write, &path)?;
            let before = listed.map(|entry| self.listed_content(&entry)).transpose()?;
            let after = file.map(|id| self.staged_content(id, &path, before.as_ref())).transpose()?;
            if before != after {
                changes.push(Change { path, before, after, is_unlisted });
            }
        }
        Ok(changes)
    }

    /// The file that git saw at `path`, whether or not the stage may read it.
    fn listed(&self, path: &RepoPath) -> Result<Option<Entry>> {
        if self.is_batch || self.access.allows(Right::Read, path) {
            return Ok(self.base.find(path).cloned());
        }
        Ok(self.tree.whole()?.find(path).cloned())
    }

    /// The file that is on disk at `path`, where git lists none.
    fn ignored_file(&mut self, path: &RepoPath) -> Result<Option<Entry>> {
        let stat = if self.tree.source == Source::Checkout { self.reader.stat(path)? } else { None };
        match stat.filter(|stat| stat.is_file()) {
            Some(stat) if stat.stamp.changed_ns > self.tree.made_ns => Err(edited_meanwhile(path).into()),
            stat => Ok(stat.map(|stat| Entry { path: path.clone(), stat, blob: None })),
        }
    }

    fn listed_content(&mut self, entry: &Entry) -> Result<Content> {
        self.meter.charge(Limit::Written, entry.stat.size)?;
        let bytes = self.reader.read_at(entry, 0, entry.stat.size as usize);
        if !self.reader.is_unchanged(entry)? {
            return Err(edited_meanwhile(&entry.path).into());
        }
        Ok(Content::new(bytes?, entry.stat.mode))
    }

    fn staged_content(&mut self, id: FileId, path: &RepoPath, before: Option<&Content>) -> Result<Content> {
        let staged = self.staged.remove(&id).unwrap_or_default();
        let origin = self.base.get(id.0).cloned();
        let is_rewritten = staged.bytes.is_some();
        let mut after = match (staged.bytes, origin) {
            (None, Some(origin)) => self.listed_content(&origin)?,
            (bytes, Some(origin)) => Content::new(bytes.unwrap_or_default(), origin.stat.mode),
            // WASI has no chmod, so a file saved by way of a temporary one has to inherit its mode.
            (bytes, None) => Content {
                bytes: bytes.unwrap_or_default(),
                permissions: before.and_then(|old| old.permissions),
            },
        };
        if staged.appends_to.is_some()
            && let Some(before) = before
        {
            after.bytes = [&before.bytes[..], &after.bytes].concat();
        }
        if let Some(executable) = staged.executable {
            let permissions = after.permissions.unwrap_or(0o644) & !0o111;
            after.permissions =
                Some(if executable { permissions | 0o100 | (permissions & 0o444) >> 2 } else { permissions });
        }
        // A file that is only moved to a free path keeps its executable bit, and needs no grant for that.
        let is_only_moved = before.is_none() && !is_rewritten && staged.executable.is_none();
        if after.is_executable() != before.is_some_and(Content::is_executable) && !is_only_moved {
            self.require(Right::Executable, path)?;
        }
        Ok(after)
    }
}
