//! `prove`, `commit` and `scratch` steps, receipts, and the tree ids that they are bound to.

use crate::support::*;

const PROVE: &str = "[routes.prove]\nsteps = [{ prove = 'checks' }]\n";

/// A world whose check passes unless some file says BAD.
fn guarded() -> World {
    let world = World::new();
    world.config(&format!("commands.test = '! grep -r BA[D] .'\n{PROVE}")).commit("Config");
    world
}

/// The tree that the check passed on, and whether it had to run.
#[track_caller]
fn prove(world: &World) -> (String, bool) {
    let step = &world.sk("flow --route prove --json").passes().json()["steps"][0];
    (
        step["receipt"]["tree"].as_str().unwrap().into(),
        !step["reason"].as_str().unwrap().contains("this very tree"),
    )
}

#[test]
fn check_runs_the_check_commands_on_a_copy_and_shows_the_end_of_a_failure() {
    let world = World::new();
    world.config("[commands]\ntest = 'seq 100; touch litter; false'\nlint = 'true'\ndev = 'false'\ntypes = { run = 'true', check = true }").commit("Config");
    world
        .sk("check")
        .exits(1)
        .says("test | 100")
        .never_says("test | 1\n")
        .says("reason=\"`test` exited with status 1\"");
    world
        .sk("check --json")
        .took("conflict-markers:pass secrets:pass large-files:pass lint:pass test:fail types:pass");
    world.sk("check README.md").passes().says("stages=3");
    assert_eq!(world.status(), "");
}

#[test]
fn a_staged_check_runs_on_the_index() {
    let world = guarded();
    world.write("a", "BAD").git(&["add", "a"]);
    world.write("a", "fine").sk("check").passes();
    world.sk("check --staged").exits(1).says("test | ./a:BAD");
}

#[test]
fn setup_runs_first_and_again_only_when_dependencies_change() {
    let world = World::new();
    world.config("[commands]\nsetup = 'mkdir -p build; echo made > build/generated; date +%N > build/when; grep -qv BAD yarn.lock'\ntest = 'cat build/generated build/when'");
    let output = || world.sk("check --only test --json").passes().json()["steps"][0]["output"].clone();
    world.write("yarn.lock", "1");
    let first = output();
    assert_eq!(first[0], "made");
    world.write("README.md", "edited");
    assert_eq!(output(), first);
    world.write("yarn.lock", "2");
    assert_ne!(output(), first);
    world.write("yarn.lock", "BAD").sk("check").exits(1).says("`setup` exited with status 1");
}

#[test]
fn what_setup_generates_among_the_sources_follows_every_edit() {
    let world = World::new();
    world.config("[commands]\nsetup = 'cp README.md generated'\ntest = '! grep BAD generated'");
    world.sk("check").passes();
    world.write("README.md", "BAD").sk("check").exits(1).says("test | BAD");
    assert!(!world.exists("generated"));
}

#[test]
fn a_receipt_names_the_git_tree_and_outlasts_a_commit_but_no_edit() {
    let world = guarded();
    world.write("untracked", "1").script("a.b/run", "").write("a/b", "").symlink("link", "a");
    world.sk("check").passes();
    let (tree, ran) = prove(&world);
    assert!(!ran);
    world.write(".flow/specs/a.md", "").write("build/out", "").commit("The same content");
    assert_eq!(prove(&world), (tree.clone(), false));
    world.git(&["rm", "-r", "--cached", "--quiet", ".flow"]);
    assert_eq!(world.git(&["write-tree"]), tree);

    world.write("new", "");
    assert!(prove(&world).1);
    world.config(&format!("commands.test = 'true'\n{PROVE}"));
    assert!(prove(&world).1);
}

#[test]
fn a_failure_withdraws_the_receipt_and_a_check_that_edits_the_tree_earns_none() {
    let mut world = World::new();
    world
        .config(&format!("commands.test = {{ run = 'test -z \"$FLAKE\"', env = ['FLAKE'] }}\n{PROVE}"))
        .sk("check")
        .passes();
    world.env.insert("FLAKE".into(), "1".into());
    world.sk("check").exits(1);
    world.sk("flow --route prove").exits(1);
    world
        .config("commands.test = 'echo x >> README.md'")
        .sk("check")
        .exits(1)
        .says("changed `README.md` as it ran");
    assert_eq!(world.read("README.md"), "hello\n");
}

#[test]
fn index_flags_and_kept_times_hide_no_edit() {
    for flag in ["--assume-unchanged", "--skip-worktree", "--no-skip-worktree"] {
        let world = guarded();
        world.git(&["update-index", flag, "README.md"]);
        world.git(&["config", "core.trustctime", "false"]);
        // Old enough for its hash to be remembered.
        std::thread::sleep(std::time::Duration::from_millis(50));
        prove(&world);
        let modified = world.path("README.md").metadata().unwrap().modified().unwrap();
        world.write("README.md", "BAD!!\n");
        std::fs::File::open(world.path("README.md")).unwrap().set_modified(modified).unwrap();
        world.sk("flow --route prove").exits(1);
    }
}

