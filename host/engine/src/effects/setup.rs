//! Runs a setup command once for each set of inputs: into a layer that all copies share, or else in the folder itself.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;

use super::CommandRunner;
use super::children::{self, Place};
use super::command_run::{Manner, Ran};
use super::copies::{Audience, RunsCopy};
use crate::base::{Digest, Error, Result, files, shell};
use crate::config::Command;
use crate::confine;
use crate::policy::Name;
use crate::repo::copies::{ChildFolders, Leftovers, Setup, SetupRecord, Setups, TreeCopy};
use crate::repo::{ObjectId, Worktree};
use crate::view::Tree;

/// The project's `setup` runs again when one of these files changes, or one that its `pinned` covers.
const DEPENDENCY_FILES: [&str; 19] = [
    "Cargo.toml",
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    ".npmrc",
    ".yarnrc.yml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "uv.toml",
    ".python-version",
    "go.mod",
    "go.sum",
    "Gemfile",
    "pom.xml",
    "composer.json",
    "Pipfile",
];

/// What came of the setups before a command. `Break` has the run that takes the command's place: that of a setup which
/// failed, or which is the very command that was asked for.
pub(super) type Prepared<T> = ControlFlow<Ran, T>;

/// The setups that one child needs on one tree.
pub(super) struct Preparation<'a> {
    pub runner: &'a CommandRunner,
    pub tree: &'a Tree,
    /// Progress is shown under this step.
    pub step: &'a Name,
    /// The command that is to run. `None` for an agent or a person.
    pub command: Option<&'a Name>,
}

