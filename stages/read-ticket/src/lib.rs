use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Input, Outcome, Result, forge};

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    let ticket = forge::ticket(&input.variables::<Value>()?["found.ticket"].to_string())?;
    let state = if ticket.is_open { "" } else { " (closed)" };
    Ok(Outcome::pass().because(format!("{}{state}", ticket.url)).with("result", ticket.to_string()))
}
