//! A folder of ours that holds a snapshot, for children to work in. Worktrees lie outside the checkout, where test
//! runners would find their files and `git clean` could destroy them.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::copies::{ChildFolders, ChildGit, Contents, is_generated_from_the_tree};
use super::last_seen::LastSeen;
use super::snapshot::is_in_store;
use super::stamps::Stamps;
use super::{Folder, ObjectId, Objects, Repo, RepoPath, Snapshot, Snapshots, link, listing};
use crate::base::{Digest, IoContext, Result, files, lock, now_ns, user_dirs};
use crate::process::trash;

const HALF_MADE: &str = "half-made";
/// Follows the expected snapshot's id while no step works in the worktree.
const IDLE: &str = " idle";

/// Each thread that writes files starts a git of its own, which only pays for this many files.
const MIN_FILES_FOR_THREADS: usize = 200;

pub struct Worktree {
    /// The folder with the files. It has the same name as the user's checkout, since some tools take that for the
    /// project's name.
    pub root: PathBuf,
    /// A folder beside `root`, with the children's home and git folders and our own records.
    pub private: PathBuf,
    pub(super) snapshots: Arc<Snapshots>,
}

/// The contents of a worktree, as read from disk.
pub struct WorktreeContents {
    pub snapshot: Snapshot,
    /// Git repositories that a child or a person made inside the tree.
    pub nested: Vec<RepoPath>,
    /// Files that were too large to read. The snapshot lacks them.
    pub unread: Vec<listing::Entry>,
}

impl WorktreeContents {
    pub const MAX_FILE_BYTES: u64 = super::snapshot::MAX_FILE_BYTES;

    /// Splits `entries` into the files that are too large or that `leave_unread` picks, and the others.
    pub(super) fn split_off_unread(
        entries: Vec<listing::Entry>,
        leave_unread: impl FnOnce(&[listing::Entry]) -> HashSet<RepoPath>,
    ) -> (Vec<listing::Entry>, Vec<listing::Entry>) {
        let picked = leave_unread(&entries);
        entries.into_iter().partition(|it| it.stat.size > Self::MAX_FILE_BYTES || picked.contains(&it.path))
    }
}

impl Worktree {
    /// Where all of `repo`'s worktrees are.
    pub fn parent(repo: &Repo) -> Result<PathBuf> {
        let id = Digest::of(repo.common_dir.as_os_str().as_bytes()).short();
        Ok(user_dirs::resolve(&user_dirs::state()?.join("worktrees")).join(id))
    }

    /// Names a worktree. Nothing is made yet.
    pub fn at(snapshots: &Arc<Snapshots>, name: &str) -> Result<Self> {
        let repo = &snapshots.repo;
        let folder = Self::parent(repo)?.join(name);
        let main = match repo.common_dir.parent() {
            Some(checkout) if repo.common_dir.ends_with(".git") => checkout,
            _ => &repo.common_dir,
        };
        let project = main.file_name().unwrap_or("tree".as_ref());
        Ok(Self::open(snapshots, &folder.join(project)))
    }

    /// As [`Self::at`], but picks a numbered place nearby if another repository's worktree is at the usual one. That
    /// happens when the other repository once had this repository's path.
    pub fn at_unclaimed(snapshots: &Arc<Snapshots>, name: &str) -> Result<Self> {
        let usual = Self::at(snapshots, name)?;
        let parent = Self::parent(&snapshots.repo)?;
        let mut root = usual.root.clone();
        for number in 2.. {
            if link::git_dir_of(&root).is_none_or(|git_dir| git_dir.starts_with(&snapshots.repo.common_dir)) {
                break;
            }
            let folder = parent.with_added_extension(number.to_string()).join(name);
            root = folder.join(usual.root.file_name().unwrap_or_default());
        }
        Ok(Self::open(snapshots, &root))
    }

    /// The worktree at `root`, which may have been made before the repository or the state folder moved.
    pub fn open(snapshots: &Arc<Snapshots>, root: &Path) -> Self {
        Self { root: root.to_owned(), private: private_folder(root), snapshots: snapshots.clone() }
    }

