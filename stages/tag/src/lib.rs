use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Input, Outcome, Result, forge};

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    let variables: Value = input.variables()?;
    let tag = variables["tag_name"].as_str().ok_or("there is no tag to make")?;
    let notes = variables["notes"].as_str().filter(|notes| !notes.trim().is_empty()).unwrap_or(tag);
    let url = forge::release(tag, notes)?;
    Ok(Outcome::pass().because(&url).with("url", url))
}
