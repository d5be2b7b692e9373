//! The files that a run works on. Each list of files is made when it is first needed, so a stage that reads nothing
//! starts no git process.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use super::base_sizes::LazyBases;
use super::lazy::Lazy;
use super::{Change, Content, Reader};
use crate::base::{Digest, IoContext, Result};
use crate::policy::{Limit, Meter};
use crate::repo::copies::Contents;
use crate::repo::listing::{self, Entry};
use crate::repo::{
    Difference, Folder, Listing, MAX_LFS_POINTER, ObjectId, Repo, RepoPath, Snapshot, Snapshots, StoredIn,
    history, is_in_store,
};

/// Where a tree's files come from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// The files on disk.
    Checkout,
    /// What `git commit` would commit, with filtered files as a checkout would have them.
    Index,
    /// A snapshot in git's object store, which no later edit can change. `head` is the commit that it is based on.
    Stored { id: ObjectId, head: Option<ObjectId> },
}

/// Narrows the files that stages are asked to look at. It doesn't change what they may read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Scope {
    /// Only these files and folders. An empty list means all.
    pub paths: Vec<RepoPath>,
    /// Only files that differ from this commit.
    pub base: Option<ObjectId>,
    /// Only files that are staged.
    pub staged: bool,
    /// Only these files, which pre-commit chose. Unlike `paths`, this doesn't make `check` skip the project's commands.
    #[serde(default)]
    pub selected: Option<Vec<RepoPath>>,
    /// The commit against which a file counts as new, if there is no `base`. By default that is HEAD. It doesn't narrow
    /// the files.
    #[serde(default)]
    pub start: Option<ObjectId>,
}

impl Scope {
    /// Whether only changed files are in scope.
    pub fn is_change(&self) -> bool {
        self.staged || self.base.is_some()
    }

    /// Whether any file of the tree is left out by its path.
    pub fn is_narrowed(&self) -> bool {
        self.named().is_some_and(|paths| !paths.iter().any(RepoPath::is_root))
    }

    pub fn is_whole_tree(&self) -> bool {
        !self.is_change() && !self.is_narrowed()
    }

    /// The files and folders that were asked for. `None` means all.
    pub fn named(&self) -> Option<&[RepoPath]> {
        match &self.selected {
            Some(files) => Some(files),
            None if self.paths.is_empty() => None,
            None => Some(&self.paths),
        }
    }

    /// A test for whether a path is among those asked for.
    pub fn covers(&self) -> impl Fn(&RepoPath) -> bool {
        let is_narrowed = self.is_narrowed();
        let named: BTreeSet<_> = self.named().unwrap_or_default().iter().collect();
        move |path| {
            !is_narrowed || named.contains(path) || path.folders().any(|folder| named.contains(&folder))
        }
    }
}

/// One state of a repository's files: the checkout, the index or a snapshot. A tree lists its files once, so make a new
/// tree to see later edits.
pub struct Tree {
    pub repo: Repo,
    pub source: Source,
    pub scope: Scope,
    /// When the tree was made, in nanoseconds since 1970. A stage sees this time on the files that it writes.
    pub made_ns: i64,
    folder: Folder,
    pub snapshots: Arc<Snapshots>,
    snapshot: Lazy<Snapshot>,
    contents: Lazy<Arc<Contents>>,
    whole: Lazy<Listing>,
    scoped: Lazy<Listing>,
    head: Lazy<Option<ObjectId>>,
    differences: Lazy<Vec<Difference>>,
    staged: Lazy<HashSet<RepoPath>>,
    pub(super) attributes: Attributes,
    pub(super) bases: LazyBases,
}

impl Tree {
    pub fn new(repo: &Repo, source: Source, scope: Scope) -> Result<Arc<Self>> {
        Self::with(Snapshots::new(repo), source, scope, crate::base::now_ns())
    }

    /// All files of the checkout that holds `folder`, as they are on disk. Files that git ignores are left out.
    pub fn of_checkout(folder: &Path) -> Result<Arc<Self>> {
        let repo = Repo::discover(&folder.canonicalize().or_cannot("open", folder)?)?;
        Self::new(&repo, Source::Checkout, Scope::default())
    }

