//! The worker gets the spec, the task, the project's instructions and the last failure.

use stagekeep_sdk::report::Decision;
use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Brief, Input, Outcome, Result, json, specs};

stagekeep_sdk::stage!(run);

#[derive(serde::Deserialize)]
struct Answer {
    status: String,
    #[serde(default)]
    summary: String,
    #[serde(default)]
    decisions: Vec<Decision>,
}

fn run(input: Input) -> Result<Outcome> {
    let variables: Value = input.variables()?;
    let schema = json!({
        "type": "object",
        "required": ["status"],
        "properties": {
            "decisions": Decision::list_schema(),
            "status": {"type": "string", "enum": ["done", "blocked"]},
            "summary": {"type": "string", "description": "What changed and how it was tested, or the question that blocks you"},
        },
    });
    let answer: Answer = Brief::new(include_str!("prompt.md"))
        .project_instructions(&input)?
        .spec(specs::current()?.as_ref(), variables["task"]["id"].as_str())
        .quote("The task", variables["task"]["request"].as_str().unwrap_or_default())
        .quote("The project's checks", variables["check_commands"].as_str().unwrap_or_default())
        .quote(
            "What went wrong last time (your earlier edits are still in place)",
            variables["last_failure"].as_str().unwrap_or_default(),
        )
        .prompt()
        .json()
        .schema(&schema)
        .edit()?;
    answer.decisions.iter().for_each(Decision::report);
    Ok(match answer.status.as_str() {
        "done" => Outcome::pass().with("summary", answer.summary),
        _ => Outcome::needs_human(answer.summary),
    })
}
