//! Opens, creates, moves and removes files and folders, with the errors that POSIX gives. Nothing here writes to the
//! disk.

use super::contents::Staged;
use super::{FileId, Node, Result, Slot, Source, View, ViewError, WritePosition};
use crate::base::text::is_deceptive;
use crate::policy::{Limit, Refusal, Right};
use crate::repo::{PENDING, RepoPath};

const NO_LINKS: &str = "it is a symlink or lies behind one, and stages neither follow nor change links";

pub const ODD_NAME: &str = "a new name can't hold a backslash, or a control or invisible character";

/// Whether the last part of `path` is a name that nothing new may have.
pub fn has_odd_name(path: &RepoPath) -> bool {
    path.name() == PENDING || path.name().contains(|c| is_deceptive(c) || c == '\\')
}

/// How a path is opened. The fields mean what the flags of POSIX's `open` do.
#[derive(Debug, Clone, Copy, Default)]
pub struct Open {
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    /// Fails unless the path is a folder.
    pub folder: bool,
}

impl View {
    pub fn open(&mut self, path: &RepoPath, how: Open) -> Result<Node> {
        let changes = how.write || how.truncate;
        match self.find(path) {
            Some(_) if how.create && how.exclusive => Err(ViewError::Exists),
            Some(Node::Link(_)) if changes => Err(self.refuse_link(path)),
            Some(Node::Link(_)) => Err(ViewError::IsLink),
            Some(Node::Folder) if changes || how.create => Err(ViewError::IsFolder),
            Some(Node::Folder) => Ok(Node::Folder),
            Some(Node::File(_)) if how.folder => Err(ViewError::NotFolder),
            Some(Node::File(id)) => {
                if changes {
                    self.require(Right::Write, path)?;
                    self.set(path, Some(Node::File(id)))?;
                }
                if how.truncate {
                    self.resize(id, 0)?;
                }
                Ok(Node::File(id))
            }
            None if how.create && how.folder => Err(ViewError::IsFolder),
            None if how.create => self.create(path, how, false).map(Node::File),
            None => {
                if changes {
                    self.require(Right::Write, path)?;
                }
                Err(self.why_missing(path, how.folder))
            }
        }
    }

    /// Creates or replaces a file, and the folders above it.
    pub fn write(&mut self, path: &RepoPath, bytes: &[u8]) -> Result<()> {
        let how = Open { write: true, truncate: true, ..Open::default() };
        let id = match self.find(path) {
            None => self.create(path, how, true)?,
            Some(_) => self.open(path, how).and_then(|_| self.find_file(path))?,
        };
        self.write_at(id, WritePosition::End, bytes)
    }

    pub fn set_executable(&mut self, path: &RepoPath, executable: bool) -> Result<()> {
        self.require(Right::Executable, path)?;
        self.open(path, Open { write: true, ..Open::default() })?;
        let id = self.find_file(path)?;
        self.staged.entry(id).or_default().executable = Some(executable);
        Ok(())
    }

    pub fn remove_file(&mut self, path: &RepoPath) -> Result<()> {
        let found = self.find(path);
        if found == Some(Node::Folder) {
            return Err(ViewError::IsFolder);
        }
        self.require(Right::Write, path)?;
        match found {
            Some(Node::Link(_)) => Err(self.refuse_link(path)),
            // Succeeds whether or not a file is there, since the answer would tell the stage about a path that it may
            // not read.
            None if self.is_hidden(path) => {
                self.check_folders_above(path)?;
                self.set(path, None)
            }
            None => Err(self.why_missing(path, false)),
            Some(_) => self.set(path, None),
        }
    }

    pub fn create_folder(&mut self, path: &RepoPath) -> Result<()> {
        if self.find(path).is_some() {
            return Err(ViewError::Exists);
        }
        self.require_in_folder(Right::Write, path)?;
        self.make_room_for(path, false)?;
        self.set(path, Some(Node::Folder))
    }

    pub fn remove_folder(&mut self, path: &RepoPath) -> Result<()> {
        match self.find(path) {
            None => Err(self.why_missing(path, true)),
            Some(Node::File(_) | Node::Link(_)) => Err(ViewError::NotFolder),
            Some(Node::Folder) if path.is_root() || !self.children(path).is_empty() => {
                Err(ViewError::NotEmpty)
            }
            Some(Node::Folder) => {
                self.require_in_folder(Right::Write, path)?;
                self.set(path, None)
            }
        }
    }

