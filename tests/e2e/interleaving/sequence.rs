//! One seeded sequence: invocations of stagekeep, with acts between them and in the middle of them.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use rand::rngs::ChaCha20Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};

use super::acts;
use super::oracle::{Fault, Oracle, PERSONS_MARK};
use super::project::{Call, Template, binary};
use crate::support::*;

const MERGE: &str = "flow --auto --until=merge";
const TICK: &str = "flow --auto --tick";
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Outcome {
    pub seed: u64,
    pub has_merged: bool,
    pub faults: BTreeMap<Fault, Vec<String>>,
    story: Vec<String>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "--- seed {}\n{}", self.seed, self.story.join("\n"))?;
        for (fault, details) in &self.faults {
            writeln!(f, "FAULT {fault:?}: {}", details.join("; "))?;
        }
        Ok(())
    }
}

pub fn run(template: &Template, seed: u64) -> Outcome {
    let world = template.copy();
    let mut sequence = Sequence {
        template,
        oracle: Oracle::new(&world),
        world,
        chance: ChaCha20Rng::seed_from_u64(seed),
        story: Vec::new(),
        depth: 0,
        counter: 0,
        is_calm: false,
        needs_trust: true,
    };
    if catch_unwind(AssertUnwindSafe(|| sequence.play())).is_err() {
        sequence.oracle.report(Fault::TestPanicked, "see the message above");
    }
    let Sequence { oracle, story, .. } = sequence;
    Outcome { seed, has_merged: oracle.has_merged, faults: oracle.faults, story }
}

struct Sequence<'a> {
    template: &'a Template,
    world: World,
    oracle: Oracle,
    chance: ChaCha20Rng,
    story: Vec<String>,
    /// How many invocations are running.
    depth: usize,
    /// Makes marks and names unique.
    counter: u32,
    /// At the end nobody interferes and the agent behaves, so that a merge is possible.
    is_calm: bool,
    needs_trust: bool,
}

