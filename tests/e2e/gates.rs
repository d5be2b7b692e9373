//! The gated route: its proofs, and answers that can't be reused or made up.

use serde_json::json;

use crate::support::*;

const CHECKED: &str = "commands.test = 'sh test.sh'\n";
const AGENT: &str = "[agent]\nbackend = 'command'\ncommand = ['../agent']\n";
const RERAN: &str = "stale record(s) rerun after a worktree change: test";
const CACHED: &str = "`test` has passed on this very tree";

#[track_caller]
fn refused(world: &World, line: &str, why: &str) {
    world.sk(line).ends("REFUSED — ").says(why);
}

#[test]
fn two_features_go_through_their_gates_side_by_side() {
    let world = World::gated(APP);
    let [one, two] = ["one", "two"].map(|slug| world.approved(slug));
    world
        .commit_in(&one, &[("page", "one\n")])
        .commit_release(&one, "1.1.0")
        .commit_in(&two, &[("extra", "two\n")]);
    let [first, second] = ["one", "two"]
        .map(|slug| world.start(&["verify", slug]))
        .map(|running| running.finish().exits(3).url());
    assert_eq!([&first, &second].map(|url| world.fetch(url).unwrap()), ["one\n", "old\n"]);

    world.sk("verify one --confirmed").passes();
    world.sk("release two").exits(3).ends("NEEDS-OPERATOR Verified? — ");
    world.pass("release", "one").says("tag=v1.1.0");
    assert_eq!(
        (world.git(&["cat-file", "-t", "v1.1.0"]), world.git(&["rev-parse", "v1.1.0^{}"])),
        ("tag".into(), world.git(&["rev-parse", "main"]))
    );
    world
        .write(&format!("{one}/forgotten"), "")
        .sk("finish one")
        .exits(1)
        .says("work that the merge doesn't have");
    std::fs::remove_file(format!("{one}/forgotten")).unwrap();
    world.pass("finish", "one");
    assert!(world.fetch(&first).is_none() && world.fetch(&second).is_some() && !world.exists(&one));

    assert_eq!(world.fetch(&world.sk("verify two").says("merged `main` in").url()).unwrap(), "one\n");
    world.sk("verify two --confirmed").passes();
    refused(&world, "release two", "1.1.0 in VERSION is not ahead of the tag v1.1.0");
    world.commit_release(&two, "1.2.0").sk("verify two --yolo").passes().ends("PASSED Finish?");
    assert_eq!(
        (world.read("page"), world.read("extra"), world.status()),
        ("one\n".into(), "two\n".into(), String::new())
    );
    assert!(world.fetch(&second).is_none() && world.sk("status --json").json()["features"] == json!([]));
    world.sk("doctor").passes();
}

#[test]
fn confirmed_counts_only_for_the_question_that_was_asked() {
    let mut world = World::gated(CHECKED);
    let plan = world.sk("start greet --json").json()["plan"].as_str().unwrap().to_owned();
    world.sk("start other --patch").passes();
    refused(&world, "approve greet", "there is no written plan");
    refused(&world, "approve greet --confirmed", "has not been asked");
    world
        .write(&plan, "Greet them.")
        .sk("release greet")
        .exits(3)
        .ends("NEEDS-OPERATOR Approve? — fn-1-greet");
    refused(&world, "approve other --confirmed", "has not been asked");
    refused(&world, "verify greet --confirmed", "has not been asked");
    world.sk("verify greet --yolo").exits(3).ends("NEEDS-OPERATOR Approve?");
    refused(world.write(&plan, "Rob them."), "approve greet --confirmed", "the plan has changed");
    world.sk("approve greet").exits(3);
    world.sk("start greet --patch").passes();
    refused(&world, "approve greet --confirmed", "the plan has changed");
    world.sk("approve greet").exits(3);
    world.sk("reject greet --reason rude").passes();
    refused(&world, "approve greet --confirmed", "was rejected");
    world.sk("approve greet").exits(3).says("rejected before: rude");
    world.env.insert("STAGEKEEP_RUN".into(), "1".into());
    refused(&world, "approve greet --confirmed", "inside a stagekeep run");
    world.env.remove("STAGEKEEP_RUN");
    world.sk("approve greet --confirmed").passes();

    let tree = world.worktree();
    refused(&world, "verify greet", "no commits yet");
    world.commit_release(&tree, "1.1.0").sk("verify greet").exits(3);
    refused(world.write(&format!("{tree}/new"), ""), "verify greet --confirmed", "has changed since");
    world.sk("spec ready fn-1").passes();
    world.sk("flow --auto fn-1 --until=merge").says("is on the gated route").never_says("merged=");
    world
        .write(&format!("{tree}/.flow/specs/fn-1-greet.md"), "Other.")
        .sk("verify greet")
        .ends("NEEDS-OPERATOR Approve?");
    let feature = &world.sk("status --json").json()["features"][0];
    assert_eq!(
        (&feature["stage"], &feature["patch"], &feature["question"]["gate"]),
        (&json!("approve"), &json!(true), &json!("approve"))
    );
}

