//! The limits on a stage's time, memory, output and changes.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytesize::{ByteSize, MIB};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{CONFIG_PATH, Name, Origin};
use crate::base::text::shell_word;
use crate::base::{Error, ErrorKind};

/// Every limit is always on. The defaults are far above what real stages use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// Wall time, against spinning and sleeping.
    Timeout,
    /// All memories and tables of one instance together.
    Memory,
    /// Printed text, and separately findings, decisions and results. The rest is dropped.
    Output,
    /// Bytes held for staged changes, old and new, against huge or sparse writes.
    Written,
    /// Files and folders made, changed, moved or removed.
    Files,
    /// Open descriptors, streams and timers.
    Handles,
    /// A small component can take minutes to compile.
    CompileTime,
    /// Commands, agent steps and questions, each of which costs time or money and grows the journal.
    Effects,
}

#[derive(Clone, Copy)]
enum Unit {
    Milliseconds,
    Bytes,
    Count,
}

struct Definition {
    key: &'static str,
    unit: Unit,
    default: u64,
    /// What a stage that broke the limit did, in words.
    breach: &'static str,
}

impl Limit {
    pub const ALL: [Self; 8] = [
        Self::Timeout,
        Self::Memory,
        Self::Output,
        Self::Written,
        Self::Files,
        Self::Handles,
        Self::CompileTime,
        Self::Effects,
    ];

    fn definition(self) -> Definition {
        let (key, unit, default, breach) = match self {
            Self::Timeout => ("timeout", Unit::Milliseconds, 120_000, "ran for longer than"),
            Self::Memory => ("memory", Unit::Bytes, 512 * MIB, "needed more memory than"),
            Self::Output => ("output", Unit::Bytes, 8 * MIB, "returned more than"),
            Self::Written => ("written", Unit::Bytes, 256 * MIB, "staged more than"),
            Self::Files => ("files", Unit::Count, 50_000, "changed more files than"),
            Self::Handles => ("handles", Unit::Count, 10_000, "held more handles than"),
            Self::Effects => ("effects", Unit::Count, 10_000, "had more effects than"),
            Self::CompileTime => ("compile_time", Unit::Milliseconds, 60_000, "took longer to compile than"),
        };
        Definition { key, unit, default, breach }
    }

    pub fn key(self) -> &'static str {
        self.definition().key
    }

    pub fn parse(self, text: &str) -> Result<u64, String> {
        let (value, example) = match self.definition().unit {
            Unit::Milliseconds => (
                humantime::parse_duration(text).ok().and_then(|time| u64::try_from(time.as_millis()).ok()),
                r#"a time such as "30s" or "5m""#,
            ),
            // A bare number would be bytes, which nobody means.
            Unit::Bytes => {
                let has_unit = text.ends_with(char::is_alphabetic);
                let size = if has_unit { text.parse::<ByteSize>().ok() } else { None };
                (size.map(|size| size.as_u64()), r#"a size such as "64MiB""#)
            }
            Unit::Count => (text.parse().ok(), "a whole number"),
        };
        value
            .filter(|&value| value > 0)
            .ok_or_else(|| format!("`{}` takes {example}, above zero, not `{text}`", self.key()))
    }

    pub fn show(self, value: u64) -> String {
        match self.definition().unit {
            Unit::Milliseconds => humantime::format_duration(Duration::from_millis(value)).to_string(),
            Unit::Bytes => ByteSize(value).to_string().replace(".0 ", " ").replace(' ', ""),
            Unit::Count => value.to_string(),
        }
    }
}

/// The limits that the config or a flag sets. The others keep their defaults.
#[derive(Debug, Clone, Default)]
pub struct LimitSettings(pub BTreeMap<Limit, u64>);

impl Serialize for LimitSettings {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let exact = |limit: Limit, value: u64| {
            if let Unit::Bytes = limit.definition().unit { format!("{value}B") } else { limit.show(value) }
        };
        serializer.collect_map(self.0.iter().map(|(&limit, &value)| (limit, exact(limit, value))))
    }
}

impl schemars::JsonSchema for LimitSettings {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Limits".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let key = |limit: Limit| {
            let about = format!("By default, `{}`.", limit.show(Limits::default().get(limit)));
            (limit.key().into(), serde_json::json!({"type": ["string", "integer"], "description": about}))
        };
        let keys: serde_json::Map<_, _> = Limit::ALL.into_iter().map(key).collect();
        schemars::json_schema!({"type": "object", "properties": keys, "additionalProperties": false})
    }
}

impl<'de> Deserialize<'de> for LimitSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Table;
        /// Reading a value inside the deserializer makes its error point at that value.
        struct Setting(Limit);

        impl<'de> de::DeserializeSeed<'de> for Setting {
            type Value = u64;

            fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<u64, D::Error> {
                let value = toml::Value::deserialize(deserializer)?;
                self.0
                    .parse(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                    .map_err(de::Error::custom)
            }
        }

        impl<'de> Visitor<'de> for Table {
            type Value = LimitSettings;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table of limits")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<LimitSettings, A::Error> {
                let mut settings = BTreeMap::new();
                while let Some(limit) = map.next_key()? {
                    settings.insert(limit, map.next_value_seed(Setting(limit))?);
                }
                Ok(LimitSettings(settings))
            }
        }

        deserializer.deserialize_map(Table)
    }
}

/// The value of every limit.
#[derive(Debug, Clone, Copy)]
pub struct Limits([u64; Limit::ALL.len()]);

impl Default for Limits {
    fn default() -> Self {
        Self(Limit::ALL.map(|limit| limit.definition().default))
    }
}

impl Limits {
    pub fn with(mut self, settings: &LimitSettings) -> Self {
        for (&limit, &value) in &settings.0 {
            self.0[limit as usize] = value;
        }
        self
    }

    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    pub fn time(&self, limit: Limit) -> Duration {
        Duration::from_millis(self.get(limit))
    }
}

/// A limit that was broken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Breach(pub Limit);

impl Breach {
    pub fn to_error(self, stage: &Name, limits: &Limits, origin: Origin) -> Error {
        self.to_error_needing(0, stage, limits, origin)
    }

    /// As [`Self::to_error`], where the amount that would have been enough is known.
    pub fn to_error_needing(self, needed: u64, stage: &Name, limits: &Limits, origin: Origin) -> Error {
        let Self(limit) = self;
        let Definition { key, breach: broke, .. } = limit.definition();
        let value = limits.get(limit);
        let more =
            limit.show(value.saturating_mul(2).max(needed.checked_next_power_of_two().unwrap_or(needed)));
        let hint = match (origin, limit) {
            (Origin::Flags, Limit::Timeout | Limit::Memory) => {
                format!("to raise it, pass `--{key} {}`", shell_word(&more))
            }
            (Origin::Flags, _) => {
                format!("to raise it, pass `--limit {}`", shell_word(&format!("{key}={more}")))
            }
            (Origin::Config, _) => format!(
                "to raise it, set `limits.{key} = {more:?}` under [stages.{stage}] in {CONFIG_PATH}, then run `stagekeep trust`"
            ),
        };
        let message = format!("stage `{stage}` {broke} its `{key}` limit of {}", limit.show(value));
        Error::new(ErrorKind::Limit, message).hint(hint)
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the `{}` limit was broken", self.0.key())
    }
}

impl std::error::Error for Breach {}
