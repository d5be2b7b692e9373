//! The reference pages, made from the definitions that the parsers use.

use serde_json::Value;

const NOTICE: &str = "`stagekeep manual` writes this page.";

pub fn of_commands(command: clap::Command) -> String {
    format!(
        "# CLI reference\n\n{NOTICE} [Commands](../commands.md) has the verdicts, exit codes and JSON.\n{}",
        section(&command, "")
    )
}

fn section(command: &clap::Command, above: &str) -> String {
    let name = format!("{above}{}", command.get_name());
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let row = |arg: &clap::Arg| {
        let value =
            arg.get_value_names().map_or(arg.get_id().as_str().to_uppercase(), |names| names[0].to_string());
        let flag = arg
            .get_long()
            .map(|long| format!("--{long}"))
            .or(arg.get_short().map(|short| format!("-{short}")));
        let takes_value = arg.get_action().takes_values();
        let usage = [flag, takes_value.then_some(value)].into_iter().flatten().collect::<Vec<_>>();
        let choices: Vec<_> = arg
            .get_possible_values()
            .iter()
            .filter(|_| takes_value && !arg.is_hide_possible_values_set())
            .map(|choice| format!("`{}`", choice.get_name()))
            .collect();
        let choices = if choices.is_empty() { String::new() } else { format!(" ({})", choices.join(", ")) };
        let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
        format!(
            "| `{}` | {} |\n",
            usage.join(if arg.is_require_equals_set() { "=" } else { " " }),
            cell(&(help + &choices))
        )
    };
    let rows: String = command.get_arguments().filter(|arg| !arg.is_hide_set()).map(row).collect();
    let table = if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") };
    let inner: String = command.get_subcommands().map(|inner| section(inner, &format!("{name} "))).collect();
    format!("\n## {name}\n\n{about}.\n{table}{inner}")
}

pub fn of_config(schema: &Value) -> String {
    let definitions =
        schema["$defs"].as_object().into_iter().flatten().map(|(name, table)| (name.as_str(), table));
    let sections: String = [("The file", schema)]
        .into_iter()
        .chain(definitions)
        .map(|(name, table)| definition(name, table))
        .collect();
    format!(
        "# Config reference\n\n{NOTICE} [Config](../config.md) explains the file. For completion and checks in an editor, copy\n\
         [the JSON Schema](config.schema.json) into `.flow/`, and start the config with `#:schema ./config.schema.json`.\n{sections}"
    )
}

fn definition(name: &str, schema: &Value) -> String {
    if schema["additionalProperties"].is_object() {
        let about = schema["description"].as_str().unwrap_or_default();
        return format!(
            "\n## {name}\n\n{about} Both have the keys of {}.\n",
            kind(&schema["additionalProperties"])
        );
    }
    let row = |key: &str, value: &Value, about: &Value| {
        format!(
            "| `{key}` | {} | {} |\n",
            kind(value),
            cell(about["description"].as_str().unwrap_or_default())
        )
    };
    let mut rows = String::new();
    for choice in [schema].into_iter().chain(schema["oneOf"].as_array().into_iter().flatten()) {
        let word = choice["const"].as_str();
        rows.extend(word.map(|word| row(&format!("\"{word}\""), &Value::Null, choice)));
        let keys = choice["properties"].as_object().into_iter().flatten();
        rows.extend(keys.map(|(key, value)| row(key, value, if choice == schema { value } else { choice })));
    }
    let about = schema["description"].as_str().map(|text| format!("\n{}\n", cell(text))).unwrap_or_default();
    format!("\n## {name}\n{about}\n| Write | Takes | Meaning |\n|---|---|---|\n{rows}")
}

fn kind(schema: &Value) -> String {
    if let Some(name) = schema["$ref"].as_str().and_then(|target| target.rsplit('/').next()) {
        return format!("[{name}](#{})", name.to_lowercase());
    }
    if let Some(choices) = schema["anyOf"].as_array() {
        return choices.iter().map(kind).filter(|kind| !kind.is_empty()).collect::<Vec<_>>().join(" or ");
    }
    if let Some(words) = schema["enum"].as_array() {
        return words
            .iter()
            .filter(|word| word.is_string())
            .map(|word| format!("`{word}`"))
            .collect::<Vec<_>>()
            .join(", ");
    }
    let of = |what: &str, inner: &Value| {
        if inner.is_object() { format!("{what} of {}", kind(inner)) } else { what.into() }
    };
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("array") => of("list", &schema["items"]),
        Some("object") => of("table", &schema["additionalProperties"]),
        Some("null") | None => String::new(),
        Some(other) => other.into(),
    }
}

fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|")
}
