//! The project's config: its stages and routes on top of the bundled ones, and whether this user
//! trusts it.

mod agent;
pub mod bundled;
mod command;
mod condition;
pub mod edit;
mod forge;
mod gates;
pub mod install;
pub mod lock;
pub mod pre_commit;
mod proof;
mod replacing;
mod role;
mod route;
mod row;
mod schema;
mod secret;
mod shapes;
mod source;
mod stage;
pub mod starter;
mod template;
mod tests_run;
pub mod trust;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use agent::{Agent, Agents, Api, Backend};
pub use command::{ChildPermissions, Command};
pub use condition::Condition;
pub use forge::{Budget, ForgeSettings};
pub(crate) use forge::{ForgeKind, MergeStyle};
pub(crate) use gates::GateSettings;
pub use gates::{Guard, Rule};
pub(crate) use proof::Proof;
pub use role::Role;
pub(crate) use route::ForEach;
pub use route::{Action, Jump, Route, Step};
pub(crate) use row::Fact;
pub use row::Row;
pub use schema::schema;
pub(crate) use secret::{FORGE_TOKENS, Secret};
pub use source::ConfigSource;
pub(crate) use source::Saved;
pub use stage::{Overrides, Stage};
pub use template::Template;
use toml::Spanned;
pub(crate) use variables::VarPath;
pub use variables::Variables;

use self::replacing::Replacements;
use self::shapes::{ConfigShape, Located, StageShape};
use crate::base::text::suggest;
use crate::base::toml_file::TomlFile;
use crate::base::{Error, Result};
use crate::policy::{CONFIG_PATH, LimitSettings, Name};
use crate::repo::Repo;

pub struct Config {
    source: ConfigSource,
    /// `None` where the project has no config.
    file: Option<Arc<TomlFile>>,
    /// The digests that this user trusted. `None` where no trust is needed, or none was asked for.
    trusted: Option<trust::TrustRecord>,
    limits: LimitSettings,
    stages: BTreeMap<Name, Located<StageShape>>,
    routes: BTreeMap<Name, Route>,
    stage_replacements: Replacements,
    route_replacements: Replacements,
    pub commands: BTreeMap<Name, Command>,
    pub agents: Agents,
    pub forge: ForgeSettings,
    pub budget: Budget,
    pub gates: GateSettings,
    pub guards: Vec<Guard>,
    pub secrets: BTreeMap<Name, Secret>,
    pub lock: lock::Lock,
}

impl Config {
    /// The config that may run: from `revision` if one is named, and otherwise from the checkout,
    /// once this user has trusted it.
    pub fn load(repo: &Repo, revision: Option<&str>) -> Result<Self> {
        let mut config = Self::read(ConfigSource::new(repo, revision)?)?;
        if revision.is_none() && config.file.is_some() {
            config.trusted = Some(trust::require(repo, &config)?);
        }
        Ok(config)
    }

    /// Reads a config without asking whether it is trusted, to show it or to resume a run that began with it.
    pub fn read(source: ConfigSource) -> Result<Self> {
        let file = source.config()?;
        Self::parse(source, file)
    }

    pub fn parse(source: ConfigSource, file: Option<TomlFile>) -> Result<Self> {
        let mut config = Self::bare(source);
        config.file = file.map(Arc::new);
        if config.exists() {
            config.lock = config.source.lock()?;
        }
        config.add(&Arc::new(config.source.bundled()))?;
        if let Some(file) = config.file.clone() {
            config.add(&file)?;
        }
        Ok(config)
    }

    /// An empty config, without even the bundled routes.
    pub fn bare(source: ConfigSource) -> Self {
        Self {
            source,
            file: None,
            trusted: None,
            limits: LimitSettings::default(),
            stages: BTreeMap::new(),
            routes: BTreeMap::new(),
            stage_replacements: Replacements::default(),
            route_replacements: Replacements::default(),
            commands: BTreeMap::new(),
            agents: Agents::default(),
            forge: ForgeSettings::default(),
            budget: Budget::default(),
            gates: GateSettings::default(),
            guards: Vec::new(),
            secrets: BTreeMap::new(),
            lock: lock::Lock::default(),
        }
    }

