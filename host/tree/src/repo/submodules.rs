//! Submodules in a spec's worktree. A commit holds only a pointer to each submodule, so a submodule's files count as
//! evidence only while they match the commit that is pointed to.

use std::path::PathBuf;

use super::listing::{self, Entry};
use super::{
    Listing, ObjectId, Objects, Repo, RepoPath, SetAside, Snapshot, Snapshots, Worktree, history, link,
};
use crate::base::text::is_same_text;
use crate::base::{Digest, IoContext, Result, files};

/// The folder, inside a worktree's private folder, that holds the git folders of the submodules.
pub(super) const GIT_FOLDERS: &str = "submodules";

/// A submodule's files at one commit, with their paths from the outer root, and the repository that has them.
struct Checkout {
    source: Repo,
    files: Listing,
}

impl Repo {
    /// The repository of the submodule at `path`, if that is checked out here.
    pub(super) fn submodule(&self, path: &RepoPath) -> Option<Self> {
        let folder = self.root.join(path.to_path());
        Self::discover(&folder).ok().filter(|inner| inner.root == folder)
    }
}

impl Worktree {
    /// Checks a submodule out at `pointer`, if the user's checkout has that commit. It fetches nothing.
    pub fn fill_submodule(&self, pointer: &Entry) -> Result<()> {
        let Some(Checkout { source, files }) = self.submodule_at(pointer) else { return Ok(()) };
        let folder = self.root.join(pointer.path.to_path());
        let git_dir = self.git_folder_for(&pointer.path);
        files::create_private_dir(git_dir.parent().unwrap_or(&self.private))?;
        let clone =
            source.git("clone").outside_any_worktree().args(["--quiet", "--no-checkout", "--template="]);
        clone
            .args(["--separate-git-dir"])
            .args([&git_dir])
            .args(["--"])
            .args([&source.common_dir, &folder])
            .bytes()?;
        let copy = Repo::at(&folder, &git_dir);
        // With the same remote, `git fetch` and `git push` work in the copy as they do in the user's checkout.
        if let Some(url) = source.git("config").args(["--get", "remote.origin.url"]).optional_line()? {
            copy.git("config").args(["--", "remote.origin.url", &url]).bytes()?;
        }
        self.point_submodule(pointer)?;
        self.with_objects_of(&source).place(files.iter())
    }

    /// Moves the submodule's HEAD and index to `pointer`, and leaves its files.
    pub fn point_submodule(&self, pointer: &Entry) -> Result<()> {
        let (Some(own), Some(commit)) = (self.own_submodule(&pointer.path), &pointer.blob) else {
            return Ok(());
        };
        if history::find_commit(&own, commit.as_str())?.is_none() {
            let Some(source) = self.snapshots.repo.submodule(&pointer.path) else { return Ok(()) };
            let fetch = own.git("fetch").args([
                "--quiet",
                "--no-tags",
                "--no-auto-maintenance",
                "--update-shallow",
                "--",
            ]);
            fetch.args([&source.common_dir]).args([commit.as_str()]).bytes()?;
        }
        own.git("update-ref").args(["--no-deref", "HEAD", commit.as_str()]).bytes()?;
        own.git("read-tree").args([commit.as_str()]).bytes().map(drop)
    }

    /// The submodule's files at `pointer`, with their bytes stored in the outer repository, as a snapshot needs
    /// them. `None` if neither this worktree nor the user's checkout has that commit.
    pub fn submodule_files(&self, pointer: &Entry) -> Result<Option<Vec<Entry>>> {
        let Some(Checkout { source, files }) = self.submodule_at(pointer) else { return Ok(None) };
        let inner = Objects::new(&source);
        let outer = &self.snapshots.objects;
        let mut entries = Vec::new();
        let mut blobs = Vec::new();
        for entry in files.iter() {
            let Some(id) = &entry.blob else { continue };
            let blob = outer.blob(inner.read(id)?)?;
            entries.push(Entry::stored(entry.path.clone(), entry.stat, blob.id.clone()));
            blobs.push(blob);
        }
        Ok(Some(self.snapshots.of_stored(entries, blobs)?.files.to_vec()))
    }

    /// A path in a submodule that differs from the commit that `pointer` names. `None` for a submodule that was
    /// never checked out.
    pub fn edit_in_submodule(&self, pointer: &Entry, snapshot: &Snapshot) -> Result<Option<RepoPath>> {
        let found = Listing::from(&snapshot.files[snapshot.files.under(&pointer.path)]);
        let Some(first) = found.first() else { return Ok(None) };
        let Some(Checkout { source, files }) = self.submodule_at(pointer) else {
            return Ok(Some(first.path.clone()));
        };
        let inner_pointers = pointer.blob.as_ref().map(|commit| pointers(&source, commit)).transpose()?;
        let nested: Vec<_> =
            inner_pointers.iter().flatten().map(|it| pointer.path.join(it.path.as_str())).collect();
        let inner = Objects::new(&source);
        for difference in files.differences(&found) {
            let is_same = match (&difference.old, &difference.new) {
                _ if nested.iter().any(|folder| difference.path.is_within(folder)) => true,
                (Some(Entry { blob: Some(old), .. }), Some(Entry { blob: Some(new), .. })) => {
                    is_checked_out_as(&inner.read(old)?, &self.snapshots.objects.read(new)?)
                }
                // A snapshot leaves out a tracked file that the submodule's own rules ignore.
                (Some(_), None) => self.root.join(difference.path.to_path()).symlink_metadata().is_ok(),
                _ => false,
            };
            if !is_same {
                return Ok(Some(difference.path));
            }
        }
        Ok(None)
    }

