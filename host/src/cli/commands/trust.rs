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
    let changes =
        earlier.first().filter(|_| !is_trusted).map(|last| record.changes_since(last)).unwrap_or_default();
    console.line(format!("{CONFIG_PATH} says:"));
    summary.iter().for_each(|line| console.line(format!("  {line}")));
    if !changes.is_empty() {
        console.line("since you last trusted it:");
        changes.iter().for_each(|line| console.line(format!("  {line}")));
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

/// `Ok` only for a yes, from the flag or from the person.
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

fn summary(config: &Config) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (name, command) in &config.commands {
        let role = if command.is_check(name) { ", a check," } else { "" };
        let args = if command.args { " and whatever arguments a stage adds" } else { "" };
        lines.extend(describe::child(
            format!("command `{name}`{role} runs `{}`{args}", command.run),
            &command.permissions(),
        ));
    }
    let for_stages =
        config.agents.by_stage.iter().map(|(stage, agent)| (format!("the agent for `{stage}`"), agent));
    for (whose, agent) in std::iter::once(("the agent".to_owned(), &config.agents.default)).chain(for_stages)
    {
        let Some(backend) = agent.backend else { continue };
        let mut title = format!("{whose} is `{}`", backend.name());
        title.extend([&agent.command, &agent.args].into_iter().flatten().map(|words| format!(", {words:?}")));
        title.extend(agent.model.iter().map(|model| format!(", model `{model}`")));
        if let Some(url) = agent.base_url() {
            lines.push(format!(
                "{title}, at {url}, which is sent {}",
                agent.key_variable().unwrap_or("no key")
            ));
        } else {
            lines.extend(describe::child(title, &agent.permissions()));
            lines.extend(
                Backend::CLIENTS
                    .contains(&backend)
                    .then(|| "  has your login to it, and its API keys".into()),
            );
        }
    }
    lines.extend(config.gates.operators.iter().map(|key| format!("a gate opens for a signature by {key}")));
    lines.extend(config.commands.contains_key("dev").then(|| {
        format!("`dev` is left running, and probed at {}", config.gates.url(0).replace(":0", ":PORT"))
    }));
    lines.extend(config.guards.iter().map(|guard| {
        let what = match &guard.rule {
            Rule::Paths(globs) => format!("changes to {globs}"),
            Rule::Commands(pattern) => format!("commands that match `{pattern}`"),
        };
        format!("a guard {} {what}", if guard.asks { "asks about" } else { "refuses" })
    }));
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
    for name in config.stage_names().iter().filter(|name| config.sets_stage(name)) {
        if config.lacks_file(name)? {
            lines.push(format!("stage `{name}` has no file yet; it will need trusting when it does"));
            continue;
        }
        let stage = config.stage(name, &Overrides::default())?;
        let digest = stage.source.as_ref().map(|_| format!(", {}", stage.program.digest)).unwrap_or_default();
        lines.push(format!("stage `{name}` ({}{digest})", describe::origin(&stage)));
        if let Some(replaced) = config.stage_replaced_by(name) {
            lines.push(format!("  replaces stage `{replaced}`, in every route and in any role that it has"));
        }
        lines.extend(describe::powers(&stage).into_iter().map(|line| format!("  {line}")));
        if !config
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
    let own = config.routes().iter().filter(|(_, route)| route.is_the_projects);
    for (name, route) in own {
        lines.push(format!("route `{name}` runs {}", describe::route(route)));
        if let Some(replaced) = config.route_replaced_by(name) {
            lines.push(format!("  replaces route `{replaced}`"));
        }
        lines.extend(describe::row(&route.row).into_iter().map(|line| format!("  {line}")));
    }
    if lines.is_empty() {
        lines.push("nothing".into());
    }
    Ok(lines)
}
