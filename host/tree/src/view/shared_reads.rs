//! The bytes of one batch of files, read once for all of the stages that are given it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use super::reader::slice;
use crate::base::lock;
use crate::repo::RepoPath;
use crate::repo::listing::Entry;

/// The largest file that is shared. Each stage reads a larger file itself, so that a batch takes little memory.
const LARGEST: u64 = 256 * 1024;

/// Holds the files' bytes in one buffer, since many small buffers would each need new memory from the OS.
pub struct SharedReads(Mutex<(Vec<u8>, Ranges)>);

/// Where in the buffer each file is.
type Ranges = HashMap<RepoPath, Range<usize>>;

impl SharedReads {
    pub fn with_room_for(files: &[Entry]) -> Self {
        let size: u64 = files.iter().map(|entry| entry.stat.size).filter(|&size| size <= LARGEST).sum();
        Self(Mutex::new((Vec::with_capacity(size as usize), HashMap::with_capacity(files.len()))))
    }

    pub(super) fn read_at(&self, entry: &Entry, offset: u64, length: usize) -> Option<Vec<u8>> {
        let (bytes, ranges) = &*lock(&self.0);
        Some(slice(&bytes[ranges.get(&entry.path)?.clone()], offset, length).to_vec())
    }

    /// Keeps `read` if it is the whole file.
    pub(super) fn offer(&self, entry: &Entry, read: &[u8]) {
        let (bytes, ranges) = &mut *lock(&self.0);
        if read.len() as u64 == entry.stat.size && entry.stat.size <= LARGEST {
            ranges.insert(entry.path.clone(), bytes.len()..bytes.len() + read.len());
            bytes.extend_from_slice(read);
        }
    }
}
