//! A stage holds what it requests and is granted, and nothing else.

use crate::support::*;

const ALL: &str = "--read ** --write **";

#[test]
fn a_swallowed_denial_names_the_stage_the_path_and_the_grant() {
    let world = World::new();
    world.config("[stages.notice]\nsource = PLAIN\nread = ['**']\nwrite = ['NOTICE']");
    let ran = world.stopped("notice", "", &["write|NOTICE|ok", "write|src/main.rs|gone", "exit|0"]);
    assert_eq!(
        ran.stderr,
        "error: stage `notice` may not write `src/main.rs`\n  granted: write = [\"NOTICE\"]\n  nothing was changed\n\
         hint: to allow it, add \"src/main.rs\" to `write` under [stages.notice] in .flow/stagekeep.toml, then run `stagekeep trust`\n"
    );

    world.config("[stages.notice]\nsource = PLAIN\nread = ['**']\nwrite = ['NOTICE', 'src/main.rs']");
    world.run("notice", "", &["write|NOTICE|ok", "write|src/main.rs|gone"]).passes();
    assert_eq!((world.read("NOTICE"), world.read("src/main.rs")), ("ok".into(), "gone".into()));
}

#[test]
fn a_file_has_only_what_the_flags_give() {
    let world = World::new();
    for (guest, operation) in
        [(plain(), "read|README.md"), (probe(), "repo-read|README.md"), (plain(), "stat|README.md")]
    {
        world
            .stopped(&guest, "", &[operation])
            .says("may not read `README.md`")
            .says("`--read README.md`")
            .never_says("hello");
        world.run(&guest, "--read README.md", &[operation]).passes().says(" ok ");
    }
    world.stopped(&plain(), "", &["ls|."]).says("--read '**'");
    world.run(&plain(), "--read **", &["ls|."]).passes().says("README.md");
}

#[test]
fn no_open_flag_writes_under_a_read_grant() {
    let world = World::new();
    // In WASI's open flags, 1 is create, 4 exclusive and 8 truncate.
    for operation in [
        "open|README.md|",
        "open|README.md|truncate",
        "open|README.md|append",
        "open|new|create",
        "open|new|exclusive",
        "raw-open|README.md|8",
        "raw-open|README.md|9",
        "raw-open|new|1",
        "rm|README.md",
        "mkdir|new",
    ] {
        world.stopped(&plain(), "--read **", &[operation]).says("may not write");
    }
    world
        .unchanged_by(|| world.run(&plain(), ALL, &["raw-open|README.md|0"]))
        .passes()
        .says("bad-descriptor");

    world
        .run(&plain(), ALL, &["open|README.md|append", "raw-open|src/main.rs|8", "open|new|exclusive"])
        .passes();
    assert_eq!(
        [world.read("README.md"), world.read("src/main.rs"), world.read("new")],
        ["hello\n+", "", "+"]
    );
}

#[test]
fn both_ends_of_a_move_or_copy_are_checked() {
    let world = World::new();
    let flags = "--read src/ --read README.md --write src/ --write private/";
    for (operation, denied) in [
        ("rename|src/main.rs|main.rs", "write `main.rs`"),
        ("rename|README.md|src/README.md", "write `README.md`"),
        ("rename|private/plan.txt|src/plan.txt", "read `private/plan.txt`"),
        ("repo-rename|src/main.rs|main.rs", "write `main.rs`"),
        ("repo-rename|private|src/private", "read `private/`"),
        ("copy|private/plan.txt|src/plan.txt", "read `private/plan.txt`"),
        ("copy|README.md|copy.md", "write `copy.md`"),
    ] {
        world.stopped(&probe(), flags, &[operation]).says(denied).never_says("MOONSHOT");
    }
    world.run(&probe(), flags, &["copy|README.md|src/a", "repo-rename|src/main.rs|src/bin/b.rs"]).passes();
    assert_eq!([world.read("src/a"), world.read("src/bin/b.rs")], ["hello\n", "fn main() {}\n"]);
    assert!(!world.exists("src/main.rs"));
}

#[test]
fn every_child_of_a_moved_folder_is_checked() {
    let world = World::new();
    world
        .write("src/deep/keep.rs", "keep")
        .write("ci/workflows/run.yml", "x")
        .write("conf/a", "a")
        .write("conf/.env", "K=1");
    world
        .stopped(&plain(), &format!("{ALL} --write !src/deep/keep.rs"), &["rename|src|lib"])
        .says("write `src/deep/keep.rs`");
    world
        .stopped(&plain(), &format!("{ALL} --write !lib/deep"), &["rename|src|lib"])
        .says("write `lib/deep/keep.rs`");
    world.stopped(&plain(), ALL, &["rename|conf|open"]).says("read `conf/.env`");
    world.stopped(&plain(), ALL, &["rename|ci|.github"]).says("write `.github/workflows/run.yml`");

    world.run(&plain(), ALL, &["rename|src|lib"]).passes();
    assert_eq!(world.read("lib/deep/keep.rs"), "keep");
    assert!(!world.exists("src"));
}

