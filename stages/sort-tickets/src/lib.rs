//! Each row of the table is a note. `chosen` has the text of each ticket that is fit for a spec.

use serde::Deserialize;
use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Brief, Finding, Input, Outcome, Result, forge, json};

stagekeep_sdk::stage!(run);

const SHOWN_BYTES: usize = 4000;

#[derive(Deserialize)]
struct Table {
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    number: u64,
    action: String,
    why: String,
}

fn run(input: Input) -> Result<Outcome> {
    let limit = input.config::<Value>()?["limit"].as_u64().unwrap_or(50) as u32;
    let tickets = forge::tickets(limit)?;
    let (mut chosen, mut numbers) = (Vec::new(), Vec::new());
    if tickets.is_empty() {
        return Ok(Outcome::skipped("there is no open ticket").with("chosen", chosen));
    }
    let row = json!({
        "type": "object",
        "required": ["number", "action", "why"],
        "properties": {"action": {"type": "string", "enum": ["spec", "ask", "close", "later"]}, "number": {"type": "integer", "minimum": 0}, "why": {"type": "string"}},
    });
    let schema = json!({"type": "object", "required": ["rows"], "properties": {"rows": {"type": "array", "items": row}}});
    let quote = |brief: Brief, ticket: &forge::Ticket| {
        let text = ticket.to_string();
        brief.quote(&format!("Ticket {}", ticket.number), &text[..text.floor_char_boundary(SHOWN_BYTES)])
    };
    let table: Table = tickets
        .iter()
        .fold(Brief::new(include_str!("prompt.md")).project_instructions(&input)?, quote)
        .prompt()
        .json()
        .schema(&schema)
        .ask()?;
    for ticket in &tickets {
        let row = table.rows.iter().find(|row| row.number == ticket.number);
        let (action, why) = row.map_or(("later", "the agent left it out"), |row| (&row.action, &row.why));
        Finding::note(format!("#{:<5} {action:5}  {}: {why}", ticket.number, ticket.title)).report();
        if action == "spec" {
            chosen.push(ticket.to_string());
            numbers.push(format!("#{} ({})", ticket.number, ticket.title));
        }
    }
    let more = if tickets.len() as u32 == limit { "the newest " } else { "" };
    Ok(Outcome::pass()
        .because(format!("{} of {more}{} are fit for a spec", chosen.len(), tickets.len()))
        .with("chosen", chosen)
        .with("numbers", numbers.join(", ")))
}
