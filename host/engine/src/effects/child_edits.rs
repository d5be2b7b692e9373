//! Holds what a command or an agent did in its worktree to the rules and limits of its stage's own writes.

use std::collections::{BTreeSet, HashSet};

use bytesize::ByteSize;

use crate::base::text::count;
use crate::base::{Error, Result};
use crate::config::Stage;
use crate::policy::{Access, Breach, Denial, Limit, Refusal, Right};
use crate::repo::listing::Entry;
use crate::repo::{Difference, Listing, RepoPath, Snapshot, WorktreeContents};
use crate::view::{ODD_NAME, Touch, Tree, has_odd_name, validate_paths};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChildKind {
    /// New files outside the grant are stray files, such as coverage reports, and are dropped.
    Command,
    /// With `on_a_branch`, the agent may touch a protected place that a broad glob covers, because the person
    /// is asked before that is published or committed.
    Agent { on_a_branch: bool },
}

/// Edits that break a limit, as their sizes alone show.
pub struct Excess {
    limit: Limit,
    needed: u64,
    /// The largest file that was left unread.
    largest: Entry,
}

/// The files of a worktree that must not be read: a command's stray files, and as many of the largest as it takes
/// for the rest to be within the stage's limits.
pub fn too_much_to_read(
    before: &Listing,
    on_disk: &[Entry],
    stage: &Stage,
    child: ChildKind,
) -> HashSet<RepoPath> {
    let (stray, mut resized): (Vec<_>, Vec<_>) =
        resized(before, on_disk).partition(|(entry, _)| is_stray(before, entry, stage, child));
    resized.sort_by_key(|&(_, bytes)| bytes);
    let mut room = stage.limits.get(Limit::Written);
    let fits = |&&(_, bytes): &&(&Entry, u64)| room.checked_sub(bytes).map(|left| room = left).is_some();
    let within = resized.iter().take(stage.limits.get(Limit::Files) as usize).take_while(fits).count();
    stray.iter().chain(&resized[within..]).map(|(entry, _)| entry.path.clone()).collect()
}

impl Excess {
    pub fn among(
        before: &Listing,
        found: &WorktreeContents,
        stage: &Stage,
        child: ChildKind,
    ) -> Option<Self> {
        let unread = found.unread.iter().filter(|entry| !is_stray(before, entry, stage, child));
        let largest = unread.max_by_key(|entry| entry.stat.size)?.clone();
        let all = resized(before, &found.unread).chain(resized(before, &found.snapshot.files));
        let (files, bytes) =
            all.fold((0, 0u64), |(files, sum), (_, bytes)| (files + 1, sum.saturating_add(bytes)));
        Some(if files > stage.limits.get(Limit::Files) {
            Self { limit: Limit::Files, needed: files, largest }
        } else {
            Self { limit: Limit::Written, needed: bytes, largest }
        })
    }

    pub fn to_error(&self, stage: &Stage) -> Error {
        let Entry { path, stat, .. } = &self.largest;
        let size = format!("`{path}` has {}", ByteSize(stat.size));
        if stat.size > WorktreeContents::MAX_FILE_BYTES {
            let most = ByteSize(WorktreeContents::MAX_FILE_BYTES);
            return Error::new(
                crate::base::ErrorKind::Limit,
                format!("{size}, and no file of the tree may have over {most}"),
            )
            .hint("if the work needs it, have git ignore it");
        }
        let error =
            Breach(self.limit).to_error_needing(self.needed, &stage.name, &stage.limits, stage.origin);
        match self.limit {
            Limit::Files => {
                error.detail(format!("{} changed, such as `{path}`", count(self.needed as usize, "file")))
            }
            _ => error.detail(size),
        }
    }
}

/// The files that are new or have another size, each with its old and new bytes together.
fn resized<'a>(before: &'a Listing, now: &'a [Entry]) -> impl Iterator<Item = (&'a Entry, u64)> {
    now.iter().filter_map(|entry| {
        let old = before.find(&entry.path).map(|old| old.stat.size);
        (old != Some(entry.stat.size)).then(|| (entry, entry.stat.size.saturating_add(old.unwrap_or(0))))
    })
}

fn is_stray(before: &Listing, entry: &Entry, stage: &Stage, child: ChildKind) -> bool {
    child == ChildKind::Command
        && before.find(&entry.path).is_none()
        && !stage.access.allows(Right::Write, &entry.path)
}

pub enum Held {
    /// The snapshot that the stage goes on with, which lacks a command's stray files.
    Accepted(Snapshot),
    Denied(Denial),
}

/// Checks each of the edits that turned `before` into `found` against the stage's grant.
pub fn hold_to_grant(
    before: &Tree,
    found: &WorktreeContents,
    access: &Access,
    child: ChildKind,
) -> Result<Held> {
    let never = |why: &'static str| Err(Refusal::Never(why.into()));
    if child != ChildKind::Command
        && let Some(nested) = found.nested.first()
    {
        let why = Refusal::Never("it made another repository in the tree".into());
        return Ok(Held::Denied(Denial::new(Right::Write, &format!("{nested}/.git"), why)));
    }
    let differences = before.snapshot()?.files.differences(&found.snapshot.files);
    let mut stray = BTreeSet::new();
    for Difference { path, old, new } in &differences {
        let is_executable =
            |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.stat.is_executable());
        let check = |right| match access.check(right, path) {
            Err(Refusal::NotNamed(_))
                if child == (ChildKind::Agent { on_a_branch: true })
                    && right.of(&access.granted).covers(path.as_str()) =>
            {
                Ok(())
            }
            other => other,
        };
        let is_new = old.is_none();
        let writing = if old.iter().chain(new).any(|entry| entry.stat.is_link()) {
            never("it is a symlink, and stages change no links")
        } else if is_new && path.folders().chain([path.clone()]).any(|part| has_odd_name(&part)) {
            never(ODD_NAME)
        } else if is_new && found.nested.iter().any(|nested| path.is_within(nested)) {
            never("it is in another repository")
        } else {
            check(Right::Write)
        };
        let mut refused = writing.map_err(|refusal| (Right::Write, refusal));
        if new.is_some() && is_executable(old) != is_executable(new) {
            refused = refused.and(check(Right::Executable).map_err(|refusal| (Right::Executable, refusal)));
        }
        match refused {
            Ok(()) => {}
            Err(_) if child == ChildKind::Command && old.is_none() => {
                stray.insert(path);
            }
            Err((right, refusal)) => return Ok(Held::Denied(Denial::new(right, path.as_str(), refusal))),
        }
    }
    let touches =
        differences.iter().filter(|difference| !stray.contains(&difference.path)).map(|difference| Touch {
            path: &difference.path,
            is_new: difference.old.is_none(),
            is_removed: difference.new.is_none(),
            // The worktree's own rules have left out what git ignores there.
            is_unlisted: false,
        });
    if let Some(denial) = validate_paths(before, access, &touches.collect::<Vec<_>>())? {
        return Ok(Held::Denied(denial));
    }
    if stray.is_empty() {
        return Ok(Held::Accepted(found.snapshot.clone()));
    }
    let kept = found.snapshot.files.iter().filter(|entry| !stray.contains(&entry.path));
    before.snapshots.of_stored(kept.cloned().collect(), Vec::new()).map(Held::Accepted)
}