#[test]
fn any_edit_reruns_the_checks_and_a_commit_of_the_same_content_does_not() {
    let world = World::gated(&format!("{CHECKED}gates.checklist = ['It looks right']"));
    let tree = world.approved("edit");
    world.commit_release(&tree, "1.1.0").write(&format!("{tree}/untracked"), "old\n");
    world.sk("verify edit").exits(3).says("also confirms: It looks right");
    for gate in ["verify", "release"] {
        for file in ["page", "untracked"] {
            world.sk("verify edit --confirmed").passes().says(CACHED);
            assert!(
                world
                    .command("sed")
                    .args(["-i", "s/^/x/", &format!("{tree}/{file}")])
                    .status()
                    .unwrap()
                    .success()
            );
            world.sk(&format!("{gate} edit")).says(RERAN).never_says(CACHED).ends("NEEDS-OPERATOR Verified?");
        }
    }
    world.sk("verify edit --confirmed").passes();
    refused(&world, "release edit", "not committed");
    world
        .commit_in(&tree, &[])
        .sk("release edit")
        .says(CACHED)
        .never_says(RERAN)
        .ends("NEEDS-OPERATOR Release?");

    let checks = || world.sk("status --json").json()["features"][0]["checks"]["test"].clone();
    assert_eq!(checks(), "pass");
    world.sk(&format!("guard --path {tree}/page")).passes();
    assert_eq!(checks(), "stale");
    refused(world.commit_in(&tree, &[("page", "BAD")]), "release edit --confirmed", "has changed since");
    refused(&world, "verify edit --yolo", "`test` exited with status 1");
    assert_eq!((checks(), world.git(&["tag"])), (json!("fail"), "v1.0.0".into()));
}

#[test]
fn docs_means_docs_and_no_version_needs_a_line_under_unreleased() {
    let mut world = World::gated(CHECKED);
    world.sk("start words --docs").passes();
    refused(&world, "approve", "this session uses none");
    world.sk("use words").passes();
    world.pass("approve", "");
    let tree = world.worktree();
    world.commit_in(&tree, &[("README.md", "better\n")]).write(&format!("{tree}/docs/conf.py"), "");
    refused(&world, "verify", "`docs/conf.py` is not one of the docs");
    std::fs::remove_file(format!("{tree}/docs/conf.py")).unwrap();
    refused(&world, "verify --yolo --no-version", "no line under a heading `Unreleased`");
    world.commit_in(&tree, &[("CHANGELOG.md", "## Unreleased\n- Words\n")]).pass("verify", "");
    world
        .sk(&world.sk("release --no-version").says("with no new version").next())
        .passes()
        .says("merged=")
        .never_says("tag=");
    world.env.insert("STAGEKEEP_SESSION".into(), "another".into());
    assert_eq!(
        (world.sk("status --json").json()["bound"].clone(), world.git(&["tag"])),
        (json!(null), "v1.0.0".into())
    );
}

