//! The files that a run works on. Each list is made when first needed, so a stage that reads nothing
//! starts no git process.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Listing, Reader};
use crate::base::{Error, Result, lock};
use crate::repo::listing::{self, Entry};
use crate::repo::{Folder, ObjectId, Objects, Repo, RepoPath, history};

/// Attribute names come from stages, so the cache of their values has to be bounded.
const ATTRIBUTES_KEPT: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Checkout,
    Index,
}

/// Narrows the files that stages are asked to look at. It doesn't change what they may read.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Only these files and folders. None means all.
    pub paths: Vec<RepoPath>,
    /// Only files that differ from this commit.
    pub base: Option<ObjectId>,
    /// Only files that are staged.
    pub staged: bool,
}

/// A file that differs from the base commit.
pub struct Difference {
    pub path: RepoPath,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

type Lazy<T> = OnceLock<Result<T>>;

pub struct Tree {
    pub repo: Repo,
    pub source: Source,
    pub scope: Scope,
    /// The time that a stage sees on the files that it writes, in nanoseconds since 1970.
    pub made_ns: i64,
    folder: Folder,
    objects: Arc<Objects>,
    whole: Lazy<Listing>,
    scoped: Lazy<Listing>,
    head: Lazy<Option<ObjectId>>,
    differences: Lazy<Vec<Difference>>,
    attributes: Mutex<HashMap<String, HashMap<RepoPath, String>>>,
}

fn once<T>(cell: &Lazy<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(Error::clone)
}

impl Tree {
    pub fn new(repo: &Repo, source: Source, scope: Scope) -> Result<Arc<Self>> {
        let (folder, objects) = (Folder::open(&repo.root)?, Arc::new(Objects::new(repo)));
        let (whole, scoped, head, differences, attributes) = Default::default();
        let (repo, made_ns) = (repo.clone(), crate::base::now_ns());
        Ok(Arc::new(Self {
            repo,
            source,
            scope,
            made_ns,
            folder,
            objects,
            whole,
            scoped,
            head,
            differences,
            attributes,
        }))
    }

    /// The same tree, to be listed afresh.
    pub fn again(&self) -> Result<Arc<Self>> {
        Self::new(&self.repo, self.source.clone(), self.scope.clone())
    }

    pub(super) fn reader(&self) -> Reader {
        Reader::new(self.folder.clone(), self.objects.clone())
    }

    pub fn whole(&self) -> Result<&Listing> {
        once(&self.whole, || {
            Ok(Listing::from(match self.source {
                Source::Checkout => listing::checkout(&self.repo, &[])?,
                Source::Index => listing::index(&self.repo, None)?,
            }))
        })
    }

    /// The regular files in scope.
    pub fn scoped(&self) -> Result<&Listing> {
        once(&self.scoped, || {
            let Scope { paths, base, staged } = &self.scope;
            let staged = staged.then(|| listing::staged_since(&self.repo, self.base()?)).transpose()?;
            let listed = match (&self.source, &staged) {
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
        once(&self.head, || history::head(&self.repo)).map(Option::as_ref)
    }

    /// The commit that changes are measured from.
    pub fn base(&self) -> Result<Option<&ObjectId>> {
        self.scope.base.as_ref().map_or_else(|| self.head(), |base| Ok(Some(base)))
    }

    /// Sorted by path.
    pub(super) fn differences(&self) -> Result<&[Difference]> {
        let differences = once(&self.differences, || {
            let new = self.whole()?;
            let old = self.base()?.map(|base| listing::tree(&self.repo, base, &[])).transpose()?;
            let old = Listing::from(old.unwrap_or_default());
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

    pub(super) fn attribute(&self, path: &RepoPath, name: &str, in_scope: bool) -> Result<Option<String>> {
        let key = format!("{in_scope} {name}");
        let mut known = lock(&self.attributes);
        if !known.contains_key(&key) {
            if known.len() >= ATTRIBUTES_KEPT {
                known.clear();
            }
            let entries = if in_scope { self.scoped()? } else { self.whole()? };
            known.insert(key.clone(), listing::attribute(&self.repo, name, entries)?);
        }
        Ok(known[&key].get(path).cloned())
    }
}

fn is_same_file(stored: &Entry, other: &Entry, reader: &mut Reader) -> Result<bool> {
    let shape = |entry: &Entry| (entry.stat.size, entry.stat.is_file(), entry.stat.is_executable());
    Ok(shape(stored) == shape(other)
        && if other.blob.is_some() {
            stored.blob == other.blob
        } else {
            reader.read(stored)? == reader.read(other)?
        })
}
