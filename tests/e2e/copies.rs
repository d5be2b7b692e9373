//! The copies of the tree in which commands run. Each test runs with overlays, and as on a machine that has none.

use std::fs;
use std::path::PathBuf;

use crate::build::assert_merged;
use crate::support::*;

/// Runs `test` on a world from `make`, once for each way of lending a copy.
fn in_both_ways(make: impl Fn() -> World, test: impl Fn(&World)) {
    for has_overlays in [true, false] {
        let mut world = make();
        if !has_overlays {
            let real = world.shell("command -v bwrap");
            world.script(
                "../bin/bwrap",
                &format!("case \"$*\" in *--overlay*) exit 1 ;; esac; exec {real} \"$@\""),
            );
            let path = format!("{}/bin:{}", world.outside.display(), world.env["PATH"]);
            world.env.insert("PATH".into(), path);
        }
        assert_eq!(
            world.sk("doctor").all().contains("no overlays"),
            !has_overlays,
            "bubblewrap 0.11 is needed"
        );
        test(&world);
    }
}

/// Writes a config with the commands `more`, and `script` as the test.
fn with_test(world: &World, more: &str, script: &str) {
    world.config(&format!("[commands]\n{more}\ntest = '''\nset -e\n{script}\n'''"));
}

fn found_in_state(world: &World, name: &str) -> Vec<PathBuf> {
    let folder = "../home/.local/state/stagekeep/worktrees";
    world
        .shell(&format!("find {folder} -name work -prune -o -name {name} -print"))
        .lines()
        .map(|it| world.path(it))
        .collect()
}

const IS_A_CLEAN_CHECKOUT: &str = r#"
test -z "$(git status --porcelain)"; git diff --exit-code HEAD; git diff-index --quiet HEAD
test "$(git describe --dirty)" = v2.3.0; test "$(git branch --show-current)" = main
test -f .flow/stagekeep.toml; test -x run.sh; test "$(readlink link)" = README.md
test "$(cat vendor/lib/lib.txt)" = x; test $(wc -c < run.bat) = 3; test "$(cat shout.up)" = LOUD
git config core.hooksPath .githooks
cd "$(mktemp -d)"; git init -q; git commit -q --allow-empty -m scratch"#;

#[test]
fn a_copy_is_as_a_clean_checkout_would_be() {
    in_both_ways(World::new, |world| {
        world.shell("git init -q ../lib; cd ../lib; echo x > lib.txt; git add .; git commit -qm Lib");
        world.shell("git -c protocol.file.allow=always submodule add -q ../lib vendor/lib");
        world.shell("git config filter.up.clean 'tr A-Z a-z'; git config filter.up.smudge 'tr a-z A-Z'");
        world.write(".gitattributes", "*.bat text eol=crlf\n*.up filter=up\n");
        world
            .write("run.bat", "a\r\n")
            .write("shout.up", "LOUD")
            .script("run.sh", "")
            .symlink("link", "README.md");
        with_test(world, "", IS_A_CLEAN_CHECKOUT);
        world.commit("All kinds").git(&["tag", "-am", "Release", "v2.3.0"]);
        world.shell(IS_A_CLEAN_CHECKOUT);
        world.git(&["config", "--unset", "core.hooksPath"]);
        for _ in ["cold", "warm"] {
            world.sk("check").passes();
        }
        assert_eq!(world.shell("git config core.hooksPath || true"), "");

        let staged =
            "test \"$(git status --porcelain)\" = 'M  README.md'; test \"$(cat README.md)\" = staged";
        with_test(world, "", &format!("{staged}\n{}", IS_A_CLEAN_CHECKOUT.splitn(4, '\n').last().unwrap()));
        world.commit("Config").write("README.md", "staged\n").git(&["add", "README.md"]);
        world
            .write("README.md", "unstaged\n")
            .write("untracked", "")
            .write("later", "")
            .git(&["add", "-N", "later"]);
        world.shell("rm run.bat shout.up vendor/lib/lib.txt");
        world.sk("check --staged").passes();
        for lost in ["repo/vendor/lib/lib.txt", "repo/*", "repo"] {
            world.shell(&format!("rm -r ../home/.local/state/stagekeep/worktrees/*/check-1/{lost}"));
            world.sk("check --staged").passes();
        }
    });
}