#[test]
fn write_does_not_imply_read() {
    let world = World::new();
    let flags = "--write private/";
    for operation in
        ["read|private/plan.txt", "repo-stat|private/plan.txt", "ls|private", "open|private/plan.txt|create"]
    {
        world.stopped(&probe(), flags, &[operation]).says("may not read").never_says("MOONSHOT");
    }

    // Appending needs no sight of what is there, and a stage may read back its own bytes.
    let ran = world.run(
        &probe(),
        flags,
        &["open|private/plan.txt|create,append", "read|private/plan.txt", "write|private/new|n"],
    );
    ran.passes().says("read ok +\n");
    assert_eq!([world.read("private/plan.txt"), world.read("private/new")], ["MOONSHOT\n+", "n"]);
}

#[test]
fn a_guest_cannot_tell_a_hidden_file_from_none() {
    let world = World::new();
    let heard = |path: &str| {
        let script = ["read", "stat", "repo-read", "repo-stat", "rm", "ls"]
            .map(|operation| format!("{operation}|{path}"));
        let ran = world.run(
            &probe(),
            "--json --read src/ --write private/",
            &script.each_ref().map(String::as_str),
        );
        ran.json()["steps"][0]["output"].to_string().replace(path, "PATH")
    };
    assert_eq!(heard("private/plan.txt"), heard("private/none.txt"));
}

#[test]
fn what_may_not_be_read_is_not_listed_searched_or_in_history() {
    let world = World::new();
    world.write("private/plan.txt", "MOONSHOT two\n").commit("Only private");
    world.write("private/plan.txt", "MOONSHOT three\n").write("src/main.rs", "// two\n");
    let script = ["ls|.", "list|**", "search|.", "changes", "diff", "history", "input"];
    let ran = world.unchanged_by(|| world.run(&probe(), "--read ** --read !private", &script));
    ran.passes().says("+// two").says("Start").never_says("private").never_says("MOONSHOT");

    let ran = world.run(&probe(), "--read **", &script).passes().says("Only private").says("+MOONSHOT three");
    for operation in ["ls", "list", "search", "changes", "history", "input"] {
        let line =
            ran.stdout.lines().find(|line| line.starts_with(&format!("probe | {operation} ok"))).unwrap();
        assert!(line.contains("private/plan.txt"), "{line}");
    }
}

#[test]
fn a_broad_glob_covers_no_secret_and_nothing_that_runs_later() {
    let world = World::new();
    for secret in [".env", "app/.ENV.local", "certs/server.pem", "deploy/id_rsa"] {
        world.write(secret, "HUSH");
        world
            .stopped(&plain(), "--read ** --read */*", &[&format!("read|{secret}"), "ls|."])
            .says("has to name it")
            .never_says("HUSH");
        world.run(&plain(), &format!("--read {secret}"), &[&format!("read|{secret}")]).passes().says("HUSH");
    }
    world.run(&plain(), "--read @secrets", &["ls|."]).passes().says("certs/server.pem").never_says("README");

    for place in [
        ".github/workflows/ci.yml",
        ".GitAttributes",
        "a/.gitignore",
        ".gitmodules",
        ".husky/pre-commit",
        ".vscode/tasks.json",
        ".envrc",
    ] {
        let write = format!("repo-write|{place}|#");
        world.stopped(&probe(), &format!("{ALL} --write .github/**"), &[&write]).says("has to name it");
        world.run(&probe(), &format!("--write {place}"), &[&write]).passes();
        assert_eq!(world.read(place), "#");
    }
}

#[test]
fn only_the_host_writes_dot_flow() {
    let world = World::new();
    for path in [".flow/stagekeep.toml", ".FLOW/specs/a.md", ".flow"] {
        world
            .stopped(&probe(), &format!("--write {path}"), &[&format!("repo-write|{path}|x")])
            .says("only stagekeep itself");
    }
    world.run(&probe(), ALL, &["repo-write|docs/.flow|x"]).passes();
}

#[test]
fn ignored_files_are_absent_and_written_only_by_name() {
    let world = World::new();
    world.write("build/tool.sh", "old");
    world
        .run(&plain(), ALL, &["ls|.", "read|build/tool.sh"])
        .passes()
        .says("read failed")
        .never_says("tool.sh");
    for path in ["build/tool.sh", "build/new.sh"] {
        world.stopped(&probe(), ALL, &[&format!("repo-write|{path}|new")]).says("git ignores it");
    }
    world.run(&probe(), "--write build/ --dry-run", &["repo-write|build/tool.sh|new"]).passes().says("-old");
    world.run(&probe(), "--write build/", &["repo-write|build/tool.sh|new"]).passes();
    assert_eq!(world.read("build/tool.sh"), "new");
}