#[test]
fn each_kind_of_project_has_its_version_read() {
    let world = World::gated("");
    let log = "\u{feff}# Log\r\n## [1.1.0] - today\r\n- News\r\n";
    std::fs::remove_file(world.path("VERSION")).unwrap();
    let version = || {
        world.sk("flow --route gate-version --var no_version= --json").json()["steps"][0]["reason"]
            .to_string()
    };
    world.config("routes.gate-version.steps = ['version']").write("CHANGELOG.md", log);
    assert!(version().contains("none of"));
    for (file, text) in [
        ("Cargo.toml", "[package]\nversion.workspace = true\n[workspace.package]\nversion = '1.1.0'"),
        ("package.json", "\u{feff}{\"version\": \"1.1.0\"}"),
        ("pyproject.toml", "[tool.poetry]\r\nversion = '1.1.0'\r\n"),
    ] {
        world.write(file, text.replace("1.1.0", "1.2.0"));
        assert!(
            ["no heading for 1.2.0", "make them agree"].iter().any(|why| version().contains(why)),
            "{file}"
        );
        world.write(file, text);
        assert_eq!(version(), "\"as v1.1.0\"", "{file}");
    }
}

#[test]
fn an_agent_plans_and_a_rejection_goes_to_its_next_attempt() {
    let world = World::gated(&format!("{CHECKED}{AGENT}"));
    let plan =
        r#"plan) echo '{"tasks": [{"title": "Redo the page", "description": "d", "acceptance": ["a"]}]}' ;;"#;
    world.agent(RELEASING_WORK, SHIP, plan).sk("start page").passes();
    world.sk("approve page").exits(3).says("with 1 task: Redo the page").never_says("implement");
    world.sk("reject page --reason vague").passes();
    world.pass("approve", "page").says("pass  review");
    world.sk("verify page").exits(3).never_says("implement");
    world
        .sk(&world.sk("reject page --reason ugly").next())
        .says("pass  implement")
        .ends("NEEDS-OPERATOR Verified?");
    let prompts: Vec<_> = world.prompts().iter().map(|request| request["prompt"].to_string()).collect();
    assert!(
        prompts[1].contains("rejected it: vague")
            && prompts[4].contains("rejected it: ugly")
            && prompts.len() == 6
    );
    world.sk("verify page --confirmed --yolo").passes().ends("PASSED Finish?");
    assert_eq!(world.read("page"), "old\nnew\nnew\n");
    world.sk("pr 1").says("Verified? Test said yes (confirmed)").says("Release? Test said yes (yolo)");
}

#[test]
fn a_rejection_has_the_checks_run_again_and_a_driver_goes_on_to_the_gate() {
    let world = World::gated(&format!("{CHECKED}agent.backend = 'driver'"));
    world.sk("start page --patch").passes();
    let run = world.sk(&world.sk("approve page").next()).exits(4).ends("WAITING_AGENT ").run_id();
    world
        .write(&format!("{}/page", world.worktree()), "new")
        .write("../done", r#"{"status": "done", "verdict": "SHIP"}"#);
    let submit = |step| world.sk_args(&["agent", "submit", &run, step, "--result", &world.read("../done")]);
    submit("implement").exits(4);
    submit("review").passes().ends("PASSED Approve?");

    world.sk("start page --patch --by-hand").passes();
    world.pass("verify", "page");
    world.sk("reject page --reason no").passes();
    world.sk("release page").never_says(CACHED).ends("NEEDS-OPERATOR Verified?");
}

#[test]
fn with_operators_only_a_fresh_signature_opens_a_gate() {
    let (world, laptop) = (World::new(), World::empty());
    let keygen = |name: &str| {
        assert!(
            laptop
                .command("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-C", name, "-f", name])
                .status()
                .unwrap()
                .success()
        );
        laptop.read(&format!("{name}.pub")).trim().to_owned()
    };
    let (operator, relay) = (keygen("operator"), keygen("relay"));
    std::fs::remove_dir_all(laptop.path(".git")).unwrap();
    let sign = |key: &str, asked: &Ran| {
        laptop
            .sk_args(&["sign", asked.last_line(), "--key", key])
            .passes()
            .last_line()
            .replace("stagekeep ", "")
    };
    let config = |key: &str| {
        _ = world.config(&format!("gates.operators = [{key:?}]\nroutes.ship.steps = [{{ gate = 'ship' }}]"))
    };
    config(&operator);
    ["a", "b"].iter().for_each(|slug| _ = world.sk(&format!("start {slug} --patch")).passes());
    world.sk("approve b").exits(3);

    let asked = world.sk("approve a").exits(3);
    let answer = sign("operator", &asked);
    refused(&world, "approve a --confirmed", "has to sign");
    refused(&world, "approve a --yolo", "has to sign");
    assert!(world.on_terminal("sk approve a", "yes\n").contains("NEEDS-OPERATOR Approve?"));
    refused(&world, &answer.replace("fn-1-a", "fn-2-b"), "no operator's signature");
    config(&relay);
    refused(&world, &sign("relay", &asked), "no operator's signature");
    world.config("").sk("approve a --confirmed").says("has to sign");
    config(&operator);
    world.sk("reject a --reason wait").passes();
    let asked = world.sk("approve a").exits(3);
    refused(&world, &answer, "no operator's signature");
    world.sk(&sign("operator", &asked)).passes();
    let approval = &world.sk("status --json").json()["features"][0]["approvals"]["approve"];
    assert_eq!((&approval["who"], &approval["how"]), (&json!("operator"), &json!("signed")));

    let parked = world.sk("flow --route ship").exits(3).says("NEEDS-OPERATOR Ship? — ");
    world.sk(&format!("resume {} --answer yes", parked.run_id())).exits(2).says("has to sign");
    world
        .sk(&laptop
            .sk_args(&["sign", &parked.stdout, "--key", "operator"])
            .last_line()
            .replace("stagekeep ", ""))
        .passes()
        .says("signed by operator");
}

