//! Lends a copy to a child under an overlay, and reads the child's edits from the upper layer.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::files::nanoseconds;
use super::sweep::{self, Survey, Sweep};
use super::{ChildFolders, Edits, Leftovers, Overlay, Setup, TreeCopy};
use crate::base::{Digest, IoContext, Result, files, interrupt};
use crate::process::trash;
use crate::repo::{Folder, RepoPath};

/// In the layer of kept leftovers, a file that is there from a command's start until it has passed.
const NOT_PASSED: &str = "not-passed";

impl TreeCopy {
    /// The folders for a command that runs on top of `setups`, topmost first. Commands with the same `group` share their
    /// leftovers, until the setups or `base` change.
    pub fn lend_layered(
        &mut self,
        setups: &[Setup],
        group: &str,
        base: Option<&str>,
        leftovers: Leftovers,
    ) -> Result<ChildFolders> {
        let kept = self.private.join("kept").join(group);
        self.touch_files_older_than(setups)?;
        self.tidy(&kept)?;
        self.drop_what_is_outdated(&kept, setups, base)?;

        let mut layers: Vec<_> = setups.iter().map(|setup| setup.folder.clone()).collect();
        let private = match leftovers {
            Leftovers::Kept => {
                files::write_cache(&kept.join(NOT_PASSED), b"")?;
                kept
            }
            Leftovers::ForStages => {
                layers.insert(0, kept);
                let all = self.private.join("for-stages");
                if !std::mem::replace(&mut self.has_served_a_stage, true) {
                    trash::discard(&all)?;
                }
                let own = all.join(group);
                self.tidy(&own)?;
                self.drop_what_is_outdated(&own, setups, base)?;
                for setup in setups {
                    setup.copy_ignore_rules(&Overlay::tree_in(&own))?;
                }
                own
            }
            Leftovers::Discarded => {
                layers.insert(0, kept);
                let own = self.private.join("discarded");
                trash::discard(&own)?;
                own
            }
        };
        self.with_upper_layer(private, layers)
    }

    /// The folders for a child whose writes go to the layer `private`.
    pub(super) fn with_upper_layer(&self, private: PathBuf, layers: Vec<PathBuf>) -> Result<ChildFolders> {
        self.forget_work_in_place()?;
        let upper = Overlay::tree_in(&private);
        files::create_private_dir(&upper)?;
        Ok(ChildFolders { root: self.root.clone(), private, overlay: Some(Overlay { upper, layers }) })
    }

    /// Reads the edits of the child that had `folders`.
    pub(super) fn take_back_layered(
        &self,
        folders: &ChildFolders,
        setups: &[Setup],
        leftovers: Leftovers,
        has_passed: bool,
    ) -> Result<Edits> {
        let (contents, _) = self.held()?;
        let upper = folders.written();
        let survey = Survey::of(upper, contents);
        let mut edits = Edits::among(survey.suspects(contents), &self.root, upper)?;
        match leftovers {
            Leftovers::Kept if has_passed => files::remove_tree(&folders.private.join(NOT_PASSED))?,
            Leftovers::ForStages => {
                edits.added = self.new_files(upper, &survey)?;
                edits.added.files.retain(|entry| !setups.iter().any(|it| it.generated.contains(&entry.path)));
            }
            Leftovers::Kept | Leftovers::Discarded => {}
        }
        Ok(edits)
    }

    /// Leaves only ignored files in `layer`, and of a command that did not pass only the caches.
    fn tidy(&mut self, layer: &Path) -> Result<()> {
        let upper = Overlay::tree_in(layer);
        if !upper.exists() || self.try_to_tidy(layer).is_err() {
            // A child may have left anything there, which must not keep the copy from being used.
            interrupt::check()?;
            trash::discard(layer)?;
        }
        files::create_private_dir(&upper)
    }

