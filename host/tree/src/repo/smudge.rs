//! What a checkout makes of the stored form of a filtered file: git-crypt's plain text, or the file behind an LFS pointer.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::filters::{self, Commands, LFS};
use super::listing::Entry;
use super::plain_store::PlainStore;
use super::{ObjectId, Snapshot, Snapshots, attribute_values};
use crate::base::{Digest, IoContext, Result, interrupt};

pub(crate) const MAX_LFS_POINTER: u64 = 1024;

/// Where stored files come from, which is also where their own attributes are.
#[derive(Clone, Copy)]
pub enum StoredIn<'a> {
    Index,
    /// All files of a commit or a git tree.
    Tree(&'a [Entry]),
}

/// A file that is to be checked out.
struct Wanted<'a> {
    entry: &'a mut Entry,
    /// A digest of all that decides the result.
    input: Digest,
}

impl Snapshots {
    /// A snapshot of a commit or a git tree, with filtered files as a checkout has them.
    pub fn of_tree(&self, id: &ObjectId) -> Result<Snapshot> {
        let stored = super::listing::tree(&self.repo, id, &[])?;
        self.of_stored(self.checked_out(stored.clone(), StoredIn::Tree(&stored))?, Vec::new())
    }

    /// `entries`, with each filtered file as a checkout has it. A filter runs only where the user's checkout names the
    /// same one for the file. Nothing is downloaded: a file that LFS lacks stays a pointer, and a file that its
    /// filter refuses stays as it is stored.
    pub fn checked_out(&self, entries: Vec<Entry>, source: StoredIn<'_>) -> Result<Vec<Entry>> {
        self.smudge(entries, source, |_| true)
    }

    /// As [`Self::checked_out`], for showing a change. As in git's own diffs, a file in LFS stays a pointer.
    pub(crate) fn for_diff(&self, entries: Vec<Entry>, source: StoredIn<'_>) -> Result<Vec<Entry>> {
        self.smudge(entries, source, |filter| filter != LFS)
    }

    fn smudge(
        &self,
        mut entries: Vec<Entry>,
        source: StoredIn<'_>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Entry>> {
        let resolved = self.resolve_stand_ins(&mut entries)?;
        let mut names = filters::named(&self.repo, &entries)?;
        names.retain(|path, filter| is_wanted(filter) && !resolved.contains(path));
        if names.is_empty() {
            return Ok(entries);
        }
        let commands = Commands::read(&self.repo)?;
        names.retain(|_, filter| commands.smudge(filter).is_some());
        if names.is_empty() {
            return Ok(entries);
        }
        let named: Vec<_> = entries.iter().filter(|entry| names.contains_key(&entry.path)).cloned().collect();
        let own = match source {
            StoredIn::Index => attribute_values::in_index(&self.repo, &named)?,
            StoredIn::Tree(tree) => attribute_values::in_stored(&self.repo, tree, &named)?,
        };
        let store = PlainStore::open_or_create(&self.repo)?;
        let (mut in_lfs, mut others) = (Vec::new(), Vec::new());
        for entry in &mut entries {
            let (Some(filter), Some(attributes)) = (names.get(&entry.path), own.get(&entry.path)) else {
                continue;
            };
            if !attributes.iter().any(|(name, value)| name == "filter" && value == filter) {
                continue;
            }
            let input = Digest::of_json(&(&entry.path, &entry.blob, commands.smudge(filter), attributes));
            match store.recall(input) {
                Some((id, size)) => (entry.blob, entry.stat.size) = (Some(id), size),
                None if filter == LFS => in_lfs.push(Wanted { entry, input }),
                None => others.push(Wanted { entry, input }),
            }
        }
        self.take_from_lfs(store, in_lfs)?;
        self.run_filters(store, others)?;
        Ok(entries)
    }

    fn take_from_lfs(&self, store: &PlainStore, mut files: Vec<Wanted<'_>>) -> Result<()> {
        files.retain(|file| file.entry.stat.size <= MAX_LFS_POINTER);
        if files.is_empty() {
            return Ok(());
        }
        let downloaded = filters::lfs_objects(&self.repo)?;
        for file in files {
            let pointer = file.entry.blob.as_ref().map(|blob| self.objects.read(blob)).transpose()?;
            if let Some(name) = lfs_object_name(&pointer.unwrap_or_default()) {
                self.take(store, file, &downloaded.join(name))?;
            }
        }
        Ok(())
    }

    fn run_filters(&self, store: &PlainStore, files: Vec<Wanted<'_>>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let (_index, repo) = attribute_values::index_of(&self.repo, files.iter().map(|file| &*file.entry))?;
        let target = tempfile::tempdir_in(store.folder()).or_cannot("write to", store.folder())?;
        let check_out =
            || repo.git("checkout-index").args(["--force", "--prefix"]).args([target.path().join("")]);
        let is_complete = check_out().args(["--all"]).bytes().is_ok();
        for file in files {
            interrupt::check()?;
            // Git stops at the first file that a filter refuses, so then each file gets a call of its own.
            if is_complete || check_out().within(std::slice::from_ref(&file.entry.path)).bytes().is_ok() {
                let path = target.path().join(file.entry.path.to_path());
                self.take(store, file, &path)?;
            }
        }
        Ok(())
    }

    /// Gives `wanted` the bytes of the file at `path`, if there is one that a snapshot can hold.
    fn take(&self, store: &PlainStore, wanted: Wanted<'_>, path: &Path) -> Result<()> {
        let Ok(file) = File::open(path) else { return Ok(()) };
        let size = file.metadata().or_cannot("read", path)?.len();
        if size > super::snapshot::MAX_FILE_BYTES {
            return Ok(());
        }
        let id = store.put(&self.objects, &wanted.entry.path, file)?;
        store.note(wanted.input, &id)?;
        (wanted.entry.blob, wanted.entry.stat.size) = (Some(id), size);
        Ok(())
    }
}

/// Where, among LFS's objects, the file for `pointer` is. `None` for what is no pointer, and for a pointer with an
/// extension, whose object is not the file itself.
fn lfs_object_name(pointer: &[u8]) -> Option<PathBuf> {
    let mut lines = str::from_utf8(pointer).ok()?.strip_prefix("version https://git-lfs")?.lines().skip(1);
    let hash = Digest::try_from(lines.next()?.strip_prefix("oid ")?.to_owned()).ok()?.hex();
    Some([&hash[..2], &hash[2..4], &hash].iter().collect())
}
