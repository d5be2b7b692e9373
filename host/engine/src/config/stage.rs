//! Puts a stage together: its bytes, what it holds, its limits and its settings.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lock::{LOCK_PATH, Pin, installed_path, is_remote};
use super::shapes::{Located, StageShape};
use super::{Config, Template, VarPath, Variables, bundled};
use crate::base::text::suggest;
use crate::base::{Error, Result};
use crate::policy::{Access, Globs, Grant, LimitSettings, Limits, Name, Origin, Program};

/// The config key that lists the variables a stage may see. The stage is not given this key.
pub(super) const CONTEXT: &str = "context";

pub struct Stage {
    pub name: Name,
    pub program: Arc<Program>,
    /// The path of the stage's file. `None` for bytes that ship with stagekeep.
    pub source: Option<String>,
    pub access: Arc<Access>,
    pub limits: Limits,
    pub config: Map<String, Value>,
    pub context: Vec<VarPath>,
    pub args: Vec<String>,
    /// Whether the files in scope are added to `args`.
    pub pass_files: bool,
    pub origin: Origin,
}

/// What the flags of `run` add to a stage. They need no trust, since the person has just typed them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Overrides {
    pub grant: Grant,
    pub limits: LimitSettings,
    /// Keys, and values as they were typed.
    pub config: Vec<(String, String)>,
    pub args: Vec<String>,
}

pub(super) fn check_shape(name: &Name, table: &Located<StageShape>, config: &Config) -> Result<()> {
    let Config { commands, secrets, .. } = config;
    if let Some(unknown) = table.value.secrets.iter().find(|secret| !secrets.contains_key(*secret)) {
        return Err(table
            .error(format!("there is no [secrets.{unknown}]"))
            .hints(suggest(unknown.as_str(), secrets.keys())));
    }
    let mut granted = table.value.commands.iter().flatten();
    if let Some(unknown) = granted.find(|command| *command != "*" && !commands.contains_key(command.as_str()))
    {
        return Err(table
            .error(format!("there is no command `{unknown}` under [commands]"))
            .hints(suggest(unknown, commands.keys())));
    }
    match (&table.value.source, &table.value.uses) {
        (Some(_), Some(_)) => Err(table.error("a stage has `source` or `use`, not both")),
        (None, Some(used)) if bundled::bytes(used.get_ref()).is_none() => Err(table
            .file
            .error(used.span(), format!("no bundled stage is called `{}`", used.get_ref()))
            .hints(suggest(used.get_ref().as_str(), bundled::names()))),
        (None, None) if bundled::bytes(name).is_none() => Err(table
            .error(format!("no bundled stage is called `{name}`, so it needs a `source` or a `use`"))
            .hints(suggest(name.as_str(), bundled::names()))),
        _ if table.value.exclude.written().iter().any(|glob| glob.starts_with(['!', '@'])) => {
            Err(table.error("`exclude` takes plain globs, with no `!` or `@` in front"))
        }
        _ => Ok(()),
    }
}

impl Config {
    /// The stage, ready to run.
    pub fn stage(&self, name: &Name, overrides: &Overrides) -> Result<Stage> {
        self.unchecked_stage(name)?.finish(overrides, self.stages.get(name))
    }

    /// The stage, without checking its settings against its schema. It is for looking at, not for running.
    pub fn unchecked_stage(&self, name: &Name) -> Result<Stage> {
        let table = self.stages.get(name);
        let no_table = StageShape::default();
        let shape = table.map_or(&no_table, |table| &table.value);
        let program = self.program(name)?;
        if shape.source.is_some()
            && let Some(trusted) = &self.trusted
        {
            trusted.check_stage(name, program.digest)?;
        }

        // Under its own name, a bundled stage keeps its built-in grant for each key that the project leaves out.
        let keeps_default = shape.source.is_none() && shape.uses.is_none();
        let default = match &program.manifest {
            Some(manifest) if keeps_default => manifest.requests.clone(),
            _ => Grant::default(),
        };
        let excluded = || shape.exclude.written().iter().map(|glob| format!("!{glob}"));
        let globs = |set: &Option<Globs>, default: Globs| match set.clone().unwrap_or(default) {
            globs if globs.is_empty() => Ok(globs),
            globs => globs.with(excluded()).map_err(Error::input),
        };
        let granted = Grant {
            read: globs(&shape.read, default.read)?,
            write: globs(&shape.write, default.write)?,
            executable: globs(&shape.executable, default.executable)?,
            commands: shape.commands.clone().unwrap_or(default.commands),
            agent: shape.agent.or(default.agent),
            specs: shape.specs.or(default.specs),
            forge: shape.forge.clone().unwrap_or(default.forge),
            http: shape.http.iter().map(ToString::to_string).collect(),
            secrets: shape.secrets.iter().map(ToString::to_string).collect(),
        };

        let mut stage = Stage::new(name.clone(), program, granted, Origin::Config);
        stage.source = shape.source.as_ref().map(|source| source.get_ref().clone());
        stage.limits = stage.limits.with(&self.limits).with(&shape.limits);
        stage.args.clone_from(&shape.args);
        stage.pass_files = shape.pass_files;
        stage.config =
            shape.config.iter().map(|(key, value)| (key.get_ref().clone(), to_json(value))).collect();
        Ok(stage)
    }

