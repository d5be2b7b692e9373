//! `setup`: sets a coding agent up to drive stagekeep, and chooses its reviewer. `setup git` is in `setup_git.rs`.

use clap::ValueEnum;
use serde_json::json;

use super::{init, setup_git};
use crate::base::text::shell_word;
use crate::base::{Error, Result};
use crate::cli::clients::{self, Client};
use crate::cli::ending::Ending;
use crate::cli::{Context, choices};
use crate::config::{Backend, Config, ConfigSource, Role, edit};
use crate::policy::CONFIG_PATH;
use crate::process::Child;

#[derive(clap::Args)]
pub struct Args {
    /// `git`, or the coding agent that is to drive stagekeep
    #[arg(value_enum, value_name = "HOST")]
    host: Host,
    /// Who reviews its work. `driver` is that agent itself. Without this, you are asked once
    #[arg(long, value_name = "BACKEND", value_parser = choices::backend())]
    reviewer: Option<Backend>,
    /// Where there is no config yet, write and trust one without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    git: setup_git::Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Host {
    Git,
    Claude,
    Codex,
    Opencode,
    Pi,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let client = match args.host {
        Host::Git if args.reviewer.is_some() => {
            return Err(Error::input("`setup git` takes no `--reviewer`"));
        }
        Host::Git => return setup_git::run(&args.git, context),
        _ if args.git.is_any_set() => {
            return Err(Error::input("`--fix`, `--remove` and `--global` are only for `setup git`"));
        }
        Host::Claude => Client::Claude,
        Host::Codex => Client::Codex,
        Host::Opencode => Client::Opencode,
        Host::Pi => Client::Pi,
    };
    let (repo, console) = (context.repo()?, &context.console);
    let config = Config::read(ConfigSource::new(&repo, None)?)?;
    let client_name = client.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    let stage = config.stage_for(Role::Reviewer);
    let configured = config.agents.by_stage.get(&stage).and_then(|agent| agent.backend);
    let reviewer = match args.reviewer.or(configured) {
        Some(reviewer) => reviewer,
        None => ask_for_reviewer(&client_name, args.yes, context)?,
    };
    if !config.exists() {
        init::write_config(
            &repo,
            console,
            args.yes,
            &format!("stagekeep setup {client_name} --reviewer {} --yes", reviewer.name()),
        )?;
    }
    let installed = clients::install(&repo, client)?;
    if configured != Some(reviewer) {
        edit::apply(&repo, None, |config, _| {
            let settings = edit::table(config, &["agent", stage.as_str()])?;
            // The table's other settings were for the previous back end.
            settings.clear();
            settings.insert("backend", toml_edit::value(reviewer.name()));
            Ok(())
        })?;
    }

    for file in &installed {
        let personal = if file.commit { "" } else { " (for this machine; git ignores it)" };
        console.line(format!(
            "{:9} {}{personal}",
            if file.changed { "wrote" } else { "unchanged" },
            file.path
        ));
    }
    console.line(format!("reviews go to `{}`", reviewer.name()));
    match client {
        Client::Claude => {
            console.line("Claude Code applies the permissions once you have trusted this folder")
        }
        Client::Codex => {
            console.line("Codex loads these once you have trusted this project, and its hook under `/hooks`")
        }
        Client::Opencode => {}
        Client::Pi => console.line("Pi has no MCP client, so the skill uses the command line"),
    }
    if Child::find("stagekeep").is_none() {
        console.note("`stagekeep` is not on PATH. Until it is, the hook refuses every command and edit");
    }
    let paths =
        installed.iter().filter(|file| file.commit).map(|file| shell_word(file.path.as_str()).into_owned());
    let commit = format!("git add {} {CONFIG_PATH}", paths.collect::<Vec<_>>().join(" "));
    console.line(format!("Next: {commit}"));
    Ok(Ending::success(json!({"files": installed, "reviewer": reviewer})).next(commit))
}

fn ask_for_reviewer(client_name: &str, yes: bool, context: &Context) -> Result<Backend> {
    let mut offered: Vec<_> =
        Backend::CLIENTS.into_iter().filter(|client| Child::find(client.name()).is_some()).collect();
    // Offer the client itself last, since a different model catches different mistakes.
    offered.sort_by_key(|client| client.name() == client_name);
    offered.push(Backend::Driver);
    let names: Vec<_> = offered.iter().map(|backend| backend.name()).collect();
    let question = format!(
        "Who should review the work: {}? With `driver`, {client_name} reviews itself.",
        names.join(", ")
    );
    if !context.console.is_attended() {
        let again = format!(
            "stagekeep setup {client_name} --reviewer {}{}",
            names[0],
            if yes { " --yes" } else { "" }
        );
        return Err(Error::needs_person(format!("no terminal is there to ask: {question}"))
            .hint(format!("pass the person's choice, as in `{again}`"))
            .next(again));
    }
    loop {
        let answer = context.console.ask(&format!("{question} [{}]", names[0]))?.to_lowercase();
        if let Some(backend) = offered.iter().find(|backend| answer.is_empty() || backend.name() == answer) {
            return Ok(*backend);
        }
    }
}
