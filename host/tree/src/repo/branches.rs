//! Branches, and the worktrees that have them checked out.

use std::path::{Path, PathBuf};

use super::{
    Folder, Listing, ObjectId, Objects, Repo, RepoPath, Worktree, commit, filters, history, is_in_store,
    listing, operations,
};
use crate::base::{Error, IoContext, Result, files};
use crate::process::trash;

/// A sparse worktree's missing files would read as removed.
const NOT_SPARSE: &str = "core.sparseCheckout=false";
const ON_ALL_CORES: &str = "checkout.workers=0";

pub fn tip(repo: &Repo, branch: &str) -> Result<Option<ObjectId>> {
    history::find_commit(repo, &format!("refs/heads/{branch}"))
}

/// Where `branch` is, or for a hosted forge where it was at the last fetch.
pub fn last_seen(repo: &Repo, branch: &str, is_hosted: bool) -> Result<Option<ObjectId>> {
    if is_hosted {
        history::find_commit(repo, &format!("refs/remotes/origin/{branch}"))
    } else {
        tip(repo, branch)
    }
}

/// The names of local branches, and of remote branches as `origin/NAME`.
pub fn names(repo: &Repo) -> Result<Vec<String>> {
    let listed = repo
        .git("for-each-ref")
        .args(["--format=%(refname:strip=2)", "refs/heads", "refs/remotes"])
        .line()?;
    Ok(listed.lines().map(String::from).collect())
}

pub fn check_name(branch: &str) -> Result<()> {
    let is_valid = gix_validate::reference::name(format!("refs/heads/{branch}").as_str().into()).is_ok();
    if is_valid && !branch.starts_with('-') && branch != "HEAD" {
        return Ok(());
    }
    Err(Error::input(format!("`{branch}` can't be the name of a branch")))
}

/// The default branch of `origin`, or else `main`, `master` or `trunk`, or else the branch that is checked out.
pub fn default_branch(repo: &Repo) -> Result<String> {
    let target = |name: &str| repo.git("symbolic-ref").args(["--quiet", name]).optional_line();
    if let Some(branch) = target("refs/remotes/origin/HEAD")?
        .as_deref()
        .and_then(|name| name.strip_prefix("refs/remotes/origin/"))
    {
        return Ok(branch.into());
    }
    let current = target("HEAD")?.and_then(|name| name.strip_prefix("refs/heads/").map(String::from));
    let usual = ["main", "master", "trunk"].map(|name| format!("refs/heads/{name}"));
    let present = repo.git("for-each-ref").args(["--format=%(refname:strip=2)"]).args(usual).line()?;
    let mut present: Vec<_> = present.lines().filter(|name| !name.contains('/')).collect();
    present.sort_by_key(|name| Some(*name) != current.as_deref());
    present.first().map(|&name| name.to_owned()).or(current).ok_or_else(|| {
        Error::needs_person("HEAD is detached, and no branch is called main, master or trunk")
            .hint("set `base` under [forge]")
    })
}

/// The folders in which `branch` is checked out. Git allows one, unless it is forced.
pub(crate) fn checkouts_of(repo: &Repo, branch: &str) -> Result<Vec<PathBuf>> {
    let _lock = repo.take_turn()?;
    let listed = repo.git("worktree").args(["list", "--porcelain", "-z"]).bytes()?;
    let mut folders = Vec::new();
    let mut folder = None;
    for line in super::git::records(&listed) {
        if let Some(path) = line.strip_prefix(b"worktree ") {
            folder = Some(PathBuf::from(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path)));
        } else if line.strip_prefix(b"branch refs/heads/") == Some(branch.as_bytes()) {
            folders.extend(folder.take());
        }
    }
    // A copy of a repository still lists the original's worktrees.
    folders.retain(|folder| {
        Repo::discover(folder).is_ok_and(|it| it.root == *folder && it.common_dir == repo.common_dir)
    });
    Ok(folders)
}

/// A folder other than `own` where `branch` is checked out, or is being rebased or bisected.
pub fn other_user(repo: &Repo, branch: &str, own: &Path) -> Result<Option<PathBuf>> {
    let busy = operations::holding(repo, branch)?.map(|(folder, _)| folder);
    Ok(checkouts_of(repo, branch)?.into_iter().chain(busy).find(|folder| folder != own))
}

/// The branch that the checkout with this git folder is on. `None` where HEAD is detached.
pub fn current(repo: &Repo, git_dir: &Path) -> Result<Option<String>> {
    let head = std::fs::read_to_string(git_dir.join("HEAD")).unwrap_or_default();
    let name = match head.trim_end().strip_prefix("ref: ") {
        // A repository that keeps its refs in a reftable has only this placeholder there.
        Some("refs/heads/.invalid") => {
            Repo::at(&repo.root, git_dir).git("symbolic-ref").args(["--quiet", "HEAD"]).optional_line()?
        }
        other => other.map(String::from),
    };
    Ok(name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())))
}

