//! Reads git's index without starting git.

use std::path::Path;

use gix_index::{File, State};

use super::Repo;
use crate::base::{Error, Result};

impl Repo {
    /// The index that the next commit is made from.
    pub(super) fn read_index(&self) -> Result<State> {
        let path = self.index.clone().unwrap_or_else(|| self.git_dir.join("index"));
        read(&path, self.hash_kind()?)
    }
}

/// Reads a file in the format of git's index. One that is missing is empty.
pub(super) fn read(path: &Path, hash_kind: gix_hash::Kind) -> Result<State> {
    // Git doesn't verify the checksum either, and one thread is done before others would have started.
    let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
    match File::at_or_default(path, hash_kind, true, options) {
        Ok(file) => Ok(file.into()),
        Err(error) => Err(Error::failed(format!("cannot read `{}`: {error}", path.display()))),
    }
}
