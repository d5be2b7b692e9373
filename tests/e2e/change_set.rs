//! Every route reads one account of what a change touches, and nothing merges unseen.

use serde_json::json;

use crate::build::assert_merged;
use crate::bundled::token;
use crate::support::*;

/// The question that stops a merge has to name `path`. After a yes, the merge goes through.
#[track_caller]
fn asks_about(world: &World, path: &str) {
    let ran = world.unmerged_by(MERGE).exits(3);
    let question = ran.stdout.lines().find(|line| line.starts_with("NEEDS-OPERATOR")).unwrap_or_default();
    assert!(question.contains(path), "{ran}");
    assert_merged(world, &world.sk(&format!("resume {} --until=merge --answer yes", ran.run_id())), "main");
}

#[test]
fn a_later_commit_to_what_no_snapshot_holds_is_told_to_the_reviewer_and_asked_about() {
    let pointer = format!("mkdir lib; git update-index --add --cacheinfo 160000,{},lib", "1".repeat(40));
    for (edit, path, told) in [
        ("echo '# x' >> .flow/stagekeep.toml; git add -A", ".flow/stagekeep.toml", "edited"),
        ("echo x > .flow/specs/fn-9-other.md; git add -A", ".flow/specs/fn-9-other.md", "added"),
        (&pointer, "lib", "changed the submodule pointer"),
    ] {
        let world = World::project("");
        world.shell(&format!("cd {}; {edit}; git commit -qm Later", world.with_open_pull()));
        world.unmerged_by("land 1").exits(3).says(path);
        assert!(world.last_review().contains(&format!("- {told} {path:?} (you may not read it)")));
        asks_about(&world, path);
    }
}

#[test]
fn no_grant_turns_the_question_off() {
    let path = ".github/workflows/ci.yml";
    for grant in ["exclude = ['.github']", "write = ['greeting']", "write = ['**', '.github/workflows/**']"] {
        let world = World::project(&format!("[stages.implement]\n{grant}"));
        world.commit_in(&world.with_open_pull(), &[(path, "on: push\n")]);
        asks_about(&world, path);
    }
}

#[test]
fn a_merge_is_judged_by_where_it_would_really_put_an_edit() {
    let world = World::project("");
    world.write("job.yml", "a\nb\nc\nd\ne\n").git(&["add", "job.yml"]);
    world.git(&["commit", "--quiet", "--message=Job"]);
    world.agent(&format!("echo f >> job.yml; {GOOD_WORK}"), SHIP, "").with_open_pull();
    world.shell("mkdir -p .github/workflows; git mv job.yml .github/workflows; git commit -qm Move");
    asks_about(&world, ".github/workflows/job.yml");
}

#[test]
fn the_reviewer_is_told_each_kind_of_change() {
    let world = World::project("");
    let edits =
        "git mv README.md INTRO.md; git rm -q private/plan.txt; chmod +x src/main.rs; ln -s INTRO.md link";
    world.shell(&format!("cd {}; {edits}; git add -A; git commit -qm Kinds", world.with_open_pull()));
    assert_merged(&world, &world.sk(MERGE), "main");
    let expected = r#"- renamed from "README.md" to "INTRO.md"
- removed "README.md"
- added "greeting"
- changed the symlink "link"
- removed "private/plan.txt"
- changed the executable bit of "src/main.rs"
"#;
    assert!(world.last_review().ends_with(expected), "{}", world.last_review());
}