    /// Whether a checkout into `root` was begun and never finished. Missing files there are then not edits.
    pub fn is_half_made(root: &Path) -> bool {
        private_folder(root).join(HALF_MADE).exists()
    }

    /// Runs `fill`, which checks the files out. The worktree is marked as half made until `fill` succeeds.
    pub fn make<T>(&self, fill: impl FnOnce() -> Result<T>) -> Result<T> {
        self.mark_half_made()?;
        let made = fill()?;
        files::remove_tree(&self.private.join(HALF_MADE)).map(|()| made)
    }

    /// As [`Self::remove`], but marks the worktree as half made first. If the removal is cut off, a later run then
    /// doesn't take the missing files for edits.
    pub fn retire(self) -> Result<()> {
        self.mark_half_made()?;
        trash::discard(&self.root)?;
        self.remove()
    }

    /// As [`Self::retire`], for a git worktree that holds `snapshot`, and nothing else that is worth keeping. A later
    /// worktree may be made from its files.
    pub fn recycle(self, git_dir: &Path, snapshot: &Snapshot) -> Result<()> {
        self.mark_half_made()?;
        if self.read_paths("pointers").is_empty() {
            // Whatever a failure leaves is removed below.
            let _ = self.give_to_pool(git_dir, snapshot);
        }
        self.retire()
    }

    fn mark_half_made(&self) -> Result<()> {
        if Self::is_half_made(&self.root) {
            Ok(())
        } else {
            files::write_whole(&self.private.join(HALF_MADE), b"")
        }
    }

    pub fn remove(self) -> Result<()> {
        self.set_last_seen(None);
        let Some(folder) = self.root.parent() else { return Ok(()) };
        trash::discard(folder)
    }

    /// Reads the worktree's files into a snapshot.
    pub fn observe(&self) -> Result<WorktreeContents> {
        self.observe_except(|_| HashSet::new())
    }

    /// As [`Self::observe`]. `leave_unread` is given every file's size before any file is read, and picks the files
    /// to leave unread.
    pub fn observe_except(
        &self,
        leave_unread: impl Fn(&[listing::Entry]) -> HashSet<RepoPath>,
    ) -> Result<WorktreeContents> {
        if let Some(seen) = self.last_seen()
            && seen.still_holds(&self.root)
            && leave_unread(&seen.entries).is_empty()
        {
            return Ok(WorktreeContents {
                snapshot: seen.snapshot.clone(),
                nested: Vec::new(),
                unread: Vec::new(),
            });
        }
        files::create_private_dir(&self.root)?;
        self.set_last_seen(None);
        let started_ns = now_ns();

        let list =
            || listing::unignored(&self.snapshots.repo, &self.root, self.root.join("Cargo.toml").exists());
        let (listed, (stamps, placed)) =
            rayon::join(list, || (Stamps::read(&self.private.join("stamps")), self.read_paths("placed")));
        let listing::Foreign { files: mut entries, mut nested } = listed?;
        if !nested.is_empty() {
            let mut submodules = listing::submodules(&self.snapshots.repo)?;
            submodules.extend(self.read_paths("pointers"));
            nested.retain(|path| !submodules.iter().any(|submodule| path.is_within(submodule)));
        }
        // What was in the last snapshot counts as tracked, whatever is ignored now.
        let listed: HashSet<_> = entries.iter().map(|entry| entry.path.clone()).collect();
        let earlier = stamps.paths().chain(placed);
        let tracked: HashSet<_> = earlier.collect();
        let made_by_setup: HashSet<_> = self.read_paths("generated").into_iter().collect();
        entries.retain(|entry| tracked.contains(&entry.path) || !made_by_setup.contains(&entry.path));
        entries.extend(listing::stat_all(&self.root, tracked.difference(&listed).cloned().collect())?);
        let (unread, entries) = WorktreeContents::split_off_unread(entries, leave_unread);
        let snapshot = self.snapshots.of_disk(&self.root, entries.clone(), stamps, &[])?;
        if nested.is_empty() && unread.is_empty() {
            self.set_last_seen(LastSeen::of(&self.root, &snapshot, entries, started_ns));
        }
        Ok(WorktreeContents { snapshot, nested, unread })
    }

