//! Finds the repository without starting git, which would double the time of a short run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::base::files::if_present;
use crate::base::{Error, IoContext, Result};
use crate::process::Child;

impl Repo {
    /// The checkout that holds the canonical folder `start`.
    pub fn discover(start: &Path) -> Result<Self> {
        for root in start.ancestors() {
            let dot_git = root.join(".git");
            let Some(metadata) = if_present(fs::metadata(&dot_git)).or_cannot("read", &dot_git)? else {
                continue;
            };
            if metadata.uid() != rustix::process::geteuid().as_raw() {
                ask_git_whether_safe(root)?;
            }
            let git_dir = if metadata.is_dir() { canonical(&dot_git)? } else { follow(&dot_git, "gitdir:")? };
            let shared = git_dir.join("commondir");
            let common_dir = if shared.exists() { follow(&shared, "")? } else { git_dir.clone() };
            // A hook may have changed to another repository or worktree, where the index that it inherited means
            // nothing.
            let is_foreign = |folder: &Path| folder != git_dir && folder.join("HEAD").exists();
            let index = std::env::var_os("GIT_INDEX_FILE")
                .and_then(|index| root.join(index).canonicalize().ok())
                .filter(|index| !index.parent().is_some_and(is_foreign));
            return Ok(Self { root: root.to_owned(), git_dir, common_dir, index, cache: Default::default() });
        }
        Err(Error::input(format!("`{}` is not in a git repository", start.display()))
            .hint("run `git init` there, or name a repository with `-C DIR`"))
    }
}

/// The path that `file` holds after `prefix`.
fn follow(file: &Path, prefix: &str) -> Result<PathBuf> {
    let text = fs::read(file).or_cannot("read", file)?;
    let target = text
        .strip_prefix(prefix.as_bytes())
        .ok_or_else(|| Error::input(format!("`{}` does not point to a git folder", file.display())))?;
    canonical(&file.with_file_name("").join(OsStr::from_bytes(target.trim_ascii())))
}

fn canonical(path: &Path) -> Result<PathBuf> {
    path.canonicalize().or_cannot("open", path)
}

/// Naming the git folder, as our calls do, skips git's `safe.directory` rule, so apply it here.
fn ask_git_whether_safe(root: &Path) -> Result<()> {
    let output = Child::new("git")
        .args(["rev-parse", "--git-dir"])
        .env_remove("GIT_DIR")
        .current_dir(root)
        .output()?;
    if output.ending.code() == Some(0) {
        return Ok(());
    }
    Err(Error::input(format!("`{}` belongs to another user", root.display())).quote("git | ", &output.stderr))
}
