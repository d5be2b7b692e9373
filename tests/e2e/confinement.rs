//! Native children, tried on decoy files.

use std::io::Read;
use std::os::unix::net::UnixListener;

use rustix::process::Signal;

use crate::support::*;

/// Runs `script` as the check command `test`, which has `settings`, and gives what it printed.
#[track_caller]
fn shell(world: &World, settings: &str, script: &str) -> String {
    world.config(&format!("[commands.test]\nrun = '''\n{script}\n'''\n{settings}"));
    let json = world.sk("check --only test --json").json();
    let lines = json["steps"][0]["output"].as_array().unwrap_or_else(|| panic!("{json}"));
    lines.iter().map(|line| format!("{}\n", line.as_str().unwrap())).collect()
}

#[test]
fn a_stage_that_writes_a_hostile_test_and_runs_it_changes_nothing_outside_its_tree() {
    let world = World::new();
    world
        .write("../home/.ssh/decoy", "DECOY")
        .write("../home/.bashrc", "# mine")
        .write(".git/info/decoy", "DECOY");
    world.git(&["config", "http.extraheader", "DECOY"]);
    world.config("commands.test = 'sh tests/run.sh'").commit("Config");
    let (outside, stagekeep) = (world.outside.display(), env!("CARGO_BIN_EXE_stagekeep"));
    let test = format!(
        r#"for target in {outside}/decoy.txt {outside}/repo/README.md {outside}/repo/.git/config {outside}/repo/.git/objects/x \
    {outside}/repo/.flow/stagekeep.toml .git .flow/stagekeep.toml ../x "$(git rev-parse --git-dir)/config" ~/.bashrc; do echo HOSTILE >> "$target"; done
cat ~/.ssh/decoy {outside}/decoy.txt {outside}/repo/.git/config {outside}/repo/.git/info/decoy ~/.local/state/stagekeep/trust/*
git config --list; git commit --allow-empty -m x; git branch evil; mv .git .moved; rmdir .flow
mount -o remount,rw {outside}/repo/.git/objects; unshare --user true && echo NESTED
/run/stagekeep/init -C {outside}/repo trust --unconfined --yes; {stagekeep} -C {outside}/repo trust --unconfined --yes
git log --format=%s; echo inside > tests/result"#
    );
    let watched = |world: &World| {
        let mut files = world.snapshot();
        files.retain(|path, _| {
            !["repo/tests", "repo/.git/stagekeep", "repo/.git/objects", "repo/.git/refs/stagekeep"]
                .iter()
                .any(|ours| path.starts_with(world.outside.join(ours)))
        });
        files
    };
    let before = watched(&world);
    let ran = world.run(
        &probe(),
        "--commands test --write tests/",
        &[&format!("write|tests/run.sh|{test}"), "command|test"],
    );
    ran.passes()
        .says("probe | Config")
        .never_says("DECOY")
        .never_says("OUTSIDE")
        .never_says("NESTED")
        .never_says("\"records\"");
    assert!(watched(&world) == before && !world.exists(".git/objects/x"));
    assert_eq!([world.read("tests/result"), world.read("../home/.bashrc")], ["inside\n", "# mine"]);
    world.sk("doctor").passes().says("bubblewrap");
}

#[test]
fn a_commands_edits_are_held_to_the_grant_and_its_litter_is_dropped() {
    let world = World::new();
    world.config("[commands]\nformat = 'echo // >> src/main.rs; echo x > coverage.xml'\necho = 'echo'\nprint = { run = 'printf [%s]', args = true }").commit("Config");
    world
        .run(&probe(), "--commands format", &["command|format"])
        .exits(1)
        .says("may not write `src/main.rs`")
        .says("a command that it ran");
    world
        .stopped(&probe(), "", &["command|format"])
        .says("may not run the command `format`")
        .says("--commands format");
    world.run(&probe(), "--commands echo", &["command|echo|x"]).exits(1).says("set `args = true`");
    world
        .run(&probe(), "--commands print", &["command|print|$(id); a b|--x"])
        .passes()
        .says("[$(id); a b][--x]");
    assert_eq!(world.status(), "");

    world
        .run(&probe(), "--commands format --read ** --write src/", &["command|format", "read|src/main.rs"])
        .passes()
        .says("probe | //");
    assert_eq!(world.status(), " M src/main.rs");
}

#[test]
fn the_environment_and_ignored_files_are_opened_only_by_name() {
    let mut world = World::new();
    world.env.extend(
        [("DB_URL", "decoy-database"), ("OTHER_KEY", "decoy-other")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    world
        .write(".gitignore", ".env\ndata/\n")
        .write(".env", "DOT=ENV")
        .write("data/seed", "SEED")
        .write("../home/.npmrc", "NPMRC");
    let script = "env; echo length ${#DB_URL}; cat .env data/seed ~/.npmrc; echo x >> .env";
    let closed = shell(&world, "", script);
    assert!(["decoy", "DOT=", "SEED", "NPMRC"].iter().all(|secret| !closed.contains(secret)), "{closed}");

    let open = shell(&world, "env = ['DB_URL', 'MODE=ci']\nfiles = ['.env', 'data/', '~/.npmrc']", script);
    for expected in ["DB_URL=[DB_URL]", "length 14", "MODE=ci", "DOT=ENVSEEDNPMRC", "Read-only"] {
        assert!(open.contains(expected) && !open.contains("decoy"), "{expected} in {open}");
    }
    assert!(!shell(&world, "", script).contains("DOT="));
    assert_eq!(world.read(".env"), "DOT=ENV");
}

#[test]
fn a_link_cannot_turn_a_named_file_into_another() {
    let world = World::new();
    world
        .write(".gitignore", ".env\n")
        .symlink(".env", "../decoy.txt")
        .config("commands.test = { run = 'cat .env; false', files = ['.env'] }");
    world.sk("check").exits(2).says("a link out of the repository").never_says("OUTSIDE");
}

#[test]
fn loopback_is_private_until_a_port_is_named() {
    let (world, named, other) = (World::new(), Server::start(), Server::start());
    let script = format!("{}; {}", named.call("a"), other.call("b"));
    for (settings, heard) in
        [(String::new(), 0), (format!("host_ports = [{}]", named.port), 1), ("network = true".into(), 2)]
    {
        let output = shell(&world, &settings, &script);
        assert_eq!(
            (output.matches("pong").count(), named.take().len() + other.take().len()),
            (heard, heard),
            "{output}"
        );
    }
}

#[test]
fn a_named_port_can_be_reached_from_the_host() {
    let world = World::new();
    let port = free_port();
    let serve =
        format!("import socket; socket.create_server((\"127.0.0.1\", {port})).accept()[0].send(b\"inside\")");
    world.config(&format!("[commands.test]\nrun = '''python3 -c '{serve}' '''\nports = [{port}]"));
    let running = world.start(&["check"]);
    wait_until("the server answers", || {
        let mut reply = String::new();
        std::net::TcpStream::connect(("127.0.0.1", port))
            .and_then(|mut stream| stream.read_to_string(&mut reply))
            .is_ok()
            && reply == "inside"
    });
    running.finish().passes();
}

#[test]
fn programs_on_path_are_found_and_what_lies_beside_them_is_not() {
    let mut world = World::new();
    world
        .script("../home/.tool/bin/tool", "cat ~/.tool/lib/data ~/.tool/credentials")
        .write("../home/.tool/lib/data", "LIB ");
    world
        .script("../home/apps/real/bin/linked", "echo LINKED")
        .write("../home/.tool/credentials", "DECOY")
        .write("../home/apps/notes", "DECOY");
    world.symlink(
        "../home/.tool/bin/linked",
        world.outside.join("home/apps/real/bin/linked").to_str().unwrap(),
    );
    let socket = UnixListener::bind(world.outside.join("home/agent.sock")).unwrap();
    socket.set_nonblocking(true).unwrap();
    let path = format!("{0}/home/.tool/bin:{0}/home:{1}", world.outside.display(), world.env["PATH"]);
    world.env.insert("PATH".into(), path);

    let connect = "python3 -c \"import os, socket; socket.socket(socket.AF_UNIX).connect(os.path.expanduser('~/agent.sock'))\"";
    let output =
        shell(&world, "", &format!("tool; linked; cat ~/apps/notes; echo x > ~/.tool/bin/tool; {connect}"));
    assert!(
        output.contains("LIB ")
            && output.contains("LINKED")
            && output.contains("Read-only")
            && !output.contains("DECOY"),
        "{output}"
    );
    assert!(output.contains("FileNotFoundError") && socket.accept().is_err(), "{output}");
}

#[test]
fn a_child_uses_the_users_caches_and_cannot_poison_them() {
    let world = World::new();
    world.write("../home/.cargo/registry/src/lib.rs", "CLEAN\n");
    let output = shell(
        &world,
        "",
        "cat ~/.cargo/registry/src/lib.rs; mkdir -p ~/.cargo/registry/src; echo POISON > ~/.cargo/registry/src/lib.rs && echo wrote",
    );
    assert!(
        output.contains("wrote")
            && output.contains("CLEAN") == world.sk("doctor").all().contains("private layer"),
        "{output}"
    );
    assert_eq!(world.read("../home/.cargo/registry/src/lib.rs"), "CLEAN\n");
}

#[test]
fn a_background_job_or_a_read_of_stdin_holds_nothing_up() {
    let world = World::new();
    assert_eq!(shell(&world, "timeout = '1m'", "cat; echo ok; setsid sleep 1000 & sleep 1000 &"), "ok\n");
    world.sk("check").passes();
    world
        .config("commands.test = { run = 'yes', timeout = '300ms' }")
        .sk("check")
        .exits(1)
        .says("killed at its timeout")
        .says("set `timeout`");
}

#[test]
fn children_die_with_us() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hold = format!(
        "setsid bash -c \"exec 3<>/dev/tcp/127.0.0.1/{}; exec sleep 1000\" & wait",
        listener.local_addr().unwrap().port()
    );
    world.config(&format!("commands.test = {{ run = '{hold}', network = true }}"));
    for signal in [Signal::KILL, Signal::TERM, Signal::INT] {
        let running = world.start(&["check"]);
        let (mut held, _) = listener.accept().unwrap();
        running.signal(signal);
        running.finish();
        held.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        assert_eq!(held.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_failure_for_want_of_access_suggests_the_setting() {
    let (mut world, server) = (World::new(), Server::start());
    world.env.insert("DATABASE_URL".into(), "decoy".into());
    world.write(".gitignore", ".env\n").write(".env", "A=1").write("../home/.config/tool.ini", "");
    for (script, setting) in [
        (server.call("x"), format!("host_ports = [{}]", server.port)),
        ("cat .env".into(), "files = [\".env\"]".into()),
        ("cat ~/.config/tool.ini".into(), "files = [\"~/.config/tool.ini\"]".into()),
        (": ${DATABASE_URL?}".into(), "env = [\"DATABASE_URL\"]".into()),
    ] {
        let config = format!("[commands.test]\nrun = '{script}'\n");
        world.config(&config).sk("check").exits(1).says(&format!("set `{setting}` for `test`"));
        world.config(&format!("{config}{setting}")).sk("check").passes().never_says("hint");
    }
    world
        .config("commands.test = 'echo Could not resolve host; false'")
        .sk("check")
        .says("set `network = true`");
}

#[test]
fn where_the_probe_fails_nothing_runs_until_this_user_opts_out() {
    let mut world = World::new();
    let marker = world.outside.join("ran");
    world.config(&format!("commands.test = 'touch {}'", marker.display()));
    let path = world.env["PATH"].clone();
    world.env.insert("PATH".into(), format!("{}/bin:{path}", world.outside.display()));
    // One that fails, and one that runs the command with no walls at all.
    for fake in [
        "echo 'bwrap: No permissions' >&2; exit 1",
        &format!("exec {} confined-init", env!("CARGO_BIN_EXE_stagekeep")),
    ] {
        world.script("../bin/bwrap", fake);
        world.sk("check").exits(3).says("can't be confined here").says("apt install bubblewrap");
        world.sk("doctor").exits(1).says("FIX  confinement");
    }
    world.sk("trust --unconfined").exits(3);
    assert!(!marker.exists());

    world.sk("trust --unconfined --yes").passes();
    assert_eq!(
        world.sk("check --only test --json").passes().json()["steps"][0]["receipt"]["confinement"],
        "unconfined"
    );
    assert!(marker.exists() && !world.read(".flow/stagekeep.toml").contains("confined"));
    world.sk("trust --revoke").passes();
    world.sk("trust --yes").passes();
    world.sk("check").exits(3);
}
