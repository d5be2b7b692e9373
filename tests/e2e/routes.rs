//! The route interpreter.

use serde_json::json;

use crate::support::*;

const STAGES: &str = r#"
[stages]
ok = { source = PROBE }
also = { source = PROBE }
bad = { source = PROBE, args = ["fail|no"] }
broken = { source = PROBE, args = ["panic|oops"] }
finder = { source = PROBE, args = ["finding|README.md|wrong"] }
asker = { source = PROBE, args = ["needs-human|which?"] }
triage = { source = PROBE, args = ['result|result|{"kind":"bug","files":["a","b"]}', 'result|status|"fail"'] }
item = { source = PROBE, args = ["variables"], config.context = ["item"] }
third = { source = PROBE, args = ["fail-unless|round|3"], config.context = ["round"] }
needs = { source = PROBE, args = ["fail-without|NOTICE"], read = ["NOTICE"] }
makes = { source = PROBE, args = ["write|NOTICE|x"], write = ["NOTICE"] }
"#;

fn world(routes: &str) -> World {
    let world = World::new();
    world.config(&format!("{STAGES}\n{routes}"));
    world
}

fn check(steps: &str) -> Ran {
    world(&format!("[routes.check]\nsteps = [{steps}]")).sk("check --json")
}

#[test]
fn extend_adds_at_the_end_or_before_a_step() {
    let ran =
        world("[routes.check]\nextend = ['ok', { stage = 'also', before = 'secrets' }]").sk("check --json");
    ran.passes().took("conflict-markers:pass also:pass secrets:pass large-files:pass ok:pass");
}

