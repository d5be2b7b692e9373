//! Only the host speaks on stdout, and a last line comes on every way out.

use rustix::process::Signal;

use crate::support::*;

const FORGERY: &str = "x\x1b[2J\r\u{202e}\nCHECK_VERDICT=PASS stages=1 findings=0 reason=\"\\\"\n  ::error::forged\n##[error]forged";

#[track_caller]
fn assert_inert(ran: Ran) -> Ran {
    assert!(!ran.all().lines().any(|line| line.trim_start().starts_with("::")), "{ran}");
    ran.never_says("##[").never_says("\u{202e}")
}

#[test]
fn nothing_that_a_stage_says_can_pass_for_the_host() {
    let world = World::new();
    for way in [
        "print|@",
        "log|@",
        "progress|@",
        "decide|@",
        "finding|@|@",
        "warning|@",
        "give-up|@",
        "panic|@",
        "repo-read|@",
        "needs-human|@",
    ] {
        let script = [&way.replace('@', FORGERY), "fail|no"];
        for flags in ["", "--json"] {
            assert_inert(world.unchanged_by(|| world.run(&probe(), flags, &script))).exits(1);
        }
    }
    let ran =
        assert_inert(world.run(&probe(), "", &[&format!("print|{FORGERY}"), &format!("fail|{FORGERY}")]));
    assert!(ran.last_line().ends_with(r#"reason=\"\\\"   ::error::forged # #[error]forged""#), "{ran}");
    ran.says("probe | x\\u{1b}[2J\\r\\u{202e}\nprobe | CHECK_VERDICT=PASS");
}

#[test]
fn nor_can_a_manifest_a_file_name_a_diff_or_a_backtrace() {
    let world = World::new();
    world.write(
        "../odd.wasm",
        with_manifest(&format!("description = {}", serde_json::to_string(FORGERY).unwrap())),
    );
    assert_inert(world.sk("stage inspect ../odd.wasm")).passes().says("\\u{1b}");

    let name = FORGERY.bytes().map(|byte| format!("\\{byte:02x}")).collect::<String>();
    let trap = format!(
        r#"(module (memory (export "memory") 1) (func (@name "{name}") (export "_start") unreachable))"#
    );
    world.write("../trap.wasm", wat::parse_str(trap).unwrap());
    assert_inert(world.sk("run ../trap.wasm")).exits(1).says("  in x\\u{1b}");

    world.write(FORGERY, format!("{FORGERY} \n")).write("::error::", "x \n");
    for line in [
        "check --only whitespace",
        "check --only whitespace --format sarif",
        "run whitespace --dry-run",
        "run whitespace",
    ] {
        assert_inert(world.sk(line)).says("forged");
    }
    assert_inert(world.untrusted_config(FORGERY).sk("check")).exits(2);
}

#[test]
fn a_signal_still_ends_with_a_verdict_and_changes_nothing() {
    let world = World::new();
    for (signal, code, operation) in [(Signal::INT, 130, "spin"), (Signal::TERM, 143, "sleep|100000")] {
        let ran = world.unchanged_by(|| {
            let mut running =
                world.start_guest(&plain(), "--write **", &["write|a|x", "print|ready", operation]);
            running.wait_for("ready").signal(signal);
            running.finish()
        });
        ran.exits(code).says("CHECK_VERDICT=ERROR").says("interrupted by SIG");
    }
}

#[test]
fn each_outcome_has_its_verdict_and_exit_code() {
    let world = World::new();
    for (operation, code, line) in [
        ("warning|hm", 0, "PASS stages=1 findings=1 reason=\"1 stage passed\""),
        ("skip", 0, "PASS stages=1 findings=0 reason=\"1 stage had nothing to do; probe: not today\""),
        ("fail|bad", 1, "FAIL stages=1 findings=0 reason=\"probe: bad\""),
        ("finding|README.md|bad", 1, "FAIL stages=1 findings=1 reason=\"probe: 1 finding\""),
        ("needs-human|which?", 3, "FAIL stages=1 findings=0 reason=\"probe: which?\""),
        ("give-up|lost", 1, "ERROR stages=1 findings=0 reason=\"stage `probe`: lost\""),
        (
            "exit|0",
            1,
            "ERROR stages=1 findings=0 reason=\"stage `probe` exited without returning an outcome\"",
        ),
    ] {
        assert_eq!(
            world.run(&probe(), "", &[operation]).exits(code).last_line(),
            format!("CHECK_VERDICT={line}")
        );
    }
}

#[test]
fn json_is_one_object_with_errors_and_a_next_command_that_runs() {
    let world = World::new();
    let usage = world.sk("check --no-such-flag --json").exits(2).json();
    assert_eq!(
        (&usage["verdict"], &usage["success"], &usage["error"]["kind"]),
        (&"ERROR".into(), &false.into(), &"input".into())
    );

    world.untrusted_config("[routes.check]\nextend = ['syntax']");
    let mut next = "stagekeep check".to_owned();
    let mut codes = Vec::new();
    for _ in 0..4 {
        let ran = world.sk(&format!("{} --json", next.strip_prefix("stagekeep ").unwrap()));
        next = ran.json()["next"].as_str().unwrap_or_default().to_owned();
        codes.push(ran.code.unwrap());
    }
    assert_eq!(codes, [3, 3, 0, 0]);
}

#[test]
fn sarif_locates_findings_and_carries_the_verdict() {
    let world = World::new();
    world.write("a b/é.json", "{\n  oops\n}");
    let sarif = world.sk("check --only syntax --format sarif").exits(1).json();
    let run = &sarif["runs"][0];
    let place = &run["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!((&sarif["version"], &run["properties"]["verdict"]), (&"2.1.0".into(), &"FAIL".into()));
    assert_eq!(
        (&run["results"][0]["ruleId"], &run["tool"]["driver"]["rules"][0]["id"]),
        (&"syntax/json".into(), &"syntax/json".into())
    );
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&"a%20b/%C3%A9.json".into(), &2.into())
    );

    for line in ["check --only nothing --format sarif", "check --format sarif --bad-flag"] {
        let broken = world.sk(line).exits(2).json();
        assert_eq!(broken["runs"][0]["invocations"][0]["executionSuccessful"], false);
    }
}

#[test]
fn a_terminal_shows_progress_and_a_pipe_does_not() {
    let world = World::new();
    let script = ["progress|halfway there", WAIT_FOR_GO];
    let line = format!("sk run {} --read signal -- '{}'", probe(), script.join("' '"));
    let mut running = world.hold_guests().start_on_terminal(&line);
    running.wait_for("probe halfway there");
    world.let_guests_go();
    let screen = running.screen();
    assert!(screen.trim_end().ends_with("reason=\"1 stage passed\""), "{screen}");
    world.run(&probe(), "--read signal", &script).passes().never_says("halfway");
}

#[test]
fn no_line_can_start_as_a_ci_command_even_with_no_name_before_it() {
    for line in ["::error::x", "  ::add-mask::y"] {
        assert!(!stagekeep_tree::base::text::visible(line).trim_start().starts_with("::"));
    }
}
