//! What one process need not ask git twice. Objects never change, so none of it can go stale.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{BufRead, Write};
use std::sync::{Mutex, OnceLock};

use super::{Listing, ObjectId, Repo};
use crate::base::{Result, lock};
use crate::process::Conversation;

/// A hop goes back and forth between its base, its head and their snapshots.
const LISTINGS_KEPT: usize = 8;

#[derive(Default)]
pub(super) struct Memory {
    /// Of commits and trees, with their submodules. The last used comes first.
    listings: Mutex<VecDeque<(ObjectId, Listing)>>,
    pub is_sha256: OnceLock<Result<bool>>,
    pub present: Mutex<HashSet<ObjectId>>,
    pub fork_points: Mutex<HashMap<[ObjectId; 2], Option<ObjectId>>>,
    /// Refs do change, but one process can read them all.
    resolver: Mutex<Option<Conversation>>,
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Memory")
    }
}

impl Memory {
    pub fn listing(&self, id: &ObjectId) -> Option<Listing> {
        let mut listings = lock(&self.listings);
        let at = listings.iter().position(|(known, _)| known == id)?;
        let found = listings.remove(at)?;
        Some(listings.push_front_mut(found).1.clone())
    }

    /// The object has to be stored.
    pub fn keep(&self, id: &ObjectId, files: &Listing) {
        let mut listings = lock(&self.listings);
        listings.retain(|(known, _)| known != id);
        listings.push_front((id.clone(), files.clone()));
        listings.truncate(LISTINGS_KEPT);
    }
}

impl Repo {
    /// What `name`, which has no white space, stands for now. The outer `None` is a git that didn't answer.
    pub(super) fn resolve(&self, name: &str) -> Option<Option<ObjectId>> {
        let mut slot = lock(&self.memory.resolver);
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
        Some(found)
    }
}
