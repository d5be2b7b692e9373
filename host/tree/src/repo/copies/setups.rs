//! What the project's `setup` commands have made, as layers that all copies and worktrees of a repository share. A layer
//! never changes once it is made.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::edits::copy_file;
use super::pool::{claim, discard_if_free, unused_for};
use super::{ChildFolders, Overlay, TreeCopy, sweep};
use crate::base::{Digest, IoContext, Result, files};
use crate::process::trash;
use crate::repo::set_aside::is_rebuilt;
use crate::repo::{Folder, Repo, RepoPath, Worktree};

pub(super) const FOLDER: &str = "setups";
/// How many layers stay, beside those in use. It allows for two kinds of setup on a few branches.
const MAX_KEPT: usize = 6;
const RECORD: &str = "made";
/// In a worktree's private folder, lists the installs that the child at work there gets from a layer.
const BORROWED: &str = "borrowed";

/// The layers of one repository.
pub struct Setups<'a> {
    repo: &'a Repo,
    folder: PathBuf,
}

/// One layer, which is not removed while this exists.
pub struct Setup {
    pub key: Digest,
    pub(super) folder: PathBuf,
    /// The digest of the whole tree that it was made from.
    pub tree: Digest,
    /// Its files in the tree that git doesn't ignore.
    pub(super) generated: HashSet<RepoPath>,
    pub(super) made_ns: i64,
    /// All that it has in the tree, each by its outermost name.
    outermost: Vec<RepoPath>,
    _in_use: File,
}

#[derive(Serialize, Deserialize)]
struct Record {
    tree: Digest,
    generated: HashSet<RepoPath>,
    outermost: Vec<RepoPath>,
}

impl<'a> Setups<'a> {
    pub fn of(repo: &'a Repo) -> Result<Self> {
        Ok(Self { repo, folder: Worktree::parent(repo)?.join(FOLDER) })
    }

    /// The layer with this key. `None` if there is none, or it has lost a part.
    pub fn find(&self, key: Digest) -> Result<Option<Setup>> {
        let folder = self.folder.join(key.short());
        if !folder.join(RECORD).exists() {
            return Ok(None);
        }
        let in_use = self.mark_in_use(key)?;
        let record = files::read_cached(&folder.join(RECORD));
        let Some(Record { tree, generated, outermost }) = record else { return Ok(None) };
        let is_there =
            |path: &RepoPath| Overlay::tree_in(&folder).join(path.to_path()).symlink_metadata().is_ok();
        if claim(self.repo, &folder)?
            || !Overlay::tree_in(&folder).is_dir()
            || !outermost.iter().all(is_there)
        {
            return Ok(None);
        }
        let made_ns = sweep::time_of(&folder.join(RECORD)).unwrap_or_default();
        Ok(Some(Setup { key, folder, tree, generated, made_ns, outermost, _in_use: in_use }))
    }

    /// Makes the layer with this key, unless another process has meanwhile. `run` runs the command on `copy` and on the
    /// layers `below`, lowest first, and gives whether it passed. `None` if it did not.
    pub fn make(
        &self,
        key: Digest,
        copy: &TreeCopy,
        below: &[Setup],
        run: impl FnOnce(&ChildFolders) -> Result<bool>,
    ) -> Result<Option<Setup>> {
        let _turn = files::wait_for_lock(&self.folder.join(format!("{}.making", key.short())))?;
        if let Some(setup) = self.find(key)? {
            return Ok(Some(setup));
        }
        let _in_use = self.mark_in_use(key)?;
        let folder = self.folder.join(key.short());
        trash::discard(&folder)?;
        claim(self.repo, &folder)?;
        let layers = below.iter().rev().map(|setup| setup.folder.clone()).collect();
        let folders = copy.with_upper_layer(folder.clone(), layers)?;
        if !run(&folders)? {
            return trash::discard(&folder).map(|()| None);
        }

        let upper = folders.written();
        let new = copy.new_files(upper, &copy.remove_the_trees_files(upper)?)?;
        let others = copy.remove_the_trees_files(upper)?.others;
        let from_root = |path: &PathBuf| {
            RepoPath::from_bytes(path.strip_prefix(upper).ok()?.as_os_str().as_encoded_bytes())
        };
        let record = Record {
            tree: copy.held()?.0.whole_digest(),
            generated: new.files.into_iter().map(|entry| entry.path).collect(),
            outermost: others.iter().filter_map(from_root).collect(),
        };
        trash::discard(&folder.join("tmp"))?;
        files::write_json(&folder.join(RECORD), &record)?;
        self.prune();
        self.find(key)
    }

