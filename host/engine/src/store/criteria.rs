//! A goal's acceptance criteria, and which of them a command can measure.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::markdown;
use crate::base::{Error, Result};
use crate::config::Config;
use crate::policy::Name;

const MAX_CRITERIA: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Criterion {
    pub text: String,
    /// `None` for a criterion that only the person can judge.
    pub measure: Option<Measure>,
}

/// A command, and what it has to show. It is stored as a list of its fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "(Name, CriterionTarget)", into = "(Name, CriterionTarget)")]
pub struct Measure {
    pub command: Name,
    pub target: CriterionTarget,
}

impl From<(Name, CriterionTarget)> for Measure {
    fn from((command, target): (Name, CriterionTarget)) -> Self {
        Self { command, target }
    }
}

impl From<Measure> for (Name, CriterionTarget) {
    fn from(Measure { command, target }: Measure) -> Self {
        (command, target)
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CriterionTarget {
    Passes,
    Below(f64),
    AtMost(f64),
    Exactly(f64),
    AtLeast(f64),
    Above(f64),
}

impl std::fmt::Display for CriterionTarget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Passes => write!(f, "passes"),
            Self::Below(bound) => write!(f, "< {bound}"),
            Self::AtMost(bound) => write!(f, "<= {bound}"),
            Self::Exactly(bound) => write!(f, "= {bound}"),
            Self::AtLeast(bound) => write!(f, ">= {bound}"),
            Self::Above(bound) => write!(f, "> {bound}"),
        }
    }
}

impl CriterionTarget {
    pub(crate) fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::Passes => false,
            Self::Below(bound) => value < bound,
            Self::AtMost(bound) => value <= bound,
            Self::Exactly(bound) => value == bound,
            Self::AtLeast(bound) => value >= bound,
            Self::Above(bound) => value > bound,
        }
    }

    pub(crate) fn distance_from(self, value: f64) -> f64 {
        match self {
            Self::Passes => f64::INFINITY,
            Self::Below(bound)
            | Self::AtMost(bound)
            | Self::Exactly(bound)
            | Self::AtLeast(bound)
            | Self::Above(bound) => (value - bound).abs(),
        }
    }
}

/// Matches a criterion that a command measures. Only a label may stand before the command, and nothing after the
/// target, so that no condition is dropped.
static MEASURE: LazyLock<Regex> = LazyLock::new(|| {
    let bound = r"(?:is |stays )?(<=?|>=?|==?|≤|≥|under|below|less than|at most|over|above|more than|at least|exactly) ?(-?\d[\d,]*(?:\.\d+)?)(?: ?([a-zµ%]+))?";
    Regex::new(&format!(
        r"(?i)^(?:[^`]*[:(](?:\*\*)? ?|\*\*[\w-]+\*\* )?`([a-z][a-z0-9_-]*)` (?:passes|{bound})\)?\.?$"
    ))
    .expect("it is a constant")
});

impl Criterion {
    /// The criteria in a spec's `body`: each bullet or sentence under a heading that starts with "Acceptance".
    pub fn all_in(body: &str, config: &Config) -> Result<Vec<Self>> {
        let sections = markdown::sections(body)
            .into_iter()
            .filter(|(heading, _)| heading.to_lowercase().starts_with("acceptance"));
        let mut texts: Vec<String> = Vec::new();
        for (_, range) in sections {
            let uncommented = markdown::without_comments(&body[range]);
            let mut is_in_bullet = false;
            for line in uncommented.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            {
                match (bullet(&line), texts.last_mut()) {
                    (Some(text), _) => texts.push(text.into()),
                    _ if line.is_empty() || line.starts_with('#') => {}
                    (None, Some(last)) if is_in_bullet => *last += &format!(" {line}"),
                    // A sentence that is no bullet may be a condition too, and must not be dropped.
                    (None, _) => texts.push(line.clone()),
                }
                is_in_bullet = !line.is_empty() && !line.starts_with('#');
            }
        }
        if !(1..=MAX_CRITERIA).contains(&texts.len()) {
            return Err(Error::input(format!(
                "a goal has 1 to {MAX_CRITERIA} criteria under `## Acceptance Criteria`, and this has {}",
                texts.len()
            ))
            .hint("write a bullet for each, such as: - **R1:** Start-up is quick: `bench` < 200"));
        }
        Ok(texts.into_iter().map(|text| Self { measure: measure(&text, config), text }).collect())
    }
}

fn bullet(line: &str) -> Option<&str> {
    let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = if numbered.len() < line.len() {
        numbered.strip_prefix(['.', ')'])
    } else {
        line.strip_prefix(['-', '*', '+'])
    };
    let text = rest?.strip_prefix(' ')?;
    Some(["[ ] ", "[x] ", "[X] "].iter().find_map(|tick| text.strip_prefix(tick)).unwrap_or(text))
}

fn measure(text: &str, config: &Config) -> Option<Measure> {
    let found = MEASURE.captures(text)?;
    let command = config.command(&found[1]).ok()?.0.clone();
    let Some(relation) = found.get(2) else {
        return Some(Measure { command, target: CriterionTarget::Passes });
    };
    if found.get(4).is_some_and(|unit| {
        ["k", "m", "g", "b", "thousand", "million", "billion"]
            .contains(&unit.as_str().to_lowercase().as_str())
    }) {
        return None;
    }
    let is_grouped = |digits: &str| {
        digits.split('.').next().unwrap_or_default().split(',').skip(1).all(|group| group.len() == 3)
    };
    if !is_grouped(&found[3]) {
        return None;
    }
    let bound = found[3].replace(',', "").parse().ok()?;
    let target = match relation.as_str().to_lowercase().as_str() {
        "<" | "under" | "below" | "less than" => CriterionTarget::Below(bound),
        "<=" | "≤" | "at most" => CriterionTarget::AtMost(bound),
        ">=" | "≥" | "at least" => CriterionTarget::AtLeast(bound),
        ">" | "over" | "above" | "more than" => CriterionTarget::Above(bound),
        _ => CriterionTarget::Exactly(bound),
    };
    Some(Measure { command, target })
}
