//! The repository: its paths, its files on disk, and the one wrapper around git.

mod add;
pub mod attribute_values;
pub mod blob_sizes;
pub mod branches;
pub mod commit;
mod discover;
mod folder;
mod git;
pub mod history;
pub mod link;
pub mod listing;
mod memory;
mod next_commit;
mod objects;
pub mod operations;
mod outgoing;
pub mod patch;
mod path;
mod set_aside;
mod snapshot;
mod sorted;
mod stamps;
pub mod stranded;
pub mod submodules;
mod worktree;

use std::path::PathBuf;

pub use folder::{Folder, PENDING, Stamp, Stat};
pub use git::Git;
pub use objects::{Object, ObjectId, Objects};
pub use outgoing::Outgoing;
pub use path::{BadPath, RepoPath};
pub use set_aside::SetAside;
pub use snapshot::{Snapshot, Snapshots, is_in_store};
pub use sorted::{Difference, Listing};
pub use worktree::{Found, Worktree};

/// One checkout. Every path is canonical.
#[derive(Debug, Clone)]
pub struct Repo {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// What linked worktrees share.
    pub common_dir: PathBuf,
    /// Set when git runs us from a hook, with an index that holds the commit being made.
    index: Option<PathBuf>,
    memory: std::sync::Arc<memory::Memory>,
}

impl Repo {
    /// Never reads `root`'s own `.git`, which a child may have written.
    fn at(root: &std::path::Path, git_dir: &std::path::Path) -> Self {
        Self {
            root: root.to_owned(),
            git_dir: git_dir.to_owned(),
            common_dir: git_dir.to_owned(),
            index: None,
            memory: Default::default(),
        }
    }

    /// For the calls that git doesn't make safe beside each other: a fetch, and making, listing or removing a worktree.
    pub fn take_turn(&self) -> crate::base::Result<std::fs::File> {
        crate::base::files::wait_for_lock(&self.state_dir().join("git.lock"))
    }

    /// Where the host keeps what all checkouts of the repository share.
    pub fn state_dir(&self) -> PathBuf {
        self.common_dir.join("stagekeep")
    }
}
