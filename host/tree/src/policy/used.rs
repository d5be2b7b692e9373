//! What a stage was granted, beside the narrower grant that would have done.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Access, Globs, Grant, Right};
use crate::repo::{Listing, RepoPath};

/// More globs than this are no easier to judge than the grant that they would replace.
const MOST_GLOBS: usize = 8;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Used {
    pub granted: Grant,
    pub needed: Grant,
}

impl Access {
    /// A few globs that cover `paths`, and none of `files` outside the grant. If there are none, the grant's own
    /// globs.
    pub fn narrowed(&self, right: Right, paths: &BTreeSet<RepoPath>, files: &Listing) -> Globs {
        let literal = |path: &RepoPath| Globs::literal(path.as_str());
        let is_most = paths.len() > MOST_GLOBS && paths.len() * 2 > files.len();
        let candidates = [
            (paths.len() <= MOST_GLOBS / 2).then(|| paths.iter().map(literal).collect()),
            (!is_most).then(|| by_folder(paths, true)),
            (!is_most).then(|| by_folder(paths, false)),
        ];
        let fitting = |written: Vec<String>| {
            let globs = Globs::parse(written).ok().filter(|globs| globs.written().len() <= MOST_GLOBS)?;
            let granted = Grant {
                read: globs.clone(),
                write: globs.clone(),
                executable: globs.clone(),
                ..Grant::default()
            };
            let narrow = Self { granted, requested: self.requested.clone() };
            let is_wider = || {
                files.iter().any(|file| narrow.allows(right, &file.path) && !self.allows(right, &file.path))
            };
            (paths.iter().all(|path| narrow.allows(right, path))
                && (paths.len() <= MOST_GLOBS / 2 || !is_wider()))
            .then_some(globs)
        };
        candidates.into_iter().flatten().find_map(fitting).unwrap_or_else(|| right.of(&self.granted).clone())
    }
}

/// Groups `paths` by top folder and, `with_extension`, by extension. Gives one glob for each group, which starts at
/// the deepest folder that the group's paths share.
fn by_folder(paths: &BTreeSet<RepoPath>, with_extension: bool) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<&RepoPath>> = BTreeMap::new();
    for path in paths {
        let extension = match path.name().rsplit_once('.') {
            Some((_, extension)) if with_extension => Some(extension),
            _ => None,
        };
        groups.entry((path.folders().next(), extension)).or_default().push(path);
    }
    let globs = |((_, extension), group): ((_, Option<&str>), Vec<&RepoPath>)| {
        let shared = group[0].folders().rfind(|folder| group.iter().all(|path| path.is_within(folder)));
        let name = extension.map(|extension| format!("*.{}", Globs::literal(extension)));
        match (shared, name) {
            (Some(folder), name) if group.len() > 1 => {
                vec![format!(
                    "{}/**{}",
                    Globs::literal(folder.as_str()),
                    name.map(|name| format!("/{name}")).unwrap_or_default()
                )]
            }
            (None, Some(name)) if group.len() > 1 => vec![name],
            _ => group.iter().map(|path| Globs::literal(path.as_str())).collect(),
        }
    };
    groups.into_iter().flat_map(globs).collect()
}
