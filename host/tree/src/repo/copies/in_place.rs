//! Lends a copy to a child that writes to the copy itself, as it must where there are no overlays. The child's edits are
//! found by a scan, and its leftovers are told by their times.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files::{is_as_written, nanoseconds, open};
use super::setups::is_generated_from_the_tree;
use super::sweep::{self, Survey, Sweep};
use super::{ChildFolders, Edits, Leftovers, TreeCopy};
use crate::base::{Digest, IoContext, Result, files, interrupt, now_ns};
use crate::process::trash;
use crate::repo::{Folder, RepoPath};

/// That a setup has passed in one copy or worktree, whose own files it wrote to.
#[derive(Serialize, Deserialize)]
pub struct SetupRecord {
    pub key: Digest,
    /// The digest of the whole tree, if the setup has generated files from it.
    pub tree: Option<Digest>,
    /// The spec or the run that alone may use the result, if the tree was not the user's own.
    pub owner: Option<String>,
}

/// Stored from a command's start until its leftovers are either accepted or removed.
#[derive(Serialize, Deserialize)]
struct Unswept {
    spares_caches: bool,
    /// How many of the files that setups made were there at the start.
    setup_files: usize,
}

impl SetupRecord {
    pub fn read(path: &Path) -> Option<Self> {
        files::read_cached(path)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_json(path, self)
    }
}

impl TreeCopy {
    /// The folder with a [`SetupRecord`] for each setup that has passed here.
    pub fn setup_records(&self) -> PathBuf {
        self.notes().join("set-up")
    }

    /// Removes what earlier commands must not pass on to one whose leftovers are to be as `leftovers`. That includes all
    /// but the caches if `base` has changed. This may void the records of the setups.
    pub fn clean_in_place(&self, base: Option<&str>, leftovers: Leftovers) -> Result<()> {
        if self.has_served_a_stage && leftovers == Leftovers::ForStages {
            return Ok(());
        }
        let note = self.notes().join("unswept");
        if let (Some(since_ns), Some(Unswept { spares_caches, setup_files })) =
            (sweep::time_of(&note), files::read_cached(&note))
        {
            self.sweep(Sweep { since_ns, spares_changed: false, spares_caches })?;
            if setup_files != self.count_setup_files()? {
                self.forget_setups()?;
            }
            files::remove_tree(&note)?;
        }
        let (record, base) = (self.notes().join("base"), base.unwrap_or_default());
        if fs::read_to_string(&record).unwrap_or_default() != base {
            self.keep_only_caches()?;
            files::write_cache(&record, base.as_bytes())?;
        }
        Ok(())
    }

    /// Removes what commands have added since the last setup, other than caches.
    pub fn keep_only_caches(&self) -> Result<()> {
        self.sweep(Sweep { since_ns: self.set_up_ns() + 1, spares_changed: true, spares_caches: true })
    }

    /// Discards whatever children have written to the copy itself, which would cover the layers under it.
    pub(super) fn forget_work_in_place(&self) -> Result<()> {
        if !self.notes().exists() {
            return Ok(());
        }
        self.forget_setups()?;
        files::remove_tree(&self.notes())
    }

    /// Discards all that setups and commands have left.
    pub fn forget_setups(&self) -> Result<()> {
        files::remove_tree(&self.setup_records())?;
        files::remove_tree(&self.notes().join("generated"))?;
        let others = Survey::of(&self.root, self.held()?.0).others;
        others.iter().chain([&self.private.join("child")]).try_for_each(|path| trash::discard(path))
    }

    /// The folders for a command or a setup that runs in the copy itself.
    pub fn lend_in_place(&mut self, leftovers: Leftovers) -> Result<ChildFolders> {
        self.has_served_a_stage = leftovers == Leftovers::ForStages;
        // An edit within the same tick of the file system's clock could not be seen, nor a setup's file told from it.
        let written = self.held()?.1.iter().map(|on_disk| nanoseconds(on_disk.stat.ctime)).max();
        let newest = written.unwrap_or_default().max(self.set_up_ns()).min(now_ns());
        while !files::is_stable(newest, now_ns()) {
            interrupt::sleep(Duration::from_millis(5))?;
        }
        let note = self.notes().join("unswept");
        if !note.exists() {
            let (spares_caches, setup_files) = (leftovers == Leftovers::Kept, self.count_setup_files()?);
            let unswept = serde_json::json!(Unswept { spares_caches, setup_files });
            files::write_cache(&note, unswept.to_string().as_bytes())?;
        }
        Ok(ChildFolders { root: self.root.clone(), private: self.private.join("child"), overlay: None })
    }

