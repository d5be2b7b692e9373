//! What a worktree held when this process last read it. A build reads its worktree a dozen times, and looking at the
//! change time of each file and folder is much quicker than having git list them again.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::AtFlags;

use super::listing::{self, Entry};
use super::{RepoPath, Snapshot};
use crate::base::files;

/// A worktree with more than this in folders that hold no listed file is not remembered. They are likely ignored, and
/// git is quicker, since it doesn't look inside.
const MAX_UNLISTED: usize = 2000;
const BATCH: usize = 256;

/// A file's or folder's inode and change time. An edit, and a new or removed name in a folder, changes the time.
type Changed = (u64, i64);

pub(super) struct LastSeen {
    pub snapshot: Snapshot,
    /// The snapshot's files, as they were on disk.
    pub entries: Vec<Entry>,
    /// The folders in which a new file could count, and the rules there that could make it count.
    watched: Vec<(PathBuf, Changed)>,
}

impl LastSeen {
    /// Remembers a reading of `root` that began at `started_ns`. `None` if a later change could go unnoticed.
    pub fn of(root: &Path, snapshot: &Snapshot, entries: Vec<Entry>, started_ns: i64) -> Option<Self> {
        if !entries.iter().all(|entry| files::is_stable(entry.stat.stamp.changed_ns, started_ns)) {
            return None;
        }
        let mut listed: HashSet<RepoPath> = HashSet::from([RepoPath::root()]);
        for entry in &entries {
            if !listed.contains(entry.path.split().0) {
                listed.extend(entry.path.folders());
            }
        }
        let listed: HashSet<_> = listed.iter().map(RepoPath::to_path).collect();
        let is_cargo_project = root.join("Cargo.toml").exists();
        let mut watched = Vec::new();
        let mut level: Vec<_> = listed.iter().cloned().collect();
        while !level.is_empty() {
            let found = level.par_iter().with_min_len(BATCH / 4).map(|folder| look_into(root, folder));
            let found: Vec<_> = found.collect::<Option<_>>()?;
            watched.append(&mut level);
            for (rules, folders) in found {
                watched.extend(rules);
                let counts =
                    |it: &PathBuf| !listed.contains(it) && !listing::is_never_listed(it, is_cargo_project);
                level.extend(folders.into_iter().filter(counts));
            }
            if watched.len() + level.len() > 2 * listed.len() + MAX_UNLISTED {
                return None;
            }
        }
        let with_time = |path: PathBuf| {
            let metadata = root.join(&path).symlink_metadata().ok()?;
            let time = files::changed_ns(&metadata);
            files::is_stable(time, started_ns).then_some((path, (metadata.ino(), time)))
        };
        let watched = watched.into_par_iter().with_min_len(BATCH).map(with_time).collect::<Option<_>>()?;
        Some(Self { snapshot: snapshot.clone(), entries, watched })
    }

    /// Whether nothing has changed in `root` since.
    #[allow(clippy::unnecessary_cast, reason = "the types in `struct stat` differ between systems")]
    pub fn still_holds(&self, root: &Path) -> bool {
        let Ok(root) = fs::File::open(root) else { return false };
        let is_as = |path: &[u8], was: Changed| {
            let path = if path.is_empty() { b"." } else { path };
            rustix::fs::statat(&root, path, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|now| {
                (now.st_ino as u64, now.st_ctime as i64 * 1_000_000_000 + now.st_ctime_nsec as i64) == was
            })
        };
        let is_same_file =
            |it: &Entry| is_as(&it.path.to_bytes(), (it.stat.stamp.inode, it.stat.stamp.changed_ns));
        self.watched
            .par_iter()
            .with_min_len(BATCH)
            .all(|(path, was)| is_as(path.as_os_str().as_bytes(), *was))
            && self.entries.par_iter().with_min_len(BATCH).all(is_same_file)
    }
}

/// The ignore rules and the folders in `folder`, from the root. `None` if it can't be read.
fn look_into(root: &Path, folder: &Path) -> Option<(Option<PathBuf>, Vec<PathBuf>)> {
    let (mut rules, mut folders) = (None, Vec::new());
    for entry in fs::read_dir(root.join(folder)).ok()? {
        let entry = entry.ok()?;
        if entry.file_type().ok()?.is_dir() {
            folders.push(folder.join(entry.file_name()));
        } else if entry.file_name() == ".gitignore" {
            rules = Some(folder.join(".gitignore"));
        }
    }
    Some((rules, folders))
}