    /// Moves each submodule that has edits, or commits that the user's checkout lacks, with its git folder.
    pub fn set_submodule_work_aside(&self, head: &ObjectId, snapshot: &Snapshot) -> Result<Vec<SetAside>> {
        let mut moved = Vec::new();
        for pointer in pointers(&self.snapshots.repo, head)? {
            if self.edit_in_submodule(&pointer, snapshot)?.is_none()
                && !self.has_own_commits(&pointer.path)?
            {
                continue;
            }
            let name = pointer.path.to_path();
            let folder = self.root.join(&name);
            let mut moves = vec![(folder.clone(), name.clone())];
            if let Some(own) = self.own_submodule(&pointer.path) {
                own.git("config").args(["--unset-all", "core.worktree"]).bytes().ok();
                files::remove_tree(&folder.join(".git"))?;
                moves.push((own.git_dir, name.join(".git")));
            }
            moved.extend(self.move_away(moves)?);
        }
        Ok(moved)
    }

    /// The `.git` files of the worktree's submodules, which children must not rewrite.
    pub(super) fn submodule_links(&self) -> Vec<PathBuf> {
        let links =
            self.read_paths("pointers").into_iter().map(|path| self.root.join(path.to_path()).join(".git"));
        // Leave out any that is reached through a symlink, which a child could have put in a folder's place.
        links.filter(|path| path.canonicalize().is_ok_and(|real| real == *path)).collect()
    }

    fn has_own_commits(&self, path: &RepoPath) -> Result<bool> {
        let Some(own) = self.own_submodule(path) else { return Ok(false) };
        let users = self.snapshots.repo.submodule(path);
        for commit in own.git("rev-list").args(["--all", "--not", "--remotes"]).line()?.lines() {
            let Some(users) = &users else { return Ok(true) };
            if history::find_commit(users, commit)?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn submodule_at(&self, pointer: &Entry) -> Option<Checkout> {
        let commit = pointer.blob.as_ref()?;
        let mut sources =
            self.own_submodule(&pointer.path).into_iter().chain(self.snapshots.repo.submodule(&pointer.path));
        sources.find_map(|source| {
            let inner = listing::tree(&source, commit, &[]).ok()?.into_iter();
            let files: Vec<_> =
                inner.map(|entry| Entry { path: pointer.path.join(entry.path.as_str()), ..entry }).collect();
            Some(Checkout { source, files: files.into() })
        })
    }

    /// The submodule's repository in this worktree. We run git in it, so `None` unless its git folder is where no
    /// child can write.
    fn own_submodule(&self, path: &RepoPath) -> Option<Repo> {
        let folder = self.root.join(path.to_path());
        let git_dir = link::git_dir_of(&folder)?;
        let is_safe = git_dir == self.git_folder_for(path)
            || git_dir.starts_with(self.snapshots.repo.common_dir.join("worktrees"));
        is_safe.then(|| Repo::at(&folder, &git_dir))
    }

    fn git_folder_for(&self, path: &RepoPath) -> PathBuf {
        self.private.join(GIT_FOLDERS).join(path.to_path())
    }

    fn with_objects_of(&self, repo: &Repo) -> Self {
        Self::open(&Snapshots::new(repo), &self.root)
    }

    /// Removes what git would take for the repository of a submodule that is gone.
    pub fn unlink_submodule(&self, path: &RepoPath) -> Result<()> {
        let link = self.root.join(path.to_path()).join(".git");
        if link.is_file() { std::fs::remove_file(&link).or_cannot("remove", &link) } else { Ok(()) }
    }
}

/// The submodules of a commit, each with the commit that it points to as its `blob`.
pub fn pointers(repo: &Repo, commit: &ObjectId) -> Result<Vec<Entry>> {
    let mut entries = listing::tree_with_submodules(repo, commit, &[])?;
    entries.retain(|entry| entry.stat.is_submodule());
    Ok(entries)
}

/// Whether git could have written `on_disk` for `stored`, by converting line endings or from LFS.
fn is_checked_out_as(stored: &[u8], on_disk: &[u8]) -> bool {
    is_same_text(stored, on_disk)
        || (stored.starts_with(b"version https://git-lfs")
            && memchr::memmem::find(stored, Digest::of(on_disk).hex().as_bytes()).is_some())
}
