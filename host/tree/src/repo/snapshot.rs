//! A tree's exact bytes, kept as a git tree. Its id is what evidence is bound to.
//!
//! We hash the files ourselves. Git's own way trusts the index's flags and times, and runs filters,
//! and each of those can hide an edit. The bytes of a file with a filter stay out of git: see `plain_store.rs`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use gix_object::tree::{self, EntryKind};
use rayon::prelude::*;

use super::listing::{self, Entry};
use super::objects::LARGE_FILE_BYTES;
use super::plain_store::PlainStore;
use super::stamps::Stamps;
use super::{Folder, Listing, Object, ObjectId, Objects, Repo, RepoPath, Stamp, Stat, filters};
use crate::base::{Error, IoContext, Result, files};

pub(super) const MAX_FILE_BYTES: u64 = bytesize::GIB;
const HASH_BATCH: usize = 64;

/// Tracked and untracked files, a submodule's among them. Not ignored files, and not `.flow/`.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub id: ObjectId,
    pub files: Listing,
}

/// Makes and loads one repository's snapshots.
pub struct Snapshots {
    pub repo: Repo,
    pub objects: Arc<Objects>,
}

/// A listed file, as it is found when it is opened.
enum Content {
    Small(Object),
    Large(std::fs::File),
    Vanished,
}

pub fn is_in_store(path: &RepoPath) -> bool {
    path.as_str().split('/').next() == Some(".flow")
}

impl Entry {
    /// An entry for a file that is in git, with the mode that git would give the file.
    pub fn stored(path: RepoPath, stat: Stat, blob: ObjectId) -> Self {
        let mode = match stat {
            _ if stat.is_executable() => 0o100_755,
            _ if stat.is_file() => 0o100_644,
            _ => stat.mode & 0o170_000,
        };
        Self { path, stat: Stat { mode, size: stat.size, stamp: Stamp::default() }, blob: Some(blob) }
    }
}

impl Snapshots {
    pub fn new(repo: &Repo) -> Arc<Self> {
        Arc::new(Self { repo: repo.clone(), objects: Arc::new(Objects::new(repo)) })
    }

    pub fn load(&self, id: &ObjectId) -> Result<Snapshot> {
        let files = self
            .repo
            .cache
            .listing(id)
            .map_or_else(|| listing::tree(&self.repo, id, &[]).map(Listing::from), Ok)?;
        if PlainStore::open(&self.repo).is_none() {
            return Ok(Snapshot { id: id.clone(), files });
        }
        let mut files = files.to_vec();
        self.resolve_stand_ins(&mut files)?;
        Ok(Snapshot { id: id.clone(), files: files.into() })
    }

    /// A snapshot of the user's checkout, whose listing is `on_disk`.
    pub fn of_checkout(&self, on_disk: &[Entry]) -> Result<Snapshot> {
        let mut entries = on_disk.to_vec();
        for submodule in listing::submodules(&self.repo)? {
            entries.extend(
                listing::foreign(
                    &self.repo,
                    &self.repo.root,
                    &submodule,
                    &[],
                    std::time::Duration::from_secs(600),
                )?
                .files,
            );
        }
        let stamps = Stamps::read(&self.repo.git_dir.join("stagekeep/stamps"));
        self.of_disk(&self.repo.root, entries, stamps, &[])
    }

    /// Hashes those of `entries` that `stamps` doesn't know to be unchanged. A file that has vanished is left out.
    /// If `root` holds only a part of a tree, `rest` is the other files, whose attributes apply here too.
    pub(super) fn of_disk(
        &self,
        root: &Path,
        mut entries: Vec<Entry>,
        stamps: Stamps,
        rest: &[Entry],
    ) -> Result<Snapshot> {
        entries.retain(|entry| !is_in_store(&entry.path));
        let folder = Folder::open(root)?;
        let hash_batch = |batch: &[Entry]| {
            let mut folder = folder.clone();
            let mut hashed = Vec::new();
            for entry in batch {
                let id = match stamps.id_of(entry) {
                    Some(id) => Some(id),
                    None => self.hash(&mut folder, entry)?,
                };
                hashed.extend(id.map(|id| (entry.clone(), id)));
            }
            Ok(hashed)
        };
        let mut hashed: Vec<(Entry, ObjectId)> = match entries.len() {
            0..=HASH_BATCH => hash_batch(&entries)?,
            _ => entries.par_chunks(HASH_BATCH).map(hash_batch).collect::<Result<Vec<_>>>()?.concat(),
        };

        let mut rules = self.stored_rules(rest, &[])?;
        for Entry { path, .. } in entries.iter().filter(|entry| filters::is_attribute_file(entry)) {
            rules.insert(path.clone(), filters::rules_on_disk(root, path));
        }
        let filtered = filters::in_snapshot(&self.repo, &entries, &rules)?;
        loop {
            let stored =
                hashed.iter().map(|(entry, id)| Entry::stored(entry.path.clone(), entry.stat, id.clone()));
            let (in_git, trees) = self.assemble_with_stand_ins(stored.collect(), &filtered)?;
            let vanished = self.store_missing(folder.clone(), &hashed, &filtered, trees)?;
            if vanished.is_empty() {
                stamps.update(&hashed)?;
                if let Some(store) = PlainStore::open(&self.repo) {
                    store.prune(&self.repo)?;
                }
                return self.remember(&in_git);
            }
            hashed.retain(|(entry, _)| !vanished.contains(&entry.path));
        }
    }

