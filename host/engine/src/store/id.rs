//! The ids of specs and tasks.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

const NATIVE: &str = "fn";
const MAX_SLUG: usize = 40;

/// A key, a number and perhaps a slug: `fn-12-add-login`, `gh-7`. Safe in a path and in a last line.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SpecId(String);

/// A spec's id, a dot and a number.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TaskId {
    pub spec: SpecId,
    pub number: u64,
}

fn number(digits: &str) -> Option<u64> {
    // `parse` alone would take a leading `+`.
    if digits.bytes().all(|byte| byte.is_ascii_digit()) { digits.parse().ok() } else { None }
}

impl SpecId {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, '-');
        let (key, digits, slug) = (parts.next()?, parts.next()?, parts.next());
        let is_plain = |part: &str| {
            part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        };
        let is_key = key.len() <= 10 && key.starts_with(|c: char| c.is_ascii_lowercase()) && is_plain(key);
        let is_slug = slug.is_none_or(|slug| !slug.is_empty() && !slug.starts_with('-') && is_plain(slug));
        (text.len() <= 200 && is_key && is_slug && number(digits).is_some()).then(|| Self(text.into()))
    }

    pub fn native(number: u64, title: &str) -> Self {
        let ascii = title.nfkd().filter(char::is_ascii).collect::<String>().to_lowercase();
        let kept: String =
            ascii.chars().filter(|c| c.is_alphanumeric() || c.is_whitespace() || "-_".contains(*c)).collect();
        let mut slug = kept
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        if slug.len() > MAX_SLUG {
            slug.truncate(slug[..MAX_SLUG].rfind('-').unwrap_or(MAX_SLUG));
        }
        Self(format!("{NATIVE}-{number}{}{slug}", if slug.is_empty() { "" } else { "-" }))
    }

    /// A made-up id for a pull request that has no spec.
    pub(crate) fn of_pull(number: u64) -> Self {
        Self::parse(&format!("pr-{number}")).expect("a word, a dash and a number make an id")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `text` is this id, or a start of the id such as `fn-12`.
    pub fn is_named_by(&self, text: &str) -> bool {
        self.as_str().strip_prefix(text).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    }

    /// The id's number, if the id is in Flow-Next's own sequence and not a tracker's.
    pub fn native_number(&self) -> Option<u64> {
        let (is_tracked, _, number) = self.rank();
        (!is_tracked).then_some(number)
    }

    /// What ids sort by: whether the id is a tracker's, its key and its number.
    fn rank(&self) -> (bool, &str, u64) {
        let mut parts = self.0.split('-');
        let key = parts.next().unwrap_or_default();
        (key != NATIVE, key, parts.next().and_then(number).unwrap_or(0))
    }
}

impl TaskId {
    pub fn parse(text: &str) -> Option<Self> {
        let (spec, digits) = text.rsplit_once('.')?;
        Some(Self { spec: SpecId::parse(spec)?, number: number(digits)? }).filter(|id| id.to_string() == text)
    }
}

impl Ord for SpecId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank()).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for SpecId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for SpecId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.spec, self.number)
    }
}

impl From<SpecId> for String {
    fn from(id: SpecId) -> Self {
        id.0
    }
}

impl From<TaskId> for String {
    fn from(id: TaskId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for SpecId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not a spec's id"))
    }
}

impl TryFrom<String> for TaskId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not a task's id"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slugs_are_ascii_and_cut_at_a_hyphen() {
        for (title, id) in [
            ("Café: don't {{x}} my_file!", "fn-3-cafe-dont-x-my-file"),
            ("日本語", "fn-3"),
            ("one two three four five six seven eight nine", "fn-3-one-two-three-four-five-six-seven-eight"),
        ] {
            assert_eq!(SpecId::native(3, title).as_str(), id);
            assert!(SpecId::parse(id).is_some());
        }
    }

    #[test]
    fn native_ids_sort_first_and_by_number() {
        let mut ids = ["gh-1", "fn-10", "abc-2-x", "fn-9-z"].map(|id| SpecId::parse(id).unwrap());
        ids.sort();
        assert_eq!(ids.map(String::from), ["fn-9-z", "fn-10", "abc-2-x", "gh-1"]);
        assert!(
            ["fn-1/../x", "fn-+1", "FN-1", "fn-1.2", "meta"].iter().all(|text| SpecId::parse(text).is_none())
        );
    }
}
