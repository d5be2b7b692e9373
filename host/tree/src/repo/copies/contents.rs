//! What a copy has to hold to look like a checkout: its files, and what git is to see as staged there.

use std::collections::{HashMap, HashSet};

use gix_index::State;
use gix_index::entry::{Flags, Mode};

use crate::base::{Digest, Error, ErrorKind, Result};
use crate::repo::add::{Purpose, known_conversions};
use crate::repo::listing::{self, Entry};
use crate::repo::{Listing, ObjectId, Repo, RepoPath, Snapshot, Snapshots, is_in_store};

/// The files of one tree, as a checkout of it would have them.
pub struct Contents {
    pub(super) head: Option<ObjectId>,
    /// Sorted by path. A submodule has an entry for its folder, and one for each of its files.
    pub(super) files: Vec<File>,
    /// The index that children's git gets, without the files' times.
    pub(super) staged: State,
    /// The repositories that [`Origin::Submodule`] counts.
    pub(super) submodules: Vec<Repo>,
}

pub(super) struct File {
    pub path: Box<[u8]>,
    pub mode: Mode,
    pub id: gix_hash::ObjectId,
    pub origin: Origin,
}

/// How a file's bytes follow from its id.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// They are the blob's.
    Snapshot,
    /// They are what git checks out for the blob, with line endings and filters. The bytes with the id `on_disk` do as
    /// well, since git made the blob of them.
    Index { on_disk: Option<gix_hash::ObjectId> },
    /// They are those of a blob in the submodule with this number.
    Submodule(usize),
}

impl Contents {
    /// Only `files`, for a child that gets no git.
    pub fn of_files(repo: &Repo, files: &[Entry]) -> Result<Self> {
        let mut contents = Self::empty(None, State::new(repo.hash_kind()?));
        contents.add(files, Origin::Snapshot);
        Ok(contents.sorted())
    }

    /// What `git commit` would commit on top of `head`. It starts no git process unless there are submodules.
    pub fn of_index(repo: &Repo, head: Option<&ObjectId>) -> Result<Self> {
        let mut staged = repo.read_index()?;
        staged.remove_entries(|_, _, entry| entry.flags.contains(Flags::INTENT_TO_ADD));
        let mut files = Vec::with_capacity(staged.entries().len());
        let mut pointers = Vec::new();
        let conversions = known_conversions(repo);
        for entry in staged.entries() {
            let path: &[u8] = entry.path(&staged);
            let is_left_out = || {
                let on_disk = RepoPath::from_bytes(path).map(|path| repo.root.join(path.to_path()));
                entry.mode.is_sparse() || on_disk.is_none_or(|path| path.symlink_metadata().is_err())
            };
            if entry.flags.contains(Flags::SKIP_WORKTREE) && is_left_out() {
                continue;
            }
            if entry.mode.is_submodule() {
                pointers.extend(RepoPath::from_bytes(path).zip(Some(ObjectId::of_gix(entry.id))));
            }
            let known = str::from_utf8(path).ok().and_then(|it| conversions.get(it));
            let known = known.filter(|(_, stored)| stored.to_gix() == entry.id);
            let origin = Origin::Index { on_disk: known.map(|(exact, _)| exact.to_gix()) };
            files.push(File { path: path.into(), mode: entry.mode, id: entry.id, origin });
        }
        let mut contents = Self { files, ..Self::empty(head, staged) };
        for (path, commit) in pointers {
            contents.add_submodule(repo, &path, &commit);
        }
        Ok(contents.sorted())
    }

    /// The files of `snapshot`, and `.flow/` as `head` has it. All that differs from `head` counts as staged.
    pub fn of_snapshot(snapshots: &Snapshots, head: Option<&ObjectId>, snapshot: &Snapshot) -> Result<Self> {
        let repo = &snapshots.repo;
        let committed = head.map(|head| listing::tree_with_some_sizes(repo, head, &HashSet::new()));
        let committed = Listing::from(committed.transpose()?.unwrap_or_default());
        let left_out = listing::outside_sparse_checkout(repo)?;
        let pointers: Vec<_> = committed.iter().filter(|entry| entry.stat.is_submodule()).collect();
        let own = || {
            let is_in_submodule = |entry: &Entry| pointers.iter().any(|it| entry.path.is_within(&it.path));
            snapshot.files.iter().filter(move |entry| !is_in_submodule(entry))
        };
        let is_changed =
            |entry: &&Entry| committed.find(&entry.path).is_none_or(|old| old.blob != entry.blob);
        let changed = own().filter(is_changed).cloned().collect();
        let added = match snapshots.as_git_would_add(changed, &snapshot.files, &committed, Purpose::Record) {
            Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
            // A file that git refuses can still be checked. It is then staged with its exact bytes.
            other => other.unwrap_or_default(),
        };
        let added: HashMap<_, _> = added.iter().map(|entry| (&entry.path, entry)).collect();
        let is_beside_snapshot = |entry: &&Entry| {
            entry.stat.is_submodule()
                || is_in_store(&entry.path)
                || (left_out.contains(&entry.path) && snapshot.files.find(&entry.path).is_none())
        };
        let beside: Vec<_> = committed.iter().filter(is_beside_snapshot).collect();

        let mut staged = State::new(repo.hash_kind()?);
        for entry in own().map(|entry| *added.get(&entry.path).unwrap_or(&entry)).chain(beside.clone()) {
            let Some(File { path, mode, id, .. }) = File::of(entry, Origin::Snapshot) else { continue };
            staged.dangerously_push_entry(Default::default(), id, Flags::empty(), mode, (&*path).into());
        }
        staged.sort_entries();
        let mut contents = Self::empty(head, staged);
        contents.add(snapshot.files.iter(), Origin::Snapshot);
        contents.add(beside.into_iter().filter(|entry| !left_out.contains(&entry.path)), Origin::Snapshot);
        Ok(contents.sorted())
    }

