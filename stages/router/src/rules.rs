//! Choosing a row by its patterns.

use std::cmp::Reverse;

use regex_lite::Regex;
use stagekeep_sdk::{Outcome, Result, json};

use crate::{Row, Situation};

/// Of a long log, this much of each end is searched.
const END_BYTES: usize = 32 * 1024;

pub fn apply(situation: &Situation) -> Result<Outcome> {
    let text = plain(&situation.input)?;
    let mut matched = Vec::new();
    for row in situation.table.iter().filter(|row| situation.lacks(row).is_none()) {
        for pattern in &row.matches {
            let pattern = Regex::new(pattern).map_err(|error| {
                format!("`{pattern}` in `matches` under [routes.{}] is no pattern: {error}", row.name)
            })?;
            matched.extend(pattern.find(&text).map(|found| (row, found.range())));
        }
    }
    // A diff may hold a traceback, and a traceback a diff. What comes first is the whole.
    let best = matched.iter().min_by_key(|(row, at)| {
        (!row.own, row.needs.is_none(), at.start, Reverse(at.end), row.needs.as_deref() != Some("spec"))
    });
    let why_not = |row: &Row| match (situation.lacks(row), best) {
        (Some(fact), _) => format!("the input names no {fact}"),
        (_, Some((chosen, _))) if matched.iter().any(|(other, _)| other.name == row.name) => {
            format!("it matches too, and `{}` is the closer fit", chosen.name)
        }
        (_, Some(_)) if row.matches.is_empty() => {
            "only an agent chooses it, and a pattern has decided".into()
        }
        (_, Some(_)) => "none of its patterns matches".into(),
        (_, None) => format!("no pattern says so, but an agent may. It is for: {}", row.about),
    };
    let others = situation.table.iter().filter(|row| best.is_none_or(|(chosen, _)| chosen.name != row.name));
    let others: Vec<_> = others.map(|row| json!([row.name, why_not(row)])).collect();
    let outcome = match best {
        None => Outcome::skipped("no pattern matches").with("route", ()).with("signal", "no pattern matches"),
        Some((row, at)) => {
            let line = text[at.clone()].trim().lines().next().unwrap_or_default();
            let signal = match &row.needs {
                Some(fact) => {
                    format!("it names {fact} {}", situation.found[fact].to_string().trim_matches('"'))
                }
                None if line.is_empty() => "there is no input".into(),
                None => format!("it holds `{}`", &line[..line.floor_char_boundary(100)]),
            };
            Outcome::pass()
                .because(format!("{}, as {signal}", row.name))
                .with("route", row.name.as_str())
                .with("signal", signal)
        }
    };
    Ok(outcome.with("others", others))
}

/// Without the colours and line ends of the terminal that it was copied from.
fn plain(input: &str) -> Result<String> {
    let text = input.trim();
    let ends = match text.len().checked_sub(END_BYTES).filter(|&tail| tail > END_BYTES) {
        Some(tail) => format!(
            "{}\n{}",
            &text[..text.floor_char_boundary(END_BYTES)],
            &text[text.floor_char_boundary(tail)..]
        ),
        None => text.to_owned(),
    };
    Ok(Regex::new("\x1b\\[[0-9;]*[A-Za-z]")?.replace_all(&ends, "").replace("\r\n", "\n").replace('\r', "\n"))
}