    fn last_seen(&self) -> Option<Arc<LastSeen>> {
        lock(&self.snapshots.repo.cache.last_seen).get(&self.root).cloned()
    }

    fn set_last_seen(&self, seen: Option<LastSeen>) {
        let mut all = lock(&self.snapshots.repo.cache.last_seen);
        match seen {
            Some(seen) => all.insert(self.root.clone(), Arc::new(seen)),
            None => all.remove(&self.root),
        };
    }

    /// Changes the files to match `wanted`. `found` is what the worktree holds now. Ignored files stay.
    pub fn restore(&self, found: &WorktreeContents, wanted: &Snapshot) -> Result<()> {
        if found.snapshot.id == wanted.id && found.nested.is_empty() && found.unread.is_empty() {
            return self.expect(&wanted.id);
        }
        self.lend()?;
        self.track(&wanted.files)?;
        let mut folder = Folder::open(&self.root)?;
        for entry in &found.unread {
            folder.remove(&entry.path).or_cannot("remove", self.root.join(entry.path.to_path()))?;
        }
        for nested in &found.nested {
            folder.remove_tree(&nested.join(".git")).or_cannot("remove", self.root.join(nested.to_path()))?;
        }
        let differences = found.snapshot.files.differences(&wanted.files);
        for difference in differences.iter().filter(|difference| difference.new.is_none()) {
            folder.remove(&difference.path).or_cannot("remove", self.root.join(difference.path.to_path()))?;
        }
        self.place(differences.iter().filter_map(|difference| difference.new.as_ref()))?;
        self.expect(&wanted.id)
    }

    /// Counts these files as tracked, even if they are ignored.
    pub fn track(&self, files: &[listing::Entry]) -> Result<()> {
        let is_known = |seen: Arc<LastSeen>| {
            let is_own = |entry: &&listing::Entry| !is_in_store(&entry.path) && !entry.stat.is_submodule();
            files.iter().filter(is_own).all(|entry| seen.snapshot.files.find(&entry.path).is_some())
        };
        if !self.last_seen().is_some_and(is_known) {
            self.set_last_seen(None);
        }
        self.write_paths("placed", files.iter().map(|entry| &entry.path))
    }

    /// Notes the submodules of the commit that the worktree stands on, which the user's checkout may not have.
    pub fn track_submodules(&self, pointers: &[listing::Entry]) -> Result<()> {
        if !self.read_paths("pointers").iter().eq(pointers.iter().map(|entry| &entry.path)) {
            self.set_last_seen(None);
        }
        self.write_paths("pointers", pointers.iter().map(|entry| &entry.path))
    }

    /// The snapshot that was last passed to [`Self::expect`].
    pub fn expected(&self) -> Option<ObjectId> {
        ObjectId::parse(self.expectation().split(' ').next()?).ok()
    }

    /// Records that `snapshot` is accounted for: a step took its edits, or they are kept under a ref. Until
    /// [`Self::lend`] is called, any further edit is a person's.
    pub fn expect(&self, snapshot: &ObjectId) -> Result<()> {
        self.remove_borrowed()?;
        self.set_expectation(&format!("{snapshot}{IDLE}"))
    }

    /// Records that a child, a driver or the host itself is about to write here.
    pub fn lend(&self) -> Result<()> {
        self.set_expectation(self.expectation().trim_end_matches(IDLE))
    }

    /// Whether `found` holds edits that would otherwise be lost.
    pub fn is_unexpected(&self, found: &Snapshot) -> bool {
        self.expected().is_some_and(|expected| expected != found.id)
    }

    /// Whether `found` holds edits that were made while no step worked here.
    pub fn was_edited_by_hand(&self, found: &WorktreeContents) -> bool {
        let has_extras = !found.nested.is_empty() || !found.unread.is_empty();
        self.expectation().ends_with(IDLE) && (has_extras || self.is_unexpected(&found.snapshot))
    }

    fn expectation(&self) -> String {
        fs::read_to_string(self.private.join("expected")).unwrap_or_default()
    }

