//! Running one of the project's commands, after its `setup`.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::{Arc, MutexGuard};

use super::Ui;
use super::children::{self, Place};
use super::command_run::{Manner, Ran};
use super::copies::{Copies, RunsCopy};
use super::setup::{Preparation, Prepared};
use crate::base::{IoContext, Result, files};
use crate::config::{Command, Config};
use crate::policy::Name;
use crate::repo::copies::{ChildFolders, Edits, Leftovers, OpenCommand, Setup, TreeCopy};
use crate::repo::{Folder, ObjectId, RepoPath, Snapshots, Worktree, WorktreeContents};
use crate::view::{Change, Content, Tree};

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
    pub(super) copies: Arc<Copies>,
}

/// The run's copy of the tree, ready for one child.
pub(super) struct Loan<'a> {
    pub place: Place<'a>,
    copy: MutexGuard<'a, RunsCopy>,
    setups: Vec<Setup>,
    leftovers: Leftovers,
}

impl Loan<'_> {
    /// The child's edits, which can be read while this loan lasts.
    pub fn take_back(&mut self, has_passed: bool) -> Result<Edits> {
        let Some(copy) = &mut *self.copy else { return Ok(Edits::default()) };
        copy.take_back(&self.place.folders, &self.setups, self.leftovers, has_passed)
    }

    /// See [`crate::repo::copies::TreeCopy::note_open`].
    pub fn note_open(&self, command: Option<&OpenCommand>) -> Result<()> {
        self.copy.as_ref().map_or(Ok(()), |copy| copy.note_open(command))
    }
}

impl CommandRunner {
    pub(super) fn new(config: Arc<Config>, snapshots: Arc<Snapshots>, ui: Ui, copies: Copies) -> Self {
        Self { config, snapshots, ui, copies: Arc::new(copies) }
    }

    /// Runs a command on exactly the files of `tree`, in a copy where no agent works. `fixable` is sorted. The
    /// command's git shows all that differs from `staged_since` as staged. By default that is the tree's own commit.
    pub(crate) fn run_for_proof(
        &self,
        tree: &Tree,
        name: &Name,
        manner: Manner<'_>,
        fixable: &[RepoPath],
        staged_since: Option<&ObjectId>,
    ) -> Result<Proved> {
        let mut loan = match self.lend_copy(tree, name, self.copies.leftovers_of_proof(tree)?)? {
            Continue(loan) => loan,
            Break(ran) => return Ok(Proved { ran, edited: Vec::new(), fixes: Vec::new() }),
        };
        if let (Some(commit), Some((_, git))) = (staged_since, &loan.place.editable) {
            git.stage_all_since(commit)?;
        }
        let copy = loan.copy.as_ref();
        let (ran, was_intact) = std::thread::scope(|scope| {
            let is_intact = scope.spawn(|| copy.is_none_or(TreeCopy::is_intact));
            (self.run_alone(&loan.place, name, name, manner), is_intact.join().unwrap_or(false))
        });
        if !was_intact {
            // The command ran on a damaged copy, so its result says nothing.
            loan.copy.as_mut().map(TreeCopy::verify).transpose()?;
            drop(loan);
            return self.run_for_proof(tree, name, manner, fixable, staged_since);
        }
        let ran = ran?;
        let edits = loan.take_back(ran.passed())?;
        let mut proved = Proved { ran, edited: Vec::new(), fixes: Vec::new() };
        for path in edits.changed.iter().chain(&edits.removed) {
            match fixable.binary_search(path).map_or(Ok(None), |_| fix_of(&edits, path))? {
                Some(fix) => proved.fixes.push(fix),
                None => proved.edited.push(path.clone()),
            }
        }
        proved.fixes.sort_by(|one, other| one.path.cmp(&other.path));
        proved.edited.sort();
        Ok(proved)
    }

    /// Runs only the setups that the command `name` needs. Gives the run of the one that failed, if any did.
    pub(crate) fn prepare_for(&self, tree: &Tree, name: &Name) -> Result<Option<Ran>> {
        match self.lend_copy(tree, name, Leftovers::Discarded)? {
            Continue(mut loan) => loan.take_back(true).map(|_| None),
            Break(ran) => Ok(Some(ran)),
        }
    }

