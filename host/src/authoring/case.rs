//! A test case of a stage: its folder, its `case.toml`, and the config that it is run with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::StageProject;
use super::script::{AgentTurn, CommandTurn, HttpTurn};
use crate::base::toml_file::TomlFile;
use crate::base::{Error, Result, files};
use crate::net::HttpOrigin;
use crate::policy::Grant;
use crate::store;

const MAX_BYTES: u64 = 16 * bytesize::MIB;

pub struct Case {
    pub(super) folder: PathBuf,
    pub(super) settings: Settings,
}

/// The keys of `case.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    /// Whether the stage runs as under `check` without `--fix`.
    pub check: bool,
    /// Whether the stage is meant to end in error.
    pub errs: bool,
    pub args: Vec<String>,
    pub config: toml::Table,
    pub vars: BTreeMap<String, Value>,
    /// Keys of the stage's table in the config. By default the stage is granted all that it requests.
    pub grant: toml::Table,
    pub secrets: toml::Table,
    /// The spec that the run is about.
    pub spec: Option<String>,
    pub agent: Vec<AgentTurn>,
    pub command: Vec<CommandTurn>,
    pub http: Vec<HttpTurn>,
    /// The person's answers, in order.
    pub person: Vec<String>,
}

impl Case {
    pub fn load(project: &StageProject, name: &str) -> Result<Self> {
        let folder = project.folder.join("tests").join(name);
        let bytes = files::read_within(&folder.join("case.toml"), MAX_BYTES)?.unwrap_or_default();
        Ok(Self { settings: TomlFile::new(format!("tests/{name}/case.toml"), bytes)?.parse()?, folder })
    }

    pub fn expected_path(&self) -> PathBuf {
        self.folder.join("expected.txt")
    }

    pub fn expected(&self) -> Result<Option<String>> {
        let path = self.expected_path();
        files::read_within(&path, MAX_BYTES)?
            .map(|bytes| store::decode(&path.to_string_lossy(), bytes))
            .transpose()
    }

    /// The config of a project that has added the stage, with the case's grant and settings.
    pub(super) fn config(&self, project: &StageProject) -> Result<TomlFile> {
        let settings = &self.settings;
        let mut grant: Grant = project.manifest.requests.clone();
        grant.http = settings
            .http
            .iter()
            .filter_map(|turn| HttpOrigin::of(&turn.url).ok())
            .map(|origin| origin.to_string())
            .collect();
        grant.secrets = settings.secrets.keys().cloned().collect();
        let named = grant
            .commands
            .iter()
            .filter(|name| *name != "*")
            .chain(settings.command.iter().map(|turn| &turn.name));
        let commands: BTreeMap<_, _> =
            named.map(|name| (name, json!({"run": "scripted", "args": true}))).collect();

        let mut stage: serde_json::Map<_, _> =
            grant.settings().into_iter().map(|(key, value)| (key.into(), value)).collect();
        stage.extend(settings.grant.iter().map(|(key, value)| (key.clone(), json!(value))));
        let mut config = json!(settings.config);
        if let Some(config) = config.as_object_mut() {
            config.entry("context").or_insert(json!(settings.vars.keys().collect::<Vec<_>>()));
        }
        stage.extend(
            [("source", json!(project.output())), ("args", json!(settings.args)), ("config", config)]
                .map(|(key, value)| (key.into(), value)),
        );
        let whole = json!({"commands": commands, "secrets": settings.secrets, "stages": {project.name.as_str(): stage}});
        let text = toml::to_string(&whole)
            .map_err(|error| Error::input(format!("the case makes no config: {error}")))?;
        Ok(TomlFile { name: "the config made from case.toml".into(), text })
    }
}
