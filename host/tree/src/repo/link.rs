//! The two pointers between a linked worktree and its git folder. The pointers say which repository a worktree
//! belongs to, also after a move or a copy. Reading them starts no git process.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Repo, branches, history};
use crate::base::{IoContext, Result, files};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The folder and the git folder point to each other.
    Sound,
    /// The folder exists and no other repository has it as a worktree, as after a move or `git worktree prune`.
    Broken,
    /// The folder is another repository's worktree. A copy of a repository sees the original's worktrees this way.
    Foreign,
    Missing,
}

impl Link {
    pub fn between(root: &Path, git_dir: &Path) -> Self {
        if !root.is_dir() {
            return Self::Missing;
        }
        match git_dir_of(root).filter(|target| is_registered(target, root)) {
            Some(target) if target == git_dir => Self::Sound,
            Some(_) => Self::Foreign,
            None => Self::Broken,
        }
    }
}

/// Where the `.git` file in `root` leads, if that exists.
pub(super) fn git_dir_of(root: &Path) -> Option<PathBuf> {
    let text = files::read_within(&root.join(".git"), 8192).ok()??;
    root.join(OsStr::from_bytes(text.strip_prefix(b"gitdir:")?.trim_ascii())).canonicalize().ok()
}

/// The folder that a linked worktree's git folder was made for. That folder may be gone.
pub fn registered_folder(git_dir: &Path) -> Option<PathBuf> {
    let text = fs::read(git_dir.join("gitdir")).ok()?;
    let folder = git_dir.join(OsStr::from_bytes(text.trim_ascii())).parent()?.to_owned();
    Some(folder.canonicalize().unwrap_or(folder))
}

pub fn is_registered(git_dir: &Path, root: &Path) -> bool {
    registered_folder(git_dir).is_some_and(|folder| folder == root)
}

/// Repairs a [`Link::Broken`] without touching the files, and gives the worktree's git folder, which may be new.
/// `root` must have no `.git` folder of its own, and `spare` is a path that git may use for a moment.
pub fn repair(repo: &Repo, root: &Path, git_dir: &Path, branch: &str, spare: &Path) -> Result<PathBuf> {
    let mut git_dir = git_dir.to_owned();
    if !is_registered(&git_dir, root) {
        let head = history::commit(repo, &format!("refs/heads/{branch}"))?;
        files::remove_tree(spare)?;
        git_dir = branches::add_empty_worktree(repo, spare, branch)?;
        branches::reset_index(root, &git_dir, &head)?;
        let back = [root.join(".git").as_os_str().as_bytes(), b"\n"].concat();
        files::write_whole(&git_dir.join("gitdir"), &back)?;
        files::remove_tree(spare)?;
    }
    point(root, &git_dir)?;
    Ok(git_dir)
}

fn point(root: &Path, git_dir: &Path) -> Result<()> {
    let path = root.join(".git");
    files::remove_tree(&path)?;
    fs::write(&path, [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat()).or_cannot("write", &path)
}