    /// Moves a file or folder. With `make_folders`, the folders above `to` need not exist.
    pub fn rename(&mut self, from: &RepoPath, to: &RepoPath, make_folders: bool) -> Result<()> {
        let Some(node) = self.find(from) else {
            let is_folder = !self.is_batch && !self.tree.whole()?.under(from).is_empty();
            return Err(self.why_missing(from, is_folder));
        };
        match (node, self.find(to)) {
            _ if from == to => return Ok(()),
            (Node::Folder, _) if to.is_within(from) => {
                return Err(ViewError::Invalid("a folder can't move into itself".into()));
            }
            (_, Some(Node::Link(_))) => return Err(self.refuse_link(to)),
            (Node::Folder, Some(Node::File(_))) => return Err(ViewError::NotFolder),
            (Node::Folder, Some(Node::Folder)) if !self.children(to).is_empty() => {
                return Err(ViewError::NotEmpty);
            }
            (Node::File(_), Some(Node::Folder)) => return Err(ViewError::IsFolder),
            _ => {}
        }

        let mut moves = vec![(from.clone(), to.clone(), node)];
        if node == Node::Folder {
            self.require_nothing_hidden_in(from)?;
            for (old, node) in self.descendants(from) {
                let rest = &old.as_str()[from.prefix().len()..];
                let new = self.admit(Right::Write, rest, to.resolve(rest))?;
                moves.push((old, new, node));
            }
        }
        // Checks files before folders, so that a denial names a file.
        moves.sort_by_key(|(_, _, node)| *node == Node::Folder);
        for (old, new, node) in &moves {
            self.meter.check_time()?;
            match node {
                Node::Link(_) => return Err(self.refuse_link(old)),
                Node::File(_) => {
                    self.require(Right::Write, old)?;
                    self.require(Right::Write, new)?;
                }
                Node::Folder => {
                    self.require_in_folder(Right::Write, old)?;
                    self.require_in_folder(Right::Write, new)?;
                }
            }
        }
        self.make_room_for(to, make_folders)?;
        for (old, new, node) in moves {
            if let Node::File(id) = node {
                self.stop_appending(id);
            }
            self.set(&old, None)?;
            self.set(&new, Some(node))?;
        }
        Ok(())
    }

    fn create(&mut self, path: &RepoPath, how: Open, make_folders: bool) -> Result<FileId> {
        self.require(Right::Write, path)?;
        self.make_room_for(path, make_folders)?;
        let mut appends_to = None;
        match how {
            _ if self.overlay.contains_key(path) => {}
            Open { exclusive: true, .. } => _ = self.assumed_free.insert(path.clone()),
            Open { truncate: true, .. } => {}
            Open { .. } => appends_to = Some(path.clone()),
        }
        self.meter.charge(Limit::Files, u64::from(self.overlay.contains_key(path)))?;
        let id = FileId(self.base.len() + self.staged.len(), self.generation);
        self.staged.insert(id, Staged::empty(appends_to));
        self.set(path, Some(Node::File(id)))?;
        Ok(id)
    }

    /// Checks that a new file or folder can go at `path`, and adds the folders above it to the view.
    fn make_room_for(&mut self, path: &RepoPath, make_folders: bool) -> Result<()> {
        match self.check_folders_above(path) {
            Err(ViewError::IsLink) => return Err(self.refuse_link(path)),
            other => other?,
        }
        let missing: Vec<_> = path.folders().filter(|folder| self.find(folder).is_none()).collect();
        if missing.iter().any(has_odd_name) || (has_odd_name(path) && self.base.find(path).is_none()) {
            return Err(self.deny(Right::Write, path.as_str(), Refusal::Never(ODD_NAME.into())));
        }
        if !make_folders && let Some(parent) = missing.last() {
            // The folder may exist although the stage can't see it, if it is empty or holds only files that the stage
            // may not read.
            let was_removed = missing.iter().any(|folder| self.overlay.contains_key(folder));
            if was_removed || !(self.is_hidden(path) || self.is_real_folder(parent)?) {
                return Err(ViewError::NotFound);
            }
        }
        for folder in &missing {
            self.set(folder, Some(Node::Folder))?;
        }
        Ok(())
    }

    fn is_real_folder(&mut self, path: &RepoPath) -> Result<bool> {
        Ok(match self.tree.source {
            Source::Checkout => self.reader.stat(path)?.is_some_and(|stat| stat.is_folder()),
            _ => !self.tree.whole()?.under(path).is_empty(),
        })
    }

    /// Records a denial if `folder` holds a file that the stage can't see, since moving the folder would leave that
    /// file behind.
    fn require_nothing_hidden_in(&mut self, folder: &RepoPath) -> Result<()> {
        let whole = self.tree.whole()?.clone();
        let hidden = whole[whole.under(folder)].iter().find(|entry| self.is_hidden(&entry.path));
        hidden.map_or(Ok(()), |entry| self.require(Right::Read, &entry.path))
    }

    /// Whether a file could be at `path` without the stage knowing.
    fn is_hidden(&self, path: &RepoPath) -> bool {
        !self.overlay.contains_key(path) && self.check(Right::Read, path).is_err()
    }

    fn refuse_link(&mut self, path: &RepoPath) -> ViewError {
        self.deny(Right::Write, path.as_str(), Refusal::Never(NO_LINKS.into()))
    }

    fn set(&mut self, path: &RepoPath, slot: Slot) -> Result<()> {
        if self.overlay.insert(path.clone(), slot).is_none() {
            if slot == Some(Node::Folder) {
                self.assumed_free.insert(path.clone());
            }
            self.meter.charge(Limit::Files, 1)?;
            self.meter.charge(Limit::Written, path.as_str().len() as u64)?;
        }
        Ok(())
    }
}
