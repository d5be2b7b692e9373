//! The sandbox as another tool would use it. The stage is the probe of `tests/guests`, as it was built for the current
//! contract. Each of its arguments is an operation, and it prints the result of each and ignores errors.

#[path = "../examples/fix.rs"]
#[expect(dead_code, reason = "its `main` is not called")]
mod example;

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use stagekeep_sandbox::contract::CommandOutput;
use stagekeep_sandbox::{
    AgentRight, CancelToken, Capabilities, DenyAll, Error, ErrorKind, ForgeVerb, Globs, Grant, Limit,
    LimitSettings, Live, LoadedStage, Name, Options, Refused, Report, RunOptions, Sandbox, Stage, Status,
    Transcript, Tree, View,
};
use stagekeep_tree::process::Child;
use tempfile::TempDir;

const PROBE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/frozen/contract-0.1.2.wasm");

/// A repository with two files and no commit.
fn checkout() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let init = Child::new("git").args(["init", "--quiet"]).env_remove("GIT_DIR").current_dir(folder.path());
    assert_eq!(init.output().unwrap().ending.code(), Some(0));
    fs::write(folder.path().join("README.md"), "old").unwrap();
    fs::write(folder.path().join("main.rs"), "code").unwrap();
    folder
}

fn read(checkout: &TempDir, path: &str) -> String {
    fs::read_to_string(checkout.path().join(path)).unwrap()
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}

fn probe(grant: Grant, script: &[&str]) -> Stage {
    Stage {
        name: Name::from_any("probe"),
        args: strings(script),
        ..Stage::open(Path::new(PROBE), grant).unwrap()
    }
}

/// Compiles the probe once for all tests.
fn load(stage: Stage) -> LoadedStage {
    static LOADED: LazyLock<LoadedStage> = LazyLock::new(|| {
        Sandbox::new(Options::default()).unwrap().load(probe(Grant::default(), &[])).unwrap()
    });
    LOADED.with_stage(stage).unwrap()
}

fn run(stage: Stage, capabilities: impl Capabilities) -> Result<Report, Error> {
    let checkout = checkout();
    load(stage).run(&Tree::of_checkout(checkout.path()).unwrap(), capabilities, RunOptions::default())
}

fn messages(report: &Report) -> Vec<&str> {
    report.errors.iter().map(|error| error.message.as_str()).collect()
}

/// Provides commands alone, and notes each command that it is asked to run.
#[derive(Clone, Default)]
struct Commands(Arc<Mutex<Vec<String>>>);

