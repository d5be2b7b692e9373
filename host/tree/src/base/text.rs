//! Helpers for text, above all for showing text that a stage, an agent or a repository wrote.

use std::borrow::Cow;
use std::fmt::Write;

/// CI runners act on these prefixes anywhere in a line. They are GitHub's older syntax, Azure's and TeamCity's.
const CI_COMMANDS: [&str; 3] = ["##[", "##vso[", "##teamcity["];

/// Whether `c` can move the cursor, break a line, reorder text or hide in it.
pub fn is_deceptive(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// `text` on one line, with everything escaped that a terminal or a CI runner would act on.
pub fn visible(text: &str) -> Cow<'_, str> {
    let shown = escape(text, |c, out| match c {
        '\t' => out.push(c),
        '#' => out.push_str("\\x23"),
        _ => out.extend(c.escape_default()),
    });
    // GitHub trims a line before it looks for `::command`.
    if shown.trim_start().starts_with("::") { shown.replacen("::", "\\::", 1).into() } else { shown }
}

/// As [`visible`] for a JSON document, with escapes that a JSON parser undoes.
pub fn visible_json(json: &str) -> Cow<'_, str> {
    escape(json, |c, out| {
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(out, "\\u{unit:04x}");
        }
    })
}

fn escape(text: &str, spell: impl Fn(char, &mut String)) -> Cow<'_, str> {
    let acts = |(at, c): (usize, char)| {
        is_deceptive(c) || (c == '#' && CI_COMMANDS.iter().any(|command| text[at..].starts_with(command)))
    };
    if !text.char_indices().any(acts) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 16);
    for (at, c) in text.char_indices() {
        if acts((at, c)) { spell(c, &mut out) } else { out.push(c) }
    }
    out.into()
}

/// At most `max` bytes of `text`, and an ellipsis where more followed.
pub fn clip(text: &str, max: usize) -> String {
    if text.len() <= max { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(max)]) }
}

/// The lines that differ, with `-` before an old line and `+` before a new one.
pub fn changed_lines<S: AsRef<str> + std::hash::Hash + Ord + Clone>(old: &[S], new: &[S]) -> Vec<String> {
    let ops = similar::capture_diff_slices(similar::Algorithm::Patience, old, new);
    let changed = ops
        .iter()
        .flat_map(|op| op.iter_changes(old, new))
        .filter(|change| change.tag() != similar::ChangeTag::Equal);
    changed.map(|change| format!("{} {}", change.tag(), change.value().as_ref())).collect()
}

/// Whether two texts differ at most in their line endings, as git may convert them.
pub fn is_same_text(one: &[u8], other: &[u8]) -> bool {
    let counts = |byte: &&u8| **byte != b'\r';
    one.iter().filter(counts).eq(other.iter().filter(counts))
}

/// The first twenty of `names`, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    const MOST: usize = 20;
    match names.split_at_checked(MOST) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// "1 file", "2 files".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// `text` as one word of a POSIX shell command.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@%+,".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}

/// A hint for a name that matched none of `known`.
pub fn suggest<S: AsRef<str>>(typo: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let typo = clip(typo, 100).to_lowercase();
    let closest = known.iter().map(|name| (strsim::damerau_levenshtein(&typo, name), name)).min()?;
    Some(match closest {
        (0..=2, name) => format!("did you mean `{name}`?"),
        _ => format!("there are: {}", clip(&known.join(", "), 400)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_or_runner_would_obey_is_spelled_out() {
        assert_eq!(visible("a\x1b[2J\r\nb\u{202e}\u{85}"), r"a\u{1b}[2J\r\nb\u{202e}\u{85}");
        assert_eq!(visible("  ::error::x"), r"  \::error::x");
        assert_eq!(visible("x ###[group] ##vso[task]"), r"x #\x23#[group] \x23#vso[task]");
        assert_eq!(visible("## café\tstd::fs"), "## café\tstd::fs");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let text = "\u{202e}##[error]\u{e0041}\u{7f}";
        let json = serde_json::to_string(text).unwrap();
        let shown = visible_json(&json);
        assert!(shown.is_ascii() && !shown.contains("##["));
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
    }
}
