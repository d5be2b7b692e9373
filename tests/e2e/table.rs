//! Each row of the route table, from its input to its stop report.

use std::collections::BTreeSet;

use crate::support::*;

const DRAFT: &str = r#"echo '{"title": "Do it", "body": "It is done."}'"#;
const DONE: &str = r#"echo '{"status": "done"}'"#;
const OPTIONS: &str =
    r#"echo '{"options": [{"title": "Tabs", "detail": "Quick"}, {"title": "Search", "detail": "Slower"}]}'"#;
const TRACEBACK: &str = "Traceback (most recent call last):\n  File \"shop.py\", line 3, in <module>\nZeroDivisionError: division by zero\n";
const BENCH: &str = "bench = 'sh bench.sh'\nmetric = 'cat score'\neval = 'cat score'\n";

/// Its `test` runs each script in `checks/`. The agent takes the input for `row`.
fn shop(row: &str, implement: &str, others: &str) -> World {
    let world = World::new();
    world
        .write("checks/old.sh", "test -f price\n")
        .write("price", "10\n")
        .write("score", "50\n")
        .write("bench.sh", "cat score\n");
    world.agent(
        implement,
        SHIP,
        &format!("{others}\nclassify) echo '{{\"route\": \"{row}\"}}' ;;\ncapture) {DRAFT} ;;"),
    );
    let config = format!(
        "[commands]\ntest = 'for check in checks/*; do sh $check || exit 1; done'\n{BENCH}[agent]\nbackend = 'command'\ncommand = ['../agent']\n"
    );
    world.config(&config).commit("Shop");
    world
}

fn flow(world: &World, input: &str) -> Ran {
    world.sk_args(&["flow", input])
}

fn route_of(world: &World, input: &str) -> String {
    let explained =
        world.unchanged_by(|| world.sk_args(&["flow", "--explain", "--json", "--", input])).passes().json();
    explained["route"].as_str().unwrap_or("-").into()
}

#[test]
fn every_row_is_tested_and_documented() {
    let read = |path: &str| std::fs::read_to_string(format!("{WORKSPACE}/{path}")).unwrap();
    let (tests, page) = (read("tests/e2e/table.rs") + &read("tests/outside/gitea.rs"), read("docs/flow.md"));
    let routes = World::new().sk("routes --json").passes().json();
    let rows: BTreeSet<_> =
        routes["routes"].as_array().unwrap().iter().map(|route| route["name"].as_str().unwrap()).collect();
    assert!(rows.len() > 25);
    for row in rows {
        assert!(tests.contains(&format!("Route taken: {row}")), "{row} has no test");
        assert!(page.contains(&format!("`{row}`")), "{row} is not in the manual");
    }
}

#[test]
fn patterns_route_with_no_model_and_explaining_changes_no_byte() {
    let mut world = World::project("");
    world.git(&["branch", "feature/tabs"]);
    world
        .agent("exit 1", "exit 1", "*) exit 1 ;;")
        .write("../crash.log", format!("\u{feff}{}", TRACEBACK.replace('\n', "\r\n")));
    let diff = "diff --git a/x.py b/x.py\nindex 1..2 100644\n--- a/x.py\n+++ b/x.py\n@@ -1 +1,2 @@\n+Traceback (most recent call last):\n";
    let commit = world.git(&["rev-parse", "--short", "HEAD"]);
    for (input, route) in [
        ("", "next"),
        ("fn-1", "spec"),
        ("FN-1.2", "spec"),
        ("build `fn-1-greet`", "spec"),
        (".flow/specs/fn-1-greet.md", "spec"),
        ("review fn-1", "second-opinion"),
        ("interview me about fn-1", "refine"),
        ("fn-1 broke the login page", "-"),
        (TRACEBACK, "bug"),
        ("../crash.log", "bug"),
        (&format!("I get this:\n{TRACEBACK}--- want\n+++ got\n@@ -1 +1 @@\n"), "bug"),
        (diff, "diff"),
        ("--- a/x\t2020\n+++ b/x\t2021\n@@ -1 +1 @@\n-a\n+b", "diff"),
        ("feature/tabs", "branch"),
        ("is feature/tabs safe to merge into main?", "branch"),
        (&commit, "branch"),
        ("make main faster", "-"),
        ("https://tracker.example/browse/SHOP-12", "outside-ticket"),
        ("SHOP-12", "outside-ticket"),
        ("triage the open issues", "open-issues"),
        ("5 calls in 1 s\n\n   ncalls  tottime  percall  cumtime\n", "profile"),
        ("main;run;parse 10\nmain;run 5\nmain;save 2\nmain;x 1\n", "profile"),
        ("We meet at 12:30:15", "-"),
    ] {
        assert_eq!(route_of(&world, input), route, "{input}");
    }
    world.sk("flow fn-9").exits(2).says("there is no spec `fn-9`").says("Route taken: -");

    // Not even compiled code, anywhere.
    world.env.insert("XDG_CACHE_HOME".into(), world.path("../cache").to_str().unwrap().into());
    let explained = world.unchanged_by(|| world.sk("flow --explain fn-1")).passes();
    explained
        .says("Route: spec\nSignal: it names spec fn-1-greet\n")
        .says("not branch: the input names no branch");
}

