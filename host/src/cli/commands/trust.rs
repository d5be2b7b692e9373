//! `trust`: shows what the config allows, and records that the person agrees.

use serde_json::json;

use crate::base::{Error, Result};
use crate::cli::console::Console;
use crate::cli::ending::Ending;
use crate::cli::{Context, describe};
use crate::config::{Backend, Config, ConfigSource, Overrides, Rule, trust};
use crate::policy::CONFIG_PATH;

#[derive(clap::Args)]
pub struct Args {
    /// Don't ask
    #[arg(long, short)]
    yes: bool,
    /// Forget every config that you trusted in this repository
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
    /// Let this repository's commands and agents run with all your own rights. Receipts will say so
    #[arg(long, conflicts_with = "revoke")]
    unconfined: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    if args.revoke {
        trust::revoke(&repo)?;
        console.line("no config is trusted in this repository now");
        return Ok(Ending::success(json!({"trusted": false})));
    }
    if args.unconfined {
        let question =
            "Let any code that a stage, an agent or a branch writes here run with all your rights?";
        consent(console, args.yes, question, "stagekeep trust --unconfined --yes")?;
        trust::set_unconfined(&repo, true)?;
        console.line("commands and agents now run unconfined in this repository, for you alone; `stagekeep trust --revoke` ends that");
        return Ok(Ending::success(json!({"unconfined": true})));
    }
    let config = Config::read(ConfigSource::new(&repo, None)?)?;
    if !config.exists() {
        console.line(format!("there is no {CONFIG_PATH}, and the bundled stages need no trust"));
        return Ok(Ending::success(json!({"trusted": true})).next("stagekeep check"));
    }

    let record = trust::TrustRecord::of(&config)?;
    let earlier = trust::read(&repo)?;
    let summary = summary(&config)?;
    let is_trusted = earlier.contains(&record);
    let changes = match earlier.first() {
        Some(last) if !is_trusted => record.changes_since(last),
        _ => Vec::new(),
    };
    console.line(format!("{CONFIG_PATH} says:"));
    console.lines(indented(&summary));
    if !changes.is_empty() {
        console.line("since you last trusted it:");
        console.lines(indented(&changes));
    }

    let shown = json!({"digest": record.digest(), "summary": summary, "changes": changes, "trusted": false});
    if let Err(error) =
        consent(console, args.yes || is_trusted, "Trust this config?", "stagekeep trust --yes")
    {
        return Ok(Ending::error(error).with(shown));
    }
    trust::add(&repo, record)?;
    console.line(if is_trusted { "you trust it already" } else { "trusted" });
    Ok(Ending::success(shown).with(json!({"trusted": true})).next("stagekeep check"))
}

/// Fails unless `yes` is set or the person answers yes. With no terminal, the error suggests the command `with_yes`.
pub fn consent(console: &Console, yes: bool, question: &str, with_yes: &str) -> Result<()> {
    match yes {
        true => Ok(()),
        false if !console.is_attended() => {
            Err(Error::needs_person(format!("no terminal is there to ask: {question}"))
                .hint(format!("if the person agrees, run `{with_yes}`"))
                .next(with_yes))
        }
        false if console.confirm(question)? => Ok(()),
        false => Err(Error::needs_person("you said no, so nothing was changed")),
    }
}

/// All that the config allows, in words, for the person to read before trusting it.
fn summary(config: &Config) -> Result<Vec<String>> {
    let lines = [
        commands(config),
        agents(config),
        gates_and_guards(config),
        forge_and_secrets(config),
        stages(config)?,
        routes(config),
    ]
    .concat();
    Ok(if lines.is_empty() { vec!["nothing".into()] } else { lines })
}

fn commands(config: &Config) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, command) in &config.commands {
        let role = if command.is_check(name) { ", a check," } else { "" };
        let args = if command.args { " and whatever arguments a stage adds" } else { "" };
        let on = command.on.as_ref().map(|on| format!(" for {on}")).unwrap_or_default();
        let fixes = if command.fixes { ", and its edits are applied as fixes" } else { "" };
        lines.extend(describe::child(
            format!("command `{name}`{role} runs `{}`{args}{on}{fixes}", command.run),
            &command.permissions(),
        ));
    }
    lines
}