    /// The blob id of a file on disk. `None` if the file has vanished.
    fn hash(&self, folder: &mut Folder, entry: &Entry) -> Result<Option<ObjectId>> {
        Ok(match self.open(folder, entry)? {
            Content::Small(blob) => Some(blob.id),
            Content::Large(file) => Some(self.objects.id_of_file(&file, &entry.path)?),
            Content::Vanished => None,
        })
    }

    fn open(&self, folder: &mut Folder, entry: &Entry) -> Result<Content> {
        let name = entry.path.as_str();
        files::check_size(name, entry.stat.size, MAX_FILE_BYTES).map_err(|error| {
            error.hint("commands and agents get a copy of the tree, so have git ignore it")
        })?;
        if entry.stat.size > LARGE_FILE_BYTES {
            let file = files::if_present(folder.open_file(&entry.path)).or_cannot("read", name)?;
            return Ok(file.map_or(Content::Vanished, Content::Large));
        }
        let bytes =
            if entry.stat.is_link() { folder.read_link(&entry.path) } else { folder.read(&entry.path) };
        match files::if_present(bytes).or_cannot("read", name)? {
            Some(bytes) => self.objects.blob(bytes).map(Content::Small),
            None => Ok(Content::Vanished),
        }
    }

    /// Stores the files and trees that git lacks. If any files have vanished, stores no tree and gives the paths of
    /// those files.
    fn store_missing(
        &self,
        mut folder: Folder,
        hashed: &[(Entry, ObjectId)],
        filtered: &HashSet<RepoPath>,
        mut trees: Vec<Object>,
    ) -> Result<HashSet<RepoPath>> {
        let ids = hashed.iter().map(|(_, id)| id).chain(trees.iter().map(|tree| &tree.id));
        let mut missing = self.objects.missing(ids)?;
        trees.retain(|tree| missing.contains(&tree.id));
        let mut vanished = HashSet::new();
        let mut batch = self.objects.batch();
        for (entry, id) in hashed {
            let plain_store = PlainStore::open(&self.repo).filter(|_| filtered.contains(&entry.path));
            if !missing.contains(id) || plain_store.is_some_and(|store| store.size(id).is_some()) {
                continue;
            }
            let stored = match (self.open(&mut folder, entry)?, plain_store) {
                (Content::Small(blob), Some(store)) => store.put(&self.objects, &entry.path, &*blob.bytes)?,
                (Content::Large(file), Some(store)) => store.put(&self.objects, &entry.path, file)?,
                (Content::Small(blob), None) => batch.add(blob)?,
                (Content::Large(file), None) => self.objects.store_large(file)?,
                (Content::Vanished, _) => {
                    vanished.insert(entry.path.clone());
                    continue;
                }
            };
            if stored != *id {
                let message = format!("`{}` changed while it was being read", entry.path);
                return Err(Error::failed(message).hint("try again"));
            }
            if plain_store.is_none() {
                missing.remove(id);
            }
        }
        if vanished.is_empty() {
            for tree in trees {
                batch.add(tree)?;
            }
        }
        batch.flush()?;
        Ok(vanished)
    }

    /// A snapshot of `entries`, whose bytes are either stored already or among `blobs`.
    pub fn of_stored(&self, mut entries: Vec<Entry>, blobs: Vec<Object>) -> Result<Snapshot> {
        entries.retain(|entry| !is_in_store(&entry.path));
        let filtered = filters::in_snapshot(&self.repo, &entries, &self.stored_rules(&entries, &blobs)?)?;
        self.remember(&self.write_tree(entries, blobs, &filtered)?)
    }

    /// The attribute files among `entries`. Git is asked only for those that neither the checkout nor `blobs` has.
    fn stored_rules(&self, entries: &[Entry], blobs: &[Object]) -> Result<filters::Rules> {
        let mut rules = filters::Rules::new();
        for entry in entries.iter().filter(|entry| filters::is_attribute_file(entry)) {
            let Some(id) = &entry.blob else { continue };
            let in_checkout = self.objects.blob(filters::rules_on_disk(&self.repo.root, &entry.path))?;
            let bytes = match blobs.iter().chain([&in_checkout]).find(|blob| blob.id == *id) {
                Some(blob) => blob.bytes.to_vec(),
                None => self.objects.read(id)?,
            };
            rules.insert(entry.path.clone(), bytes);
        }
        Ok(rules)
    }

