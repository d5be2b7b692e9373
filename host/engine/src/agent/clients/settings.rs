//! A client's settings, without what could hold the forge's token.

use std::path::Path;

use serde_json::Value;

use crate::base::{Error, IoContext, Result};
use crate::config::FORGE_TOKENS;

/// The tables of MCP servers, whose commands and headers carry other services' keys.
const MCP_TABLES: [&str; 3] = ["mcp", "mcpServers", "mcp_servers"];

pub fn filtered(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).or_cannot("read", path)?;
    let bad =
        |error: &dyn std::fmt::Display| Error::input(format!("cannot parse `{}`: {error}", path.display()));
    if path.extension().is_some_and(|extension| extension == "toml") {
        let mut settings: Value = toml::from_str(&text).map_err(|error| bad(&error.message()))?;
        strip(&mut settings);
        return toml::to_string(&settings).map_err(|error| bad(&error));
    }
    let settings: Option<Value> =
        jsonc_parser::parse_to_serde_value(&text, &Default::default()).map_err(|error| bad(&error))?;
    let mut settings = settings.unwrap_or(serde_json::json!({}));
    strip(&mut settings);
    Ok(settings.to_string())
}

fn strip(settings: &mut Value) {
    if let Value::Object(members) = settings {
        members.retain(|key, _| !MCP_TABLES.contains(&key.as_str()) && !FORGE_TOKENS.contains(&key.as_str()));
        members.values_mut().for_each(strip);
    }
}
