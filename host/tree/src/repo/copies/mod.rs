//! The copies of the tree in which commands run and agents read. They are pooled, and brought to a tree by writing only
//! what differs.
//!
//! Where there are overlay mounts, only the host writes to a copy. A child sees the copy on top of *layers*, which are
//! folders with what `setup` and earlier checks left, and its own writes go to one more, the *upper* layer. Without
//! overlays a child writes to the copy itself, and the copy is scanned afterwards.

mod child_git;
mod contents;
mod cut_off;
mod edits;
mod files;
mod in_place;
mod layered;
mod pool;
mod setups;
mod spares;
mod sweep;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use child_git::ChildGit;
pub use contents::Contents;
pub use cut_off::OpenCommand;
pub use edits::Edits;
pub use in_place::SetupRecord;
pub use pool::{CopyKind, TreeCopy, is_pooled};
pub(super) use setups::is_generated_from_the_tree;
pub use setups::{Setup, Setups};
pub use spares::attributes_of;

/// What becomes of the ignored files that a command leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leftovers {
    /// Later commands start from them. If the command fails, they start only from its caches.
    Kept,
    /// Only the other commands that stages start in this run see them.
    ForStages,
    Discarded,
}

/// The folders that one child is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ChildFolders {
    pub root: PathBuf,
    /// The folder with the child's home and temp folders.
    pub private: PathBuf,
    pub overlay: Option<Overlay>,
}

/// How a child's tree and home folder are put together from layers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Overlay {
    /// Where the child's writes to the tree go. A worktree is its own upper layer.
    pub upper: PathBuf,
    /// The layers under the tree's files, topmost first. Each is laid out as [`ChildFolders::private`] is, and has its
    /// part of the tree in [`Self::tree_in`].
    pub layers: Vec<PathBuf>,
}

impl Overlay {
    pub fn tree_in(layer: &Path) -> PathBuf {
        layer.join("tree")
    }

    /// Where a child sees the tree at `root`. It is the same for all copies of a repository, so that virtual
    /// environments and build caches, which hold absolute paths, are valid in each.
    pub fn mount_point(root: &Path) -> PathBuf {
        Path::new("/stagekeep").join(root.file_name().unwrap_or_default())
    }
}

impl ChildFolders {
    /// The tree's root, as the child sees it.
    pub fn working_folder(&self) -> PathBuf {
        if self.overlay.is_some() { Overlay::mount_point(&self.root) } else { self.root.clone() }
    }

    /// The folder that the child's writes to the tree go to.
    pub fn written(&self) -> &Path {
        self.overlay.as_ref().map_or(&self.root, |overlay| &overlay.upper)
    }
}
