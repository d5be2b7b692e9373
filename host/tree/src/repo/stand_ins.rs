//! Swaps filtered files for their stand-ins on the way into git, and back on the way out.

use std::collections::HashSet;
use std::io::Read;

use super::listing::Entry;
use super::plain_store::{PlainStore, STAND_IN_BYTES};
use super::{Object, ObjectId, RepoPath, Snapshots};
use crate::base::{IoContext, Result, files, lock};

impl Snapshots {
    /// Puts a stand-in in the place of each of `entries` that is in `filtered`, and gives the stand-ins' blobs.
    pub(super) fn swap_in_stand_ins(
        &self,
        entries: &mut [Entry],
        filtered: &HashSet<RepoPath>,
    ) -> Result<Vec<Object>> {
        let mut blobs = Vec::new();
        if filtered.is_empty() {
            return Ok(blobs);
        }
        let store = PlainStore::open_or_create(&self.repo)?;
        for entry in entries.iter_mut().filter(|entry| filtered.contains(&entry.path)) {
            let Some(id) = entry.blob.take() else { continue };
            let blob = self.objects.blob(store.stand_in(&entry.path, &id, entry.stat.size))?;
            let stand_in = (entry.path.clone(), blob.id.clone());
            lock(&self.repo.cache.stood_for).insert(stand_in, Some((id, entry.stat.size)));
            (entry.blob, entry.stat.size) = (Some(blob.id.clone()), STAND_IN_BYTES);
            blobs.push(blob);
        }
        Ok(blobs)
    }

    /// Replaces each stand-in among `entries` with the file that it stands for, and gives those files' paths.
    pub(super) fn resolve_stand_ins(&self, entries: &mut [Entry]) -> Result<HashSet<RepoPath>> {
        let mut resolved = HashSet::new();
        let Some(store) = PlainStore::open(&self.repo) else { return Ok(resolved) };
        for entry in entries.iter_mut().filter(|entry| entry.stat.size == STAND_IN_BYTES) {
            let Some(blob) = &entry.blob else { continue };
            let stand_in = (entry.path.clone(), blob.clone());
            let known = lock(&self.repo.cache.stood_for).get(&stand_in).cloned();
            let file = match known {
                Some(file) => file,
                None => store.stood_for(entry, &self.objects.read(blob)?),
            };
            lock(&self.repo.cache.stood_for).insert(stand_in, file.clone());
            if let Some((id, size)) = file {
                (entry.blob, entry.stat.size) = (Some(id), size);
                resolved.insert(entry.path.clone());
            }
        }
        Ok(resolved)
    }

    /// Those of `entries` whose bytes are in the plain store, and not in git.
    pub(super) fn only_in_plain_store<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
    ) -> Result<Vec<&'a Entry>> {
        let Some(store) = PlainStore::open(&self.repo) else { return Ok(Vec::new()) };
        let names = files::names_in(store.folder())?;
        let is_stored = |id: &ObjectId| names.binary_search_by(|name| name.as_str().cmp(id.as_str())).is_ok();
        let mut found: Vec<_> = entries.filter(|entry| entry.blob.as_ref().is_some_and(is_stored)).collect();
        let missing = self.objects.missing(found.iter().flat_map(|entry| &entry.blob))?;
        found.retain(|entry| entry.blob.as_ref().is_some_and(|id| missing.contains(id)));
        Ok(found)
    }

    /// The blobs that git lacks for a tree with `entries`, because their bytes came from a filtered file: one that
    /// was copied or moved to a path with no filter, or whose filter is gone.
    pub(super) fn blobs_from_plain_store(&self, entries: &[Entry]) -> Result<Vec<Object>> {
        let mut blobs = Vec::new();
        for entry in self.only_in_plain_store(entries.iter())? {
            let store = PlainStore::open(&self.repo);
            let Some(mut file) = store.zip(entry.blob.as_ref()).and_then(|(store, id)| store.file(id)) else {
                continue;
            };
            if entry.stat.size > super::objects::LARGE_FILE_BYTES {
                self.objects.store_large(file)?;
            } else {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes).or_cannot("read", entry.path.as_str())?;
                blobs.push(self.objects.blob(bytes)?);
            }
        }
        Ok(blobs)
    }
}
