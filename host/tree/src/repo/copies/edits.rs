//! What a child has done to the files of a copy.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::sweep::{Survey, is_cache, unlock_above};
use super::{ChildFolders, Leftovers, Setup, TreeCopy};
use crate::base::{IoContext, Result, files};
use crate::repo::listing::{self, Entry, Foreign};
use crate::repo::stamps::Stamps;
use crate::repo::{Folder, RepoPath, Snapshot, Snapshots, WorktreeContents};

/// A child's edits. They can be read until the copy is used again.
#[derive(Default)]
pub struct Edits {
    /// The folder with the files as they were.
    pub before: PathBuf,
    /// The folder with the changed and the added files.
    pub after: PathBuf,
    pub changed: Vec<RepoPath>,
    pub removed: Vec<RepoPath>,
    /// The new files that git would not ignore. They are looked for only after a stage's command.
    pub(super) added: Foreign,
}

impl Edits {
    /// Sorts the files at `suspects`, which a child may have written in `after`, into changed and removed ones.
    pub(super) fn among(suspects: Vec<RepoPath>, before: &Path, after: &Path) -> Result<Self> {
        let mut edits = Self { before: before.into(), after: after.into(), ..Self::default() };
        let (mut old, mut new) = (Folder::open(before)?, Folder::open(after)?);
        for path in suspects {
            let was = old.stat(&path).or_cannot("read", path.as_str())?;
            match new.stat(&path).unwrap_or(None).filter(|stat| stat.is_file() || stat.is_link()) {
                None => edits.removed.push(path),
                Some(now) => {
                    let shape = |stat: crate::repo::Stat| (stat.is_link(), stat.is_executable(), stat.size);
                    let read = |folder: &mut Folder| {
                        if now.is_link() { folder.read_link(&path) } else { folder.read(&path) }.ok()
                    };
                    if was.map(shape) != Some(shape(now)) || read(&mut old) != read(&mut new) {
                        edits.changed.push(path);
                    }
                }
            }
        }
        Ok(edits)
    }

    /// `before` with these edits. `leave_unread` is given the size of each changed and added file before any is read, and
    /// picks the files to leave unread.
    pub fn applied_to(
        &self,
        before: &Snapshot,
        snapshots: &Snapshots,
        leave_unread: impl FnOnce(&[Entry]) -> HashSet<RepoPath>,
    ) -> Result<WorktreeContents> {
        let mut entries = listing::stat_all(&self.after, self.changed.clone())?;
        entries.extend_from_slice(&self.added.files);
        let nested = self.added.nested.clone();
        if entries.is_empty() && self.removed.is_empty() {
            return Ok(WorktreeContents { snapshot: before.clone(), nested, unread: Vec::new() });
        }
        let (unread, entries) = WorktreeContents::split_off_unread(entries, leave_unread);
        let gone: HashSet<_> = self.changed.iter().chain(&self.removed).collect();
        let rest: Vec<_> = before.files.iter().filter(|entry| !gone.contains(&entry.path)).cloned().collect();
        let mut files = snapshots.of_disk(&self.after, entries, Stamps::none(), &rest)?.files.to_vec();
        files.extend(rest);
        Ok(WorktreeContents { snapshot: snapshots.of_stored(files, Vec::new())?, nested, unread })
    }
}

impl TreeCopy {
    /// The edits of the child that had `folders`, which were lent on top of `setups` and for `leftovers`.
    pub fn take_back(
        &mut self,
        folders: &ChildFolders,
        setups: &[Setup],
        leftovers: Leftovers,
        has_passed: bool,
    ) -> Result<Edits> {
        match folders.overlay {
            Some(_) => self.take_back_layered(folders, setups, leftovers, has_passed),
            None => self.take_back_in_place(leftovers, has_passed),
        }
    }

    /// The files in `written` that the tree lacks and git would not ignore. `written` is the copy or an upper layer.
    pub(super) fn new_files(&self, written: &Path, survey: &Survey) -> Result<Foreign> {
        let is_folder_now = |path: &RepoPath| written.join(path.to_path()).is_dir();
        let has_swapped = !survey.replaced.is_empty() || survey.at_files.iter().any(is_folder_now);
        if !has_swapped && survey.others.iter().all(|path| is_cache(path)) {
            return Ok(Foreign::default());
        }
        let (contents, _) = self.held()?;
        if written != self.root {
            // Git has to find the tree's rules in the layer.
            for folder in survey.folders.iter().chain([&RepoPath::root()]) {
                let rules = folder.join(".gitignore");
                if contents.has_file(&rules) && !survey.at_files.contains(&rules) {
                    copy_file(&self.root, written, &rules)?;
                }
            }
        }
        let mut found =
            listing::unignored(&self.snapshots.repo, written, self.root.join("Cargo.toml").exists())?;
        let caches: Vec<_> = survey.others.iter().filter(|path| is_cache(path)).collect();
        found.files.retain(|entry| {
            let path = written.join(entry.path.to_path());
            !contents.has_file(&entry.path) && !caches.iter().any(|cache| path.starts_with(cache))
        });
        for entry in &found.files {
            unlock_above(written, &entry.path);
        }
        Ok(found)
    }
}

/// Copies the regular file at `path` from one root to another, if there is one.
pub(super) fn copy_file(from: &Path, to: &Path, path: &RepoPath) -> Result<()> {
    let mut source = Folder::open(from)?;
    let copy = |source: &mut Folder, target: &mut Folder| match source.stat(path)? {
        Some(stat) if stat.is_file() => target.overwrite(path, &source.read(path)?, stat),
        _ => Ok(()),
    };
    files::if_present(copy(&mut source, &mut Folder::open(to)?)).map(drop).or_cannot("copy", path.as_str())
}
