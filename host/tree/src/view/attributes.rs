//! The git attributes of a tree's files.

use std::collections::HashSet;
use std::sync::Mutex;

use super::{Source, Tree};
use crate::base::{Result, lock};
use crate::repo::attribute_values::{self, Values};
use crate::repo::listing::{self, Entry};
use crate::repo::{Listing, MAX_LFS_POINTER, RepoPath, filters};

/// Attributes that we work out ourselves. Git reserves names that start with `builtin_` for that.
const ENCRYPTED: &str = "builtin_encrypted";
const STORED_SIZE: &str = "builtin_storedsize";

/// The attributes that git has been asked for so far.
#[derive(Default)]
pub(super) struct Attributes {
    filters: Mutex<Vec<Answer>>,
    others: Mutex<Vec<Answer>>,
}

/// The files that git was asked about, and their values.
type Answer = (Listing, Values);

impl Tree {
    /// The value of one attribute of `path`, which is in `batch`, a part of `all`. Most stages ask about few files, so
    /// the first call asks git only about the batch. A call for another batch asks about all files.
    pub(super) fn attribute(
        &self,
        path: &RepoPath,
        name: &str,
        batch: &Listing,
        all: &Listing,
    ) -> Result<Option<String>> {
        if let ENCRYPTED | STORED_SIZE = name {
            let Some(entry) = batch.find(path) else { return Ok(None) };
            return if name == ENCRYPTED {
                Ok(self.is_stored_only_encrypted(entry)?.then(|| "set".into()))
            } else {
                Ok(self.stored_form(entry)?.map(|bytes| bytes.len().to_string()))
            };
        }
        let is_filter = name == "filter";
        let mut answers = lock(if is_filter { &self.attributes.filters } else { &self.attributes.others });
        let index = match answers.iter().position(|(files, _)| files.find(path).is_some()) {
            Some(index) => index,
            None => {
                let files = if answers.is_empty() { batch } else { all };
                let values = if is_filter { self.filters(files)? } else { self.attribute_values(files)? };
                answers.push((files.clone(), values));
                answers.len() - 1
            }
        };
        let mut values = answers[index].1.get(path).into_iter().flatten();
        Ok(values.find(|(found, _)| found == name).map(|(_, value)| value.clone()))
    }

    /// What git stores, or would store, for a file that has a filter. `None` for any other file, and for one in LFS.
    fn stored_form(&self, entry: &Entry) -> Result<Option<Vec<u8>>> {
        let mut named = filters::named(&self.repo, std::slice::from_ref(entry))?;
        if named.remove(&entry.path).is_none_or(|filter| filter == filters::LFS) {
            return Ok(None);
        }
        if self.source == Source::Index {
            let staged = listing::index(&self.repo, Some(&HashSet::from([entry.path.clone()])))?;
            return staged.first().map(|staged| self.reader().read(staged)).transpose();
        }
        // If the filter refuses the file, there is no stored form to go by.
        Ok(filters::cleaned(&self.repo, &entry.path, self.reader().read(entry)?).ok())
    }

    fn is_stored_only_encrypted(&self, entry: &Entry) -> Result<bool> {
        if !self.stored_form(entry)?.is_some_and(|stored| filters::is_encrypted(&stored)) {
            return Ok(false);
        }
        // Git may have been given the plain text before the file had its filter.
        let objects = &self.snapshots.objects;
        Ok(!objects.has(&objects.blob(self.reader().read(entry)?)?.id)?)
    }

    fn attribute_values(&self, files: &Listing) -> Result<Values> {
        match self.source {
            Source::Checkout => attribute_values::in_checkout(&self.repo, files),
            Source::Index => attribute_values::in_index(&self.repo, files),
            Source::Stored { .. } => attribute_values::in_stored(&self.repo, self.whole()?, files),
        }
    }

    /// The attributes for `filter`. They always come from the checkout, since only the checkout's filters run on what
    /// is committed.
    fn filters(&self, files: &Listing) -> Result<Values> {
        let mut values = attribute_values::in_checkout(&self.repo, files)?;
        let is_lfs = |(name, value): &(String, String)| name == "filter" && value == "lfs";
        let claimed: HashSet<_> =
            values.iter().filter(|(_, own)| own.iter().any(is_lfs)).map(|(path, _)| path.clone()).collect();
        if !claimed.is_empty() {
            // Drops `filter=lfs` where the index holds the whole file and no pointer, so that a line in
            // `.gitattributes` can't excuse a large file.
            for entry in listing::resolved_in_index(&self.repo, &claimed)? {
                if entry.stat.size > MAX_LFS_POINTER {
                    values.remove(&entry.path);
                }
            }
        }
        Ok(values)
    }
}
