//! The files that a run works on. Each list is made when first needed, so a stage that reads nothing
//! starts no git process.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use super::{Change, Content, Reader};
use crate::base::{Digest, Error, Result, lock};
use crate::policy::{Limit, Meter};
use crate::repo::listing::{self, Entry};
use crate::repo::{
    Difference, Folder, Listing, ObjectId, Repo, RepoPath, Snapshot, Snapshots, history, is_in_store,
};

const MAX_LFS_POINTER: u64 = 1024;
/// Attribute names come from stages, so the cache of their values has to be bounded.
const ATTRIBUTES_KEPT: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Checkout,
    Index,
    /// A snapshot, which no later edit can change, and the commit that it stands on.
    Stored {
        id: ObjectId,
        head: Option<ObjectId>,
    },
}

/// Narrows the files that stages are asked to look at. It doesn't change what they may read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Scope {
    /// Only these files and folders. None means all.
    pub paths: Vec<RepoPath>,
    /// Only files that differ from this commit.
    pub base: Option<ObjectId>,
    /// Only files that are staged.
    pub staged: bool,
}

/// Its name, the files that git was asked about, and the values that they have.
type Attribute = (String, Listing, HashMap<RepoPath, String>);
type Lazy<T> = OnceLock<Result<T>>;

pub struct Tree {
    pub repo: Repo,
    pub source: Source,
    pub scope: Scope,
    /// The time that a stage sees on the files that it writes, in nanoseconds since 1970.
    pub made_ns: i64,
    folder: Folder,
    pub snapshots: Arc<Snapshots>,
    snapshot: Lazy<Snapshot>,
    whole: Lazy<Listing>,
    scoped: Lazy<Listing>,
    head: Lazy<Option<ObjectId>>,
    differences: Lazy<Vec<Difference>>,
    attributes: Mutex<Vec<Attribute>>,
}

fn once<T>(cell: &Lazy<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(Error::clone)
}

impl Tree {
    pub fn new(repo: &Repo, source: Source, scope: Scope) -> Result<Arc<Self>> {
        Self::with(Snapshots::new(repo), source, scope, crate::base::now_ns())
    }

    fn with(snapshots: Arc<Snapshots>, source: Source, scope: Scope, made_ns: i64) -> Result<Arc<Self>> {
        let (repo, folder) = (snapshots.repo.clone(), Folder::open(&snapshots.repo.root)?);
        let (snapshot, whole, scoped, head, differences, attributes) = Default::default();
        Ok(Arc::new(Self {
            repo,
            source,
            scope,
            made_ns,
            folder,
            snapshots,
            snapshot,
            whole,
            scoped,
            head,
            differences,
            attributes,
        }))
    }

    /// The same tree, to be listed afresh.
    pub fn again(&self) -> Result<Arc<Self>> {
        Self::with(self.snapshots.clone(), self.source.clone(), self.scope.clone(), crate::base::now_ns())
    }

    /// A snapshot under the same scope. Its times are fixed, so that a replay sees the same ones.
    pub fn stored(&self, id: ObjectId, head: Option<ObjectId>) -> Result<Arc<Self>> {
        Self::with(self.snapshots.clone(), Source::Stored { id, head }, self.scope.clone(), 1_000_000_000)
    }

    /// The same files, with changes measured from `base`.
    pub fn since(&self, base: Option<ObjectId>) -> Result<Arc<Self>> {
        Self::with(
            self.snapshots.clone(),
            self.source.clone(),
            Scope { base, ..Scope::default() },
            self.made_ns,
        )
    }

    /// This snapshot's successor on the same commit.
    pub fn moved_to(&self, id: ObjectId) -> Result<Arc<Self>> {
        self.stored(id, self.head()?.cloned())
    }

    pub fn snapshot(&self) -> Result<&Snapshot> {
        once(&self.snapshot, || match &self.source {
            Source::Checkout => self.snapshots.of_checkout(self.whole()?),
            Source::Index => self.snapshots.of_stored(self.whole()?.to_vec(), Vec::new()),
            Source::Stored { id, .. } => self.snapshots.load(id),
        })
    }

    /// What evidence about this tree is bound to.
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

