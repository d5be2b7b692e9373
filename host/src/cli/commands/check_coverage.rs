//! Finds the files that a check was asked about and doesn't cover, so that an empty or partial check never reads as a
//! plain pass.

use std::collections::HashSet;
use std::path::Path;

use crate::base::text::count;
use crate::base::{Error, Result};
use crate::config::Config;
use crate::policy::CONFIG_PATH;
use crate::repo::{Repo, RepoPath, listing};
use crate::view::Tree;

/// Notes for the verdict line about files that are not covered. Fails if the files that were asked for can't be
/// checked at all.
pub fn gaps(tree: &Tree) -> Result<Vec<String>> {
    let mut gaps: Vec<_> = outside_sparse_checkout(tree)?.into_iter().collect();
    gaps.extend(unmatched_paths(tree)?);
    if tree.scoped()?.is_empty() {
        gaps.extend(why_empty(tree)?.map(String::from));
    }
    Ok(gaps)
}

/// Notes for the verdict line about commands that the person likely expects to run. Fails if the only config is one that
/// is never read. `folder` is where the check was started.
pub fn passed_over(config: &Config, repo: &Repo, folder: &Path) -> Result<Vec<String>> {
    let mut gaps = Vec::new();
    if let Some(inner) = unused_config(repo, folder) {
        if !config.exists() {
            return Err(misplaced_config(&inner));
        }
        gaps.push(format!("not read: `{inner}`, since only the root's config counts"));
    }
    let near_misses = config.nearly_checks().into_iter();
    gaps.extend(near_misses.map(|(name, check)| {
        format!("not run: `{name}`, which is no check until it is named `{check}` or has `check = true`")
    }));
    Ok(gaps)
}

/// The path of a config in `folder`, or between it and the root.
pub fn unused_config(repo: &Repo, folder: &Path) -> Option<String> {
    let inner = folder.strip_prefix(&repo.root).ok()?.ancestors().filter(|it| !it.as_os_str().is_empty());
    let found = inner.map(|folder| folder.join(CONFIG_PATH)).find(|path| repo.root.join(path).is_file());
    found.map(|path| path.display().to_string())
}

pub fn misplaced_config(path: &str) -> Error {
    Error::input(format!("`{path}` is not read: a repository has one config, in its root")).hint(format!(
        "move its settings to {CONFIG_PATH} there, and start its commands with `cd FOLDER &&`; `stagekeep init` writes such a config"
    ))
}

/// What a check of the whole tree says if it runs no tests.
pub fn no_tests(config: &Config) -> Option<String> {
    let fix = match config.exists() {
        true => format!("add `test` under [commands] in {CONFIG_PATH}"),
        false => "there is no config yet, and `stagekeep init` looks for them".into(),
    };
    (!config.runs_tests()).then(|| format!("no tests are run: {fix}"))
}

fn outside_sparse_checkout(tree: &Tree) -> Result<Option<String>> {
    let absent = tree.outside_sparse_checkout()?;
    let Some(first) = absent.first() else { return Ok(None) };
    if tree.scope.is_change() {
        return Err(Error::input(format!("`{first}` has changed, and is outside the sparse checkout")).hint(
            "with `--staged` and no `--fix`, files are read from git; or `git sparse-checkout add` it",
        ));
    }
    let files = count(absent.len(), "file");
    if tree.scoped()?.is_empty() {
        return Err(Error::input(format!("nothing to check: the sparse checkout leaves out {files}"))
            .hint("run `git sparse-checkout add FOLDER` or `git sparse-checkout disable`"));
    }
    Ok(Some(format!("not checked: {files} outside the sparse checkout")))
}

/// A note about the named paths at which git sees no file. A link, a submodule or an unchanged file counts as seen.
fn unmatched_paths(tree: &Tree) -> Result<Option<String>> {
    let (named, files) = (tree.scope.named().unwrap_or_default(), tree.scoped()?);
    let mut unmatched: Vec<_> = named
        .iter()
        .filter(|path| !path.is_root() && files.find(path).is_none() && files.under(path).is_empty())
        .collect();
    if unmatched.is_empty() {
        return Ok(None);
    }
    let mut known = listing::known_paths(&tree.repo, !tree.scope.staged)?;
    known.extend(tree.changed_paths()?);
    let folders: HashSet<_> = known.iter().flat_map(RepoPath::folders).collect();
    unmatched.retain(|path| !known.contains(*path) && !folders.contains(*path));

    for path in &unmatched {
        if tree.repo.root.join(path.to_path()).symlink_metadata().is_err() {
            return Err(Error::input(format!("`{path}` does not exist")));
        }
    }
    let Some(first) = unmatched.first() else { return Ok(None) };
    if unmatched.len() == named.len() {
        let hint = match tree.scope.staged {
            true => "`git add` it, or check without `--staged`",
            false => {
                "ignored files are not checked; for a submodule's files, run `stagekeep check -C SUBMODULE`"
            }
        };
        return Err(Error::input(format!("nothing to check: git sees no file at `{first}`")).hint(hint));
    }
    let more = match unmatched.len() - 1 {
        0 => String::new(),
        others => format!(" and {}", count(others, "other path")),
    };
    Ok(Some(format!("not checked: `{first}`{more}, where git sees no file")))
}

/// Explains why no file is in scope, or fails if that is likely a mistake. `None` for a check of the whole tree, which
/// is judged later, by its steps.
fn why_empty(tree: &Tree) -> Result<Option<&'static str>> {
    if !tree.scope.is_change() {
        return Ok(tree.scope.is_narrowed().then_some("only links, submodules and removed files are there"));
    }
    if !tree.changed_paths()?.is_empty() {
        return Ok(Some(match tree.scope.is_narrowed() {
            true => "the change adds or edits no regular file among the given paths",
            false => "the change only removes files, or changes links or submodules",
        }));
    }
    if tree.repo.is_committing() {
        return Ok(Some("the commit changes no file"));
    }
    Err(match &tree.scope.base {
        Some(base) => Error::input(format!("nothing to check: no file has changed since {}", base.short()))
            .hint("name an earlier commit, or check the whole tree with `stagekeep check`"),
        None => Error::input("nothing to check: nothing is staged")
            .hint("`git add` the change; in CI, use `stagekeep check` or `stagekeep check --base REF`"),
    })
}
