//! The tree as one stage sees it: the files that the stage may read, with the stage's own writes on top. The sandbox's
//! `wasi:filesystem` and `repo` interfaces are both thin layers over [`View`], so they can't disagree about a path.

mod apply;
mod apply_staged;
mod attributes;
mod base_sizes;
mod changes;
mod contents;
mod diff;
mod edits;
mod lazy;
mod lookup;
mod merge;
#[cfg(test)]
mod model_test;
mod queries;
mod reader;
mod shared_reads;
mod tree;
mod validate;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use apply::{apply, is_half_applied, recover};
pub use apply_staged::apply_staged;
pub use changes::{Change, ChangeKind, Content};
pub use contents::{Info, WritePosition};
pub use diff::unified_diff;
pub use edits::Open;
pub use edits::{ODD_NAME, has_odd_name};
pub use queries::Hit;
pub use shared_reads::SharedReads;
pub use tree::{Scope, Source, Tree};
pub use validate::{Touch, validate_changes, validate_paths};

use self::contents::Staged;
use self::reader::Reader;
use crate::base::{self, Error};
use crate::policy::{Access, Breach, Denial, Meter, Refusal, Right};
use crate::repo::{BadPath, Listing, RepoPath};

/// How many denials of each kind are kept for one instance. More would only bury the first.
pub const MAX_DENIALS: usize = 10;

/// A [`Tree`] as one instance of a stage sees it. Every operation is checked against the stage's grant, and writes stay
/// in memory.
pub struct View {
    tree: Arc<Tree>,
    /// The files of the tree that this stage may read.
    base: Listing,
    /// Set for an instance of a `per-file` stage, which may touch only the files in `base`.
    is_batch: bool,
    /// The files of all of the stage's instances.
    all_batches: Listing,
    access: Arc<Access>,
    meter: Arc<Meter>,
    reader: Reader,
    /// Every path that the stage has made, changed or removed. Each file in a moved or removed folder has an entry of
    /// its own.
    overlay: BTreeMap<RepoPath, Slot>,
    /// The new bytes and metadata of the files that the stage has changed.
    staged: HashMap<FileId, Staged>,
    /// Paths at which the stage took it that nothing exists, although a file that it can't see may be there. They are
    /// checked when the changes are taken.
    assumed_free: BTreeSet<RepoPath>,
    denials: Vec<Denial>,
    /// The files that the stage has opened or been shown. In a batch, only the files whose attributes or base size the
    /// stage has asked for.
    seen: Vec<RepoPath>,
    /// How many times the view has moved to another tree. Each move invalidates every [`FileId`].
    generation: u32,
}

/// Identifies a file through renames and removal, as an inode does. The numbers are the file's index, which for a
/// listed file is its position in `base`, and the view's generation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(usize, u32);

/// What is at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    File(FileId),
    Folder,
    Link(FileId),
}

/// An entry of the overlay. `None` is a path that was removed.
type Slot = Option<Node>;

/// Why an operation on a view failed.
#[derive(Debug)]
pub enum ViewError {
    /// The view has recorded the denial. The stage learns nothing about what is there.
    Denied,
    NotFound,
    Exists,
    IsFolder,
    NotFolder,
    NotEmpty,
    IsLink,
    Invalid(String),
    Failed(Error),
    /// The stage broke a limit. This is not handed to the stage, but ends it.
    Breach(Breach),
}

pub type Result<T> = std::result::Result<T, ViewError>;

impl View {
    /// A view of all the files that `access` may read.
    pub fn whole(tree: Arc<Tree>, access: Arc<Access>, meter: Arc<Meter>) -> base::Result<Self> {
        // The tree is listed now even for a stage that only writes, so that an edit that someone makes while the stage
        // runs is noticed.
        let has_files = access.holds(Right::Read) || access.holds(Right::Write);
        let base = if has_files { access.readable(tree.whole()?) } else { Listing::default() };
        Ok(Self { is_batch: false, ..Self::batch(tree, base.clone(), base, access, meter) })
    }

    /// A view for one instance of a `per-file` stage, of only the files in `base`. `access` has to allow reading them.
    /// `all_batches` holds the files of all the stage's instances.
    pub fn batch(
        tree: Arc<Tree>,
        base: Listing,
        all_batches: Listing,
        access: Arc<Access>,
        meter: Arc<Meter>,
    ) -> Self {
        Self {
            reader: tree.reader(),
            tree,
            base,
            is_batch: true,
            all_batches,
            access,
            meter,
            overlay: BTreeMap::new(),
            staged: HashMap::new(),
            assumed_free: BTreeSet::new(),
            denials: Vec::new(),
            seen: Vec::new(),
            generation: 0,
        }
    }

    /// Reads files through `reads`, which the views of other stages on the same batch use too.
    pub fn sharing(mut self, reads: Option<Arc<SharedReads>>) -> Self {
        self.reader.shared = reads;
        self
    }

    /// Shows `files` in place of the tree's, as for a reviewer. The grant has to allow reading them. Diffs are still
    /// those of the tree.
    pub fn showing(self, files: Listing) -> Self {
        Self { base: files.clone(), all_batches: files, ..self }
    }