    /// What a run needs to go on with this config and these stages.
    pub fn saved<'a>(&self, stages: impl Iterator<Item = &'a Stage>) -> Saved {
        let programs = stages.map(|stage| (stage.name.clone(), stage.program.digest)).collect();
        Saved { bundled: self.source.bundled(), project: self.file.as_deref().cloned(), programs }
    }

    /// Lays one file, the bundled one or the project's, over the config so far.
    fn add(&mut self, file: &Arc<TomlFile>) -> Result<()> {
        let ConfigShape { limits, commands, agent, forge, budget, gates, guard, secrets, stages, routes } =
            file.parse()?;
        self.limits = limits;
        self.forge = forge;
        self.budget = budget;
        self.gates = gates;
        self.guards = guard;
        self.secrets = secrets;
        self.commands.extend(commands.iter().map(|(name, it)| (name.get_ref().clone(), it.0.clone())));
        for (name, command) in &commands {
            if let Some(fault) = command.0.fault(name.get_ref(), &self.commands) {
                return Err(file.error(name.span(), fault));
            }
        }
        let replaces_key = |name: &Spanned<Name>, key: &Option<Spanned<Name>>| {
            let key = key.as_ref()?;
            let key = Located { file: file.clone(), span: key.span(), value: key.get_ref().clone() };
            Some((name.get_ref().clone(), key))
        };
        let stage_keys: Vec<_> =
            stages.iter().filter_map(|(name, it)| replaces_key(name, &it.replaces)).collect();
        let route_keys: Vec<_> =
            routes.iter().filter_map(|(name, it)| replaces_key(name, &it.replaces)).collect();
        replacing::refuse_unused_settings(file, &stages, &stage_keys)?;
        for (name, shape) in stages {
            let built_in = self.stages.remove(name.get_ref()).map(|table| table.value);
            let shape = Located { file: file.clone(), span: name.span(), value: shape.over(built_in) };
            stage::check_shape(name.get_ref(), &shape, self)?;
            self.stages.insert(name.into_inner(), shape);
        }
        self.agents = Agents::build(file, agent, &self.stage_names())?;
        for (name, shape) in routes {
            let shape = Located { file: file.clone(), span: name.span(), value: shape };
            let mut route = Route::build(shape, self.routes.remove(name.get_ref()))?;
            route.is_the_projects = self.file.as_ref().is_some_and(|own| Arc::ptr_eq(own, file));
            self.routes.insert(name.into_inner(), route);
        }
        self.replace_stages(&stage_keys)?;
        self.check_judging_roles()?;
        self.replace_routes(&route_keys)?;
        route::check_references(&self.routes, &self.stage_names(), &self.commands)
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// The limits that the project sets for every stage.
    pub fn limits(&self) -> &LimitSettings {
        &self.limits
    }

    pub fn command(&self, name: &str) -> Result<(&Name, &Command)> {
        self.commands.get_key_value(name).ok_or_else(|| {
            Error::input(format!("there is no command `{name}` under [commands] in {CONFIG_PATH}"))
                .hints(suggest(name, self.commands.keys()))
        })
    }

    /// The commands that prepare for the command `name`, in the order that they run. `None` stands for an agent or a person.
    pub(crate) fn setups_of(&self, name: Option<&Name>) -> impl Iterator<Item = (&Name, &Command)> + use<'_> {
        let setup_of = |name: &str| self.commands.get(name)?.setup.as_ref().map(Name::as_str);
        let last = name.and_then(|name| setup_of(name.as_str())).unwrap_or(Command::SETUP);
        setup_of(last).into_iter().chain([last]).filter_map(|name| self.commands.get_key_value(name))
    }

    /// The commands that are checks.
    pub fn checks(&self) -> impl Iterator<Item = &Name> {
        self.commands.iter().filter(|(name, command)| command.is_check(name)).map(|(name, _)| name)
    }

    pub fn routes(&self) -> &BTreeMap<Name, Route> {
        &self.routes
    }

    /// The routes that are rows of the table which `flow` routes its input by.
    pub fn rows(&self) -> impl Iterator<Item = (&Name, &Route)> {
        self.routes.iter().filter(|(_, route)| !route.row.about.is_empty())
    }

    /// A route that has been replaced has the steps of its replacement.
    pub fn route(&self, name: &str) -> Result<&Route> {
        let unknown =
            || Error::input(format!("there is no route `{name}`")).hints(suggest(name, self.routes.keys()));
        self.routes.get(name).ok_or_else(unknown)
    }

    /// The names of the bundled and the configured stages, sorted.
    pub fn stage_names(&self) -> Vec<Name> {
        let mut names: Vec<_> = bundled::names().chain(self.stages.keys().cloned()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether the project's own file has a table for this stage.
    pub fn sets_stage(&self, name: &Name) -> bool {
        self.stages
            .get(name)
            .zip(self.file.as_ref())
            .is_some_and(|(table, file)| Arc::ptr_eq(&table.file, file))
    }

    pub fn stage_name(&self, text: &str) -> Result<Name> {
        let names = self.stage_names();
        let unknown = || Error::input(format!("there is no stage `{text}`")).hints(suggest(text, &names));
        names.iter().find(|name| name.as_str() == text).cloned().ok_or_else(unknown)
    }

    /// Every step that running `route` could reach, each once.
    pub fn steps_under<'a>(&'a self, route: &'a Route) -> Vec<&'a Step> {
        let mut steps: Vec<&Step> = route.steps.iter().collect();
        let mut seen = Vec::new();
        let mut next = 0;
        while let Some(step) = steps.get(next) {
            if let Some(name) = step.action.route().filter(|name| !seen.contains(name)) {
                seen.push(name);
                steps.extend(&self.routes[name].steps);
            }
            next += 1;
        }
        steps
    }
}
