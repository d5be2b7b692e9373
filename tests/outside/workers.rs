//! Clones that share the specs of one real Gitea through claims.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::Value;

use crate::gitea_server::Gitea;
use crate::support::*;
use crate::tools::tool;

const WORKER: [&str; 6] = ["flow", "--auto", "--all", "--claim=6s", "--config-ref", "HEAD"];

fn hosted(prepare: impl FnOnce(&World)) -> (World, Gitea) {
    let mut world = World::project("[forge]\nkind = 'gitea'\n");
    prepare(&world);
    world.commit("Specs");
    let gitea = Gitea::hosting(&mut world);
    (world, gitea)
}

/// A runner that has nothing but a clone, the token and an agent.
fn runner(world: &World, gitea: &Gitea, implement: &str) -> World {
    let mut runner = World::empty();
    runner.env.insert("GITEA_TOKEN".into(), world.env["GITEA_TOKEN"].clone());
    runner.git(&["remote", "add", "origin", &format!("{}/acme/shop.git", gitea.url)]);
    runner.git(&["pull", "--quiet", "origin", "main"]);
    runner.agent(implement, SHIP, "");
    runner
}

fn pulls(gitea: &Gitea) -> Vec<Value> {
    gitea.get("/pulls?state=all&limit=50").as_array().unwrap().clone()
}

fn claims(world: &World) -> Vec<Value> {
    world.sk("claims --json").passes().json()["claims"].as_array().unwrap().clone()
}

fn with_three_tasks(world: &World) {
    ["One", "Two", "Three"].iter().for_each(|title| _ = world.sk(&format!("task new fn-1 {title}")).passes());
}

/// Notes each task that it does, and hangs in the third.
const STALLS: &str =
    r#"[ "$(cat greeting | wc -l)" = 2 ] && sleep 600; echo first >> greeting; echo '{"status": "done"}'"#;
const FINISHES: &str = r#"echo second >> greeting; echo '{"status": "done"}'"#;

#[test]
fn eight_clones_race_over_forty_specs_and_each_gets_one_pull_request() {
    let (world, gitea) =
        hosted(|world| (2..=40).for_each(|number| _ = world.ready_spec(&format!("Part {number}"))));
    let runners: Vec<_> = (0..8).map(|_| runner(&world, &gitea, GOOD_WORK)).collect();
    let line = WORKER.map(|word| if word.starts_with("--claim") { "--claim" } else { word });
    let running: Vec<_> = runners.iter().map(|runner| runner.start(&line)).collect();
    let finished: Vec<_> = std::thread::scope(|scope| {
        let waiting: Vec<_> =
            running.into_iter().map(|worker| scope.spawn(|| worker.finish().passes())).collect();
        waiting.into_iter().map(|worker| worker.join().unwrap()).collect()
    });

    let count = |text: &str| finished.iter().map(|ran| ran.stdout.matches(text).count()).collect::<Vec<_>>();
    let built = count("SPEC_VERDICT=ADVANCED");
    assert!(built.iter().sum::<usize>() == 40 && built.iter().all(|&specs| specs > 0), "{built:?}");
    assert_eq!(count("pass  implement").iter().sum::<usize>(), 40);
    let pulls = pulls(&gitea);
    let branches: BTreeSet<_> = pulls.iter().map(|pull| pull["head"]["ref"].as_str().unwrap()).collect();
    assert_eq!((pulls.len(), branches.len(), claims(&world).len()), (40, 40, 0));
}

#[test]
fn a_fresh_clone_carries_on_from_the_last_finished_task_and_the_old_worker_is_fenced_out() {
    let (world, gitea) = hosted(with_three_tasks);
    let (first, second) = (runner(&world, &gitea, STALLS), runner(&world, &gitea, FINISHES));
    let mut stalled = first.start(&WORKER);
    stalled.wait_for("fn-1-greet.2");
    let subject =
        |claim: &Value| claim["work"].as_str().map(|work| world.git(&["log", "-1", "--format=%s", work]));
    wait_until("two tasks are saved", || {
        claims(&world).first().and_then(subject).is_some_and(|subject| subject.contains(".2 done"))
    });

    // The heartbeat outlasts the lease.
    std::thread::sleep(std::time::Duration::from_secs(9));
    second.sk_args(&WORKER).passes().ends("PILOT_VERDICT=NO_WORK");
    assert_eq!(gitea.get("/branches").as_array().unwrap().len(), 1);
    stalled.signal(Signal::KILL);
    wait_until("the lease ends", || claims(&world)[0]["holder"].is_null());

    let ran = second.sk_args(&WORKER).passes().says("SPEC_VERDICT=ADVANCED");
    assert_eq!(ran.stdout.matches("pass  implement").count(), 1, "{ran}");
    assert_eq!(second.git(&["show", "fn-1-greet:greeting"]), "first\nfirst\nsecond");

    first
        .agent(FINISHES, SHIP, "")
        .sk_args(&WORKER)
        .passes()
        .never_says("pass  implement")
        .says("is kept at");
    assert_eq!(pulls(&gitea).len(), 1);
}

