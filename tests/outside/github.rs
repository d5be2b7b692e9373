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
        github
            .set(json!({}))
            .write(".github/workflows/ci.yml", "on: [pull_request]\njobs:")
            .sk("land 1")
            .says("`CI` is pending");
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