#[test]
fn modes_are_kept_and_the_executable_bit_has_its_own_grant() {
    let world = World::new();
    world.script("run.sh", "true").write("own.txt", "").chmod("own.txt", 0o600);
    for script in [
        &["chmod|README.md|true"][..],
        &["chmod|run.sh|false"],
        &["rename|run.sh|new.sh", "write|new.sh|evil"],
    ] {
        world.stopped(&probe(), ALL, script).says("executable bit").says("--executable");
    }
    world
        .run(&probe(), ALL, &["write|own.txt|a", "write|tmp|b", "rename|tmp|run.sh", "write|fresh|c"])
        .passes();
    assert_eq!([world.mode("own.txt"), world.mode("run.sh"), world.mode("fresh") & 0o111], [0o600, 0o755, 0]);

    world
        .run(
            &probe(),
            &format!("{ALL} --executable own.txt"),
            &["chmod|own.txt|true", "rename|run.sh|moved.sh"],
        )
        .passes();
    assert_eq!([world.mode("own.txt"), world.mode("moved.sh")], [0o700, 0o755]);
}

#[test]
fn a_grant_gives_nothing_that_the_manifest_does_not_request() {
    let world = World::new();
    world.write("../modest.wasm", with_manifest("[requests]\nread = ['src/**']\nwrite = ['NOTICE']"));
    world
        .stopped("../modest.wasm", ALL, &["read|README.md"])
        .says("its manifest requests: read = [\"src/**\"]");
    world.stopped("../modest.wasm", "", &["write|NOTICE|x"]).says("--write NOTICE").says("was granted none");
    world
        .run("../modest.wasm", ALL, &["may-write|a", "may-write|NOTICE", "write|NOTICE|x"])
        .passes()
        .says("false\nmodest | may-write ok true");
}

#[test]
fn a_per_file_stage_sees_only_its_files() {
    let world = World::new();
    world.write("../each.wasm", with_manifest("per-file = true\n[requests]\nread = ['**']\nwrite = ['**']"));
    world.stopped("../each.wasm", ALL, &["write|new|x"]).says("only the files that it was given");
    world.stopped("../each.wasm", ALL, &["history"]).says("sees no history");
    world.stopped("../each.wasm", "", &[]).says("may not read");
    world.run("../each.wasm", ALL, &["write|README.md|x"]).passes();
    assert_eq!(world.read("README.md"), "x");
}

#[test]
fn nothing_is_inherited_and_there_are_no_sockets() {
    let mut world = World::new();
    world.env.insert("DECOY_TOKEN".into(), "decoy".into());
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let connect = format!("connect|{}", server.local_addr().unwrap());
    let ran =
        world.unchanged_by(|| world.run(&plain(), ALL, &["surroundings", &connect, "listen|127.0.0.1:0"]));
    ran.says("env=[] stdin=\"\"").says("connect failed").says("listen failed");
    assert!(server.accept().is_err());
    std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();

    let typed = world.on_terminal(&format!("echo typed | sk run {} -- surroundings", plain()), "");
    assert!(typed.contains("stdin=\"\""), "{typed}");
}

#[test]
fn an_earlier_stage_leaves_no_memory_behind() {
    let world = World::new();
    world.config("[stages.a]\nsource = PROBE\nargs = ['calls', 'calls']\n[routes.check]\nsteps = [{ stage = 'a', for_each = [1, 2] }]");
    let json = world.sk("check --json").took("a:pass a:pass").json();
    assert_eq!(json["steps"][1]["output"], serde_json::json!(["calls ok 1", "calls ok 2"]));
}

#[test]
fn a_file_out_of_sight_is_never_lost_by_accident() {
    let world = World::new();
    world.write("build/log", "kept").write("build/big", vec![0; 2 << 20]);
    let flags = "--read ** --write build/";
    world.stopped(&plain(), flags, &["open|build/log|exclusive"]).says("an ignored file is there");
    world
        .stopped(&plain(), &format!("{flags} --limit written=1MiB"), &["write|build/big|x"])
        .says("`written` limit");
    for script in [&["open|README.md|create,append", "rename|README.md|b"][..], &["mkdir|README.md"]] {
        world.stopped(&plain(), "--write **", script).says("may not read `README.md`");
    }
    world.run(&plain(), flags, &["open|build/log|create,append"]).passes();
    assert_eq!(world.read("build/log"), "kept+");

    world.write(".gitignore", "*\n!*/\n!*.rs\n");
    world.stopped(&probe(), "--write src", &["repo-write|src/node_modules/x.js|"]).says("git ignores it");
    world.run(&probe(), "--write src", &["repo-write|src/deep/x.rs|"]).passes();
}

#[test]
fn an_excluded_file_is_refused_as_that() {
    World::new()
        .stopped(&plain(), "--read ** --read !private", &["read|private/plan.txt"])
        .says("remove the `!` glob");
}
