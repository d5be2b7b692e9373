//! Running one of the project's commands, after its `setup`.

use std::sync::Arc;

use super::command_run::{Manner, Ran};
use super::worktrees::disposable;
use super::{Ui, children};
use crate::base::{Digest, Result, files};
use crate::config::{Command, Config};
use crate::policy::Name;
use crate::repo::listing::Entry;
use crate::repo::{Difference, RepoPath, Snapshots, Worktree};
use crate::view::{Change, Content, Tree};

/// `setup` runs again when one of these files changes, or one that its `pinned` covers.
const DEPENDENCY_FILES: [&str; 15] = [
    "Cargo.toml",
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "go.mod",
    "go.sum",
    "Gemfile",
    "pom.xml",
    "composer.json",
    "Pipfile",
];

/// What a command did to a copy of a tree.
pub(crate) struct Proved {
    pub ran: Ran,
    /// The files of the tree that it changed or removed, other than the fixes.
    pub edited: Vec<RepoPath>,
    /// Its edits to the files that it may fix, with their bytes as checked out.
    pub fixes: Vec<Change>,
}

/// Runs the project's commands, confined.
#[derive(Clone)]
pub struct CommandRunner {
    pub(super) config: Arc<Config>,
    pub(super) snapshots: Arc<Snapshots>,
    pub(super) ui: Ui,
    /// The name of the worktree in which proofs run their commands. No agent works there, so none can rig the files
    /// that git ignores.
    check_worktree: String,
}

impl CommandRunner {
    pub(super) fn new(
        config: Arc<Config>,
        snapshots: Arc<Snapshots>,
        ui: Ui,
        check_worktree: String,
    ) -> Self {
        Self { config, snapshots, ui, check_worktree }
    }

    /// The worktree for proofs, made to hold `tree`.
    pub(super) fn check_worktree(&self, tree: &Tree) -> Result<Worktree> {
        disposable(&self.snapshots, &self.check_worktree, tree.snapshot()?)
    }

    /// Runs a command on exactly the files of `tree`. `fixable` is sorted.
    pub(crate) fn run_for_proof(
        &self,
        tree: &Tree,
        name: &Name,
        manner: Manner<'_>,
        fixable: &[RepoPath],
    ) -> Result<Proved> {
        let lock = Worktree::parent(&self.snapshots.repo)?.join(format!("{}.lock", self.check_worktree));
        (self.ui.progress)(name, "waiting for another check");
        let _lock = files::wait_for_lock(&lock)?;
        (self.ui.progress)(name, "copying the tree");
        let worktree = self.check_worktree(tree)?;
        let ran = self.run(&worktree, tree, name, manner)?;
        let mut proved = Proved { ran, edited: Vec::new(), fixes: Vec::new() };
        let content = |entry: &Entry| -> Result<Option<Content>> {
            let Some(blob) = &entry.blob else { return Ok(None) };
            Ok(Some(Content::new(self.snapshots.objects.read(blob)?, entry.stat.mode)))
        };
        for Difference { path, old, new } in
            tree.snapshot()?.files.differences(&worktree.observe()?.snapshot.files)
        {
            let Some(old) = old else { continue };
            if fixable.binary_search(&path).is_ok() && new.as_ref().is_none_or(|new| new.stat.is_file()) {
                let after = new.as_ref().map_or(Ok(None), content)?;
                proved.fixes.push(Change { path, before: content(&old)?, after, is_unlisted: false });
            } else {
                proved.edited.push(path);
            }
        }
        Ok(proved)
    }

    /// Runs `setup` if that is due, and then the command `name`. `worktree` has to hold `tree`.
    pub(super) fn run(
        &self,
        worktree: &Worktree,
        tree: &Tree,
        name: &Name,
        manner: Manner<'_>,
    ) -> Result<Ran> {
        match self.set_up(worktree, tree, name)? {
            Some(setup) if !setup.passed() || setup.command == *name => Ok(setup),
            _ => self.run_alone(worktree, tree, name, name, manner),
        }
    }

    /// Runs `setup` in `worktree`. `None` if the project has none, or it has passed there with these dependencies.
    /// Progress is shown under `step`.
    pub fn set_up(&self, worktree: &Worktree, tree: &Tree, step: &Name) -> Result<Option<Ran>> {
        let Some((name, setup)) = self.config.commands.get_key_value(Command::SETUP) else { return Ok(None) };
        let decides = |path: &RepoPath| {
            let file = path.name();
            DEPENDENCY_FILES.contains(&file)
                || file.ends_with(".lock")
                || (file.contains("requirements") && file.ends_with(".txt"))
                || setup.pinned.covers(path.as_str())
        };
        let snapshot = tree.snapshot()?;
        let inputs: Vec<_> = snapshot
            .files
            .iter()
            .filter(|entry| decides(&entry.path))
            .map(|entry| (&entry.path, &entry.blob))
            .collect();
        let confinement = children::confinement(&self.snapshots.repo)?.name();
        // Files that `setup` generates may come from any file of the tree, so it then runs for each new tree.
        let state = || {
            Digest::of_json(&(setup, &inputs, confinement, worktree.has_generated().then_some(&snapshot.id)))
                .hex()
        };
        let record = worktree.private.join("set-up");
        if std::fs::read_to_string(&record).is_ok_and(|done| done == state()) {
            return Ok(None);
        }

        files::remove_tree(&record)?;
        let ran = self.run_alone(worktree, tree, step, name, Manner::With(&[]))?;
        let made = snapshot.files.differences(&worktree.observe()?.snapshot.files);
        worktree.set_generated(
            made.iter().filter(|difference| difference.old.is_none()).map(|difference| &difference.path),
        )?;
        worktree.restore(&worktree.observe()?, snapshot)?;
        if ran.passed() {
            files::write_cache(&record, state().as_bytes())?;
        }
        Ok(Some(ran))
    }
}
