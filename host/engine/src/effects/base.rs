//! A spec's branch against its base, which the person may move or rewrite at any time.

use crate::base::text::shell_word;
use crate::base::{Error, Result};
use crate::forge::Forge;
use crate::repo::{ObjectId, Repo, branches, history};
use crate::store::BuildState;

/// The base's tip, as last fetched where the forge is hosted.
pub fn base_of(repo: &Repo, forge: &dyn Forge, build: &BuildState) -> Result<Option<ObjectId>> {
    branches::last_seen(repo, &build.base, forge.is_hosted())
}

/// The commit at which the spec's branch left its base. `None` if either branch is gone, or they share no commit.
pub fn fork_point_of(repo: &Repo, forge: &dyn Forge, build: &BuildState) -> Result<Option<ObjectId>> {
    match (base_of(repo, forge, build)?, branches::tip(repo, &build.local_branch())?) {
        (Some(base), Some(tip)) => history::fork_point(repo, &base, &tip),
        _ => Ok(None),
    }
}

/// Refuses a `head` that would bring back a commit which was dropped from the base, as by a reset, an amend or a
/// rebase. People drop a commit to be rid of it, often because it holds a secret.
pub fn refuse_dropped_commits(
    repo: &Repo,
    forge: &dyn Forge,
    build: &BuildState,
    head: &ObjectId,
) -> Result<()> {
    // A pull request with no spec is its author's, whatever its commits once were.
    if !build.has_spec {
        return Ok(());
    }
    let name = if forge.is_hosted() { format!("origin/{}", build.base) } else { build.base.clone() };
    let Some(base) = base_of(repo, forge, build)? else {
        return build.built_on.as_ref().map_or(Ok(()), |_| {
            Err(Error::needs_person(format!(
                "the branch `{name}`, which {} is built on, is gone",
                build.spec
            ))
            .hint(format!("put it back, or run `stagekeep abort {}`", build.spec)))
        });
    };
    // The reflog also knows of a base that the person merged in by hand. It may have expired, so we keep a record too.
    let folder = if forge.is_hosted() { "refs/remotes" } else { "refs/heads" };
    let full_name = format!("{folder}/{name}");
    let by_reflog = branches::last_shared(repo, &full_name, head)?;
    let is_dropped = |commit: &ObjectId| -> Result<bool> {
        Ok(*commit != base
            && history::find_commit(repo, commit.as_str())?.is_some()
            && history::is_ancestor(repo, commit, head)?
            && !history::is_ancestor(repo, commit, &base)?)
    };
    for commit in by_reflog.iter().chain(&build.built_on) {
        if !is_dropped(commit)? {
            continue;
        }
        let commit = before_trial_merges(&branches::reflog(repo, &full_name)?, &build.branch, commit);
        if is_dropped(&commit)? {
            let place = build.worktree.to_string_lossy();
            let rebase = format!("git -C {} rebase --autostash", shell_word(&place));
            let (branch, commit, onto) = (&build.branch, commit.short(), shell_word(&name));
            return Err(Error::needs_person(format!(
                "`{name}` no longer has commit {commit}, and merging `{branch}` would bring it back"
            ))
            .hint(format!("to leave it out, run `{rebase} --onto {onto} {commit}`"))
            .hint(format!("to make it a part of this change, run `{rebase} --force-rebase {onto}`")));
        }
    }
    Ok(())
}

/// Where the base stood before a person merged `branch` by hand and so moved it to `commit`, or else `commit`.
/// Undoing such a merge drops the branch's own work, which is nothing of the base's.
fn before_trial_merges(reflog: &[(ObjectId, String)], branch: &str, commit: &ObjectId) -> ObjectId {
    let merged = format!("merge {branch}:");
    let mut position = commit;
    for ((at, action), (earlier, _)) in reflog.iter().zip(reflog.iter().skip(1)) {
        if at == position && action.starts_with(&merged) {
            position = earlier;
        }
    }
    position.clone()
}
