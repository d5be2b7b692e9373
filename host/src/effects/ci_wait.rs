//! Whether a pull request with no checks yet has to wait for CI.

use crate::base::{Result, now_s};
use crate::forge::{Check, CheckState, Forge, PullRequest};
use crate::repo::Repo;
use crate::store::Flight;

/// How long after a push "no checks" may only mean that CI has not started.
const CI_START_SECONDS: i64 = 120;
const CI_FILES: [&str; 6] =
    [".github/workflows", ".gitea/workflows", ".forgejo/workflows", ".circleci", ".woodpecker", ".drone.yml"];

/// The pull request of `flight`, with a pending check where CI is expected and has not reported yet.
pub fn pull_of(repo: &Repo, forge: &dyn Forge, flight: &Flight) -> Result<Option<PullRequest>> {
    let found = flight
        .pull
        .map_or_else(|| forge.find(&flight.branch), |number| forge.pull(&number.to_string()).map(Some))?;
    let Some(mut pull) = found else { return Ok(None) };
    let Some(remote) = forge.remote().filter(|_| pull.is_open()) else { return Ok(Some(pull)) };
    let is_fresh = flight.pushed_at.is_some_and(|time| now_s() - time < CI_START_SECONDS);
    let may_start = is_fresh && CI_FILES.iter().any(|path| repo.root.join(path).exists());
    if pull.checks.is_empty() && remote.expects_ci.unwrap_or_else(|| may_start || runs_on_every_pull(repo)) {
        let detail = "it has not started; if none will, set `expects_ci = false` under [forge]".into();
        pull.checks.push(Check { name: "CI".into(), state: CheckState::Pending, detail });
    }
    Ok(Some(pull))
}

/// Whether a workflow is for pull requests, whichever paths they change.
fn runs_on_every_pull(repo: &Repo) -> bool {
    let folders =
        [".github/workflows", ".gitea/workflows"].map(|folder| std::fs::read_dir(repo.root.join(folder)));
    let mut workflows = folders
        .into_iter()
        .flatten()
        .flatten()
        .flatten()
        .filter_map(|entry| std::fs::read_to_string(entry.path()).ok());
    workflows.any(|text| {
        let triggers = text.split("\njobs:").next().unwrap_or_default();
        triggers.contains("pull_request") && !triggers.contains("paths")
    })
}
