//! The project that every sequence starts from. Its agent and its test command call the test over loopback
//! and wait for its reply, so the test sees what they see, and can act while stagekeep waits for them.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};

use crate::support::*;

/// The project's tests: no source says BAD, and each file that `src/needs` lists is there.
const RULES: &str = r#"grep -rq BAD src && exit 1
test -e src/needs || exit 0
while read -r file _; do test -e "$file" || exit 1; done < src/needs
"#;

/// Reports its verdict, and each line of the tree as `./PATH:LINE`.
const TEST: &str = r#"sh rules.sh; status=$?
exec 3<>/dev/tcp/127.0.0.1/PORT
{ echo "test $status"; grep -r --exclude=.git --exclude-dir=.git --exclude-dir=.flow --exclude-dir=local '' .; echo END; } >&3
read -r _ <&3
exit $status
"#;

/// Reports its request, and runs the reply.
const AGENT: &str = r#"#!/usr/bin/env bash
exec 3<>/dev/tcp/127.0.0.1/PORT
{ echo agent; cat; echo END; } >&3
eval "$(cat <&3)"
"#;

const CONFIG: &str = "[commands]\ntest = { run = 'bash test.sh', host_ports = [PORT] }\n\
    [agent]\nbackend = 'command'\ncommand = ['../agent']\n";

pub fn binary() -> String {
    std::env::var("STAGEKEEP_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_stagekeep").into())
}

/// Serves one sequence at a time.
pub struct Template {
    world: World,
    listener: TcpListener,
}

pub enum Call {
    Test { has_passed: bool, tree: Vec<String> },
    Review { prompt: String },
    Work,
}

impl Template {
    /// Has two commits, of which the second adds a ready spec.
    pub fn new() -> Self {
        let (world, listener) = (World::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
        listener.set_nonblocking(true).unwrap();
        let with_port = |text: &str| text.replace("PORT", &listener.local_addr().unwrap().port().to_string());
        for name in ["src/shared", "src/lib", "src/old", "AGENTS.md"] {
            world.write(name, format!("# The first line of {name}\n"));
        }
        world.write(".gitignore", "/local/\n").write("rules.sh", RULES).write("test.sh", with_port(TEST));
        world.write("../agent", with_port(AGENT)).chmod("../agent", 0o755);
        world.write("../body.md", "## Acceptance Criteria\n- **R1:** It greets.\n");
        world.untrusted_config(&with_port(CONFIG)).commit("Start");
        for line in ["spec new Greet --body-file=../body.md", "spec ready fn-1"] {
            let output = world.command(&binary()).args(line.split(' ')).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        world.git(&["add", ".flow/meta.json"]);
        world.git(&["commit", "--quiet", "--amend", "--no-edit"]);
        world.commit("Spec");
        Self { world, listener }
    }

    pub fn copy(&self) -> World {
        let world = World::empty();
        let sources = [self.world.path("../agent"), self.world.repo.clone()];
        assert!(world.command("cp").arg("-Rp").args(sources).arg(&world.outside).status().unwrap().success());
        world
    }

    /// A call that is waiting for its reply, if there is one.
    pub fn next_call(&self) -> Option<(Call, TcpStream)> {
        let (stream, _) = self.listener.accept().ok()?;
        stream.set_nonblocking(false).unwrap();
        let mut lines = Vec::new();
        let mut reader = BufReader::new(&stream).lines();
        // A caller that was killed never gets to the end.
        while lines.last().is_none_or(|line| line != "END") {
            lines.push(reader.next()?.ok()?);
        }
        let call = match &lines[..] {
            [first, request, _] if first == "agent" => {
                let request: serde_json::Value = serde_json::from_str(request).unwrap();
                match request["stage"].as_str().unwrap() {
                    "review" => Call::Review { prompt: request["prompt"].as_str().unwrap().into() },
                    _ => Call::Work,
                }
            }
            [first, tree @ .., _] => Call::Test {
                has_passed: first == "test 0",
                tree: tree.iter().map(|line| line.trim_start_matches("./").into()).collect(),
            },
            _ => panic!("cannot read the call {lines:?}"),
        };
        Some((call, stream))
    }
}