    /// Notes the files that a setup has just made and git doesn't ignore, so that they stay. Gives whether any comes from
    /// more than the dependencies.
    pub fn keep_generated(&self) -> Result<bool> {
        let mut generated = self.generated();
        let new = self.new_files(&self.root, &Survey::of(&self.root, self.held()?.0))?;
        generated.extend(new.files.into_iter().map(|entry| entry.path));
        files::write_json(&self.notes().join("generated"), &generated)?;
        Ok(generated.iter().any(is_generated_from_the_tree))
    }

    /// Moves the child's edits out of the copy, and puts the tree's files back.
    pub(super) fn take_back_in_place(&mut self, leftovers: Leftovers, has_passed: bool) -> Result<Edits> {
        let after = self.private.join("edits");
        trash::discard(&after)?;
        files::create_private_dir(&after)?;
        let (contents, on_disk) = self.held()?;
        let contents = contents.clone();
        let survey = Survey::of(&self.root, &contents);
        let reachable: HashSet<_> = survey.at_files.iter().collect();
        let root = open(&self.root)?;
        let mut suspects = Vec::new();
        for (file, on_disk) in contents.files.iter().zip(on_disk).filter(|(it, _)| !it.mode.is_submodule()) {
            let Some(path) = file.repo_path() else { continue };
            let is_reachable = reachable.contains(&path) || crate::repo::is_in_store(&path);
            if !is_reachable || !is_as_written(&root, file, on_disk) {
                suspects.push(path);
            }
        }
        let mut added = self.new_files(&self.root, &survey)?;
        let generated = self.generated();
        added.files.retain(|entry| !generated.contains(&entry.path));

        let mut folder = Folder::open(&self.root)?;
        for path in suspects.iter().chain(added.files.iter().map(|entry| &entry.path)) {
            if folder.stat(path).is_ok_and(|stat| stat.is_some_and(|it| it.is_file() || it.is_link())) {
                files::create_private_dir(&after.join(path.parent().to_path()))?;
                files::rename(&self.root.join(path.to_path()), &after.join(path.to_path()))?;
            }
            folder.remove(path).or_cannot("remove", path.as_str())?;
        }
        for replaced in survey.replaced.iter().chain(&added.nested) {
            folder.remove_tree(replaced).or_cannot("remove", replaced.as_str())?;
        }
        files::remove_tree(&self.root.join(".git"))?;
        if !suspects.is_empty() {
            self.held = None;
            self.hold(&contents)?;
        }
        if leftovers == Leftovers::Kept && has_passed {
            files::remove_tree(&self.notes().join("unswept"))?;
        }
        Ok(Edits { added, ..Edits::among(suspects, &self.root, &after)? })
    }

    fn sweep(&self, sweep: Sweep) -> Result<()> {
        for path in Survey::of(&self.root, self.held()?.0).others {
            sweep.remove(&path)?;
        }
        // Tools update their files in the home folder all the time, and a setup would have to follow each removal.
        let in_home = Sweep { spares_changed: true, ..sweep };
        sweep::entries(&self.private.join("child/home")).try_for_each(|entry| in_home.remove(&entry.path()))
    }

    fn count_setup_files(&self) -> Result<usize> {
        let time_ns = self.set_up_ns();
        if time_ns == 0 {
            return Ok(0);
        }
        let others = Survey::of(&self.root, self.held()?.0).others;
        Ok(others.iter().filter(|it| !sweep::is_cache(it)).map(|it| sweep::count_older(it, time_ns)).sum())
    }

    /// When the last setup ended here. 0 if none has.
    fn set_up_ns(&self) -> i64 {
        let times = sweep::entries(&self.setup_records()).filter_map(|entry| sweep::time_of(&entry.path()));
        times.max().unwrap_or_default()
    }

    fn generated(&self) -> HashSet<RepoPath> {
        files::read_cached(&self.notes().join("generated")).unwrap_or_default()
    }
}
