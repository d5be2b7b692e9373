//! An agent looks for questions only where the spec has no open one yet.

use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Brief, Input, Outcome, Result, json, specs};

stagekeep_sdk::stage!(run);

#[derive(serde::Deserialize)]
struct Answer {
    questions: Vec<String>,
}

fn run(input: Input) -> Result<Outcome> {
    let is_in_person = input.config::<Value>()?["in_person"] != false;
    if specs::open_questions()?.is_empty() {
        let questions =
            json!({"type": "array", "maxItems": 7, "items": {"type": "string", "pattern": "\\S"}});
        let schema =
            json!({"type": "object", "required": ["questions"], "properties": {"questions": questions}});
        let brief =
            Brief::new(if is_in_person { include_str!("interview.md") } else { include_str!("triage.md") });
        let answer: Answer = brief
            .project_instructions(&input)?
            .spec(Some(&specs::own()?), None)
            .prompt()
            .json()
            .schema(&schema)
            .ask()?;
        answer.questions.iter().try_for_each(|question| specs::add_question(question))?;
    }
    let open = specs::open_questions()?;
    open.iter()
        .filter(|_| is_in_person)
        .try_for_each(|question| specs::settle_question(&question.id).map(drop))?;
    Ok(Outcome::pass().because(match open.len() {
        0 => "it leaves nothing open".into(),
        count => format!("{count} {}", if is_in_person { "answered" } else { "to be answered" }),
    }))
}
