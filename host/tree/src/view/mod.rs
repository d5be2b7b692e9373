//! The tree as one stage sees it: what it may read, with its own writes on top. `wasi:filesystem`
//! and `repo` are both thin layers over [`View`], so they can't disagree about a path.

mod apply;
mod attributes;
mod base_sizes;
mod changes;
mod contents;
mod diff;
mod edits;
mod lookup;
#[cfg(test)]
mod model_test;
mod other_files;
mod queries;
mod reader;
mod shared_reads;
mod tree;
mod validate;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use apply::{HALF_APPLIED, apply, recover};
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

/// More would only bury the first.
pub const MAX_DENIALS: usize = 10;

pub struct View {
    tree: Arc<Tree>,
    /// The files of the tree that this stage may read.
    base: Listing,
    /// A `per-file` stage's instance, which may touch only the files in `base`.
    is_batch: bool,
    /// The files of all of the stage's instances.
    all_batches: Listing,
    access: Arc<Access>,
    meter: Arc<Meter>,
    reader: Reader,
    /// Every path that differs from `base`. What is in a moved or removed folder has a slot of its own.
    overlay: BTreeMap<RepoPath, Slot>,
    staged: HashMap<FileId, Staged>,
    /// The stage acted as if nothing were at these paths, where a file could be out of its sight.
    assumed_free: BTreeSet<RepoPath>,
    denials: Vec<Denial>,
    /// The files that it has opened or been shown. In a batch, those whose attributes or base it has asked about.
    seen: Vec<RepoPath>,
    /// How often the view has moved to another tree, which ends every handle that was open.
    generation: u32,
}

/// Stays with a file through renames and removal, as an inode does. Those of `base` are their index in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(usize, u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    File(FileId),
    Folder,
    Link(FileId),
}

/// `None` is a path that was removed.
type Slot = Option<Node>;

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
    /// Not for the stage to handle: it ends here.
    Breach(Breach),
}

pub type Result<T> = std::result::Result<T, ViewError>;

impl View {
    /// All of the tree that `access` may read.
    pub fn whole(tree: Arc<Tree>, access: Arc<Access>, meter: Arc<Meter>) -> base::Result<Self> {
        // A writer's tree is listed now too, so that an edit made while it runs can be told.
        let has_files = access.holds(Right::Read) || access.holds(Right::Write);
        let base = if has_files { access.readable(tree.whole()?) } else { Listing::default() };
        Ok(Self { is_batch: false, ..Self::batch(tree, base.clone(), base, access, meter) })
    }

    /// Only `base`, which `access` must be able to read.
    pub fn batch(
        tree: Arc<Tree>,
        base: Listing,
        all_batches: Listing,
        access: Arc<Access>,
        meter: Arc<Meter>,
    ) -> Self {
        let (overlay, staged, assumed_free, denials, seen, generation) = Default::default();
        Self {
            reader: tree.reader(),
            tree,
            base,
            is_batch: true,
            all_batches,
            access,
            meter,
            overlay,
            staged,
            assumed_free,
            denials,
            seen,
            generation,
        }
    }

    pub fn sharing(mut self, reads: Option<Arc<SharedReads>>) -> Self {
        self.reader.shared = reads;
        self
    }

    /// The files that the stage needed, and that had vanished from the disk since they were listed.
    pub fn vanished(&self) -> &BTreeSet<RepoPath> {
        &self.reader.vanished
    }

    /// A view in which the stage can start again: of those of its files that are still there, as they are now.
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

    /// A handle that was opened before the view last moved means nothing now.
    pub fn is_current(&self, id: FileId) -> bool {
        id.1 == self.generation
    }

    /// Shows `tree` from now on. The overlay has to have been taken.
    pub fn move_to(&mut self, tree: Arc<Tree>) -> base::Result<()> {
        let (denials, generation) = (std::mem::take(&mut self.denials), self.generation + 1);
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

    pub fn take_seen(&mut self) -> Vec<RepoPath> {
        std::mem::take(&mut self.seen)
    }

    /// A `per-file` stage needs all that it is given, so nothing is noted for it.
    fn note_seen(&mut self, id: FileId) {
        if let Some(entry) = self.base.get(id.0).filter(|_| !self.is_batch) {
            self.see(entry.path.clone());
        }
    }

    fn see(&mut self, path: RepoPath) {
        if self.seen.last() != Some(&path) {
            self.seen.push(path);
        }
        // A stage that goes round and round must not make the list grow.
        if self.seen.len() == self.seen.capacity() && self.seen.len() > 2 * self.base.len() {
            self.seen.sort();
            self.seen.dedup();
        }
    }

    pub fn denials(&self) -> &[Denial] {
        &self.denials
    }

    /// Takes the result of parsing `text`, so that a path that tries to get out is a denial too.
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

    pub fn deny(&mut self, right: Right, path: &str, refusal: Refusal) -> ViewError {
        let denial = Denial::new(right, path, refusal);
        if self.denials.len() < MAX_DENIALS && !self.denials.contains(&denial) {
            self.denials.push(denial);
        }
        ViewError::Denied
    }

    /// Whether the stage holds `right` on the file at `path`.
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

    /// Folders hold no bytes, so one is allowed wherever a file in it could be.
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
