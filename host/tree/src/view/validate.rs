//! Checks a stage's changes against the rules that can't be checked write by write, because they depend on the whole
//! set of changes or on files that the stage can't see.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Change, Source, Tree};
use crate::base::{IoContext, Result, user_dirs};
use crate::policy::{Access, Denial, ProtectedPath, Refusal, Right};
use crate::repo::{Folder, RepoPath, Stat, listing, submodules};

/// A path that changes. The rules here don't need a file's bytes.
pub struct Touch<'a> {
    pub path: &'a RepoPath,
    pub is_new: bool,
    pub is_removed: bool,
    /// Whether git did not list the path before, because the file is new or ignored.
    pub is_unlisted: bool,
}

/// Gives the first reason why `changes` may not be applied to `tree`, if there is one.
pub fn validate_changes(tree: &Tree, access: &Access, changes: &[Change]) -> Result<Option<Denial>> {
    let touches = changes.iter().map(|change| Touch {
        path: &change.path,
        is_new: change.before.is_none(),
        is_removed: change.after.is_none(),
        is_unlisted: change.is_unlisted,
    });
    validate_paths(tree, access, &touches.collect::<Vec<_>>())
}

/// As [`validate_changes`], for changes whose bytes have not been read.
pub fn validate_paths(tree: &Tree, access: &Access, changes: &[Touch<'_>]) -> Result<Option<Denial>> {
    if changes.is_empty() {
        return Ok(None);
    }
    let mut disk = Disk { tree, folder: Folder::open(&tree.repo.root)? };
    let rules = [Disk::in_our_folders, Disk::obstructed, Disk::confusable];
    for rule in rules {
        if let Some((path, why)) = rule(&mut disk, changes)? {
            return Ok(Some(Denial::new(Right::Write, path.as_str(), Refusal::Never(why.into()))));
        }
    }
    disk.ignored_and_not_named(access, changes)
}

/// What really exists at the tree's paths, ignored files included. For a snapshot, that is only its files.
struct Disk<'a> {
    tree: &'a Tree,
    folder: Folder,
}

/// The path that a rule refuses, and why.
type Objection = Result<Option<(RepoPath, String)>>;

