use serde_json::json;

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

/// What was looked at, and what was found or is wrong.
pub(super) type Finding = (&'static str, Result<String>);

pub fn run(context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let mut findings = vec![
        ("git", repo.git("version").line()),
        ("stages", Ok("run in Wasmtime, with only what they are granted".into())),
    ];
    let enforced = if trust::is_unconfined(&repo) { Ok(Enforced::Nothing) } else { confine::probe() };
    findings.extend(confinement(&enforced));
    findings.extend(project(&repo));
    findings.extend(super::upkeep::leftovers(&repo).unwrap_or_else(|error| vec![("store", Err(error))]));

    let mut checks = Vec::new();
    for (name, found) in &findings {
        let (style, word) = if found.is_ok() { (GREEN, "ok   ") } else { (RED, "FIX  ") };
        let (said, fixes) = found.as_ref().map_or_else(
            |error| (&error.message, [&error.details[..], &error.hints].concat()),
            |said| (said, Vec::new()),
        );
        context.console.labelled(style, word, format!("{name}: {said}"));
        fixes.iter().for_each(|fix| context.console.line(format!("     {fix}")));
        checks.push(json!({"name": name, "ok": found.is_ok(), "detail": said, "fixes": fixes}));
    }
    let problems = findings.iter().filter(|(_, found)| found.is_err()).count();
    let ending = if problems == 0 {
        Ending::default()
    } else {
        Ending::error(Error::failed(format!("{} to fix", crate::base::text::count(problems, "thing"))))
    };
    Ok(ending.with(json!({"checks": checks, "confinement": enforced.ok().map(Enforced::name)})))
}

fn confinement(enforced: &Result<Enforced>) -> Vec<Finding> {
    let walls = "children write only their tree, and see no other home files, variables or network";
    match enforced {
        Err(error) => vec![("confinement", Err(error.clone()))],
        Ok(Enforced::Nothing) => {
            let error = Error::failed("you turned it off: commands and agents have all your rights");
            vec![("confinement", Err(error.hint("`stagekeep trust --revoke` turns it on again")))]
        }
        Ok(Enforced::Seatbelt) => vec![("confinement", Ok(format!("sandbox-exec: {walls}")))],
        Ok(enforced @ Enforced::Bubblewrap { has_overlays }) => {
            let landlock = match enforced.landlock() {
                None => "not in this kernel, so the mounts stand alone",
                Some(9..) => "a second wall around writes, signals and Unix sockets",
                Some(_) => {
                    "a second wall around writes; this kernel's can't close Unix sockets in folders that are opened"
                }
            };
            let caches = if *has_overlays {
                "children use your download caches under a private layer"
            } else {
                "no overlays here, so each worktree downloads for itself"
            };
            vec![
                ("confinement", Ok(format!("bubblewrap: {walls}"))),
                ("landlock", Ok(landlock.into())),
                ("caches", Ok(caches.into())),
            ]
        }
    }
}

fn project(repo: &Repo) -> Vec<Finding> {
    let config = match Config::load(repo, None) {
        Ok(config) => config,
        Err(error) => return vec![("config", Err(error))],
    };
    let mut findings = vec![(
        "config",
        Ok(if config.exists() { "trusted" } else { "none, so the bundled stages run" }.to_owned()),
    )];
    for (name, command) in &config.commands {
        // Only a plain first word can be judged without a shell.
        let first = shell::commands(&command.run).into_iter().flatten().next();
        let program =
            first.as_deref().filter(|word| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
        let is_builtin = |word: &str| {
            ["cd", "exec", "exit", "export", "for", "if", "set", "while", "case", "trap"].contains(&word)
        };
        if let Some(missing) =
            program.filter(|program| !is_builtin(program) && Child::find(program).is_none())
        {
            let error = Error::failed(format!("`{name}` starts `{missing}`, which is not on PATH"));
            findings.push((
                "command",
                Err(error.hint(format!("install `{missing}`, or correct `{name}` under [commands]"))),
            ));
        }
    }
    findings.extend(super::upkeep::drift(repo, &config));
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
        findings
            .push(("agent", Child::find(name).map(|path| path.display().to_string()).ok_or_else(missing)));
    }
    if config.forge.is_hosted() {
        let reached = forge::connect(repo, &ForgeSettings { base: None, ..config.forge.clone() })
            .and_then(|forge| forge.default_branch());
        findings.push((
            "forge",
            reached.map(|branch| format!("it answers, and its default branch is `{branch}`")),
        ));
    }
    for run in runs::unfinished(repo).unwrap_or_default() {
        match run.state {
            State::Unreadable(error) => findings.push(("run", Err(error))),
            State::Stopped => {
                let error = Error::failed(format!("{} stopped before its end", run.id));
                findings.push((
                    "run",
                    Err(error.hint(format!("`stagekeep resume {0}`, or `stagekeep cancel {0}`", run.id))),
                ));
            }
            _ => {}
        }
    }
    findings
}