#[test]
fn a_reviewer_gets_the_bases_rules_in_its_prompt_and_its_folder_for_every_task() {
    let world = World::project("");
    world.write("AGENTS.md", "OWNER\n").git(&["add", "AGENTS.md"]);
    world.git(&["commit", "--quiet", "--message=Rules"]);
    for title in ["One", "Two"] {
        world.sk(&format!("task new fn-1 {title}")).passes();
    }
    let work = format!("echo WORKER > AGENTS.md; echo WORKER > CLAUDE.md; {GOOD_WORK}");
    world.agent(&work, &format!("grep -qx OWNER AGENTS.md && test ! -e CLAUDE.md && {SHIP}"), "");
    asks_about(&world, "AGENTS.md, CLAUDE.md, which agents take as instructions");
    let second = world.last_review();
    assert!(second.contains("\nOWNER\n") && !second.contains("WORKER"), "{second}");
    assert!(second.contains(r#"- edited "AGENTS.md" (not in this diff)"#), "{second}");
}

#[test]
fn the_file_that_an_instruction_link_leads_to_is_instructions_too() {
    let world = World::project("");
    world.shell("mkdir docs; echo OWNER > docs/rules; ln -s docs/rules RULES; ln -s RULES CLAUDE.md; git add docs RULES CLAUDE.md; git commit -qm Rules");
    world.agent(
        &format!("echo WORKER > docs/rules; {GOOD_WORK}"),
        &format!("grep -qx OWNER CLAUDE.md && {SHIP}"),
        "",
    );
    asks_about(&world, "docs/rules, which agents take as instructions");
}

#[test]
fn a_config_that_was_never_committed_stays_out_of_the_merge() {
    let world = World::project("");
    world.shell("git rm -q --cached .flow/stagekeep.toml; git commit -qm Private");
    world.sk(MERGE).passes().says("merged=");
    assert_eq!(world.status(), "?? .flow/stagekeep.toml");
}

#[test]
fn a_config_that_git_checks_out_with_crlf_is_no_change() {
    let world = World::project("");
    world.shell(
        "git config core.autocrlf true; rm .flow/stagekeep.toml; git checkout -q .flow/stagekeep.toml",
    );
    let before = world.git(&["rev-parse", "main:.flow/stagekeep.toml"]);
    world.sk(MERGE).passes().says("merged=");
    assert_eq!(world.git(&["rev-parse", "main:.flow/stagekeep.toml"]), before);
}

#[test]
fn what_a_reviewer_could_neither_be_shown_nor_read_goes_to_the_person() {
    let message = json!({"content": r#"{"verdict": "SHIP", "findings": null}"#});
    let web = Web::replying(vec![Reply::json(
        200,
        json!({"choices": [{"message": message, "finish_reason": "stop"}]}),
    )]);
    let api = format!("[agent.review]\nbackend = 'api'\napi = 'openai'\nmodel = 'm'\nurl = '{}'", web.url);
    let (long, binary) = ("seq 70000 > data", r"printf 'a\0b' > data");
    for (config, work, is_seen) in [
        (&*api, "seq 100 > data", true),
        (&api, long, false),
        (&api, binary, false),
        // An agent with tools can open it.
        ("", long, true),
        ("[stages.review]\nexclude = ['data']", "echo x > data", false),
    ] {
        let world = World::project(config);
        world.agent(&format!("{work}; {GOOD_WORK}"), SHIP, "");
        if is_seen {
            assert_merged(&world, &world.sk(MERGE), "main");
        } else {
            asks_about(&world, "changes data, which the reviewer could neither be shown nor read");
            world.sk("pr 1").says("**The reviewer could neither be shown nor read:** data");
        }
    }
}

#[test]
fn someone_elses_change_is_not_called_safe_with_a_path_that_needs_a_person() {
    let world = World::project("");
    world.commit("Spec");
    for (path, code) in [("notes", 0), (".npmrc", 3), (".husky/pre-commit", 3), (".flow/memory/a.md", 3)] {
        world.git(&["switch", "--quiet", "-C", "stranger"]);
        world.write(path, "x\n").commit("Theirs").git(&["switch", "--quiet", "main"]);
        let ran = world.sk("flow stranger").exits(code);
        assert!(
            code == 0
                || ran.stdout.lines().any(|line| line.starts_with("Flow stopped") && line.contains(path)),
            "{ran}"
        );
    }
}

#[test]
fn with_no_spec_an_agents_edit_to_a_protected_path_is_asked_about_before_it_is_taken() {
    let world = World::project("");
    world.agent(&format!("echo x > AGENTS.md; {GOOD_WORK}"), SHIP, "");
    for flags in ["", "--fix"] {
        let ask = || {
            world
                .sk(&format!("flow --route tiny {flags} greet"))
                .exits(3)
                .says("protected paths: AGENTS.md")
                .run_id()
        };
        let kept = world.kept().len();
        world.sk(&format!("resume {} --answer no", ask())).exits(1).says("you refused");
        assert!(world.kept().len() > kept && !world.exists("AGENTS.md"));
        let run = ask();
        world.sk(&format!("resume {run} --answer yes")).passes();
        assert!(
            world.exists("AGENTS.md") || world.git(&["show", &format!("stagekeep/{run}:AGENTS.md")]) == "x"
        );
    }
}

#[test]
fn no_commit_with_a_secret_is_merged_wherever_it_hides_and_whatever_the_route() {
    let (add, remove) =
        (format!("echo {} > notes; git add notes", token()), "git rm -q notes; git commit -qm Remove");
    let in_task = format!("echo {} >> .flow/tasks/{SPEC}.1.md; git commit -qam Note", token());
    for (hide, found) in [
        (format!("{add}; git commit -qm Add; {remove}"), "-notes:1"),
        (format!("git merge -q --no-ff --no-commit main; {add}; git commit -qm Merge; {remove}"), "-notes:1"),
        (format!("git commit -q --allow-empty -m {}", token()), ".commit-message:1"),
        (in_task, "-.flow/tasks/"),
    ] {
        let world = World::project("[routes.make-pr]\nsteps = [{ prove = 'spec_done' }, 'make-pr']");
        let worktree = world.with_open_pull();
        world.shell(&format!("git commit -q --allow-empty -m Moves; cd {worktree}; {hide}"));
        world
            .unmerged_by(MERGE)
            .exits(3)
            .says(found)
            .says("an earlier commit holds a secret")
            .never_says(&token());
        world.unmerged_by("land 1").exits(3).says(found);
    }
}

#[test]
fn a_secret_that_a_person_has_committed_is_not_handed_to_the_agent() {
    let world = World::project("");
    world.commit_in(&world.with_open_pull(), &[("notes", &token())]);
    world.unmerged_by(MERGE).exits(3).says("rewrite it with `git rebase -i`").never_says("implement");
}

#[test]
fn a_path_that_no_listing_can_hold_stops_the_merge() {
    let world = World::project("");
    let worktree = world.with_open_pull();
    world.commit_in(&worktree, &[(".g\u{200c}it/config", "x")]);
    world.unmerged_by(MERGE).exits(3).says("which some systems take for `.git`");
}

#[test]
fn land_runs_the_checks_on_a_pull_request_that_has_no_spec() {
    let conflict = format!("{} a\nx\n{}\ny\n{} b\n", "<".repeat(7), "=".repeat(7), ">".repeat(7));
    // With an empty `[agent]`, nobody can mend it.
    for (config, text, failure) in [
        ("", "fine", None),
        ("", "BAD", Some("./notes:BAD")),
        ("[agent]\n", "fine", None),
        ("[agent]\n", "BAD", Some("./notes:BAD")),
        ("[agent]\n", &conflict, Some("error[conflict-markers] notes:1")),
    ] {
        let world = World::project(config);
        world
            .agent(r#"echo '{"status": "done"}'"#, SHIP, "")
            .commit("Spec")
            .git(&["switch", "--quiet", "--create", "theirs"]);
        let head = world.write("notes", text).commit("Theirs").git(&["rev-parse", "HEAD"]);
        world.git(&["switch", "--quiet", "main"]);
        let note = json!({"format": 1, "number": 1, "title": "", "body": "", "branch": "theirs", "base": "main", "head": head, "is_closed": false});
        world.write(".git/stagekeep/pulls/1.json", note.to_string());
        match failure {
            None => world.sk("land 1").passes().says("pass  test").ends("LAND_VERDICT=MERGED"),
            Some(why) => world.unmerged_by("land 1").says(why),
        };
    }
}
