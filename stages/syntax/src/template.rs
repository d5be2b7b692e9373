//! Telling a template, which only parses once it is rendered, from a broken file.

/// Go, Jinja, Handlebars, ERB and their relatives.
const TAG_OPENERS: [&str; 3] = ["{{", "{%", "<%"];

/// Whether template tags account for `source` failing to parse on line `failed`.
///
/// A tag inside a value is just text, as in a playbook or a workflow, so it excuses no other line.
pub fn explains(source: &str, failed: usize) -> bool {
    source.lines().zip(1..).any(|(line, number)| {
        before_tag(line).is_some_and(|before| number == failed || is_structural(before))
    })
}

/// What precedes the first tag in a line.
fn before_tag(line: &str) -> Option<&str> {
    let tags = TAG_OPENERS.iter().filter_map(|opener| line.find(opener));
    // GitHub Actions evaluates `${{ }}` after parsing.
    tags.min().map(|start| &line[..start]).filter(|before| !before.ends_with('$'))
}

/// Whether a tag that follows `before` stands where a whole entry or value would.
fn is_structural(before: &str) -> bool {
    let before = before.trim();
    before.is_empty() || before == "-" || before.ends_with([':', '=']) && !before.starts_with('#')
}