    /// Stores a git tree of `entries`, with stand-ins for the `filtered` files, and gives it as git holds it.
    pub(super) fn write_tree(
        &self,
        entries: Vec<Entry>,
        mut objects: Vec<Object>,
        filtered: &HashSet<RepoPath>,
    ) -> Result<Snapshot> {
        let plain = entries.iter().filter(|entry| filtered.contains(&entry.path));
        let plain: HashMap<_, _> = plain.filter_map(|it| Some((it.blob.clone()?, it.path.clone()))).collect();
        for blob in objects.extract_if(.., |blob| plain.contains_key(&blob.id)) {
            PlainStore::open_or_create(&self.repo)?.put(&self.objects, &plain[&blob.id], &*blob.bytes)?;
        }
        let (in_git, trees) = self.assemble_with_stand_ins(entries, filtered)?;
        objects.extend(self.blobs_from_plain_store(&in_git.files)?);
        objects.extend(trees);
        self.store_objects(objects)?;
        Ok(in_git)
    }

    pub(super) fn store_objects(&self, objects: Vec<Object>) -> Result<()> {
        let missing = self.objects.missing(objects.iter().map(|object| &object.id))?;
        let mut batch = self.objects.batch();
        for object in objects.into_iter().filter(|object| missing.contains(&object.id)) {
            batch.add(object)?;
        }
        batch.flush()
    }

    /// Applies `edits` to `files`: each gives a path new bytes and a mode, or removes the path. Gives the new list
    /// and the new blobs.
    pub fn edited<'a>(
        &self,
        files: &[Entry],
        edits: impl IntoIterator<Item = (&'a RepoPath, Option<(&'a [u8], u32)>)>,
    ) -> Result<(Vec<Entry>, Vec<Object>)> {
        let mut files: BTreeMap<_, _> =
            files.iter().map(|entry| (entry.path.clone(), entry.clone())).collect();
        let mut blobs = Vec::new();
        for (path, content) in edits {
            files.remove(path);
            if let Some((bytes, mode)) = content {
                let blob = self.objects.blob(bytes.to_vec())?;
                let stat = Stat { mode, size: bytes.len() as u64, stamp: Stamp::default() };
                files.insert(path.clone(), Entry::stored(path.clone(), stat, blob.id.clone()));
                blobs.push(blob);
            }
        }
        Ok((files.into_values().collect(), blobs))
    }

    /// The tree that git is to hold for `entries`, and its new objects: trees, and a stand-in for each `filtered` file.
    fn assemble_with_stand_ins(
        &self,
        mut entries: Vec<Entry>,
        filtered: &HashSet<RepoPath>,
    ) -> Result<(Snapshot, Vec<Object>)> {
        let stand_ins = self.swap_in_stand_ins(&mut entries, filtered)?;
        let (in_git, mut objects) = self.assemble(entries)?;
        objects.splice(..0, stand_ins);
        Ok((in_git, objects))
    }

    fn assemble(&self, mut entries: Vec<Entry>) -> Result<(Snapshot, Vec<Object>)> {
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        let mut paths: Vec<_> = entries.iter().map(|entry| (entry.path.to_bytes(), entry)).collect();
        paths.sort_by(|a, b| a.0.cmp(&b.0));
        let mut trees = Vec::new();
        let id = self.tree_of(&paths, 0, &mut trees)?;
        Ok((Snapshot { id, files: entries.into() }, trees))
    }

    /// Makes the tree of the folder whose path is the first `skip` bytes of each of `paths`, and adds it and the
    /// trees below it to `trees`. `paths` are sorted, which is also git's order: git sorts as if each folder's name
    /// ended in a slash.
    fn tree_of(
        &self,
        mut paths: &[(std::borrow::Cow<'_, [u8]>, &Entry)],
        skip: usize,
        trees: &mut Vec<Object>,
    ) -> Result<ObjectId> {
        let mut entries = Vec::new();
        while let Some((path, entry)) = paths.first() {
            let rest = &path[skip..];
            if let Some(slash) = memchr::memchr(b'/', rest) {
                let count = paths.partition_point(|(other, _)| other[skip..].starts_with(&rest[..=slash]));
                let oid = self.tree_of(&paths[..count], skip + slash + 1, trees)?.to_gix();
                entries.push(tree::Entry {
                    mode: EntryKind::Tree.into(),
                    filename: rest[..slash].into(),
                    oid,
                });
                paths = &paths[count..];
            } else {
                let mode = entry.stat.mode.try_into().map_err(|mode| {
                    Error::failed(format!("git can't hold `{}`, whose mode is {mode:o}", entry.path))
                })?;
                let oid = entry.blob.as_ref().expect("snapshots hold stored files").to_gix();
                entries.push(tree::Entry { mode, filename: rest.into(), oid });
                paths = &paths[1..];
            }
        }
        let tree = self.objects.tree(entries)?;
        let id = tree.id.clone();
        trees.push(tree);
        Ok(id)
    }

    /// Keeps the listing of a tree that has just been stored, and gives the snapshot that the tree stands for.
    fn remember(&self, in_git: &Snapshot) -> Result<Snapshot> {
        self.repo.cache.keep(&in_git.id, &in_git.files);
        self.load(&in_git.id)
    }
}
