//! Scanning every commit that is about to leave. A secret that was committed and then removed is still published
//! with the branch.

use super::run_group;
use crate::base::{Error, Result};
use crate::conductor::StepReport;
use crate::conductor::run::Run;
use crate::config::{Role, Variables};
use crate::effects::Effects;
use crate::policy::{Access, Name, Right};
use crate::repo::listing::Entry;
use crate::repo::{ObjectId, Outgoing, RepoPath, Stat, is_in_store};
use crate::sandbox::{Outcome, Status};
use crate::view::Tree;

pub(in crate::conductor) struct Scan {
    pub outcome: Outcome,
    /// The commit whose history was scanned, if nothing was found. Only that commit may be published.
    pub clean_head: Option<ObjectId>,
}

/// Takes the step `step`, which shows the secret scanner every version of a file, and every commit message, that the
/// spec's branch has and its base lacks.
pub(in crate::conductor) fn scan_history(
    run: &mut Run,
    variables: &mut Variables,
    step: &Name,
) -> Result<Scan> {
    if !run.effects().builds_a_spec() {
        return Err(Error::input(format!("step `{step}` is for the routes that run on a spec's branch")));
    }
    let effects = run.effects().clone();
    let tree = run.tree().clone();
    let scanner = run.config().stage_for(Role::SecretScanner);
    let access = &run.stage(&scanner).stage.access;
    let history = effects
        .log()
        .once_as_step("snapshot", "history", || snapshot_of_history(&effects, &tree, &scanner, access))?;

    let mut outcome = StepReport::of_host(step.clone(), Status::Skipped, "").outcome();
    if let Some(id) = history {
        // The scanner may run a command, which must not get the spec's worktree for these files.
        let copy = format!("{}-history", effects.log().run());
        let inner = run.workspace().scratch(copy, tree.stored(id, tree.head()?.cloned())?.since(None)?);
        let outer = std::mem::replace(run.workspace_mut(), inner);
        let outcomes = run_group(run, variables, &[(step, &scanner)]);
        *run.workspace_mut() = outer;
        outcome = outcomes?.remove(0);
    }
    if outcome.status == Status::Fail {
        let worktree = effects.build()?.state()?.worktree;
        outcome.reason = format!(
            "an earlier commit holds a secret; rewrite it with `git rebase -i` in {}",
            worktree.display()
        );
    }
    let clean_head = if outcome.status.is_ok() { tree.head()?.cloned() } else { None };
    Ok(Scan { outcome, clean_head })
}

/// One tree with all that is to be scanned. A version that the branch still has keeps its path. Any other version
/// has its commit's id put before its name, so that several versions fit and each finding names its commit.
fn snapshot_of_history(
    effects: &Effects,
    tree: &Tree,
    scanner: &Name,
    access: &Access,
) -> Result<Option<ObjectId>> {
    let Some(head) = tree.head()? else { return Ok(None) };
    let build = effects.build()?;
    let base = build.forge().fetch(&build.state()?.base)?;
    let Outgoing { files, messages } = Outgoing::between(&tree.repo, base.as_ref(), head)?;
    let mut entries = Vec::new();
    let mut blobs = Vec::new();
    for (commit, mut entry) in files {
        if !is_to_be_scanned(&entry.path, scanner, access)? {
            continue;
        }
        let is_current = tree.whole()?.find(&entry.path).is_some_and(|now| now.blob == entry.blob);
        // Another commit may have had a file where this one has a folder, and no snapshot holds `.flow/`.
        let is_displaced = is_in_store(&entry.path)
            || entry.path.folders().any(|folder| tree.whole().is_ok_and(|now| now.find(&folder).is_some()));
        if is_displaced {
            entry.path = RepoPath::root().join(&format!("{}-{}", commit.short(), entry.path));
        } else if !is_current {
            entry.path = entry.path.with_prefix(&format!("{}-", commit.short()));
        }
        entries.push(entry);
    }
    for (commit, message) in messages {
        let stat = Stat { mode: 0o100_644, size: message.len() as u64, stamp: Default::default() };
        let blob = tree.snapshots.objects.blob(message)?;
        let path = RepoPath::root().join(&format!("{}.commit-message", commit.short()));
        if is_to_be_scanned(&path, scanner, access)? {
            entries.push(Entry::stored(path, stat, blob.id.clone()));
            blobs.push(blob);
        }
    }
    if entries.is_empty() {
        return Ok(None);
    }
    let snapshot = tree.snapshots.of_stored(entries, blobs)?;
    effects.log().keep_from_gc(&snapshot.id, None)?;
    Ok(Some(snapshot.id))
}

/// Only a path that the project has excluded by name may leave unscanned. Any other that the scanner can't read is
/// an error, since its pass would say nothing about that file.
fn is_to_be_scanned(path: &RepoPath, scanner: &Name, access: &Access) -> Result<bool> {
    if access.allows(Right::Read, path) {
        return Ok(true);
    }
    if access.granted.read.excludes(path.as_str()) {
        return Ok(false);
    }
    Err(Error::needs_person(format!(
        "stage `{scanner}` may not read `{path}`, so the branch can't be scanned for secrets before it leaves"
    ))
    .hint(format!("grant it `read = [\"**\", \"@secrets\"]` under [stages.{scanner}], which its manifest has to request too"))
    .hint("or list what needs no scan under `exclude` there"))
}
