//! From the pages of `github_pull.graphql` to a pull request. A value that we don't know is never a pass.

use std::collections::BTreeMap;

use serde_json::Value;

use super::thread::Comment;
use super::{Check, CheckState, Mergeable, PullRequest, PullState, Review, list, text};
use crate::base::Result;
use crate::base::text::clip;
use crate::repo::ObjectId;

pub const CHECKS: &str = "/commits/nodes/0/commit/statusCheckRollup/contexts";
pub const THREADS: &str = "/reviewThreads";

/// The GitHub Apps whose comments may go to an agent.
pub enum TrustedBots<'a> {
    /// Every app. This is for a private repository, which an app can see only if it was installed there.
    All,
    Named(&'a [String]),
}

impl TrustedBots<'_> {
    fn include(&self, login: &str) -> bool {
        match self {
            Self::All => true,
            // GitHub's pages show the suffix, and its GraphQL API doesn't.
            Self::Named(names) => {
                names.iter().any(|name| name.trim_end_matches("[bot]").eq_ignore_ascii_case(login))
            }
        }
    }
}

/// Reads a pull request from the `pages` of its query, of which there is at least one.
pub fn read(pages: &[Value], bots: &TrustedBots<'_>) -> Result<PullRequest> {
    let first = &pages[0];
    let nodes =
        |at| pages.iter().filter_map(move |page| page.pointer(at)).flat_map(|found| list(&found["nodes"]));
    let is_current = |page: &Value| page["commits"]["nodes"][0]["commit"]["oid"] == first["headRefOid"];
    let has_said = |state: &str| {
        list(&first["latestOpinionatedReviews"]["nodes"]).any(|review| review["state"] == state)
    };
    let status = text(&first["mergeStateStatus"]);
    let mut pull = PullRequest {
        number: first["number"].as_u64().unwrap_or_default(),
        url: text(&first["url"]),
        title: text(&first["title"]),
        body: text(&first["body"]),
        state: match &*text(&first["state"]) {
            "OPEN" if first["isInMergeQueue"] == true => PullState::Queued,
            "OPEN" => PullState::Open,
            "MERGED" => PullState::Merged,
            _ => PullState::Closed,
        },
        is_draft: first["isDraft"] == true,
        is_from_fork: first["isCrossRepository"] != false,
        branch: text(&first["headRefName"]),
        head: ObjectId::parse(&text(&first["headRefOid"]))?,
        base: text(&first["baseRefName"]),
        merge_commit: None,
        mergeable: match (&*text(&first["mergeable"]), &*status) {
            ("CONFLICTING", _) | (_, "DIRTY") => Mergeable::Conflict,
            _ if !pages.iter().all(is_current) => Mergeable::Unknown,
            ("MERGEABLE", "BEHIND") => Mergeable::Behind,
            ("MERGEABLE", "CLEAN" | "HAS_HOOKS" | "UNSTABLE" | "BLOCKED" | "DRAFT") => Mergeable::Yes,
            _ => Mergeable::Unknown,
        },
        checks: if pages.iter().all(is_current) { checks(nodes(CHECKS)) } else { Vec::new() },
        // The decision is empty where no rule needs a review, whatever reviewers said.
        review: match &*text(&first["reviewDecision"]) {
            decision if decision == "CHANGES_REQUESTED" || has_said("CHANGES_REQUESTED") => {
                Review::ChangesRequested
            }
            "APPROVED" => Review::Satisfied,
            "" if has_said("APPROVED") || first["reviewRequests"]["totalCount"] == 0 => Review::Satisfied,
            _ => Review::Pending,
        },
        threads: Vec::new(),
    };
    if pull.state == PullState::Merged {
        pull.merge_commit =
            Some(first["mergeCommit"]["oid"].as_str().map_or(Ok(pull.head.clone()), ObjectId::parse)?);
    }
    for thread in nodes(THREADS).filter(|thread| thread["isResolved"] != true) {
        let line = thread["line"].as_u64().and_then(|line| line.try_into().ok());
        let comments = list(&thread["comments"]["nodes"]).map(|node| comment(node, bots)).collect();
        pull.add_open_thread(text(&thread["id"]), thread["path"].as_str().map(String::from), line, comments);
    }
    let has_reruns = nodes(CHECKS).count() > pull.checks.len();
    pull.checks.extend(runs_without_jobs(&first["commits"]["nodes"][0]["commit"]["checkSuites"]));
    // The API would let an administrator merge past a rule, such as a required check that has not reported.
    let is_held = status == "UNSTABLE" || (status == "BLOCKED" && first["isMergeQueueEnabled"] != true);
    let is_explained =
        pull.checks.iter().any(|check| check.state != CheckState::Passed) || pull.review != Review::Satisfied;
    if is_held && !is_explained && !(status == "UNSTABLE" && has_reruns) {
        let detail = format!(
            "GitHub says {status}: a required check may not have reported, or a rule may want signed commits"
        );
        pull.checks.push(Check { name: "branch rules".into(), state: CheckState::Pending, detail });
    }
    // A merge queue runs its checks on a commit of its own. After a failure the head is still green, and would be
    // queued again for ever.
    let latest = &first["timelineItems"]["nodes"][0];
    if pull.state == PullState::Open && latest["__typename"] == "RemovedFromMergeQueueEvent" {
        let detail =
            format!("it was taken out, so push a fix or queue it by hand: {}", text(&latest["reason"]));
        pull.checks.push(Check { name: "merge queue".into(), state: CheckState::Cancelled, detail });
    }
    Ok(pull)
}

