//! Holds what a command or an agent did in its worktree to its stage's grant.

use super::Tree;
use super::edits::{ODD_NAME, has_odd_name};
use crate::base::Result;
use crate::policy::{Access, Denial, Refusal, Right};
use crate::repo::listing::Entry;
use crate::repo::{Difference, Found, Snapshot};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Child {
    /// New files outside the grant are its litter, such as coverage reports, and are dropped.
    Command,
    /// With `on_a_branch`, it may touch a protected place that a broad glob covers, because the person
    /// is asked before that is pushed.
    Agent { on_a_branch: bool },
}

/// The snapshot that the stage goes on with, or why it may not.
pub fn hold_to_grant(
    before: &Tree,
    found: &Found,
    access: &Access,
    child: Child,
) -> Result<std::result::Result<Snapshot, Denial>> {
    let never = |why: &'static str| Err(Refusal::Never(why.into()));
    if let Some(nested) = found.nested.first().filter(|_| child != Child::Command) {
        let why = Refusal::Never("it made another repository in the tree".into());
        return Ok(Err(Denial::new(Right::Write, &format!("{nested}/.git"), why)));
    }
    let submodules = crate::repo::listing::submodules(&before.repo)?;
    let mut litter = std::collections::BTreeSet::new();
    for Difference { path, old, new } in before.snapshot()?.files.differences(&found.snapshot.files) {
        let is_executable =
            |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.stat.is_executable());
        let check = |right| match access.check(right, &path) {
            Err(Refusal::NotNamed(_))
                if child == (Child::Agent { on_a_branch: true })
                    && right.of(&access.granted).covers(path.as_str()) =>
            {
                Ok(())
            }
            other => other,
        };
        let writing = match () {
            () if old.iter().chain(&new).any(|entry| entry.stat.is_link()) => {
                never("it is a symlink, and stages change no links")
            }
            () if old.is_none() && path.folders().chain([path.clone()]).any(|part| has_odd_name(&part)) => {
                never(ODD_NAME)
            }
            () if found.nested.iter().any(|nested| path.is_within(nested)) && old.is_none() => {
                never("it is in another repository")
            }
            () if submodules.iter().any(|submodule| path.is_within(submodule)) => {
                never("it is in a submodule, which a commit here can't hold")
            }
            () => check(Right::Write),
        };
        let mut refused = writing.map_err(|refusal| (Right::Write, refusal));
        if new.is_some() && is_executable(&old) != is_executable(&new) {
            refused = refused.and(check(Right::Executable).map_err(|refusal| (Right::Executable, refusal)));
        }
        match refused {
            Ok(()) => {}
            Err(_) if child == Child::Command && old.is_none() => _ = litter.insert(path),
            Err((right, refusal)) => return Ok(Err(Denial::new(right, path.as_str(), refusal))),
        }
    }
    if litter.is_empty() {
        return Ok(Ok(found.snapshot.clone()));
    }
    let kept = found.snapshot.files.iter().filter(|entry| !litter.contains(&entry.path));
    before.snapshots.of_stored(kept.cloned().collect(), Vec::new()).map(Ok)
}
