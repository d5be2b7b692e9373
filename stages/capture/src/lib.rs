use serde::Deserialize;
use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Brief, Input, Outcome, Result, json, specs};

stagekeep_sdk::stage!(run);

/// The start of the input is kept in a bug's spec, since a summary would lose the traceback.
const QUOTED_BYTES: usize = 20_000;

#[derive(Deserialize)]
struct Draft {
    title: String,
    body: String,
    #[serde(default)]
    questions: Vec<String>,
}

fn run(input: Input) -> Result<Outcome> {
    let (config, variables): (Value, Value) = (input.config()?, input.variables()?);
    let kind = config["brief"].as_str().or(variables["row"].as_str()).unwrap_or_default();
    let more = match kind {
        "bug" => include_str!("kinds/bug.md"),
        "refactor" => include_str!("kinds/refactor.md"),
        "speed" | "climb" | "prompt-change" => include_str!("kinds/measured.md"),
        "repeated-mistake" => include_str!("kinds/mistake.md"),
        "large-idea" => include_str!("kinds/decisions.md"),
        "outcome" => include_str!("kinds/goal.md"),
        "child" => include_str!("kinds/child.md"),
        _ => "",
    };
    let schema = json!({
        "type": "object",
        "required": ["title", "body"],
        "properties": {
            "body": {"type": "string", "minLength": 1, "description": "Markdown, from `## Goal & Context` on"},
            "questions": {"type": "array", "maxItems": 12, "items": {"type": "string", "minLength": 1}},
            "title": {"type": "string", "pattern": "\\S", "maxLength": 72},
        },
    });
    let mut brief =
        Brief::new(&format!("{}\n{more}", include_str!("prompt.md"))).project_instructions(&input)?;
    if kind == "child" {
        brief = brief.quote("The goal", &specs::own()?.body);
    }
    let text = |name: &str| Brief::text_of(&variables[name]);
    let draft: Draft = brief
        .quote("How the goal stands", &text("last_failure"))
        .quote("Its earlier children", &text("children"))
        .quote("The project's commands", &if kind == "outcome" { text("commands") } else { String::new() })
        .quote("What was asked for", &text("input"))
        .prompt()
        .json()
        .schema(&schema)
        .ask()?;
    let report = text("input");
    let quoted: String = report[..report.floor_char_boundary(QUOTED_BYTES)]
        .lines()
        .map(|line| format!("> {line}\n"))
        .collect();
    let body = if kind == "bug" {
        format!("{}\n\n## The report\n\n{quoted}", draft.body.trim_end())
    } else {
        draft.body
    };
    let id = specs::draft(&draft.title, &body)?;
    draft.questions.iter().try_for_each(|question| specs::add_question(question))?;
    Ok(Outcome::pass().because(&id).with("spec", id))
}
