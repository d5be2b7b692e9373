//! Opening, making, moving and removing, with POSIX's answers. Nothing here touches the disk.

use super::contents::Staged;
use super::{FileId, Node, Result, Slot, Source, View, ViewError, WritePosition};
use crate::base::text::is_deceptive;
use crate::policy::{Limit, Refusal, Right};
use crate::repo::{PENDING, RepoPath};

const NO_LINKS: &str = "it is a symlink or lies behind one, and stages neither follow nor change links";

pub const ODD_NAME: &str = "a new name can't hold a backslash, or a control or invisible character";

pub fn has_odd_name(path: &RepoPath) -> bool {
    path.name() == PENDING || path.name().contains(|c| is_deceptive(c) || c == '\\')
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Open {
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    /// Only a folder will do.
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
            // Whether or not a file is there, since saying so would be a way to read.
            None if self.is_hidden(path) => {
                self.check_folders_above(path).and_then(|()| self.set(path, None))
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
                self.require_in_folder(Right::Write, path).and_then(|()| self.set(path, None))
            }
        }
    }

    /// With `make_folders`, the folders above `to` need not exist.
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
        // Files first, so that a denial names one.
        moves.sort_by_key(|(_, _, node)| *node == Node::Folder);
        for (old, new, node) in &moves {
            self.meter.check_time()?;
            match node {
                Node::Link(_) => return Err(self.refuse_link(old)),
                Node::File(_) => {
                    [old, new].into_iter().try_for_each(|end| self.require(Right::Write, end))?
                }
                Node::Folder => {
                    [old, new].into_iter().try_for_each(|end| self.require_in_folder(Right::Write, end))?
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

    /// Checks that something new can go at `path`, and makes its folder visible.
    fn make_room_for(&mut self, path: &RepoPath, make_folders: bool) -> Result<()> {
        match self.check_folders_above(path) {
            Err(ViewError::IsLink) => return Err(self.refuse_link(path)),
            other => other?,
        }
        let missing: Vec<_> = path.folders().filter(|folder| self.find(folder).is_none()).collect();
        if missing.iter().any(has_odd_name) || (has_odd_name(path) && self.base.find(path).is_none()) {
            return Err(self.deny(Right::Write, path.as_str(), Refusal::Never(ODD_NAME.into())));
        }
        if let Some(parent) = missing.last().filter(|_| !make_folders) {
            // The folder may be real and out of sight: empty, or full of what the stage can't read.
            let was_removed = missing.iter().any(|folder| self.overlay.contains_key(folder));
            if was_removed || !(self.is_hidden(path) || self.is_real_folder(parent)?) {
                return Err(ViewError::NotFound);
            }
        }
        missing.iter().try_for_each(|folder| self.set(folder, Some(Node::Folder)))
    }

    fn is_real_folder(&mut self, path: &RepoPath) -> Result<bool> {
        Ok(match self.tree.source {
            Source::Checkout => self.reader.stat(path)?.is_some_and(|stat| stat.is_folder()),
            _ => !self.tree.whole()?.under(path).is_empty(),
        })
    }

    /// Moving the rest of a folder would leave behind what the stage can't see.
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
