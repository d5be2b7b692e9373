//! Kills at random moments, and many commands at once. Nothing may be lost, half applied or done twice.

use std::time::{Duration, Instant};

use rand::RngExt;
use rand::rngs::ChaCha20Rng;
use rustix::process::Signal;

use crate::support::*;

struct Killer {
    chance: ChaCha20Rng,
    left: u64,
    /// How long the command takes when it is left alone.
    span: Option<Duration>,
}

impl Killer {
    fn new() -> Self {
        Self { chance: chance(), left: rounds(6), span: None }
    }

    /// Runs `line` until a run of it is not cut short. `after_kill` looks at what each kill left.
    fn harass(&mut self, world: &World, line: &str, after_kill: impl Fn()) -> Ran {
        loop {
            let (started, running) = (Instant::now(), world.start(&line.split(' ').collect::<Vec<_>>()));
            if let Some(span) = self.span.filter(|_| self.left > 0) {
                std::thread::sleep(span.mul_f64(self.chance.random_range(0.0..0.8)));
                running.signal(Signal::KILL);
            }
            let ran = running.finish();
            self.span = self.span.or(Some(started.elapsed()));
            if ran.code.is_some() {
                return ran;
            }
            self.left -= 1;
            after_kill();
        }
    }
}

#[track_caller]
fn assert_tidy(world: &World) {
    world.git(&["fsck", "--no-dangling"]);
    assert_eq!(world.sk("status --json").passes().json()["runs"], serde_json::json!([]));
    assert_eq!(world.git(&["diff", "HEAD", "--stat"]), "");
}

#[test]
fn a_build_that_is_killed_again_and_again_merges_each_task_once() {
    let mut killer = Killer::new();
    while killer.left > 0 {
        let world = World::project("");
        world.sk("task new fn-1 One").passes();
        world.sk("task new fn-1 Two").passes();
        killer.harass(&world, "flow --auto --until=merge", || _ = world.sk("status").passes()).passes();
        assert_eq!(world.read("greeting").lines().count(), 2);
        let log = world.git(&["log", "--format=%s"]);
        assert_eq!(
            ["One", "Two", "Close fn-1-greet"]
                .map(|subject| log.lines().filter(|line| *line == subject).count()),
            [1; 3],
            "{log}"
        );
        assert_eq!(world.sk("spec list --json").json()["specs"][0]["status"], "done");
        world.sk("pr 2").exits(2);
        assert_tidy(&world);
    }
}

#[test]
fn a_fix_that_is_killed_reaches_every_file_or_none() {
    let (mut killer, world) = (Killer::new(), World::new());
    let paths: Vec<_> = (0..100).map(|number| format!("d{}/{number}.txt", number % 7)).collect();
    let fixed = || paths.iter().filter(|path| world.read(path) == "a\n").count();
    world.sk("check --only whitespace").passes();
    while killer.left > 0 {
        paths.iter().for_each(|path| _ = world.write(path, "a  \n"));
        let after_kill = || {
            world.sk("check README.md").passes();
            assert!([0, paths.len()].contains(&fixed()) && world.status().lines().count() == paths.len());
        };
        killer.harass(&world, "check --fix --only whitespace", after_kill).passes();
        assert_eq!(fixed(), paths.len());
    }
}

#[test]
fn a_release_that_is_killed_ends_with_one_merge_and_one_tag() {
    let mut killer = Killer::new();
    while killer.left > 0 {
        let world = World::gated("");
        world.commit_release(&world.approved("news"), "1.1.0").pass("verify", "news");
        let answer = world.sk("release news").exits(3).next();
        killer.harass(&world, &answer, || _ = world.sk("status").passes()).passes().says("tag=v1.1.0");
        assert_eq!(
            [world.git(&["tag"]), world.git(&["describe"]), world.read("VERSION")],
            ["v1.0.0\nv1.1.0", "v1.1.0", "1.1.0"]
        );
        world.sk("pr 2").exits(2);
        assert_tidy(&world);
    }
}

#[test]
fn twenty_commands_at_once_each_get_a_sound_answer() {
    for _ in 0..rounds(1) {
        let world = World::project("");
        let own_file = r#"echo x > "made-$(basename "$(dirname "$PWD")")"; echo '{"status": "done"}'"#;
        world.ready_spec("Two").ready_spec("Three").agent(own_file, SHIP, "");
        let kinds =
            ["flow --auto --until=merge", "spec new Same", "status", "check src", "flow --auto --explain"];
        let running: Vec<_> = kinds
            .iter()
            .cycle()
            .take(20)
            .map(|line| world.start(&line.split(' ').collect::<Vec<_>>()))
            .collect();
        let finished: Vec<_> = running.into_iter().map(|running| running.finish().passes()).collect();
        assert_eq!(finished.iter().filter(|ran| ran.last_line().contains("land: merged=")).count(), 3);
        assert_eq!(world.git(&["ls-files", "made-*"]).lines().count(), 3);
        let specs = world.sk("spec list --json").json()["specs"].as_array().unwrap().clone();
        let numbers: Vec<_> =
            specs.iter().map(|spec| spec["id"].as_str().unwrap().split('-').nth(1).unwrap()).collect();
        assert_eq!(numbers, ["1", "2", "3", "4", "5", "6", "7"]);
        assert_tidy(&world);
    }
}
