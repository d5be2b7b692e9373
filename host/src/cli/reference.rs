//! Writes the CLI and config reference pages, from the same definitions that parse the flags and the config.

use serde_json::Value;

const NOTICE: &str = "`stagekeep manual` writes this page.";

pub fn of_commands(command: clap::Command) -> String {
    format!(
        "# CLI reference\n\n{NOTICE} [Commands](../commands.md) has the verdicts, exit codes and JSON.\n{}",
        section(&command, "")
    )
}

/// The flag as it is typed, such as `--json` or `-C`. `None` for a positional argument.
pub fn flag_name(arg: &clap::Arg) -> Option<String> {
    match (arg.get_long(), arg.get_short()) {
        (Some(long), _) => Some(format!("--{long}")),
        (None, Some(short)) => Some(format!("-{short}")),
        (None, None) => None,
    }
}

/// The section of a command, followed by those of its subcommands. `parents` holds the words before its name.
fn section(command: &clap::Command, parents: &str) -> String {
    let name = format!("{parents}{}", command.get_name());
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let rows: String = command.get_arguments().filter(|arg| !arg.is_hide_set()).map(argument_row).collect();
    let table = if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") };
    let inner: String = command.get_subcommands().map(|inner| section(inner, &format!("{name} "))).collect();
    format!("\n## {name}\n\n{about}.\n{table}{inner}")
}

fn argument_row(arg: &clap::Arg) -> String {
    let mut usage = Vec::from_iter(flag_name(arg));
    let mut meaning = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        usage.push(match arg.get_value_names() {
            Some(names) => names[0].to_string(),
            None => arg.get_id().as_str().to_uppercase(),
        });
        let choices: Vec<_> =
            arg.get_possible_values().iter().map(|choice| format!("`{}`", choice.get_name())).collect();
        if !choices.is_empty() && !arg.is_hide_possible_values_set() {
            meaning += &format!(" ({})", choices.join(", "));
        }
    }
    let separator = if arg.is_require_equals_set() { "=" } else { " " };
    format!("| `{}` | {} |\n", usage.join(separator), cell(&meaning))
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

/// The section for one table or enum of the config.
fn definition(name: &str, schema: &Value) -> String {
    if schema["additionalProperties"].is_object() {
        let about = schema["description"].as_str().unwrap_or_default();
        return format!(
            "\n## {name}\n\n{about} Both have the keys of {}.\n",
            type_in_words(&schema["additionalProperties"])
        );
    }
    let row = |key: &str, value: &Value, about: &Value| {
        format!(
            "| `{key}` | {} | {} |\n",
            type_in_words(value),
            cell(about["description"].as_str().unwrap_or_default())
        )
    };
    let mut rows = String::new();
    for choice in [schema].into_iter().chain(schema["oneOf"].as_array().into_iter().flatten()) {
        if let Some(word) = choice["const"].as_str() {
            rows += &row(&format!("\"{word}\""), &Value::Null, choice);
        }
        let keys = choice["properties"].as_object().into_iter().flatten();
        rows.extend(keys.map(|(key, value)| row(key, value, if choice == schema { value } else { choice })));
    }
    let about = schema["description"].as_str().map(|text| format!("\n{}\n", cell(text))).unwrap_or_default();
    format!("\n## {name}\n{about}\n| Write | Takes | Meaning |\n|---|---|---|\n{rows}")
}

/// Says in words which values `schema` accepts.
fn type_in_words(schema: &Value) -> String {
    if let Some(name) = schema["$ref"].as_str().and_then(|target| target.rsplit('/').next()) {
        return format!("[{name}](#{})", name.to_lowercase());
    }
    if let Some(choices) = schema["anyOf"].as_array() {
        return choices
            .iter()
            .map(type_in_words)
            .filter(|type_in_words| !type_in_words.is_empty())
            .collect::<Vec<_>>()
            .join(" or ");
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
        if inner.is_object() { format!("{what} of {}", type_in_words(inner)) } else { what.into() }
    };
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("array") => of("list", &schema["items"]),
        Some("object") => of("table", &schema["additionalProperties"]),
        Some("null") | None => String::new(),
        Some(other) => other.into(),
    }
}

/// Escapes text for a cell of a Markdown table.
fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|")
}
