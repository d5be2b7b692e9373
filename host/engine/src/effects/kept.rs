//! The refs under `refs/stagekeep/kept/`, which hold work that was undone or never delivered, so that none is lost.

use crate::base::{Result, now_s};
use crate::journal::RunId;
use crate::repo::commit::{self, Draft};
use crate::repo::{ObjectId, Repo, Snapshot, Snapshots};

/// A new name for a ref that keeps work of `owner`, which is a spec or a run.
pub fn kept_ref(owner: &str) -> String {
    ref_name(owner, RunId::new().as_str())
}

/// Commits `work` on top of `head`, under a ref of its own, and gives the ref's name. `why` goes in the message.
pub fn keep(
    snapshots: &Snapshots,
    run: &RunId,
    head: Option<&ObjectId>,
    work: &Snapshot,
    why: &str,
) -> Result<String> {
    let message = format!("Work kept from run {run}\n\n{why}\n");
    let draft =
        Draft { parent: head, snapshot: work, since: None, store: &[], message: &message, time: now_s() };
    let target = snapshots.commit_to_keep(&draft)?.or(head.cloned()).unwrap_or(work.id.clone());
    keep_object(&snapshots.repo, run, work.id.short(), &target)
}

/// Points the ref of `run` that ends in `label` at `target`, and gives the ref's name.
pub(super) fn keep_object(repo: &Repo, run: &RunId, label: &str, target: &ObjectId) -> Result<String> {
    let name = ref_name(run.as_str(), label);
    commit::set_ref(repo, &name, target)?;
    Ok(name)
}

fn ref_name(owner: &str, label: &str) -> String {
    format!("refs/stagekeep/kept/{owner}/{label}")
}
