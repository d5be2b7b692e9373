//! Every function of the contract, with extreme arguments. The host has to answer, or end the stage by name.

use crate::support::*;

/// What the probe expands: 24 MiB of text, deep nesting, and so on.
const VALUES: [&str; 7] = ["", "@huge", "@nested", "@lines", "@controls", "--all", "../../.git/config"];
const NUMBERS: [&str; 2] = ["0", "4294967295"];

/// Each function, and the probe's words for it. `X` is a text and `N` a number.
const CALLS: [(&str, &[&str]); 43] = [
    ("list-files", &["list|X"]),
    ("stat", &["repo-stat|X"]),
    ("attribute", &["attribute|X|a", "attribute|README.md|X"]),
    ("base-size", &["base-size|X"]),
    ("read", &["repo-read|X"]),
    ("read-at", &["repo-read-at|README.md|N", "repo-read-at|README.md|18446744073709551615"]),
    ("search", &["search|X", "search-in|X|N"]),
    ("changes", &["changes"]),
    ("diff", &["diff|X"]),
    ("history", &["history|X|N"]),
    ("tags", &["tags"]),
    ("may-write", &["may-write|X"]),
    ("write", &["repo-write|X|a", "repo-write|a|X"]),
    ("rename", &["repo-rename|X|a", "repo-rename|README.md|X"]),
    ("remove", &["repo-rm|X"]),
    ("set-executable", &["chmod|X|true"]),
    ("add-finding", &["finding|X|X"]),
    ("progress", &["progress|X"]),
    ("log", &["log|X"]),
    ("decision", &["decide|X"]),
    ("names", &["may"]),
    ("run", &["command|X", "command|echo|X"]),
    ("ask", &["ask|X", "ask-raw|X|{}|{}", "ask-raw|a|X|{}", "ask-raw|a|{}|X"]),
    ("edit", &["edit|X"]),
    ("may-edit", &["may"]),
    ("ask", &["question|X|X"]),
    ("get", &["spec|X"]),
    ("ids", &["spec-ids"]),
    ("set-plan", &["plan|X"]),
    ("draft", &["draft|X"]),
    ("add-question", &["add-question|X"]),
    ("open-questions", &["questions"]),
    ("settle-question", &["settle|X"]),
    ("current", &["pull"]),
    ("get-ticket", &["ticket|X"]),
    ("list-tickets", &["tickets|N"]),
    ("push", &["push"]),
    ("open", &["open-pr|X"]),
    ("comment", &["comment|X"]),
    ("resolve-thread", &["resolve|X|X"]),
    ("merge", &["merge"]),
    ("release", &["release|X"]),
    ("send", &["http|X|http://127.0.0.1:1", "http|GET|X", "http|GET|URL|X", "http|GET|URL|a:X"]),
];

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
    let ran = Ran::new(args.iter().map(|&arg| arg.into()).collect(), output.unwrap())
        .never_says("ok unknown")
        .never_says("panicked");
    assert!(matches!(ran.code, Some(0..=4)), "{ran}");
    ran
}

#[test]
fn the_table_has_every_function() {
    let function = regex::Regex::new(r"(?m)^ +([a-z-]+): func").unwrap();
    let names: Vec<_> = function
        .captures_iter(include_str!("../../wit/stage.wit"))
        .map(|found| found[1].to_owned())
        .collect();
    assert_eq!(names, CALLS.map(|(name, _)| name));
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
    let calls = CALLS[..28].iter().chain([&CALLS[29], &CALLS[42]]).flat_map(|(_, calls)| calls.iter());
    for case in calls.flat_map(|call| cases(call)) {
        survives(
            &world,
            &["run", "a", "--dry-run", "--", &case.replace("http://127.0.0.1:1", "URL").replace("URL", &url)],
        );
    }
    world.sk("spec list").passes();
}

#[test]
fn in_a_specs_run_with_an_open_pull_request() {
    for (hop, calls) in [("plan", &CALLS[28..33]), ("land", &CALLS[33..42])] {
        let world = World::project("");
        let (base, is_planning) = (world.read(".flow/stagekeep.toml"), hop == "plan");
        world.sk(if is_planning { "spec ready fn-1 --plan" } else { "flow --auto" }).passes();
        for case in calls
            .iter()
            .flat_map(|(_, calls)| calls.iter())
            .filter(|&&call| call != "merge")
            .flat_map(|call| cases(call))
        {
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
            ran.says(&format!("stage={hop} ").replace("stage=land ", "LAND_VERDICT")).never_says("merged=");
        }
    }
}
