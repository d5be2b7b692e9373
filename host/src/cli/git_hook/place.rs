//! Finds where a pre-commit hook has to go, so that git runs it and no hook manager overwrites it.

use std::path::{Path, PathBuf};

use super::script;
use crate::base::{Error, Result, user_dirs};
use crate::repo::Repo;

pub enum Place {
    /// A folder inside git's own, which all linked worktrees use.
    Own(PathBuf),
    /// lefthook puts its own hook back whenever its config changes, so ours has to be one of its commands.
    Lefthook,
    /// The folder of husky's scripts. The hooks that git runs are made again at each `npm install`.
    Husky(PathBuf),
    /// Another folder among the project's files.
    Team(PathBuf),
    /// A folder outside the repository.
    Global(PathBuf),
}

impl Place {
    pub fn of(repo: &Repo) -> Result<Self> {
        let folder = match repo.hooks_path()? {
            None => own_folder(repo),
            Some(path) => {
                let folder = user_dirs::resolve(&repo.root.join(&path));
                if path.as_os_str().is_empty() || (folder.exists() && !folder.is_dir()) {
                    return Err(Error::input(format!(
                        "git runs no hooks here: `core.hooksPath` is `{}`, which is not a folder",
                        path.display()
                    ))
                    .hint("`git config --show-origin core.hooksPath` names the file to take that out of"));
                }
                folder
            }
        };
        Ok(if script::text_of(&folder.join("pre-commit")).contains("call_lefthook") {
            Self::Lefthook
        } else if folder.starts_with(&repo.common_dir) {
            Self::Own(folder)
        } else if !folder.starts_with(&repo.root) {
            Self::Global(folder)
        } else if let Some(scripts) = husky_scripts(&folder) {
            Self::Husky(scripts.to_owned())
        } else {
            Self::Team(folder)
        })
    }
}

/// The folder of hooks where `core.hooksPath` is not set. It may be a link to anywhere.
pub fn own_folder(repo: &Repo) -> PathBuf {
    user_dirs::resolve(&repo.common_dir.join("hooks"))
}

/// Since version 9, husky has git run the folder `_` beside its scripts. Before that, git ran the scripts themselves.
fn husky_scripts(hooks: &Path) -> Option<&Path> {
    hooks.parent().filter(|_| hooks.ends_with("_"))
}
