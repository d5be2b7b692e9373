//! What is at a path, and what is in a folder.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{FileId, Node, Result, Slot, View, ViewError};
use crate::policy::Right;
use crate::repo::RepoPath;

impl View {
    /// What the stage can see at `path`.
    pub fn find(&self, path: &RepoPath) -> Option<Node> {
        if let Some(&slot) = self.overlay.get(path) {
            return slot;
        }
        match self.base.position(path) {
            Some(index) => Some(self.base_node(index)),
            None => (path.is_root() || !self.base.under(path).is_empty()).then_some(Node::Folder),
        }
    }

    /// The regular file at `path`, for reading.
    pub fn find_file(&mut self, path: &RepoPath) -> Result<FileId> {
        match self.find(path) {
            Some(Node::File(id)) => {
                self.note_seen(id);
                Ok(id)
            }
            Some(Node::Folder) => Err(ViewError::IsFolder),
            Some(Node::Link(_)) => Err(ViewError::IsLink),
            None => Err(self.why_missing(path, false)),
        }
    }

    /// As [`Self::find`], for `stat`, with which programs try many paths. A path that the stage may not read gives "not
    /// found". That is recorded as a denial only if a file is there, since only then is the answer false. The stage
    /// can't tell the two cases apart.
    pub fn probe(&mut self, path: &RepoPath) -> Result<Node> {
        if let Some(node) = self.find(path) {
            if let Node::File(id) = node {
                self.note_seen(id);
            }
            return Ok(node);
        }
        self.check_folders_above(path)?;
        if !self.overlay.contains_key(path) && !self.is_batch && self.tree.whole()?.find(path).is_some() {
            let _ = self.require(Right::Read, path);
        }
        Err(ViewError::NotFound)
    }

    /// The names in `folder`, sorted.
    pub fn list(&mut self, folder: &RepoPath) -> Result<Vec<(String, Node)>> {
        if folder.is_root() && self.overlay.is_empty() && !self.access.holds(Right::Read) {
            // Denies a stage that may read nothing, since an empty list would let it pass on a tree that it never saw.
            self.require_in_folder(Right::Read, folder)?;
        }
        Ok(self.children(folder))
    }

    pub(super) fn children(&self, folder: &RepoPath) -> Vec<(String, Node)> {
        let start = folder.prefix().len();
        let mut children: BTreeMap<&str, Slot> = BTreeMap::new();
        let mut range = self.base.under(folder);
        while let Some(index) = range.next() {
            let rest = &self.base[index].path.as_str()[start..];
            if let Some((name, _)) = rest.split_once('/') {
                children.insert(name, Some(Node::Folder));
                range.start = self.base.under(&folder.join(name)).end;
            } else {
                children.insert(rest, Some(self.base_node(index)));
            }
        }
        let staged = self.overlay_under(folder).map(|(path, &slot)| (&path.as_str()[start..], slot));
        children.extend(staged.filter(|(rest, _)| !rest.contains('/')));
        children.into_iter().filter_map(|(name, slot)| Some((name.to_owned(), slot?))).collect()
    }

    /// Everything in `folder`, at any depth, sorted.
    pub(crate) fn descendants(&self, folder: &RepoPath) -> BTreeMap<RepoPath, Node> {
        let mut found: BTreeMap<RepoPath, Slot> = BTreeMap::new();
        let mut last_folder = "";
        for index in self.base.under(folder) {
            let path = &self.base[index].path;
            if std::mem::replace(&mut last_folder, path.split().0) != path.split().0 {
                let inner = path.folders().filter(|inner| inner.as_str().len() > folder.as_str().len());
                found.extend(inner.map(|inner| (inner, Some(Node::Folder))));
            }
            found.insert(path.clone(), Some(self.base_node(index)));
        }
        found.extend(self.overlay_under(folder).map(|(path, &slot)| (path.clone(), slot)));
        found.into_iter().filter_map(|(path, slot)| Some((path, slot?))).collect()
    }

    /// The error for a path where [`Self::find`] found nothing. It is a denial if the stage may not read the path.
    pub(super) fn why_missing(&mut self, path: &RepoPath, as_folder: bool) -> ViewError {
        let is_known = self.check_folders_above(path).and_then(|()| match as_folder {
            _ if self.overlay.contains_key(path) => Ok(()),
            true => self.require_in_folder(Right::Read, path),
            false => self.require(Right::Read, path),
        });
        is_known.err().unwrap_or(ViewError::NotFound)
    }

    /// Fails if a file or link is where `path` needs a folder.
    pub(super) fn check_folders_above(&self, path: &RepoPath) -> Result<()> {
        path.folders().try_for_each(|folder| match self.find(&folder) {
            Some(Node::File(_)) => Err(ViewError::NotFolder),
            Some(Node::Link(_)) => Err(ViewError::IsLink),
            _ => Ok(()),
        })
    }

    fn overlay_under(&self, folder: &RepoPath) -> impl Iterator<Item = (&RepoPath, &Slot)> {
        let prefix = folder.prefix();
        let from = self.overlay.range::<str, _>((Bound::Excluded(prefix.as_str()), Bound::Unbounded));
        from.take_while(move |(path, _)| path.as_str().starts_with(&prefix))
    }

    fn base_node(&self, index: usize) -> Node {
        if self.base[index].stat.is_link() {
            Node::Link(FileId(index, self.generation))
        } else {
            Node::File(FileId(index, self.generation))
        }
    }
}
