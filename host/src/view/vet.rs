//! The refusals that depend on the whole set of changes, or on what is on disk out of the stage's sight.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Change, Content, Tree};
use crate::base::{IoContext, Result, user_dirs};
use crate::policy::{Access, Denial, Place, Refusal, Right};
use crate::repo::{Folder, Repo, RepoPath, listing};

/// The first reason why `changes` may not land. Where one replaces an ignored file that the grant
/// names, this fills in that file as its `before`.
pub fn vet(tree: &Tree, access: &Access, changes: &mut Vec<Change>) -> Result<Option<Denial>> {
    if changes.is_empty() {
        return Ok(None);
    }
    let mut disk = Disk { repo: &tree.repo, folder: Folder::open(&tree.repo.root)? };
    let rules = [Disk::in_our_folders, Disk::obstructed, Disk::confusable];
    for rule in rules {
        if let Some((path, why)) = rule(&mut disk, changes)? {
            return Ok(Some(Denial::new(Right::Write, path.as_str(), Refusal::Never(why.into()))));
        }
    }
    let denial = disk.admit_ignored(access, changes)?;
    changes.retain(|change| change.before != change.after);
    Ok(denial)
}

struct Disk<'a> {
    repo: &'a Repo,
    folder: Folder,
}

type Objection = Result<Option<(RepoPath, String)>>;

impl Disk<'_> {
    /// Where the repository is the home folder, compiled code and trust records lie in the tree.
    fn in_our_folders(&mut self, changes: &[Change]) -> Objection {
        for ours in [user_dirs::cache(), user_dirs::state()].into_iter().flatten() {
            let Ok(inside) = user_dirs::resolve(&ours).strip_prefix(&self.repo.root).map(ToOwned::to_owned)
            else {
                continue;
            };
            if let Some(change) = changes.iter().find(|change| change.path.to_path().starts_with(&inside)) {
                return Ok(Some((change.path.clone(), "stagekeep keeps its own files there".into())));
            }
        }
        Ok(None)
    }

    /// Links, other repositories, and files or folders that the stage couldn't see.
    fn obstructed(&mut self, changes: &[Change]) -> Objection {
        let removed: BTreeSet<_> =
            changes.iter().filter(|change| change.after.is_none()).map(|change| &change.path).collect();
        let submodules = listing::submodules(self.repo)?;
        let mut cleared = BTreeSet::new();
        for Change { path, .. } in changes.iter().filter(|change| change.before.is_none()) {
            for folder in path.folders().filter(|folder| cleared.insert(folder.clone())) {
                let why = match self.stat(&folder)? {
                    Some(stat) if stat.is_link() => "is a symlink",
                    Some(stat) if !stat.is_folder() && !removed.contains(&folder) => "is a file",
                    _ if submodules.contains(&folder) || self.stat(&folder.join(".git"))?.is_some() => {
                        "is another repository"
                    }
                    _ => continue,
                };
                return Ok(Some((path.clone(), format!("`{folder}` {why}"))));
            }
            let is_emptied = || removed.iter().any(|gone| gone.is_within(path));
            if self.stat(path)?.is_some_and(|stat| !(stat.is_file() || stat.is_folder() && is_emptied())) {
                return Ok(Some((path.clone(), "a folder, symlink or special file is there".into())));
            }
        }
        Ok(None)
    }

    /// Names that another file system would merge, and folders that git would take for a repository
    /// and read a config from.
    fn confusable(&mut self, changes: &[Change]) -> Objection {
        let mut added: BTreeMap<RepoPath, BTreeMap<String, &RepoPath>> = BTreeMap::new();
        for change in changes.iter().filter(|change| change.after.is_some()) {
            for part in change.path.folders().chain([change.path.clone()]) {
                added.entry(part.parent()).or_default().insert(part.name().to_owned(), &change.path);
            }
        }
        let removed: BTreeSet<_> =
            changes.iter().filter(|change| change.after.is_none()).map(|change| &change.path).collect();
        for (folder, names) in added {
            let mut present = self.folder.names(&folder).or_cannot("list", folder.as_str())?;
            present.retain(|name| !removed.contains(&folder.join(name)));
            let mut folded: HashMap<_, _> = present.iter().map(|name| (Place::fold(name), name)).collect();
            let present: BTreeSet<_> = present.iter().collect();
            for (name, &path) in names.iter().filter(|(name, _)| !present.contains(name)) {
                if let Some(twin) = folded.insert(Place::fold(name), name) {
                    let why = format!("on macOS and Windows, `{name}` and `{twin}` are the same name");
                    return Ok(Some((path.clone(), why)));
                }
            }
            let has = |name: &str| folded.contains_key(name);
            if let Some(&path) = names
                .values()
                .next()
                .filter(|_| has("head") && (has("commondir") || has("objects") && has("refs")))
            {
                return Ok(Some((path.clone(), format!("git would take `{folder}` for a bare repository"))));
            }
        }
        Ok(None)
    }

    /// Nothing shows a change to an ignored file, and many of them run later (`node_modules`, `.venv`).
    fn admit_ignored(&mut self, access: &Access, changes: &mut [Change]) -> Result<Option<Denial>> {
        let spelled = |path: &RepoPath| -> Vec<RepoPath> {
            let parts = access
                .granted
                .write
                .spelled_parts(path.as_str())
                .filter_map(|part| RepoPath::parse(part).ok());
            // A folder that doesn't exist yet matches `dist/` only through something in it.
            parts.map(|part| if part == *path { part } else { part.join("-") }).collect()
        };
        let mut new: Vec<_> = changes.iter_mut().filter(|change| change.before.is_none()).collect();
        let asked: Vec<_> = new
            .iter()
            .flat_map(|change| spelled(&change.path).into_iter().chain([change.path.clone()]))
            .collect();
        let ignored = listing::ignored(self.repo, &asked)?;
        for change in new.iter_mut().filter(|change| ignored.contains(&change.path)) {
            let path = &change.path;
            if !spelled(path).iter().any(|part| ignored.contains(part)) {
                return Ok(Some(Denial::new(
                    Right::Write,
                    path.as_str(),
                    Refusal::NotNamed("git ignores it"),
                )));
            }
            if let Some(stat) = self.stat(path)? {
                change.before =
                    Some(Content::new(self.folder.read(path).or_cannot("read", path.as_str())?, stat.mode));
            }
        }
        Ok(None)
    }

    fn stat(&mut self, path: &RepoPath) -> Result<Option<crate::repo::Stat>> {
        self.folder.stat(path).or_cannot("read", path.as_str())
    }
}