#[test]
fn at_a_terminal_each_gate_asks_inline() {
    let world = World::gated(&format!("{CHECKED}{AGENT}"));
    world.agent(RELEASING_WORK, SHIP, "").sk("start page --patch").passes();
    assert!(world.on_terminal("sk approve page", "no\n").contains("REFUSED — you said no"));
    refused(&world, "approve page --confirmed", "has not been asked");
    let screen = world.on_terminal("sk finish page", &"yes\n".repeat(4));
    assert!(
        ["Approve? — ", "Verified? — ", "Release? — ", "Finish? — ", "PASSED"]
            .iter()
            .all(|text| screen.contains(text)),
        "{screen}"
    );
    assert!(!screen.contains("NEEDS-OPERATOR") && world.git(&["tag"]).contains("v1.1.0"), "{screen}");
}

#[test]
fn a_server_that_is_not_healthy_is_never_asked_about_and_abort_stops_one() {
    let world = World::gated("commands.dev = 'sh serve'\ngates.health_wait = '6s'");
    let tree = world.approved("app");
    world
        .commit_in(&tree, &[("serve", "echo no database; exit 3")])
        .sk("verify app")
        .exits(1)
        .says("healthy | no database")
        .says("status 3");
    world
        .commit_in(&tree, &[("serve", "sleep 100")])
        .sk("verify app")
        .exits(1)
        .says("progress: healthy: waiting")
        .says("`health_wait` of 6s");
    let url =
        world.commit_in(&tree, &[("serve", "python3 -m http.server $PORT")]).sk("verify app").exits(3).url();
    assert!(world.fetch(&url).unwrap().contains("CHANGELOG.md"));
    world.sk("abort app").passes().says("kept at");
    assert_eq!(world.fetch(&url), None);
    refused(&world, "verify fn-1 --confirmed", "not on the gated route");
}

#[test]
fn a_projects_own_gate_stops_flow_auto_and_guards_hold_on_the_real_diff() {
    let guards = "[[guard]]\nforbid = ['vendor/']\nreason = 'Not ours'\n[[guard]]\nprotect = ['greeting']\nreason = 'Legal reads it'\n\
        [[guard]]\ndeny = 'push .*--force'\nreason = 'Shared'\n[[guard]]\nconfirm = '^git push'\nreason = 'Public'\n";
    let world = World::project(&format!(
        "[routes.make-pr]\nextend = [{{ gate = 'legal', ask = 'May {{{{spec}}}} go?', before = 'make-pr' }}]\n{guards}"
    ));
    let asked = world.sk("flow --auto").exits(3).says("NEEDS-OPERATOR Legal? — May fn-1-greet go?");
    let parked =
        world.sk(&world.sk(&asked.next()).passes().next()).exits(3).says("changes greeting: Legal reads it");
    world.sk(&format!("resume {} --answer yes", parked.run_id())).passes().says("open PR");
    world
        .commit_in(&world.worktree(), &[("vendor/x", "")])
        .sk("land 1")
        .says("`vendor/x` may not be changed: Not ours")
        .never_says("merged=");

    world.sk_args(&["guard", "--command", "git push --force"]).exits(1).ends("REFUSED — Shared");
    world.sk_args(&["guard", "--command", "git push"]).exits(3).ends("NEEDS-OPERATOR — Public");
    world.sk("-C src guard --path ../vendor/new").exits(1);
    world.sk("guard --path src/main.rs").passes().ends("ALLOWED");
}