impl Commands {
    fn asked(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

impl Capabilities for Commands {
    fn run_command(
        &mut self,
        view: &mut View,
        name: &str,
        _: &[String],
        _: &Transcript,
    ) -> Result<CommandOutput, Refused> {
        self.0.lock().unwrap().push(name.into());
        if name == "broken" {
            return Err(Refused::Stop(Error::failed("the host broke")));
        }
        let readme = view.flush()?.read(&stagekeep_sandbox::RepoPath::parse("README.md").unwrap())?;
        Ok(CommandOutput { exit_code: Some(0), output: String::from_utf8(readme.unwrap()).unwrap() })
    }
}

fn with_commands(names: &[&str]) -> Grant {
    let everything = Globs::parse(["**"]).unwrap();
    Grant { read: everything.clone(), write: everything, commands: strings(names), ..Grant::default() }
}

#[test]
fn the_example_gives_findings_applies_granted_changes_and_applies_nothing_after_a_denial() {
    let checkout = checkout();
    let fix = |script: &[&str]| example::fix(Path::new(PROBE), &strings(script), checkout.path()).unwrap();

    let report = fix(&["write|README.md|new", "warning|look here"]);
    assert_eq!(report.outcome.status, Status::Pass);
    assert_eq!(report.output.findings[0].message, "look here");
    assert_eq!(read(&checkout, "README.md"), "new");

    let report = fix(&["write|README.md|newer", "write|main.rs|changed"]);
    assert_eq!(report.outcome.status, Status::Error);
    assert!(report.outcome.reason.ends_with("may not write `main.rs`"), "{report:?}");
    assert_eq!([read(&checkout, "README.md"), read(&checkout, "main.rs")], ["new", "code"]);
}

#[test]
fn the_manual_opens_with_the_example() {
    assert!(include_str!("../../../docs/embedding.md").contains(include_str!("../examples/fix.rs")));
}

#[test]
fn a_run_writes_nothing_by_itself() {
    let checkout = checkout();
    let tree = Tree::of_checkout(checkout.path()).unwrap();
    let stage = load(probe(with_commands(&[]), &["write|README.md|new", "rm|main.rs"]));
    let report = stage.run(&tree, DenyAll, RunOptions::default()).unwrap();
    let changed: Vec<_> = report.changes.iter().map(|change| change.path.as_str()).collect();
    assert_eq!(changed, ["README.md", "main.rs"]);
    assert_eq!([read(&checkout, "README.md"), read(&checkout, "main.rs")], ["old", "code"]);
}

#[test]
fn what_the_host_does_not_provide_is_denied_even_if_it_is_granted() {
    let grant = Grant {
        agent: Some(AgentRight::Edit),
        forge: vec![ForgeVerb::Read, ForgeVerb::Push, ForgeVerb::Merge],
        http: strings(&["https://example.invalid"]),
        ..with_commands(&["test"])
    };
    for (operation, function) in [
        ("command|test", "commands.run"),
        ("ask|why", "agent.ask"),
        ("edit|do it", "agent.edit"),
        ("question|which|a", "operator.ask"),
        ("ticket|1", "forge.get-ticket"),
        ("push", "forge.push"),
        ("merge", "forge.merge"),
        ("http|GET|https://example.invalid/", "http.send"),
    ] {
        let report = run(probe(grant.clone(), &["write|README.md|new", operation]), DenyAll).unwrap();
        let expected = format!("stage `probe` may not call `{function}`: this host does not provide it");
        assert_eq!(messages(&report), [expected]);
        assert_eq!((report.outcome.status, report.changes.len()), (Status::Error, 0));
    }
}

#[test]
fn a_capability_sees_the_stages_writes_and_its_answer_reaches_the_stage() {
    let script = ["write|README.md|new", "command|test", "write|later|x"];
    let report = run(probe(with_commands(&["test"]), &script), Commands::default()).unwrap();
    assert_eq!(report.output.output[1], "command ok Some(0) new");
    let changed: Vec<_> = report.changes.iter().map(|change| change.path.as_str()).collect();
    assert_eq!(changed, ["README.md", "later"]);
}

#[test]
fn a_capability_is_not_called_outside_the_grant_or_after_a_denial() {
    for denied in ["command|deploy", "write|.flow/x|x"] {
        let commands = Commands::default();
        let stage = probe(with_commands(&["test"]), &["command|test", denied, "command|test"]);
        let report = run(stage, commands.clone()).unwrap();
        assert_eq!(report.errors.iter().map(|error| error.kind).collect::<Vec<_>>(), [ErrorKind::Denied]);
        assert_eq!(commands.asked(), ["test"]);
    }
}

#[test]
fn calls_to_capabilities_count_against_the_effects_limit() {
    let commands = Commands::default();
    let mut stage = probe(with_commands(&["test"]), &["command|test"; 3]);
    stage.limits = stage.limits.with(&LimitSettings([(Limit::Effects, 2)].into()));
    let report = run(stage, commands.clone()).unwrap();
    assert_eq!(messages(&report), ["stage `probe` had more effects than its `effects` limit of 2"]);
    assert_eq!(commands.asked().len(), 2);
}

#[test]
fn a_capability_can_stop_the_run() {
    let error = run(probe(with_commands(&["broken"]), &["command|broken"]), Commands::default()).unwrap_err();
    assert_eq!(error.message, "the host broke");
}

#[test]
fn a_token_stops_a_stage_that_spins_or_sleeps_and_no_other_run() {
    let checkout = checkout();
    let tree = Tree::of_checkout(checkout.path()).unwrap();
    for forever in ["spin", "sleep-until-the-end"] {
        let mut stage = probe(Grant::default(), &["print|started", forever]);
        stage.limits = stage.limits.with(&LimitSettings([(Limit::Timeout, u64::MAX)].into()));
        let cancel = CancelToken::new();
        let (printed, has_printed) = std::sync::mpsc::channel();
        let listener = move |_: &Name, event: Live<'_>| {
            if let Live::Line("started") = event {
                printed.send(()).unwrap();
            }
        };
        let options = RunOptions {
            cancel: cancel.clone(),
            listener: Some(Arc::new(listener)),
            ..RunOptions::default()
        };
        std::thread::scope(|scope| {
            let running = scope.spawn(|| load(stage).run(&tree, DenyAll, options));
            has_printed.recv().unwrap();
            cancel.cancel();
            assert_eq!(running.join().unwrap().unwrap_err().kind, ErrorKind::Interrupted);
        });
        assert_eq!(run(probe(Grant::default(), &[]), DenyAll).unwrap().outcome.status, Status::Pass);
    }
}

#[test]
fn a_named_helper_does_the_compiling() {
    let options = Options { compile_helper: Some("/nonexistent/helper".into()), code_cache: None };
    let error = Sandbox::new(options).unwrap().load(probe(Grant::default(), &[])).err().unwrap();
    assert_eq!(error.message, "cannot start `/nonexistent/helper`: it was not found");
}