#[test]
fn a_clean_filter_hides_no_edit() {
    let world = guarded();
    world.git(&["config", "filter.hide.clean", "grep -v BAD"]);
    world.write(".gitattributes", "README.md filter=hide\n").commit("Filter");
    prove(&world);
    world.write("README.md", "hello\nBAD\n");
    assert_eq!(world.git(&["diff"]), "");
    world.sk("flow --route prove").exits(1);
}

#[test]
fn a_dirty_submodule_is_an_edit_and_its_helpers_never_run() {
    let world = guarded();
    world.git(&["clone", "--quiet", ".", "../library"]);
    world.git(&["-C", "../library", "reset", "--quiet", "--hard", "HEAD~1"]);
    world.git(&["-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../library"]);
    world.commit("Submodule").git(&["-C", "library", "config", "core.fsmonitor", "touch ~/ran; false"]);
    prove(&world);
    for path in ["library/untracked", "library/README.md"] {
        world.write(path, "BAD").sk("flow --route prove").exits(1).says(path);
    }
    assert!(!world.exists("../home/ran"));
}

#[test]
fn what_an_ignore_rule_hides_from_the_tree_id_cannot_help_a_check_pass() {
    let world = World::new();
    world.script(
        "../agent",
        "mkdir -p hidden build; echo '*' > hidden/.gitignore; touch hidden/helper build/helper; echo done",
    );
    let agent = "[agent]\nbackend = 'command'\ncommand = ['../agent']\n[stages.rig]\nuse = 'agent'\nagent = 'edit'\nwrite = ['**']\nconfig.prompt = 'Go'";
    world.config(&format!(
        "commands.test = 'ls */helper'\n{agent}\n[routes.rig]\nsteps = ['rig', {{ prove = 'checks' }}]"
    ));
    world.sk("flow --route rig --json").exits(1).took("rig:pass test:fail");

    world
        .write("self/.gitignore", "*")
        .write("self/helper", "")
        .write(".git/info/exclude", "local/\n")
        .write("local/helper", "");
    world.sk("check").exits(1);
    world.write("plain/helper", "").sk("check").passes();
}

#[test]
fn the_host_sees_a_command_fail_and_a_number_improve() {
    let world = World::new();
    let stages =
        "[stages]\nfaster = { source = PLAIN, write = ['time'], args = ['write|time|took 1,200.5ms'] }";
    let commands = "[commands]\nbench = 'cat time'\nred = 'exit 1'\ntypo = 'no-such-program'";
    world.write("time", "took 1,300ms");
    for (steps, code, reason) in [
        ("{ prove.fails = 'red' }", 0, "exited with status 1"),
        ("{ prove.fails = 'bench' }", 1, "was meant to fail"),
        ("{ prove.fails = 'typo' }", 1, "status 127"),
        ("{ prove.measures = 'bench' }, 'faster', { prove.lowers = 'bench' }", 0, "bench: 1200.5"),
        (
            "{ prove.measures = 'bench' }, 'faster', { prove.raises = 'bench' }",
            1,
            "1200.5 is not higher than 1300",
        ),
        ("{ prove.measures = 'bench' }, { prove.lowers = 'bench' }", 1, "not lower"),
        ("{ prove.lowers = 'bench' }", 1, "nothing has measured"),
        ("{ prove = 'changed' }", 1, "nothing was changed"),
        ("'faster', { prove = 'changed' }, { prove.within = ['time'] }", 0, "1 file changed"),
        ("'faster', { prove.within = ['docs/'] }", 1, "`time` was changed, and is outside"),
    ] {
        world
            .config(&format!("{commands}\n{stages}\n[routes.try]\nsteps = [{steps}]"))
            .sk("flow --route try")
            .exits(code)
            .says(reason);
    }
}

#[test]
fn citations_have_to_exist() {
    let world = World::new();
    world.config("[routes.cite]\nsteps = [{ prove.citations = 'answer' }]");
    for (answer, code, reason) in [
        ("See `src/main.rs:1` and (README.md:1-1), at 12:30 on localhost:80.", 0, "2 citations"),
        ("See src/main.rs:1-2.", 1, "that file has 1 line"),
        ("See src/gone.rs:1", 1, "does not exist"),
        ("Trust me.", 1, "cites no"),
    ] {
        world.sk_args(&["flow", "--route=cite", &format!("--var=answer={answer}")]).exits(code).says(reason);
    }
}