    fn with(snapshots: Arc<Snapshots>, source: Source, scope: Scope, made_ns: i64) -> Result<Arc<Self>> {
        let repo = snapshots.repo.clone();
        let folder = Folder::open(&repo.root)?;
        Ok(Arc::new(Self {
            repo,
            source,
            scope,
            made_ns,
            folder,
            snapshots,
            snapshot: Lazy::new(),
            contents: Lazy::new(),
            whole: Lazy::new(),
            scoped: Lazy::new(),
            head: Lazy::new(),
            differences: Lazy::new(),
            staged: Lazy::new(),
            attributes: Attributes::default(),
            bases: LazyBases::default(),
        }))
    }

    /// A tree with the same source and scope, whose files are listed afresh.
    pub fn again(&self) -> Result<Arc<Self>> {
        Self::with(self.snapshots.clone(), self.source.clone(), self.scope.clone(), crate::base::now_ns())
    }

    /// The snapshot `id`, based on the commit `head`, with this tree's scope. Its file times are fixed, so that a
    /// replay sees the same times.
    pub fn stored(&self, id: ObjectId, head: Option<ObjectId>) -> Result<Arc<Self>> {
        // Keeps the first `head`, so that a file that the run commits later still counts as new.
        let scope = Scope { start: self.scope.start.clone().or(head.clone()), ..self.scope.clone() };
        Self::with(self.snapshots.clone(), Source::Stored { id, head }, scope, 1_000_000_000)
    }

    /// The same files, with changes measured from `base`.
    pub fn since(&self, base: Option<ObjectId>) -> Result<Arc<Self>> {
        Self::with(
            self.snapshots.clone(),
            self.source.clone(),
            Scope { base, start: self.scope.start.clone(), ..Scope::default() },
            self.made_ns,
        )
    }

    /// The snapshot `id`, based on the same commit as this tree.
    pub fn moved_to(&self, id: ObjectId) -> Result<Arc<Self>> {
        self.stored(id, self.head()?.cloned())
    }

    /// The tree's files as git objects. For the checkout or the index, the first call stores the objects.
    pub fn snapshot(&self) -> Result<&Snapshot> {
        self.snapshot.get_or_compute(|| match &self.source {
            Source::Checkout => self.snapshots.of_checkout(self.whole()?),
            Source::Index => self.snapshots.of_stored(self.whole()?.to_vec(), Vec::new()),
            Source::Stored { id, .. } => self.snapshots.load(id),
        })
    }

    /// What a copy has to hold to look like a checkout of this tree.
    pub fn contents(&self) -> Result<&Arc<Contents>> {
        self.contents.get_or_compute(|| {
            Ok(Arc::new(match self.source {
                Source::Index => Contents::of_index(&self.repo, self.head()?)?,
                _ => Contents::of_snapshot(&self.snapshots, self.head()?, self.snapshot()?)?,
            }))
        })
    }

    /// The id of the tree's snapshot. Evidence about the tree is bound to this id.
    pub fn id(&self) -> Result<&ObjectId> {
        if let Source::Stored { id, .. } = &self.source { Ok(id) } else { Ok(&self.snapshot()?.id) }
    }

    /// A snapshot of this tree with `changes` made.
    pub fn with_changes(&self, changes: &[Change]) -> Result<Arc<Self>> {
        let mode = |content: &Content| if content.is_executable() { 0o100_755 } else { 0o100_644 };
        let edits = changes
            .iter()
            .map(|change| (&change.path, change.after.as_ref().map(|after| (&after.bytes[..], mode(after)))));
        let (entries, blobs) = self.snapshots.edited(&self.snapshot()?.files, edits)?;
        self.moved_to(self.snapshots.of_stored(entries, blobs)?.id)
    }

