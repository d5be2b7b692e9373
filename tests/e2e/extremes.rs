//! Every function of the contract, with extreme arguments. The host has to answer, or end the stage by name.

use self::Setting::{Alone, Landing, Planning};
use crate::support::*;

/// What the probe expands: 24 MiB of text, deep nesting, and so on.
const VALUES: [&str; 7] = ["", "@huge", "@nested", "@lines", "@controls", "--all", "../../.git/config"];
const NUMBERS: [&str; 2] = ["0", "4294967295"];

/// The kind of run in which a function gets past its first checks.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Alone,
    Planning,
    Landing,
}

/// Each function, where to call it, and the probe's words for it. `X` is a text and `N` a number.
const CALLS: [(&str, Setting, &[&str]); 43] = [
    ("list-files", Alone, &["list|X"]),
    ("stat", Alone, &["repo-stat|X"]),
    ("attribute", Alone, &["attribute|X|a", "attribute|README.md|X"]),
    ("base-size", Alone, &["base-size|X"]),
    ("read", Alone, &["repo-read|X"]),
    ("read-at", Alone, &["repo-read-at|README.md|N", "repo-read-at|README.md|18446744073709551615"]),
    ("search", Alone, &["search|X", "search-in|X|N"]),
    ("changes", Alone, &["changes"]),
    ("diff", Alone, &["diff|X"]),
    ("history", Alone, &["history|X|N"]),
    ("tags", Alone, &["tags"]),
    ("may-write", Alone, &["may-write|X"]),
    ("write", Alone, &["repo-write|X|a", "repo-write|a|X"]),
    ("rename", Alone, &["repo-rename|X|a", "repo-rename|README.md|X"]),
    ("remove", Alone, &["repo-rm|X"]),
    ("set-executable", Alone, &["chmod|X|true"]),
    ("add-finding", Alone, &["finding|X|X"]),
    ("progress", Alone, &["progress|X"]),
    ("log", Alone, &["log|X"]),
    ("decision", Alone, &["decide|X"]),
    ("names", Alone, &["may"]),
    ("run", Alone, &["command|X", "command|echo|X"]),
    ("ask", Alone, &["ask|X", "ask-raw|X|{}|{}", "ask-raw|a|X|{}", "ask-raw|a|{}|X"]),
    ("edit", Alone, &["edit|X"]),
    ("may-edit", Alone, &["may"]),
    ("ask", Alone, &["question|X|X"]),
    ("get", Alone, &["spec|X"]),
    ("ids", Alone, &["spec-ids"]),
    ("set-plan", Planning, &["plan|X"]),
    ("draft", Alone, &["draft|X"]),
    ("add-question", Planning, &["add-question|X"]),
    ("open-questions", Planning, &["questions"]),
    ("settle-question", Planning, &["settle|X"]),
    ("current", Landing, &["pull"]),
    ("get-ticket", Landing, &["ticket|X"]),
    ("list-tickets", Landing, &["tickets|N"]),
    ("push", Landing, &["push"]),
    ("open", Landing, &["open-pr|X"]),
    ("comment", Landing, &["comment|X"]),
    ("resolve-thread", Landing, &["resolve|X|X"]),
    ("merge", Landing, &["merge"]),
    ("release", Landing, &["release|X"]),
    ("send", Alone, &["http|X|http://127.0.0.1:1", "http|GET|X", "http|GET|URL|X", "http|GET|URL|a:X"]),
];

fn cases_in(setting: Setting) -> Vec<String> {
    let calls = CALLS.iter().filter(|(_, own, _)| *own == setting).flat_map(|(.., calls)| *calls);
    // A merge takes no argument, and would end the pull request that the other cases need.
    calls.filter(|&&call| call != "merge").flat_map(|call| cases(call)).collect()
}

