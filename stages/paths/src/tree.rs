//! Every name in the tree. `repo.list-files` leaves links out, so the names come from the file system's calls.

use std::collections::BTreeMap;
use std::fs;

use stagekeep_sdk::{Result, repo};

#[derive(Debug, PartialEq)]
pub enum Kind {
    File,
    Folder,
    Link(String),
    /// The stage sees nothing inside it.
    Submodule,
}

/// What is at each path.
pub struct Tree(pub BTreeMap<String, Kind>);

impl Tree {
    pub fn read() -> Result<Self> {
        let mut names = BTreeMap::new();
        let mut open = vec![String::new()];
        while let Some(folder) = open.pop() {
            for entry in fs::read_dir(format!("./{folder}"))? {
                let entry = entry?;
                let path = format!("{folder}{}", entry.file_name().to_string_lossy());
                let kind = match entry.file_type()? {
                    kind if kind.is_symlink() => Kind::Link(fs::read_link(&path)?.to_string_lossy().into()),
                    kind if kind.is_dir() => Kind::Folder,
                    _ => Kind::File,
                };
                if kind == Kind::Folder {
                    open.push(format!("{path}/"));
                }
                names.insert(path, kind);
            }
        }
        if names.get(".gitmodules") == Some(&Kind::File) {
            for path in submodules(&String::from_utf8_lossy(&repo::read(".gitmodules")?)) {
                names.extend(path.match_indices('/').map(|(end, _)| (path[..end].into(), Kind::Folder)));
                names.insert(path.into(), Kind::Submodule);
            }
        }
        Ok(Self(names))
    }

    /// Each link and its target.
    pub fn links(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(path, kind)| match kind {
            Kind::Link(target) => Some((path.as_str(), target.as_str())),
            _ => None,
        })
    }

    /// Everything inside `folder`, at any depth. The root is the empty path.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&String, &Kind)> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.0.range(prefix.clone()..).take_while(move |(path, _)| path.starts_with(&prefix))
    }
}

/// The folder that holds `path`.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn submodules(gitmodules: &str) -> impl Iterator<Item = &str> {
    let settings = gitmodules.lines().filter_map(|line| line.split_once('='));
    settings.filter(|(key, _)| key.trim() == "path").map(|(_, path)| path.trim().trim_matches('"'))
}
