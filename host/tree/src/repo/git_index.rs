//! Reads git's index without starting git.

use gix_index::{File, State};

use super::Repo;
use crate::base::{Error, Result};

impl Repo {
    /// The index that the next commit is made from.
    pub(super) fn read_index(&self) -> Result<State> {
        let path = self.index.clone().unwrap_or_else(|| self.git_dir.join("index"));
        // Git doesn't verify the checksum either, and one thread is done before others would have started.
        let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
        match File::at_or_default(&path, self.hash_kind()?, true, options) {
            Ok(file) => Ok(file.into()),
            Err(error) => Err(Error::failed(format!("cannot read `{}`: {error}", path.display()))),
        }
    }
}
