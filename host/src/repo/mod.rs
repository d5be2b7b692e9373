//! The repository: its paths, its files on disk, and the one wrapper around git.

mod discover;
mod folder;
mod git;
pub mod history;
pub mod listing;
mod objects;
mod path;

use std::path::PathBuf;

pub use folder::{Folder, Stamp, Stat};
pub use git::Git;
pub use objects::{ObjectId, Objects};
pub use path::{BadPath, RepoPath};

/// One checkout. Every path is canonical.
#[derive(Debug, Clone)]
pub struct Repo {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// What linked worktrees share.
    pub common_dir: PathBuf,
    /// Set when git runs us from a hook, with an index that holds the commit being made.
    index: Option<PathBuf>,
}
