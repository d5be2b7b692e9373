//! The tree as git sees it, with this stage's own changes on top. `std::fs` shows the same tree.

use crate::Result;
pub use crate::bindings::stagekeep::stage::repo::{
    Change, ChangeKind, Commit, FileInfo, Hit, Tag, attribute, base_size, changes, diff, history, list_files,
    may_write, read, read_at, remove, rename, search, set_executable, stat, tags,
};
use crate::{HostError, bindings};

/// Reads a file that must be UTF-8.
pub fn read_to_string(path: &str) -> Result<String> {
    String::from_utf8(read(path)?).map_err(|_| format!("`{path}` is not UTF-8").into())
}

/// Creates or replaces a file, and any folders above it.
pub fn write(path: &str, contents: impl AsRef<[u8]>) -> Result<(), HostError> {
    bindings::stagekeep::stage::repo::write(path, contents.as_ref())
}
