//! What the project's `setup` commands have made, as layers that all copies and worktrees of a repository share. A layer
//! never changes once it is made.

use std::collections::HashSet;
use std::fs::{self, File};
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
        let record = fs::read(folder.join(RECORD)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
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
    /// layer `below`, and gives whether it passed. `None` if it did not.
    pub fn make(
        &self,
        key: Digest,
        copy: &TreeCopy,
        below: Option<&Setup>,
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
        let layers = below.iter().map(|setup| setup.folder.clone()).collect();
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
            tree: copy.held()?.0.digest(|_, _| true),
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
    /// The folders for a child that edits this worktree, and finds `setups` under its files, topmost first.
    pub fn on_top_of(&self, setups: &[Setup]) -> Result<ChildFolders> {
        let mut folders = self.child_folders();
        if setups.is_empty() {
            return Ok(folders);
        }
        let layers: Vec<_> = setups.iter().map(|setup| setup.folder.clone()).collect();
        let basis = Digest::of_json(&layers).hex();
        let record = self.private.join("layers");
        if !fs::read_to_string(&record).is_ok_and(|known| known == basis) {
            // An earlier child's changes to `node_modules` would be mixed with the new one.
            let tracked: HashSet<_> = self.read_paths("placed").iter().flat_map(RepoPath::folders).collect();
            let mut folder = Folder::open(&self.root)?;
            for setup in setups {
                for path in setup.outermost.iter().filter(|path| !tracked.contains(*path)) {
                    let here = self.root.join(path.to_path());
                    let is_folder = folder.stat(path).is_ok_and(|stat| stat.is_some_and(|it| it.is_folder()));
                    if is_folder && is_rebuilt(&Overlay::tree_in(&setup.folder).join(path.to_path())) {
                        trash::discard(&here)?;
                    }
                }
                self.set_generated(&setup.generated)?;
            }
            files::write_cache(&record, basis.as_bytes())?;
        }
        for setup in setups {
            setup.copy_ignore_rules(&self.root)?;
        }
        folders.overlay = Some(Overlay { upper: self.root.clone(), layers });
        Ok(folders)
    }
}