    /// The changes that turn this tree's snapshot into `later`. Their bytes are charged to `meter`.
    pub fn changes_to(&self, later: &Snapshot, meter: &Meter) -> super::Result<Vec<Change>> {
        let mut reader = self.reader();
        let mut content = |entry: &Entry| -> super::Result<Content> {
            meter.charge(Limit::Written, entry.stat.size)?;
            Ok(Content {
                bytes: reader.read(entry)?,
                permissions: entry.stat.is_executable().then_some(0o755),
            })
        };
        let change = |Difference { path, old, new }| {
            let before = old.as_ref().map(&mut content).transpose()?;
            let after = new.as_ref().map(&mut content).transpose()?;
            Ok(Change { path, is_unlisted: before.is_none(), before, after })
        };
        self.snapshot()?.files.differences(&later.files).into_iter().map(change).collect()
    }

    /// The bytes of a file. `None` if the tree has no such file.
    pub fn read(&self, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        self.whole()?.find(path).map_or(Ok(None), |entry| self.reader().read_if_present(entry))
    }

    pub(super) fn reader(&self) -> Reader {
        Reader::new(self.folder.clone(), self.snapshots.objects.clone())
    }

    /// All files and links of the tree, whatever the scope.
    pub fn whole(&self) -> Result<&Listing> {
        self.whole.get_or_compute(|| match self.source {
            Source::Checkout => listing::checkout(&self.repo, &[]).map(Listing::from),
            Source::Index => {
                // A partial clone would download the files that a sparse checkout leaves out.
                let left_out = listing::outside_sparse_checkout(&self.repo)?;
                let mut wanted = None;
                if !left_out.is_empty() {
                    wanted = Some(&listing::known_paths(&self.repo, false)? - &(&left_out - self.staged()?));
                }
                let mut entries = listing::index(&self.repo, wanted.as_ref())?;
                // `git add --intent-to-add` puts an empty file in the index, which no commit holds.
                if entries.iter().any(|entry| entry.stat.size == 0) {
                    let intended = &listing::staged_since(&self.repo, self.base()?)? - self.staged()?;
                    entries.retain(|entry| !intended.contains(&entry.path));
                }
                self.snapshots.checked_out(entries, StoredIn::Index).map(Listing::from)
            }
            Source::Stored { .. } => Ok(self.snapshot()?.files.clone()),
        })
    }

    /// The regular files in scope.
    pub fn scoped(&self) -> Result<&Listing> {
        self.scoped.get_or_compute(|| {
            let staged = self.scope.staged.then(|| self.staged()).transpose()?;
            let named = self.scope.named().unwrap_or_default();
            let listed: Listing = match (&self.source, staged) {
                (Source::Index, Some(staged)) => self.checked_out_from_index(staged)?,
                (Source::Index, None) if self.scope.base.is_some() => {
                    self.checked_out_from_index(self.staged()?)?
                }
                (_, None) if self.scope.base.is_some() => {
                    let changed = self.differences()?.iter().filter_map(|difference| difference.new.clone());
                    // A file that a sparse checkout leaves out is only in git, where no stage could fix it.
                    let is_on_disk = |entry: &Entry| self.source != Source::Checkout || entry.blob.is_none();
                    changed.filter(is_on_disk).collect::<Vec<_>>().into()
                }
                // Git matches each file against each path, so with many paths it is faster to list all files.
                (Source::Checkout, _) if (1..=32).contains(&named.len()) => {
                    listing::checkout(&self.repo, named)?.into()
                }
                _ => self.whole()?.clone(),
            };
            // A file that the commit removes may still be on disk.
            let staged = match staged {
                Some(staged) if self.source != Source::Index => {
                    Some(&(staged & &listing::known_paths(&self.repo, false)?))
                }
                _ => staged,
            };
            if !self.scope.is_narrowed()
                && staged.is_none()
                && listed.iter().all(|entry| entry.stat.is_file())
            {
                return Ok(listed);
            }
            let is_named = self.scope.covers();
            let is_staged = |path: &RepoPath| staged.is_none_or(|staged| staged.contains(path));
            Ok(listed
                .filtered(|entry| entry.stat.is_file() && is_named(&entry.path) && is_staged(&entry.path)))
        })
    }

    fn checked_out_from_index(&self, paths: &HashSet<RepoPath>) -> Result<Listing> {
        let stored = listing::index(&self.repo, Some(paths))?;
        self.snapshots.checked_out(stored, StoredIn::Index).map(Listing::from)
    }

