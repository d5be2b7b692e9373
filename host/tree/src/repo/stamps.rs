//! Remembers each file's hash with its change time, so that only edited files are read again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::listing::Entry;
use super::{ObjectId, RepoPath, Stamp, Stat};
use crate::base::{IoContext, Result, files, now_ns};

/// A file as it was when it was hashed. It is stored as a list of its fields.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "HashedAsList", into = "HashedAsList")]
struct Hashed {
    size: u64,
    /// `None` for a file so new that another edit could still get the same change time.
    stamp: Option<Stamp>,
    id: ObjectId,
}

type HashedAsList = (u64, Option<Stamp>, ObjectId);

impl From<HashedAsList> for Hashed {
    fn from((size, stamp, id): HashedAsList) -> Self {
        Self { size, stamp, id }
    }
}

impl From<Hashed> for HashedAsList {
    fn from(Hashed { size, stamp, id }: Hashed) -> Self {
        (size, stamp, id)
    }
}

pub struct Stamps {
    known: HashMap<RepoPath, Hashed>,
    /// When the cache was read, which is before any file was hashed.
    read_ns: i64,
    path: Option<PathBuf>,
}

impl Stamps {
    /// Gives an empty cache if the file can't be read.
    pub fn read(path: &Path) -> Self {
        let known = files::read_cached(path);
        Self { known: known.unwrap_or_default(), read_ns: now_ns(), path: Some(path.into()) }
    }

    /// A cache that knows nothing and is not saved.
    pub fn none() -> Self {
        Self { known: HashMap::new(), read_ns: 0, path: None }
    }

    pub fn paths(&self) -> impl Iterator<Item = RepoPath> {
        self.known.keys().cloned()
    }

    pub fn id_of(&self, entry: &Entry) -> Option<ObjectId> {
        let Hashed { size, stamp, id } = self.known.get(&entry.path)?;
        (*size == entry.stat.size && *stamp == Some(entry.stat.stamp)).then(|| id.clone())
    }

    pub fn update(&self, hashed: &[(Entry, ObjectId)]) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let record = |(entry, id): &(Entry, ObjectId)| {
            let Stat { size, stamp, .. } = entry.stat;
            let is_stable = files::is_stable(stamp.changed_ns, self.read_ns);
            (entry.path.clone(), Hashed { size, stamp: is_stable.then_some(stamp), id: id.clone() })
        };
        let known: HashMap<_, _> = hashed.iter().map(record).collect();
        if known == self.known {
            return Ok(());
        }
        files::write_cache(
            path,
            &serde_json::to_vec(&known).map_err(std::io::Error::from).or_cannot("write", path)?,
        )
    }
}
