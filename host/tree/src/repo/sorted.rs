//! A sorted list of files, and the differences between two such lists.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::RepoPath;
use super::listing::Entry;

/// Files sorted by path, so that what is in a folder lies together. Cheap to clone.
#[derive(Debug, Clone, Default)]
pub struct Listing(Arc<[Entry]>);

/// One path in two listings.
#[derive(Debug, Clone)]
pub struct Difference {
    pub path: RepoPath,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Listing {
    pub fn position(&self, path: &RepoPath) -> Option<usize> {
        self.binary_search_by(|entry| entry.path.cmp(path)).ok()
    }

    pub fn find(&self, path: &RepoPath) -> Option<&Entry> {
        self.position(path).map(|index| &self[index])
    }

    /// The indices of everything in `folder`, at any depth.
    pub fn under(&self, folder: &RepoPath) -> Range<usize> {
        let prefix = folder.prefix();
        let start = self.partition_point(|entry| entry.path.as_str() < prefix.as_str());
        start..start + self[start..].partition_point(|entry| entry.path.as_str().starts_with(&prefix))
    }

    /// The paths whose entries differ, sorted. Both listings have to be of stored files.
    pub fn differences(&self, new: &Self) -> Vec<Difference> {
        let (mut olds, mut news, mut found) = (self.iter().peekable(), new.iter().peekable(), Vec::new());
        while let Some(path) = [olds.peek(), news.peek()].into_iter().flatten().map(|entry| &entry.path).min()
        {
            let [old, new] = [&mut olds, &mut news].map(|side| side.next_if(|entry| entry.path == *path));
            if old != new {
                found.push(Difference { path: path.clone(), old: old.cloned(), new: new.cloned() });
            }
        }
        found
    }

    pub fn filtered(&self, keep: impl Fn(&Entry) -> bool) -> Self {
        Self(self.iter().filter(|entry| keep(entry)).cloned().collect())
    }
}

/// The entries must be sorted.
impl<T: Into<Arc<[Entry]>>> From<T> for Listing {
    fn from(entries: T) -> Self {
        Self(entries.into())
    }
}

impl Deref for Listing {
    type Target = [Entry];

    fn deref(&self) -> &[Entry] {
        &self.0
    }
}
