//! Puts a pull request together from Gitea's many lists. Gitea's own summaries cover only the first page of each.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::gitea::{Gitea, escaped};
use super::thread::{Comment, SIGNATURE};
use super::{Check, CheckState, Mergeable, PullRequest, PullState, Review, list, text};
use crate::base::Result;
use crate::repo::{MergedTree, ObjectId, branches, history};

impl Gitea {
    pub(super) fn read(&self, found: &Value) -> Result<PullRequest> {
        let mut pull = PullRequest {
            number: found["number"].as_u64().unwrap_or_default(),
            url: text(&found["html_url"]),
            title: text(&found["title"]),
            body: text(&found["body"]),
            state: match &*text(&found["state"]) {
                _ if found["merged"] == true => PullState::Merged,
                "open" => PullState::Open,
                _ => PullState::Closed,
            },
            is_draft: found["draft"] == true,
            is_from_fork: found["head"]["repo_id"] != found["base"]["repo_id"],
            branch: text(&found["head"]["label"]),
            head: ObjectId::parse(&text(&found["head"]["sha"]))?,
            base: text(&found["base"]["ref"]),
            merge_commit: None,
            mergeable: Mergeable::Yes,
            checks: Vec::new(),
            review: Review::Satisfied,
            threads: Vec::new(),
        };
        if pull.state == PullState::Merged {
            pull.merge_commit =
                Some(ObjectId::parse(&text(&found["merge_commit_sha"])).unwrap_or(pull.head.clone()));
        }
        if pull.is_open() {
            let base = self.get(&format!("/branches/{}", escaped(&pull.base)))?;
            let reviews = self.pages(&format!("/pulls/{}/reviews?", pull.number), "", |_| false)?;
            pull.mergeable = self.mergeable(&pull, found, &base)?;
            pull.checks = self.checks(&pull, &base)?;
            pull.review = review(&reviews, base["required_approvals"].as_u64().unwrap_or(0));
            self.add_threads(&mut pull, &reviews)?;
        }
        Ok(pull)
    }

    /// Whether the pull request can be merged. Gitea's `mergeable` is also false for a draft and while Gitea is
    /// still checking, so git is asked too.
    fn mergeable(&self, pull: &PullRequest, found: &Value, base: &Value) -> Result<Mergeable> {
        let is_behind = found["merge_base"] != base["commit"]["id"];
        if found["mergeable"] == true && !is_behind {
            return Ok(Mergeable::Yes);
        }
        self.remote.fetch_head(pull)?;
        let repo = &self.remote.repo;
        if let Some(tip) = self.remote.fetch(&pull.base)?
            && !history::is_ancestor(repo, &tip, &pull.head)?
        {
            if let MergedTree::Conflict(_) = branches::merged_tree(repo, &pull.head, &tip)? {
                return Ok(Mergeable::Conflict);
            }
            // Only an administrator is told the rule's name.
            let rule = escaped(&text(&base["effective_branch_protection_name"])).replace('/', "%2F");
            if !rule.is_empty()
                && self.get(&format!("/branch_protections/{rule}"))?["block_on_outdated_branch"] == true
            {
                return Ok(Mergeable::Behind);
            }
        }
        Ok(if found["mergeable"] == true || pull.is_draft { Mergeable::Yes } else { Mergeable::Unknown })
    }

    fn checks(&self, pull: &PullRequest, base: &Value) -> Result<Vec<Check>> {
        let statuses = self.pages(&format!("/commits/{}/status?", pull.head), "/statuses", |_| false)?;
        let mut checks: Vec<_> = statuses.iter().map(check).collect();
        let patterns = list(&base["status_check_contexts"]).map(text).collect::<Vec<_>>();
        let required = match base["enable_status_check"] == true {
            false => Vec::new(),
            true if patterns.is_empty() => vec!["*".into()],
            true => patterns,
        };
        for pattern in required {
            let glob = globset::Glob::new(&pattern).map(|glob| glob.compile_matcher());
            if !checks.iter().any(|check| {
                check.name == pattern || glob.as_ref().is_ok_and(|glob| glob.is_match(&check.name))
            }) {
                checks.push(Check {
                    name: pattern,
                    state: CheckState::Pending,
                    detail: "it is required, and has not reported".into(),
                });
            }
        }
        Ok(checks)
    }

