//! `[agent]`, and the tables under it that override it for one stage.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::ChildPermissions;
use crate::base::Result;
use crate::base::text::suggest;
use crate::base::toml_file::TomlFile;
use crate::net::HttpOrigin;
use crate::policy::Name;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// The run parks, and whoever drives stagekeep answers with `agent submit`
    Driver,
    /// A program of the project's, which reads the request on stdin
    Command,
    /// Claude Code
    Claude,
    /// Codex
    Codex,
    /// Pi
    Pi,
    /// OpenCode
    Opencode,
    /// A model's HTTP API, for steps that only ask
    Api,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Api {
    Anthropic,
    Openai,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// With none, an attended run parks for its driver.
    pub backend: Option<Backend>,
    /// The program and arguments of the `command` back end.
    pub command: Option<Vec<String>>,
    /// The model's name.
    pub model: Option<String>,
    /// More arguments for a coding agent's program.
    pub args: Option<Vec<String>>,
    /// The wire format of the `api` back end.
    pub api: Option<Api>,
    /// That API's address, if not the vendor's.
    url: Option<String>,
    /// The variable that holds its key.
    key_env: Option<String>,
    /// For one answer from it.
    pub max_tokens: Option<u32>,
    /// As for a command.
    #[serde(default, deserialize_with = "super::secret::variables")]
    env: Option<Vec<String>>,
    /// As for a command.
    files: Option<Vec<String>>,
    /// By default, `true`.
    network: Option<bool>,
    /// As for a command.
    host_ports: Option<Vec<u16>>,
    /// By default, `1h`.
    #[serde(default, deserialize_with = "super::command::timeout")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
}

#[derive(Debug, Clone, Default)]
pub struct Agents {
    pub default: Agent,
    pub by_stage: BTreeMap<Name, Agent>,
}

impl Backend {
    /// The back ends that run a coding agent of the same name, in the order that `init` prefers.
    pub const CLIENTS: [Self; 4] = [Self::Claude, Self::Codex, Self::Opencode, Self::Pi];

    pub fn name(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Command => "command",
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Pi => "pi",
            Self::Opencode => "opencode",
            Self::Api => "api",
        }
    }
}

impl Agent {
    pub fn permissions(&self) -> ChildPermissions {
        let Self { env, files, network, host_ports, timeout, .. } = self.clone();
        ChildPermissions {
            network: network.unwrap_or(true),
            env: env.unwrap_or_default(),
            files: files.unwrap_or_default(),
            host_ports: host_ports.unwrap_or_default(),
            ports: Vec::new(),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        }
    }

    /// Two agents with the same identity are the same model behind the same program.
    pub(crate) fn identity(&self) -> String {
        format!("{:?} {:?} {:?} {:?}", self.backend, self.command, self.model, self.url)
    }

    pub fn base_url(&self) -> Option<&str> {
        let usual = |api| {
            if api == Api::Anthropic { "https://api.anthropic.com" } else { "https://api.openai.com/v1" }
        };
        self.url.as_deref().or(self.api.map(usual))
    }

    pub(crate) fn has_own_server(&self) -> bool {
        self.url.is_some()
    }

    /// The variable that holds the API's key. The vendor's usual variable is not used for another server, unless the
    /// project names it.
    pub fn key_variable(&self) -> Option<&str> {
        let usual = |api| if api == Api::Anthropic { "ANTHROPIC_API_KEY" } else { "OPENAI_API_KEY" };
        if self.key_env.is_some() || self.has_own_server() {
            self.key_env.as_deref()
        } else {
            self.api.map(usual)
        }
    }

    /// The settings to use with `backend`: these, if they are for that back end, and otherwise the defaults.
    pub(crate) fn for_backend(&self, backend: Backend) -> Self {
        Self { backend: Some(backend), ..Self::default() }.over(self)
    }

