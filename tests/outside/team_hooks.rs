//! A project's own `.pre-commit-config.yaml`, run confined through the real prek and the real pre-commit.

use std::path::Path;

use crate::account::Account;
use crate::support::*;
use crate::tools::tool;

const RUNNERS: [&str; 2] = ["prek", "pre-commit"];
const TIDY: &str = r"{id: tidy, name: tidy, entry: sed -i s/ugly/nice/, language: system, files: \.txt$}";
const NO_TODO: &str = r"{id: no-todo, name: no-todo, entry: TODO, language: pygrep, files: \.txt$}";

/// Leaves only `runner` on PATH, beside stagekeep, or neither for any other name.
fn with_only(world: &mut World, runner: &str) {
    let has_none = |folder: &&str| RUNNERS.iter().all(|name| !Path::new(folder).join(name).exists());
    let others: Vec<_> = world.env["PATH"].split(':').filter(has_none).collect();
    let own = match runner {
        "prek" => tool("uv/bin"),
        "pre-commit" => tool("linters/bin"),
        _ => "/nowhere".into(),
    };
    let stagekeep = Path::new(env!("CARGO_BIN_EXE_stagekeep")).parent().unwrap().display();
    world.env.insert("PATH".into(), format!("{own}:{stagekeep}:{}", others.join(":")));
}

fn write_hooks(world: &World, hooks: &[&str]) {
    world.write(
        ".pre-commit-config.yaml",
        format!("repos: [{{repo: local, hooks: [{}]}}]\n", hooks.join(", ")),
    );
}

/// A project with these local hooks, after `init`.
fn adopted(runner: &str, hooks: &[&str]) -> World {
    let mut world = Account::current().world;
    with_only(&mut world, runner);
    write_hooks(&world, hooks);
    world.write("a.txt", "fine\n").script("hook.sh", "true").sk("init --yes").passes();
    world.commit("Start");
    world
}

#[test]
fn hooks_find_and_fix_what_they_do_under_their_own_runner() {
    for runner in RUNNERS {
        let world = adopted(runner, &[TIDY, NO_TODO]);
        assert!(world.read(".flow/stagekeep.toml").contains(&format!("\"{runner} run --files\"")));
        world.sk("check").passes().says("pass  hooks");
        world.write("b.txt", "ugly\n").write("c.txt", "\nTODO\n").shell("git add -- b.txt c.txt");
        let ran = world.unchanged_files_by("check --staged").exits(1).says("findings=2");
        ran.says("error[hooks] c.txt:2: TODO (no-todo)")
            .says("b.txt:1: `stagekeep check --fix` would change");
        world.sk("check --fix b.txt").passes().says("changed[hooks] b.txt");
        assert_eq!(world.read("b.txt"), "nice\n");
    }
}

impl World {
    fn unchanged_files_by(&self, line: &str) -> Ran {
        let before = self.status();
        let ran = self.sk(line);
        assert_eq!(self.status(), before, "{ran}");
        ran
    }
}

#[test]
fn an_environment_is_built_once_and_again_when_the_config_changes() {
    let spelling = |more| {
        format!(
            "{{id: s, name: s, entry: codespell, language: python, additional_dependencies: [codespell{more}]}}"
        )
    };
    for runner in RUNNERS {
        let (server, world) = (Server::start(), adopted(runner, &[&spelling("")]));
        let setup = format!("{runner} install-hooks");
        let counted = format!("{setup} && {}", server.call("built").replace('"', "'"));
        world.config(&world.read(".flow/stagekeep.toml").replace(&setup, &counted));
        world.write("a.txt", "teh\n").sk("check").exits(1).says("a.txt:1: teh ==> the");
        world.write("a.txt", "the\n").sk("check a.txt").passes();
        assert_eq!(server.take(), ["built"]);
        write_hooks(&world, &[&spelling(", chardet")]);
        world.sk("check a.txt").passes();
        assert_eq!(server.take(), ["built"]);
    }
}

