//! Having an agent choose a row. If it is unsure, the person is asked one question.

use serde::Deserialize;
use stagekeep_sdk::{Brief, Outcome, Result, json, operator};

use crate::Situation;

const UNSURE: &str = "unsure";
/// Enough to tell what kind of thing it is.
const SHOWN_BYTES: usize = 16 * 1024;

#[derive(Deserialize)]
struct Choice {
    route: String,
    #[serde(default)]
    reason: String,
    question: Option<String>,
}

pub fn ask(situation: &Situation) -> Result<Outcome> {
    let (mut input, mut clarified) = (situation.input.clone(), String::new());
    let mut choice = choose(situation, &clarified)?;
    if choice.route == UNSURE {
        let question = choice
            .question
            .filter(|question| !question.trim().is_empty())
            .unwrap_or("What would you like done with this?".into());
        clarified = format!("Asked: {question}\nAnswered: {}", operator::ask(&question)?);
        input += &format!("\n\n{clarified}");
        choice = choose(situation, &clarified)?;
    }
    if choice.route == UNSURE {
        return Ok(Outcome::needs_human(
            "no route fits; `stagekeep routes` lists them, and `--route NAME` takes one",
        ));
    }
    Ok(Outcome::pass()
        .because(format!("{}: {}", choice.route, choice.reason))
        .with("route", choice.route)
        .with("signal", choice.reason)
        .with("input", input))
}

fn choose(situation: &Situation, clarified: &str) -> Result<Choice> {
    let is_for_no_input = |row: &crate::Row| row.matches == [r"\A\z"];
    let rows: Vec<_> = situation
        .table
        .iter()
        .filter(|row| situation.lacks(row).is_none() && !is_for_no_input(row))
        .collect();
    let names: Vec<_> = rows.iter().map(|row| row.name.as_str()).chain([UNSURE]).collect();
    let schema = json!({
        "type": "object",
        "required": ["route"],
        "properties": {
            "question": {"type": ["string", "null"], "maxLength": 1000, "description": "With `unsure`, the one question that would settle it"},
            "reason": {"type": "string", "description": "What in the input decided it, in one short sentence"},
            "route": {"type": "string", "enum": names},
        },
    });
    let heading = situation.found["file"]
        .as_str()
        .map_or("The input".into(), |file| format!("The input, from the file {file:?}"));
    Brief::new(include_str!("prompt.md"))
        .quote(
            "The routes",
            &rows.iter().map(|row| format!("{}: {}\n", row.name, row.about)).collect::<String>(),
        )
        .quote(&heading, &situation.input[..situation.input.floor_char_boundary(SHOWN_BYTES)])
        .quote("What the person then said", clarified)
        .prompt()
        .json()
        .schema(&schema)
        .ask()
}
