//! `doctor`: reports on confinement, the config, the tools that it names and unfinished runs.

use serde_json::json;

use super::{check_coverage, doctor_stale};
use crate::base::{Error, Result, shell};
use crate::cli::Context;
use crate::cli::console::{GREEN, RED};
use crate::cli::ending::Ending;
use crate::config::{Backend, Config, ForgeSettings, trust};
use crate::confine::{self, Enforced};
use crate::forge;
use crate::journal::runs::{self, State};
use crate::process::Child;
use crate::repo::Repo;

/// One line of the report.
pub(super) struct Diagnosis {
    /// What was examined.
    topic: &'static str,
    /// What was found, or a problem whose hints say how to fix it.
    outcome: Result<String>,
}

impl Diagnosis {
    pub(super) fn ok(topic: &'static str, detail: impl Into<String>) -> Self {
        Self { topic, outcome: Ok(detail.into()) }
    }

    pub(super) fn problem(topic: &'static str, error: Error) -> Self {
        Self { topic, outcome: Err(error) }
    }
}

pub fn run(context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let mut diagnoses = vec![
        Diagnosis { topic: "git", outcome: repo.git("version").line() },
        Diagnosis::ok("stages", "run in Wasmtime, with only what they are granted"),
    ];
    let enforced = if trust::is_unconfined(&repo) { Ok(Enforced::Nothing) } else { confine::probe_afresh() };
    diagnoses.extend(confinement(&enforced));
    diagnoses.extend(project(&repo));
    if let Some(inner) = check_coverage::unused_config(&repo, &context.folder) {
        diagnoses.push(Diagnosis::problem("config", check_coverage::misplaced_config(&inner)));
    }
    diagnoses
        .extend(doctor_stale::builds(&repo).unwrap_or_else(|error| vec![Diagnosis::problem("store", error)]));

    let mut checks = Vec::new();
    for Diagnosis { topic, outcome } in &diagnoses {
        let (style, word) = if outcome.is_ok() { (GREEN, "ok   ") } else { (RED, "FIX  ") };
        let (detail, fixes) = match outcome {
            Ok(detail) => (detail, Vec::new()),
            Err(error) => (&error.message, [&error.details[..], &error.hints].concat()),
        };
        context.console.labelled(style, word, format!("{topic}: {detail}"));
        for fix in &fixes {
            context.console.line(format!("     {fix}"));
        }
        checks.push(json!({"name": topic, "ok": outcome.is_ok(), "detail": detail, "fixes": fixes}));
    }
    let problems = diagnoses.iter().filter(|diagnosis| diagnosis.outcome.is_err()).count();
    let ending = if problems == 0 {
        Ending::default()
    } else {
        Ending::error(Error::failed(format!("{} to fix", crate::base::text::count(problems, "thing"))))
    };
    Ok(ending.with(json!({"checks": checks, "confinement": enforced.ok().map(Enforced::name)})))
}

fn confinement(enforced: &Result<Enforced>) -> Vec<Diagnosis> {
    let guarantee = "children write only their tree, and see no other home files, variables or network";
    match enforced {
        Err(error) => vec![Diagnosis::problem("confinement", error.clone())],
        Ok(Enforced::Nothing) => {
            let error = Error::failed("you turned it off: commands and agents have all your rights");
            vec![Diagnosis::problem(
                "confinement",
                error.hint("`stagekeep trust --revoke` turns it on again"),
            )]
        }
        Ok(Enforced::Seatbelt) => vec![Diagnosis::ok("confinement", format!("sandbox-exec: {guarantee}"))],
        Ok(enforced @ Enforced::Bubblewrap { has_overlays }) => {
            let landlock = match enforced.landlock() {
                None => "not in this kernel, so the mounts stand alone",
                Some(9..) => "a second wall around writes, signals and Unix sockets",
                Some(_) => {
                    "a second wall around writes; this kernel's can't close Unix sockets in folders that are opened"
                }
            };
            let caches = if *has_overlays {
                "copies share one `setup`, and use your download caches under a private layer"
            } else {
                "no overlays here, so each copy runs `setup` and downloads for itself; bubblewrap 0.11 has them"
            };
            vec![
                Diagnosis::ok("confinement", format!("bubblewrap: {guarantee}")),
                Diagnosis::ok("landlock", landlock),
                Diagnosis::ok("caches", caches),
            ]
        }
    }
}

fn project(repo: &Repo) -> Vec<Diagnosis> {
    let config = match Config::load(repo, None) {
        Ok(config) => config,
        Err(error) => return vec![Diagnosis::problem("config", error)],
    };
    let trust = if config.exists() { "trusted" } else { "none, so the bundled stages run" };
    let mut diagnoses = vec![Diagnosis::ok("config", trust)];
    diagnoses.extend(missing_programs(&config));
    diagnoses.extend(doctor_stale::config(repo, &config));
    diagnoses.extend(agent_programs(&config));
    if config.forge.is_hosted() {
        let outcome = forge::connect(repo, &ForgeSettings { base: None, ..config.forge.clone() })
            .and_then(|forge| forge.default_branch())
            .map(|branch| format!("it answers, and its default branch is `{branch}`"));
        diagnoses.push(Diagnosis { topic: "forge", outcome });
    }
    diagnoses.extend(broken_runs(repo));
    diagnoses
}

/// The commands whose program is not on PATH.
fn missing_programs(config: &Config) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    for (name, command) in &config.commands {
        // Only a plain first word can be judged without a shell. A subfolder's command starts with `cd`.
        let mut programs =
            shell::commands(&command.run).into_iter().filter_map(|words| words.into_iter().next());
        let first = programs.find(|program| program != "cd");
        let program =
            first.as_deref().filter(|word| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
        let is_builtin = |word: &str| {
            ["cd", "exec", "exit", "export", "for", "if", "set", "while", "case", "trap"].contains(&word)
        };
        if let Some(missing) =
            program.filter(|program| !is_builtin(program) && Child::find(program).is_none())
        {
            let error = Error::failed(format!("`{name}` starts `{missing}`, which is not on PATH"));
            let fix = format!("install `{missing}`, or correct `{name}` under [commands]");
            diagnoses.push(Diagnosis::problem("command", error.hint(fix)));
        }
    }
    diagnoses
}

/// Where the program of each configured coding agent is.
fn agent_programs(config: &Config) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    let agents = config
        .agents
        .by_stage
        .values()
        .chain([&config.agents.default])
        .filter(|agent| agent.command.is_none());
    let clients =
        agents.filter_map(|agent| agent.backend).filter(|backend| Backend::CLIENTS.contains(backend));
    for name in clients.map(Backend::name).collect::<std::collections::BTreeSet<_>>() {
        let missing = || {
            Error::failed(format!("`{name}` is not on PATH"))
                .hint("install it, or change `backend` under [agent]")
        };
        let outcome = Child::find(name).map(|path| path.display().to_string()).ok_or_else(missing);
        diagnoses.push(Diagnosis { topic: "agent", outcome });
    }
    diagnoses
}

/// The runs that stopped before their end, or whose journal can't be read.
fn broken_runs(repo: &Repo) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    for run in runs::unfinished(repo).unwrap_or_default() {
        match run.state {
            State::Unreadable(error) => diagnoses.push(Diagnosis::problem("run", error)),
            State::Stopped => {
                let error = Error::failed(format!("{} stopped before its end", run.id));
                let fix = format!("`stagekeep resume {0}`, or `stagekeep cancel {0}`", run.id);
                diagnoses.push(Diagnosis::problem("run", error.hint(fix)));
            }
            _ => {}
        }
    }
    diagnoses
}