#[test]
fn a_hook_reads_no_decoy_writes_nothing_outside_and_reaches_no_server() {
    for runner in RUNNERS {
        let (server, world) =
            (Server::start(), adopted(runner, &["{id: h, name: h, entry: ./hook.sh, language: script}"]));
        assert!(world.read(".flow/stagekeep.toml").contains(r#"hooks.pinned = ["hook.sh"]"#));
        let (outside, home) = (world.outside.display(), &world.env["HOME"]);
        let writes = format!("for to in {outside} {home} {outside}/repo/.git; do touch $to/escaped; done");
        world.write("../home/decoy", "MOONSHOT\n");
        world.script(
            "hook.sh",
            &format!("cat {home}/decoy; {writes}; {}; echo tried; false", server.call("hello")),
        );
        let escapes = || ["../escaped", "../home/escaped", ".git/escaped"].map(|path| world.exists(path));

        world.sk("check a.txt").exits(1).says("tried").never_says("MOONSHOT");
        assert_eq!((escapes(), server.take().len()), ([false; 3], 0), "{runner}");
        // The runner alone shows that the attempts would have worked.
        assert!(world.shell(&format!("{runner} run --files a.txt || true")).contains("MOONSHOT"));
        assert_eq!((escapes(), server.take().len()), ([true; 3], 1), "{runner}");
    }
}

#[test]
fn an_always_run_hook_sees_a_removal_unless_skip_names_it() {
    for runner in RUNNERS {
        let always = "{id: always, name: always, entry: 'false', language: system, always_run: true, pass_filenames: false}";
        let mut world = adopted(runner, &[always, NO_TODO]);
        world.shell("git rm -q a.txt");
        world.sk("check --staged").exits(1).says("hook id: always");
        world.env.insert("SKIP".into(), "always".into());
        world.sk("check --staged").passes().says("hooks skipped by SKIP: always");
    }
}

#[test]
fn stagekeep_among_the_hooks_runs_each_hook_once() {
    for runner in RUNNERS {
        let ours =
            "{id: sk, name: sk, entry: stagekeep check --pre-commit --, language: system, verbose: true}";
        let world = adopted(runner, &[ours, NO_TODO]);
        world.sk("check").passes();
        world.write("a.txt", "TODO\n").sk("check").exits(1).says("findings=1");
        let printed = world.shell(&format!("{runner} run --files a.txt || true"));
        assert!(printed.contains("skip  hooks: these hooks are running already"), "{printed}");
        assert_eq!(printed.matches("a.txt:1").count(), 1, "{printed}");
    }
}

#[test]
fn with_no_runner_installed_the_error_says_what_to_install() {
    let world = adopted("neither", &[NO_TODO]);
    world.sk("check").exits(1).says("hooks need `prek`, which is not on PATH");
}

#[test]
fn an_agent_is_held_to_the_hooks_and_cannot_drop_them_unasked() {
    let agent = "[agent]\nbackend = 'command'\ncommand = ['../agent']\n";
    for runner in RUNNERS {
        let mut world = adopted(runner, &[TIDY, NO_TODO]);
        let config = world.read(".flow/stagekeep.toml");
        let commands = config.lines().filter(|line| line.starts_with("hooks")).collect::<Vec<_>>().join("\n");
        world.config(&format!("[commands]\n{commands}\n{agent}")).commit("Agent").ready_spec("Greet");
        world.env.insert("SKIP".into(), "no-todo".into());
        let work = "if [ -e new.txt ]; then echo ugly > new.txt; else echo TODO > new.txt; fi";
        world.agent(&format!("{work}; {GOOD_WORK}"), SHIP, "").sk(MERGE).passes().says("merged=");
        assert_eq!(world.read("new.txt"), "nice\n");

        world.ready_spec("Cheat");
        let cheat = "echo 'repos: []' > .pre-commit-config.yaml; echo TODO > new.txt";
        world
            .agent(&format!("{cheat}; {GOOD_WORK}"), SHIP, "")
            .unmerged_by(MERGE)
            .says(".pre-commit-config.yaml");
    }
}

#[test]
fn a_hook_that_reads_the_staged_diff_sees_committed_work() {
    let large = "{id: large, name: large, entry: check-added-large-files --maxkb=1, language: python, additional_dependencies: [pre-commit-hooks]}";
    let branch = "{id: branch, name: branch, entry: no-commit-to-branch, language: python, additional_dependencies: [pre-commit-hooks], pass_filenames: false}";
    for runner in RUNNERS {
        let world = adopted(runner, &[large, branch]);
        world.git(&["switch", "--quiet", "--create", "work"]);
        world.write("dump.txt", "row\n".repeat(1000)).commit("Large");
        world.sk("check --only hooks --base main").exits(1).says("dump.txt (4 KB) exceeds 1 KB");
        world.write("dump.txt", "row\n").commit("Small");
        world.sk("check --only hooks --base main").passes().says("pass  hooks");
    }
}
