//! The config file as it is written. An unknown key is an error, so that a typo can't drop a check.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::stage::CONTEXT;
use super::{Budget, Command, Condition, ForEach, ForgeSettings, Proof, Template, VarPath};
use crate::base::Error;
use crate::base::toml_file::TomlFile;
use crate::net::HttpOrigin;
use crate::policy::{AgentRight, ForgeVerb, Globs, LimitSettings, Name, SpecsRight};

#[derive(Deserialize, Default, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "stagekeep.toml")]
pub struct ConfigShape {
    /// For every stage.
    pub limits: LimitSettings,
    /// The only native programs that run, by name. `setup`, `test`, `lint`, `build`, `dev` and `health` have a meaning.
    #[schemars(with = "BTreeMap<String, OrShort<Command>>")]
    pub commands: BTreeMap<Spanned<Name>, OrShort<Command>>,
    /// Who answers agent steps.
    #[schemars(with = "super::schema::Agents")]
    pub agent: BTreeMap<Spanned<String>, toml::Value>,
    /// Where pull requests live.
    pub forge: ForgeSettings,
    /// For one unattended invocation.
    pub budget: Budget,
    /// For the gated route.
    pub gates: super::GateSettings,
    /// The project's own rules.
    #[schemars(with = "Vec<super::gates::GuardShape>")]
    pub guard: Vec<super::Guard>,
    /// Headers that the host adds to stages' requests, by name.
    #[schemars(with = "BTreeMap<String, super::Secret>")]
    pub secrets: BTreeMap<Name, super::Secret>,
    /// Stages to add or adjust, by name.
    #[schemars(with = "BTreeMap<String, StageShape>")]
    pub stages: BTreeMap<Spanned<Name>, StageShape>,
    /// Routes to add or adjust, by name.
    #[schemars(with = "BTreeMap<String, RouteShape>")]
    pub routes: BTreeMap<Spanned<Name>, RouteShape>,
}

#[derive(Deserialize, Default, Clone, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Stage")]
pub struct StageShape {
    /// Its file from the repository's root, or an `oci://` or `https://` address in the lock. Under a bundled stage's name, it replaces that stage.
    #[schemars(with = "Option<String>")]
    pub source: Option<Spanned<String>>,
    /// A bundled stage to run under this name, with its own grant and config.
    #[serde(rename = "use")]
    #[schemars(with = "Option<String>")]
    pub uses: Option<Spanned<Name>>,
    /// A stage in whose place it runs: in every route, and in that stage's role in a build. It gets none of that stage's grant.
    #[schemars(with = "Option<String>")]
    pub replaces: Option<Spanned<Name>>,
    /// Globs that it may read.
    pub read: Option<Globs>,
    /// Globs that it may create, change or remove. This doesn't imply `read`.
    pub write: Option<Globs>,
    /// Globs where it may set or clear the executable bit.
    pub executable: Option<Globs>,
    /// The commands that it may run; `"*"` is all. Through them it sees the whole tree.
    pub commands: Option<Vec<String>>,
    /// An agent that edits sees the whole tree. Agents have the network.
    pub agent: Option<AgentRight>,
    /// `write` is to plan tasks, draft specs and add questions. No stage sets a status or readies a spec.
    pub specs: Option<SpecsRight>,
    /// What it may do at the forge, within what the host enforces.
    pub forge: Option<Vec<ForgeVerb>>,
    /// The origins that it may send requests to.
    pub http: Vec<HttpOrigin>,
    /// The secrets that the host may add to those requests.
    pub secrets: Vec<Name>,
    /// Globs left out of `read`, `write` and `executable`.
    pub exclude: Globs,
    /// Its arguments.
    pub args: Vec<String>,
    /// Appends the files in scope to `args`, for a plain WASI command.
    pub pass_files: bool,
    /// Over the project's own.
    pub limits: LimitSettings,
    /// Its own settings, checked against its manifest's schema. `context` lists the only variables that it may see.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub config: BTreeMap<Spanned<String>, toml::Value>,
}

impl StageShape {
    /// The project's table on top of the built-in one of the same name.
    pub fn over(mut self, built_in: Option<Self>) -> Self {
        let Some(built_in) = built_in else { return self };
        self.inherit_from_replaced(&built_in);
        if self.source.is_some() || self.uses.is_some() {
            return self;
        }
        for (key, value) in built_in.config {
            self.config.entry(Spanned::new(0..0, key.into_inner())).or_insert(value);
        }
        Self {
            uses: built_in.uses,
            read: self.read.or(built_in.read),
            write: self.write.or(built_in.write),
            executable: self.executable.or(built_in.executable),
            commands: self.commands.or(built_in.commands),
            agent: self.agent.or(built_in.agent),
            specs: self.specs.or(built_in.specs),
            forge: self.forge.or(built_in.forge),
            ..self
        }
    }

