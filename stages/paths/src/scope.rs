//! Which names the stage was asked about, so that an old fault elsewhere blocks no commit. The host lists only the
//! regular files in scope, so a link counts if it has changed, or if every file in its folder is in scope.

use stagekeep_sdk::Result;
use stagekeep_sdk::repo::{self, Change, ChangeKind};

use crate::tree::{Kind, Tree, parent};

pub struct Scope<'a> {
    tree: &'a Tree,
    /// Sorted.
    files: &'a [String],
    /// Asked for only once there is a fault.
    changes: Option<Vec<Change>>,
}

impl<'a> Scope<'a> {
    pub fn new(tree: &'a Tree, files: &'a [String]) -> Self {
        Self { tree, files, changes: None }
    }

    /// The first file or link in scope that is `path` or is inside it.
    pub fn first_within(&mut self, path: &str) -> Result<Option<String>> {
        let tree = self.tree;
        for (path, kind) in tree.0.get_key_value(path).into_iter().chain(tree.under(path)) {
            let is_in_scope = match kind {
                Kind::File => self.files.binary_search(path).is_ok(),
                Kind::Link(_) => {
                    self.has_whole(parent(path)) || self.changes()?.iter().any(|change| change.path == *path)
                }
                Kind::Folder | Kind::Submodule => false,
            };
            if is_in_scope {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// Whether the change removes `path` or a file inside it.
    pub fn has_removed(&mut self, path: &str) -> Result<bool> {
        let is_within =
            |file: &str| file.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        Ok(self.changes()?.iter().any(|change| change.kind == ChangeKind::Removed && is_within(&change.path)))
    }

    /// Whether every file in `folder` is in scope. A folder that has only links goes by the folder above it.
    fn has_whole(&self, folder: &str) -> bool {
        let mut files = self.tree.under(folder).filter(|(_, kind)| **kind == Kind::File).peekable();
        if files.peek().is_none() && !folder.is_empty() {
            return self.has_whole(parent(folder));
        }
        files.all(|(path, _)| self.files.binary_search(path).is_ok())
    }

    fn changes(&mut self) -> Result<&[Change]> {
        if self.changes.is_none() {
            self.changes = Some(repo::changes()?);
        }
        Ok(self.changes.as_deref().unwrap_or_default())
    }
}
