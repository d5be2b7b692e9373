//! Commands with `on`, `pass_files` or `fixes`, and `check --skip`.

use serde_json::{Value, json};

use crate::build::assert_merged;
use crate::support::*;

/// Reports each line with TODO in it.
const LINT: &str = "lint = { run = '! grep -Hn TODO', on = ['**/*.py'], pass_files = true }";
/// Fails whenever it has fixed a file, as pre-commit's hooks do.
const FIXER: &str = r#"status=0
for file; do
  if grep -q ugly "$file"; then sed s/ugly/nice/ "$file" > /tmp/$$; cat /tmp/$$ > "$file"; status=1; fi
  if grep -Hn TODO "$file"; then status=1; fi
done
exit $status"#;
const FORMAT: &str = "format = { run = 'sh format.sh', on = ['**/*.py'], pass_files = true, fixes = true }";

fn with_commands(commands: &str) -> World {
    let world = World::new();
    world.write("format.sh", FIXER).config(&format!("[commands]\n{commands}")).commit("Config");
    world
}

fn step(ran: &Ran, name: &str) -> Value {
    let json = ran.json();
    let step = json["steps"].as_array().unwrap().iter().find(|step| step["step"] == name);
    step.unwrap_or_else(|| panic!("no step {name} in {ran}")).clone()
}

fn output(ran: &Ran, name: &str) -> Vec<String> {
    serde_json::from_value(step(ran, name)["output"].clone()).unwrap()
}

#[test]
fn a_command_runs_only_if_a_file_for_it_is_in_scope() {
    let world = with_commands(&format!("{LINT}\ntest = {{ run = 'echo ran; false', on = ['**/*.py'] }}"));
    world.write("old.py", "TODO\n").write("gone.py", "").commit("Python");
    world.write("README.md", "more\n").shell("git add README.md");
    world
        .sk("check --staged")
        .passes()
        .says("skip  lint: no file in scope matches [\"**/*.py\"]")
        .says("skip  test");
    world.sk("check --staged --only lint").passes().says("nothing was checked");
    world.shell("git rm -q gone.py");
    world.sk("check --staged").exits(1).says("skip  lint").says("FAIL  test");
    world.sk("check --base HEAD").exits(1).says("skip  lint").says("FAIL  test");
    world.sk("check src").passes().says("skip  test");
    world.sk("check old.py").exits(1).says("error[lint] old.py:1: TODO").says("FAIL  test");
}

#[test]
fn a_path_leaves_out_only_the_commands_that_know_nothing_of_files() {
    let world = with_commands(&format!("{LINT}\ntest = 'false'"));
    world.write("a.py", "fine\n").write("b.py", "TODO\n");
    world.sk("check a.py").passes().says("pass  lint: 1 file").never_says("test");
}

#[test]
fn staged_files_are_checked_as_they_are_staged() {
    let world = with_commands(LINT);
    world.write("a.py", "TODO\n").shell("git add a.py; echo fine > a.py");
    world.sk("check --staged").exits(1).says("a.py:1: TODO").says("findings=1");
}

#[test]
fn names_stay_arguments_and_the_store_is_not_passed() {
    let world = with_commands(
        "list = { run = 'printf \"<%s>\" \"$@\" | tr \"\\n\\377\" N8; echo', pass_files = true }",
    );
    let names = ["-rf", "@args", "$(touch x)", "a b;c", "line\nbreak", "*"];
    for name in names {
        world.write(name, "");
    }
    if cfg!(target_os = "linux") {
        world.shell("touch \"$(printf 'z\\377')\"");
    }
    let listed = output(&world.sk("check --only list --json").passes(), "list").concat();
    for name in ["./-rf", "./@args", "$(touch x)", "a b;c", "lineNbreak", "*"] {
        assert_eq!(listed.matches(&format!("<{name}>")).count(), 1, "{name} in {listed}");
    }
    assert!(!listed.contains(".flow") && listed.contains("<z8>") == cfg!(target_os = "linux"), "{listed}");
}

