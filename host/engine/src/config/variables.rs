use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::text::{clip, suggest};
use crate::base::{Error, Result};

/// Names joined by dots, such as `triage.result.category`. A number picks from a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(inline, with = "String")]
pub struct VarPath(String);

impl VarPath {
    pub(crate) fn is_path_char(c: char) -> bool {
        c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.0.strip_prefix(&other.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The variable that the path starts from.
    pub fn root(&self) -> &str {
        self.0.split('.').next().unwrap_or_default()
    }
}

impl TryFrom<String> for VarPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.chars().all(Self::is_path_char) && !text.split('.').any(str::is_empty) {
            return Ok(Self(text));
        }
        Err(format!(
            "`{}` is not a variable: write names joined by dots, such as `review.status`",
            clip(&text, 100)
        ))
    }
}

impl From<VarPath> for String {
    fn from(path: VarPath) -> Self {
        path.0
    }
}

impl fmt::Display for VarPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A run's variables, or one step's results.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Variables(pub Map<String, Value>);

impl Variables {
    /// The fields of a struct, as variables of the same names.
    pub fn of(fields: &impl Serialize) -> Self {
        match serde_json::json!(fields) {
            Value::Object(fields) => Self(fields),
            _ => Self::default(),
        }
    }

    pub fn set(&mut self, name: impl AsRef<str>, value: impl Into<Value>) -> Option<Value> {
        self.0.insert(name.as_ref().to_owned(), value.into())
    }

    /// The value at `path`. A missing variable is an error and never "false", so that a typo can't skip a step.
    pub fn get(&self, path: &VarPath) -> Result<&Value> {
        let missing = |name: &str, siblings: Option<&Map<String, Value>>| {
            Error::input(format!("`{path}` is not set"))
                .hints(siblings.and_then(|known| suggest(name, known.keys())))
        };
        let mut value = self.0.get(path.root()).ok_or_else(|| missing(path.root(), Some(&self.0)))?;
        for name in path.0.split('.').skip(1) {
            let inner = value.get(name).or_else(|| value.get(name.parse::<usize>().ok()?));
            value = inner.ok_or_else(|| missing(name, value.as_object()))?;
        }
        Ok(value)
    }
}
