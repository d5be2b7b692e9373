//! `[agent]`, and the tables under it that override it for one stage.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::Openings;
use crate::base::Result;
use crate::base::text::suggest;
use crate::base::toml_file::TomlFile;
use crate::policy::Name;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// The run parks, and whoever drives stagekeep answers with `agent submit`
    Driver,
    /// A program of the project's, which reads the request on stdin
    Command,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    pub backend: Option<Backend>,
    pub command: Option<Vec<String>>,
    env: Option<Vec<String>>,
    files: Option<Vec<String>>,
    network: Option<bool>,
    host_ports: Option<Vec<u16>>,
    #[serde(default, deserialize_with = "super::command::timeout")]
    timeout: Option<Duration>,
}

#[derive(Debug, Clone, Default)]
pub struct Agents {
    pub default: Agent,
    pub by_stage: BTreeMap<Name, Agent>,
}

impl Backend {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

impl Agent {
    pub fn openings(&self) -> Openings {
        let Self { env, files, network, host_ports, timeout, .. } = self.clone();
        Openings {
            network: network.unwrap_or(true),
            env: env.unwrap_or_default(),
            files: files.unwrap_or_default(),
            host_ports: host_ports.unwrap_or_default(),
            ports: Vec::new(),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        }
    }

    /// Two agents with the same identity are the same model behind the same program.
    pub fn identity(&self) -> String {
        format!("{:?} {:?}", self.backend, self.command)
    }

    /// These settings, unless the command line chose another back end than they are for.
    pub fn for_backend(&self, backend: Backend) -> Self {
        Self { backend: Some(backend), ..Self::default() }.over(self)
    }

    fn over(self, base: &Self) -> Self {
        // Another back end must not be handed this one's key.
        let base = if self.backend.is_some() && self.backend != base.backend {
            Self::default()
        } else {
            base.clone()
        };
        Self {
            backend: self.backend.or(base.backend),
            command: self.command.or(base.command),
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
            _ => None,
        }
    }
}

impl Agents {
    pub fn for_stage(&self, stage: &Name) -> &Agent {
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
        // Key by key first, so that an error points at its own line.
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