    /// The paths that `scoped` lacks only because a sparse checkout keeps them off the disk. Sorted.
    pub fn outside_sparse_checkout(&self) -> Result<Vec<RepoPath>> {
        if self.source != Source::Checkout {
            return Ok(Vec::new());
        }
        let mut absent: Vec<_> = listing::outside_sparse_checkout(&self.repo)?.into_iter().collect();
        absent.retain(self.scope.covers());
        if self.scope.is_change() && !absent.is_empty() {
            let changed = self.staged()?;
            absent.retain(|path| changed.contains(path));
        }
        absent.sort();
        Ok(absent)
    }

    /// The paths of any kind at which the next commit would differ from the base.
    pub fn staged(&self) -> Result<&HashSet<RepoPath>> {
        self.staged.get_or_compute(|| listing::to_be_committed(&self.repo, self.base()?))
    }

    /// Every path that the change touches, removed files and submodules included. Empty unless the scope is a change.
    pub fn changed_paths(&self) -> Result<HashSet<RepoPath>> {
        let mut paths = HashSet::new();
        if self.scope.is_change() && (self.scope.staged || !matches!(self.source, Source::Stored { .. })) {
            paths.clone_from(self.staged()?);
        }
        if self.scope.is_change() && !self.scope.staged {
            paths.extend(self.differences()?.iter().map(|difference| difference.path.clone()));
        }
        Ok(paths)
    }

    /// The commit that the tree is based on. `None` before the first commit.
    pub fn head(&self) -> Result<Option<&ObjectId>> {
        if let Source::Stored { head, .. } = &self.source {
            return Ok(head.as_ref());
        }
        self.head.get_or_compute(|| history::head(&self.repo)).map(Option::as_ref)
    }

    /// The commit that changes are measured from.
    pub fn base(&self) -> Result<Option<&ObjectId>> {
        self.scope.base.as_ref().map_or_else(|| self.head(), |base| Ok(Some(base)))
    }

    /// The files that differ from the base commit, sorted by path.
    pub fn differences(&self) -> Result<&[Difference]> {
        self.differences.get_or_compute(|| self.compare_with_base()).map(Vec::as_slice)
    }

    fn compare_with_base(&self) -> Result<Vec<Difference>> {
        // The paths of the base that may have changed, as far as git can tell without reading them. For a snapshot, any
        // path may have.
        let suspects = match (&self.source, self.base()?) {
            (Source::Checkout, Some(base)) => Some(listing::possibly_edited_since(&self.repo, Some(base))?),
            (Source::Index, _) => Some(self.staged()?.clone()),
            _ => None,
        };
        let old = Listing::from(match (self.base()?, &suspects) {
            (Some(base), Some(suspects)) => listing::tree_with_some_sizes(&self.repo, base, suspects)?,
            (Some(base), None) => listing::tree_with_submodules(&self.repo, base, &[])?,
            (None, _) => Vec::new(),
        });
        let new = self.files_to_compare()?;
        let is_stored = matches!(self.source, Source::Stored { .. });
        let submodules: Vec<_> =
            old.iter().filter(|entry| entry.stat.is_submodule()).map(|entry| &entry.path).collect();
        let mut reader = self.reader();
        let mut differences = Vec::new();
        for path in old.iter().chain(new.iter()).map(|entry| &entry.path).collect::<BTreeSet<_>>() {
            // Unlike a commit, a snapshot lacks `.flow/` and holds the files of submodules. Neither is a difference.
            if is_stored
                && (is_in_store(path) || submodules.iter().any(|submodule| path.is_within(submodule)))
            {
                continue;
            }
            let old = old.find(path).filter(|entry| !entry.stat.is_submodule());
            let new = new.find(path);
            let is_same = match (old, new) {
                (None, None) => true,
                (Some(_), _) if suspects.as_ref().is_some_and(|suspects| !suspects.contains(path)) => true,
                (Some(old), Some(new)) => is_same_file(old, new, &mut reader)?,
                _ => false,
            };
            if !is_same {
                differences.push(Difference { path: path.clone(), old: old.cloned(), new: new.cloned() });
            }
        }
        self.without_filters(differences, &old)
    }