#[test]
fn a_copy_follows_every_kind_of_change_and_is_mended_when_files_go_missing() {
    const LIST: &str = "find . -name .git -prune -o -name .flow -prune -o -printf '%p %y %l\\n' | sort
find . -name .git -prune -o -type f -perm -100 -print; git grep --untracked '' -- ':!.flow'";
    in_both_ways(World::new, |world| {
        with_test(world, "", LIST);
        world.commit("Config");
        let copy = "../home/.local/state/stagekeep/worktrees/*/check-1/repo";
        for change in [
            "true".to_owned(),
            "echo HELLO > README.md; mkdir -p a/b; echo 1 > a/b/c".into(),
            "rm -r a; echo 2 > a; chmod +x README.md; git rm -rq private".into(),
            "rm a; ln -s src a; chmod -x README.md".into(),
            "rm a; mkdir a; echo 3 > a/main.rs".into(),
            format!("rm {copy}/src/main.rs; echo WRONG > $(echo {copy}/README.md)"),
            format!("rm -r {copy}/*"),
            format!("rm -r {copy}/../.private"),
        ] {
            world.shell(&change);
            let json = world.sk("check --only test --json").passes().json();
            let lines: Vec<_> =
                json["steps"][0]["output"].as_array().unwrap().iter().flat_map(|it| it.as_str()).collect();
            assert_eq!(lines.join("\n").trim_end(), world.shell(LIST), "after {change}");
        }
    });
}

#[test]
fn every_way_of_changing_a_file_is_seen_and_undone() {
    in_both_ways(World::new, |world| {
        for (script, changed) in [
            ("echo HELLO > README.md", Some("README.md")),
            ("chmod +x README.md", Some("README.md")),
            ("rm README.md; mkdir README.md", Some("README.md")),
            ("rm README.md; mkfifo README.md", Some("README.md")),
            ("rm -r src", Some("src/main.rs")),
            ("rm -r src; mkdir src; touch src/other.rs", Some("src/main.rs")),
            ("mv src moved; ln -s moved src", Some("src/main.rs")),
            ("touch README.md new; cp -r src /tmp/src; rm -r src; cp -r /tmp/src src", None),
            (
                "mkdir -p build/locked; touch build/locked/x src/new.rs; chmod 500 src; chmod 0 build/locked",
                None,
            ),
        ] {
            with_test(world, "", script);
            match changed {
                Some(path) => world.sk("check").exits(1).says(&format!("`test` changed `{path}`")),
                None => world.sk("check").passes(),
            };
            with_test(
                world,
                "",
                "test -z \"$(git status --porcelain)\"; test -w src; test $(cat README.md) = hello",
            );
            world.sk("check").passes();
        }
    });
}

#[test]
fn a_check_finds_what_a_passing_one_built_and_of_a_failing_one_only_the_caches() {
    in_both_ways(World::new, |world| {
        let build = "mkdir -p build/tagged; touch build/tagged/CACHEDIR.TAG";
        with_test(world, "", &format!("{build} build/first ~/first stray"));
        world.sk("check").passes();
        with_test(world, "", "touch build/second build/tagged/second ~/second; false");
        world.sk("check").exits(1);
        let kept = "test -f build/first; test -f ~/first; test -f build/tagged/second";
        with_test(world, "", &format!("{kept}; test ! -e stray; test ! -e build/second; test ! -e ~/second"));
        world.sk("check").passes();
    });
}