#[test]
fn batches_hold_every_file_once_and_print_whole_and_in_order() {
    let each =
        r#"for f; do echo "$f:1: seen" > /dev/stderr; done; printf "call of $#"; ! echo "$@" | grep -q 0000"#;
    let command =
        |name, more| format!("{name} = {{ run = '{each}', on = ['many/'], pass_files = true{more} }}\n");
    let world = with_commands(&(command("wide", "") + &command("whole", ", serial = true")));
    let names: Vec<_> = (0..1500).map(|n| format!("many/{}{n:04}", "x".repeat(150))).collect();
    for name in &names {
        world.write(name, "");
    }
    let ran = world.sk("check --only wide --only whole --json").exits(1);
    for name in ["wide", "whole"] {
        let findings = step(&ran, name)["findings"].as_array().unwrap().clone();
        assert!(findings.iter().map(|finding| finding["path"].as_str().unwrap()).eq(&names), "{name}");
        assert_eq!(step(&ran, name)["status"], "fail");
    }
    assert_eq!(output(&ran, "whole"), ["call of 1500"]);
    let sizes: Vec<usize> = output(&ran, "wide").iter().map(|line| line[8..].parse().unwrap()).collect();
    assert!(sizes.len() >= 3 && sizes.iter().sum::<usize>() == 1500 && sizes.is_sorted_by(|a, b| a >= b));
}

#[test]
fn a_fix_is_a_finding_a_diff_or_an_edit_as_a_stages_is() {
    let world = with_commands(&format!("{FORMAT}\ntest = '! grep ugly a.py'"));
    world.write("a.py", "one\nugly\n").write("b.py", "ugly\n").chmod("a.py", 0o750);
    world.sk("check a.py").exits(1).says("a.py:2: `stagekeep check --fix` would change").says("findings=1");
    world.sk("check a.py --fix --dry-run").passes().says("+nice").says("1 file would change");
    assert_eq!(world.read("a.py"), "one\nugly\n");
    world.sk("check a.py --fix").passes().says("changed[format] a.py");
    assert_eq!([world.read("a.py"), world.read("b.py")], ["one\nnice\n", "ugly\n"]);
    assert_eq!(world.mode("a.py"), 0o750);
    // The other checks see the fixed files.
    world.write("a.py", "ugly\n").sk("check --fix").passes().says("2 files changed");
}

#[test]
fn what_a_fixer_cannot_fix_is_reported_once_and_its_other_fixes_stand() {
    let world = with_commands(FORMAT);
    world.write("a.py", "ugly\nTODO\n").sk("check --fix").exits(1).says("a.py:2: TODO").says("findings=1");
    assert_eq!(world.read("a.py"), "nice\nTODO\n");
}

#[test]
fn nothing_is_applied_of_a_fixer_that_dies_strays_or_never_settles() {
    for (script, why) in [
        ("echo half > \"$1\"; kill -9 $$", "status 137"),
        ("echo x > \"$1\"; echo x > README.md; false", "changed `README.md` as it ran"),
        ("echo x >> \"$1\"; false", "each time it runs"),
        ("rm \"$1\"; ln -s /etc/passwd \"$1\"", "changed `a.py` as it ran"),
        ("chmod +x \"$1\"", "can't change the executable bit"),
    ] {
        let world = with_commands(FORMAT);
        world.write("format.sh", script).write("a.py", "ugly\n").commit("Script");
        world.sk("check --fix").exits(1).says(why);
        assert_eq!(world.status(), "", "{script}");
    }
    let world = with_commands(&FORMAT.replace(", fixes = true", ""));
    world.write("a.py", "ugly\n").sk("check --fix").exits(1).says("set `fixes = true` for `format`");
    assert_eq!(world.read("a.py"), "ugly\n");
}

