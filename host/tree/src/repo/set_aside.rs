//! Files that git doesn't hold and that have to leave a worktree. They are moved, never deleted, since a
//! person may have written them.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Listing, RepoPath, Snapshot, Worktree, WorktreeContents};
use crate::base::text::some_of;
use crate::base::{IoContext, Result, files};

const KEPT_DAYS: u64 = 30;

/// Folders that tools make again by themselves, and that are too large to keep a copy of for each spec.
const REBUILT_NAMES: [&str; 3] = ["node_modules", "__pycache__", ".gradle"];
/// All that `venv`, `virtualenv` and `uv` put at the top of a virtual environment, and packages add there.
const VENV_NAMES: [&str; 11] = [
    "pyvenv.cfg",
    "bin",
    "lib",
    "lib64",
    "include",
    "share",
    "etc",
    "man",
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
];

/// The files and folders on disk that a listing lacks, each by its outermost name.
#[derive(Default)]
pub struct Unlisted {
    pub worth_keeping: Vec<PathBuf>,
    /// Folders that tools make again, such as `node_modules`.
    pub rebuilt: Vec<PathBuf>,
}

/// What was moved, and where to.
#[derive(Debug, Clone, serde::Serialize)]
pub struct SetAside {
    pub folder: String,
    pub paths: Vec<String>,
}

impl fmt::Display for SetAside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = some_of(&self.paths);
        write!(
            f,
            "what git doesn't hold was moved to {}, where it stays for {KEPT_DAYS} days: {names}",
            self.folder
        )
    }
}

impl Worktree {
    /// Moves these paths, given from the worktree's root, to a new folder. `None` if there are none.
    pub fn set_aside(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<Option<SetAside>> {
        self.move_away(paths.into_iter().map(|path| (self.root.join(&path), path)).collect())
    }

    /// Moves the whole worktree, for a worktree that can't be read or that no stored state accounts for.
    pub fn set_all_aside(&self) -> Result<Option<SetAside>> {
        let whole = [&self.root, &self.private.join(super::submodules::GIT_FOLDERS)];
        let moves = whole
            .into_iter()
            .filter(|path| path.exists() && !files::names_in(path).is_ok_and(|names| names.is_empty()));
        self.move_away(
            moves.map(|path| (path.clone(), path.file_name().unwrap_or_default().into())).collect(),
        )
    }

    /// Moves the files that a restore to `wanted` would destroy and that `found`'s snapshot lacks.
    pub fn clear_way_for(&self, found: &WorktreeContents, wanted: &Snapshot) -> Result<Option<SetAside>> {
        let mut paths: Vec<_> = found.unread.iter().map(|entry| entry.path.to_path()).collect();
        paths.extend(found.nested.iter().map(|nested| nested.to_path().join(".git")));
        for difference in found.snapshot.files.differences(&wanted.files) {
            let is_unlisted = |path: &RepoPath| found.snapshot.files.find(path).is_none();
            if difference.old.is_some() {
                continue;
            }
            // An ignored file may stand where the new file goes, or where one of its folders does.
            let is_file = |path: &RepoPath| {
                self.root.join(path.to_path()).symlink_metadata().is_ok_and(|it| !it.is_dir())
            };
            match difference.path.folders().chain([difference.path.clone()]).find(is_file) {
                Some(file) if is_unlisted(&file) => paths.push(file.to_path()),
                Some(_) => {}
                None => {
                    let mut inside = Unlisted::default();
                    self.collect_unlisted(&difference.path, &found.snapshot.files, &mut inside);
                    paths.extend(inside.worth_keeping);
                }
            }
        }
        paths.sort();
        paths.dedup();
        self.set_aside(paths)
    }

    pub fn unlisted(&self, files: &Listing) -> Unlisted {
        let mut unlisted = Unlisted::default();
        self.collect_unlisted(&RepoPath::root(), files, &mut unlisted);
        unlisted.worth_keeping.sort();
        unlisted.rebuilt.sort();
        unlisted
    }

    /// Whether the worktree has any file besides the root's dot files and the folders that tools make again.
    pub fn has_visible_files(&self) -> bool {
        let names = files::names_in(&self.root).unwrap_or_default();
        names.iter().any(|name| !name.starts_with('.') && is_worth_keeping(&self.root.join(name)))
    }

    fn collect_unlisted(&self, folder: &RepoPath, files: &Listing, unlisted: &mut Unlisted) {
        for entry in fs::read_dir(self.root.join(folder.to_path())).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            match RepoPath::from_bytes(name.as_encoded_bytes()).map(|name| folder.join(name.as_str())) {
                // A `.git` file only points to a git folder.
                None if !is_folder => {}
                Some(path) if files.find(&path).is_some() => {}
                Some(path) if is_folder && !files.under(&path).is_empty() => {
                    self.collect_unlisted(&path, files, unlisted);
                }
                _ if is_worth_keeping(&entry.path()) => {
                    unlisted.worth_keeping.push(folder.to_path().join(name))
                }
                _ if is_rebuilt(&entry.path()) => unlisted.rebuilt.push(folder.to_path().join(name)),
                // This folder holds only empty folders, and perhaps folders that tools make again.
                Some(path) => self.collect_unlisted(&path, files, unlisted),
                None => {}
            }
        }
    }