impl Disk<'_> {
    /// Refuses changes in stagekeep's cache and state folders. If the repository is the home folder, compiled code and
    /// trust records lie in the tree.
    fn in_our_folders(&mut self, changes: &[Touch<'_>]) -> Objection {
        for ours in [user_dirs::cache(), user_dirs::state()].into_iter().flatten() {
            let Ok(inside) =
                user_dirs::resolve(&ours).strip_prefix(&self.tree.repo.root).map(ToOwned::to_owned)
            else {
                continue;
            };
            if let Some(change) = changes.iter().find(|change| change.path.to_path().starts_with(&inside)) {
                return Ok(Some((change.path.clone(), "stagekeep keeps its own files there".into())));
            }
        }
        Ok(None)
    }

    /// Refuses a path that lies behind a link or a file or in another repository, and a new file where something else
    /// exists.
    fn obstructed(&mut self, changes: &[Touch<'_>]) -> Objection {
        let removed: BTreeSet<_> =
            changes.iter().filter(|change| change.is_removed).map(|change| change.path).collect();
        let mut submodules = listing::submodules(&self.tree.repo)?;
        if let Source::Stored { head: Some(head), .. } = &self.tree.source {
            submodules
                .extend(submodules::pointers(&self.tree.repo, head)?.into_iter().map(|entry| entry.path));
        }
        let mut checked_folders = BTreeSet::new();
        for &Touch { path, is_new, .. } in changes {
            for folder in path.folders().rev().take_while(|folder| checked_folders.insert(folder.clone())) {
                let why = match self.stat(&folder)? {
                    Some(stat) if stat.is_link() => "is a symlink",
                    Some(stat) if !stat.is_folder() && !removed.contains(&folder) => "is a file",
                    _ if submodules.contains(&folder) => "is a submodule, and so another repository",
                    _ if self.stat(&folder.join(".git"))?.is_some() => "is another repository",
                    _ => continue,
                };
                return Ok(Some((path.clone(), format!("`{folder}` {why}"))));
            }
            let is_emptied = || {
                removed
                    .range::<&RepoPath, _>(&path.join("")..)
                    .next()
                    .is_some_and(|gone| gone.is_within(path))
            };
            if is_new
                && self.stat(path)?.is_some_and(|stat| !(stat.is_file() || stat.is_folder() && is_emptied()))
            {
                return Ok(Some((path.clone(), "a folder, symlink or special file is there".into())));
            }
        }
        Ok(None)
    }

    /// Refuses two names that another file system would take for one, and a folder that git would take for a repository
    /// and read a config from.
    fn confusable(&mut self, changes: &[Touch<'_>]) -> Objection {
        let mut added: BTreeMap<RepoPath, BTreeMap<String, &RepoPath>> = BTreeMap::new();
        for change in changes.iter().filter(|change| !change.is_removed) {
            for part in change.path.folders().chain([change.path.clone()]).rev() {
                if added
                    .entry(part.parent())
                    .or_default()
                    .insert(part.name().to_owned(), change.path)
                    .is_some()
                {
                    break;
                }
            }
        }
        let removed: BTreeSet<_> =
            changes.iter().filter(|change| change.is_removed).map(|change| change.path).collect();
        for (folder, names) in added {
            let mut present = self.names(&folder)?;
            present.retain(|name| !removed.contains(&folder.join(name)));
            let mut folded: HashMap<_, _> =
                present.iter().map(|name| (ProtectedPath::fold(name), name)).collect();
            let present: BTreeSet<_> = present.iter().collect();
            for (name, &path) in names.iter().filter(|(name, _)| !present.contains(name)) {
                if let Some(other) = folded.insert(ProtectedPath::fold(name), name) {
                    let why = format!("on macOS and Windows, `{name}` and `{other}` are the same name");
                    return Ok(Some((path.clone(), why)));
                }
            }
            let has = |name: &str| folded.contains_key(name);
            let looks_like_repository = has("head") && (has("commondir") || has("objects") && has("refs"));
            if looks_like_repository && let Some(&path) = names.values().next() {
                return Ok(Some((path.clone(), format!("git would take `{folder}` for a bare repository"))));
            }
        }
        Ok(None)
    }

    /// Refuses a change to an ignored file unless the grant names the file or its ignored folder. No diff shows such a
    /// change, and many ignored files are run later, as in `node_modules` and `.venv`.
    fn ignored_and_not_named(&self, access: &Access, changes: &[Touch<'_>]) -> Result<Option<Denial>> {
        let new: Vec<_> =
            changes.iter().filter(|change| change.is_unlisted).map(|change| change.path.clone()).collect();
        let ignored = listing::ignored(&self.tree.repo, &new)?;
        let mut folders = BTreeMap::new();
        for path in new.iter().filter(|&path| ignored.contains(path)) {
            let mut is_named = false;
            for part in access
                .granted
                .write
                .spelled_parts(path.as_str())
                .filter_map(|part| RepoPath::parse(part).ok())
            {
                is_named |= part == *path
                    || folders.entry(part).or_insert_with_key(|part| self.is_ignored_folder(part)).clone()?;
            }
            if !is_named {
                return Ok(Some(Denial::new(
                    Right::Write,
                    path.as_str(),
                    Refusal::NotNamed("git ignores it"),
                )));
            }
        }
        Ok(None)
    }

    /// Whether git would ignore a new file in `folder`, and lists nothing there except dot files such as `.gitkeep`.
    fn is_ignored_folder(&self, folder: &RepoPath) -> Result<bool> {
        let files = self.tree.whole()?;
        let is_bare = files[files.under(folder)].iter().all(|entry| entry.path.name().starts_with('.'));
        Ok((is_bare || self.is_stored())
            && !listing::ignored(&self.tree.repo, &[folder.join("-")])?.is_empty())
    }

    fn stat(&mut self, path: &RepoPath) -> Result<Option<Stat>> {
        if !self.is_stored() {
            return self.folder.stat(path).or_cannot("read", path.as_str());
        }
        let files = self.tree.whole()?;
        let folder = Stat { mode: 0o040_000, size: 0, stamp: Default::default() };
        Ok(files.find(path).map(|entry| entry.stat).or((!files.under(path).is_empty()).then_some(folder)))
    }

    fn names(&mut self, folder: &RepoPath) -> Result<Vec<String>> {
        if !self.is_stored() {
            return self.folder.names(folder).or_cannot("list", folder.as_str());
        }
        let files = self.tree.whole()?;
        let start = folder.prefix().len();
        let names = files[files.under(folder)]
            .iter()
            .filter_map(|entry| entry.path.as_str()[start..].split('/').next());
        Ok(names.collect::<BTreeSet<_>>().into_iter().map(String::from).collect())
    }

    fn is_stored(&self) -> bool {
        matches!(self.tree.source, Source::Stored { .. })
    }
}
