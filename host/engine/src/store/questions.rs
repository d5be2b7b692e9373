//! The questions under a spec's "Open Questions", each after Flow-Next's marker.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Spec, Store, markdown};
use crate::base::{Digest, Error, Result};

const HEADING: &str = "Open Questions";
const MARKER: &str = "flow-next:question";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OpenQuestion {
    pub id: String,
    pub text: String,
}

/// A marker, and the text up to the next marker or heading.
struct Marked<'a> {
    id: &'a str,
    is_open: bool,
    text: &'a str,
    range: Range<usize>,
}

fn marked(text: &str) -> Vec<Marked<'_>> {
    let one = |(start, _): (usize, _)| {
        let (comment, rest) = text[start + 4..].split_once("-->")?;
        let mut words = comment.split_whitespace();
        words.next().filter(|word| word.eq_ignore_ascii_case(MARKER))?;
        let field = |key: &str| {
            let pair = words
                .clone()
                .filter_map(|word| word.split_once('='))
                .find(|(found, _)| found.eq_ignore_ascii_case(key));
            pair.map_or("", |(_, value)| value.trim_matches(['"', '\'']))
        };
        let length = ["<!--", "\n#"].iter().filter_map(|end| rest.find(end)).min().unwrap_or(rest.len());
        let body = rest[..length].trim_end();
        let range = start..text.len() - rest.len() + body.len();
        // A status that we don't know must not let a spec through.
        Some(Marked {
            id: field("id"),
            is_open: !field("status").eq_ignore_ascii_case("answered"),
            text: body,
            range,
        })
    };
    // A marker starts its line. A marker inside a sentence or in backticks is only being mentioned.
    let opens_line = |&(at, _): &(usize, &str)| {
        text[..at].trim_end_matches([' ', '\t', '-', '*']).chars().next_back().is_none_or(|c| c == '\n')
    };
    let range = markdown::section_range(text, HEADING).unwrap_or_default();
    text.match_indices("<!--")
        .filter(|(at, _)| range.contains(at))
        .filter(opens_line)
        .filter_map(one)
        .collect()
}

fn one_line(text: &str) -> String {
    markdown::contained(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Store {
    pub fn open_questions(&self, spec: &Spec) -> Result<Vec<OpenQuestion>> {
        let text = self.body(spec)?.1;
        let question = |marked: Marked<'_>| OpenQuestion {
            id: marked.id.into(),
            text: one_line(marked.text.trim().trim_start_matches(['-', '*'])),
        };
        Ok(marked(&text).into_iter().filter(|marked| marked.is_open).map(question).collect())
    }

    /// Whether "Open Questions" has questions that someone wrote by hand, with no markers.
    pub(crate) fn has_unmarked_questions(&self, spec: &Spec) -> Result<bool> {
        let text = self.body(spec)?.1;
        Ok(marked(&text).is_empty()
            && markdown::section(&text, HEADING).is_some_and(|section| section.contains('?')))
    }

    /// Adds a question, unless the spec has the same question already.
    pub(crate) fn add_question(&self, spec: &Spec, question: &str) -> Result<()> {
        let (path, text) = self.body(spec)?;
        let id = Digest::of(question).short();
        if marked(&text).iter().any(|marked| marked.id == id) {
            return Ok(());
        }
        let earlier = markdown::section(&text, HEADING).unwrap_or_default();
        let questions = format!("{earlier}\n<!-- {MARKER} id={id} status=open -->\n- {}", one_line(question));
        self.flow_dir(spec)?.put(&path, Some(markdown::with_section(&text, HEADING, &questions).as_bytes()))
    }

    /// Writes `answer` under the question, after any earlier answer, and marks the question as answered.
    pub(crate) fn answer_question(&self, spec: &Spec, id: &str, answer: &str) -> Result<()> {
        let (path, mut text) = self.body(spec)?;
        let found =
            marked(&text).into_iter().filter(|marked| marked.id == id).min_by_key(|marked| !marked.is_open);
        let found = found.ok_or_else(|| Error::input(format!("{} no longer has that question", spec.id)))?;
        if !found.is_open && found.text.ends_with(&one_line(answer)) {
            return Ok(());
        }
        let answered = format!(
            "<!-- {MARKER} id={id} status=answered -->{}\n  - Answer: {}",
            found.text,
            one_line(answer)
        );
        text.replace_range(found.range, &answered);
        self.flow_dir(spec)?.put(&path, Some(text.as_bytes()))
    }
}
