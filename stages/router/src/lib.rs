//! Gives `route`, or null where no pattern matches, with the `signal` that chose it.

mod choice;
mod rules;

use serde::Deserialize;
use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Input, Outcome, Result};

stagekeep_sdk::stage!(run);

#[derive(Deserialize)]
struct Situation {
    input: String,
    /// What the host found that the input names.
    found: Value,
    table: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    name: String,
    #[serde(rename = "for")]
    about: String,
    needs: Option<String>,
    matches: Vec<String>,
    /// It is the project's.
    own: bool,
}

impl Situation {
    fn lacks<'a>(&self, row: &'a Row) -> Option<&'a str> {
        row.needs.as_deref().filter(|fact| self.found[fact].is_null())
    }
}

fn run(input: Input) -> Result<Outcome> {
    let situation: Situation = input.variables()?;
    if input.config::<Value>()?["ask"] == true { choice::ask(&situation) } else { rules::apply(&situation) }
}