    fn try_to_tidy(&mut self, layer: &Path) -> Result<()> {
        let upper = Overlay::tree_in(layer);
        // A cache may have been built from an edit that is now undone, so the file has to count as newer.
        let contents = self.held()?.0.clone();
        let undone = Survey::of(&upper, &contents).suspects(&contents);
        if !undone.is_empty() {
            let undone: HashSet<_> = undone.iter().map(RepoPath::to_bytes).collect();
            self.touch(|path, _| undone.contains(path))?;
        }
        if let Some(since_ns) = sweep::time_of(&layer.join(NOT_PASSED)) {
            let sweep = Sweep { since_ns, spares_changed: false, spares_caches: true };
            for entry in sweep::entries(&upper).chain(sweep::entries(&layer.join("home"))) {
                sweep.remove(&entry.path())?;
            }
            files::remove_tree(&layer.join(NOT_PASSED))?;
        }
        let survey = self.remove_the_trees_files(&upper)?;
        if survey.others.iter().all(|path| sweep::is_cache(path)) {
            return Ok(());
        }
        let new = self.new_files(&upper, &survey)?;
        let mut folder = Folder::open(&upper)?;
        for entry in &new.files {
            folder.remove(&entry.path).or_cannot("remove", upper.join(entry.path.to_path()))?;
        }
        for nested in &new.nested {
            folder.remove_tree(nested).or_cannot("remove", upper.join(nested.to_path()))?;
        }
        // Git doesn't list an empty folder, and a checkout has none.
        for other in self.remove_the_trees_files(&upper)?.others {
            let _ = fs::remove_dir(other);
        }
        Ok(())
    }

    /// Removes from `upper` all that would hide a file of the tree, and gives what is left.
    pub(super) fn remove_the_trees_files(&self, upper: &Path) -> Result<Survey> {
        let (contents, _) = self.held()?;
        let survey = Survey::of(upper, contents);
        for path in survey.at_files.iter().chain(survey.replaced.iter().rev()) {
            files::remove_tree(&upper.join(path.to_path()))?;
        }
        for name in [".git", ".flow"] {
            files::remove_tree(&upper.join(name))?;
        }
        let survey = Survey::of(upper, contents);
        for emptied in survey.folders.iter().rev() {
            let _ = fs::remove_dir(upper.join(emptied.to_path()));
        }
        Ok(survey)
    }

    /// Keeps only the caches in `layer` if the rest was made on other setups or for another base.
    fn drop_what_is_outdated(&self, layer: &Path, setups: &[Setup], base: Option<&str>) -> Result<()> {
        let made_on: Vec<_> = setups.iter().map(|setup| (&setup.folder, setup.made_ns)).collect();
        let basis = Digest::of_json(&(made_on, base)).hex();
        let record = layer.join("basis");
        if fs::read_to_string(&record).is_ok_and(|known| known == basis) {
            return Ok(());
        }
        let upper = Overlay::tree_in(layer);
        let mut found = Survey::of(&upper, self.held()?.0).others;
        found.extend(sweep::entries(&layer.join("home")).map(|entry| entry.path()));
        sweep::discard_all_but_caches(&found)?;
        // What is left must not hide anything that a setup has made.
        for path in &found {
            let is_in = |setup: &Setup| {
                path.strip_prefix(layer).is_ok_and(|path| setup.folder.join(path).symlink_metadata().is_ok())
            };
            if setups.iter().any(is_in) {
                trash::discard(path)?;
            }
        }
        trash::discard(&layer.join("layers"))?;
        files::write_cache(&record, basis.as_bytes())
    }

    /// A setup may have built something from another tree. Tools that go by times have to take each file here for newer.
    fn touch_files_older_than(&mut self, setups: &[Setup]) -> Result<()> {
        let Some(time_ns) = setups.iter().filter(|it| it.has_files_in_tree()).map(|it| it.made_ns).max()
        else {
            return Ok(());
        };
        self.touch(|_, written_ns| written_ns < time_ns)
    }

    fn touch(&mut self, picks: impl Fn(&[u8], i64) -> bool) -> Result<()> {
        let (contents, on_disk) = self.held()?;
        let mut files = contents.files.iter().zip(on_disk);
        if !files.any(|(file, on_disk)| {
            !file.mode.is_submodule() && picks(&file.path, nanoseconds(on_disk.stat.mtime))
        }) {
            return Ok(());
        }
        // Otherwise a damaged file would be recorded as it is.
        self.verify()?;
        let Some((contents, mut on_disk)) = self.held.take() else { return Ok(()) };
        self.with_files(|files| files.touch(&contents, &mut on_disk, picks))?;
        self.held = Some((contents, on_disk));
        Ok(())
    }
}
