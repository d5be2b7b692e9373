//! Works out what pre-commit or prek wants checked. They run one command for a commit, for `--all-files`, for
//! `--files` and for a range, and differ only in the file names and the environment.

use crate::base::{Error, Result};
use crate::cli::console::Console;
use crate::cli::ending::Ending;
use crate::config::{Config, pre_commit};
use crate::repo::{ObjectId, Repo, RepoPath, history, listing};
use crate::view::Scope;

/// The ending of a check that is one of the hooks which another check is running. It would otherwise run them again.
pub fn inside_our_own_check(console: &Console) -> Option<Ending> {
    let is_inside = pre_commit::has_started_us() && std::env::var_os("STAGEKEEP_RUN").is_some();
    is_inside
        .then(|| Ending::of_no_check("nothing was checked: stagekeep itself is running these hooks", console))
}

/// A note for the verdict line about the hooks that `SKIP` leaves out.
pub fn skipped_hooks(config: &Config) -> Option<String> {
    let hooks = pre_commit::skipped_hooks()?;
    config
        .checks()
        .any(|name| config.commands[name].runs_hooks())
        .then(|| format!("hooks skipped by SKIP: {hooks}"))
}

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
