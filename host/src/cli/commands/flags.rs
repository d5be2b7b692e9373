//! Flags and arguments that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use crate::base::Result;
use crate::cli::{Context, choices};
use crate::config::{Backend, Budget, Config, ConfigSource, Variables};
use crate::forge::Consent;
use crate::lifecycle::{FlowOptions, Job, Launch, Mode};
use crate::policy::Name;
use crate::repo::Repo;

#[derive(clap::Args)]
pub struct ConfigRef {
    /// Take the config and its stages from this commit, which needs no trust
    #[arg(long, value_name = "REF")]
    pub config_ref: Option<String>,
}

impl ConfigRef {
    /// The config for a command that runs stages. Fails if it is not trusted.
    pub fn to_run(&self, repo: &Repo) -> Result<Config> {
        Config::load(repo, self.config_ref.as_deref())
    }

    /// The config for a command that runs no stage, so it needn't be trusted.
    pub fn to_show(&self, repo: &Repo) -> Result<Config> {
        Config::read(ConfigSource::new(repo, self.config_ref.as_deref())?)
    }
}

#[derive(clap::Args)]
pub struct LaunchFlags {
    /// Set a variable. A value that starts with `[` or `{` and is JSON is read as JSON
    #[arg(long = "var", value_name = "K=V", value_parser = variable)]
    vars: Vec<(Name, String)>,
    /// Answer every agent step with this back end, whatever the config says
    #[arg(long = "agent", value_name = "BACKEND", value_parser = choices::backend())]
    backend: Option<Backend>,
    /// Push each parked agent step to the MCP server that gave this id
    #[arg(long, value_name = "ID", value_parser = Name::parse)]
    channel: Option<Name>,
}

impl LaunchFlags {
    pub fn launch(&self, job: Job) -> Launch {
        Launch {
            job,
            variables: self.variables(),
            backend: self.backend,
            channel: self.channel.clone(),
            about: None,
        }
    }

    pub fn options(&self, mode: Mode, config: &ConfigRef) -> FlowOptions {
        FlowOptions {
            mode,
            variables: self.variables(),
            backend: self.backend,
            channel: self.channel.clone(),
            config_ref: config.config_ref.clone(),
            ..FlowOptions::default()
        }
    }

    fn variables(&self) -> Variables {
        let value = |text: &String| match crate::base::json::parse(text) {
            Ok(json) if text.starts_with(['[', '{']) => json,
            _ => text.as_str().into(),
        };
        Variables(self.vars.iter().map(|(name, text)| (name.to_string(), value(text))).collect())
    }
}

#[derive(clap::Args, Clone, Copy)]
pub struct BudgetFlags {
    /// Start no agent step after this long [default: 8h]
    #[arg(long = "max-time", value_name = "TIME", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Put at most this many steps to agents [default: 200]
    #[arg(long = "max-rounds", value_name = "N")]
    rounds: Option<u32>,
    /// Start no agent step once agents have reported this many tokens
    #[arg(long = "max-tokens", value_name = "N")]
    tokens: Option<u64>,
    /// Start no agent step once agents have reported this cost
    #[arg(long = "max-cost", value_name = "DOLLARS")]
    cost: Option<f64>,
}

impl From<BudgetFlags> for Budget {
    fn from(BudgetFlags { time, rounds, tokens, cost }: BudgetFlags) -> Self {
        Self { time, rounds, tokens, cost }
    }
}

#[derive(clap::Args)]
pub struct Until {
    /// Consent to merging, for this invocation only
    #[arg(long, value_name = "merge", value_parser = ["merge"], hide_possible_values = true)]
    until: Option<String>,
}

impl Until {
    pub fn consent(&self) -> Consent {
        if self.until.is_some() { Consent::Unattended } else { Consent::None }
    }

    pub fn as_flag(&self) -> &'static str {
        if self.until.is_some() { " --until=merge" } else { "" }
    }
}

fn variable(text: &str) -> Result<(Name, String), String> {
    key_and_value(text).and_then(|(name, value)| Ok((Name::parse(&name)?, value)))
}

pub fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// The file that `text` names, if `text` is a path. No stage's name has `/` or `.`, so a file never shadows a stage.
pub fn stage_file(context: &Context, text: &str) -> Option<PathBuf> {
    text.contains(['/', '.']).then(|| context.folder.join(text))
}
