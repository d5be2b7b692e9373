//! The git attributes of a tree's files.

use std::collections::HashSet;
use std::sync::Mutex;

use super::tree::MAX_LFS_POINTER;
use super::{Source, Tree};
use crate::base::{Result, lock};
use crate::repo::attribute_values::{self, Values};
use crate::repo::{Listing, RepoPath, listing};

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
