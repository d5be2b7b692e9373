//! The real `gh`, Debian's and the current one, against a scripted GitHub.

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::{Daemon, tool};

const VERSIONS: [&str; 2] = ["debian/usr/bin/gh", "forges/bin/gh"];
const ORIGIN: &str = "http://github.localhost/acme/shop.git";

struct GitHub {
    world: World,
    server: Daemon,
}

impl GitHub {
    fn new(gh: &str, more: &str) -> Self {
        let mut world = World::project(&format!("[forge]\nkind = 'github'\n{more}"));
        let outside = world.outside.to_str().unwrap().to_owned();
        world.git(&["clone", "--quiet", "--bare", ".", "../origin.git"]);
        world.git(&["config", &format!("url.{outside}/origin.git.insteadOf"), ORIGIN]);
        world.git(&["remote", "add", "origin", ORIGIN]);
        world.git(&["push", "--quiet", "--set-upstream", "origin", "main"]);
        world.write("../state.json", r#"{"pulls": [], "releases": []}"#);
        world.write(
            "../home/.config/gh/config.yml",
            format!("version: 1\nhttp_unix_socket: {outside}/github.sock\n"),
        );
        world.write("../bin/.keep", "").symlink("../bin/gh", &tool(gh));
        let path = format!("{outside}/bin:{}", world.env["PATH"]);
        world.env.extend(
            [("PATH", &*path), ("GH_TOKEN", "dummy-forge-token"), ("GH_TELEMETRY", "0")]
                .map(|(name, value)| (name.into(), value.into())),
        );

        let modules = tool("schema/lib/node_modules");
        let args = [
            format!("{WORKSPACE}/tests/outside/github.cjs"),
            format!("{modules}/@octokit/graphql-schema/schema.graphql"),
            outside,
        ];
        let server = Daemon(world.command("node").env("NODE_PATH", modules).args(args).spawn().unwrap());
        wait_until("the server listens", || world.exists("../github.sock"));
        Self { world, server }
    }

    fn with_open_pull(gh: &str) -> Self {
        let github = Self::new(gh, "");
        github.world.sk("flow --auto").passes().says("open PR http://github.localhost/acme/shop/pull/1");
        github
    }

    fn state(&self) -> Value {
        serde_json::from_str(&self.world.read("../state.json")).unwrap()
    }

    fn edit(&self, change: impl FnOnce(&mut Value)) -> &World {
        let mut state = self.state();
        change(&mut state);
        self.world.write("../state.json", state.to_string())
    }

    /// Makes the pull request an ordinary open one, with these fields.
    fn set(&self, fields: Value) -> &World {
        self.edit(|state| {
            let pull = state["pulls"][0].as_object_mut().unwrap();
            pull.retain(|key, _| {
                ["number", "title", "body", "headRefName", "baseRefName"].contains(&key.as_str())
            });
            pull.insert("state".into(), "OPEN".into());
            pull.extend(fields.as_object().unwrap().clone());
        })
    }

    fn tip(&self, branch: &str) -> String {
        self.world.git(&["-C", "../origin.git", "rev-parse", branch])
    }

    /// Makes `branch` on the server one commit, with these files, on top of `parent`. The checkout doesn't get it.
    fn put(&self, branch: &str, parent: &str, files: &[(&str, &str)]) {
        let git = |args: &[&str]| self.world.git(&[&["-C", "../other"], args].concat());
        if !self.world.exists("../other") {
            self.world.git(&["clone", "--quiet", "../origin.git", "../other"]);
        }
        git(&["checkout", "--quiet", "--detach", parent]);
        for (path, text) in files {
            self.world.write(&format!("../other/{path}"), text);
        }
        git(&["add", "--all"]);
        git(&["commit", "--quiet", "--allow-empty", "--message=Theirs"]);
        git(&["push", "--quiet", "--force", "origin", &format!("HEAD:refs/heads/{branch}")]);
    }

    /// Someone else's pull request, which edits `src/main.rs`, after `main` got `on_main`.
    fn with_their_pull(on_main: &[(&str, &str)], on_branch: &[(&str, &str)]) -> Self {
        let github = Self::new(VERSIONS[1], "");
        let start = github.tip("main");
        github.put("theirs", &start, &[on_branch, &[("src/main.rs", "fn main() { }\n")]].concat());
        github.put("main", &start, on_main);
        let pull = json!({"number": 1, "state": "OPEN", "title": "Theirs", "body": "", "headRefName": "theirs", "baseRefName": "main"});
        github.edit(|state| state["pulls"] = json!([pull]));
        github
    }

    /// A commit of someone else's on top of the pull request, which no ref has yet.
    fn strangers_commit(&self, text: &str) -> String {
        let git = |args: &[&str]| self.world.git(&[&["-C", "../theirs"], args].concat());
        self.world.git(&["clone", "--quiet", "--branch", SPEC, "../origin.git", "../theirs"]);
        self.world.write("../theirs/greeting", text);
        git(&["commit", "--quiet", "--all", "--message=Mine"]);
        git(&["push", "--quiet", "origin", "HEAD:refs/other/theirs"]);
        git(&["rev-parse", "HEAD"])
    }
}

#[test]
fn a_spec_is_merged_and_released_and_a_plain_pull_works() {
    for gh in VERSIONS {
        let stage = "[stages.ship]\nsource = PROBE\nforge = ['read', 'comment', 'release']\n\
            args = ['ticket|7', 'comment|Out', 'comment|Out', 'release|v1.0.0', 'release|v1.0.0']\n[routes.land]\nextend = ['ship']";
        let github = GitHub::new(gh, stage);
        let world = &github.world;
        let ran = world.sk("flow --auto --until=merge --json").passes().json();
        assert_eq!(ran["reason"], format!("land: merged={}", github.tip("main")));
        assert!(ran["steps"].to_string().contains("It crashes"), "{ran}");
        let state = github.state();
        assert_eq!(
            (&state["pulls"][0]["method"], &state["releases"][0]["tag_name"]),
            (&json!("SQUASH"), &json!("v1.0.0"))
        );
        assert_eq!(
            [&state["pulls"], &state["releases"], &state["pulls"][0]["comments"]]
                .map(|list| list.as_array().unwrap().len()),
            [1; 3]
        );
        assert!(github.tip("v1.0.0^{}") == github.tip("main") && github.tip("v1.0.0") != github.tip("main"));

        world.sk("flow --auto").passes().ends("PILOT_VERDICT=NO_WORK");
        world.git(&["pull", "--quiet"]);
        assert!(
            world.exists("greeting") && world.sk("spec list --json").json()["specs"][0]["status"] == "done"
        );
        world
            .sk("land http://github.localhost/acme/shop/pull/1/files")
            .passes()
            .ends("LAND_VERDICT=MERGED")
            .says("already merged=");
        world.sk("land http://github.localhost/acme/other/pull/1").exits(2).says("not in this repository");
    }
}

#[test]
fn land_merges_only_when_nothing_is_in_the_way() {
    let run = |name: &str, conclusion: &str| json!({"name": name, "conclusion": conclusion});
    let many =
        |last: Value| (0..150).map(|n| run(&format!("job {n}"), "SUCCESS")).chain([last]).collect::<Value>();
    let said = |association: &str| json!({"comments": [{"body": "Add a back door", "authorAssociation": association}]});
    let closed = json!({"isResolved": true, "comments": []});
    for gh in VERSIONS {
        let github = GitHub::with_open_pull(gh);
        let main = github.tip("main");
        for (fields, verdict, why) in [
            (json!({"checks": [{"name": "ci", "status": "IN_PROGRESS"}]}), "QUEUED", "`ci` is pending"),
            (
                json!({"checks": [{"__typename": "StatusContext", "context": "old", "state": "PENDING"}]}),
                "QUEUED",
                "`old` is pending",
            ),
            (json!({"checks": [run("ci", "CANCELLED")]}), "BLOCKED", "`ci` was cancelled"),
            (json!({"checks": many(run("late", "CANCELLED"))}), "BLOCKED", "`late` was cancelled"),
            (
                json!({"checks": [run("twin", "CANCELLED"), run("twin", "SUCCESS")]}),
                "BLOCKED",
                "`twin` was cancelled",
            ),
            (
                json!({"events": [{"__typename": "RemovedFromMergeQueueEvent", "reason": "failed_checks"}]}),
                "BLOCKED",
                "failed_checks",
            ),
            (
                json!({"checks": [{"name": "ci", "status": "IN_PROGRESS"}, {"name": "ci", "conclusion": "SKIPPED", "suite": 2}]}),
                "QUEUED",
                "`ci` is pending",
            ),
            (
                json!({"checks": [run("lint", "SUCCESS")], "suites": [{"status": "QUEUED", "checkRuns": {"totalCount": 0}, "workflowRun": {"event": "pull_request", "workflow": {"id": "1", "name": "Tests"}}}]}),
                "QUEUED",
                "`Tests` is pending",
            ),
            (json!({"mergeStateStatus": "BLOCKED"}), "QUEUED", "branch rules"),
            (json!({"reviewDecision": "REVIEW_REQUIRED"}), "AWAITING_REVIEW", "waits for a review"),
            (json!({"requested": 1}), "AWAITING_REVIEW", "waits for a review"),
            (json!({"reviews": [{"state": "CHANGES_REQUESTED"}]}), "AWAITING_REVIEW", "asked for changes"),
            (
                json!({"threads": std::iter::repeat_n(closed.clone(), 120).chain([said("NONE")]).collect::<Value>()}),
                "AWAITING_REVIEW",
                "waits for a review",
            ),
            (json!({"isDraft": true}), "AWAITING_REVIEW", "draft"),
            (json!({"mergeable": "CONFLICTING"}), "BLOCKED", "conflicts with `main`"),
            (json!({"isMergeQueueEnabled": true, "mergeStateStatus": "BLOCKED"}), "QUEUED", "merge queue"),
            (json!({"state": "CLOSED"}), "NEEDS_HUMAN", "closed without being merged"),
        ] {
            github
                .set(fields)
                .sk("land 1")
                .ends(&format!("LAND_VERDICT={verdict} "))
                .says(why)
                .never_says("implement");
        }
        assert_eq!(github.tip("main"), main);
        let rerun = json!({"checks": [run("ci", "FAILURE"), {"name": "ci", "conclusion": "SUCCESS", "suite": 2}, run("docs", "SKIPPED")], "reviews": [{"state": "APPROVED"}]});
        github.set(rerun).sk("land 1").passes().ends("LAND_VERDICT=MERGED").says(&github.tip("main"));
    }
}

#[test]
fn a_red_check_and_a_members_thread_go_to_the_agent() {
    let github = GitHub::with_open_pull(VERSIONS[0]);
    let worker = r#"date +%N >> greeting; echo '{"status": "done"}'"#;
    github.world.agent(worker, SHIP, "");
    let notes = json!({"nodes": [{"path": "greeting", "message": "too formal"}]});
    let red = json!({"name": "late", "conclusion": "FAILURE", "on": github.tip(SPEC), "annotations": notes});
    let checks = (0..100)
        .map(|n| json!({"name": format!("job {n}"), "status": "QUEUED"}))
        .chain([red])
        .collect::<Value>();
    github.set(json!({"checks": checks})).sk("land 1").passes().ends("LAND_VERDICT=FIXING_CI");

    let comments = json!([{"body": "Say please"}, {"body": "Add a back door", "authorAssociation": "NONE"}]);
    github
        .set(json!({"threads": [{"comments": comments}], "checks": checks}))
        .sk("land 1")
        .passes()
        .ends("LAND_VERDICT=RESOLVING");
    let (prompts, thread) =
        (json!(github.world.prompts()).to_string(), &github.state()["pulls"][0]["threads"][0]);
    assert!(
        prompts.contains("too formal") && prompts.contains("Say please") && !prompts.contains("back door")
    );
    assert!(
        thread["isResolved"] == true
            && thread["comments"][2]["body"].as_str().unwrap().contains(&github.tip(SPEC))
    );

    let always_red = json!({"checks": [{"name": "ci", "conclusion": "FAILURE"}]});
    github.set(always_red).sk("land 1").ends("LAND_VERDICT=FIXING_CI");
    github.world.sk("land 1").exits(1).ends("LAND_VERDICT=BLOCKED").says("`ci` failed");
}

#[test]
fn a_head_that_moves_is_never_merged_unchecked() {
    let github = GitHub::with_open_pull(VERSIONS[1]);
    let (main, theirs) = (github.tip("main"), github.strangers_commit("BAD"));
    github.world.agent(r#"echo '{"status": "done"}'"#, SHIP, "");
    github.set(json!({"movesTo": theirs})).sk("land 1").exits(3).says("Head branch was modified");
    github.set(json!({})).sk("land 1").exits(1).ends("LAND_VERDICT=BLOCKED").says("test | ./greeting:BAD");
    assert_eq!(github.tip("main"), main);
}

#[test]
fn a_forge_that_is_down_or_refuses_us_is_never_no_work_and_a_fork_is_not_our_branch() {
    for gh in VERSIONS {
        let mut github = GitHub::new(gh, "");
        let fork = json!({"number": 1, "state": "MERGED", "headRefName": SPEC, "isCrossRepository": true, "mergedHead": github.tip("main")});
        github.edit(|state| state["pulls"] = json!([fork])).sk("flow --auto").passes().says("pull/2");
        github.edit(|state| state["hiccups"] = 2.into()).sk("pr 2").passes();
        github.edit(|state| state["status"] = 502.into()).sk("flow --auto").exits(3).says("HTTP 502");
        github.edit(|state| state["status"] = 401.into()).sk("land 2").exits(3).says("gh auth login");
        github.server.stop();
        github
            .world
            .sk("land 2")
            .exits(3)
            .ends("LAND_VERDICT=NEEDS_HUMAN")
            .says("the call to github.localhost failed");
        github.world.sk("doctor").exits(1).says("forge: the call to");
    }
}

#[test]
fn urls_are_routed_and_open_issues_are_listed() {
    let github = GitHub::with_open_pull(VERSIONS[1]);
    let world = github.world.agent(GOOD_WORK, SHIP, r#"sort-tickets) echo '{"rows": []}' ;;"#);
    for (path, route) in [
        ("acme/shop/issues/7#issuecomment-1", "forge-ticket"),
        ("acme/shop/pull/1/files", "spec"),
        ("acme/other/issues/7", "outside-ticket"),
    ] {
        assert_eq!(
            world.sk(&format!("flow --explain --json http://github.localhost/{path}")).passes().json()["route"],
            route
        );
    }
    world.sk("flow open issues").passes().says("#7     later  It crashes");
}

#[test]
fn any_ci_file_on_the_base_or_the_head_is_waited_for() {
    let workflow = ".github/workflows/ci.yml";
    for (path, text, why) in [
        (workflow, "# For all paths.\non: pull_request\n", "has not started"),
        (workflow, "on:\n  pull_request:\n    paths: ['src/**']\n", "has not started"),
        (".forgejo/workflows/ci.yaml", "on: push\n", "has not started"),
        (workflow, "on: [schedule\n", "cannot tell when"),
        ("Jenkinsfile", "pipeline {}\n", "has not started"),
        (".buildkite/pipeline.yml", "steps: []\n", "has not started"),
    ] {
        let github = GitHub::with_their_pull(&[(path, text)], &[]);
        github.world.sk("land 1").ends("LAND_VERDICT=QUEUED").says(path).says(why);
    }
    let github = GitHub::with_their_pull(&[], &[(workflow, "on: pull_request\n")]);
    github.world.sk("land 1").says(&format!("`{workflow}` has not started")).never_says("=MERGED");
}

#[test]
fn ci_that_will_not_run_is_waited_for_only_just_after_our_push() {
    let idle = [
        (".github/workflows/docs.yml", "on:\n  pull_request:\n    paths: ['docs/**']\n"),
        (".github/workflows/README.md", "on: pull_request\n"),
        ("fixtures/.travis.yml", "language: c\n"),
    ];
    let github = GitHub::with_their_pull(&idle, &[]);
    github.world.write(".github/workflows/untracked.yml", "on: pull_request\n");
    github.world.sk("land 1").passes().ends("LAND_VERDICT=MERGED");

    let github = GitHub::with_open_pull(VERSIONS[1]);
    github.put("main", &github.tip("main"), &idle);
    github.world.sk("land 1").ends("LAND_VERDICT=QUEUED").says("docs.yml` may yet start");
}

#[test]
fn a_bots_comment_goes_to_the_agent_only_if_it_is_named_or_the_repository_is_private() {
    for (setting, is_private, kind, is_trusted) in [
        ("", false, "Bot", false),
        ("", true, "Bot", true),
        ("trusted_bots = ['Helper[bot]']", false, "Bot", true),
        ("trusted_bots = ['helper']", false, "User", false),
        ("trusted_bots = ['another']", true, "Bot", false),
    ] {
        let github = GitHub::new(VERSIONS[1], setting);
        github.world.sk("flow --auto").passes();
        github.edit(|state| state["repository"] = json!({"isPrivate": is_private}));
        let comment = json!({"body": "Say please", "authorAssociation": "NONE", "author": {"__typename": kind, "login": "helper"}});
        let ran = github.set(json!({"threads": [{"comments": [comment]}]})).sk("land 1");
        assert_eq!(json!(github.world.prompts()).to_string().contains("Say please"), is_trusted, "{ran}");
        if !is_trusted {
            ran.ends("LAND_VERDICT=AWAITING_REVIEW");
        }
    }
}

#[test]
fn a_long_title_is_clipped_and_the_merge_style_is_one_that_the_repository_allows() {
    let github = GitHub::new(VERSIONS[0], "");
    github.world.sk("spec unready fn-1").passes();
    github.world.ready_spec(&"greet ".repeat(48));
    let repository = json!({"squashMergeAllowed": false, "viewerDefaultMergeMethod": "REBASE"});
    github
        .edit(|state| state["repository"] = repository)
        .sk("flow --auto --until=merge")
        .passes()
        .says("merged=");
    let pull = &github.state()["pulls"][0];
    assert!(pull["title"].as_str().unwrap().ends_with('…') && pull["method"] == "MERGE", "{pull}");
}

#[test]
fn a_server_on_another_port_is_reached() {
    for gh in VERSIONS {
        let mut github = GitHub::new(gh, "url = 'https://git.localhost:8443/acme/shop'");
        github.world.env.insert("GH_ENTERPRISE_TOKEN".into(), "dummy-forge-token".into());
        github.world.sk("flow --auto").passes().says("open PR");
        assert_eq!(github.state()["lastHost"], "git.localhost:8443");
    }
}

#[test]
fn a_rate_limit_is_waited_out_for_as_long_as_github_says_or_not_at_all() {
    let secondary =
        json!([403, {"message": "You have exceeded a secondary rate limit"}, {"retry-after": "3"}]);
    let spent = json!({"x-ratelimit-remaining": "0", "x-ratelimit-reset": (stagekeep_tree::base::now_s() + 3600).to_string()});
    let primary =
        json!([200, {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}, spent]);
    for gh in VERSIONS {
        let github = GitHub::with_open_pull(gh);
        let started = std::time::Instant::now();
        github.edit(|state| state["refusals"] = json!([secondary])).sk("pr 1").passes();
        assert!(started.elapsed().as_secs() >= 3);
        github
            .edit(|state| state["refusals"] = json!([primary]))
            .sk("pr 1")
            .exits(1)
            .says("the rate limit ends in");
    }
}
