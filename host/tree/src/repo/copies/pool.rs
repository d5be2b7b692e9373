//! The pool of a repository's copies. A run takes the first copy that is free, and holds a lock on it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::files::{CopyFiles, OnDisk, is_as_written, open};
use super::{ChildFolders, ChildGit, Contents, setups, spares};
use crate::base::{Error, Result, files};
use crate::process::trash;
use crate::repo::{Repo, Snapshots, Worktree};

/// How many copies of each kind stay when they are free. More are made while that many are in use.
const MAX_FREE: usize = 4;
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// The file in a pooled folder that says whose the folder is.
const MARK: &str = "mark";

/// What a copy is for. Each kind has a pool of its own, so that what a person's checks leave never reaches a proof of an
/// agent's work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyKind {
    /// Commands on the user's own files.
    Check,
    /// Commands on a branch or on a route's work.
    Proofs,
    /// Agents that only read.
    Reading,
}

/// A copy of the tree, which is this process's until it is dropped.
pub struct TreeCopy {
    pub root: PathBuf,
    pub(super) private: PathBuf,
    pub(super) snapshots: Arc<Snapshots>,
    /// What the copy is known to hold, with how each file is on disk.
    pub(super) held: Option<(Arc<Contents>, Vec<OnDisk>)>,
    /// Whether `held` rests on the record alone. See [`Self::hold_unverified`].
    is_unverified: bool,
    /// Whether the last command here was one that a stage of this run started.
    pub(super) has_served_a_stage: bool,
    is_extra: bool,
    _lock: File,
}

impl CopyKind {
    const ALL: [Self; 3] = [Self::Check, Self::Proofs, Self::Reading];

    fn prefix(self) -> &'static str {
        match self {
            Self::Check => "check-",
            Self::Proofs => "proofs-",
            Self::Reading => "reading-",
        }
    }
}

/// Whether the folder `name`, among a repository's worktrees, holds only what is made again when it is needed.
pub fn is_pooled(name: &str) -> bool {
    name == setups::FOLDER
        || name.starts_with(spares::PREFIX)
        || CopyKind::ALL.iter().any(|kind| name.starts_with(kind.prefix()))
}

impl TreeCopy {
    /// Takes a free copy, or adds one to the pool. It never waits.
    pub fn take(snapshots: &Arc<Snapshots>, kind: CopyKind) -> Result<Self> {
        let parent = Worktree::parent(&snapshots.repo)?;
        let mut number = 1;
        let (name, lock) = loop {
            let name = format!("{}{number}", kind.prefix());
            match lock_if_free(&parent, &name)? {
                Some(lock) => break (name, lock),
                None => number += 1,
            }
        };
        if claim(&snapshots.repo, &parent.join(&name))? {
            prune_all(&parent);
        }
        Self::open(snapshots, &name, lock)
    }

    pub(super) fn open(snapshots: &Arc<Snapshots>, name: &str, lock: File) -> Result<Self> {
        let Worktree { root, private, .. } = Worktree::at(snapshots, name)?;
        Ok(Self {
            root,
            private,
            snapshots: snapshots.clone(),
            held: None,
            is_unverified: false,
            has_served_a_stage: false,
            is_extra: is_past_the_cap(name),
            _lock: lock,
        })
    }

    /// Makes the copy hold `contents`.
    pub fn hold(&mut self, contents: &Arc<Contents>) -> Result<()> {
        self.bring_to(contents, false)
    }

    /// As [`Self::hold`], without looking whether the files that the copy had are still there. In a large tree that takes
    /// longer than all else, so the caller asks [`Self::is_intact`] while a child is at work.
    pub fn hold_unverified(&mut self, contents: &Arc<Contents>) -> Result<()> {
        self.bring_to(contents, true)
    }

    /// `false` if the copy was not verified, and turns out to have lost a file or to have one changed.
    pub fn is_intact(&self) -> bool {
        let (true, Some((contents, on_disk))) = (self.is_unverified, &self.held) else { return true };
        let mut files = contents.files.iter().zip(on_disk);
        open(&self.root).is_ok_and(|root| files.all(|(file, on_disk)| is_as_written(&root, file, on_disk)))
    }

    /// Makes sure that the copy holds what it is taken to.
    pub fn verify(&mut self) -> Result<()> {
        match self.held.take_if(|_| self.is_unverified) {
            Some((contents, _)) => self.hold(&contents),
            None => Ok(()),
        }
    }

    fn bring_to(&mut self, contents: &Arc<Contents>, trusts_record: bool) -> Result<()> {
        if self.held.as_ref().is_some_and(|(held, _)| Arc::ptr_eq(held, contents)) {
            return Ok(());
        }
        self.held = None;
        // What was noted about a copy's other files is void once the copy is made again.
        if !self.record().exists() || !self.root.is_dir() {
            files::remove_tree(&self.notes())?;
        }
        let on_disk = self.with_files(|files| files.bring_to(contents, trusts_record))?;
        self.is_unverified = trusts_record;
        self.held = Some((contents.clone(), on_disk));
        Ok(())
    }

