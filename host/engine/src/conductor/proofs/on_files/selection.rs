//! Which files a command is to work on.

use std::collections::BTreeSet;

use crate::base::Result;
use crate::conductor::run::Run;
use crate::config::Command;
use crate::effects::{Span, as_commit};
use crate::repo::listing::Entry;
use crate::repo::{ObjectId, RepoPath, is_in_store};
use crate::view::Tree;

/// The paths in scope that a command's `on` matches, outside `.flow/`.
pub(super) struct Selection {
    /// The regular files. Sorted.
    pub files: Vec<RepoPath>,
    /// What a `pass_files` command is given.
    pub arguments: Vec<RepoPath>,
    pub has_work: bool,
    /// The run builds a branch that has changed nothing yet.
    pub is_baseline: bool,
    /// The commit that the change in scope starts from, if one is named or the run builds a branch.
    pub start: Option<ObjectId>,
}

/// The paths in scope, by their kind.
#[derive(Default)]
struct InScope {
    files: Vec<RepoPath>,
    /// Links, submodules and removed files.
    others: BTreeSet<RepoPath>,
    submodules: Vec<RepoPath>,
}

impl Selection {
    /// In a build, the scope is all that the branch changes, whichever task changed it, since evidence is about that.
    pub fn of(run: &Run, command: &Command, wants_whole_tree: bool) -> Result<Self> {
        // Hook runners choose for themselves: some hooks look at links, and `always_run` ones have to see a removal.
        let wants_others = !command.pass_files || command.runs_hooks();
        let is_branch = run.effects().builds_a_spec() && !wants_whole_tree;
        let start = match (wants_whole_tree, is_branch) {
            (true, _) => None,
            (_, true) => run.effects().build()?.fork_point(run.tree())?,
            _ => run.tree().scope.base.clone(),
        };
        let InScope { mut files, mut others, submodules } = if wants_whole_tree {
            InScope::of_entries(run.tree().whole()?)
        } else if is_branch {
            InScope::of_branch(run, start.clone())?
        } else {
            InScope::of_tree(run.tree(), wants_others)?
        };
        files.retain(|path| !is_in_store(path));
        others.retain(|path| !is_in_store(path));
        // A command that judges the whole tree has to pass before the first edit, or an agent is blamed for the base.
        let is_baseline = is_branch && files.is_empty() && others.is_empty();

        files.retain(|path| command.is_on(path));
        others.retain(|path| wants_others && command.is_on(path));
        let arguments: Vec<_> = files.iter().cloned().chain(others).collect();
        let may_hold_one =
            |folder: &RepoPath| command.on.as_ref().is_none_or(|on| on.reaches_into(folder.as_str()));
        let has_work = !arguments.is_empty()
            || (!command.pass_files && (submodules.iter().any(may_hold_one) || is_baseline));
        Ok(Self { files, arguments, has_work, is_baseline, start })
    }
}

impl InScope {
    fn of_branch(run: &Run, from: Option<ObjectId>) -> Result<Self> {
        let changes = run.effects().change_set_of(&Span { from, to: as_commit(run.tree())? })?;
        let mut found = Self::default();
        for change in changes.iter() {
            found.add(&change.path, change.new.as_ref());
        }
        Ok(found)
    }

    /// Without `wants_others`, this starts no git process that a stage would not.
    fn of_tree(tree: &Tree, wants_others: bool) -> Result<Self> {
        let scoped = tree.scoped()?;
        let mut found = Self::of_entries(scoped);
        if !wants_others {
            return Ok(found);
        }
        let mut others = tree.changed_paths()?;
        if !tree.scope.is_change() {
            others.extend(tree.whole()?.iter().filter(|it| !it.stat.is_file()).map(|it| it.path.clone()));
        }
        let is_named = tree.scope.covers();
        found.others =
            others.into_iter().filter(|path| is_named(path) && scoped.find(path).is_none()).collect();
        let is_folder = |path: &&RepoPath| tree.repo.root.join(path.to_path()).is_dir();
        found.submodules = found.others.iter().filter(is_folder).cloned().collect();
        Ok(found)
    }

    fn of_entries(entries: &[Entry]) -> Self {
        let mut found = Self::default();
        for entry in entries {
            found.add(&entry.path, Some(entry));
        }
        found
    }

    fn add(&mut self, path: &RepoPath, entry: Option<&Entry>) {
        match entry {
            Some(entry) if entry.stat.is_file() => return self.files.push(path.clone()),
            Some(entry) if entry.stat.is_submodule() => self.submodules.push(path.clone()),
            _ => {}
        }
        self.others.insert(path.clone());
    }
}