    /// What turns this tree's snapshot into `later`. The bytes are charged to `meter`.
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
            let (before, after) =
                (old.as_ref().map(&mut content).transpose()?, new.as_ref().map(&mut content).transpose()?);
            Ok(Change { path, is_unlisted: before.is_none(), before, after })
        };
        self.snapshot()?.files.differences(&later.files).into_iter().map(change).collect()
    }

    /// `None` if there is no such file.
    pub fn read(&self, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        self.whole()?.find(path).map(|entry| self.reader().read(entry)).transpose()
    }

    pub(super) fn reader(&self) -> Reader {
        Reader::new(self.folder.clone(), self.snapshots.objects.clone())
    }

    pub fn whole(&self) -> Result<&Listing> {
        once(&self.whole, || match self.source {
            Source::Checkout => listing::checkout(&self.repo, &[]).map(Listing::from),
            Source::Index => listing::index(&self.repo, None).map(Listing::from),
            Source::Stored { .. } => Ok(self.snapshot()?.files.clone()),
        })
    }

    /// The regular files in scope.
    pub fn scoped(&self) -> Result<&Listing> {
        once(&self.scoped, || {
            let Scope { paths, base, staged } = &self.scope;
            let staged = staged.then(|| listing::staged_since(&self.repo, self.base()?)).transpose()?;
            let listed: Listing = match (&self.source, &staged) {
                (Source::Index, Some(staged)) => listing::index(&self.repo, Some(staged))?.into(),
                (_, None) if base.is_some() => self
                    .differences()?
                    .iter()
                    .filter_map(|difference| difference.new.clone())
                    .collect::<Vec<_>>()
                    .into(),
                // Git matches each file against each path, so many paths are slower than none.
                (Source::Checkout, _) if (1..=32).contains(&paths.len()) => {
                    listing::checkout(&self.repo, paths)?.into()
                }
                _ => self.whole()?.clone(),
            };
            if paths.is_empty() && staged.is_none() && listed.iter().all(|entry| entry.stat.is_file()) {
                return Ok(listed);
            }
            let named: BTreeSet<_> = paths.iter().collect();
            let is_named = |path: &RepoPath| {
                named.is_empty()
                    || named.contains(path)
                    || named.contains(&RepoPath::root())
                    || path.folders().any(|folder| named.contains(&folder))
            };
            let is_staged = |path: &RepoPath| staged.as_ref().is_none_or(|staged| staged.contains(path));
            Ok(listed
                .filtered(|entry| entry.stat.is_file() && is_named(&entry.path) && is_staged(&entry.path)))
        })
    }

    /// `None` before the first commit.
    pub fn head(&self) -> Result<Option<&ObjectId>> {
        if let Source::Stored { head, .. } = &self.source {
            return Ok(head.as_ref());
        }
        once(&self.head, || history::head(&self.repo)).map(Option::as_ref)
    }

    /// The commit that changes are measured from.
    pub fn base(&self) -> Result<Option<&ObjectId>> {
        self.scope.base.as_ref().map_or_else(|| self.head(), |base| Ok(Some(base)))
    }

    /// Sorted by path.
    pub fn differences(&self) -> Result<&[Difference]> {
        let differences = once(&self.differences, || {
            let new = self.whole()?;
            let old =
                self.base()?.map(|base| listing::tree_with_submodules(&self.repo, base, &[])).transpose()?;
            let old = Listing::from(old.unwrap_or_default());
            let submodules: Vec<_> =
                old.iter().filter(|entry| entry.stat.is_submodule()).map(|entry| &entry.path).collect();
            let is_stored = matches!(self.source, Source::Stored { .. });
            let suspects = match self.source {
                Source::Checkout if !old.is_empty() => {
                    Some(listing::possibly_edited_since(&self.repo, self.base()?)?)
                }
                _ => None,
            };
            let mut reader = self.reader();
            let mut differences = Vec::new();
            for path in old.iter().chain(new.iter()).map(|entry| &entry.path).collect::<BTreeSet<_>>() {
                let (old, new) = (old.find(path), new.find(path));
                let is_same = match (old, new) {
                    _ if (is_stored && is_in_store(path))
                        || submodules.iter().any(|submodule| path.is_within(submodule)) =>
                    {
                        true
                    }
                    (Some(_), _) if suspects.as_ref().is_some_and(|suspects| !suspects.contains(path)) => {
                        true
                    }
                    (Some(old), Some(new)) => is_same_file(old, new, &mut reader)?,
                    _ => false,
                };
                if !is_same {
                    differences.push(Difference { path: path.clone(), old: old.cloned(), new: new.cloned() });
                }
            }
            Ok(differences)
        });
        differences.map(Vec::as_slice)
    }

    /// The files in scope whose bytes on disk are not the staged ones.
    pub fn unstaged(&self) -> Result<Vec<RepoPath>> {
        let (staged, suspects) = (
            listing::staged_since(&self.repo, self.base()?)?,
            listing::possibly_edited_since(&self.repo, None)?,
        );
        let mut reader = self.reader();
        let mut unstaged = Vec::new();
        for entry in listing::index(&self.repo, Some(&(&staged & &suspects)))? {
            let on_disk =
                reader.stat(&entry.path)?.map(|stat| Entry { path: entry.path.clone(), stat, blob: None });
            if !on_disk.map_or(Ok(false), |on_disk| is_same_file(&entry, &on_disk, &mut reader))? {
                unstaged.push(entry.path);
            }
        }
        Ok(unstaged)
    }

    /// Git is asked about all of `among` at once.
    pub(super) fn attribute(&self, path: &RepoPath, name: &str, among: &Listing) -> Result<Option<String>> {
        let mut known = lock(&self.attributes);
        let is_it = |(asked, files, _): &Attribute| asked == name && files.find(path).is_some();
        if !known.iter().any(is_it) {
            if known.len() >= ATTRIBUTES_KEPT {
                known.clear();
            }
            let mut values = listing::attributes(&self.repo, &[name], among)?;
            // A line in `.gitattributes` is only a claim, and must not excuse a large file that git holds whole.
            let claimed: std::collections::HashSet<_> =
                values.iter().filter(|(_, value)| *value == "lfs").map(|(path, _)| path.clone()).collect();
            if name == "filter" && !claimed.is_empty() {
                let stored = listing::index(&self.repo, Some(&claimed))?;
                stored
                    .iter()
                    .filter(|entry| entry.stat.size > MAX_LFS_POINTER)
                    .for_each(|entry| drop(values.remove(&entry.path)));
            }
            known.push((name.into(), among.clone(), values));
        }
        Ok(known.iter().find(|known| is_it(known)).and_then(|(.., values)| values.get(path).cloned()))
    }
}

/// Whether `other` is `stored`, as it is or as git checks it out with CRLF or from LFS.
fn is_same_file(stored: &Entry, other: &Entry, reader: &mut Reader) -> Result<bool> {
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