    /// The folders for an agent that only reads. Its home folder is empty, since an earlier agent may have seen more
    /// files and left their text there.
    pub fn for_reading(&self) -> Result<ChildFolders> {
        let private = self.private.join("reader");
        trash::discard(&private)?;
        Ok(ChildFolders { root: self.root.clone(), private, overlay: None })
    }

    /// Makes the git folder for the next child. HEAD is on `branch` if that is at the tree's commit.
    pub fn git(&self, branch: Option<&str>) -> Result<ChildGit> {
        let (contents, on_disk) = self.held()?;
        ChildGit::make(&self.snapshots.repo, (&self.root, &self.private), contents, on_disk, branch)
    }

    pub(super) fn held(&self) -> Result<(&Arc<Contents>, &[OnDisk])> {
        let held =
            self.held.as_ref().ok_or_else(|| Error::failed("the copy holds no tree; this is a bug"))?;
        Ok((&held.0, &held.1))
    }

    pub(super) fn with_files<T>(&self, act: impl FnOnce(CopyFiles<'_>) -> T) -> T {
        act(CopyFiles { snapshots: &self.snapshots, root: &self.root, record: &self.record() })
    }

    /// The folder with what is noted about the files that children have written to the copy itself.
    pub(super) fn notes(&self) -> PathBuf {
        self.private.join("notes")
    }

    fn record(&self) -> PathBuf {
        self.private.join("files")
    }
}

impl Drop for TreeCopy {
    fn drop(&mut self) {
        if self.has_open_command() {
            return;
        }
        // What fails to go now is discarded before it would next be used.
        for name in ["discarded", "for-stages", "edits", "reader"] {
            let _ = trash::discard(&self.private.join(name));
        }
        if self.is_extra
            && let Some(folder) = self.root.parent()
        {
            let _ = trash::discard(folder);
        }
    }
}

fn is_past_the_cap(name: &str) -> bool {
    name.rsplit('-').next().and_then(|number| number.parse().ok()) > Some(MAX_FREE)
}

pub(super) fn lock_if_free(parent: &Path, name: &str) -> Result<Option<File>> {
    let path = parent.join(format!("{name}.lock"));
    let file = files::open_lock(&path)?;
    Ok(files::try_lock(&file, &path)?.then_some(file))
}

/// Marks `folder` as `repo`'s and as used now. A folder without that mark is emptied first, and gives `true`.
pub(super) fn claim(repo: &Repo, folder: &Path) -> Result<bool> {
    let mark = [&identity(repo)?[..], b"\n", repo.common_dir.as_os_str().as_bytes()].concat();
    let path = folder.join(MARK);
    if fs::read(&path).is_ok_and(|found| found == mark) {
        let _ = File::open(&path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        return Ok(false);
    }
    trash::discard(folder)?;
    files::write_cache(&path, &mark).map(|()| true)
}

/// A random name that tells the repository from an earlier one at the same path.
fn identity(repo: &Repo) -> Result<Vec<u8>> {
    let path = repo.state_dir().join("identity");
    if let Ok(name) = fs::read(&path) {
        return Ok(name);
    }
    let _turn = repo.take_turn()?;
    fs::read(&path).or_else(|_| {
        let name = format!("{:032x}", rand::random::<u128>()).into_bytes();
        files::write_cache(&path, &name).map(|()| name)
    })
}

/// How long ago `folder` was last claimed. `None` if it has no mark, or its repository is gone.
pub(super) fn unused_for(folder: &Path) -> Option<Duration> {
    let mark = fs::read(folder.join(MARK)).ok()?;
    fs::metadata(OsStr::from_bytes(mark.splitn(2, |&byte| byte == b'\n').nth(1)?)).ok()?;
    Some(folder.join(MARK).metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

/// Discards `parent`'s folder `name`, unless a process is using it.
pub(super) fn discard_if_free(parent: &Path, name: &str) {
    if let Ok(Some(_lock)) = lock_if_free(parent, name) {
        let _ = trash::discard(&parent.join(name));
    }
}

/// Discards the pooled folders of all repositories that are long unused or have no repository.
fn prune_all(own_parent: &Path) {
    let names_in = |folder: &Path| files::names_in(folder).unwrap_or_default();
    let is_stale = |folder: &Path| unused_for(folder).is_none_or(|time| time > UNUSED_FOR);
    let Some(all) = own_parent.parent() else { return };
    for parent in names_in(all).into_iter().map(|name| all.join(name)) {
        for name in names_in(&parent).iter().filter(|name| is_pooled(name) && *name != setups::FOLDER) {
            let folder = parent.join(name);
            if folder.is_dir() && is_stale(&folder) {
                discard_if_free(&parent, name);
            }
        }
        let setups = parent.join(setups::FOLDER);
        for name in names_in(&setups) {
            if setups.join(&name).is_dir() && is_stale(&setups.join(&name)) {
                discard_if_free(&setups, &name);
            }
        }
    }
}