#[test]
fn input_that_is_not_text_or_is_too_long_is_refused_by_name() {
    let world = World::project("");
    world.write("../perf.data", b"PERF\0\xff").write("../huge.log", "x\n".repeat(600_000));
    world.sk("flow ../perf.data").exits(2).says("`../perf.data` is not UTF-8 text").says("perf report");
    world.sk("flow ../huge.log").exits(2).says("over the limit of 1.0 MiB");
    world.sk("flow mode:autonomous").exits(3).says("NEEDS_HUMAN: stagekeep flow is attended");
    world.sk("flow --route tiny").exits(2).says("there is none");
    world.sk("flow fn-1 --until=merge").exits(2);
    let piped = world.on_terminal(&format!("printf '{TRACEBACK}' | sk flow --explain"), "");
    assert!(piped.contains("Route: bug"), "{piped}");
}

#[test]
fn with_no_input_each_recommendation_leads_to_the_next() {
    let world = World::new();
    world.sk("flow").passes().says("Route taken: next\n").says("Next: stagekeep init");
    let world = World::project("");
    assert_eq!(world.sk("flow").passes().says("fn-1-greet is ready").next(), "flow fn-1-greet");
    let built = world
        .sk("flow fn-1-greet")
        .passes()
        .says("Flow stopped at: PR exists: local:1\nRoute taken: spec -> work -> make-pr\n");
    assert_eq!(built.says("stage: review - ran").next(), "land 1");
    for input in [&world.sk("flow").next()[5..], "local:1", "PR 1"] {
        assert_eq!(
            flow(&world, input).passes().says("PR exists").says("Route taken: spec\n").next(),
            "land 1"
        );
    }
    world.sk("land 1").passes();
    world.write("README.md", "edited").sk("flow").passes().says("Next: stagekeep check");
}

#[test]
fn a_spec_stops_for_the_person_when_it_is_a_draft_blocked_or_closed() {
    let world = World::project("");
    world.sk("spec unready fn-1").passes();
    assert_eq!(
        world.sk("flow fn-1").exits(3).says("your review of fn-1-greet").next(),
        "spec ready fn-1-greet"
    );
    for line in ["spec ready fn-1", "task new fn-1 One", "task block fn-1.1 --reason=Legal"] {
        world.sk(line).passes();
    }
    world.sk("flow fn-1").exits(3).says("the remaining tasks are blocked");
    world.sk("task done fn-1.1").passes();
    world.sk("spec close fn-1").passes();
    world.sk("flow fn-1").exits(3).says("is closed, and has no PR");
}

