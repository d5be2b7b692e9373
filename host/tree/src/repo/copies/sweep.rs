//! Finds and removes what children have left beside a tree's files. Nothing here follows a link.

use std::fs::{self, DirEntry};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::Contents;
use crate::base::{Result, files};
use crate::process::trash;
use crate::repo::RepoPath;

/// Folders that hold only caches, though no `CACHEDIR.TAG` says so.
const CACHE_NAMES: [&str; 3] = [".cache", ".gradle", "__pycache__"];

/// What a folder that a child wrote to has at the places of a tree.
#[derive(Default)]
pub(super) struct Survey {
    /// The paths of the tree's files at which there is anything.
    pub at_files: Vec<RepoPath>,
    /// The tree's folders that are there as folders, outermost first.
    pub folders: Vec<RepoPath>,
    /// The tree's folders that the child has removed. It may have made them again.
    pub replaced: Vec<RepoPath>,
    /// Whatever else is there, each by its outermost name.
    pub others: Vec<PathBuf>,
}

impl Survey {
    /// Also undoes any `chmod` by which a child has locked us out of the tree's folders.
    pub fn of(written: &Path, contents: &Contents) -> Self {
        let mut survey = Self::default();
        survey.add(written, &RepoPath::root(), contents);
        survey
    }

    /// The tree's files that the child may have changed or removed, sorted.
    pub fn suspects(&self, contents: &Contents) -> Vec<RepoPath> {
        let hidden = self.replaced.iter().flat_map(|folder| contents.under(folder));
        let hidden = hidden.filter(|file| !file.mode.is_submodule()).filter_map(|file| file.repo_path());
        let mut suspects: Vec<_> = hidden.chain(self.at_files.clone()).collect();
        suspects.sort();
        suspects.dedup();
        suspects
    }

    fn add(&mut self, written: &Path, folder: &RepoPath, contents: &Contents) {
        let place = written.join(folder.to_path());
        unlock(&place);
        for entry in entries(&place) {
            let name = entry.file_name();
            if folder.is_root() && (name == ".git" || name == ".flow") {
                continue;
            }
            match RepoPath::from_bytes(name.as_bytes()).map(|name| folder.join(name.as_str())) {
                Some(path) if contents.has_file(&path) => self.at_files.push(path),
                Some(path) if contents.has_folder(&path) => {
                    if !is_folder(&entry) || is_opaque(&entry.path()) {
                        self.replaced.push(path.clone());
                    }
                    if is_folder(&entry) {
                        self.folders.push(path.clone());
                        self.add(written, &path, contents);
                    }
                }
                _ => self.others.push(entry.path()),
            }
        }
    }
}

/// Makes the folders above `path` writable. Git has listed `path` under `root`, so none of them is a link.
pub(super) fn unlock_above(root: &Path, path: &RepoPath) {
    for folder in path.folders() {
        unlock(&root.join(folder.to_path()));
    }
}

fn unlock(folder: &Path) {
    if let Ok(metadata) = folder.symlink_metadata()
        && metadata.is_dir()
        && metadata.mode() & 0o700 != 0o700
    {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(metadata.mode() | 0o700));
    }
}

/// Whether an overlay has marked `folder` as hiding all that the layers below have there.
fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}

/// Whether `path` is a folder whose tool checks for itself that what it holds is still valid.
pub(super) fn is_cache(path: &Path) -> bool {
    let has = |name: &str| path.join(name).symlink_metadata().is_ok();
    !path.is_symlink()
        && (CACHE_NAMES.iter().any(|name| path.ends_with(name))
            || (has("CACHEDIR.TAG") && !has("pyvenv.cfg")))
}

/// Which files to remove.
#[derive(Clone, Copy)]
pub(super) struct Sweep {
    /// Only files that were made or changed at this time or later.
    pub since_ns: i64,
    /// Whether an older file stays though it was changed.
    pub spares_changed: bool,
    pub spares_caches: bool,
}

impl Sweep {
    /// Removes the chosen files at and under `path`, and the new folders that this leaves empty.
    pub fn remove(self, path: &Path) -> Result<()> {
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        let made = metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let is_new = made.map(|time| time.as_nanos() as i64 >= self.since_ns);
        let is_changed = files::changed_ns(&metadata) >= self.since_ns;
        if !metadata.is_dir() {
            let goes = if self.spares_changed { is_new.unwrap_or(is_changed) } else { is_changed };
            return if goes { files::remove_tree(path) } else { Ok(()) };
        }
        if self.spares_caches && is_cache(path) {
            return Ok(());
        }
        unlock(path);
        for entry in entries(path) {
            self.remove(&entry.path())?;
        }
        if is_new.unwrap_or(is_changed) {
            let _ = fs::remove_dir(path);
        }
        Ok(())
    }
}

/// Discards each of `paths` that is no cache.
pub(super) fn discard_all_but_caches(paths: &[PathBuf]) -> Result<()> {
    paths.iter().filter(|path| !is_cache(path)).try_for_each(|path| trash::discard(path))
}

/// How many files at and under `path` have not changed since `time_ns`.
pub(super) fn count_older(path: &Path, time_ns: i64) -> usize {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => entries(path).map(|it| count_older(&it.path(), time_ns)).sum(),
        Ok(metadata) => usize::from(files::changed_ns(&metadata) <= time_ns),
        Err(_) => 0,
    }
}

/// When the file `path` was written, by the file system's clock, which lags behind the system's.
pub(super) fn time_of(path: &Path) -> Option<i64> {
    path.metadata().ok().map(|metadata| metadata.mtime() * 1_000_000_000 + metadata.mtime_nsec())
}

/// Nothing for a link, which a child may have put in a folder's place.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let listed = if folder.is_symlink() { None } else { fs::read_dir(folder).ok() };
    listed.into_iter().flatten().flatten()
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}