#[test]
fn check_keeps_going_and_other_routes_stop() {
    check("'bad', 'broken', 'ok'")
        .exits(1)
        .took("bad:fail broken:error ok:pass")
        .says(r#""verdict":"ERROR""#);
    let stops = world(
        "[routes.check]\nsteps = [{ route = 'inner' }, 'also']\n[routes.inner]\nsteps = ['bad', 'makes']",
    );
    stops.sk("check --fix --json").exits(1).took("bad:fail also:pass");
    world("[routes.check]\nsteps = ['asker', 'makes']")
        .sk("check --fix --json")
        .exits(3)
        .took("asker:needs-human");
}

#[test]
fn when_reads_results_outputs_and_flags() {
    let steps = r#"{ stage = "triage", outputs = { kind = "result.kind" } },
        { stage = "ok", when = "kind == 'bug' and triage.status == 'pass'" },
        { stage = "bad", when = "fix or 'c' in triage.result.files", next = "end" },
        { stage = "also", when = "bad.status == 'skipped'" }"#;
    check(steps).passes().took("triage:pass ok:pass also:pass");
    let world = world("[routes.check]\nsteps = [{ stage = 'bad', when = 'defined(strict) and strict' }]");
    world.sk("check --json").exits(2).took("");
    world.sk("check --json --var strict=yes").exits(1);
}

#[test]
fn a_mistyped_variable_is_an_error_and_never_a_skipped_check() {
    check("'ok', { stage = 'bad', when = 'ok.stauts == \"pass\"' }")
        .exits(2)
        .took("ok:pass")
        .says("did you mean `status`?");
    check("{ stage = 'triage', outputs = { kind = 'result.knid' } }")
        .exits(2)
        .says("has no result `result.knid`");
    check("'item'").exits(2).says("`item` is not set");
}

#[test]
fn next_and_handlers_jump() {
    check("{ stage = 'ok', next = 'also' }, 'bad', { stage = 'also', next = 'end' }, 'broken'")
        .passes()
        .took("ok:pass also:pass");
    check("{ stage = 'bad', on_fail = 'ok', on_error = 'also' }, 'also', 'ok'")
        .passes()
        .took("bad:fail ok:pass")
        .says("1 failure handled");
    check("{ stage = 'broken', on_fail = 'also', on_error = 'ok' }, 'also', 'ok'")
        .passes()
        .took("broken:error ok:pass");
    check("{ stage = 'bad', on_fail = 'ok' }, { stage = 'ok', next = 'fail' }").exits(1).says("bad: no");
    check("{ stage = 'ok', next = 'fail' }").exits(1);
}

#[test]
fn no_handler_excuses_an_error_finding() {
    check("{ stage = 'finder', on_fail = 'ok' }, 'ok'").exits(1).took("finder:fail ok:pass");
}

#[test]
fn a_later_step_sees_what_an_earlier_one_wrote() {
    let world = world(
        "[routes.check]\nsteps = [{ stage = 'needs', on_fail = 'makes', next = 'end' }, { stage = 'makes', next = 'needs' }]",
    );
    world.sk("check --fix --json").passes().took("needs:fail makes:pass needs:pass").says(r#""stages":2"#);
}

#[test]
fn a_loop_of_jumps_is_stopped() {
    check("{ stage = 'bad', on_fail = 'bad' }").exits(2).says("came back to step `bad` 100 times");
}

#[test]
fn for_each_runs_a_route_for_each_item_and_a_stage_sees_only_its_context() {
    let routes = "[routes.check]\nsteps = ['triage', { route = 'each', for_each = 'triage.result.files' }]\n[routes.each]\nsteps = ['item']";
    let json = world(routes)
        .sk("check --json --var secret=1")
        .passes()
        .took("triage:pass item:pass item:pass")
        .json();
    assert_eq!(json["steps"][2]["output"], json!([r#"variables ok {"item":"b"}"#]));
    check("{ stage = 'third', for_each = [3, 4, 3], as = 'round' }").exits(1).took("third:pass third:fail");
    check("{ stage = 'bad', for_each = [] }").exits(2).took("");
    check("'triage', { stage = 'ok', for_each = 'triage.result.kind' }").exits(2).says("needs a list");
}

#[test]
fn max_rounds_repeats_until_a_pass() {
    let rounds = |most| {
        world(&format!(
            "[routes.check]\nsteps = [{{ route = 'try', max_rounds = {most} }}]\n[routes.try]\nsteps = ['third']"
        ))
    };
    rounds(5).sk("check --json").passes().took("third:fail third:fail third:pass");
    rounds(2).sk("check --json").exits(1).took("third:fail third:fail").says("after 2 rounds");
    check("{ stage = 'broken', max_rounds = 5 }").exits(1).took("broken:error");
}

#[test]
fn readers_run_side_by_side() {
    let world = World::new();
    let stage = |name| {
        format!("[stages.{name}]\nsource = PROBE\nread = ['**']\nargs = ['progress|busy', '{WAIT_FOR_GO}']\n")
    };
    world.config(&format!("{}{}[routes.check]\nsteps = ['left', 'right']", stage("left"), stage("right")));
    let mut running = world.hold_guests().start_on_terminal("sk check");
    running.wait_for("left busy · right busy");
    world.let_guests_go();
    let screen = running.screen();
    assert!(screen.contains("CHECK_VERDICT=PASS stages=2 "), "{screen}");
}

#[test]
fn an_error_handler_takes_over_errors_only() {
    let with = |second| {
        let inner = format!("[routes.inner]\nkeep_going = true\nsteps = ['broken', '{second}']");
        world(&format!("{inner}\n[routes.check]\nsteps = [{{ route = 'inner', on_error = 'ok' }}, 'ok']"))
            .sk("check")
    };
    with("bad").exits(1).says("CHECK_VERDICT=FAIL");
    with("asker").exits(3);
    with("also").passes();
}

#[test]
fn a_finding_outlasts_a_round_that_skips_its_step() {
    let routes = "[routes.check]\nsteps = [{ route = 'try', max_rounds = 2 }]\n[routes.try]\nsteps = [{ stage = 'finder', when = 'round == 1' }]";
    world(routes).sk("check").exits(1).says("findings=1 reason=\"finder: 1 finding\"");
}
