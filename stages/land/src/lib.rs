//! Decides whether to wait, to have something mended, or to merge. A failure is a request for mending: the
//! route hands its findings to the agent, and then runs this stage again.

use std::time::{Duration, Instant};

use stagekeep_sdk::forge::{self, CheckState, Mergeable, PullRequest, PullState};
use stagekeep_sdk::{Finding, Input, Outcome, Result, report};

stagekeep_sdk::stage!(run);

#[derive(serde::Deserialize)]
struct Config {
    wait_minutes: Option<u64>,
    max_fixes: Option<u32>,
}

#[derive(serde::Deserialize)]
struct Situation {
    /// Whether to wait for CI, or to look once.
    patient: bool,
    may_merge: bool,
    can_fix: bool,
    /// Made by earlier landings.
    fixes: u32,
    round: u32,
    /// The threads that the last round gave to the agent.
    handed: Vec<String>,
    /// The commit that the run has now.
    head: String,
}

fn run(input: Input) -> Result<Outcome> {
    let (config, situation): (Config, Situation) = (input.config()?, input.variables()?);
    let look = || -> Result<PullRequest> { Ok(forge::current()?.ok_or("the branch has no pull request")?) };
    let mut pull = look()?;
    let has_pushed = pull.state == PullState::Open && pull.head != situation.head;
    if has_pushed {
        forge::push()?;
        let reply = format!("Addressed in {}, which has passed the checks and a review.", situation.head);
        situation.handed.iter().try_for_each(|thread| forge::resolve_thread(thread, &reply))?;
        pull = look()?;
    }

    // A forge takes a moment to show a push and to work out a merge, which is worth a wait even in a hurry.
    let patience =
        Duration::from_secs(if situation.patient { 60 * config.wait_minutes.unwrap_or(30) } else { 0 });
    let (started, mut pause) = (Instant::now(), Duration::from_millis(500));
    loop {
        let is_settling = pull.head != situation.head || pull.mergeable == Mergeable::Unknown;
        let is_running =
            pull.checks.iter().any(|check| check.state == CheckState::Pending) && !needs_mending(&pull);
        let waits = (is_settling && started.elapsed() < Duration::from_secs(15))
            || (is_running && started.elapsed() < patience);
        if pull.state != PullState::Open || !waits {
            break;
        }
        report::progress(pull.obstacle.as_deref().unwrap_or("waiting for the forge"));
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(30));
        pull = look()?;
    }

    let may_mend = situation.can_fix && situation.fixes + situation.round <= config.max_fixes.unwrap_or(3);
    let (mut handed, mut merge_commit) = (Vec::new(), pull.merge_commit.clone());
    let outcome = match &pull.obstacle {
        Some(why) if needs_mending(&pull) && may_mend && pull.head == situation.head => {
            handed = hand_over(&pull);
            Outcome::fail(why)
        }
        Some(why) => Outcome::skipped(why),
        None if !situation.may_merge => Outcome::skipped("nobody consented to a merge"),
        None => {
            merge_commit = forge::merge()?.merge_commit;
            Outcome::pass().because(merge_commit.as_deref().unwrap_or("the forge took the request"))
        }
    };
    Ok(outcome.with("handed", handed).with("merged", merge_commit))
}

fn needs_mending(pull: &PullRequest) -> bool {
    let is_red = pull.checks.iter().any(|check| check.state == CheckState::Failed);
    pull.state == PullState::Open
        && pull.mergeable != Mergeable::Conflict
        && (is_red || !pull.threads.is_empty())
}

/// Reports what is to be mended, and gives the threads' ids.
fn hand_over(pull: &PullRequest) -> Vec<String> {
    for check in pull.checks.iter().filter(|check| check.state == CheckState::Failed) {
        Finding::error(format!("the CI check `{}` failed: {}", check.name, check.detail)).report();
    }
    for thread in &pull.threads {
        let finding = Finding::error(format!("a reviewer wrote: {}", thread.text))
            .line(thread.line.unwrap_or(0) as usize);
        thread.path.iter().fold(finding, Finding::file).report();
    }
    pull.threads.iter().map(|thread| thread.id.clone()).collect()
}
