//! Parsers for flags whose value is an enum of a lower crate, which knows nothing of clap.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::config::Backend;
use crate::journal::ResultType;
use crate::lifecycle::Skew;

/// Parses the `name` of one of `all`. Help and completions list the names.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    parser(all.iter().map(|&value| (value, PossibleValue::new(name(value)))).collect())
}

pub fn backend() -> impl TypedValueParser<Value = Backend> {
    let choice = |backend: Backend, help| (backend, PossibleValue::new(backend.name()).help(help));
    parser(vec![
        choice(Backend::Driver, "The run parks, and whoever drives stagekeep answers with `agent submit`"),
        choice(Backend::Command, "A program of the project's, which reads the request on stdin"),
        choice(Backend::Claude, "Claude Code"),
        choice(Backend::Codex, "Codex"),
        choice(Backend::Pi, "Pi"),
        choice(Backend::Opencode, "OpenCode"),
        choice(Backend::Api, "A model's HTTP API, for steps that only ask"),
    ])
}

pub fn result_type() -> impl TypedValueParser<Value = ResultType> {
    parser(vec![
        (ResultType::Text, PossibleValue::new("text")),
        (ResultType::Json, PossibleValue::new("json")),
    ])
}

pub fn skew() -> impl TypedValueParser<Value = Skew> {
    let choice = |skew, name, help| (skew, PossibleValue::new(name).help(help));
    parser(vec![
        choice(Skew::Update, "update", "Have the present tools check it again, and ask again"),
        choice(Skew::Proceed, "proceed", "Keep the answers that were given under the earlier tools"),
    ])
}

fn parser<T: Copy + Send + Sync + 'static>(
    choices: Vec<(T, PossibleValue)>,
) -> impl TypedValueParser<Value = T> {
    let names = PossibleValuesParser::new(choices.iter().map(|(_, name)| name.clone()));
    names.try_map(move |text| {
        let chosen = choices.iter().find(|(_, name)| name.get_name() == text);
        chosen.map(|(value, _)| *value).ok_or("unknown value")
    })
}