#[test]
fn a_spec_gets_a_second_opinion_or_an_interview() {
    let world = World::project("");
    world.agent(GOOD_WORK, SHIP, r#"plan-review) echo '{"verdict": "SHIP", "summary": "Sound."}' ;; interview) echo '{"questions": ["In French?", "Loudly?"]}' ;;"#);
    flow(&world, "second opinion on fn-1").passes().says("Sound.").says("Route taken: second-opinion\n");
    let asked =
        flow(&world, "refine fn-1").exits(3).says("NEEDS-OPERATOR — stage `interview` asks: In French?");
    world
        .sk(&format!("resume {} --answer Oui", asked.run_id()))
        .exits(3)
        .says("Loudly?")
        .says("Route taken: refine\n");
    world.sk(&format!("cancel {}", asked.run_id())).passes();
    let shown = world.on_terminal("sk flow fn-1", "Softly\n");
    assert!(
        shown.contains("Loudly?")
            && !shown.contains("French")
            && shown.contains("Route taken: spec -> work -> make-pr"),
        "{shown}"
    );
    let prompt =
        world.prompts().iter().find(|request| request["stage"] == "implement").unwrap()["prompt"].to_string();
    assert!(
        prompt.contains("status=answered -->\\n- In French?\\n  - Answer: Oui")
            && prompt.contains("Answer: Softly"),
        "{prompt}"
    );
}

#[test]
fn ideas_and_tickets_become_drafts_that_nothing_builds() {
    for (row, input, taken, next) in [
        ("idea", "Add tabs", "Route taken: idea\n", "spec ready fn-1-do-it"),
        ("outcome", "Halve the time", "Route taken: outcome\n", "flow --goal fn-1-do-it"),
        ("-", "SHOP-12", "Route taken: outside-ticket\n", "spec ready fn-1-do-it"),
    ] {
        let world = shop(row, "exit 1", "tracker) echo TICKET-TEXT ;;");
        assert_eq!(
            flow(&world, input).passes().says("your review of the draft fn-1-do-it").says(taken).next(),
            next
        );
        assert!(world.prompts().last().unwrap()["prompt"].as_str().unwrap().contains(if row == "-" {
            "TICKET-TEXT"
        } else {
            input
        }));
        world.sk("flow --auto").passes().ends("PILOT_VERDICT=NO_WORK");
    }
    let world = shop(
        "large-idea",
        "exit 1",
        r#"capture) echo '{"title": "Sync", "body": "Later.", "questions": ["Who wins?"]}' ;; tracker) echo 'CANNOT: no login' ;;"#,
    );
    let next = flow(&world, "Sync it all").passes().says("Route taken: large-idea\n").next();
    assert_eq!(world.sk(&next).exits(3).says("asks: Who wins?").run_id(), world.sk(&next).exits(3).run_id());
    assert_eq!(flow(&world, TRACEBACK).passes().says("Route taken: bug\n").next(), "flow fn-2-sync");
    flow(&world, "SHOP-12").exits(3).says("tracker: no login");
}

#[test]
fn a_project_can_name_its_tracker_and_add_replace_or_drop_a_row() {
    let world = World::project(
        "[stages.tracker]\nsource = PROBE\nargs = ['result|result|\"FROM-OUR-TRACKER\"']\n\
         [stages.show]\nsource = PROBE\nargs = ['variables', 'result|answer|\"Paged\"']\nconfig.context = ['input']\n\
         [routes.incident]\nfor = 'An outage'\nmatches = ['(?m)^ZeroDiv']\nsteps = ['show']\nrecommend = 'page {{input}}'\n\
         [routes.diff]\nfor = ''\n[routes.tighten]\nmatches = ['\\Atighten']\nsteps = ['show']",
    );
    world.agent("exit 1", "exit 1", &format!("capture) {DRAFT} ;;"));
    flow(&world, "OPS-1").passes();
    assert!(world.prompts()[0]["prompt"].as_str().unwrap().contains("FROM-OUR-TRACKER"));
    assert_eq!(route_of(&world, TRACEBACK), "incident");
    assert_eq!(route_of(&world, "--- a\n+++ b\n@@ -1 +1 @@\n"), "-");
    flow(&world, "ZeroDiv $(boom)").passes().says("show | Paged").says("Next: page 'ZeroDiv $(boom)'");
    flow(&world, "tighten it").passes().says("show | Paged");
    world.sk("routes").says("An outage (the project's)").never_says("A diff");
    world.sk("routes bug").says("a proof that `test` fails");
    world
        .config("[routes.x]\nfor = 'X'\nmatches = ['(']\nsteps = []")
        .sk("flow hello")
        .exits(1)
        .says("under [routes.x] is no pattern");
}

#[test]
fn an_unsure_agent_asks_one_question_and_a_driver_can_be_that_agent() {
    let world = World::new();
    let submit = |ran: Ran, answer: &str| {
        let waiting = ran.exits(4).next();
        let words: Vec<_> = waiting.split(' ').collect();
        world.sk_args(&["agent", "submit", words[2], words[3], "--result", answer])
    };
    let asked = submit(flow(&world, "main.rs"), r#"{"route": "unsure", "question": "What about it?"}"#)
        .exits(3)
        .says("asks: What about it?");
    let again = world.sk(&format!("resume {} --answer Explain", asked.run_id()));
    let answered = submit(submit(again, r#"{"route": "question"}"#), "It starts at src/main.rs:1.");
    answered.passes().says(
        "cited-answer | It starts at src/main.rs:1.\nFlow stopped at: the answer\nRoute taken: question\n",
    );
    assert!(world.prompts().last().unwrap()["prompt"].as_str().unwrap().contains("Answered: Explain"));
}

#[test]
fn an_answer_that_cites_a_line_that_is_not_there_is_sent_back() {
    let answer = r#"case $request in *"has 1 line"*) echo 'See price:1.' ;; *) echo 'See price:99.' ;; esac"#;
    let world =
        shop("question", "exit 1", &format!("cited-answer) {answer} ;; diagnose) echo 'See gone.py:1' ;;"));
    flow(&world, "Where is the price?")
        .passes()
        .says("it cites price:99, and that file has 1 line")
        .says("cited-answer | See price:1.");
    let never = flow(&world, "Core was generated by `shop'.")
        .exits(1)
        .says("Route taken: profile\n")
        .says("(after 3 rounds)");
    never.never_says("diagnose | ");
    assert_eq!(world.status(), "");
}

#[test]
fn a_bug_is_fixed_only_after_the_host_has_seen_its_test_fail() {
    let test = "reproduce-bug) echo 'grep -q 12 price' > checks/new.sh; echo ok ;;";
    let world = shop("-", &format!("echo 12 > price; {DONE}"), test);
    let ran =
        flow(&world, TRACEBACK).passes().says("PR exists").says("Route taken: bug -> work -> make-pr\n");
    ran.says("pass  test\ncreated[reproduce-bug] checks/new.sh\npass  reproduce-bug\npass  new-tests: 1 file changed\npass  test: `test` exited with status 1");
    assert!(world.sk("spec show fn-1").stdout.contains("> ZeroDivisionError"));
    assert!(!world.prompts().iter().any(|request| request["stage"] == "classify"));
    world.sk("land 1").passes();
    assert!(world.exists("checks/new.sh") && world.read("price") == "12\n");
}

#[test]
fn a_formatter_may_change_the_new_tests_lines() {
    let test = "reproduce-bug) echo 'grep  -q  12  price' > checks/new.sh; echo ok ;;";
    let work = format!("case $step in implement) echo 11 ;; *) echo 12 ;; esac > price; {DONE}");
    let world = shop("-", &work, test);
    let format = "run = 'sed -i \"s/  */ /g\"'\non = ['checks/']\npass_files = true\nfixes = true";
    let config = format!("{}\n[commands.format]\n{format}", world.read(".flow/stagekeep.toml"));
    world.config(&config).commit("Format");
    flow(&world, TRACEBACK).passes().says("changed[fix-format] checks/new.sh").says("PR exists");
}

#[test]
fn a_bug_fix_whose_test_never_failed_or_was_taken_out_is_refused() {
    let at_once = "reproduce-bug) echo 'grep -q 12 price' > checks/new.sh; echo 12 > price; echo ok ;;";
    let world = shop("-", DONE, at_once);
    let next =
        flow(&world, TRACEBACK).exits(1).says("`test` passed, and was meant to fail (after 3 rounds)").next();
    assert_eq!(next, "flow fn-1-do-it");
    // Nor does an unattended run build it the ordinary way.
    world.sk("spec ready fn-1").passes();
    world.sk("flow --auto").exits(1).says("was meant to fail").ends("PILOT_VERDICT=BLOCKED");
    world.sk("pr 1").exits(2);

    let world = shop(
        "-",
        &format!("echo true > checks/new.sh; {DONE}"),
        "reproduce-bug) echo 'grep -q 12 price' > checks/new.sh; echo ok ;;",
    );
    flow(&world, TRACEBACK).exits(1).says("`checks/new.sh` has lost a line that it had at step `new-tests`");
    world.sk("pr 1").exits(2);
}

#[test]
fn a_test_that_fails_already_is_the_reproduction_only_on_the_persons_word() {
    let title =
        r#"capture) echo '{"title": "Fix failing test", "body": "It fails."}' ;; reproduce-bug) echo ok ;;"#;
    let world = shop("-", &format!("echo 12 > price; {DONE}"), title);
    flow(&world, TRACEBACK).exits(1).says("nothing was changed (after 3 rounds)");
    world.sk("spec ready fn-1 --fixes-checks").passes();
    flow(&world, "fn-1").exits(1).says("nothing was changed (after 3 rounds)");

    let world = shop("-", &format!("echo 12 > price; {DONE}"), title);
    world.write("checks/red.sh", "grep -q 12 price").commit("Red");
    flow(&world, TRACEBACK).exits(3).says("`spec ready --fixes-checks`").never_says("implement");
    world.sk("spec ready fn-1 --fixes-checks").passes();
    flow(&world, "fn-1").passes().says("PR exists").never_says("reproduce-bug");
}

#[test]
fn a_refactor_is_pinned_by_tests_that_pass_on_the_old_code() {
    let pin = r#"pin-behaviour) case $step in *-2) echo 'grep -q 10 price' ;; *) echo false ;; esac > checks/pin.sh; echo ok ;;"#;
    let world = shop("refactor", &format!("echo ' 10' > price; {DONE}"), pin);
    flow(&world, "Tidy the price")
        .passes()
        .says("FAIL  test")
        .says("Route taken: refactor -> work -> make-pr\n");
    let prompt =
        world.prompts().iter().find(|request| request["stage"] == "implement").unwrap()["prompt"].to_string();
    assert!(!prompt.contains("# What went wrong"), "{prompt}");
}

#[test]
fn each_try_is_kept_only_if_the_host_measures_it_better() {
    let tries = |first, second, third| {
        format!(
            "case $step in implement) echo {first} > score ;; *-2) echo {second} > score; touch litter ;; *) echo {third} > score ;; esac; {DONE}"
        )
    };
    for (row, taken, work, best) in [
        ("speed", "Route taken: speed -> work -> make-pr\n", tries(40, 45, 30), "30"),
        ("climb", "Route taken: climb -> work -> make-pr\n", tries(60, 55, 60), "60"),
        ("prompt-change", "Route taken: prompt-change -> work -> make-pr\n", tries(70, 70, 0), "70"),
    ] {
        let world = shop(row, &work, "");
        flow(&world, "Make it better").passes().says(taken).says("undone: ");
        assert_eq!(world.git(&["show", "fn-1-do-it:score"]), best);
        assert!(
            !world.git(&["ls-tree", "--name-only", "fn-1-do-it"]).contains("litter")
                && !world.kept().is_empty()
        );
    }
    flow(&shop("speed", &tries(50, 51, 52), ""), "Faster").exits(1).says("nothing was changed");

    let world = shop("speed", &format!("echo 'echo 1' > bench.sh; {DONE}"), "");
    flow(&world, "Faster").passes();
    world.sk("pr 1").says("This changes what the checks do").says("bench.sh");

    let world = World::project("");
    world
        .sk("flow --route speed faster")
        .exits(3)
        .says("has to see that `bench` gives a number")
        .says("add `bench` under [commands]");
    assert!(world.prompts().is_empty());
}

#[test]
fn a_new_check_has_to_catch_the_mistake() {
    let work = format!(
        "case $step in implement) echo true ;; *) echo '! grep -q TODO price' ;; esac > checks/todo.sh; {DONE}"
    );
    let world = shop("repeated-mistake", &work, "plant-mistake) echo TODO >> price; echo ok ;;");
    flow(&world, "They keep leaving TODOs")
        .passes()
        .says("`test` passed, and was meant to fail")
        .says("Route taken: repeated-mistake -> work -> make-pr\n");
    assert_eq!(
        world.git(&["show", "fn-1-do-it:price", "fn-1-do-it:checks/todo.sh"]),
        "10\n! grep -q TODO price"
    );
}

#[test]
fn a_tiny_change_is_reviewed_with_no_spec_and_beside_the_users_own_edits() {
    let world = shop("tiny", &format!("echo 11 > price; {DONE}"), "");
    world
        .write("old.txt", "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n")
        .commit("An old fault")
        .write("README.md", "MINE\n");
    let ran = flow(&world, "Raise the price")
        .passes()
        .says("Route taken: tiny\n")
        .says("Next: git merge stagekeep/");
    let review = world.prompts().pop().unwrap()["prompt"].to_string();
    assert!(
        review.contains("Raise the price") && review.contains("+11") && !review.contains("MINE"),
        "{review}"
    );
    assert_eq!(
        world.git(&["show", "--format=%s", "--name-only", &format!("stagekeep/{}", ran.run_id())]),
        "Raise the price\n\nprice"
    );
    assert_eq!((world.read("price").as_str(), world.exists(".flow/specs")), ("10\n", false));
    world.sk("flow --fix Raise the price").passes();
    assert_eq!(world.read("price") + &world.read("README.md"), "11\nMINE\n");
}

#[test]
fn a_diff_or_a_branch_is_judged_in_a_copy() {
    let world = shop("-", "exit 1", "");
    world.git(&["switch", "--quiet", "--create", "breaks"]);
    world
        .write("checks/red.sh", "false\n")
        .commit("Red")
        .git(&["switch", "--quiet", "--create", "good", "main"]);
    world.write("price", "11\n").commit("Raise");
    flow(&world, "good").passes().says("Route taken: branch\n").says("stage: review - ran");
    assert!(world.prompts().pop().unwrap()["prompt"].as_str().unwrap().contains("-10\n+11"));
    flow(&world, "breaks").exits(1).says("`test` exited with status 1").never_says("stage: review");
    flow(&world, "main").exits(1).says("it changes no file");
    flow(&world, &world.git(&["show"])).passes().says("Route taken: diff\n");
    world.write("price", "12\n");
    flow(&world, &world.git(&["diff"])).passes();
    flow(&world, &world.git(&["diff"]).replace("-11", "-77")).exits(1).says("it applies to neither HEAD");
    world.git(&["checkout", "--quiet", "--force", "main"]);
    world.write("price", "13\n").commit("Theirs");
    flow(&world, "good").exits(1).says("`price` conflicts with its base");
    assert_eq!((world.status().as_str(), world.git(&["branch", "--list", "stagekeep/*"]).as_str()), ("", ""));
}

#[test]
fn a_pick_is_asked_once_and_prototypes_are_thrown_away() {
    let others =
        format!("build-prototypes) echo x > trial; {OPTIONS} ;; list-candidates|narrow-theme) {OPTIONS} ;;");
    let world = shop("design-fork", "exit 1", &others);
    let shown = world.on_terminal("sk flow Tabs or search", "7\n2\n");
    assert!(
        shown.contains("(2) Search: Slower")
            && shown.contains("You picked 2")
            && shown.contains("Route taken: design-fork"),
        "{shown}"
    );
    assert_eq!((world.status().as_str(), world.git(&["branch", "--list", "stagekeep/*"]).as_str()), ("", ""));

    let asked = flow(&world, "What should we build next?")
        .exits(3)
        .says("[1 / 2 / none]")
        .says("Route taken: what-to-build\n");
    world
        .sk(&format!("resume {} --answer 1", asked.run_id()))
        .passes()
        .says("your review of the draft fn-1-do-it");
    assert!(world.prompts().pop().unwrap()["prompt"].as_str().unwrap().contains("Tabs\n\nQuick"));

    let asked = world.sk("flow --route theme Navigation").exits(3).says("Route taken: theme\n");
    world.sk(&format!("resume {} --answer none", asked.run_id())).passes().never_says("draft");
}

#[test]
fn the_rows_that_only_write() {
    let others = "draw-diagram) echo 'a --> b' ;; tighten-prose) echo Short. ;; write-strategy) echo Win > STRATEGY.md; echo ok ;;\n\
                  map-features) case $step in *-2) echo price:1 ;; *) echo price:9 ;; esac > FEATURES.md; echo ok ;;";
    let world = shop("-", "exit 1", others);
    world
        .sk("flow --route diagram this")
        .passes()
        .says("draw-diagram | a --> b")
        .says("Route taken: diagram\n");
    world
        .sk("flow --route tighten this")
        .passes()
        .says("tighten-prose | Short.")
        .says("Route taken: tighten\n");
    world.sk("flow --route strategy --fix please").passes().says("Route taken: strategy\n");
    world
        .sk("flow --route feature-map --fix please")
        .passes()
        .says("it cites price:9")
        .says("Route taken: feature-map\n");
    assert_eq!(world.read("STRATEGY.md") + &world.read("FEATURES.md"), "Win\nprice:1\n");
}

#[test]
fn a_change_to_the_checks_themselves_is_never_called_safe() {
    let world = World::project("");
    world.write("test.sh", "true\n");
    flow(&world, &world.git(&["diff"]))
        .exits(3)
        .says("it changes `test.sh`, which decides what the checks do");
}
