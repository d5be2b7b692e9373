//! Work that can be reached only from a linked worktree's git folder, and that would be lost with that folder.

use std::path::Path;

use super::{Listing, ObjectId, Repo, branches, commit, history, listing};
use crate::base::{Result, now_s};

/// The commits that were made on a detached HEAD or stashed for a rebase, and a new commit for what is only staged.
/// `held` is a commit that already keeps the worktree's files.
pub fn commits(repo: &Repo, git_dir: &Path, branch: &str, held: Option<&ObjectId>) -> Result<Vec<ObjectId>> {
    let own = Repo::at(&repo.root, git_dir);
    let stashed = |name| ObjectId::parse(std::fs::read_to_string(git_dir.join(name)).ok()?.trim()).ok();
    let stashes = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];
    let mut found: Vec<_> = stashes.into_iter().filter_map(stashed).collect();
    let Some(head) = history::head(&own)? else { return Ok(found) };

    let mut made: Vec<_> = branches::reflog(&own, "HEAD")?;
    made.retain(|(_, action)| action.starts_with("commit"));
    // A commit that the branch once had was amended or reset away on purpose, so it is not kept.
    let on_branch =
        if made.is_empty() { Vec::new() } else { branches::reflog(repo, &format!("refs/heads/{branch}"))? };
    let detached = branches::current(repo, git_dir)?.is_none().then(|| head.clone());
    for commit in detached.into_iter().chain(made.into_iter().map(|(commit, _)| commit)) {
        let is_held = on_branch.iter().any(|(earlier, _)| *earlier == commit)
            || found.iter().any(|later| history::is_ancestor(repo, &commit, later).unwrap_or(false))
            || !repo
                .git("for-each-ref")
                .args(["--count=1", "--contains", commit.as_str()])
                .bytes()?
                .is_empty();
        if !is_held {
            found.push(commit);
        }
    }

    let staged = listing::staged_since(&own, Some(&head))?;
    // `write-tree` fails for an index with conflicts. Such an index holds only versions that some commit has.
    if !staged.is_empty()
        && let Ok(tree) = own.git("write-tree").line()
    {
        let tree = ObjectId::parse(&tree)?;
        let files = |id: &ObjectId| listing::tree(repo, id, &[]).map(Listing::from);
        let (index, kept) = (files(&tree)?, files(held.unwrap_or(&head))?);
        if staged.iter().any(|path| index.find(path).is_some_and(|entry| kept.find(path) != Some(entry))) {
            found.push(commit::commit_tree(repo, &tree, &[&head], "Keep what was staged", now_s())?);
        }
    }
    Ok(found)
}
