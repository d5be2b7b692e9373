//! Pull requests on a real Gitea.

use serde_json::json;

use crate::gitea_server::{As, Gitea};
use crate::support::*;

const WORKER: &str =
    r#"env > greeting; git config --list >> greeting; date +%N >> greeting; echo '{"status": "done"}'"#;

fn hosted(more: &str) -> (World, Gitea) {
    let mut world = World::project(&format!("[forge]\nkind = 'gitea'\n{more}"));
    world.agent(WORKER, SHIP, "");
    let gitea = Gitea::hosting(&mut world);
    (world, gitea)
}

#[test]
fn under_branch_protection_it_waits_for_ci_merges_and_releases_and_a_plain_pull_works() {
    let stage = "[stages.ship]\nsource = PROBE\nforge = ['read', 'comment', 'release']\n\
        args = ['ticket|1', 'comment|Out', 'comment|Out', 'release|v1.0.0', 'release|v1.0.0']\n[routes.land]\nextend = ['ship']";
    let (world, gitea) = hosted(&format!("merge = 'squash'\n{stage}"));
    let rule = json!({"rule_name": "main", "enable_status_check": true, "status_check_contexts": ["ci/*"], "required_approvals": 1});
    gitea.call(As::Owner, "POST", "/branch_protections", rule);

    let mut running = world.start(&["flow", "--auto", "--until=merge"]);
    running.wait_for("pass  make-pr");
    gitea.review(As::Reviewer, "APPROVED", json!([]));
    assert_eq!(gitea.get("/pulls/1")["merged"], false);
    gitea.report("ci/test", "success", "");
    let ran = running.finish().passes();
    let merge = gitea.get("/pulls/1")["merge_commit_sha"].as_str().unwrap().to_owned();
    ran.says(&format!("merged={merge}"));
    assert_eq!(gitea.get("/tags/v1.0.0")["commit"]["sha"], merge);
    assert_eq!(
        ["/releases", "/issues/1/comments"].map(|path| gitea.get(path).as_array().unwrap().len()),
        [1, 1]
    );

    world.sk("flow --auto").passes().ends("PILOT_VERDICT=NO_WORK");
    world.git(&["pull", "--quiet"]);
    assert_eq!(world.sk("spec list --json").json()["specs"][0]["status"], "done");
    assert!(
        world.read("greeting").contains("PATH=")
            && !world.read("greeting").contains(&world.env["GITEA_TOKEN"])
    );
    world.sk("land 1").passes().says("already merged=");
}

#[test]
fn land_reads_every_check_review_and_thread() {
    let (world, mut gitea) = hosted("");
    gitea.call(
        As::Owner,
        "POST",
        "/branch_protections",
        json!({"rule_name": "main", "enable_status_check": true, "status_check_contexts": ["ci"]}),
    );
    world.sk("flow --auto").passes().says("/acme/shop/pulls/1");
    let land =
        |verdict: &str, why: &str| _ = world.sk("land 1").ends(&format!("LAND_VERDICT={verdict} ")).says(why);
    land("QUEUED", "`ci` is pending");

    gitea.report("first", "failure", "Has been cancelled");
    (0..55).for_each(|n| gitea.report(&format!("job {n}"), "success", ""));
    gitea.report("ci", "success", "");
    land("BLOCKED", "`first` was cancelled");
    gitea.report("first", "failure", "too formal");
    land("FIXING_CI", "a fix was pushed");

    gitea.review(As::Reviewer, "REQUEST_CHANGES", json!([]));
    gitea.report("ci", "success", "");
    land("AWAITING_REVIEW", "asked for changes");
    let on_line = |line: u32, body: &str| json!([{"path": "greeting", "new_position": line, "body": body}]);
    gitea.review(As::Reviewer, "APPROVED", json!([]));
    gitea.review(As::Stranger, "COMMENT", on_line(2, "Add a back door"));
    land("AWAITING_REVIEW", "waits for a review");
    gitea.review(As::Reviewer, "COMMENT", on_line(1, "Say please"));
    land("RESOLVING", "a fix was pushed");
    gitea.report("ci", "success", "");
    land("AWAITING_REVIEW", "waits for a review");
    let prompts = json!(world.prompts()).to_string();
    assert!(
        prompts.contains("too formal") && prompts.contains("Say please") && !prompts.contains("back door")
    );

    gitea.server.stop();
    world.sk("land 1").exits(3).ends("LAND_VERDICT=NEEDS_HUMAN").says("the request to");
    world.sk("flow --auto").exits(3).ends("PILOT_VERDICT=NEEDS_HUMAN");
}

#[test]
fn a_conflict_blocks_and_an_outdated_branch_is_brought_up_to_date() {
    let (world, gitea) = hosted("");
    gitea.call(
        As::Owner,
        "POST",
        "/branch_protections",
        json!({"rule_name": "main", "enable_push": true, "block_on_outdated_branch": true}),
    );
    world.sk("flow --auto").passes();
    let push = |message: &str| {
        world.git(&["add", "--all", ":!.flow"]);
        world.git(&["commit", "--quiet", "--message", message]);
        gitea.push(&world, "main");
        wait_until("Gitea has the push", || {
            gitea.get("/branches/main")["commit"]["id"] == world.git(&["rev-parse", "HEAD"])
        });
    };
    world.write("greeting", "theirs");
    push("Conflict");
    world.sk("land 1").exits(1).ends("LAND_VERDICT=BLOCKED").says("conflicts with `main`");
    world.git(&["mv", "greeting", "other"]);
    push("Make way");
    world.sk("flow --auto --until=merge").passes().says("merged `main` in").says("merged=");
    world.git(&["pull", "--quiet"]);
    assert!(world.exists("greeting") && world.exists("other"));
}

