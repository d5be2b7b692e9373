//! All the git attributes of many files, from one call.

use std::collections::HashMap;

use super::filters::ATTRIBUTE_FILE;
use super::git::records;
use super::listing::Entry;
use super::{Repo, RepoPath};
use crate::base::{IoContext, Result};

/// For each file that has attributes, their names and values: `set`, `unset` or a text.
pub type Values = HashMap<RepoPath, Vec<(String, String)>>;

/// The attributes of `files`, by the `.gitattributes` files on disk.
pub fn in_checkout(repo: &Repo, files: &[Entry]) -> Result<Values> {
    ask(repo, &[], files)
}

/// The attributes of `files`, by the staged `.gitattributes` files.
pub fn in_index(repo: &Repo, files: &[Entry]) -> Result<Values> {
    ask(repo, &["--cached"], files)
}

/// The attributes of `files`, by the `.gitattributes` files in `tree`. A temporary index does the job of `check-attr
/// --source`, which would need git 2.40.
pub fn in_stored(repo: &Repo, tree: &[Entry], files: &[Entry]) -> Result<Values> {
    let rules = tree.iter().filter(|entry| entry.path.name() == ATTRIBUTE_FILE);
    let (_index, with_own_index) = index_of(repo, rules)?;
    in_index(&with_own_index, files)
}

/// `repo` with an index that has only the regular files among `entries`, and the folder that holds that index.
pub(super) fn index_of<'a>(
    repo: &Repo,
    entries: impl Iterator<Item = &'a Entry>,
) -> Result<(tempfile::TempDir, Repo)> {
    let scratch = tempfile::tempdir().or_cannot("write in", std::env::temp_dir())?;
    let with_own_index = Repo { index: Some(scratch.path().join("index")), ..repo.clone() };
    let git = with_own_index.git("update-index").args(["--no-split-index", "-z", "--index-info"]);
    git.stdin(index_info(entries)).bytes()?;
    Ok((scratch, with_own_index))
}

/// What `update-index --index-info` reads, for the regular files among `entries`.
pub(super) fn index_info<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<u8> {
    let mut request = Vec::new();
    for entry in entries.filter(|entry| entry.stat.is_file()) {
        if let Some(blob) = &entry.blob {
            request.extend([format!("100644 {blob}\t").as_bytes(), &entry.path.to_bytes(), b"\0"].concat());
        }
    }
    request
}

fn ask(repo: &Repo, flags: &[&str], files: &[Entry]) -> Result<Values> {
    let request: Vec<u8> = files.iter().flat_map(|entry| [&*entry.path.to_bytes(), b"\0"].concat()).collect();
    let output =
        repo.git("check-attr").args(["-z", "--stdin", "--all"]).args(flags).stdin(request).bytes()?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let mut values = Values::new();
    for [path, name, value] in records(&output).collect::<Vec<_>>().as_chunks().0 {
        if let Some(path) = RepoPath::from_bytes(path) {
            values.entry(path).or_default().push((text(name), text(value)));
        }
    }
    Ok(values)
}