fn comment(node: &Value, bots: &TrustedBots<'_>) -> Comment {
    let author = text(&node["author"]["login"]);
    let is_trusted_bot = node["author"]["__typename"] == "Bot" && bots.include(&author);
    let is_member = matches!(&*text(&node["authorAssociation"]), "OWNER" | "MEMBER" | "COLLABORATOR");
    Comment {
        author,
        is_trusted: is_member || node["viewerDidAuthor"] == true || is_trusted_bot,
        body: text(&node["body"]),
    }
}

/// The checks of each job's latest run. A workflow that was started again leaves its earlier jobs in the list. Two
/// jobs of one name in one run both count.
fn checks<'a>(nodes: impl Iterator<Item = &'a Value> + Clone) -> Vec<Check> {
    let job = |node: &Value| {
        (
            text(&node["name"]),
            node["checkSuite"]["app"].to_string(),
            node["checkSuite"]["workflowRun"].to_string(),
        )
    };
    // A run that skips a job, as a run for a new label may, doesn't undo what an earlier run found.
    let suite = |node: &Value| (node["conclusion"] != "SKIPPED", node["checkSuite"]["databaseId"].as_u64());
    let mut latest = BTreeMap::new();
    for node in nodes.clone() {
        let known = latest.entry(job(node)).or_insert((false, None));
        *known = suite(node).max(*known);
    }
    nodes.filter(|node| latest[&job(node)] == suite(node)).map(check).collect()
}

/// A check for each workflow whose latest run shows no jobs, because the run has not started them or could not.
fn runs_without_jobs(suites: &Value) -> impl Iterator<Item = Check> {
    let mut latest = BTreeMap::new();
    // Only workflows count. Other apps get a suite for every commit, and may leave it queued for ever.
    for suite in list(&suites["nodes"]).filter(|suite| suite["workflowRun"].is_object()) {
        let known: &mut &Value = latest.entry(suite["workflowRun"].to_string()).or_insert(suite);
        if suite["databaseId"].as_u64() > known["databaseId"].as_u64() {
            *known = suite;
        }
    }
    let silent = latest
        .into_values()
        .filter(|suite| suite["status"] != "COMPLETED" || suite["checkRuns"]["totalCount"] == 0);
    let named =
        |suite: &Value| Check { name: text(&suite["workflowRun"]["workflow"]["name"]), ..check(suite) };
    silent.map(named).filter(|check| check.state != CheckState::Passed)
}

fn check(node: &Value) -> Check {
    let conclusion = if node["status"] == "COMPLETED" { node["conclusion"].as_str() } else { None };
    let ending = node["state"].as_str().or(conclusion);
    let notes = list(&node["annotations"]["nodes"])
        .map(|note| format!("{}: {}", text(&note["path"]), text(&note["message"])));
    let detail: Vec<_> = [text(&node["url"]), text(&node["summary"])]
        .into_iter()
        .chain(notes)
        .filter(|part| !part.is_empty())
        .collect();
    Check {
        name: text(&node["name"]),
        state: match ending {
            Some("SUCCESS" | "NEUTRAL" | "SKIPPED") => CheckState::Passed,
            None | Some("PENDING" | "EXPECTED") => CheckState::Pending,
            Some("FAILURE" | "ERROR" | "TIMED_OUT" | "STARTUP_FAILURE") => CheckState::Failed,
            Some(_) => CheckState::Cancelled,
        },
        detail: clip(&detail.join("\n"), 4000),
    }
}
