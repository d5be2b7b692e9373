//! Works out what pre-commit or prek wants checked. They run one command for a commit, for `--all-files`, for
//! `--files` and for a range, and differ only in the file names and the environment.

use crate::base::{Error, Result};
use crate::repo::{ObjectId, Repo, RepoPath, history, listing};
use crate::view::Scope;

/// Narrows `scope`, which comes from the flags, to the `files` that pre-commit passed.
pub fn scope(repo: &Repo, mut scope: Scope, files: Vec<RepoPath>) -> Result<Scope> {
    if !scope.is_change() {
        scope.base = range_start(repo)?;
        scope.staged = scope.base.is_none() && are_the_staged_files(repo, &files)?;
    }
    Ok(Scope { selected: Some(files), ..scope })
}

/// Under `--from-ref` and in `pre-push`, the commit that the range starts from.
fn range_start(repo: &Repo) -> Result<Option<ObjectId>> {
    let (Ok(from), Ok(to)) = (std::env::var("PRE_COMMIT_FROM_REF"), std::env::var("PRE_COMMIT_TO_REF"))
    else {
        return Ok(None);
    };
    let (start, end) = (history::commit(repo, &from)?, history::commit(repo, &to)?);
    if !history::is_ancestor(repo, &end, &history::commit(repo, "HEAD")?)? {
        return Err(Error::input(format!("`{to}` is not checked out, so its files can't be checked"))
            .hint("switch to it first"));
    }
    // A shallow clone may have no commit in common. pre-commit then compares the two ends as well.
    Ok(Some(history::fork_point(repo, &start, &end)?.unwrap_or(start)))
}

/// Whether pre-commit passed `files` for a commit. It passes none for a commit that only removes files, is empty, or
/// has only files that its config excludes.
fn are_the_staged_files(repo: &Repo, files: &[RepoPath]) -> Result<bool> {
    if files.is_empty() {
        return Ok(true);
    }
    if !repo.is_committing() {
        return Ok(false);
    }
    let staged = listing::to_be_committed(repo, history::head(repo)?.as_ref())?;
    Ok(files.iter().all(|file| staged.contains(file)))
}
