//! YAML, read as a stream of events: no tree is built and no alias is expanded.

use std::borrow::Cow;
use std::collections::BTreeSet;

use granit_parser::{Event, Marker, Parser, ScalarStyle};
use stagekeep_sdk::text::Position;

use crate::problem::Problem;

enum Collection<'a> {
    Sequence,
    Mapping { keys: BTreeSet<Key<'a>>, expects_key: bool },
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    text: Cow<'a, str>,
    /// `1` and `"1"` are different keys, while `a` and `"a"` are the same.
    is_string: bool,
}

pub fn check(source: &str) -> Result<(), Problem> {
    let mut open = Vec::new();
    for event in Parser::new_from_str(source) {
        let (event, span) = event.map_err(|error| problem(error.marker(), error.info()))?;
        if event.is_node()
            && let Some(Collection::Mapping { keys, expects_key }) = open.last_mut()
        {
            if *expects_key && Key::of(&event).is_some_and(|key| !keys.insert(key)) {
                return Err(problem(&span.start, "duplicate key".into()));
            }
            *expects_key = !*expects_key;
        }
        match event {
            Event::SequenceStart { .. } => open.push(Collection::Sequence),
            Event::MappingStart { .. } => {
                open.push(Collection::Mapping { keys: BTreeSet::new(), expects_key: true })
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => drop(open.pop()),
            _ => {}
        }
    }
    Ok(())
}

impl<'a> Key<'a> {
    /// `None` for a merge key, which may repeat, and for a key that only an application can compare.
    fn of(event: &Event<'a>) -> Option<Self> {
        let Event::Scalar { value, style, tag: None, .. } = event else { return None };
        let is_word = value.starts_with(char::is_alphabetic)
            && !["true", "false", "null"].iter().any(|keyword| value.eq_ignore_ascii_case(keyword));
        (value != "<<").then(|| Self {
            text: value.clone(),
            is_string: is_word || !matches!(style, ScalarStyle::Plain { .. }),
        })
    }
}

fn problem(marker: &Marker, message: String) -> Problem {
    Problem { message, at: Position { line: marker.line(), column: marker.col() + 1 } }
}
