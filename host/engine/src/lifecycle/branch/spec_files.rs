//! A spec's own files, which move from the user's checkout to the spec's worktree while it is built.

use crate::base::text::is_same_text;
use crate::base::{Error, Result, files};
use crate::lifecycle::invocation::Project;
use crate::repo::{Listing, Objects, Repo, RepoPath, history, listing};
use crate::store::{BuildState, FlowDir, Spec, SpecId, belongs_to, in_store};

/// Each path with its new bytes, or `None` where it is removed.
pub type StoreEdits = Vec<(RepoPath, Option<Vec<u8>>)>;

/// `.flow/` as the checkout's last commit has it.
struct Committed {
    files: Listing,
    objects: Objects,
}

impl Committed {
    fn in_checkout(repo: &Repo) -> Result<Self> {
        let files = match history::head(repo)? {
            Some(head) => listing::tree(repo, &head, &[RepoPath::root().join(".flow")])?,
            None => Vec::new(),
        };
        Ok(Self { files: files.into(), objects: Objects::new(repo) })
    }

    fn read(&self, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        self.files
            .find(path)
            .and_then(|entry| entry.blob.as_ref())
            .map(|blob| self.objects.read(blob))
            .transpose()
    }
}

/// Where `files` differ from the spec's files in the checkout's last commit.
pub fn uncommitted(repo: &Repo, spec: &SpecId, files: &[(RepoPath, Vec<u8>)]) -> Result<StoreEdits> {
    let committed = Committed::in_checkout(repo)?;
    let own = committed.files.iter().filter(|entry| belongs_to(&entry.path, spec));
    let removed = own.filter(|entry| files.iter().all(|(path, _)| *path != entry.path));
    let mut edits: StoreEdits = removed.map(|entry| (entry.path.clone(), None)).collect();
    for (path, bytes) in files {
        let blob = committed.files.find(path).and_then(|entry| entry.blob.as_ref());
        if blob != Some(&committed.objects.blob(bytes.clone())?.id) {
            edits.push((path.clone(), Some(bytes.clone())));
        }
    }
    Ok(edits)
}

/// Undoes edits in the checkout that are on the branch now. Left there, they would be in the way of the `git pull`
/// that brings them back.
pub fn move_out_of_checkout(repo: &Repo, moved: &StoreEdits) -> Result<()> {
    let (mut checkout, committed) = (FlowDir::open(&repo.root)?, Committed::in_checkout(repo)?);
    for (path, bytes) in moved {
        if checkout.bytes(path)? == *bytes {
            checkout.put(path, committed.read(path)?.as_deref())?;
        }
    }
    let staged = listing::staged_since(repo, history::head(repo)?.as_ref())?;
    let staged: Vec<_> =
        moved.iter().map(|(path, _)| path.clone()).filter(|path| staged.contains(path)).collect();
    if !staged.is_empty() {
        repo.git("reset").args(["--quiet"]).within(&staged).bytes()?;
    }
    Ok(())
}

/// Puts the spec back in the checkout as it was before its build, except for files that were edited there since.
pub fn move_back_to_checkout(repo: &Repo, build: &BuildState) -> Result<()> {
    let mut checkout = FlowDir::open(&repo.root)?;
    let edited_since = uncommitted(repo, &build.spec, &checkout.files_of(&build.spec)?)?;
    let before = FlowDir::open(&build.copy(repo))?.files_of(&build.spec)?;
    for (path, bytes) in uncommitted(repo, &build.spec, &before)? {
        if edited_since.iter().all(|(edited, _)| *edited != path) {
            checkout.put(&path, bytes.as_deref())?;
        }
    }
    Ok(())
}

/// Refuses an edit to the checkout's copy of the spec, which the build would ignore.
pub fn refuse_edit_in_checkout(repo: &Repo, build: &BuildState) -> Result<()> {
    let committed = Committed::in_checkout(repo)?;
    for (path, bytes) in FlowDir::open(&repo.root)?.files_of(&build.spec)? {
        if committed.read(&path)?.is_none_or(|original| !is_same_text(&original, &bytes)) {
            let (spec, right_place) = (&build.spec, build.worktree.join(path.to_path()));
            return Err(Error::needs_person(format!(
                "`{path}` was edited in the checkout, where the build of {spec} doesn't read it"
            ))
            .hint(format!("make that edit in {}, and undo it here", right_place.display())));
        }
    }
    Ok(())
}

/// Puts the spec back in a worktree that has lost it, as to a `git reset`. Gives whether it had to.
pub fn restore_in_worktree(project: &Project, spec: &Spec, build: &BuildState) -> Result<bool> {
    let mut found_in = project.store().flow_dir(spec)?;
    let is_lost = found_in.root != build.worktree;
    if is_lost {
        write_all(&mut FlowDir::open(&build.worktree)?, &found_in.files_of(&spec.id)?)?;
    }
    Ok(is_lost)
}

/// Keeps the spec's files where the store finds them while the build has no worktree.
pub fn save_copy(repo: &Repo, build: &BuildState, spec_files: &[(RepoPath, Vec<u8>)]) -> Result<()> {
    files::create_private_dir(&build.copy(repo))?;
    let mut copy = FlowDir::open(&build.copy(repo))?;
    copy.create_folder(&in_store("specs"))?;
    write_all(&mut copy, spec_files)
}

pub fn write_all(flow_dir: &mut FlowDir, spec_files: &[(RepoPath, Vec<u8>)]) -> Result<()> {
    spec_files.iter().try_for_each(|(path, bytes)| flow_dir.put(path, Some(bytes)))
}
