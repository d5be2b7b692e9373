//! Whether a pull request with no checks yet has to wait for CI.

use std::collections::HashSet;

use super::ci_triggers::{self, PullChange};
use crate::base::{Result, now_s};
use crate::forge::{Check, CheckState, Forge, PullRequest, Remote};
use crate::policy::{CiFile, ProtectedPath};
use crate::repo::listing::{self, Entry};
use crate::repo::{ObjectId, Objects, Repo, history};
use crate::store::BuildState;

/// How long after a push we wait even for workflows that, as we read them, will not start.
const CI_START_SECONDS: i64 = 120;
/// A larger workflow is not read, and so is waited for.
const MAX_WORKFLOW_BYTES: u64 = bytesize::MIB;

/// The pull request of `build`, with a pending check where CI is expected and has not reported yet.
pub fn pull_of(repo: &Repo, forge: &dyn Forge, build: &BuildState) -> Result<Option<PullRequest>> {
    let found = build
        .pull
        .map_or_else(|| forge.find(&build.branch), |number| forge.pull(&number.to_string()).map(Some))?;
    let Some(mut pull) = found else { return Ok(None) };
    if let Some(remote) = forge.remote()
        && pull.is_open()
        && pull.checks.is_empty()
    {
        let is_fresh = build.pushed_at.is_some_and(|time| now_s() - time < CI_START_SECONDS);
        let reason = match remote.expects_ci {
            Some(true) => Some("it has not started".into()),
            Some(false) => None,
            None => reason_to_wait(repo, remote, &pull, is_fresh)?,
        };
        if let Some(reason) = reason {
            let detail = format!("{reason}; if no check will come, set `expects_ci = false` under [forge]");
            pull.checks.push(Check { name: "CI".into(), state: CheckState::Pending, detail });
        }
    }
    Ok(Some(pull))
}

/// Reads the CI files of both the head and the base, since a forge runs some from each. So a pull request
/// can't skip the wait by deleting them.
fn reason_to_wait(
    repo: &Repo,
    remote: &Remote,
    pull: &PullRequest,
    is_fresh: bool,
) -> Result<Option<String>> {
    remote.fetch_head(pull)?;
    let base = remote.fetch(&pull.base)?;
    let mut files = ci_files(repo, &pull.head)?;
    if let Some(base) = &base {
        files.extend(ci_files(repo, base)?);
    }
    let Some((first, _)) = files.first() else { return Ok(None) };

    let change = PullChange {
        base: &pull.base,
        pushed_branch: if pull.is_from_fork { None } else { Some(&pull.branch) },
        paths: changed_paths(repo, base.as_ref(), &pull.head)?,
    };
    let objects = Objects::new(repo);
    let mut seen = HashSet::new();
    for (file, kind) in &files {
        let starts = match (kind, &file.blob) {
            (CiFile::Other, _) => Some(true),
            (CiFile::Workflow, Some(blob)) if !seen.insert(blob) => continue,
            (CiFile::Workflow, Some(blob)) if file.stat.size <= MAX_WORKFLOW_BYTES => {
                ci_triggers::starts(&objects.read(blob)?, &change)
            }
            (CiFile::Workflow, _) => None,
        };
        match starts {
            Some(true) => return Ok(Some(format!("`{}` has not started", file.path))),
            None => return Ok(Some(format!("cannot tell when `{}` runs", file.path))),
            Some(false) => {}
        }
    }
    Ok(is_fresh.then(|| format!("`{}` may yet start", first.path)))
}

fn ci_files(repo: &Repo, commit: &ObjectId) -> Result<Vec<(Entry, CiFile)>> {
    let with_kind = |file: Entry| ProtectedPath::ci_file(file.path.as_str()).map(|kind| (file, kind));
    Ok(listing::tree(repo, commit, &[])?.into_iter().filter_map(with_kind).collect())
}

/// What a forge holds against `paths` filters: the changes since the branch left the base.
fn changed_paths(repo: &Repo, base: Option<&ObjectId>, head: &ObjectId) -> Result<Option<Vec<String>>> {
    let Some(base) = base else { return Ok(None) };
    let Some(start) = history::fork_point(repo, base, head)? else { return Ok(None) };
    let flags = ["-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"];
    let names = repo.git("diff-tree").args(flags).args([start.as_str(), head.as_str()]).bytes()?;
    Ok(Some(String::from_utf8_lossy(&names).split_terminator('\0').map(String::from).collect()))
}