#[test]
fn a_scratch_route_leaves_only_its_results() {
    let world = World::new();
    let stages = "[stages.try]\nsource = PLAIN\nwrite = ['new']\nargs = ['write|new|x']";
    let routes = "[routes.probe]\nsteps = ['try', { commit = 'Try' }, { prove.passes = 'has' }]\n[routes.check]\nsteps = [{ scratch = 'probe' }, { prove.fails = 'has', when = 'probe.has.status == \"pass\"' }]";
    world.config(&format!("commands.has = 'test -e new'\n{stages}\n{routes}")).commit("Config");
    for line in ["check --json", "flow --route check --json"] {
        world.sk(line).passes().took("try:pass commit:pass has:pass has:pass");
        assert_eq!((world.status(), world.git(&["branch", "--list", "stagekeep/*"])), Default::default());
    }
    world
        .config("[routes.check]\nsteps = [{ commit = 'x' }]")
        .sk("check")
        .exits(2)
        .says("never commit in your checkout");
}

#[test]
fn a_commit_is_what_git_would_make_and_runs_no_hook() {
    for format in ["sha1", "sha256"] {
        let world = World::empty();
        std::fs::remove_dir_all(world.path(".git")).unwrap();
        world.git(&["init", "--quiet", "--initial-branch=trunk", &format!("--object-format={format}")]);
        world.write(".gitattributes", "*.bat text eol=crlf\n").write("old.bat", "a\r\n");
        let stage = "[stages.w]\nsource = PLAIN\nwrite = ['**']\nargs = [\"write|n é.bat|b\\r\\n\"]";
        world.config(&format!("commands.test = 'git status --short'\n{stage}\n[routes.go]\nsteps = ['w', {{ commit = '{{{{title}}}}' }}, {{ prove = 'checks' }}]"));
        world
            .commit("Start")
            .script(".git/hooks/reference-transaction", "touch ~/ran")
            .write("../home/.gitconfig", "[user]\nuseConfigOnly = true");

        let json = world
            .sk_args(&["flow", "--route=go", "--json", "--var=title=Fix {{x}}\n\nStagekeep-Stage: forged"])
            .passes()
            .json();
        let branch = json["branch"].as_str().unwrap();
        assert_eq!(world.git(&["diff", "--numstat", "-z", "trunk", branch]), "1\t0\tn é.bat\0");
        assert_eq!(world.git(&["cat-file", "-s", &format!("{branch}:n é.bat")]), "2");
        let shown = world.git(&["log", "-1", "--format=%an %s %(trailers:key=Stagekeep-Stage)", branch]);
        assert!(
            shown.starts_with("stagekeep Fix {{x}} Stagekeep-Stage: w sha256:") && !shown.contains("forged"),
            "{shown}"
        );
        world.git(&["fsck", "--strict"]);
        assert!(!world.exists("../home/ran"));
    }
}

#[test]
fn init_finds_the_commands_of_each_kind_of_project() {
    let scripts = r#"{"scripts": {"test": "x", "lint": "y"}, "devDependencies": {}}"#;
    for (files, expected) in [
        (&[("Cargo.toml", "")][..], ["`cargo fetch`", "`cargo test --workspace --offline`", "**/Cargo.toml"]),
        (
            &[("package.json", scripts), ("package-lock.json", "")],
            ["`npm ci`", "`npm run lint`", "**/package.json"],
        ),
        (
            &[("package.json", scripts), ("pnpm-lock.yaml", "")],
            ["`pnpm install --frozen-lockfile`", "`pnpm run test`", "*.config."],
        ),
        (
            &[("package.json", scripts), ("yarn.lock", "__metadata:")],
            ["`yarn install --immutable`", "`yarn run test`", "package.json"],
        ),
        (
            &[("requirements.txt", ""), ("test_it.py", "")],
            ["-r requirements.txt pytest`", "-m pytest`", "conftest.py"],
        ),
        (
            &[("pyproject.toml", "[project]\n[dependency-groups]\ntest = []\n[tool.ruff]"), ("uv.lock", "")],
            ["uv sync --frozen --group test", "ruff check --fix", "pyproject.toml"],
        ),
        (
            &[("go.mod", ""), ("main.go", ""), ("Cargo.toml", "")],
            ["`cargo fetch && go mod download`", "`go vet ./...`", "**/go.mod"],
        ),
    ] {
        let world = World::new();
        files.iter().for_each(|(path, text)| _ = world.write(path, text));
        world.sk("init --yes").passes().says(expected[2]);
        world.sk("trust").passes().says(expected[0]).says(expected[1]).says("has the network");
    }
}

#[test]
fn a_receipt_that_was_earned_unconfined_counts_only_while_that_lasts() {
    let world = guarded();
    world.sk("trust --unconfined --yes").passes();
    assert!(prove(&world).1 && !prove(&world).1);
    world.sk("trust --revoke").passes();
    world.sk("trust --yes").passes();
    assert!(prove(&world).1);
}