    /// Takes the limits and the `context` of the stage that this one replaces, where it sets none itself. Other
    /// settings are for that stage's own program, and no grant is ever inherited.
    pub fn inherit_from_replaced(&mut self, replaced: &Self) {
        if let Some(context) = replaced.config.get(CONTEXT) {
            self.config.entry(Spanned::new(0..0, CONTEXT.into())).or_insert(context.clone());
        }
        let own = std::mem::take(&mut self.limits.0);
        self.limits.0 = replaced.limits.0.clone().into_iter().chain(own).collect();
    }
}

#[derive(Deserialize, Default, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Route")]
pub struct RouteShape {
    /// What it does.
    pub description: Option<String>,
    /// A route in whose place it runs, wherever that one is named.
    #[schemars(with = "Option<String>")]
    pub replaces: Option<Spanned<Name>>,
    /// Goes on after a step that fails.
    pub keep_going: Option<bool>,
    /// The input that it is for, in words. This makes it a row of the route table.
    #[serde(rename = "for")]
    pub about: Option<String>,
    /// What the host has to find in the input.
    pub needs: Option<super::Fact>,
    /// Regular expressions that choose it with no model call.
    pub matches: Option<Vec<String>>,
    /// The route that builds a spec which it captures.
    #[schemars(with = "Option<String>")]
    pub builds: Option<Spanned<Name>>,
    /// The next step to name when it ends.
    pub recommend: Option<Template>,
    /// Replaces a bundled route's steps. A string is a stage.
    #[schemars(with = "Option<Vec<OrShort<StepShape>>>")]
    pub steps: Option<Vec<Spanned<OrShort<StepShape>>>>,
    /// Adds to a bundled route's steps.
    #[schemars(with = "Option<Vec<OrShort<StepShape>>>")]
    pub extend: Option<Vec<Spanned<OrShort<StepShape>>>>,
}

#[derive(Deserialize, Default, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Step")]
pub struct StepShape {
    /// Runs this stage.
    pub stage: Option<Name>,
    /// Runs this route.
    pub route: Option<Name>,
    /// Runs this route on a copy that is thrown away.
    pub scratch: Option<Name>,
    /// Runs this route, and undoes it if it fails.
    #[serde(rename = "try")]
    pub attempt: Option<Name>,
    /// Has the host establish a fact.
    pub prove: Option<Proof>,
    /// Commits, with this message.
    pub commit: Option<Template>,
    /// Stops for a person, at a gate of this name.
    pub gate: Option<Name>,
    /// The gate's question.
    pub ask: Option<Template>,
    /// What jumps and variables call it.
    pub name: Option<Name>,
    /// It runs only if this holds.
    pub when: Option<Condition>,
    /// The step after a pass, or `end`, `fail` or `human`.
    pub next: Option<Name>,
    /// As `next`, after a failure.
    pub on_fail: Option<Name>,
    /// As `next`, after an error.
    pub on_error: Option<Name>,
    /// Variables to set from its results.
    #[schemars(with = "BTreeMap<String, String>")]
    pub outputs: BTreeMap<Name, VarPath>,
    /// Runs it for each item.
    pub for_each: Option<ForEach>,
    /// The variable that holds the item.
    #[serde(rename = "as")]
    pub item: Option<Name>,
    /// Repeats it while it fails.
    pub max_rounds: Option<u32>,
    /// Measures changes from the tree that this step starts on.
    pub narrow: bool,
    /// In `extend`, the step to put it in front of.
    pub before: Option<Name>,
}

impl Short for StepShape {
    const EXPECTED: &str = r#"a stage's name, or a table such as { stage = "name" }"#;

    fn from_short(text: &str) -> Result<Self, String> {
        Ok(Self { stage: Some(Name::parse(text)?), ..Self::default() })
    }
}

/// A table that can also be written as one string.
pub trait Short: Sized {
    const EXPECTED: &str;

    fn from_short(text: &str) -> Result<Self, String>;
}

/// Unlike an untagged enum, this keeps the table's own errors and their positions.
pub struct OrShort<T>(pub T);

impl<'de, T: Short + Deserialize<'de>> Deserialize<'de> for OrShort<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Short + Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(T::EXPECTED)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                T::from_short(text).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

/// A value, and where it was written.
#[derive(Debug, Clone)]
pub struct Located<T> {
    pub file: Arc<TomlFile>,
    pub span: Range<usize>,
    pub value: T,
}

impl<T> Located<T> {
    pub fn error(&self, message: impl AsRef<str>) -> Error {
        self.file.error(self.span.clone(), message)
    }
}