#[test]
fn a_changed_stage_becomes_a_question_at_release_and_finish_repeats_the_answer() {
    let world = World::gated(CHECKED);
    world.commit_release(&world.approved("skew"), "1.1.0").pass("verify", "skew");
    world.config(&format!("{CHECKED}stages.large-files.source = PROBE")).git(&[
        "commit",
        "--quiet",
        "--all",
        "--message=Swap",
    ]);
    world.sk("version").passes().says("stage `large-files` changed since fn-1-skew began");
    let asked = world.sk("release skew").exits(3).ends("NEEDS-OPERATOR — stage `large-files` changed");
    world.sk(&asked.next()).ends("NEEDS-OPERATOR Verified?");
    world.sk("verify skew --confirmed --yolo").passes().says("the answer was to update");
}

#[test]
fn the_hook_keeps_commits_off_the_default_branch_and_replaces_none() {
    let world = World::new();
    world.sk("guard --install-hook").passes();
    world.sk("guard --install-hook").passes();
    let commits = || {
        world
            .command("git")
            .args(["commit", "--allow-empty", "--message=x"])
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(!commits());
    world.git(&["switch", "--quiet", "--create", "topic"]);
    assert!(commits());
    world.write(".git/hooks/pre-commit", "mine").sk("guard --install-hook").exits(2).says("left as it is");
    assert_eq!(world.read(".git/hooks/pre-commit"), "mine");
    world.git(&["config", "core.hooksPath", ".husky"]);
    world.sk("guard --install-hook").exits(2).says("core.hooksPath");
}

#[test]
fn the_roadmap_and_the_commands_that_only_look() {
    let world = World::new();
    for line in ["status --json", "help --json", "version", "roadmap", "doctor", "help spec new"] {
        world.unchanged_by(|| world.sk(line)).passes();
    }
    let help = world.sk("help --json").json();
    assert_eq!(
        help["protocol"]["checkpointQuestions"],
        json!(["Approve?", "Verified?", "Release?", "Finish?"])
    );
    assert!(
        help["commands"]
            .as_array()
            .unwrap()
            .iter()
            .any(|command| command["name"] == "verify" && command.to_string().contains("--confirmed"))
    );

    world.write(".flow/roadmap.md", "Ideas\r\n\r\n* [ ] Dark theme\r\n").sk("roadmap add Export").passes();
    world.sk("roadmap pick 1 --patch").passes().ends("STARTED fn-1-dark-theme");
    world.sk("roadmap done 2").passes();
    world.sk("roadmap done 3").exits(2).says("no item 3");
    assert_eq!(
        world.read(".flow/roadmap.md"),
        "Ideas\n\n* [ ] Dark theme (spec fn-1-dark-theme)\n- [x] Export\n"
    );
}

#[test]
fn doctor_names_dead_commands_lost_worktrees_and_drift_with_their_fixes() {
    let world = World::gated("");
    let tree = world.approved("lost");
    let folder = std::path::Path::new(&tree).parent().unwrap();
    std::fs::rename(folder, folder.with_file_name("stray")).unwrap();
    world
        .write("package.json", r#"{"scripts": {"test": "true"}}"#)
        .config("commands.dev = 'npm run serve'\ncommands.build = 'sh gone.sh'");
    let ran = world
        .sk("doctor")
        .exits(1)
        .says("`serve`, which package.json lacks")
        .says("`gone.sh`, which does not exist")
        .says("no check");
    ran.says("stray belongs to no spec").says("rm -rf").says("`stagekeep verify fn-1-lost` makes it again");
}

#[test]
fn an_edit_during_or_after_a_run_that_stopped_stays_and_is_asked_about() {
    let [interrupted, finished] = [Barrier::new(), Barrier::new()];
    let world = World::gated(&format!(
        "commands.test = {{ run = '{}; {}', network = true }}\n[[guard]]\nprotect = ['VERSION']\nreason = 'Mind it'",
        interrupted.wait(),
        finished.wait()
    ));
    let tree = world.approved("edit");
    let page = format!("{tree}/page");
    world.commit_release(&tree, "1.1.0");
    let running = world.start(&["verify", "edit"]);
    interrupted.meanwhile(|| {
        world.write(&page, "first");
        running.signal(rustix::process::Signal::INT);
        running.finish()
    });
    assert_eq!(world.read(&page), "first");
    let running = world.start(&["verify", "edit"]);
    finished.meanwhile(|| world.write(&page, "second"));
    running.finish();
    assert_eq!(world.read(&page), "second");
    refused(&world, "verify edit --confirmed", "has changed since");
    let run = world.commit_in(&tree, &[]).sk("verify edit --yolo").exits(3).says("Mind it").run_id();
    world.write(&page, "third").sk(&format!("resume {run} --answer yes")).ends("NEEDS-OPERATOR Verified?");
    assert_eq!((world.read(&page), world.read("page")), ("third".into(), "old\n".into()));
}

#[test]
fn nothing_is_released_with_a_secret_in_its_history_a_conflict_or_another_tag_than_was_shown() {
    let world = World::gated("");
    let tree = world.approved("leak");
    let key = ["-q", "-t", "ed25519", "-N", "", "-f", "../decoy-key"];
    assert!(world.command("ssh-keygen").args(key).status().unwrap().success());
    world.commit_release(&tree, "1.1.0").commit_in(&tree, &[("src/notes", &world.read("../decoy-key"))]);
    world.commit_in(&tree, &[("src/notes", "gone"), ("page", "ours")]);
    world.sk("verify leak --yolo").says("-notes:1").ends("REFUSED — an earlier commit holds a secret");
    world.git(&["-C", &tree, "reset", "--soft", "HEAD~2"]);
    world.commit_in(&tree, &[]).write("page", "theirs").git(&[
        "commit",
        "--quiet",
        "--message=Theirs",
        "page",
    ]);
    refused(&world, "verify leak", "`page` conflicts with `main`; run `git merge main` in");
    world.git(&["-C", &tree, "merge", "--quiet", "--strategy-option=ours", "main"]);

    // The files are those that were verified, but the change now undoes a commit of the base.
    world.pass("verify", "leak");
    world.sk("release leak").exits(3).says("as v1.1.0");
    world.git(&["tag", "1.0.1"]);
    world.sk("release leak --confirmed").ends("NEEDS-OPERATOR Release?").says("as 1.1.0");
    world.sk("release leak --confirmed").passes();
    world
        .write(&format!("{tree}/build/notes"), "")
        .sk("finish leak")
        .says("set aside, unless tools make it again: build/");
}

#[test]
fn a_project_with_no_changelog_is_told_so_at_once_and_a_new_version_changes_no_check() {
    let commands = "[commands]\ntest = { run = 'true', pinned = ['package.json'] }\n";
    let world = World::new();
    world
        .write("package.json", r#"{"version": "1.0.0"}"#)
        .config(commands)
        .commit("App")
        .git(&["tag", "v1.0.0"]);
    let tree = world.approved("news");
    world.commit_in(&tree, &[("page", "new")]).pass("verify", "news");
    world.sk("release news").exits(1).says("not ahead of the tag").says("config.changelog = false");
    world.sk("abort news").passes();

    world.config(&format!("{commands}[stages.version]\nconfig.changelog = false")).commit("No changelog");
    let tree = world.approved("more");
    world
        .commit_in(&tree, &[("package.json", r#"{"version": "1.1.0", "scripts": {}}"#)])
        .pass("verify", "more");
    world.sk("release more").exits(3).says("what the checks do");
    world.commit_in(&tree, &[("package.json", r#"{"version": "1.1.0"}"#)]).pass("verify", "more");
    world.sk("release more").exits(3).says("as v1.1.0").never_says("what the checks do");
}