fn agents(config: &Config) -> Vec<String> {
    let mut lines = Vec::new();
    let for_stages =
        config.agents.by_stage.iter().map(|(stage, agent)| (format!("the agent for `{stage}`"), agent));
    for (whose, agent) in std::iter::once(("the agent".to_owned(), &config.agents.default)).chain(for_stages)
    {
        let Some(backend) = agent.backend else { continue };
        let mut title = format!("{whose} is `{}`", backend.name());
        title.extend([&agent.command, &agent.args].into_iter().flatten().map(|words| format!(", {words:?}")));
        if let Some(model) = &agent.model {
            title += &format!(", model `{model}`");
        }
        if let Some(url) = agent.base_url() {
            lines.push(format!(
                "{title}, at {url}, which is sent {}",
                agent.key_variable().unwrap_or("no key")
            ));
        } else {
            lines.extend(describe::child(title, &agent.permissions()));
            if Backend::CLIENTS.contains(&backend) {
                lines.push("  has your login to it, and its API keys".into());
            }
        }
    }
    lines
}

fn gates_and_guards(config: &Config) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(config.gates.operators.iter().map(|key| format!("a gate opens for a signature by {key}")));
    if config.commands.contains_key("dev") {
        let url = config.gates.url(0).replace(":0", ":PORT");
        lines.push(format!("`dev` is left running, and probed at {url}"));
    }
    lines.extend(config.guards.iter().map(|guard| {
        let what = match &guard.rule {
            Rule::Paths(globs) => format!("changes to {globs}"),
            Rule::Commands(pattern) => format!("commands that match `{pattern}`"),
        };
        format!("a guard {} {what}", if guard.asks { "asks about" } else { "refuses" })
    }));
    lines
}

fn forge_and_secrets(config: &Config) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(kind) = config.forge.kind {
        let place = config
            .forge
            .url
            .as_ref()
            .map(|url| format!(" at {url}, which is sent your token"))
            .unwrap_or_default();
        lines.push(format!("the forge is {}{place}", json!(kind)));
    }
    lines.extend(
        config
            .secrets
            .iter()
            .map(|(name, secret)| format!("secret `{name}` sends `{}` to {}", secret.env, secret.origin)),
    );
    lines
}

fn stages(config: &Config) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for name in config.stage_names().iter().filter(|name| config.sets_stage(name)) {
        if config.lacks_file(name)? {
            lines.push(format!("stage `{name}` has no file yet; it will need trusting when it does"));
            continue;
        }
        let stage = config.stage(name, &Overrides::default())?;
        let digest =
            if stage.source.is_some() { format!(", {}", stage.program.digest) } else { String::new() };
        lines.push(format!("stage `{name}` ({}{digest})", describe::origin(&stage)));
        if let Some(replaced) = config.stage_replaced_by(name) {
            lines.push(format!("  replaces stage `{replaced}`, in every route and in any role that it has"));
        }
        lines.extend(indented(&describe::powers(&stage)));
        let in_its_place = config.stage_in_place_of(name);
        if in_its_place != *name {
            lines.push(format!("  never runs, since `{in_its_place}` replaces it"));
        } else if !config
            .routes()
            .values()
            .flat_map(|route| &route.steps)
            .any(|step| step.action.stage() == Some(name))
        {
            lines.push("  is in no route, so only `run` and `--only` start it".into());
        }
    }
    lines.extend(config.limits().0.iter().map(|(limit, &value)| {
        format!("every stage has a `{}` limit of {}", limit.key(), limit.show(value))
    }));
    Ok(lines)
}

fn routes(config: &Config) -> Vec<String> {
    let mut lines = Vec::new();
    let own = config.routes().iter().filter(|(_, route)| route.is_the_projects);
    for (name, route) in own {
        lines.push(format!("route `{name}` runs {}", describe::route(route)));
        if let Some(replaced) = config.route_replaced_by(name) {
            lines.push(format!("  replaces route `{replaced}`"));
        }
        lines.extend(indented(&describe::row(&route.row)));
    }
    lines
}

fn indented(lines: &[String]) -> impl Iterator<Item = String> {
    lines.iter().map(|line| format!("  {line}"))
}
