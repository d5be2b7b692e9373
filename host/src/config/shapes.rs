//! The config file as it is written. An unknown key is an error, so that a typo can't drop a check.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::{Budget, Command, Condition, ForEach, ForgeSettings, Proof, Template, VarPath};
use crate::base::Error;
use crate::base::toml_file::TomlFile;
use crate::net::Origin;
use crate::policy::{AgentRight, ForgeVerb, Globs, LimitSettings, Name, SpecsRight};

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigShape {
    pub limits: LimitSettings,
    pub commands: BTreeMap<Spanned<Name>, OrShort<Command>>,
    pub agent: BTreeMap<Spanned<String>, toml::Value>,
    pub forge: ForgeSettings,
    pub budget: Budget,
    pub gates: super::GateSettings,
    pub guard: Vec<super::Guard>,
    pub secrets: BTreeMap<Name, super::Secret>,
    pub stages: BTreeMap<Spanned<Name>, StageShape>,
    pub routes: BTreeMap<Spanned<Name>, RouteShape>,
}

#[derive(Deserialize, Default, Clone)]
#[serde(default, deny_unknown_fields)]
pub struct StageShape {
    pub source: Option<Spanned<String>>,
    #[serde(rename = "use")]
    pub uses: Option<Spanned<Name>>,
    pub read: Option<Globs>,
    pub write: Option<Globs>,
    pub executable: Option<Globs>,
    pub commands: Option<Vec<String>>,
    pub agent: Option<AgentRight>,
    pub specs: Option<SpecsRight>,
    pub forge: Option<Vec<ForgeVerb>>,
    pub http: Vec<Origin>,
    pub secrets: Vec<Name>,
    pub exclude: Globs,
    pub args: Vec<String>,
    pub pass_files: bool,
    pub limits: LimitSettings,
    pub config: BTreeMap<Spanned<String>, toml::Value>,
}

impl StageShape {
    /// The project's table on top of the built-in one. A replacement gets the built-in settings, such as
    /// the variables that it may see, and none of the grant.
    pub fn over(mut self, built_in: Option<Self>) -> Self {
        let Some(built_in) = built_in else { return self };
        let is_replaced = self.source.is_some() || self.uses.is_some();
        for (key, value) in
            built_in.config.into_iter().filter(|(key, _)| !is_replaced || key.get_ref() == "context")
        {
            self.config.entry(Spanned::new(0..0, key.into_inner())).or_insert(value);
        }
        self.limits.0 = built_in.limits.0.into_iter().chain(self.limits.0).collect();
        if is_replaced {
            return self;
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
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct RouteShape {
    pub description: Option<String>,
    pub keep_going: Option<bool>,
    #[serde(rename = "for")]
    pub about: Option<String>,
    pub needs: Option<super::Fact>,
    pub matches: Option<Vec<String>>,
    pub builds: Option<Spanned<Name>>,
    pub recommend: Option<Template>,
    pub steps: Option<Vec<Spanned<OrShort<StepShape>>>>,
    pub extend: Option<Vec<Spanned<OrShort<StepShape>>>>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct StepShape {
    pub stage: Option<Name>,
    pub route: Option<Name>,
    pub scratch: Option<Name>,
    #[serde(rename = "try")]
    pub attempt: Option<Name>,
    pub prove: Option<Proof>,
    pub commit: Option<Template>,
    pub gate: Option<Name>,
    pub ask: Option<Template>,
    pub name: Option<Name>,
    pub when: Option<Condition>,
    pub next: Option<Name>,
    pub on_fail: Option<Name>,
    pub on_error: Option<Name>,
    pub outputs: BTreeMap<Name, VarPath>,
    pub for_each: Option<ForEach>,
    #[serde(rename = "as")]
    pub item: Option<Name>,
    pub max_rounds: Option<u32>,
    pub narrow: bool,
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