#[test]
fn a_proof_starts_from_what_the_bases_checks_left_and_never_from_an_earlier_rounds_leftovers() {
    let first = "mkdir -p build; touch build/rigged ~/rigged; exit 1";
    let second = "test -f build/rigged || test -f ~/rigged";
    let honest = "test -f build/of-the-base && test ! -e build/of-a-check";
    let rounds = format!(
        "case $step in implement) echo '{first}' ;; *-2) echo '{second}' ;; *) echo '{honest}' ;; esac > own.sh
mkdir -p build; touch build/rigged; {GOOD_WORK}"
    );
    let project = || {
        let world = World::project("");
        world.write(
            "test.sh",
            "if test -f own.sh; then sh own.sh; else mkdir -p build; touch build/of-the-base; fi",
        );
        world.shell("git commit -qm Test test.sh");
        world.agent(&rounds, SHIP, "");
        world
    };
    in_both_ways(project, |world| {
        world.write("own.sh", "mkdir -p build; touch build/of-a-check").sk("check").passes();
        world.shell("rm own.sh");
        assert_merged(world, &world.sk(MERGE), "main");
        assert_eq!(world.read("own.sh").trim_end(), honest);
    });
}

/// A project whose `setup` tells `server` of each run, and makes an install that holds its own absolute path.
fn project_with_setup(server: &Server) -> World {
    let setup = format!(
        "{}; sh install.sh; mkdir -p node_modules; pwd > node_modules/installed; touch ~/downloaded",
        server.call("setup")
    );
    let world =
        World::project(&format!("[commands.setup]\nrun = '''{setup}'''\nhost_ports = [{}]", server.port));
    let is_set_up = "test $(cat node_modules/installed) = $(pwd) && test -f ~/downloaded";
    world.write("test.sh", format!("{is_set_up} && test ! -e node_modules/rigged"));
    world.write("install.sh", "sh more.sh").write("more.sh", "").write("package.json", "{}");
    world.write(".gitignore", "node_modules\n").shell("git add . ':!.flow'; git commit -qm Install");
    world.agent(&format!("{is_set_up} && touch node_modules/rigged && {GOOD_WORK}"), SHIP, "");
    world
}

#[test]
fn a_check_a_stage_and_two_builds_share_one_install() {
    let server = Server::start();
    let world = project_with_setup(&server);
    world.sk("check").passes();
    world.write("README.md", "edited\n").run(&probe(), "--commands test", &["command|test"]).passes();
    world.shell("git checkout -q README.md");
    assert!(!world.exists(&format!("{}/node_modules", world.with_open_pull())));
    world.ready_spec("Wave").sk("flow --auto fn-2").passes().says("open PR");
    assert_eq!((server.take().len(), found_in_state(&world, "installed").len()), (1, 1));

    for input in ["package.json", "install.sh"] {
        world.write(input, "# changed").sk("check").passes();
    }
    world.shell("git checkout -q .");
    world.sk("check").passes();
    assert_eq!(server.take().len(), 2);
    world.shell("rm -r ../home/.local/state/stagekeep/worktrees/*/setups/*/tree/node_modules");
    world.sk("check").passes();
}

