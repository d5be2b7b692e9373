//! A cache of large stage files' digests, since hashing such a file takes longer than running the stage. A wrong
//! entry can't make other bytes run: what runs is code that was compiled from bytes with the entry's digest.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::program::Sections;
use crate::base::{Digest, Result, files, now_ns, user_dirs};
use crate::repo::Stamp;

/// A smaller file is hashed in less time than its cache entry is read.
const MIN_CACHED_BYTES: u64 = 512 * 1024;

/// Differs after any edit or replacement of a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct FileVersion {
    device: u64,
    pub size: u64,
    stamp: Stamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CachedInspection {
    pub version: FileVersion,
    pub digest: Digest,
    pub sections: Sections,
}

impl FileVersion {
    /// `None` for a small file, and for a file so new that another edit could still get the same change time.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file() && file.len() >= MIN_CACHED_BYTES)?;
        let nanoseconds =
            |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        let stamp = Stamp {
            modified_ns: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed_ns: nanoseconds(file.ctime(), file.ctime_nsec()),
            inode: file.ino(),
        };
        files::is_stable(stamp.changed_ns, now_ns()).then(|| Self {
            device: file.dev(),
            size: file.len(),
            stamp,
        })
    }
}

impl CachedInspection {
    pub fn find(path: &Path, version: &FileVersion) -> Option<Self> {
        serde_json::from_slice::<Self>(&std::fs::read(cache_file(path).ok()?).ok()?)
            .ok()
            .filter(|cached| cached.version == *version)
    }

    /// Stores the entry. A failure is ignored, since the cache only saves time.
    pub fn keep(&self, path: &Path) {
        let _ = cache_file(path).and_then(|cache_file| {
            files::write_cache(&cache_file, serde_json::json!(self).to_string().as_bytes())
        });
    }
}

fn cache_file(path: &Path) -> Result<PathBuf> {
    Ok(user_dirs::cache()?.join("programs").join(Digest::of(path.as_os_str().as_bytes()).hex()))
}
