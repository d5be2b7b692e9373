//! Commits and tags.

use super::git::records;
use super::{ObjectId, Repo, RepoPath};
use crate::base::{Error, Result, lock};

pub struct Commit {
    pub id: String,
    pub author: String,
    pub time: i64,
    pub message: String,
    pub files: Vec<RepoPath>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Tag {
    pub name: String,
    pub commit: String,
}

/// `None` before the first commit.
pub fn head(repo: &Repo) -> Result<Option<ObjectId>> {
    find_commit(repo, "HEAD")
}

pub fn find_commit(repo: &Repo, revision: &str) -> Result<Option<ObjectId>> {
    let name = format!("{revision}^{{commit}}");
    let is_ref =
        revision == "HEAD" || (revision.starts_with("refs/") && !revision.contains(char::is_whitespace));
    if (is_ref || ObjectId::parse(revision).is_ok())
        && let Some(found) = repo.resolve(&name)
    {
        return Ok(found);
    }
    let git = repo.git("rev-parse").args(["--verify", "--quiet", "--end-of-options", &name]);
    git.optional_line()?.as_deref().map(ObjectId::parse).transpose()
}

/// As [`find_commit`], for a revision that the user gave. A revision that names no commit is an error.
pub fn commit(repo: &Repo, revision: &str) -> Result<ObjectId> {
    find_commit(repo, revision)?.ok_or_else(|| {
        Error::input(format!("`{revision}` names no commit in this clone"))
            .hint("check the spelling, or fetch it: CI checkouts often hold one branch only")
    })
}

/// The last commit that HEAD and `revision` have in common.
pub fn merge_base(repo: &Repo, revision: &str) -> Result<ObjectId> {
    fork_point(repo, &commit(repo, revision)?, &commit(repo, "HEAD")?)?.ok_or_else(|| {
        Error::input(format!("`{revision}` and HEAD have no commit in common"))
            .hint("if this is a shallow clone, run `git fetch --unshallow`")
    })
}

/// The last commit that `one` and `other` have in common.
pub fn fork_point(repo: &Repo, one: &ObjectId, other: &ObjectId) -> Result<Option<ObjectId>> {
    let pair = [one.min(other).clone(), one.max(other).clone()];
    if let Some(known) = lock(&repo.cache.fork_points).get(&pair) {
        return Ok(known.clone());
    }
    let found = repo.git("merge-base").args([one.as_str(), other.as_str()]).optional_line()?;
    let found = found.as_deref().map(ObjectId::parse).transpose()?;
    lock(&repo.cache.fork_points).insert(pair, found.clone());
    Ok(found)
}

pub fn is_ancestor(repo: &Repo, earlier: &ObjectId, later: &ObjectId) -> Result<bool> {
    Ok(earlier == later || fork_point(repo, earlier, later)?.as_ref() == Some(earlier))
}

pub fn tree_of(repo: &Repo, commit: &ObjectId) -> Result<ObjectId> {
    ObjectId::parse(&repo.git("rev-parse").args([format!("{commit}^{{tree}}")]).line()?)
}

/// The last `depth` commits up to `head`, newest first.
pub fn log(repo: &Repo, head: &ObjectId, depth: u32) -> Result<Vec<Commit>> {
    // An empty record opens each commit. No path is empty, so a file can't pass for one.
    let format = "--format=%x00%H%x00%an%x00%at%x00%B";
    let flags = ["-z", "--name-only", "--no-renames", "--no-notes", "--no-ext-diff", "--root", format];
    let output =
        repo.git("log").args(flags).args([&format!("--max-count={depth}"), head.as_str(), "--"]).bytes()?;
    let mut fields = records(&output).peekable();
    let mut commits = Vec::new();
    while fields.next().is_some() {
        let [id, author, time, message] =
            [(); 4].map(|()| String::from_utf8_lossy(fields.next().unwrap_or_default()).into_owned());
        let mut files = Vec::new();
        let mut gap = b"\n".as_slice();
        while let Some(name) = fields.next_if(|field| !field.is_empty()) {
            files.extend(RepoPath::from_bytes(name.strip_prefix(std::mem::take(&mut gap)).unwrap_or(name)));
        }
        commits.push(Commit { id, author, time: time.parse().unwrap_or(0), message, files });
    }
    Ok(commits)
}

/// All tags, with the highest version first.
pub fn tags(repo: &Repo) -> Result<Vec<Tag>> {
    let format = "--format=%(refname:strip=2) %(objectname) %(*objectname)";
    let output = repo.git("for-each-ref").args(["--sort=-version:refname", format, "refs/tags"]).line()?;
    let tag = |line: &str| {
        let mut fields = line.split(' ').filter(|field| !field.is_empty());
        Some(Tag { name: fields.next()?.to_owned(), commit: fields.next_back()?.to_owned() })
    };
    Ok(output.lines().filter_map(tag).collect())
}