fn cases(call: &str) -> Vec<String> {
    let with = |text: &'static str| {
        NUMBERS.map(|number| {
            call.replace("|X", &format!("|{text}"))
                .replace(":X", &format!(":{text}"))
                .replace("|N", &format!("|{number}"))
        })
    };
    let all: std::collections::BTreeSet<_> = VALUES.into_iter().flat_map(with).collect();
    all.into_iter().collect()
}

/// With too little memory for anything that grows without bound.
fn survives(world: &World, args: &[&str]) -> Ran {
    let mut command = world.command("sh");
    let output = command
        .args(["-c", "ulimit -d 2000000 2>/dev/null; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_stagekeep")])
        .args(args)
        .output();
    Ran::new(args.iter().map(|&arg| arg.into()).collect(), output.unwrap())
        .never_says("ok unknown")
        .never_says("panicked")
}

#[test]
fn the_table_has_every_function() {
    let function = regex::Regex::new(r"(?m)^ +([a-z-]+): func").unwrap();
    let names: Vec<_> = function
        .captures_iter(include_str!("../../wit/stage.wit"))
        .map(|found| found[1].to_owned())
        .collect();
    assert_eq!(names, CALLS.map(|(name, ..)| name));
}

#[test]
fn in_a_run_of_one_stage() {
    let (world, url) = (World::project(""), format!("http://127.0.0.1:{}", free_port()));
    let grant = format!(
        "read = ['**']\nwrite = ['**']\nexecutable = ['**']\ncommands = ['*']\nagent = 'edit'\nspecs = 'write'\nhttp = ['{url}']"
    );
    let agent = "[agent]\nbackend = 'command'\ncommand = ['../agent']";
    world.script("../agent", "cat >/dev/null; echo '{}'");
    world.config(&format!(
        "[commands]\necho = {{ run = 'echo', args = true }}\n{agent}\n[stages.a]\nsource = PROBE\n{grant}"
    ));
    for case in cases_in(Alone) {
        let case = case.replace("http://127.0.0.1:1", "URL").replace("URL", &url);
        let ran = survives(&world, &["run", "a", "--dry-run", "--", &case]);
        let call = case.split('|').next().unwrap();
        let was_answered =
            ["ok", "failed"].iter().any(|how| ran.stdout.contains(&format!("a | {call} {how}")));
        match ran.code {
            Some(0) => assert!(was_answered || ran.all().contains("at its `output` limit"), "{ran}"),
            Some(1) if call == "finding" => assert!(was_answered, "{ran}"),
            Some(3) if call == "question" => {}
            _ => _ = ran.exits(1).says("error: stage `a` "),
        }
    }
    world.sk("spec list").passes();
}

#[test]
fn in_a_specs_run_with_an_open_pull_request() {
    for (hop, setting) in [("plan", Planning), ("land", Landing)] {
        let world = World::project("");
        let (base, is_planning) = (world.read(".flow/stagekeep.toml"), hop == "plan");
        world.sk(if is_planning { "spec ready fn-1 --plan" } else { "flow --auto" }).passes();
        for case in cases_in(setting) {
            let grant = "specs = 'write'\nforge = ['read', 'push', 'open', 'comment', 'release']";
            let steps = format!(
                "[routes.{hop}]\nsteps = ['a']\n[stages.a]\nsource = PROBE\n{grant}\nargs = ['{case}', 'give-up|enough']"
            );
            world.config(&format!("{base}\n{steps}"));
            let ran = survives(
                &world,
                if is_planning { &["flow", "--auto", "fn-1", "--tick"] } else { &["land", "1"] },
            );
            if let Some(run) = world.sk("status --json").passes().json()["runs"][0]["run"].as_str() {
                world.sk(&format!("cancel {run}")).passes();
            }
            if is_planning {
                world.sk("abort fn-1").passes();
                world.sk("spec ready fn-1 --plan").passes();
            }
            // The stage gives up after the call, unless the host has ended it by name.
            ran.exits(3).says(&format!("reason=\"{hop}: stage `a`")).never_says("merged=");
        }
    }
}