    fn mark_in_use(&self, key: Digest) -> Result<File> {
        let path = self.folder.join(format!("{}.lock", key.short()));
        let file = files::open_lock(&path)?;
        file.lock_shared().or_cannot("lock", &path)?;
        Ok(file)
    }

    /// Discards the layers that have been unused for longest.
    fn prune(&self) {
        let mut names = files::names_in(&self.folder).unwrap_or_default();
        names.retain(|name| self.folder.join(name).is_dir());
        names.sort_by_cached_key(|name| unused_for(&self.folder.join(name)));
        for name in names.iter().skip(MAX_KEPT) {
            discard_if_free(&self.folder, name);
        }
    }
}

impl Setup {
    /// Whether it has generated files, which may come from any file of the tree.
    pub fn follows_the_tree(&self) -> bool {
        self.generated.iter().any(is_generated_from_the_tree)
    }

    /// Its folders that only a tool writes to, such as `node_modules`, and that no snapshot has.
    fn installs(&self) -> impl Iterator<Item = &RepoPath> {
        self.outermost.iter().filter(|path| {
            let folder = Overlay::tree_in(&self.folder).join(path.to_path());
            (is_rebuilt(&folder) || folder.join(".gitignore").exists())
                && !self.generated.iter().any(|file| file.is_within(path))
        })
    }

    pub(super) fn has_files_in_tree(&self) -> bool {
        !self.outermost.is_empty()
    }

    /// Copies the rules by which this layer's folders ignore themselves to `upper`, where git has to find them.
    pub(super) fn copy_ignore_rules(&self, upper: &Path) -> Result<()> {
        let tree = Overlay::tree_in(&self.folder);
        let mut target = Folder::open(upper)?;
        for rules in self.outermost.iter().map(|path| path.join(".gitignore")) {
            if !self.generated.contains(&rules) && target.stat(&rules).is_ok_and(|stat| stat.is_none()) {
                copy_file(&tree, upper, &rules)?;
            }
        }
        Ok(())
    }
}

/// Whether a file that `setup` made, and that git doesn't ignore, comes from more than the dependencies.
pub(in crate::repo) fn is_generated_from_the_tree(path: &RepoPath) -> bool {
    !path.as_str().contains("node_modules/") && !path.name().contains("lock")
}

impl Worktree {
    /// The folders for a child that edits this worktree, and finds `setups` under its files, topmost first. `None` if the
    /// worktree has an install of its own, which would be mixed with theirs.
    pub fn on_top_of(&self, setups: &[Setup]) -> Result<Option<ChildFolders>> {
        let installs: Vec<_> = setups.iter().flat_map(Setup::installs).collect();
        let mut folder = Folder::open(&self.root)?;
        if installs.iter().any(|path| !matches!(folder.stat(path), Ok(None))) {
            return Ok(None);
        }
        self.write_paths(BORROWED, installs)?;
        let known: HashSet<_> = self.read_paths("generated").into_iter().collect();
        for setup in setups {
            self.set_generated(setup.generated.difference(&known))?;
            setup.copy_ignore_rules(&self.root)?;
        }
        let layers = setups.iter().map(|setup| setup.folder.clone()).collect();
        let overlay = Some(Overlay { upper: self.root.clone(), layers });
        Ok(Some(ChildFolders { overlay, ..self.child_folders() }))
    }

    /// Removes the pieces of a shared install that a child has written to. A tool would take them for a whole install.
    pub(in crate::repo) fn remove_borrowed(&self) -> Result<()> {
        for path in self.read_paths(BORROWED) {
            // This finds nothing behind a link, which the child may have put in a folder's place.
            if Folder::open(&self.root)?.stat(&path).is_ok_and(|stat| stat.is_some()) {
                trash::discard(&self.root.join(path.to_path()))?;
            }
        }
        files::remove_tree(&self.private.join(BORROWED))
    }
}