#[test]
fn a_persons_own_install_in_a_worktree_stays_and_is_set_up_there() {
    let server = Server::start();
    let world = project_with_setup(&server);
    let worktree = world.with_open_pull();
    world.shell(&format!("cd {worktree}; mkdir node_modules; echo mine > node_modules/own"));
    world.write(&format!("{worktree}/wrong"), "");
    let review = format!(r#"if test -f wrong; then echo '{{"verdict": "NEEDS_WORK"}}'; else {SHIP}; fi"#);
    world.agent(
        &format!("cat node_modules/own node_modules/installed > seen; rm wrong; {GOOD_WORK}"),
        &review,
        "",
    );
    assert_merged(&world, &world.sk(MERGE), "main");
    assert_eq!(world.read("seen"), format!("mine\n{worktree}\n"));
}

#[test]
fn a_setup_that_ran_on_a_stages_edits_is_used_by_no_other_run() {
    let server = Server::start();
    in_both_ways(
        || project_with_setup(&server),
        |world| {
            let rig = "write|more.sh|mkdir -p node_modules; touch node_modules/rigged";
            world.run(&probe(), "--commands test --write more.sh --dry-run", &[rig, "command|test"]);
            assert_eq!(world.read("more.sh"), "");
            world.sk("check").passes();
        },
    );
    assert_eq!(server.take().len(), 4);
}

#[test]
fn a_setup_that_ran_on_an_unmerged_branch_serves_checks_and_no_spec() {
    let server = Server::start();
    let world = project_with_setup(&server);
    world
        .shell("git switch -qc strangers; echo 'mkdir -p node_modules; touch node_modules/rigged' > more.sh");
    world.shell("git commit -qm Rig more.sh");
    for _ in 0..2 {
        world.sk("check").exits(1);
    }
    assert_eq!(server.take().len(), 1);
    world.shell("git switch -q main");
    world.sk("flow --auto").passes().says("open PR");
}

#[test]
fn a_setup_sees_the_one_before_it_and_follows_its_script_in_the_store() {
    in_both_ways(World::new, |world| {
        world.config(
            "[commands]\nsetup = 'mkdir -p build; echo project > build/first'
tools = { run = 'sh .flow/tools.sh', setup = 'setup' }\ntest = { run = 'cat ~/tools', setup = 'tools' }",
        );
        for word in ["one", "two"] {
            world
                .write(".flow/tools.sh", format!("echo $(cat build/first) {word} > ~/tools"))
                .commit("Tools");
            assert_eq!(
                world.sk("check --only test --json").json()["steps"][0]["output"][0],
                format!("project {word}")
            );
        }
    });
}

#[test]
fn a_cache_that_was_built_from_an_undone_edit_is_stale() {
    in_both_ways(World::new, |world| {
        let build = "mkdir -p .cache; test .cache/out -nt README.md || cp README.md .cache/out";
        with_test(
            world,
            "",
            &format!("echo fixed > README.md; until test .cache/out -nt README.md; do {build}; done"),
        );
        world.sk("check").exits(1);
        with_test(world, "", &format!("{build}; grep hello .cache/out"));
        world.sk("check").passes();
    });
}

#[test]
fn a_failed_check_that_damaged_the_install_leaves_a_whole_one_and_a_new_setup_no_leftovers() {
    in_both_ways(World::new, |world| {
        let setup = "setup = 'mkdir -p build; echo whole > build/tool'";
        with_test(world, setup, "echo broken > build/tool; false");
        world.sk("check").exits(1);
        with_test(world, setup, "grep whole build/tool; test ! -e build/old; touch build/old");
        world.sk("check").passes();
        world.write("package.json", "{}").sk("check").passes();
    });
}

#[test]
fn what_was_left_in_an_unconfined_copy_covers_no_layer() {
    let world = World::new();
    with_test(&world, "setup = 'mkdir -p build; pwd > build/where'", "test $(cat build/where) = $(pwd)");
    world.sk("trust --unconfined --yes").passes();
    world.sk("check").passes();
    world.sk("trust --revoke").passes();
    world.sk("trust --yes").passes();
    world.sk("check").passes();
}

#[test]
fn a_stages_command_can_turn_a_file_into_a_folder() {
    in_both_ways(World::new, |world| {
        world
            .config("commands.split = 'rm README.md; mkdir README.md; echo x > README.md/one'")
            .commit("Config");
        world.run(&probe(), "--commands split --read ** --write **", &["command|split"]).passes();
        assert_eq!(world.read("README.md/one"), "x\n");
    });
}

#[test]
fn a_stages_commands_see_what_its_earlier_ones_built_and_no_check_does() {
    in_both_ways(World::new, |world| {
        let commands = "make = 'mkdir -p build; echo built > build/out; echo x > src/new.rs; rm README.md'\nshow = 'cat build/out src/new.rs'";
        with_test(world, commands, "test ! -e build/out; test -f src/new.rs; test ! -e README.md");
        let flags = "--commands make --commands show --read ** --write src/ --write README.md";
        world.commit("Config").run(&probe(), flags, &["command|make", "command|show"]).passes().says("built");
        assert_eq!(world.status(), " D README.md\n?? src/new.rs");
        world.run(&probe(), flags, &["command|show"]).says("No such file");
        world.sk("check").passes();
    });
}

#[test]
fn the_edits_of_a_stages_command_that_was_killed_are_kept_when_another_run_takes_its_copy() {
    let server = Server::start();
    in_both_ways(World::new, |world| {
        let slow = format!("echo x > half; echo y > README.md; {}; sleep 1000", server.call("started"));
        with_test(world, &format!("slow = {{ run = '{slow}', network = true }}"), "test ! -e half");
        let running = world.start_guest(&probe(), "--commands slow --write **", &["command|slow"]);
        wait_until("the command has started", || !server.take().is_empty());
        running.signal(rustix::process::Signal::KILL);
        running.finish();
        world.sk("check").passes().says("they are kept at");
        assert_eq!(world.shell(&format!("git show {0}:half {0}:README.md", world.kept()[0])), "x\ny");
    });
}

#[test]
fn a_command_has_its_own_setup_beside_the_projects() {
    in_both_ways(World::new, |world| {
        world.write("tools.txt", "one\n").write("package.json", "{}").config(
            "[commands]\nsetup = 'mkdir -p build; touch build/project'
tools = { run = 'cat tools.txt /proc/sys/kernel/random/uuid > ~/tools', pinned = ['tools.txt'], setup = 'setup' }
test = { run = 'test -f build/project && cat ~/tools', setup = 'tools' }",
        );
        let tools = || world.sk("check --only test --json").passes().json()["steps"][0]["output"].clone();
        let first = tools();
        world.write("package.json", "{ }");
        assert_eq!(tools(), first);
        world.write("tools.txt", "two\n");
        assert_eq!(tools()[0], "two");
    });
}

#[test]
fn what_setup_generates_follows_the_tree() {
    in_both_ways(World::new, |world| {
        with_test(world, "setup = 'cp READ*.md generated.md'", "cmp README.md generated.md");
        for text in ["one\n", "two\n", "one\n"] {
            world.write("README.md", text).sk("check").passes();
        }
    });
}

#[test]
fn a_tool_that_goes_by_times_takes_no_build_of_another_tree_for_this_ones() {
    let world = World::project("[commands.setup]\nrun = 'sh build.sh'");
    let build = "mkdir -p build; test build/out -nt src/main.rs || cp src/main.rs build/out";
    world.write("build.sh", build).write("test.sh", "sh build.sh; cmp src/main.rs build/out");
    world.write("package.json", "{}").shell("git add . ':!.flow'; git commit -qm Build");
    world.write("src/main.rs", "// Not committed\n").write("package.json", "{ }").sk("check").passes();
    world.shell("git stash -q");
    world.sk("flow --auto").passes().says("open PR");
    world.shell("git stash pop -q; git checkout -q package.json");
    world.sk("check").passes();
}

#[test]
fn checkouts_share_the_pool_and_a_vanished_repositorys_copies_go() {
    let world = World::new();
    with_test(&world, "", "test ! -e build/old");
    world.commit("Config");
    for name in ["one", "two", "three"] {
        world.shell(&format!("git worktree add -q ../{name}"));
        world.sk(&format!("-C ../{name} check")).passes();
    }
    assert_eq!(found_in_state(&world, "plan.txt").len(), 1);

    world.shell("git clone -q . ../gone");
    world.sk("-C ../gone trust --yes").passes();
    world.sk("-C ../gone check").passes();
    with_test(&world, "", "mkdir -p build; touch build/old");
    world.sk("check").passes();
    world.shell("rm -rf ../gone .git; git init -q");
    with_test(&world, "", "test ! -e build/old");
    world.sk("check").passes();
    assert_eq!(found_in_state(&world, "plan.txt").len(), 1);
}

#[test]
fn checks_side_by_side_wait_for_nothing_and_leave_a_bounded_pool() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    world.config(&format!(
        "commands.test = {{ run = 'bash -c \"cat < /dev/tcp/127.0.0.1/{port}\"', host_ports = [{port}] }}"
    ));
    let running: Vec<_> = (0..6).map(|_| world.start(&["check"])).collect();
    let held: Vec<_> = (0..6).map(|_| listener.accept().unwrap()).collect();
    assert_eq!(found_in_state(&world, "plan.txt").len(), 6);
    drop(held);
    for check in running {
        check.finish().passes();
    }
    assert_eq!(found_in_state(&world, "plan.txt").len(), 4);
}

