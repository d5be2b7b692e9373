//! The files of finished specs' worktrees. The next spec's worktree is made from them, so that git writes only what
//! differs.

use std::fs;
use std::path::Path;

use super::Contents;
use super::pool::{claim, lock_if_free};
use super::sweep::{self, Survey};
use crate::base::{Digest, IoContext, Result, files};
use crate::process::trash;
use crate::repo::filters::ATTRIBUTE_FILE;
use crate::repo::listing::Entry;
use crate::repo::{Repo, Snapshot, Worktree};

pub(super) const PREFIX: &str = "spare-";
const MAX_SPARES: usize = 2;
/// Written last, with a digest of the attribute files that the spare was checked out under.
const ATTRIBUTES: &str = "attributes";

impl Worktree {
    /// Moves the files of a worktree that is no longer needed to the pool, if that has room. The worktree holds `snapshot`,
    /// and whatever else is in it is lost.
    pub(in crate::repo) fn give_to_pool(&self, git_dir: &Path, snapshot: &Snapshot) -> Result<()> {
        let repo = &self.snapshots.repo;
        let parent = Self::parent(repo)?;
        let attributes = attributes_of(&snapshot.files);
        for name in names() {
            let Some(_lock) = lock_if_free(&parent, &name)? else { continue };
            let spare = parent.join(name);
            if !claim(repo, &spare)? && holds_files_under(&spare, attributes) {
                continue;
            }
            trash::discard(&spare)?;
            claim(repo, &spare)?;
            let survey = Survey::of(&self.root, &Contents::of_files(repo, &snapshot.files)?);
            let replaced = survey.replaced.iter().map(|folder| self.root.join(folder.to_path()));
            for path in survey.others.iter().cloned().chain(replaced) {
                trash::discard(&path)?;
            }
            Repo::at(&self.root, git_dir).git_without_filters("clean")?.args(["-ffdxq"]).bytes()?;
            files::remove_tree(&self.root.join(".git"))?;
            copy_index(git_dir, &spare)?;
            files::rename(&self.private.join("stamps"), &spare.join("stamps"))?;
            fs::rename(&self.root, spare.join("files")).or_cannot("move", &self.root)?;
            return files::write_cache(&spare.join(ATTRIBUTES), attributes.hex().as_bytes());
        }
        Ok(())
    }

    /// Moves a spare's files into this new, empty worktree, and its index into `git_dir`. Gives `false` if the pool has
    /// none that was checked out under the attributes among `wanted`.
    pub(in crate::repo) fn take_from_pool(&self, git_dir: &Path, wanted: &[Entry]) -> Result<bool> {
        let repo = &self.snapshots.repo;
        let parent = Self::parent(repo)?;
        for name in names().filter(|name| parent.join(name).exists()) {
            let Some(_lock) = lock_if_free(&parent, &name)? else { continue };
            let spare = parent.join(name);
            if claim(repo, &spare)? || !holds_files_under(&spare, attributes_of(wanted)) {
                continue;
            }
            files::remove_tree(&spare.join(ATTRIBUTES))?;
            copy_index(&spare, git_dir)?;
            files::rename(&spare.join("stamps"), &self.private.join("stamps"))?;
            for entry in sweep::entries(&spare.join("files")) {
                files::rename(&entry.path(), &self.root.join(entry.file_name()))?;
            }
            return files::remove_tree(&spare).map(|()| true);
        }
        Ok(false)
    }
}

fn names() -> impl Iterator<Item = String> {
    (1..=MAX_SPARES).map(|number| format!("{PREFIX}{number}"))
}

fn holds_files_under(spare: &Path, attributes: Digest) -> bool {
    fs::read_to_string(spare.join(ATTRIBUTES)).is_ok_and(|found| found == attributes.hex())
}

/// A digest of the attribute files among `files`, which decide how the others are checked out.
pub fn attributes_of(files: &[Entry]) -> Digest {
    let attributes = files.iter().filter(|entry| entry.path.name() == ATTRIBUTE_FILE);
    Digest::of_json(&attributes.map(|entry| (&entry.path, &entry.blob)).collect::<Vec<_>>())
}

/// Keeps the index's time, by which git knows the files that it has to read again.
fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let (from, to) = (from.join("index"), to.join("index"));
    let copy = || {
        fs::copy(&from, &to)?;
        fs::File::open(&to)?.set_modified(from.metadata()?.modified()?)
    };
    copy().or_cannot("copy", &from)
}
