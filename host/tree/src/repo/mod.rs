//! The repository: its paths, its files on disk, and the one wrapper around git.

mod add;
pub(crate) mod attribute_values;
pub(crate) mod blob_sizes;
pub mod branches;
mod cache;
pub mod commit;
pub mod copies;
mod discover;
pub mod filters;
mod folder;
mod git;
mod git_index;
pub mod history;
pub(crate) mod index_edits;
mod last_seen;
pub mod link;
pub mod listing;

mod next_commit;
mod objects;
#[cfg(test)]
mod objects_tests;
pub mod operations;
mod outgoing;
pub mod patch;
mod path;
mod plain_store;
mod set_aside;
mod smudge;
mod snapshot;
mod sorted;
mod stamps;
mod stand_ins;
pub mod stranded;
pub mod submodules;
mod worktree;

use std::path::PathBuf;

pub use branches::MergedTree;
pub(crate) use folder::Stamp;
pub use folder::{Folder, PENDING, Stat};
pub use git::Git;
pub use objects::{Object, ObjectId, Objects};
pub use outgoing::Outgoing;
pub use path::{BadPath, RepoPath};
pub use set_aside::SetAside;
pub(crate) use smudge::MAX_LFS_POINTER;
pub use smudge::StoredIn;
pub use snapshot::{Snapshot, Snapshots, is_in_store};
pub use sorted::{Difference, Listing};
pub use worktree::{Worktree, WorktreeContents};

/// The refs under this name keep the snapshots of unfinished runs from being pruned.
pub const RUN_REFS: &str = "refs/stagekeep/runs";

/// One checkout. Every path is canonical.
#[derive(Debug, Clone)]
pub struct Repo {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// The git folder that all linked worktrees share.
    pub common_dir: PathBuf,
    /// An index to use in place of the usual one. Git names one when it runs us from a hook, for the commit that is
    /// being made.
    index: Option<PathBuf>,
    cache: std::sync::Arc<cache::Cache>,
}

impl Repo {
    /// The checkout at `root` with exactly this git folder. `root`'s own `.git` is never read, since a child may
    /// have written it.
    fn at(root: &std::path::Path, git_dir: &std::path::Path) -> Self {
        Self {
            root: root.to_owned(),
            git_dir: git_dir.to_owned(),
            common_dir: git_dir.to_owned(),
            index: None,
            cache: Default::default(),
        }
    }

    /// Waits for the lock around git calls that are unsafe side by side: a fetch, and making, listing or removing a
    /// worktree.
    pub fn take_turn(&self) -> crate::base::Result<std::fs::File> {
        crate::base::files::wait_for_lock(&self.state_dir().join("git.lock"))
    }

    /// Where the host keeps what all checkouts of the repository share.
    pub fn state_dir(&self) -> PathBuf {
        self.common_dir.join("stagekeep")
    }
}