    /// The stage of `run FILE`, which for a saved run is the copy that was kept.
    pub(crate) fn file_stage(&self, path: &Path, label: &str, overrides: &Overrides) -> Result<Stage> {
        let stage = match self.source.saved_program(&name_of_file(path)) {
            Some(saved) => Stage::holding_nothing(path, label, saved?),
            None => Stage::from_file(path, label)?,
        };
        stage.finish(overrides, None)
    }

    /// The name and the `source` of each stage that has one.
    pub fn sources(&self) -> impl Iterator<Item = (&Name, &str)> {
        self.stages
            .iter()
            .filter_map(|(name, table)| Some((name, table.value.source.as_ref()?.get_ref().as_str())))
    }

    pub fn pin(&self, name: &Name, source: &str) -> Result<&Pin> {
        self.lock.stages.get(name).filter(|pin| pin.source == source).ok_or_else(|| {
            Error::input(format!(
                "{LOCK_PATH} has no digest for stage `{name}` from {source}, and a run downloads nothing"
            ))
            .hint(format!("run `stagekeep stage update {name}`"))
            .next(format!("stagekeep stage update {name}"))
        })
    }

    /// Whether the stage's `source` names a file that isn't there, as before its first build.
    pub fn lacks_file(&self, name: &Name) -> Result<bool> {
        let source = self.sources().find(|(other, source)| *other == name && !is_remote(source));
        source.map_or(Ok(false), |(_, source)| Ok(self.source.program(source)?.is_none()))
    }

    fn program_at(&self, name: &Name, source: &str, missing: impl FnOnce() -> Error) -> Result<Program> {
        if is_remote(source) {
            let digest = self.pin(name, source)?.digest;
            return Program::open(&installed_path(digest)?)
                .ok()
                .flatten()
                .filter(|program| program.digest == digest)
                .ok_or_else(|| {
                    Error::input(format!(
                        "stage `{name}` is not installed as it is locked, and a run downloads nothing"
                    ))
                    .hint("run `stagekeep stage sync`")
                    .next("stagekeep stage sync")
                });
        }
        let program = self.source.program(source)?.ok_or_else(missing)?;
        if self.pin(name, source).is_ok_and(|pin| pin.digest != program.digest) {
            return Err(Error::input(format!(
                "`{source}` is not the file that {LOCK_PATH} has for stage `{name}`"
            ))
            .hint(format!("if you rebuilt it, run `stagekeep stage update {name}`"))
            .next(format!("stagekeep stage update {name}")));
        }
        Ok(program)
    }

    /// The stage's bytes, with no regard to trust.
    pub(super) fn program(&self, name: &Name) -> Result<Program> {
        if let Some(saved) = self.source.saved_program(name) {
            return saved;
        }
        let table = self.stages.get(name);
        if let Some((table, source)) = table.and_then(|table| Some((table, table.value.source.as_ref()?))) {
            return self.program_at(name, source.get_ref(), || {
                let error = table.file.error(
                    source.span(),
                    format!("`{}` does not exist", self.source.label(source.get_ref())),
                );
                error.hint(
                    "`source` is a path from the repository's root; build the stage or correct the path",
                )
            });
        }
        let used = table.and_then(|table| table.value.uses.as_ref()).map_or(name, |used| used.get_ref());
        let (digest, bytes) =
            bundled::bytes(used).ok_or_else(|| Error::input(format!("there is no stage `{used}`")))?;
        Program::with_digest(digest, bytes.into())
    }
}

impl Stage {
    /// The stage in the file at `path`, with no grant and no settings.
    pub fn from_file(path: &Path, label: &str) -> Result<Self> {
        let program = Program::open(path).map_err(|error| error.about(format!("cannot load `{label}`")))?;
        let program = program.ok_or_else(|| Error::input(format!("`{label}` does not exist")))?;
        Ok(Self::holding_nothing(path, label, program))
    }

    fn holding_nothing(path: &Path, label: &str, program: Program) -> Self {
        Self {
            source: Some(label.to_owned()),
            ..Self::new(name_of_file(path), program, Grant::default(), Origin::Flags)
        }
    }

    pub(crate) fn has_effects(&self) -> bool {
        self.access.has_effects() && !self.program.is_per_file()
    }

