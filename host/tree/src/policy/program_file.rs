//! Knowing a large stage's file by its stamp, since hashing one takes longer than running it.
//!
//! What runs is code compiled from bytes with that digest. A note that is wrong can't make other bytes run.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::program::Survey;
use crate::base::{Digest, Result, files, now_ns, user_dirs};

/// A smaller file is hashed in less time than a note saves.
const WORTH_A_NOTE: u64 = 512 * 1024;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp(u64, u64, u64, (i64, i64), (i64, i64));

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Note {
    pub stamp: Stamp,
    pub digest: Digest,
    pub survey: Survey,
}

impl Stamp {
    /// `None` for a small file, and for one so new that another edit could still get the same change time.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file() && file.len() >= WORTH_A_NOTE)?;
        let has_settled = files::is_stable(file.ctime() * 1_000_000_000 + file.ctime_nsec(), now_ns());
        has_settled.then(|| {
            Self(
                file.dev(),
                file.ino(),
                file.len(),
                (file.mtime(), file.mtime_nsec()),
                (file.ctime(), file.ctime_nsec()),
            )
        })
    }

    pub fn size(&self) -> u64 {
        self.2
    }
}

impl Note {
    pub fn find(path: &Path, stamp: &Stamp) -> Option<Self> {
        serde_json::from_slice::<Self>(&std::fs::read(place(path).ok()?).ok()?)
            .ok()
            .filter(|note| note.stamp == *stamp)
    }

    /// It only saves time, so a failure is no matter.
    pub fn keep(&self, path: &Path) {
        let _ = place(path)
            .and_then(|place| files::write_cache(&place, serde_json::json!(self).to_string().as_bytes()));
    }
}

fn place(path: &Path) -> Result<PathBuf> {
    Ok(user_dirs::cache()?.join("programs").join(Digest::of(path.as_os_str().as_bytes()).hex()))
}
