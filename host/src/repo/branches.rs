//! Branches, and the worktrees that have them checked out.

use std::path::{Path, PathBuf};

use super::{Folder, Listing, ObjectId, Objects, Repo, RepoPath, commit, history, is_in_store, listing};
use crate::base::{Error, Result};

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

/// Of local branches, and of remote ones as `origin/NAME`.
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

/// What `origin` calls its default, or else the one with a usual name, or else the one that is checked out.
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

/// The folder in which `branch` is checked out.
pub fn checkout_of(repo: &Repo, branch: &str) -> Result<Option<PathBuf>> {
    let _turn = repo.take_turn()?;
    let listed = repo.git("worktree").args(["list", "--porcelain", "-z"]).bytes()?;
    let (mut folder, wanted) = (None, format!("branch refs/heads/{branch}"));
    for line in super::git::records(&listed) {
        if let Some(path) = line.strip_prefix(b"worktree ") {
            folder = Some(PathBuf::from(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path)));
        } else if line == wanted.as_bytes() && folder.as_ref().is_some_and(|folder| folder.exists()) {
            return Ok(folder);
        }
    }
    Ok(None)
}

/// Checks `branch` out at `root`, and gives the new worktree's git folder.
pub fn add_worktree(repo: &Repo, root: &Path, branch: &str, with_filters: bool) -> Result<PathBuf> {
    let git = if with_filters { repo.git("worktree") } else { repo.git_without_filters("worktree")? };
    // Twice, to take over the entry of a folder that has been deleted. A sparse one would read as removed files.
    let git = git.env("GIT_CONFIG_PARAMETERS", "'core.sparseCheckout=false'").outside_any_worktree();
    let _turn = repo.take_turn()?;
    git.args(["add", "--quiet", "--force", "--force"]).args([root]).args([branch]).bytes()?;
    Ok(Repo::discover(root)?.git_dir)
}

/// Makes a worktree's index that of its branch, which we move without it.
pub fn reset_index(root: &Path, git_dir: &Path, head: &ObjectId) -> Result<()> {
    Repo::at(root, git_dir).git("read-tree").args(["--no-sparse-checkout", head.as_str()]).bytes().map(drop)
}

/// The tree of merging two commits, or the first path that conflicts.
pub fn merged_tree(
    repo: &Repo,
    ours: &ObjectId,
    theirs: &ObjectId,
) -> Result<std::result::Result<ObjectId, String>> {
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
    Ok(if is_clean { Ok(tree) } else { Err(lines.next().unwrap_or_default().into()) })
}

/// Moves `branch` forward, and with it the checkout that has it, unless that has edits in the way.
pub fn fast_forward(repo: &Repo, branch: &str, from: Option<&ObjectId>, to: &ObjectId) -> Result<()> {
    let Some(root) = checkout_of(repo, branch)? else { return commit::move_branch(repo, branch, from, to) };
    let checkout = Repo::discover(&root)?;
    // Git refuses to overwrite an uncommitted file even with the same bytes, as with a config that the branch brings.
    let store = [RepoPath::root().join(".flow")];
    let old =
        Listing::from(from.map(|from| listing::tree(repo, from, &store)).transpose()?.unwrap_or_default());
    let (mut folder, objects) = (Folder::open(&root)?, Objects::new(repo));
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
    merge.to_its_end().bytes().map(drop).map_err(|error| {
        let _ = (!same.is_empty()).then(|| checkout.git("reset").args(["--quiet"]).within(&same).bytes());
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
