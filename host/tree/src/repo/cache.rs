//! Answers from git that this process keeps. Objects never change, so none of the answers can go stale.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{BufRead, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::last_seen::LastSeen;
use super::plain_store::PlainStore;
use super::{Listing, ObjectId, Repo, RepoPath};
use crate::base::lock;
use crate::process::Conversation;

/// A run goes back and forth between its base, its head and their snapshots.
const LISTINGS_KEPT: usize = 8;

/// For a blob at a path, the id and size of the file that it stands in for. `None` if the blob is no stand-in.
type StoodFor = HashMap<(RepoPath, ObjectId), Option<(ObjectId, u64)>>;

#[derive(Default)]
pub(super) struct Cache {
    /// The listings of commits and trees, with their submodules. The most recently used comes first.
    listings: Mutex<VecDeque<(ObjectId, Listing)>>,
    pub hash_kind: OnceLock<gix_hash::Kind>,
    /// The objects that the repository is known to have.
    pub present: Mutex<HashSet<ObjectId>>,
    pub fork_points: Mutex<HashMap<[ObjectId; 2], Option<ObjectId>>>,
    pub plain_store: OnceLock<PlainStore>,
    pub stood_for: Mutex<StoodFor>,
    /// By a worktree's root. Files do change, so each is checked before it is used.
    pub last_seen: Mutex<HashMap<PathBuf, Arc<LastSeen>>>,
    /// One `git cat-file` that resolves every name. Refs do change, so its answers are not kept.
    resolver: Mutex<Option<Conversation>>,
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Cache")
    }
}

impl Cache {
    pub fn listing(&self, id: &ObjectId) -> Option<Listing> {
        let mut listings = lock(&self.listings);
        let at = listings.iter().position(|(known, _)| known == id)?;
        let found = listings.remove(at)?;
        Some(listings.push_front_mut(found).1.clone())
    }

    /// Keeps the listing of `id`, which must be in the repository already.
    pub fn keep(&self, id: &ObjectId, files: &Listing) {
        let mut listings = lock(&self.listings);
        listings.retain(|(known, _)| known != id);
        listings.push_front((id.clone(), files.clone()));
        listings.truncate(LISTINGS_KEPT);
    }
}

impl Repo {
    /// The object that `name` stands for now. `name` has no white space. The outer `None` means that git didn't
    /// answer.
    pub(super) fn resolve(&self, name: &str) -> Option<Option<ObjectId>> {
        let mut slot = lock(&self.cache.resolver);
        let mut git = slot
            .take()
            .or_else(|| self.git("cat-file").args(["--batch-check=%(objectname)"]).converse().ok())?;
        let mut answer = String::new();
        git.requests
            .write_all(format!("{name}\n").as_bytes())
            .and_then(|()| git.answers.read_line(&mut answer))
            .ok()?;
        let found = if answer.ends_with(" missing\n") {
            None
        } else {
            Some(ObjectId::parse(answer.trim_end()).ok()?)
        };
        *slot = Some(git);
        if let Some(id) = &found {
            self.cache.hash_kind.get_or_init(|| id.to_gix().kind());
        }
        Some(found)
    }
}
