//! Remembers each file's hash with its change time, so that only edited files are read again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::listing::Entry;
use super::{ObjectId, RepoPath, Stamp};
use crate::base::{IoContext, Result, files, now_ns};

pub struct Stamps {
    known: HashMap<RepoPath, (u64, Option<Stamp>, ObjectId)>,
    /// From before any file was hashed.
    read_ns: i64,
    path: PathBuf,
}

impl Stamps {
    /// It is only a cache, so one that can't be read is empty.
    pub fn read(path: &Path) -> Self {
        let known = std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { known: known.unwrap_or_default(), read_ns: now_ns(), path: path.into() }
    }

    pub fn paths(&self) -> impl Iterator<Item = RepoPath> {
        self.known.keys().cloned()
    }

    pub fn id_of(&self, entry: &Entry) -> Option<ObjectId> {
        let (size, stamp, id) = self.known.get(&entry.path)?;
        (*size == entry.stat.size && *stamp == Some(entry.stat.stamp)).then(|| id.clone())
    }

    pub fn update(&self, hashed: &[(Entry, ObjectId)]) -> Result<()> {
        let is_settled = |stamp: &Stamp| files::is_stable(stamp.changed_ns, self.read_ns);
        let record = |(entry, id): &(Entry, ObjectId)| {
            (entry.path.clone(), (entry.stat.size, Some(entry.stat.stamp).filter(is_settled), id.clone()))
        };
        let known: HashMap<_, _> = hashed.iter().map(record).collect();
        if known == self.known {
            return Ok(());
        }
        let path = &self.path;
        files::write_cache(
            path,
            &serde_json::to_vec(&known).map_err(std::io::Error::from).or_cannot("write", path)?,
        )
    }
}