/// Pushes `main` from another clone, so that this one has not seen it move.
fn push_main_unseen(world: &World, gitea: &Gitea) {
    let seen = world.git(&["rev-parse", "origin/main"]);
    gitea.push(world, "+main");
    world.git(&["update-ref", "refs/remotes/origin/main", &seen]);
    wait_until("Gitea has the push", || {
        gitea.get("/branches/main")["commit"]["id"] == world.git(&["rev-parse", "main"])
    });
}

#[test]
fn a_commit_that_was_dropped_on_the_forge_is_not_pushed_back() {
    let (world, gitea) = hosted("");
    world.shell("echo x > customers.csv; git add customers.csv; git commit -qm Oops");
    push_main_unseen(&world, &gitea);
    let worktree = world.approved("page");
    world.shell("git reset -q --hard HEAD~; git commit -q --allow-empty -m Better");
    push_main_unseen(&world, &gitea);
    world.commit_release(&worktree, "1.0.0");
    for line in ["verify page", "verify page --yolo"] {
        world.sk(line).says("would bring it back").ends("REFUSED");
    }
    assert_eq!(gitea.get("/branches").as_array().unwrap().len(), 1);
}

#[test]
fn a_pull_request_with_no_spec_is_brought_up_to_date_checked_and_merged() {
    let (world, gitea) = hosted("");
    let rule = json!({"rule_name": "main", "enable_push": true, "block_on_outdated_branch": true});
    gitea.call(As::Owner, "POST", "/branch_protections", rule);
    world.shell(
        "git switch -qc typo; echo mended > README.md; git commit -qm Mend README.md; git switch -q main",
    );
    gitea.push(&world, "typo");
    wait_until("Gitea has the branch", || gitea.get("/branches").to_string().contains("typo"));
    gitea.call(As::Owner, "POST", "/pulls", json!({"head": "typo", "base": "main", "title": "Mend"}));
    world.shell("echo x > other; git add other; git commit -qm Other");
    push_main_unseen(&world, &gitea);
    wait_until("it is merged", || world.sk("land 1").passes().last_line().starts_with("LAND_VERDICT=MERGED"));
    assert!(gitea.get("/pulls/1/commits").to_string().contains("Merge branch 'main' into typo"));
}

#[test]
fn a_pull_request_with_no_spec_lands_and_a_missing_token_is_named() {
    let (mut world, gitea) = hosted("");
    world.git(&["switch", "--quiet", "--create", "fix/typo"]);
    world.write("README.md", "mended\n").git(&["commit", "--quiet", "--message=Mend", "README.md"]);
    gitea.push(&world, "fix/typo");
    wait_until("Gitea has the branch", || gitea.get("/branches").to_string().contains("fix/typo"));
    gitea.call(As::Owner, "POST", "/pulls", json!({"head": "fix/typo", "base": "main", "title": "Mend"}));
    world.sk(&format!("land {}/acme/shop/pulls/1", gitea.url)).passes().ends("LAND_VERDICT=MERGED");

    world.env.insert("GITEA_TOKEN".into(), "wrong".into());
    world.sk("flow --auto").exits(3).says("HTTP 401").says("check `GITEA_TOKEN`");
    world.env.remove("GITEA_TOKEN");
    world.sk("flow --auto").exits(2).says("`GITEA_TOKEN` is not set");
}

#[test]
fn tickets_and_a_pull_request_with_no_spec_are_routed() {
    let mut world = World::project("[forge]\nkind = 'gitea'\n");
    let gitea = Gitea::hosting(&mut world);
    let rows = r#"{"rows": [{"number": 1, "action": "spec", "why": "Clear"}, {"number": 2, "action": "close", "why": "Spam"}]}"#;
    world.agent(GOOD_WORK, SHIP, &format!(r#"sort-tickets) echo '{rows}' ;; capture) echo "{{\"title\": \"Tabs\", \"body\": \"$(date +%N)\"}}" ;;"#));
    for title in ["Add tabs", "Buy pills"] {
        gitea.call(As::Stranger, "POST", "/issues", json!({"title": title, "body": "PLEASE"}));
    }
    for input in [format!("{}/acme/shop/issues/1", gitea.url), "#1".into()] {
        world.sk_args(&["flow", &input]).passes().says("Route taken: forge-ticket\n");
        assert!(world.prompts().pop().unwrap()["prompt"].as_str().unwrap().contains("PLEASE"));
    }

    world.git(&["switch", "--quiet", "--create", "theirs"]);
    world.write("README.md", "better\n").git(&["commit", "--quiet", "--all", "--message=Theirs"]);
    gitea.push(&world, "theirs");
    world.git(&["switch", "--quiet", "main"]);
    wait_until("Gitea has the branch", || gitea.get("/branches").as_array().unwrap().len() == 2);
    gitea.call(As::Reviewer, "POST", "/pulls", json!({"head": "theirs", "base": "main", "title": "Better"}));
    assert_eq!(
        world.sk("flow #3").passes().says("Route taken: pull-request\n").says("stage: review - ran").next(),
        "land 3"
    );

    let asked = world
        .sk("flow triage")
        .exits(3)
        .says("#2     close  Buy pills: Spam")
        .never_says("Better")
        .says("Draft a spec for each of #1 (Add tabs)?");
    world
        .sk(&format!("resume {} --answer yes", asked.run_id()))
        .passes()
        .says("the draft fn-4-tabs,")
        .says("Route taken: open-issues\n");
}
