//! Adds stagekeep's settings to the user's own files, and keeps their text, order and comments.

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use crate::base::{Error, Result};

const BEGIN: &str = "<!-- stagekeep:begin -->";
const END: &str = "<!-- stagekeep:end -->";

/// `text` with `snippet` between stagekeep's markers.
pub fn with_snippet(text: &str, snippet: &str) -> Result<String> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let block = format!("{BEGIN}\n{snippet}{END}").replace('\n', line_end);
    match text.split_once(BEGIN).map(|(before, rest)| (before, rest.split_once(END))) {
        Some((before, Some((_, after)))) => Ok(format!("{before}{block}{after}")),
        Some((_, None)) => Err(Error::input(format!("it has `{BEGIN}` and no `{END}`"))),
        None if text.trim().is_empty() => Ok(block + line_end),
        None => Ok(format!("{}{line_end}{line_end}{block}{line_end}", text.trim_end())),
    }
}

/// `text` with the members and list items of `wanted` that it lacks. Existing values stay.
pub fn with_json(text: &str, wanted: &Value) -> Result<String> {
    let text = if text.trim().is_empty() { "{}\n" } else { text };
    let root = CstRootNode::parse(text, &jsonc_parser::ParseOptions::default())
        .map_err(|error| Error::input(format!("it is not JSON: {error}")))?;
    merge(&root.object_value().ok_or_else(|| Error::input("it is not a JSON object"))?, wanted)?;
    Ok(root.to_string())
}

fn merge(object: &CstObject, wanted: &Value) -> Result<()> {
    for (key, value) in wanted.as_object().into_iter().flatten() {
        let Some(member) = object.get(key) else {
            object.append(key, to_cst(value));
            continue;
        };
        let wrong = |kind: &str| Error::input(format!("its `{key}` is not {kind}"));
        match (value, member.to_serde_value()) {
            // In OpenCode, `"ask"` is short for `{"*": "ask"}`. Expand it, so that rules can be added.
            (Value::Object(_), Some(Value::String(rule)))
                if ["allow", "ask", "deny"].contains(&rule.as_str()) =>
            {
                member.set_value(CstInputValue::Object(vec![(
                    "*".into(),
                    CstInputValue::String(rule.clone()),
                )]));
                if rule != "deny" {
                    merge(&member.object_value().ok_or_else(|| wrong("an object"))?, value)?;
                }
            }
            (Value::Object(_), _) => merge(&member.object_value().ok_or_else(|| wrong("an object"))?, value)?,
            // A command's words are one value, so don't merge them like the items of a set.
            (Value::Array(_), _) if matches!(key.as_str(), "args" | "command") => {}
            (Value::Array(items), present) => {
                let (list, present) = member.array_value().zip(present).ok_or_else(|| wrong("a list"))?;
                for item in items {
                    if !present.as_array().is_some_and(|present| present.contains(item)) {
                        list.append(to_cst(item));
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), to_cst(value))).collect())
        }
    }
}

/// `text` with a table for stagekeep's MCP server, unless it has that table, and with `root` among the
/// sandbox's writable folders.
pub fn with_codex_settings(text: &str, root: &str) -> Result<String> {
    let parse = |text: &str| {
        text.parse::<toml_edit::DocumentMut>()
            .map_err(|error| Error::input(format!("it is not TOML: {}", error.message())))
    };
    let (mut settings, ours) = (parse(text)?, parse(include_str!("assets/codex.toml"))?);
    let servers = crate::config::edit::table(&mut settings, &["mcp_servers"])?;
    servers.entry("stagekeep").or_insert(ours["mcp_servers"]["stagekeep"].clone());
    let roots = crate::config::edit::table(&mut settings, &["sandbox_workspace_write"])?
        .entry("writable_roots")
        .or_insert(toml_edit::value(toml_edit::Array::new()));
    let roots = roots.as_array_mut().ok_or_else(|| Error::input("its `writable_roots` is not a list"))?;
    if !roots.iter().any(|listed| listed.as_str() == Some(root)) {
        roots.push(root);
    }
    Ok(settings.to_string())
}