    /// Moves files to a new folder under `set-aside`. Each move is from a full path to a path inside that folder.
    pub(super) fn move_away(&self, moves: Vec<(PathBuf, PathBuf)>) -> Result<Option<SetAside>> {
        if moves.is_empty() {
            return Ok(None);
        }
        // `set-aside` lies beside this worktree's own `worktrees` folder, so both are on one file system and a
        // rename works.
        let own = self.root.parent().unwrap_or(&self.root);
        let parent = own.ancestors().nth(3).unwrap_or(own).join("set-aside");
        files::create_private_dir(&parent)?;
        prune(&parent)?;
        let prefix = format!("{}-", own.file_name().unwrap_or_default().to_string_lossy());
        let folder = tempfile::Builder::new()
            .prefix(&prefix)
            .tempdir_in(&parent)
            .or_cannot("write to", &parent)?
            .keep();
        let mut paths = Vec::new();
        for (from, to) in moves {
            paths.push(to.to_string_lossy().into_owned());
            let to = folder.join(to);
            files::create_private_dir(to.parent().unwrap_or(&folder))?;
            files::rename(&from, &to)?;
        }
        Ok(Some(SetAside { folder: folder.to_string_lossy().into_owned(), paths }))
    }
}

/// Whether `path` is or holds a file that no tool makes again. A folder that can't be read is worth keeping.
fn is_worth_keeping(path: &Path) -> bool {
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return true;
    }
    let holds_one = |entries: fs::ReadDir| entries.flatten().any(|entry| is_worth_keeping(&entry.path()));
    !is_rebuilt(path) && fs::read_dir(path).map_or(true, holds_one)
}

pub(super) fn is_rebuilt(folder: &Path) -> bool {
    if folder.join("pyvenv.cfg").exists() {
        // `python -m venv .` puts a virtual environment among a person's own files.
        return files::names_in(folder)
            .is_ok_and(|names| names.iter().all(|name| VENV_NAMES.contains(&&**name)));
    }
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    // Cargo, pytest and others mark their caches with `CACHEDIR.TAG`.
    REBUILT_NAMES.contains(&&*name) || name.ends_with(".egg-info") || folder.join("CACHEDIR.TAG").exists()
}

fn prune(parent: &Path) -> Result<()> {
    for name in files::names_in(parent)? {
        let age = parent
            .join(&name)
            .metadata()
            .and_then(|folder| folder.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if age > Some(Duration::from_secs(KEPT_DAYS * 24 * 3600)) {
            crate::process::trash::discard(&parent.join(name))?;
        }
    }
    Ok(())
}
