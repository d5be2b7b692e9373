//! Finds the edits of a stage's command that was cut off, before its copy is used for anything else.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::pool::{is_pooled, lock_if_free};
use super::{ChildFolders, Contents, Leftovers, TreeCopy};
use crate::base::{Result, files, interrupt};
use crate::repo::{ObjectId, Snapshot, Snapshots, Worktree};

const NOTE: &str = "open-command";

/// A stage's command whose edits nobody has taken yet.
#[derive(Serialize, Deserialize)]
pub struct OpenCommand {
    pub run: String,
    /// The snapshot that the command started on, and the commit which that is based on.
    pub tree: ObjectId,
    pub head: Option<ObjectId>,
    pub folders: ChildFolders,
}

impl TreeCopy {
    /// Notes that `command` is about to start here. `None` notes that its edits are accounted for.
    pub fn note_open(&self, command: Option<&OpenCommand>) -> Result<()> {
        match command {
            Some(command) => {
                files::write_cache(&self.note(), serde_json::json!(command).to_string().as_bytes())
            }
            None => files::remove_tree(&self.note()),
        }
    }

    pub(super) fn has_open_command(&self) -> bool {
        self.note().exists()
    }

    /// The free copies in which a command of `run` was cut off.
    pub fn left_open_by(snapshots: &Arc<Snapshots>, run: &str) -> Result<Vec<Self>> {
        let parent = Worktree::parent(&snapshots.repo)?;
        let mut copies = Vec::new();
        for name in files::names_in(&parent)?.iter().filter(|name| is_pooled(name)) {
            let note = Worktree::at(snapshots, name)?.private.join(NOTE);
            if files::read_cached(&note).is_some_and(|command: OpenCommand| command.run == run)
                && let Some(lock) = lock_if_free(&parent, name)?
            {
                copies.push(Self::open(snapshots, name, lock)?);
            }
        }
        Ok(copies)
    }

    /// The command that was cut off here, with the tree as it left it. `None` if there is none, or it had changed nothing.
    pub fn cut_off_work(&mut self) -> Result<Option<(OpenCommand, Snapshot)>> {
        let Some(command) = files::read_cached::<OpenCommand>(&self.note()) else { return Ok(None) };
        match self.tree_left_by(&command) {
            Ok(work) => Ok((work.id != command.tree).then_some((command, work))),
            // A command may have left files that can't be read, which must not keep the copy from being used.
            Err(_) => interrupt::check().map(|()| None),
        }
    }

    fn tree_left_by(&mut self, command: &OpenCommand) -> Result<Snapshot> {
        let before = self.snapshots.load(&command.tree)?;
        let contents = Arc::new(Contents::of_snapshot(&self.snapshots, command.head.as_ref(), &before)?);
        let on_disk = self.with_files(|files| files.as_recorded(&contents))?;
        self.held = Some((contents, on_disk));
        let edits = self.take_back(&command.folders, &[], Leftovers::ForStages, false);
        self.held = None;
        Ok(edits?.applied_to(&before, &self.snapshots, |_| HashSet::new())?.snapshot)
    }

    fn note(&self) -> PathBuf {
        self.private.join(NOTE)
    }
}
