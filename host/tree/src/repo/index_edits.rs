//! Writes to the user's index. Only staging a fix does that.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{Seek, Write};

use serde::{Deserialize, Serialize};

use super::add::Purpose;
use super::git::records;
use super::listing::{self, Entry};
use super::{Listing, ObjectId, Repo, RepoPath, Snapshots};
use crate::base::{Error, IoContext, Result};

/// The mode and the blob that an index has for a path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Staged {
    pub mode: u32,
    pub blob: ObjectId,
}

/// A change to one path of an index. `None` means that the index has no such path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct IndexEdit {
    pub path: RepoPath,
    pub before: Option<Staged>,
    pub after: Option<Staged>,
}

impl Staged {
    pub fn of(entry: &Entry) -> Option<Self> {
        Some(Self { mode: entry.stat.mode, blob: entry.blob.clone()? })
    }
}

/// What the index has now at the paths of `edits`.
pub(crate) fn read(repo: &Repo, edits: &[IndexEdit]) -> Result<HashMap<RepoPath, Staged>> {
    let paths: HashSet<_> = edits.iter().map(|edit| edit.path.clone()).collect();
    let entries = listing::resolved_in_index(repo, &paths)?;
    Ok(entries.iter().filter_map(|entry| Some((entry.path.clone(), Staged::of(entry)?))).collect())
}

/// Makes `edits` in the index of the next commit, all at once. The files on disk have to be written first.
pub(crate) fn write(repo: &Repo, edits: &[IndexEdit]) -> Result<()> {
    if let Some(later) = index_after_commit(repo) {
        let staged = read(&later, edits)?;
        let applies = |edit: &&IndexEdit| staged.get(&edit.path) == edit.before.as_ref();
        write_one_index(&later, &edits.iter().filter(applies).cloned().collect::<Vec<_>>())?;
    }
    write_one_index(repo, edits)
}

/// `git commit PATH` commits from a temporary index, and has already written the user's next index to `index.lock`.
/// Without the same edits, that index would hold the fixes in reverse, staged for the commit after.
fn index_after_commit(repo: &Repo) -> Option<Repo> {
    let is_partial = repo.index.as_ref()?.file_name()?.to_str()?.starts_with("next-index-");
    let index = repo.git_dir.join("index.lock");
    (is_partial && index.exists()).then(|| Repo { index: Some(index), ..repo.clone() })
}

fn write_one_index(repo: &Repo, edits: &[IndexEdit]) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    let listed = repo.git("ls-files").args(["-z", "-v"]).bytes()?;
    let tags: HashMap<_, _> = records(&listed)
        .filter(|record| !record.starts_with(b"H"))
        .filter_map(|record| Some((RepoPath::from_bytes(record.get(2..)?)?, record[0])))
        .collect();

    // A new entry has lost `skip-worktree` and `assume-unchanged`. Only arguments can set those again in the same call.
    let mut flagged: Vec<OsString> = Vec::new();
    let (mut skipped, mut assumed) = (Vec::new(), Vec::new());
    let mut lines = Vec::new();
    for IndexEdit { path, before, after } in edits {
        match (after, tags.get(path)) {
            (Some(Staged { mode, blob }), Some(tag)) => {
                let mut entry = OsString::from(format!("{mode:o},{blob},"));
                entry.push(path.to_path());
                flagged.extend(["--cacheinfo".into(), entry]);
                let argument = std::path::Path::new(".").join(path.to_path());
                skipped.extend(tag.eq_ignore_ascii_case(&b'S').then(|| argument.clone()));
                assumed.extend(tag.is_ascii_lowercase().then_some(argument));
            }
            _ => {
                let Some(Staged { mode, blob }) = after.as_ref().or(before.as_ref()) else { continue };
                let mode = if after.is_some() { *mode } else { 0 };
                lines.extend([format!("{mode:o} {blob}\t").as_bytes(), &path.to_bytes(), b"\0"].concat());
            }
        }
    }
    // In a sparse index, git would add the entry beside that of its folder, and then commit the folder's old files.
    let settings = [repo.filters_off()?, vec!["index.sparse=false".into()]].concat();
    let git = repo.git_with(&settings, "update-index").args(["--add"]).args(flagged);
    let git = git.args(["--skip-worktree"]).args(skipped).args(["--assume-unchanged"]).args(assumed);
    git.args(["-z", "--index-info"]).stdin_from(as_file(&lines)?).uninterruptible().bytes()?;

    // A new entry has no file times, so `git diff-files` would call the file edited until some `git status` had run.
    let on_disk = edits.iter().filter(|edit| edit.after.is_some() && !tags.contains_key(&edit.path));
    let paths: Vec<u8> = on_disk.flat_map(|edit| [&*edit.path.to_bytes(), b"\0"].concat()).collect();
    if !paths.is_empty() {
        let refresh = repo.git("add").args(["--refresh", "--pathspec-from-file=-", "--pathspec-file-nul"]);
        let _ = refresh.stdin(paths).bytes();
    }
    Ok(())
}

/// If we were killed while git read from a pipe, git would take a part of its input for the whole.
fn as_file(bytes: &[u8]) -> Result<std::fs::File> {
    let write = || {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(file)
    };
    write().or_cannot("write in", std::env::temp_dir())
}

impl Snapshots {
    /// The bytes that a checkout would write to `path` for `blob`.
    pub(crate) fn as_checked_out(&self, path: &RepoPath, blob: &ObjectId) -> Result<Vec<u8>> {
        let git = self.repo.git("cat-file").args(["--filters", "--path"]).args([path.to_path()]);
        git.args([blob.as_str()]).bytes()
    }

    pub(crate) fn store_blob(&self, bytes: &[u8]) -> Result<ObjectId> {
        let blob = self.objects.blob(bytes.to_vec())?;
        let id = blob.id.clone();
        self.store_objects(vec![blob]).map(|()| id)
    }

    /// Stores the blob that `git add` would make of each of `files`, with `index` as its index.
    pub(crate) fn add_blobs<'a>(
        &self,
        files: impl IntoIterator<Item = (&'a RepoPath, &'a [u8])>,
        index: &Listing,
    ) -> Result<HashMap<RepoPath, ObjectId>> {
        let edits = files.into_iter().map(|(path, bytes)| (path, Some((bytes, 0o100_644))));
        let (entries, blobs) = self.edited(&[], edits)?;
        self.of_stored(entries.clone(), blobs)?;
        // Staged bytes have LF where the checkout has CRLF, which `core.safecrlf` must not refuse.
        let added = self.as_git_would_add(entries, index, index, Purpose::Record)?;
        let missing = self.objects.missing(added.iter().filter_map(|entry| entry.blob.as_ref()))?;
        if let Some(entry) =
            added.iter().find(|entry| entry.blob.as_ref().is_some_and(|id| missing.contains(id)))
        {
            return Err(Error::failed(format!(
                "`{}` can't be staged, since its filter would not run",
                entry.path
            ))
            .hint("set the filter up, and stage your edits to `.gitattributes`"));
        }
        Ok(added.into_iter().filter_map(|entry| Some((entry.path, entry.blob?))).collect())
    }
}