    /// These settings, with those of `base` for the keys that they leave out.
    fn over(self, base: &Self) -> Self {
        // Another API must not be handed the key that `base` has for its own.
        let is_elsewhere =
            (self.api.is_some() && self.api != base.api) || (self.url.is_some() && self.url != base.url);
        let mut base = if self.backend.is_some() && self.backend != base.backend {
            Self::default()
        } else {
            base.clone()
        };
        if is_elsewhere {
            base.url = None;
            base.key_env = None;
        }
        Self {
            backend: self.backend.or(base.backend),
            command: self.command.or(base.command),
            model: self.model.or(base.model),
            args: self.args.or(base.args),
            api: self.api.or(base.api),
            url: self.url.or(base.url),
            key_env: self.key_env.or(base.key_env),
            max_tokens: self.max_tokens.or(base.max_tokens),
            env: self.env.or(base.env),
            files: self.files.or(base.files),
            network: self.network.or(base.network),
            host_ports: self.host_ports.or(base.host_ports),
            timeout: self.timeout.or(base.timeout),
        }
    }

    fn problem(&self) -> Option<&'static str> {
        match (self.backend, self.command.as_deref()) {
            (Some(Backend::Command), None | Some([])) => {
                Some(r#"the `command` back end needs `command = ["program", …]`"#)
            }
            (None, Some(_)) => Some(r#"`command` is set, so add `backend = "command"`"#),
            (Some(Backend::Api), _) if self.api.is_none() || self.model.is_none() => {
                Some(r#"the `api` back end needs a `model`, and `api = "anthropic"` or `api = "openai"`"#)
            }
            (Some(Backend::Api), _) => self
                .url
                .as_ref()
                .and_then(|url| HttpOrigin::of(url).err())
                .map(|_| "`url` is not a plain http or https URL"),
            _ if self.api.is_some()
                || self.url.is_some()
                || self.key_env.is_some()
                || self.max_tokens.is_some() =>
            {
                Some(r#"`api`, `url`, `key_env` and `max_tokens` are for `backend = "api"`"#)
            }
            (Some(Backend::Command | Backend::Driver), _) if self.model.is_some() || self.args.is_some() => {
                Some("this back end takes no `model` or `args`")
            }
            _ => None,
        }
    }
}

impl Agents {
    pub(crate) fn for_stage(&self, stage: &Name) -> &Agent {
        self.by_stage.get(stage).unwrap_or(&self.default)
    }

    pub(super) fn build(
        file: &TomlFile,
        table: BTreeMap<Spanned<String>, toml::Value>,
        stages: &[Name],
    ) -> Result<Self> {
        let (nested, own): (Vec<_>, Vec<_>) = table.into_iter().partition(|(_, value)| value.is_table());
        let read = |span: std::ops::Range<usize>, table: toml::Value| {
            table.try_into::<Agent>().map_err(|error| file.error(span, error.message()))
        };
        let mut agents = Self::default();
        // Each key is first read alone, so that an error points at its own line.
        for (key, value) in &own {
            read(key.span(), toml::Table::from_iter([(key.get_ref().clone(), value.clone())]).into())?;
        }
        if let Some((first, _)) = own.first() {
            let table: toml::Table =
                own.iter().map(|(key, value)| (key.get_ref().clone(), value.clone())).collect();
            agents.default = read(first.span(), table.into())?;
            agents.default.problem().map_or(Ok(()), |problem| Err(file.error(first.span(), problem)))?;
        }
        for (key, table) in nested {
            let unknown = || {
                file.error(key.span(), format!("there is no stage `{}`", key.get_ref()))
                    .hints(suggest(key.get_ref(), stages))
            };
            let stage = stages.iter().find(|stage| stage.as_str() == key.get_ref()).ok_or_else(unknown)?;
            let agent = read(key.span(), table)?.over(&agents.default);
            agent.problem().map_or(Ok(()), |problem| Err(file.error(key.span(), problem)))?;
            agents.by_stage.insert(stage.clone(), agent);
        }
        Ok(agents)
    }
}