    fn set_expectation(&self, text: &str) -> Result<()> {
        if self.expectation() == text {
            return Ok(());
        }
        files::write_cache(&self.private.join("expected"), text.as_bytes())
    }

    /// Writes stored files, over whatever is in their way.
    pub fn place<'a>(&self, entries: impl IntoIterator<Item = &'a listing::Entry>) -> Result<()> {
        files::create_private_dir(&self.root)?;
        let root = Folder::open(&self.root)?;
        let entries: Vec<_> = entries.into_iter().collect();
        let write = |objects: &Objects, entries: &[&listing::Entry]| {
            let mut folder = root.clone();
            entries.iter().try_for_each(|entry| {
                crate::base::interrupt::check()?;
                let bytes = entry.blob.as_ref().map(|blob| objects.read(blob)).transpose()?;
                folder
                    .overwrite(&entry.path, &bytes.unwrap_or_default(), entry.stat)
                    .or_cannot("write", self.root.join(entry.path.to_path()))
            })
        };
        // Use threads only in an empty folder. Elsewhere, one thread could remove what another has just written.
        if entries.len() < MIN_FILES_FOR_THREADS || !files::names_in(&self.root)?.is_empty() {
            return write(&self.snapshots.objects, &entries);
        }
        let share = entries.len().div_ceil(rayon::current_num_threads().clamp(3, 8));
        entries.par_chunks(share).try_for_each(|entries| write(&Objects::new(&self.snapshots.repo), entries))
    }

    /// Whether `setup` has made files that git doesn't ignore.
    pub fn has_generated(&self) -> bool {
        self.read_paths("generated").iter().any(is_generated_from_the_tree)
    }

    /// Leaves these files, which `setup` made, out of later snapshots.
    pub fn set_generated<'a>(&self, paths: impl IntoIterator<Item = &'a RepoPath>) -> Result<()> {
        let earlier = self.read_paths("generated");
        let made: Vec<_> = paths.into_iter().cloned().collect();
        if made.is_empty() {
            return Ok(());
        }
        self.write_paths("generated", made.iter().chain(&earlier))?;
        self.set_last_seen(None);
        // The stamps list these files, which would make them count as tracked.
        files::remove_tree(&self.private.join("stamps"))
    }

    /// The folders for a child that works in the worktree itself.
    pub fn child_folders(&self) -> ChildFolders {
        ChildFolders { root: self.root.clone(), private: self.private.join("child"), overlay: None }
    }

    /// The folder with a record for each setup that has passed in the worktree itself. It exists once one has run here.
    pub fn setup_records(&self) -> PathBuf {
        self.private.join("set-up-here")
    }

    /// Makes the git folder for the next child. The worktree holds `contents`, and HEAD is on `branch` if that is at
    /// their commit.
    pub fn git_for_children(&self, contents: &Contents, branch: Option<&str>) -> Result<ChildGit> {
        // No snapshot has the store. A spec's worktree got it from git, and the host keeps it up to date.
        if link::git_dir_of(&self.root).is_none_or(|git_dir| git_dir.starts_with(&self.private)) {
            self.place(&contents.store_files())?;
        }
        let mut git =
            ChildGit::for_worktree(&self.snapshots.repo, (&self.root, &self.private), contents, branch)?;
        git.read_only.extend(self.submodule_links().into_iter().map(|path| (path.clone(), path)));
        Ok(git)
    }

    pub(super) fn read_paths(&self, name: &str) -> Vec<RepoPath> {
        files::read_cached(&self.private.join(name)).unwrap_or_default()
    }

    pub(super) fn write_paths<'a>(
        &self,
        name: &str,
        paths: impl IntoIterator<Item = &'a RepoPath>,
    ) -> Result<()> {
        let paths: serde_json::Value =
            paths.into_iter().filter(|path| !is_in_store(path)).map(RepoPath::as_str).collect();
        files::write_cache(&self.private.join(name), paths.to_string().as_bytes())
    }
}

fn private_folder(root: &Path) -> PathBuf {
    root.with_file_name(".private")
}
