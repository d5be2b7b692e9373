//! `run`: runs one stage, with a grant that the flags can set.

use super::flags::{self, ConfigRef, LaunchFlags, key_and_value};
use crate::base::text::suggest;
use crate::base::{Error, Result, interrupt};
use crate::cli::choices::one_of;
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::{Plan, Writes};
use crate::config::{Config, ConfigSource, Overrides};
use crate::lifecycle::Job;
use crate::policy::{AgentRight, ForgeVerb, Globs, Grant, Limit, LimitSettings, SpecsRight};

#[derive(clap::Args)]
pub struct Args {
    /// A stage's name, which has its configured grant, or a .wasm file, which has only what the flags give
    stage: String,
    /// Let it read these paths; a glob from the repository's root
    #[arg(long, value_name = "GLOB")]
    read: Vec<String>,
    /// Let it create, change and remove these paths
    #[arg(long, value_name = "GLOB")]
    write: Vec<String>,
    /// Let it set the executable bit on these paths
    #[arg(long, value_name = "GLOB")]
    executable: Vec<String>,
    /// Let it run this command of the project's
    #[arg(long, value_name = "NAME")]
    commands: Vec<String>,
    /// Let it ask an agent, or have one edit
    #[arg(long, value_name = "RIGHT", value_parser = one_of(&AgentRight::ALL, AgentRight::as_str))]
    allow_agent: Option<AgentRight>,
    /// Let it read specs, or also draft them
    #[arg(long, value_name = "RIGHT", value_parser = one_of(&SpecsRight::ALL, SpecsRight::as_str))]
    specs: Option<SpecsRight>,
    /// Let it do this at the forge
    #[arg(long, value_name = "VERB", value_parser = one_of(&ForgeVerb::ALL, ForgeVerb::as_str))]
    forge: Vec<ForgeVerb>,
    /// Let it send requests to this origin, such as https://example.com
    #[arg(long, value_name = "ORIGIN")]
    http: Vec<crate::net::HttpOrigin>,
    /// Let it use this secret of the project's
    #[arg(long, value_name = "NAME")]
    secrets: Vec<String>,
    /// Set one key of its config. The value is TOML, or else text
    #[arg(long = "config", value_name = "K=V", value_parser = key_and_value)]
    settings: Vec<(String, String)>,
    /// Its wall time, such as 5s
    #[arg(long, value_name = "TIME", value_parser = |text: &str| Limit::Timeout.parse(text))]
    timeout: Option<u64>,
    /// Its memory, such as 64MiB
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| Limit::Memory.parse(text))]
    memory: Option<u64>,
    /// Any other limit, such as written=1GiB
    #[arg(long, value_name = "K=V", value_parser = limit)]
    limit: Vec<(Limit, u64)>,
    /// Show its changes as a diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Afterwards, print a narrower grant that would have done, to paste into the config
    #[arg(long)]
    suggest_grant: bool,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    config: ConfigRef,
    /// The stage's own arguments
    #[arg(last = true, value_name = "ARG")]
    args: Vec<String>,
}

fn limit(text: &str) -> Result<(Limit, u64), String> {
    let (key, value) = key_and_value(text)?;
    let unknown = || {
        format!(
            "no limit is called `{key}`; {}",
            suggest(&key, Limit::ALL.map(Limit::key)).unwrap_or_default()
        )
    };
    let limit = Limit::ALL.into_iter().find(|limit| limit.key() == key).ok_or_else(unknown)?;
    Ok((limit, limit.parse(&value)?))
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    let globs = |written: Vec<String>| Globs::parse(written).map_err(Error::input);
    let named_limits = [(Limit::Timeout, args.timeout), (Limit::Memory, args.memory)];
    let named_limits = named_limits.into_iter().filter_map(|(limit, value)| Some((limit, value?)));
    let overrides = Overrides {
        grant: Grant {
            read: globs(args.read)?,
            write: globs(args.write)?,
            executable: globs(args.executable)?,
            commands: args.commands,
            agent: args.allow_agent,
            specs: args.specs,
            forge: args.forge,
            http: args.http.iter().map(ToString::to_string).collect(),
            secrets: args.secrets,
        },
        limits: LimitSettings(args.limit.into_iter().chain(named_limits).collect()),
        config: args.settings,
        args: args.args,
    };

    let repo = context.recovered_repo()?;
    let file = flags::stage_file(context, &args.stage);
    // A .wasm file needs the config only if the flags grant it something that is set there, such as a command.
    let needs_config = file.is_none() || overrides.grant.capabilities().next().is_some();
    let config =
        if needs_config { args.config.to_run(&repo)? } else { Config::bare(ConfigSource::new(&repo, None)?) };
    let writes = if args.dry_run { Writes::Preview } else { Writes::Apply };
    let launch = args.launch.launch(Job::Run { stage: args.stage, file, overrides, writes });
    let plan = Plan::new(&repo, config.into(), launch.request()?)?;
    let report = launch.start(plan, steps::watcher(&context.console, Some(&launch)));
    if args.suggest_grant {
        steps::suggest_grants(&context.console, &report);
    }
    Ok(Ending::of_run(&launch, report, &context.console))
}
