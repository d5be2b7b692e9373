//! A judgement step that needs no code. With the `edit` grant, the agent may also change the tree.

use stagekeep_sdk::agent::{self, Prompt};
use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Input, Outcome, Result};

stagekeep_sdk::stage!(run);

#[derive(serde::Deserialize)]
struct Config {
    prompt: String,
    result_type: Option<String>,
    result_schema: Option<Value>,
}

fn run(input: Input) -> Result<Outcome> {
    let config: Config = input.config()?;
    let mut prompt = Prompt::new(config.prompt).context(&input.variables()?);
    if config.result_type.map_or(config.result_schema.is_some(), |kind| kind == "json") {
        prompt = prompt.json();
    }
    if let Some(schema) = &config.result_schema {
        prompt = prompt.schema(schema);
    }
    let answer: Value = if agent::may_edit() { prompt.edit()? } else { prompt.ask()? };
    Ok(Outcome::pass().with("result", answer))
}
