use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::buffer::spare_capacity;

use crate::base::{IoContext, Result};
use crate::repo::listing::Entry;
use crate::repo::{Folder, Objects, RepoPath, Stat};

/// Reads listed files, from disk or from git. A reader keeps one file open at a time, however many handles the stage
/// has, so a stage can't use up the host's file descriptors.
pub struct Reader {
    pub folder: Folder,
    objects: Arc<Objects>,
    pub shared: Option<Arc<super::SharedReads>>,
    /// The listed files that were gone when they were needed.
    pub vanished: BTreeSet<RepoPath>,
    last: Option<(Entry, Held)>,
}

enum Held {
    File(File),
    Bytes(Vec<u8>),
}

impl Reader {
    pub fn new(folder: Folder, objects: Arc<Objects>) -> Self {
        Self { folder, objects, shared: None, vanished: BTreeSet::new(), last: None }
    }

    /// Up to `length` bytes from `offset`. The bytes of a symlink are the path of its target.
    pub fn read_at(&mut self, entry: &Entry, offset: u64, length: usize) -> Result<Vec<u8>> {
        if let Some(bytes) = self.shared.as_ref().and_then(|shared| shared.read_at(entry, offset, length)) {
            return Ok(bytes);
        }
        let bytes = self.read_afresh(entry, offset, length)?;
        let is_whole_file = offset == 0 && bytes.len() < length;
        if is_whole_file && let Some(shared) = &self.shared {
            shared.offer(entry, &bytes);
        }
        Ok(bytes)
    }

    fn read_afresh(&mut self, entry: &Entry, offset: u64, length: usize) -> Result<Vec<u8>> {
        let last = match self.last.take().filter(|(last, _)| last == entry) {
            Some(last) => last,
            None => (entry.clone(), self.open(entry)?),
        };
        let bytes = match &self.last.insert(last).1 {
            Held::Bytes(bytes) => Ok(slice(bytes, offset, length).to_vec()),
            Held::File(file) => read_range(file, entry.stat.size, offset, length),
        };
        self.note_if_vanished(entry, bytes)
    }

    pub fn read(&mut self, entry: &Entry) -> Result<Vec<u8>> {
        self.read_at(entry, 0, usize::MAX)
    }

    /// The whole file, or `None` if it has been removed since it was listed.
    pub fn read_if_present(&mut self, entry: &Entry) -> Result<Option<Vec<u8>>> {
        match self.read(entry) {
            Err(_) if self.vanished.contains(&entry.path) => Ok(None),
            bytes => bytes.map(Some),
        }
    }

    /// Whether the file on disk is still the one that was listed. A file in git never changes.
    pub fn is_unchanged(&mut self, entry: &Entry) -> Result<bool> {
        Ok(self.refreshed(entry)?.as_ref() == Some(entry))
    }

    /// The entry as it would be listed now. `None` if the file is gone, or another kind of thing is there.
    pub fn refreshed(&mut self, entry: &Entry) -> Result<Option<Entry>> {
        if entry.blob.is_some() {
            return Ok(Some(entry.clone()));
        }
        let is_same_kind =
            |stat: &Stat| (stat.is_file(), stat.is_link()) == (entry.stat.is_file(), entry.stat.is_link());
        let stat = self.stat(&entry.path)?.filter(is_same_kind);
        if stat.is_none() {
            self.vanished.insert(entry.path.clone());
        }
        Ok(stat.map(|stat| Entry { stat, ..entry.clone() }))
    }

    pub fn stat(&mut self, path: &RepoPath) -> Result<Option<Stat>> {
        self.folder.stat(path).or_cannot("read", path.as_str())
    }

    fn open(&mut self, entry: &Entry) -> Result<Held> {
        let held = match &entry.blob {
            Some(blob) => Ok(Held::Bytes(self.objects.read(blob)?)),
            None if entry.stat.is_link() => self.folder.read_link(&entry.path).map(Held::Bytes),
            None => self.folder.open_file(&entry.path).map(Held::File),
        };
        self.note_if_vanished(entry, held)
    }

    fn note_if_vanished<T>(&mut self, entry: &Entry, result: io::Result<T>) -> Result<T> {
        if let Err(error) = &result
            && (error.kind() == io::ErrorKind::NotFound || self.refreshed(entry)?.is_none())
        {
            self.vanished.insert(entry.path.clone());
        }
        result.or_cannot("read", entry.path.as_str())
    }
}

pub fn slice(bytes: &[u8], offset: u64, length: usize) -> &[u8] {
    let rest = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).unwrap_or_default();
    &rest[..length.min(rest.len())]
}

/// Reads up to `length` bytes from `offset` of a file that was listed with `size` bytes. Asks for one byte more than
/// expected, so that one system call both reads the bytes and shows that the file has not grown.
fn read_range(file: &File, size: u64, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    if offset > i64::MAX as u64 / 2 || (offset == size && size > 0) {
        return Ok(Vec::new());
    }
    let expected = usize::try_from(size.saturating_sub(offset)).unwrap_or(usize::MAX);
    let mut bytes = Vec::with_capacity(length.min(expected.saturating_add(1)));
    while bytes.len() < length {
        bytes.reserve(1);
        let at = offset + bytes.len() as u64;
        if rustix::io::pread(file, spare_capacity(&mut bytes), at)? == 0 || bytes.len() == expected {
            break;
        }
    }
    bytes.truncate(length);
    Ok(bytes)
}