/// Whether the checkout with this git folder leaves out some of its files.
pub fn is_sparse(repo: &Repo, git_dir: &Path) -> Result<bool> {
    if !git_dir.join("info/sparse-checkout").exists() {
        return Ok(false);
    }
    let setting = Repo::at(&repo.root, git_dir).git("config").args(["--bool", "core.sparseCheckout"]);
    Ok(setting.optional_line()?.as_deref() == Some("true"))
}

/// The commits that the ref `name` has pointed to, newest first, each with the action that moved the ref there.
/// Empty for a ref that is gone.
pub fn reflog(repo: &Repo, name: &str) -> Result<Vec<(ObjectId, String)>> {
    if history::find_commit(repo, name)?.is_none() {
        return Ok(Vec::new());
    }
    let log = repo.git("log").args(["--walk-reflogs", "--format=%H %gs", name, "--"]).line()?;
    let entry = |line: &str| {
        let (commit, action) = line.split_once(' ').unwrap_or((line, ""));
        Ok((ObjectId::parse(commit)?, action.to_owned()))
    };
    log.lines().map(entry).collect()
}

/// Whether `later` is `earlier` with commits on top, of which none is a merge.
pub fn only_adds_commits(repo: &Repo, earlier: &ObjectId, later: &ObjectId) -> Result<bool> {
    let merges =
        repo.git("rev-list").args(["--merges", "--max-count=1", &format!("{earlier}..{later}"), "--"]);
    Ok(history::is_ancestor(repo, earlier, later)? && merges.bytes()?.is_empty())
}

/// The newest commit of `head` that `base` has ever contained, by the reflog of `base`, which is a full ref name.
pub fn last_shared(repo: &Repo, base: &str, head: &ObjectId) -> Result<Option<ObjectId>> {
    let found = repo.git("merge-base").args(["--fork-point", base, head.as_str()]).optional_line()?;
    found.as_deref().map(ObjectId::parse).transpose()
}

/// Checks `branch` out in `worktree`, and gives the worktree's git folder. The branch is at `head`, which has `files`.
pub fn add_worktree(
    worktree: &Worktree,
    branch: &str,
    (head, files): (&ObjectId, &Listing),
    with_filters: bool,
) -> Result<PathBuf> {
    let (repo, root) = (&worktree.snapshots.repo, &worktree.root);
    let git_dir = add_empty_worktree(repo, root, branch)?;
    let mut settings = if with_filters {
        filters::Commands::read(repo)?.starting_in_checkout()
    } else {
        repo.filters_off()?
    };
    settings.extend([NOT_SPARSE, ON_ALL_CORES].map(String::from));
    let check_out = || {
        let git = Repo::at(root, &git_dir).git_with(&settings, "reset").env("STAGEKEEP_CHECKOUT", &repo.root);
        git.args(["--hard", "--quiet", "--no-recurse-submodules"]).bytes().map(drop)
    };
    // Git goes by times and flags, which whoever had the spare could have set, so the result is read once more.
    let from_spare = || -> Result<bool> {
        if !with_filters || !worktree.take_from_pool(&git_dir, files)? {
            return Ok(false);
        }
        check_out()?;
        worktree.track(files)?;
        worktree.snapshots.is_committed(Some(head), &worktree.observe()?.snapshot)
    };
    if !from_spare().unwrap_or(false) {
        let moved_in = files::names_in(root)?.into_iter().filter(|name| name != ".git");
        for path in moved_in.map(|name| root.join(name)).chain([git_dir.join("index")]) {
            trash::discard(&path)?;
        }
        check_out()?;
    }
    Ok(git_dir)
}

/// As [`add_worktree`], with no files and no index.
pub(super) fn add_empty_worktree(repo: &Repo, root: &Path, branch: &str) -> Result<PathBuf> {
    // `--force` twice takes over the entry of a folder that has been deleted.
    let git = repo.git_with(&[NOT_SPARSE.into()], "worktree").outside_any_worktree();
    let _lock = repo.take_turn()?;
    git.args(["add", "--no-checkout", "--quiet", "--force", "--force"])
        .args([root])
        .args([branch])
        .bytes()?;
    let git_dir = Repo::discover(root)?.git_dir;
    share_git_crypt_keys(repo, &git_dir)?;
    Ok(git_dir)
}