    /// What the stage is given: its config, with the templates filled in, and the variables that it may see.
    pub fn given(&self, variables: &Variables) -> Result<(Value, Value)> {
        let in_context = |error: Error| error.about(format!("in the `context` of stage `{}`", self.name));
        let seen = self
            .context
            .iter()
            .map(|path| Ok((path.to_string(), variables.get(path).map_err(in_context)?.clone())));
        let seen = seen.collect::<Result<Map<_, _>>>()?;
        let mut config = self.config.clone();
        for (key, template) in self.templates() {
            config.insert(key.into(), template.fill(variables).map_err(in_context)?.into());
        }
        Ok((config.into(), seen.into()))
    }

    fn templates(&self) -> impl Iterator<Item = (&str, Template)> {
        let keys = self.program.manifest.iter().flat_map(|manifest| &manifest.templates);
        keys.filter_map(|key| Some((key.as_str(), Template(self.config.get(key)?.as_str()?.into()))))
    }

    fn new(name: Name, program: Program, granted: Grant, origin: Origin) -> Self {
        let requested = program.manifest.as_ref().map(|manifest| manifest.requests.clone());
        let access = Arc::new(Access { granted, requested });
        Self {
            name,
            program: Arc::new(program),
            source: None,
            access,
            limits: Limits::default(),
            config: Map::new(),
            context: Vec::new(),
            args: Vec::new(),
            pass_files: false,
            origin,
        }
    }

    /// Adds `overrides`, and checks the settings against the stage's schema. `table` is where they were written.
    fn finish(mut self, overrides: &Overrides, table: Option<&Located<StageShape>>) -> Result<Self> {
        let granted = &mut Arc::make_mut(&mut self.access).granted;
        *granted = granted.with(&overrides.grant).map_err(Error::input)?;
        self.limits = self.limits.with(&overrides.limits);
        self.args.extend_from_slice(&overrides.args);
        let schema = self.program.manifest.as_ref().and_then(|manifest| manifest.config.as_ref());
        for (key, text) in &overrides.config {
            let is_text = schema.is_some_and(|schema| schema.json()["properties"][key]["type"] == "string");
            let typed = if is_text { None } else { text.parse().ok() };
            self.config.insert(key.clone(), typed.as_ref().map_or_else(|| text.as_str().into(), to_json));
        }

        let name = &self.name;
        let bad_key = |key: &str, message: String| {
            let message = format!("bad config for stage `{name}`: {message}");
            let is_from_a_flag = overrides.config.iter().any(|(flag, _)| flag == key);
            match table {
                None => Error::input(message),
                Some(_) if is_from_a_flag => Error::input(message),
                Some(table) => {
                    let written = table.value.config.keys().find(|written| written.get_ref() == key);
                    table.file.error(
                        written
                            .map(|written| written.span())
                            .filter(|span| !span.is_empty())
                            .unwrap_or(table.span.clone()),
                        message,
                    )
                }
            }
        };
        if let Some(context) = self.config.remove(CONTEXT) {
            self.context = serde_json::from_value(context)
                .map_err(|error| bad_key(CONTEXT, format!("`{CONTEXT}` is a list of variables: {error}")))?;
        }
        for (key, template) in self.templates() {
            if let Some(hidden) =
                template.variables().find(|path| !self.context.iter().any(|listed| path.is_within(listed)))
            {
                return Err(bad_key(
                    key,
                    format!("`{key}` uses `{hidden}`, which its `{CONTEXT}` doesn't list"),
                )
                .hint(format!("only listed variables leave the run: add \"{hidden}\" to `{CONTEXT}`")));
            }
        }
        if let Some(schema) = schema.filter(|schema| !(self.config.is_empty() && schema.accepts_empty())) {
            let fault = schema.fault_in(&Value::Object(self.config.clone()));
            if let Some(fault) =
                fault.map_err(|why| Error::input(format!("bad manifest in stage `{name}`: {why}")))?
            {
                let known = schema.json()["properties"].as_object();
                let unknown =
                    self.config.keys().find(|key| known.is_some_and(|known| !known.contains_key(*key)));
                let key = fault.at.split('/').nth(1).or(unknown.map(String::as_str)).unwrap_or_default();
                let hint = unknown.zip(known).and_then(|(unknown, known)| suggest(unknown, known.keys()));
                return Err(bad_key(key, fault.to_string()).hints(hint));
            }
        }
        Ok(self)
    }
}

/// The stage's name is that of its file. With the name in its manifest, a stranger's stage could pass for one of ours.
fn name_of_file(path: &Path) -> Name {
    Name::from_any(&path.file_stem().unwrap_or_default().to_string_lossy())
}

pub(super) fn to_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.as_str().into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::Float(number) => (*number).into(),
        toml::Value::Boolean(flag) => (*flag).into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.iter().map(to_json).collect(),
        toml::Value::Table(table) => table.iter().map(|(key, value)| (key.clone(), to_json(value))).collect(),
    }
}