    /// Adds the open threads. A thread is one review's comments on one line, and its first comment says whether it
    /// is closed. Our replies come in reviews of their own.
    fn add_threads(&self, pull: &mut PullRequest, reviews: &[Value]) -> Result<()> {
        let mut comments = Vec::new();
        for review in
            reviews.iter().filter(|review| review["comments_count"] != 0 && review["state"] != "PENDING")
        {
            comments.extend(
                list(&self.get(&format!("/pulls/{}/reviews/{}/comments", pull.number, review["id"]))?)
                    .cloned(),
            );
        }
        comments.sort_by_key(|comment| comment["id"].as_u64());
        let mut threads = BTreeMap::<(String, Option<u64>), Vec<_>>::new();
        for comment in &comments {
            let place = json!({"path": comment["path"], "new_position": comment["position"], "old_position": comment["original_position"]});
            let place = place.to_string();
            if text(&comment["body"]).starts_with(SIGNATURE) {
                for ((other, _), thread) in &mut threads {
                    if *other == place {
                        thread.push(comment);
                    }
                }
            } else {
                threads.entry((place, comment["pull_request_review_id"].as_u64())).or_default().push(comment);
            }
        }
        threads.retain(|_, thread| thread[0]["resolver"].is_null());
        let writers = if threads.is_empty() { Value::Null } else { self.get("/assignees")? };
        for ((id, _), thread) in threads {
            let comment = |comment: &&Value| Comment {
                author: text(&comment["user"]["login"]),
                is_trusted: list(&writers).any(|writer| writer["id"] == comment["user"]["id"]),
                body: text(&comment["body"]),
            };
            let line =
                thread[0]["position"].as_u64().and_then(|line| line.try_into().ok()).filter(|&line| line > 0);
            pull.add_open_thread(
                id,
                Some(text(&thread[0]["path"])),
                line,
                thread.iter().map(comment).collect(),
            );
        }
        Ok(())
    }
}

fn check(status: &Value) -> Check {
    let description = text(&status["description"]);
    Check {
        name: text(&status["context"]),
        state: match &*text(&status["status"]) {
            "success" | "skipped" => CheckState::Passed,
            "pending" => CheckState::Pending,
            // Gitea Actions has no state of its own for this.
            _ if description == "Has been cancelled" => CheckState::Cancelled,
            _ => CheckState::Failed,
        },
        detail: format!("{description} {}", text(&status["target_url"])).trim().into(),
    }
}

/// The state of the review, by each reviewer's latest verdict.
fn review(reviews: &[Value], required: u64) -> Review {
    let is_verdict = |review: &&Value| {
        matches!(&*text(&review["state"]), "APPROVED" | "REQUEST_CHANGES" | "REQUEST_REVIEW")
    };
    let mut verdicts: Vec<_> = reviews.iter().filter(is_verdict).collect();
    verdicts.sort_by_key(|review| review["id"].as_u64());
    let latest: BTreeMap<_, _> = verdicts
        .into_iter()
        .map(|review| ((review["user"]["id"].as_i64(), review["team"]["id"].as_i64()), review))
        .collect();
    let standing = |state: &'static str| {
        latest.values().filter(move |review| review["state"] == state && review["dismissed"] != true)
    };
    let approvals = standing("APPROVED").filter(|review| review["official"] == true).count() as u64;
    if standing("REQUEST_CHANGES").next().is_some() {
        Review::ChangesRequested
    } else if approvals < required || (approvals == 0 && standing("REQUEST_REVIEW").next().is_some()) {
        Review::Pending
    } else {
        Review::Satisfied
    }
}