#[test]
fn a_worker_that_slept_through_its_lease_pushes_nothing() {
    let (world, gitea) = hosted(|_| ());
    let (first, second) =
        (runner(&world, &gitea, &format!("sleep 3; {GOOD_WORK}")), runner(&world, &gitea, FINISHES));
    let mut slow = first.start(&WORKER);
    slow.wait_for("pass  test").signal(Signal::STOP);
    wait_until("the lease ends", || claims(&world)[0]["holder"].is_null());
    second.sk_args(&WORKER).passes();
    slow.signal(Signal::CONT);
    slow.finish().exits(3).says("another worker has taken over");
    assert_eq!(pulls(&gitea)[0]["head"]["sha"], second.git(&["rev-parse", "fn-1-greet"]));
    assert_eq!((pulls(&gitea).len(), claims(&world).len()), (1, 0));
}

#[test]
fn strikes_and_questions_outlive_their_runner() {
    let (world, gitea) = hosted(|_| ());
    let fresh = |implement: &str| runner(&world, &gitea, implement).sk_args(&WORKER);
    let idle = r#"echo '{"status": "done"}'"#;
    fresh(idle).exits(1).says("strike 1/2");
    fresh(idle).exits(1).says("strike 2/2");
    fresh(FINISHES).exits(3).says("waits for a person").never_says("implement");
    world.sk("claims --clear fn-1").passes();

    fresh(r#"echo '{"status": "blocked", "summary": "Which language?"}'"#).exits(3).says("Which language?");
    fresh(FINISHES).exits(3).says("waits for a person").never_says("pass  implement");
    world.sk("claims").passes().says("Which language?");
    world
        .write(".flow/specs/fn-1-greet.md", world.read(".flow/specs/fn-1-greet.md") + "\nIn French.\n")
        .commit("Answer");
    gitea.push(&world, "main");
    fresh(FINISHES).passes().says("SPEC_VERDICT=ADVANCED");
}

#[test]
fn neither_a_protected_file_nor_an_error_leaves_the_runner() {
    let (world, gitea) = hosted(|world| {
        _ = world.config(
            &(world.read(".flow/stagekeep.toml") + "[[guard]]\nprotect = ['greeting']\nreason = 'Private'"),
        )
    });
    runner(&world, &gitea, "echo DECOY >&2; exit 1").sk_args(&WORKER).exits(3).says("DECOY");
    assert_eq!(claims(&world).len(), 0);
    runner(&world, &gitea, FINISHES).sk_args(&WORKER).exits(3).says("Publish it?");
    assert!(claims(&world)[0]["work"].is_null() && claims(&world)[0]["question"].is_string());
}

#[test]
fn a_clone_keeps_its_own_commits_and_sees_an_answer_that_it_has_not_pulled() {
    let (world, gitea) = hosted(|_| ());
    let own = runner(&world, &gitea, r#"echo '{"status": "blocked", "summary": "Which?"}'"#);
    own.sk_args(&WORKER).exits(3);
    world
        .write(".flow/specs/fn-1-greet.md", world.read(".flow/specs/fn-1-greet.md") + "\nIn French.\n")
        .commit("Answer");
    gitea.push(&world, "main");
    let stale = runner(&world, &gitea, FINISHES);
    own.agent(FINISHES, SHIP, "").sk("flow --auto --tick --claim --config-ref HEAD").passes();
    own.git(&["-C", &own.worktree(), "commit", "--quiet", "--amend", "--message=Amended"]);
    assert!(own.git(&["show", "fn-1-greet:.flow/specs/fn-1-greet.md"]).contains("In French"));

    stale.git(&[
        "update-ref",
        "refs/heads/fn-1-greet",
        &stale.git(&["commit-tree", "-m", "Mine", "HEAD^{tree}"]),
    ]);
    stale.sk("flow --auto --tick --claim --config-ref HEAD --max-rounds 0").says("is kept at");
    assert_eq!(stale.git(&["log", "-1", "--format=%s", &stale.kept()[0]]), "Mine");
    own.sk_args(&WORKER).passes().never_says("another worker");
    assert!(own.git(&["log", "--format=%s", "fn-1-greet"]).contains("Amended"));
}

#[test]
fn a_spec_that_another_worker_merged_frees_those_that_need_it() {
    let (world, gitea) = hosted(|world| _ = world.ready_spec("Wave").depends("fn-2-wave", &["fn-1-greet"]));
    let (first, second) = (runner(&world, &gitea, GOOD_WORK), runner(&world, &gitea, FINISHES));
    first.sk("flow --auto fn-1 --claim --until=merge --config-ref HEAD").passes().says("merged=");
    second.sk_args(&WORKER).passes().says("SPEC_VERDICT=ADVANCED spec=fn-2-wave");
    assert_eq!(second.git(&["show", "fn-2-wave:greeting"]), "implement\nsecond");
}

#[test]
fn the_workflows_pass_actionlint() {
    let mut lint = World::empty().command(&tool("lint/bin/actionlint"));
    let output =
        lint.current_dir(WORKSPACE).args(["docs/workers.yml", ".github/workflows/ci.yml"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
