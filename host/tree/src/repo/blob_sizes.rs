//! The sizes of stored files, also in a partial clone, which lacks some of them.

use std::io::{self, BufRead, Write};

use super::listing::Entry;
use super::{ObjectId, Repo, RepoPath};
use crate::base::{Error, Result};
use crate::process::Conversation;

/// Sets the size of each entry from its blob.
pub(super) fn fill_in<'a>(repo: &Repo, entries: impl Iterator<Item = &'a mut Entry>) -> Result<()> {
    let mut unknown: Vec<_> = entries.filter(|entry| !entry.stat.is_submodule()).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let sizes = || repo.git("cat-file").args(["--batch-check=%(objectsize)", "--buffer"]);
    // Some versions of git fail, and others say `missing`, where they may not fetch.
    if let Ok(answers) = sizes().env("GIT_NO_LAZY_FETCH", "1").stdin(ids(&unknown)).line() {
        unknown = take_sizes(unknown, &answers);
    }
    if !unknown.is_empty() {
        fetch_together(repo, &ids(&unknown))?;
        let answers = sizes().stdin(ids(&unknown)).line()?;
        unknown = take_sizes(unknown, &answers);
    }
    match unknown.first() {
        Some(entry) => Err(Error::failed(format!("the bytes of `{}` are not in this clone", entry.path))),
        None => Ok(()),
    }
}

fn ids(entries: &[&mut Entry]) -> String {
    entries.iter().flat_map(|entry| &entry.blob).map(|id| format!("{id}\n")).collect()
}

/// Returns the entries for which `answers` has no size.
fn take_sizes<'a>(entries: Vec<&'a mut Entry>, answers: &str) -> Vec<&'a mut Entry> {
    let mut answers = answers.lines();
    let mut unknown = Vec::new();
    for entry in entries {
        match answers.next().and_then(|answer| answer.parse().ok()) {
            Some(size) => entry.stat.size = size,
            None => unknown.push(entry),
        }
    }
    unknown
}

/// Fetches the missing blobs in one call, where git by itself would start one fetch for each. If this fails, git
/// still tries that, and then reports why it can't.
fn fetch_together(repo: &Repo, ids: &str) -> Result<()> {
    let settings =
        repo.git("config").args(["--bool", "--get-regexp", r"^remote\..*\.promisor$"]).optional_line()?;
    for setting in settings.unwrap_or_default().lines() {
        let Some(remote) =
            setting.strip_prefix("remote.").and_then(|rest| rest.strip_suffix(".promisor true"))
        else {
            continue;
        };
        let fetch = repo.git("fetch").args([
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--recurse-submodules=no",
            "--filter=blob:none",
            // Without this, the remote would assume that we have the blobs of every commit that we have.
            "--refetch",
            "--stdin",
            "--",
            remote,
        ]);
        if fetch.stdin(ids).bytes().is_ok() {
            break;
        }
    }
    Ok(())
}

/// Looks up single files by commit and path through one git process, without listing a tree.
pub struct SizeLookup(Conversation);

impl SizeLookup {
    pub fn start(repo: &Repo) -> Result<Self> {
        repo.git("cat-file").args(["-z", "--batch-check=%(objecttype) %(objectsize)"]).converse().map(Self)
    }

    /// `None` if `commit` has no file at `path`.
    pub fn size(&mut self, commit: &ObjectId, path: &RepoPath) -> Result<Option<u64>> {
        self.ask(commit, &path.to_bytes())
            .map_err(|error| Error::failed(format!("cannot look up `{path}` in {}: {error}", commit.short())))
    }

    fn ask(&mut self, commit: &ObjectId, path: &[u8]) -> io::Result<Option<u64>> {
        let Conversation { requests, answers, .. } = &mut self.0;
        requests.write_all(&[commit.as_str().as_bytes(), b":", path, b"\0"].concat())?;
        let mut answer = Vec::new();
        if answers.read_until(b'\n', &mut answer)? == 0 {
            return Err(io::Error::other("git gave no answer"));
        }
        if answer.starts_with(commit.as_str().as_bytes()) {
            // Git repeats a name that it can't find, with any line ends in it.
            for _ in memchr::memchr_iter(b'\n', path) {
                answers.skip_until(b'\n')?;
            }
        }
        Ok(String::from_utf8_lossy(&answer).strip_prefix("blob ").and_then(|size| size.trim().parse().ok()))
    }
}