    /// Gives the old side of each difference as a checkout of `base` would have it, and drops the differences that only
    /// a filter made.
    fn without_filters(&self, differences: Vec<Difference>, base: &Listing) -> Result<Vec<Difference>> {
        let stored = differences.iter().filter_map(|difference| difference.old.clone()).collect();
        let plain = Listing::from(self.snapshots.for_diff(stored, StoredIn::Tree(base))?);
        let mut reader = self.reader();
        let mut left = Vec::new();
        for Difference { path, old: stored, new } in differences {
            let old = plain.find(&path).cloned();
            let is_same = match (&old, &new) {
                (Some(plain), Some(new)) if old != stored => is_same_file(plain, new, &mut reader)?,
                _ => false,
            };
            if !is_same {
                left.push(Difference { path, old, new });
            }
        }
        Ok(left)
    }

    /// A list that holds every file that differs from the base, and perhaps others.
    fn files_to_compare(&self) -> Result<Listing> {
        if self.source == Source::Index {
            let stored = listing::index(&self.repo, Some(self.staged()?))?;
            return self.snapshots.for_diff(stored, StoredIn::Index).map(Listing::from);
        }
        if self.source == Source::Checkout {
            let absent = listing::outside_sparse_checkout(&self.repo)?;
            if !absent.is_empty() {
                // Files outside a sparse checkout are not on disk, but were not removed.
                let mut files = listing::resolved_in_index(&self.repo, &(&absent & self.staged()?))?;
                files.extend_from_slice(self.whole()?);
                files.sort_by(|a, b| a.path.cmp(&b.path));
                return Ok(files.into());
            }
        }
        self.whole().cloned()
    }

    /// The files in scope whose bytes on disk are not the staged ones.
    pub fn unstaged(&self) -> Result<Vec<RepoPath>> {
        let mut suspects = self.staged()? & &listing::possibly_edited_since(&self.repo, None)?;
        suspects.retain(self.scope.covers());
        let mut reader = self.reader();
        let mut unstaged = Vec::new();
        for entry in self.snapshots.for_diff(listing::index(&self.repo, Some(&suspects))?, StoredIn::Index)? {
            let on_disk =
                reader.stat(&entry.path)?.map(|stat| Entry { path: entry.path.clone(), stat, blob: None });
            if !on_disk.map_or(Ok(false), |on_disk| is_same_file(&entry, &on_disk, &mut reader))? {
                unstaged.push(entry.path);
            }
        }
        Ok(unstaged)
    }
}

/// Whether `other` is the same file as `stored`, either exactly or as git checks it out with CRLF or from LFS.
fn is_same_file(stored: &Entry, other: &Entry, reader: &mut Reader) -> Result<bool> {
    match has_same_contents(stored, other, reader) {
        Err(_) if reader.vanished.contains(&other.path) => Ok(false),
        result => result,
    }
}

fn has_same_contents(stored: &Entry, other: &Entry, reader: &mut Reader) -> Result<bool> {
    let shape = |entry: &Entry| (entry.stat.is_file(), entry.stat.is_executable());
    let (size, other_size) = (stored.stat.size, other.stat.size);
    if shape(stored) != shape(other) || (other.blob.is_some() && size == other_size) {
        return Ok(shape(stored) == shape(other) && stored.blob == other.blob);
    }
    if size > MAX_LFS_POINTER && !(size..=2 * size).contains(&other_size) {
        return Ok(false);
    }
    let bytes = reader.read(stored)?;
    if bytes.starts_with(b"version https://git-lfs")
        && bytes.ends_with(format!("size {other_size}\n").as_bytes())
    {
        return Ok(memchr::memmem::find(&bytes, Digest::of(reader.read(other)?).hex().as_bytes()).is_some());
    }
    let other_bytes = reader.read_at(other, 0, 2 * bytes.len() + 1)?;
    Ok(bytes == other_bytes
        || bytes.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]) == other_bytes)
}
