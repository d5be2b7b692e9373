//! The edits to the config and the lock that add, update and remove a stage.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, Item, TableLike};

use super::lock::Pin;
use super::{Config, edit};
use crate::base::{Error, Result};
use crate::net::HttpOrigin;
use crate::policy::{Grant, Name, Program};

impl Pin {
    pub fn of(source: &str, program: &Program) -> Self {
        let manifest = program.manifest.as_ref();
        Self {
            source: source.into(),
            version: manifest.map(|manifest| manifest.version.clone()),
            digest: program.digest,
            requests: manifest.map(|manifest| manifest.requests.clone()),
        }
    }
}

impl Config {
    /// As much of `requests` as this project can grant, and a line for each request that it can't.
    pub fn grantable(&self, requests: &Grant) -> (Grant, Vec<String>) {
        let mut grant = requests.clone();
        let mut left_out = Vec::new();
        let mut keep = |names: &mut Vec<String>, is_known: &dyn Fn(&str) -> bool, why: &str| {
            left_out.extend(
                names
                    .extract_if(.., |name| !is_known(name))
                    .map(|name| format!("`{name}` is not granted: {why}")),
            );
        };
        keep(
            &mut grant.commands,
            &|name| name == "*" || self.commands.contains_key(name),
            "there is no such command here",
        );
        keep(
            &mut grant.http,
            &|origin| origin.parse::<HttpOrigin>().is_ok(),
            "list the origins that it may reach as `http`",
        );
        // A stage never gets a secret just by asking for it.
        keep(
            &mut grant.secrets,
            &|_| false,
            "if it is to use a secret, define that under [secrets] and list it as `secrets`",
        );
        (grant, left_out)
    }
}

/// Changes the stage's table from the grant `old` to the grant `new`. A key that the project has edited stays as it
/// is. Gives the keys that stayed.
pub fn set_grant(
    document: &mut DocumentMut,
    name: &Name,
    source: &str,
    old: &Grant,
    new: &Grant,
) -> Result<Vec<&'static str>> {
    let table = edit::table(document, &["stages", name.as_str()])?;
    set(table, "source", source.into());
    let mut kept = Vec::new();
    let defaults = Grant::default().settings();
    for (((key, old), (_, new)), (_, nothing)) in old.settings().into_iter().zip(new.settings()).zip(defaults)
    {
        let written = table.get(key).map_or(nothing.clone(), |item| match item.as_array() {
            Some(items) => items.iter().map(|item| item.as_str()).collect(),
            None => item.as_str().into(),
        });
        match &new {
            _ if new == old => {}
            _ if written != old => kept.push(key),
            _ if new == nothing => _ = table.remove(key),
            Value::Array(items) => {
                set(table, key, Array::from_iter(items.iter().filter_map(Value::as_str)).into())
            }
            level => set(table, key, level.as_str().unwrap_or_default().into()),
        }
    }
    Ok(kept)
}

/// Sets `key`, and keeps a comment that follows its old value.
fn set(table: &mut dyn TableLike, key: &str, mut value: toml_edit::Value) {
    let item = table.entry(key).or_insert(Item::None);
    if let Some(old) = item.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *item = Item::Value(value);
}

/// Makes the stage `name` the last step of `route`.
pub fn add_to_route(document: &mut DocumentMut, route: &str, name: &Name, is_new_route: bool) -> Result<()> {
    let table = edit::table(document, &["routes", route])?;
    let key = if is_new_route || table.contains_key("steps") { "steps" } else { "extend" };
    match table.entry(key).or_insert(toml_edit::value(Array::new())) {
        Item::ArrayOfTables(steps) => steps.push(toml_edit::Table::from_iter([("stage", name.as_str())])),
        steps => steps
            .as_array_mut()
            .ok_or_else(|| Error::input(format!("the steps of route `{route}` are no list")))?
            .push(name.as_str()),
    }
    Ok(())
}

/// Removes the stage's table, its agent and its steps. With `is_bundled`, a bundled stage has the same name and takes
/// its place again, so only the table goes.
pub fn remove(document: &mut DocumentMut, name: &Name, is_bundled: bool) -> Result<()> {
    edit::table(document, &["stages"])?.remove(name.as_str());
    if is_bundled {
        return Ok(());
    }
    if let Some(agents) = document.get_mut("agent").and_then(Item::as_table_like_mut) {
        agents.remove(name.as_str());
    }
    let is_its = |step: &dyn TableLike| step.get("stage").and_then(Item::as_str) == Some(name.as_str());
    let routes = document
        .get_mut("routes")
        .and_then(Item::as_table_like_mut)
        .into_iter()
        .flat_map(|routes| routes.iter_mut());
    for route in routes.filter_map(|(_, route)| route.as_table_like_mut()) {
        for (_, steps) in route.iter_mut().filter(|(key, _)| matches!(key.get(), "steps" | "extend")) {
            if let Some(steps) = steps.as_array_of_tables_mut() {
                steps.retain(|step| !is_its(step));
            } else if let Some(steps) = steps.as_array_mut() {
                steps.retain(|step| {
                    step.as_str() != Some(name.as_str())
                        && !step.as_inline_table().is_some_and(|step| is_its(step))
                });
            }
        }
    }
    Ok(())
}
