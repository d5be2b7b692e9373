//! JSON Schemas that stages supply, for their config and for agents' answers.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text::clip;

/// The most values in a schema, with every `$ref` written out. A few lines of references could otherwise stand for
/// billions of checks.
const MAX_NODES: usize = 20_000;
const MAX_DEPTH: usize = 64;

/// A JSON Schema that is safe to check against: it fetches nothing, and its work is bounded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub struct Schema(Value);

/// Where a value breaks its schema.
#[derive(Debug)]
pub struct Violation {
    /// A JSON pointer.
    pub at: String,
    pub message: String,
}

impl Schema {
    pub fn json(&self) -> &Value {
        &self.0
    }

    /// Whether `{}` is sure to pass, which saves building a validator for most stages.
    pub fn accepts_empty(&self) -> bool {
        let harmless = |(key, value): (&String, &Value)| match key.as_str() {
            "type" => value == "object",
            other => matches!(other, "properties" | "additionalProperties" | "description" | "title"),
        };
        self.0.as_object().is_some_and(|schema| schema.iter().all(harmless))
    }

    pub fn validator(&self) -> Result<jsonschema::Validator, String> {
        // The default regex engine backtracks, so a pattern could take for ever.
        let options = jsonschema::options().with_pattern_options(jsonschema::PatternOptions::regex());
        options
            .build(&self.0)
            .map_err(|error| format!("the schema is not valid: {}", clip(&error.to_string(), 300)))
    }

    /// The first way in which `value` breaks the schema. An `Err` means that the schema itself is bad.
    pub fn fault_in(&self, value: &Value) -> Result<Option<Violation>, String> {
        let fault = self.validator()?.validate(value).err();
        Ok(fault.map(|fault| Violation {
            at: fault.instance_path().to_string(),
            message: clip(&fault.to_string(), 500),
        }))
    }
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.at.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "at {}: {}", self.at, self.message)
        }
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        schema.0
    }
}

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(schema: Value) -> Result<Self, String> {
        check_size(&schema, &schema, 0, &mut 0)?;
        Ok(Self(schema))
    }
}

fn check_size(root: &Value, node: &Value, depth: usize, nodes: &mut usize) -> Result<(), String> {
    *nodes += 1;
    if *nodes > MAX_NODES || depth > MAX_DEPTH {
        return Err(format!(
            "the schema is recursive or too large: with its references written out, it may have {MAX_NODES} values, {MAX_DEPTH} deep"
        ));
    }
    match node {
        Value::Array(items) => items.iter().try_for_each(|item| check_size(root, item, depth + 1, nodes)),
        Value::Object(members) => members.iter().try_for_each(|(key, value)| match (key.as_str(), value) {
            ("$ref", Value::String(target)) => {
                let found = match target.strip_prefix('#') {
                    Some(pointer) if !pointer.contains('%') => root.pointer(pointer),
                    _ => None,
                };
                check_size(
                    root,
                    found.ok_or_else(|| format!("`$ref` has to point into the schema, not to `{target}`"))?,
                    depth + 1,
                    nodes,
                )
            }
            // These change what a reference points to.
            ("$dynamicRef" | "$recursiveRef", Value::String(_)) => {
                Err(format!("`{key}` is not supported in a schema"))
            }
            ("$id" | "id", Value::String(_)) if depth > 0 && members.len() > 1 => {
                Err(format!("a nested `{key}` is not supported in a schema"))
            }
            ("const" | "default" | "enum" | "examples", _) if !value.to_string().contains("$ref") => Ok(()),
            _ => check_size(root, value, depth + 1, nodes),
        }),
        _ => Ok(()),
    }
}