/// git-crypt looks for its keys in each worktree's own git folder. A link, unlike a copy, leaves no key behind after
/// `git-crypt lock`.
fn share_git_crypt_keys(repo: &Repo, git_dir: &Path) -> Result<()> {
    let (own, link) = (repo.git_dir.join("git-crypt"), git_dir.join("git-crypt"));
    let target = if repo.git_dir != repo.common_dir && own.exists() {
        own
    } else if repo.common_dir.join("git-crypt").exists() {
        // A relative link survives a move of the repository.
        PathBuf::from("../../git-crypt")
    } else {
        return Ok(());
    };
    std::os::unix::fs::symlink(target, &link).or_cannot("write", &link)
}

/// Resets a worktree's index to `head`, since we move branches without touching their index. What the index knows of
/// unchanged files stays, so that git need not read those again.
pub fn reset_index(root: &Path, git_dir: &Path, head: &ObjectId) -> Result<()> {
    let git = Repo::at(root, git_dir).git_without_filters("read-tree")?;
    git.args(["--reset", "-i", "--no-sparse-checkout", head.as_str()]).bytes().map(drop)
}

#[derive(Debug, PartialEq)]
pub enum MergedTree {
    Clean(ObjectId),
    /// The first path that conflicts.
    Conflict(String),
}

/// Merges two commits. No ref and no checkout changes.
pub fn merged_tree(repo: &Repo, ours: &ObjectId, theirs: &ObjectId) -> Result<MergedTree> {
    let git = repo.git("merge-tree").args([
        "--write-tree",
        "--name-only",
        "--no-messages",
        ours.as_str(),
        theirs.as_str(),
    ]);
    let (is_clean, output) = git.either()?;
    let output = String::from_utf8_lossy(&output).into_owned();
    let mut lines = output.lines();
    let tree = ObjectId::parse(lines.next().unwrap_or_default())?;
    Ok(if is_clean {
        MergedTree::Clean(tree)
    } else {
        MergedTree::Conflict(lines.next().unwrap_or_default().into())
    })
}

/// Moves `branch` forward, and updates the checkout that is on the branch. Fails if that checkout has edits in the
/// way.
pub fn fast_forward(repo: &Repo, branch: &str, from: Option<&ObjectId>, to: &ObjectId) -> Result<()> {
    let busy = |root: &Path, operation: &str| {
        Error::needs_person(format!("{operation} of `{branch}` is unfinished in {}", root.display()))
            .hint("finish or abort it, and run again")
    };
    if let Some((root, operation)) = operations::holding(repo, branch)? {
        return Err(busy(&root, operation));
    }
    let root = match &checkouts_of(repo, branch)?[..] {
        [] => return commit::move_branch(repo, branch, from, to),
        [only] => only.clone(),
        [one, other, ..] => {
            let places = format!("both {} and {}", one.display(), other.display());
            return Err(Error::needs_person(format!("`{branch}` is checked out in {places}"))
                .hint("switch one of them to another branch"));
        }
    };
    let checkout = Repo::discover(&root)?;
    if let Some(operation) = operations::unfinished(&checkout.git_dir) {
        return Err(busy(&root, operation));
    }
    // A merge that fails halfway leaves its files in the checkout, where they look like the person's edits.
    if super::git::has_no_room(&root) || super::git::has_no_room(&checkout.git_dir) {
        return Err(Error::failed(format!("cannot merge in {}: {}", root.display(), Error::DISK_FULL))
            .hint("free some space, and run again"));
    }
    // Git refuses to overwrite an uncommitted file even with the same bytes, as with a config that the branch brings.
    let store = [RepoPath::root().join(".flow")];
    let old =
        Listing::from(from.map(|from| listing::tree(repo, from, &store)).transpose()?.unwrap_or_default());
    let mut folder = Folder::open(&root)?;
    let objects = Objects::new(repo);
    let mut same = Vec::new();
    for entry in old
        .differences(&listing::tree(repo, to, &store)?.into())
        .into_iter()
        .filter_map(|difference| difference.new)
    {
        if is_in_store(&entry.path)
            && folder.read(&entry.path).ok()
                == entry.blob.as_ref().map(|blob| objects.read(blob)).transpose()?
        {
            same.push(entry.path);
        }
    }
    if !same.is_empty() {
        checkout.git("update-index").args(["--add"]).within(&same).bytes()?;
    }
    let merge = checkout.git("merge").args([
        "--ff-only",
        "--quiet",
        "--no-autostash",
        "--no-overwrite-ignore",
        "--no-verify-signatures",
        to.as_str(),
    ]);
    merge.uninterruptible().bytes().map(drop).map_err(|error| {
        if !same.is_empty() {
            let _ = checkout.git("reset").args(["--quiet"]).within(&same).bytes();
        }
        let paths: Vec<_> = error.details.iter().filter_map(|line| line.strip_prefix("git | \t")).collect();
        if paths.is_empty() {
            return error;
        }
        Error::failed(format!(
            "your checkout has edits to {} that the merge would overwrite",
            paths.join(", ")
        ))
    })
}
