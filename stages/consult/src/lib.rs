//! The rows of the route table that are only a prompt. With the `edit` grant, the agent may also change the tree.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use stagekeep_sdk::agent::{self, Prompt};
use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Brief, Input, Outcome, Result, json, operator, repo, specs};

stagekeep_sdk::stage!(run);

const NONE: &str = "none";

macro_rules! briefs {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("briefs/", $name, ".md")))),*] };
}

const BRIEFS: [(&str, &str); 13] = briefs!(
    "answer",
    "candidates",
    "diagnose",
    "diagram",
    "features",
    "narrow",
    "pin",
    "plant",
    "prototype",
    "reproduce",
    "strategy",
    "ticket",
    "tighten"
);

#[derive(Deserialize)]
struct Config {
    brief: String,
    #[serde(default)]
    pick: bool,
    answer_file: Option<String>,
}

#[derive(Deserialize)]
struct Alternative {
    title: String,
    detail: String,
}

#[derive(Deserialize)]
struct Alternatives {
    options: Vec<Alternative>,
}

fn run(input: Input) -> Result<Outcome> {
    let (config, variables): (Config, Value) = (input.config()?, input.variables()?);
    let (_, text) = BRIEFS.iter().find(|(name, _)| *name == config.brief).ok_or("there is no such brief")?;
    let mut brief =
        Brief::new(&format!("{text}\n{}", include_str!("closing.md"))).project_instructions(&input)?;
    if input.spec.is_some() && variables["input"].is_null() {
        brief = brief.spec(specs::current()?.as_ref(), None);
    }
    let prompt = brief
        .quote("What was asked", &Brief::text_of(&variables["input"]))
        .quote("What was wrong last time", &Brief::text_of(&variables["last_failure"]))
        .prompt();
    if config.pick {
        return pick(prompt);
    }
    let said: String = put(prompt)?;
    let answer = match &config.answer_file {
        Some(path) if repo::stat(path).is_err() => {
            return Ok(Outcome::fail(format!("`{path}` was not written")));
        }
        Some(path) => repo::read_to_string(path)?,
        None if said.trim_start().starts_with("CANNOT:") => {
            return Ok(Outcome::needs_human(said.trim_start().trim_start_matches("CANNOT:").trim()));
        }
        None => said,
    };
    Ok(Outcome::pass().with("result", answer.as_str()).with("answer", answer))
}

fn put<T: DeserializeOwned>(prompt: Prompt) -> Result<T> {
    if agent::may_edit() { prompt.edit() } else { prompt.ask() }
}

fn pick(prompt: Prompt) -> Result<Outcome> {
    let option = json!({
        "type": "object",
        "required": ["title", "detail"],
        "properties": {"detail": {"type": "string", "maxLength": 600}, "title": {"type": "string", "maxLength": 72}},
    });
    let schema = json!({"type": "object", "required": ["options"], "properties": {"options": {"type": "array", "minItems": 1, "maxItems": 5, "items": option}}});
    let Alternatives { options } = put(prompt.json().schema(&schema))?;
    let numbers: Vec<_> = (1..=options.len()).map(|number| number.to_string()).collect();
    let line = |(number, option): (&String, &Alternative)| {
        format!("({number}) {}: {}", option.title, option.detail.replace('\n', " "))
    };
    let lines: Vec<_> = numbers.iter().zip(&options).map(line).collect();
    let answer = operator::pick(
        &format!("Which one? {}", lines.join(" ")),
        &numbers.iter().map(String::as_str).chain([NONE]).collect::<Vec<_>>(),
    )?;
    let picked = numbers
        .iter()
        .zip(&options)
        .find(|(number, _)| **number == answer)
        .map(|(_, option)| format!("{}\n\n{}", option.title, option.detail));
    Ok(Outcome::pass()
        .with("answer", format!("{}\nYou picked {answer}.", lines.join("\n")))
        .with("picked", picked))
}