impl Preparation<'_> {
    /// The layers of the setups, topmost first. One that is missing is made, on the run's copy of the tree.
    pub fn layers(&self, copy: &mut RunsCopy) -> Result<Prepared<Vec<Setup>>> {
        let setups = Setups::of(&self.tree.repo)?;
        let copies = &self.runner.copies;
        let mut layers = Vec::new();
        for (name, command) in self.setups() {
            let inputs = self.key(name, command)?;
            let key_for = |audience| Digest::of_json(&(inputs, copies.name_of(audience)));
            let mut found = copies.audiences().filter_map(|it| setups.find(key_for(it)).transpose());
            let first = match found.next().transpose()? {
                Some(layer) => layer,
                None => {
                    let key = key_for(copies.audience_of(self.tree)?);
                    match self.make_layer(&setups, copy, name, key, &layers)? {
                        Continue(layer) => layer,
                        Break(ran) => return Ok(Break(ran)),
                    }
                }
            };
            let first_key = first.key;
            let is_outdated = first.follows_the_tree() && first.tree != self.whole_tree()?;
            layers.push(first);
            if is_outdated {
                let key = Digest::of_json(&(first_key, self.whole_tree()?));
                match self.make_layer(&setups, copy, name, key, &layers)? {
                    Continue(second) => layers.push(second),
                    Break(ran) => return Ok(Break(ran)),
                }
            }
        }
        layers.reverse();
        Ok(Continue(layers))
    }

    fn make_layer(
        &self,
        setups: &Setups<'_>,
        copy: &mut RunsCopy,
        name: &Name,
        key: Digest,
        below: &[Setup],
    ) -> Result<Prepared<Setup>> {
        let copy = self.runner.copies.holding(copy, self.tree)?;
        copy.verify()?;
        let mut last = None;
        let layer = setups.make(key, copy, below, |folders| {
            let ran = self.run(name, &self.runner.copies.place(copy, folders.clone(), self.tree)?)?;
            Ok(last.insert(ran).passed())
        })?;
        match (layer, last) {
            (_, Some(ran)) if self.ends_with(&ran) => Ok(Break(ran)),
            (Some(layer), _) => Ok(Continue(layer)),
            (None, _) => Err(Error::failed(format!("what `{name}` made has vanished")).hint("run again")),
        }
    }

    /// Cleans `copy` for a command whose leftovers are to be as `leftovers`, and runs the setups that are due there.
    pub fn in_copy(&self, copy: &mut TreeCopy, leftovers: Leftovers) -> Result<Prepared<()>> {
        let copies = &self.runner.copies;
        copy.verify()?;
        let (records, base) = (copy.setup_records(), copies.base()?);
        let base = base.as_ref().map(ObjectId::as_str);
        let is_anothers = |name: &String| {
            let owner = SetupRecord::read(&records.join(name)).and_then(|record| record.owner);
            owner.is_some_and(|owner| owner != copies.owner())
        };
        if files::names_in(&records)?.iter().any(is_anothers) {
            copy.forget_setups()?;
        }
        let is_any_due = !self.due(&records)?.is_empty();
        copy.clean_in_place(base, if is_any_due { Leftovers::Discarded } else { leftovers })?;
        if is_any_due {
            copy.keep_only_caches()?;
        }
        for (name, key) in self.due(&records)? {
            files::remove_tree(&records.join(name.as_str()))?;
            let folders = copy.lend_in_place(Leftovers::Discarded)?;
            let ran = self.run(name, &copies.place(copy, folders.clone(), self.tree)?)?;
            let follows_the_tree = ran.passed() && copy.keep_generated()?;
            copy.take_back(&folders, &[], Leftovers::Kept, ran.passed())?;
            if ran.passed() {
                let owner =
                    (copies.audience_of(self.tree)? == Audience::Owner).then(|| copies.owner().into());
                let tree = if follows_the_tree { Some(self.whole_tree()?) } else { None };
                SetupRecord { key, tree, owner }.write(&records.join(name.as_str()))?;
            }
            if self.ends_with(&ran) {
                return Ok(Break(ran));
            }
        }
        Ok(Continue(()))
    }

    /// Runs the setups that are due in `worktree` itself, where someone who is not confined can use what they make.
    /// `Continue` has the last that ran.
    pub fn in_worktree(&self, worktree: &Worktree) -> Result<Prepared<Option<Ran>>> {
        let (records, snapshot) = (worktree.setup_records(), self.tree.snapshot()?);
        let mut last = None;
        for (name, key) in self.due(&records)? {
            files::remove_tree(&records.join(name.as_str()))?;
            files::create_private_dir(&records)?;
            let ran =
                self.run(name, &self.runner.place_in(worktree, worktree.child_folders(), self.tree)?)?;
            let made = snapshot.files.differences(&worktree.observe()?.snapshot.files);
            worktree.set_generated(made.iter().filter(|it| it.old.is_none()).map(|it| &it.path))?;
            worktree.restore(&worktree.observe()?, snapshot)?;
            if ran.passed() {
                let tree = if worktree.has_generated() { Some(self.whole_tree()?) } else { None };
                SetupRecord { key, tree, owner: None }.write(&records.join(name.as_str()))?;
            }
            if self.ends_with(&ran) {
                return Ok(Break(ran));
            }
            last = Some(ran);
        }
        Ok(Continue(last))
    }

    /// The folders for a confined child that edits `worktree`.
    pub fn for_worktree(&self, worktree: &Worktree) -> Result<Prepared<ChildFolders>> {
        if self.setups().next().is_none() {
            return Ok(Continue(worktree.child_folders()));
        }
        if children::has_overlays(&self.tree.repo)? && !worktree.setup_records().exists() {
            let layers = match self.layers(&mut self.runner.copies.lock())? {
                Continue(layers) => layers,
                Break(ran) => return Ok(Break(ran)),
            };
            if let Some(folders) = worktree.on_top_of(&layers)? {
                self.runner.copies.keep_in_use(layers);
                return Ok(Continue(folders));
            }
        }
        Ok(self.in_worktree(worktree)?.map_continue(|_| worktree.child_folders()))
    }

    fn setups(&self) -> impl Iterator<Item = (&Name, &Command)> {
        self.runner.config.setups_of(self.command)
    }

    /// The setups that have no valid record in the folder `records`, each with its key.
    fn due(&self, records: &Path) -> Result<Vec<(&Name, Digest)>> {
        let mut due = Vec::new();
        for (name, command) in self.setups() {
            let key = self.key(name, command)?;
            let is_done = match SetupRecord::read(&records.join(name.as_str())) {
                Some(SetupRecord { tree: Some(tree), .. }) if tree != self.whole_tree()? => false,
                Some(record) => record.key == key,
                None => false,
            };
            if !is_done {
                due.push((name, key));
            }
        }
        Ok(due)
    }

    /// A digest of all that the result of a setup is taken to depend on.
    fn key(&self, name: &Name, command: &Command) -> Result<Digest> {
        let installs_dependencies = name.as_str() == Command::SETUP || command.pinned.is_empty();
        let named: Vec<_> = shell::commands_with_nested(&command.run).concat();
        let inputs = self.tree.contents()?.digest(|path, is_submodule| {
            (installs_dependencies && (is_submodule || is_dependency_file(path)))
                || command.pinned.covers(path)
                || named.iter().any(|word| word.trim_start_matches("./") == path)
        });
        let confinement = children::confinement(&self.tree.repo)?;
        // A setup downloads only what the user's caches lack.
        Ok(Digest::of_json(&(command, inputs, confinement, confine::users_caches())))
    }

    fn whole_tree(&self) -> Result<Digest> {
        Ok(self.tree.contents()?.whole_digest())
    }

    fn run(&self, name: &Name, place: &Place<'_>) -> Result<Ran> {
        self.runner.run_alone(place, self.step, name, Manner::With(&[]))
    }

    fn ends_with(&self, ran: &Ran) -> bool {
        !ran.passed() || Some(&ran.command) == self.command
    }
}

fn is_dependency_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    DEPENDENCY_FILES.contains(&name)
        || (name.ends_with(".lock") && !path.starts_with(".flow/"))
        || (name.contains("requirements") && name.ends_with(".txt"))
}