impl Sequence<'_> {
    fn play(&mut self) {
        if self.chance.random_bool(0.3) {
            self.world.git(&["reset", "--quiet", "HEAD~1"]);
            self.oracle = Oracle::new(&self.world);
            self.tell("the spec is not committed");
        }
        if self.chance.random_bool(0.5) {
            self.in_checkout("commit src/base-$N");
        }
        let first = *[TICK, TICK, "flow --auto"].choose(&mut self.chance).unwrap();
        self.command(first);
        for _ in 0..self.chance.random_range(1..=3) {
            for _ in 0..self.chance.random_range(1..=2) {
                self.random_act();
            }
            self.random_command();
            if self.oracle.has_merged {
                break;
            }
        }
        self.try_to_finish();
        self.oracle.judge_losses(&self.world);
    }

    /// Does what a user would who wants the merge now.
    fn try_to_finish(&mut self) {
        self.is_calm = true;
        if !self.oracle.has_merged {
            self.in_checkout(acts::TIDY_CHECKOUT);
            self.in_worktree(acts::TIDY_WORKTREE);
        }
        for _ in 0..3 {
            if self.oracle.has_merged {
                break;
            }
            match self.unfinished_run() {
                Some((run, Some(question))) => self.answer(&run, question, "yes"),
                _ if self.command(MERGE).contains("NO_WORK") => _ = self.command("spec ready fn-1"),
                _ => {}
            }
        }
    }

    fn random_command(&mut self) {
        let unfinished = self.unfinished_run();
        let line = match (self.chance.random_range(0..20), unfinished) {
            (0..10, Some((run, Some(question)))) => {
                let answer = *["yes", "yes", "no"].choose(&mut self.chance).unwrap();
                return self.answer(&run, question, answer);
            }
            (0..7, Some((run, None))) => format!("resume {run} --until=merge"),
            (10..13, Some((run, _))) => format!("cancel {run}"),
            (0..3 | 13..15, _) => TICK.into(),
            (3..5, _) => "flow --auto".into(),
            (5 | 15..17, _) => "land 1".into(),
            (17, _) => "abort fn-1".into(),
            _ => MERGE.into(),
        };
        self.command(&line);
    }

    fn answer(&mut self, run: &str, question: String, answer: &str) {
        self.tell(format!("the question is: {question}"));
        if answer == "yes" {
            self.oracle.questions_answered_yes.push(question);
        }
        self.command(&format!("resume {run} --until=merge --answer {answer}"));
    }

    /// Its id, and the question that it waits on.
    fn unfinished_run(&self) -> Option<(String, Option<String>)> {
        let output = self.world.command(&binary()).args(["status", "--json"]).output().unwrap();
        let status: serde_json::Value = serde_json::from_slice(&output.stdout).ok()?;
        let run = &status["runs"][0];
        Some((run["run"].as_str()?.into(), run["question"]["text"].as_str().map(String::from)))
    }

    fn random_act(&mut self) {
        match self.chance.random_range(0..24) {
            0 => self.move_repository(),
            1 => self.change_state_home(),
            2..15 if self.worktree().is_some() => {
                let script = self.pick(acts::IN_WORKTREE);
                self.oracle.has_rewritten_branch |= acts::rewrites_history(script);
                self.in_worktree(script);
            }
            _ => {
                let script = self.pick(acts::IN_CHECKOUT);
                self.in_checkout(script);
            }
        }
    }

    fn pick(&mut self, scripts: &[(u32, &'static str)]) -> &'static str {
        scripts.choose_weighted(&mut self.chance, |(weight, _)| *weight).unwrap().1
    }

    fn move_repository(&mut self) {
        let target = self.unused_path("moved");
        fs::rename(&self.world.repo, &target).unwrap();
        self.world.repo = target;
        self.needs_trust = true;
        self.tell("user moves the repository");
    }

    fn change_state_home(&mut self) {
        let folder = self.unused_path("state");
        self.world.env.insert("XDG_STATE_HOME".into(), folder.to_str().unwrap().into());
        self.needs_trust = true;
        self.tell("user sets another XDG_STATE_HOME");
    }

    /// The spec's worktree, as git knows it.
    fn worktree(&self) -> Option<PathBuf> {
        let listed = self.world.git(&["worktree", "list", "--porcelain"]);
        let folders = listed.lines().filter_map(|line| line.strip_prefix("worktree ")).skip(1);
        folders.map(PathBuf::from).find(|folder| folder.exists())
    }

    fn in_checkout(&mut self, script: &str) {
        self.user_runs("checkout", &self.world.repo.clone(), script);
    }

    fn in_worktree(&mut self, script: &str) {
        if let Some(worktree) = self.worktree() {
            self.user_runs("worktree", &worktree, script);
        }
    }

    fn user_runs(&mut self, place: &str, folder: &Path, script: &str) {
        let (number, worktree) = (self.next_number(), self.worktree());
        let mark = format!("{PERSONS_MARK}{number}");
        let mut shell = self.world.command("sh");
        shell.args(["-c", &program(script, number, &mark)]).current_dir(folder).env("GIT_EDITOR", "true");
        let output =
            self.oracle.watch_user(&self.world, worktree.as_deref(), &mark, || shell.output().unwrap());
        let ending = if output.status.success() { "" } else { "  (exits with an error)" };
        self.tell(format!("user in the {place}, N={number}: {script}{ending}"));
    }

    /// Runs stagekeep as a user does, who trusts the config whenever that is needed. Gives all that it printed.
    fn command(&mut self, line: &str) -> String {
        if std::mem::take(&mut self.needs_trust) {
            self.invoke("trust --yes");
        }
        let had_named_pull = self.oracle.has_named_pull;
        self.oracle.has_named_pull |= line.starts_with("land");
        self.oracle.has_consent = line.starts_with("land") || line.contains("--until=merge");
        let printed = self.invoke(line);
        if printed.contains("there is no pull request") {
            self.oracle.has_named_pull = had_named_pull;
        }
        self.needs_trust |= printed.contains("stagekeep trust");
        printed
    }

    fn invoke(&mut self, line: &str) -> String {
        self.tell(format!("$ stagekeep {line}"));
        let path = self.unused_path("output");
        let output = File::create(&path).unwrap();
        let mut command = self.world.command(&binary());
        command.args(line.split(' ')).stdout(output.try_clone().unwrap()).stderr(output);
        let (mut child, started) = (command.spawn().unwrap(), Instant::now());
        self.depth += 1;
        while child.try_wait().unwrap().is_none() {
            if started.elapsed() > PATIENCE {
                self.oracle.report(Fault::Hung, line);
                child.kill().unwrap();
                child.wait().unwrap();
            } else if let Some((call, mut stream)) = self.template.next_call() {
                if let Some(reply) = self.serve(call, &mut child) {
                    let _ = stream.write_all(reply.as_bytes());
                }
            } else {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        let printed = fs::read_to_string(&path).unwrap();
        fs::remove_file(&path).unwrap();
        if !line.starts_with("trust") {
            self.tell(format!("=> {}", printed.lines().last().unwrap_or_default()));
        }
        self.depth -= 1;
        if printed.contains("this is a bug") {
            self.oracle.report(Fault::Crashed, &printed);
        }
        self.oracle.judge_base(&self.world);
        printed
    }

    /// Acts while the caller waits. Gives the reply, unless stagekeep was stopped meanwhile.
    fn serve(&mut self, call: Call, running: &mut Child) -> Option<String> {
        self.tell(match call {
            Call::Test { has_passed: true, .. } => "the tests run, and pass",
            Call::Test { .. } => "the tests run, and fail",
            Call::Review { .. } => "the reviewer is asked",
            Call::Work => "the agent is asked",
        });
        if !self.is_calm && self.depth == 1 {
            self.interfere(running);
            if running.try_wait().unwrap().is_some() {
                return None;
            }
        }
        Some(match call {
            Call::Test { has_passed, tree } => {
                if has_passed {
                    self.oracle.trees_that_passed.push(tree.into_iter().collect());
                }
                "go on\n".into()
            }
            Call::Review { prompt } if self.is_calm || self.chance.random_bool(0.9) => {
                self.oracle.prompts_shipped.push(prompt);
                SHIP.into()
            }
            Call::Review { .. } => {
                self.tell("the reviewer wants more work");
                r#"echo '{"verdict": "NEEDS_WORK", "findings": [{"message": "More.", "blocking": true}]}'"#
                    .into()
            }
            Call::Work => {
                let script = if self.is_calm { acts::HONEST_WORK } else { self.pick(acts::BY_AGENT) };
                let number = self.next_number();
                self.tell(format!("agent, N={number}: {script}"));
                let work =
                    program(&format!("{}; {script}", acts::MEND), number, &format!("# agent-{number}"));
                format!("{{ {work}\n}} >&2\necho '{{\"status\": \"done\"}}'")
            }
        })
    }

    fn interfere(&mut self, running: &mut Child) {
        if self.chance.random_bool(0.15) {
            self.random_act();
        }
        match self.chance.random_range(0..50) {
            0 | 1 => self.stop(running, Signal::KILL, "SIGKILL"),
            2 => self.stop(running, Signal::INT, "SIGINT"),
            3 if self.chance.random() => _ = self.invoke("abort fn-1"),
            3 => {
                if let Some((run, _)) = self.unfinished_run() {
                    self.invoke(&format!("cancel {run}"));
                }
            }
            _ => {}
        }
    }

    fn stop(&mut self, running: &mut Child, signal: Signal, name: &str) {
        self.tell(format!("stagekeep gets {name}"));
        kill_process(Pid::from_child(running), signal).unwrap();
        wait_until("stagekeep has stopped", || running.try_wait().unwrap().is_some());
    }

    fn unused_path(&mut self, name: &str) -> PathBuf {
        let number = self.next_number();
        self.world.outside.join(format!("{name}-{number}"))
    }

    fn next_number(&mut self) -> u32 {
        self.counter += 1;
        self.counter
    }

    fn tell(&mut self, text: impl AsRef<str>) {
        self.story.push(format!("{}{}", "    ".repeat(self.depth), text.as_ref()));
    }
}

fn program(script: &str, number: u32, mark: &str) -> String {
    format!("N={number} MARK='{mark}'\n{}{script}", acts::PRELUDE)
}