#[test]
fn a_fix_to_a_file_that_runs_later_needs_on_to_name_it() {
    let world = with_commands(FORMAT);
    world.write(".husky/a.py", "ugly\n").write("b.py", "ugly\n");
    world.sk("check --fix").exits(1).says("add \".husky/a.py\" to its `on`").says("+nice");
    assert_eq!([world.read(".husky/a.py"), world.read("b.py")], ["ugly\n", "nice\n"]);
    let named = FORMAT.replace("'**/*.py'", "'**/*.py', '.husky/a.py'");
    world.config(&format!("[commands]\n{named}")).sk("check --fix").passes();
    assert_eq!(world.read(".husky/a.py"), "nice\n");
}

#[test]
fn a_fixer_that_takes_no_files_fixes_only_those_in_scope() {
    let world = with_commands("format = { run = 'sh format.sh *.py; true', on = ['*.py'], fixes = true }");
    world.write("a.py", "ugly\n").write("b.py", "ugly\n").sk("check a.py --fix").passes();
    assert_eq!([world.read("a.py"), world.read("b.py")], ["nice\n", "ugly\n"]);
}

#[test]
fn the_exit_status_decides_and_absolute_paths_are_read() {
    let say = |status| {
        format!("lint = {{ run = 'echo \"$PWD/README.md:1:2: error: Hm\"; exit {status}', on = ['**'] }}")
    };
    with_commands(&say(0)).sk("check").passes().says("warning[lint] README.md:1:2: Hm");
    let log = with_commands(&say(1)).sk("check --format sarif").exits(1).json();
    let result = &log["runs"][0]["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "README.md");
    assert_eq!(result["level"], "error");
}

#[test]
fn skip_leaves_out_a_stage_or_a_command_and_the_verdict_says_so() {
    let world = with_commands(&format!("{LINT}\ntest = 'false'"));
    world.write("big.py", "TODO\n".repeat(200_000));
    world.sk("check --skip test,lint").exits(1).says("FAIL  large-files");
    let ran = world.sk("check --skip test,lint --skip large-files").passes();
    assert!(ran.last_line().contains("2 stages passed; skipped: test, lint, large-files"), "{ran}");
    world.sk("check --skip tests").exits(2).says("did you mean `test`?");
    world.sk("check --skip whitespace").exits(2).says("no stage or command `whitespace` to skip");
    world.sk("check --skip checks,large-files,secrets,conflict-markers").exits(2).says("nothing was checked");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (settings, why) in [
        ("run = 'ruff;', pass_files = true", "write \"$@\" where they go"),
        ("run = 'ruff # fast', pass_files = true", "write \"$@\" where they go"),
        ("run = 'ruff $@', pass_files = true", "alone in its double quotes"),
        (r#"run = 'sh -c "ruff $@"', pass_files = true"#, "alone in its double quotes"),
        (r#"run = "sh -c 'ruff \"$@\"'", pass_files = true"#, "write `--` after its script"),
        ("run = 'ruff', on = []", "matches no file"),
        ("run = 'ruff', serial = true", "needs `pass_files = true`"),
        ("run = 'ruff', setup = 'instal'", "no such command"),
        ("run = 'ruff', setup = 'lint'", "only the project's `setup` can prepare for it"),
    ] {
        let world = World::new();
        world
            .untrusted_config(&format!("[commands]\nlint = {{ {settings} }}"))
            .sk("trust --yes")
            .exits(2)
            .says(why);
    }
}

/// A project whose agent runs `work`, and which has an old fault that is none of the agent's business.
fn project(work: &str, commands: &str) -> World {
    let world = World::project(&format!(
        "[commands.format]\nrun = 'sh format.sh'\non = ['**/*.py']\npass_files = true\nfixes = true\n{commands}"
    ));
    world.write("format.sh", FIXER).write("old.py", "ugly\nTODO\n").commit("Old");
    world.agent(&format!("{work}; {GOOD_WORK}"), SHIP, "");
    world
}

fn rounds(world: &World) -> Vec<String> {
    let prompts = world.prompts().into_iter().filter(|request| request["stage"] == "implement");
    prompts.map(|request| request.to_string()).collect()
}

fn receipts(world: &World) -> Vec<Value> {
    let evidence: Value =
        serde_json::from_str(&world.read(&format!(".flow/evidence/{SPEC}/receipts.json"))).unwrap();
    evidence["receipts"].as_array().unwrap().clone()
}

#[test]
fn a_build_applies_fixes_to_its_own_files_with_no_further_round() {
    let world = project("echo ugly > new.py", "");
    assert_merged(&world, &world.sk(MERGE), "main");
    assert_eq!([world.read("new.py"), world.read("old.py")], ["nice\n", "ugly\nTODO\n"]);
    assert_eq!(rounds(&world).len(), 1);
    assert!(!world.git(&["log", "-p", "main", "--", "new.py"]).contains("ugly"));
    assert_eq!(receipts(&world)[0]["files"], 1);
}

#[test]
fn an_agent_is_told_what_no_fixer_can_mend() {
    let world = project("if [ -e new.py ]; then echo ugly > new.py; else echo TODO > new.py; fi", "");
    assert_merged(&world, &world.sk(MERGE), "main");
    let rounds = rounds(&world);
    assert!(rounds.len() == 2 && rounds[1].contains("new.py:1: TODO"), "{rounds:?}");
    assert_eq!(world.read("new.py"), "nice\n");
}

#[test]
fn a_command_with_nothing_to_do_in_a_build_is_recorded_as_skipped() {
    let world = project("true", "");
    assert_merged(&world, &world.sk(MERGE), "main");
    assert_eq!(receipts(&world)[0]["claim"]["skipped"]["name"], "format");
}

#[test]
fn a_command_with_on_alone_has_to_pass_before_the_first_edit() {
    let world = project("true", "[commands.slow]\nrun = 'false'\non = ['**/*.py']");
    world.unmerged_by(MERGE).exits(3).says("the checks fail before any edit");
    assert!(rounds(&world).is_empty());
}

#[test]
fn a_commands_own_setup_stands_in_for_the_projects_and_fails_before_any_agent_is_asked() {
    let setups = |project, own| format!("setup = '{project}'\ntools = '{own}'\ntest = 'true'\n");
    let lint = LINT.replace(" }", ", setup = 'tools' }");
    let world = with_commands(&(setups("false", "true") + &lint));
    world.write("a.py", "").sk("check").exits(1).says("pass  lint").says("FAIL  test: `setup` exited");
    let world = with_commands(&(setups("true", "false") + &lint));
    world.write("a.py", "").sk("check").exits(1).says("`tools` exited").says("pass  test");

    let world = project("true", "setup = 'tools'\n[commands.tools]\nrun = 'false'");
    world.unmerged_by(MERGE).exits(3).says("the checks fail before any edit").says("`tools` exited");
    assert!(rounds(&world).is_empty());
}

#[test]
fn fixes_to_the_staged_part_of_a_file_are_staged() {
    let world = with_commands(FORMAT);
    world.write("a.py", "ugly\n1\n2\n3\n4\n").shell("git add a.py; echo mine >> a.py");
    world.sk("check --staged --fix --add").passes();
    assert_eq!(world.git(&["show", ":a.py"]), "nice\n1\n2\n3\n4");
    assert_eq!(world.read("a.py"), "nice\n1\n2\n3\n4\nmine\n");
}

#[test]
fn a_pull_request_with_no_spec_is_checked_on_its_own_files_and_not_fixed() {
    for (text, is_clean) in [("nice\n", true), ("ugly\n", false)] {
        let world = project("true", "[agent]");
        world.commit("Spec").git(&["switch", "--quiet", "--create", "theirs"]);
        let head = world.write("new.py", text).commit("Theirs").git(&["rev-parse", "HEAD"]);
        world.git(&["switch", "--quiet", "main"]);
        let pull = json!({"format": 1, "number": 1, "title": "", "body": "", "branch": "theirs", "base": "main", "head": head, "is_closed": false});
        world.write(".git/stagekeep/pulls/1.json", pull.to_string());
        if is_clean {
            world.sk("land 1").passes().says("pass  format: 1 file").ends("LAND_VERDICT=MERGED");
        } else {
            world.unmerged_by("land 1").says("new.py:1: `stagekeep check --fix` would change");
        }
    }
}

#[test]
fn a_gate_holds_a_persons_branch_to_a_fixer_and_leaves_their_files_alone() {
    let world = World::gated(&format!("[commands]\n{FORMAT}"));
    world.write("format.sh", FIXER).write("old.py", "ugly\n").commit("Old");
    let worktree = world.approved("edit");
    world.commit_in(&worktree, &[("new.py", "ugly\n")]).commit_release(&worktree, "1.1.0");
    world.sk("verify edit").exits(1).says("new.py:1: `stagekeep check --fix` would change");
    assert_eq!(world.read(&format!("{worktree}/new.py")), "ugly\n");
    world.commit_in(&worktree, &[("new.py", "nice\n")]);
    world.pass("verify", "edit");
    world.pass("release", "edit");
    assert_eq!(world.git(&["show", "main:new.py"]), "nice");
}

#[test]
fn a_commit_by_hand_is_checked_and_no_narrower_pass_stands_for_it() {
    let world = project("if [ -e by-hand.py ]; then echo done > by-hand.py; fi", "");
    let worktree = world.with_open_pull();
    world.shell(&format!(
        "cd '{worktree}'; echo TODO > by-hand.py; echo > other.py; git add -A .; git commit -qm Mine"
    ));
    world.sk_args(&["check", "-C", &worktree, "--only=format", "other.py"]).passes();
    assert_merged(&world, &world.sk(MERGE), "main");
    assert_eq!(world.read("by-hand.py"), "done\n");
}

#[test]
fn a_command_finds_the_whole_change_staged_and_stays_on_its_branch() {
    let scan =
        "[commands.scan]\nrun = 'git symbolic-ref HEAD && ! git diff --cached | grep ^+LEA[K]'\non = ['**']";
    let world = project("if [ -e key ]; then echo fine > key; else echo LEAK > key; fi", scan);
    assert_merged(&world, &world.sk(MERGE), "main");
    assert_eq!((rounds(&world).len(), world.read("key")), (2, "fine\n".into()));

    world.git(&["switch", "--quiet", "--create", "my/work"]);
    world.write("key", "LEAK\n").commit("Leak").write("other", "").commit("More");
    let head = world.git(&["rev-parse", "HEAD"]);
    world.sk("check --only scan --base main").exits(1).says("+LEAK").says("refs/heads/my/work");
    world.sk("check --only scan --base HEAD~").passes().says("pass  scan");
    assert_eq!(world.git(&["rev-parse", "HEAD"]), head);
}

#[test]
fn an_inner_shell_gets_the_files() {
    let run = r#"sh -c 'for f in "$@"; do ! grep -Hn TODO "$f" || exit 1; done' --"#;
    let world =
        with_commands(&format!("lint = {{ run = {}, on = ['*.py'], pass_files = true }}", json!(run)));
    world.write("a b.py", "TODO\n").sk("check").exits(1).says("a b.py:1: TODO");
}

#[test]
fn a_fixer_that_takes_no_files_has_to_pass_before_the_first_edit() {
    let fixer = |run| format!("[commands.whole]\nrun = '{run}'\non = ['*.py']\nfixes = true");
    let world = project("echo ugly > new.py", &fixer("sh format.sh *.py"));
    world.unmerged_by(MERGE).exits(3).says("the checks fail before any edit");
    assert!(rounds(&world).is_empty());

    // Its edits to the base's files are no failure, and are dropped.
    let world = project("echo ugly > new.py", &fixer("sh format.sh *.py; true"));
    assert_merged(&world, &world.sk(MERGE), "main");
    assert_eq!([world.read("new.py"), world.read("old.py")], ["nice\n", "ugly\nTODO\n"]);
}