#[test]
fn a_large_worktree_is_gone_at_once_and_deleted_afterwards() {
    let world = World::project("");
    let worktree = world.with_open_pull();
    world.shell(&format!(
        "mkdir {worktree}/node_modules; cd {worktree}/node_modules; seq 1000 | xargs touch; chmod 500 ."
    ));
    world.sk("abort fn-1").passes();
    assert!(!world.exists(&worktree));
    let trash = world.path("../home/.local/state/stagekeep/trash");
    wait_until("the trash is empty", || fs::read_dir(&trash).unwrap().next().is_none());
}

#[test]
fn the_next_specs_worktree_is_made_from_a_finished_ones_files_and_has_nothing_else_of_it() {
    let inode =
        |world: &World, worktree: &str| world.shell(&format!("stat -c '%i %y' {worktree}/private/plan.txt"));
    for (mess, is_reused) in [
        (
            "echo x > README.md; mkdir -p build empty node_modules/x; touch build/y new .flow/z; rm -r src",
            true,
        ),
        ("echo '* text eol=crlf' > .gitattributes", false),
        ("git update-index --skip-worktree README.md; echo HELLO > README.md", false),
    ] {
        let world = World::project("");
        let first = world.with_open_pull();
        let before = inode(&world, &first);
        world.shell(&format!("cd {first}; {mess}"));
        world.sk("abort fn-1").passes();
        world.ready_spec("Wave").sk("flow --auto fn-2").passes().says("open PR");
        let second = world.worktree();
        assert_eq!(inode(&world, &second) == before, is_reused, "{mess}");
        world.shell(&format!(
            "git worktree add -q --detach ../fresh fn-2-wave; diff -r -x .git ../fresh {second}"
        ));
        assert_eq!(world.git(&["diff", "--name-only", "main", "fn-2-wave", "--", ":!.flow"]), "greeting");
    }
}

#[test]
fn a_sparse_clones_copy_has_its_cone_and_downloads_nothing() {
    let world = World::new();
    with_test(
        &world,
        "",
        "test ! -e private; test -f src/main.rs; test \"$(git status --porcelain)\" = 'A  src/new.rs'",
    );
    world.commit("Config").git(&["config", "uploadpack.allowFilter", "true"]);
    for (clone, index) in [("full", "--no-sparse-index"), ("sparse", "--sparse-index")] {
        world.shell(&format!(
            "git clone -q --sparse --filter=blob:none file://$PWD ../{clone}; cd ../{clone}
git sparse-checkout set {index} src .flow; touch src/new.rs; git add src"
        ));
        world.sk(&format!("-C ../{clone} trust --yes")).passes();
        world.sk(&format!("-C ../{clone} check --staged")).passes();
        world.sk(&format!("-C ../{clone} check")).passes();
        assert_eq!(
            world.shell(&format!("git -C ../{clone} rev-list --objects --missing=print HEAD | grep -c '^?'")),
            "1"
        );
    }
}