    /// Brings the run's copy to `tree` ahead of a command. Whatever goes wrong comes up again when that command starts.
    pub(crate) fn warm_up(&self, tree: &Tree) {
        let mut copy = self.copies.lock();
        let _ = self.copies.take(&mut copy).and_then(|copy| copy.hold_unverified(tree.contents()?));
    }

    /// Runs the setups that the command `name` needs, and readies the run's copy for it.
    pub(super) fn lend_copy<'a>(
        &'a self,
        tree: &'a Tree,
        name: &Name,
        leftovers: Leftovers,
    ) -> Result<Prepared<Loan<'a>>> {
        let is_layered = children::has_overlays(&tree.repo)?;
        let preparation = Preparation { runner: self, tree, step: name, command: Some(name) };
        let mut guard = self.copies.lock();
        (self.ui.progress)(name, "copying the tree");
        let mut setups = Vec::new();
        if is_layered {
            match preparation.layers(&mut guard)? {
                Continue(layers) => setups = layers,
                Break(ran) => return Ok(Break(ran)),
            }
        }
        let copy = self.copies.holding(&mut guard, tree)?;
        let folders = if is_layered {
            let own_setup = self.config.command(name.as_str())?.1.setup.as_ref();
            let group = own_setup.map_or(Command::SETUP, Name::as_str);
            copy.lend_layered(&setups, group, self.copies.base()?.as_ref().map(ObjectId::as_str), leftovers)?
        } else {
            if let Break(ran) = preparation.in_copy(copy, leftovers)? {
                return Ok(Break(ran));
            }
            copy.lend_in_place(leftovers)?
        };
        let place = self.copies.place(copy, folders, tree)?;
        Ok(Continue(Loan { place, copy: guard, setups, leftovers }))
    }

    /// Runs the command `name` after its setups. `worktree` has to hold `tree`.
    pub(super) fn run_in_worktree(
        &self,
        worktree: &Worktree,
        tree: &Tree,
        name: &Name,
        manner: Manner<'_>,
    ) -> Result<Ran> {
        match (Preparation { runner: self, tree, step: name, command: Some(name) }).for_worktree(worktree)? {
            Continue(folders) => self.run_alone(&self.place_in(worktree, folders, tree)?, name, name, manner),
            Break(ran) => Ok(ran),
        }
    }

    /// Runs `setup` in `worktree` itself, for a person or a server. `None` if the project has none, or it has passed there
    /// with these dependencies. Progress is shown under `step`.
    pub fn set_up(&self, worktree: &Worktree, tree: &Tree, step: &Name) -> Result<Option<Ran>> {
        Ok(match (Preparation { runner: self, tree, step, command: None }).in_worktree(worktree)? {
            Continue(last) => last,
            Break(ran) => Some(ran),
        })
    }

    /// `folders` of `worktree`, which holds `tree`, with git. From now on, edits there count as a child's.
    pub(super) fn place_in<'t>(
        &self,
        worktree: &Worktree,
        folders: ChildFolders,
        tree: &'t Tree,
    ) -> Result<Place<'t>> {
        worktree.lend()?;
        let git = worktree.git_for_children(tree.contents()?, self.copies.branch()?.as_deref())?;
        Ok(Place { folders, editable: Some((tree, git)) })
    }
}

/// The edit to `path` as a fix. `None` if either side is a link, which no fix may touch.
fn fix_of(edits: &Edits, path: &RepoPath) -> Result<Option<Change>> {
    let mut sides = Vec::new();
    for root in [&edits.before, &edits.after] {
        let mut folder = Folder::open(root)?;
        sides.push(match folder.stat(path).or_cannot("read", path.as_str())? {
            Some(stat) if stat.is_link() => return Ok(None),
            Some(stat) if stat.is_file() => {
                files::check_size(path.as_str(), stat.size, WorktreeContents::MAX_FILE_BYTES)?;
                let mode = if stat.is_executable() { 0o755 } else { 0o644 };
                Some(Content::new(folder.read(path).or_cannot("read", path.as_str())?, mode))
            }
            _ => None,
        });
    }
    let (after, before) = (sides.pop().flatten(), sides.pop().flatten());
    Ok(Some(Change { path: path.clone(), before, after, is_unlisted: false }))
}