    /// A digest of the staged files and submodules that `counts` picks, by their paths and whether
    /// they are submodules. It is the same however the tree was reached.
    pub fn digest(&self, counts: impl Fn(&str, bool) -> bool) -> Digest {
        let mut listed = Vec::new();
        for entry in self.staged.entries() {
            let path = entry.path(&self.staged);
            if counts(&String::from_utf8_lossy(path), entry.mode.is_submodule()) {
                listed.extend_from_slice(path);
                listed.push(0);
                listed.extend_from_slice(entry.id.as_bytes());
            }
        }
        Digest::of(listed)
    }

    /// A digest of all that is staged outside `.flow/`.
    pub fn whole_digest(&self) -> Digest {
        self.digest(|path, _| !path.starts_with(".flow/"))
    }

    /// Whether what is staged outside `.flow/` is just what `commit` has.
    pub fn is_as_committed(&self, repo: &Repo, commit: &ObjectId) -> Result<bool> {
        let mut committed = listing::tree_with_some_sizes(repo, commit, &HashSet::new())?;
        committed.retain(|entry| !is_in_store(&entry.path));
        let is_staged = |entry: &Entry| {
            let staged = self.staged.entry_by_path((&*entry.path.to_bytes()).into());
            staged.is_some_and(|it| {
                it.mode.bits() == entry.stat.mode
                    && entry.blob.as_ref().is_some_and(|id| id.to_gix() == it.id)
            })
        };
        let staged = self.staged.entries().iter().filter(|it| !it.path(&self.staged).starts_with(b".flow/"));
        Ok(staged.count() == committed.len() && committed.iter().all(is_staged))
    }

    /// The files in `.flow/`, without their sizes.
    pub(in crate::repo) fn store_files(&self) -> Vec<Entry> {
        let entry = |file: &File| {
            let stat = crate::repo::Stat { mode: file.mode.bits(), size: 0, stamp: Default::default() };
            Some(Entry::stored(file.repo_path()?, stat, ObjectId::of_gix(file.id)))
        };
        let files = self.under(&RepoPath::root().join(".flow")).iter();
        files.filter(|file| !file.mode.is_submodule()).filter_map(entry).collect()
    }

    pub(super) fn position(&self, path: &[u8]) -> Option<usize> {
        self.files.binary_search_by(|file| (*file.path).cmp(path)).ok()
    }

    /// Whether there is a file or a link at `path`.
    pub(super) fn has_file(&self, path: &RepoPath) -> bool {
        self.position(&path.to_bytes()).is_some_and(|at| !self.files[at].mode.is_submodule())
    }

    pub(super) fn has_folder(&self, path: &RepoPath) -> bool {
        let is_submodule = |at: usize| self.files[at].mode.is_submodule();
        !self.under(path).is_empty() || self.position(&path.to_bytes()).is_some_and(is_submodule)
    }

    /// The files in `folder`, at any depth.
    pub(super) fn under(&self, folder: &RepoPath) -> &[File] {
        let prefix = [&*folder.to_bytes(), b"/"].concat();
        let rest = &self.files[self.files.partition_point(|file| *file.path < *prefix)..];
        &rest[..rest.partition_point(|file| file.path.starts_with(&prefix))]
    }

    fn empty(head: Option<&ObjectId>, staged: State) -> Self {
        Self { head: head.cloned(), files: Vec::new(), staged, submodules: Vec::new() }
    }

    fn add<'a>(&mut self, entries: impl IntoIterator<Item = &'a Entry>, origin: Origin) {
        self.files.extend(entries.into_iter().filter_map(|entry| File::of(entry, origin)));
    }

    /// Adds the files of the submodule at `path`, if the user's checkout has `commit`. It fetches nothing.
    fn add_submodule(&mut self, outer: &Repo, path: &RepoPath, commit: &ObjectId) {
        let Some(source) = outer.submodule(path) else { return };
        let Ok(inner) = listing::tree_with_some_sizes(&source, commit, &HashSet::new()) else { return };
        let from_root = |entry: Entry| Entry { path: path.join(entry.path.as_str()), ..entry };
        let entries: Vec<_> = inner.into_iter().map(from_root).collect();
        self.add(&entries, Origin::Submodule(self.submodules.len()));
        self.submodules.push(source);
        for nested in entries.iter().filter(|entry| entry.stat.is_submodule()) {
            if let Some(commit) = &nested.blob {
                self.add_submodule(outer, &nested.path, commit);
            }
        }
    }

    fn sorted(mut self) -> Self {
        self.files.sort_by(|one, other| one.path.cmp(&other.path));
        self.files.dedup_by(|one, other| one.path == other.path);
        self
    }
}

impl File {
    fn of(entry: &Entry, origin: Origin) -> Option<Self> {
        let (mode, id) = (Mode::from_bits_truncate(entry.stat.mode), entry.blob.as_ref()?.to_gix());
        Some(Self { path: entry.path.to_bytes().into(), mode, id, origin })
    }

    /// `None` for a path that can't be written safely, such as one inside `.git`.
    pub fn repo_path(&self) -> Option<RepoPath> {
        RepoPath::from_bytes(&self.path)
    }
}

/// The bytes of an index file with the entries of `state`.
pub(super) fn index_file(state: State, with_checksum: bool) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let options = gix_index::write::Options {
        extensions: gix_index::write::Extensions::None,
        skip_hash: !with_checksum,
    };
    gix_index::File::from_state(state, "")
        .write_to(&mut bytes, options)
        .map_err(|error| Error::failed(format!("cannot write a git index: {error}")))?;
    Ok(bytes)
}