    /// The files that the stage needed, and that had vanished from the disk since they were listed.
    pub fn vanished(&self) -> &BTreeSet<RepoPath> {
        &self.reader.vanished
    }

    /// A fresh view in which the stage can start again. It has those of this view's files that still exist, as they are
    /// now.
    pub fn refreshed(self) -> base::Result<Self> {
        let mut reader = self.tree.reader();
        let mut files = Vec::new();
        for entry in self.base.iter() {
            files.extend(reader.refreshed(entry)?);
        }
        let view = Self::batch(self.tree, files.into(), self.all_batches, self.access, self.meter);
        Ok(Self { is_batch: self.is_batch, ..view })
    }

    pub fn tree(&self) -> &Arc<Tree> {
        &self.tree
    }

    /// Whether `id` was given out since the view last moved to another tree.
    pub fn is_current(&self, id: FileId) -> bool {
        id.1 == self.generation
    }

    /// Shows `tree` from now on. Writes that were not taken with [`Self::flush`] or [`Self::take_changes`] are lost.
    pub fn move_to(&mut self, tree: Arc<Tree>) -> base::Result<()> {
        let denials = std::mem::take(&mut self.denials);
        let generation = self.generation + 1;
        let seen = self.take_seen();
        *self =
            Self { denials, seen, generation, ..Self::whole(tree, self.access.clone(), self.meter.clone())? };
        Ok(())
    }

    /// Makes the stage's writes so far part of a snapshot, moves the view to that snapshot, and gives it. If the stage
    /// has written nothing, gives the view's tree as it is.
    pub fn flush(&mut self) -> Result<Arc<Tree>> {
        if !self.overlay.is_empty() {
            let changes = self.take_changes()?;
            if let Some(denial) = validate_changes(&self.tree, &self.access, &changes)? {
                return Err(self.deny(denial.right, &denial.path, denial.refusal));
            }
            self.move_to(self.tree.with_changes(&changes)?)?;
        }
        Ok(self.tree.clone())
    }

    /// Runs `wait`, and doesn't count its time towards the stage's `timeout`.
    pub fn excuse_time<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.meter.excuse(wait)
    }

    /// Gives the files that the stage has looked at so far, and forgets them. A path may be listed more than once.
    pub fn take_seen(&mut self) -> Vec<RepoPath> {
        std::mem::take(&mut self.seen)
    }

    /// Notes that the stage has opened a file. Nothing is noted in a batch, since a `per-file` stage is taken to need
    /// every file that it is given.
    fn note_seen(&mut self, id: FileId) {
        if !self.is_batch
            && let Some(entry) = self.base.get(id.0)
        {
            self.see(entry.path.clone());
        }
    }

    fn see(&mut self, path: RepoPath) {
        if self.seen.last() != Some(&path) {
            self.seen.push(path);
        }
        // Keeps the list bounded if a stage opens the same files again and again.
        if self.seen.len() == self.seen.capacity() && self.seen.len() > 2 * self.base.len() {
            self.seen.sort();
            self.seen.dedup();
        }
    }

    /// The paths that the stage has been denied.
    pub fn denials(&self) -> &[Denial] {
        &self.denials
    }

    /// Gives the path that `parsed` holds, which is the result of parsing `text`. A path that leads out of the tree or
    /// into `.git` is recorded as a denial of `right`.
    pub fn admit(
        &mut self,
        right: Right,
        text: &str,
        parsed: std::result::Result<RepoPath, BadPath>,
    ) -> Result<RepoPath> {
        parsed.map_err(|why| match why {
            BadPath::Malformed | BadPath::TooLong => ViewError::Invalid(why.to_string()),
            _ => self.deny(right, text, Refusal::Never(why.to_string().into())),
        })
    }

    /// Records a denial, and gives the error for the stage.
    pub fn deny(&mut self, right: Right, path: &str, refusal: Refusal) -> ViewError {
        let denial = Denial::new(right, path, refusal);
        if self.denials.len() < MAX_DENIALS && !self.denials.contains(&denial) {
            self.denials.push(denial);
        }
        ViewError::Denied
    }

    /// Checks whether the stage holds `right` on the file at `path`, and records no denial.
    pub fn check(&self, right: Right, path: &RepoPath) -> std::result::Result<(), Refusal> {
        if self.is_batch && self.base.position(path).is_none() {
            return Err(Refusal::Never(
                "a `per-file` stage may touch only the files that it was given".into(),
            ));
        }
        self.access.check(right, path)
    }

    fn require(&mut self, right: Right, path: &RepoPath) -> Result<()> {
        self.check(right, path).map_err(|refusal| self.deny(right, path.as_str(), refusal))
    }

    /// Records a denial unless the stage could hold `right` on some file in `folder`. A folder holds no bytes, so it
    /// needs no right of its own.
    fn require_in_folder(&mut self, right: Right, folder: &RepoPath) -> Result<()> {
        match self.access.check(right, &folder.join("*")) {
            Err(refusal) if !self.access.reaches_into(right, folder) => {
                Err(self.deny(right, &format!("{folder}/"), refusal))
            }
            _ => Ok(()),
        }
    }
}

impl From<Breach> for ViewError {
    fn from(breach: Breach) -> Self {
        Self::Breach(breach)
    }
}

impl From<Error> for ViewError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
