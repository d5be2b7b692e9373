//! The sections of a spec's or a task's Markdown. A section starts at a `## ` line, as in Flow-Next. The
//! CommonMark parser says which of those lines are only code or a comment.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// Flow-Next wants each of these exactly once in a task.
pub(crate) const TASK_HEADINGS: [&str; 4] = ["Description", "Acceptance", "Done summary", "Evidence"];

/// The byte ranges of a text in which Markdown's marks mean nothing. Each list is in order.
#[derive(Default)]
struct Verbatim {
    /// Fenced blocks and code spans.
    code: Vec<Range<usize>>,
    /// Comments that start a line, which alone can hold a heading or an empty line.
    comment_blocks: Vec<Range<usize>>,
}

impl Verbatim {
    fn of(text: &str) -> Self {
        let mut verbatim = Self::default();
        for (event, range) in Parser::new(text).into_offset_iter() {
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) | Event::Code(_) => {
                    verbatim.code.push(range);
                }
                Event::Start(Tag::HtmlBlock) if text[range.clone()].trim_start().starts_with("<!--") => {
                    verbatim.comment_blocks.push(range);
                }
                _ => {}
            }
        }
        verbatim
    }
}

fn is_in(ranges: &[Range<usize>], offset: usize) -> bool {
    let candidate = ranges.partition_point(|range| range.end <= offset);
    ranges.get(candidate).is_some_and(|range| range.contains(&offset))
}

/// Each `## ` heading outside code and comments, with the range of the text under it.
pub fn sections(text: &str) -> Vec<(&str, Range<usize>)> {
    let Verbatim { code, comment_blocks } = Verbatim::of(text);
    let mut sections: Vec<(&str, Range<usize>)> = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        if let Some(heading) = line.strip_prefix("## ")
            && !is_in(&code, offset)
            && !is_in(&comment_blocks, offset)
        {
            if let Some((_, previous_body)) = sections.last_mut() {
                previous_body.end = offset;
            }
            sections.push((heading.trim(), offset + line.len()..text.len()));
        }
        offset += line.len();
    }
    sections
}

/// The range of the text under the first `heading`, in any letter case.
pub(crate) fn section_range(text: &str, heading: &str) -> Option<Range<usize>> {
    sections(text).into_iter().find(|(found, _)| found.eq_ignore_ascii_case(heading)).map(|(_, body)| body)
}

pub fn section<'a>(text: &'a str, heading: &str) -> Option<&'a str> {
    section_range(text, heading).map(|body| text[body].trim())
}

/// `text` with its HTML comments removed. A `<!--` in code starts none.
pub fn without_comments(text: &str) -> String {
    let code = Verbatim::of(text).code;
    let mut kept = String::new();
    let mut next = 0;
    for (start, _) in text.match_indices("<!--") {
        if start >= next && !is_in(&code, start) {
            kept += &text[next..start];
            next = text[start..].find("-->").map_or(text.len(), |end| start + end + "-->".len());
        }
    }
    kept + &text[next..]
}

/// Whether `text` has nothing but headings and comments.
pub fn is_blank(text: &str) -> bool {
    without_comments(text).lines().all(|line| line.trim().is_empty() || line.starts_with('#'))
}

/// `text` with `body` under `heading`. A missing heading is added at the end.
pub fn with_section(text: &str, heading: &str, body: &str) -> String {
    let body = body.trim();
    let Some(old) = section_range(text, heading) else {
        return format!("{}\n\n## {heading}\n{body}\n", text.trim_end());
    };
    let before = text[..old.start].trim_end();
    let after = &text[old.end..];
    let gap = if after.is_empty() { "" } else { "\n" };
    format!("{before}\n{body}\n{gap}{after}")
}

/// Escapes a stage's or an agent's text for use inside a section, so that it can't start another section,
/// pass for one of our marker comments, or open a fence that hides the sections after it.
pub fn contained(text: &str) -> String {
    let escape = |line: &str| {
        let is_heading = line.starts_with("## ") || line.starts_with("# ");
        format!("{}{}\n", if is_heading { "##" } else { "" }, line.replace("<!--", "&lt;!--"))
    };
    // The parser and the store both take a lone carriage return for a line end.
    let escaped: String = text.replace("\r\n", "\n").replace('\r', "\n").trim().lines().map(escape).collect();
    if are_fences_closed(&escaped) {
        return escaped;
    }
    let escape_fence = |line: &str| match line.trim_start() {
        start if start.starts_with("```") || start.starts_with("~~~") => format!("\\{start}\n"),
        _ => format!("{line}\n"),
    };
    escaped.lines().map(escape_fence).collect()
}

/// Both by CommonMark, and for a simpler reader that only pairs up lines of backticks.
fn are_fences_closed(text: &str) -> bool {
    let count = |marker| text.lines().filter(|line| line.trim_start().starts_with(marker)).count();
    count("```") % 2 == 0 && count("~~~") == 0 && !sections(&format!("{text}\n## Next\n")).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headings(text: &str) -> Vec<&str> {
        sections(text).into_iter().map(|(heading, _)| heading).collect()
    }

    #[test]
    fn a_section_runs_to_the_next_heading_of_its_level() {
        let text = "# Title\n## One\na\n### Inner\nb\n\n## Two\nc\n";
        assert_eq!(section(text, "ONE"), Some("a\n### Inner\nb"));
        assert_eq!(section(text, "Two"), Some("c"));
        assert_eq!(section(text, "Inner"), None);
    }

    #[test]
    fn three_backticks_do_not_close_a_fence_of_four() {
        assert_eq!(headings("## One\n````md\n```\n## Quoted\n````\n## Two\n"), ["One", "Two"]);
    }

    #[test]
    fn backticks_do_not_close_a_fence_of_tildes() {
        assert_eq!(headings("~~~\n```\n## Quoted\n~~~\n## One\n"), ["One"]);
    }

    #[test]
    fn code_in_a_line_of_its_own_opens_no_fence() {
        assert_eq!(headings("```make``` builds it.\n## One\n"), ["One"]);
    }

    #[test]
    fn a_heading_in_a_comment_is_no_section() {
        assert_eq!(headings("## One\n<!-- Add this:\n\n## Hidden\n-->\n## Two\n"), ["One", "Two"]);
    }

    #[test]
    fn a_heading_right_after_other_html_is_a_section() {
        assert_eq!(headings("</details>\n## Open Questions\n"), ["Open Questions"]);
    }

    #[test]
    fn an_underlined_quoted_or_indented_heading_is_no_section() {
        assert_eq!(headings("One\n---\n\n> ## Two\n\n  ## Three\n"), [""; 0]);
    }

    #[test]
    fn a_comment_mark_in_code_hides_nothing() {
        assert_eq!(without_comments("a <!-- b --> `<!--` c\n"), "a  `<!--` c\n");
    }

    #[test]
    fn a_template_is_blank_until_someone_writes_in_it() {
        assert!(is_blank("# Title\n\n## Goal\n<!-- Say\nwhy. -->\n"));
        assert!(!is_blank("# Title\n\n## Goal\n<!-- Say why. --> Speed.\n"));
    }

    #[test]
    fn a_section_is_replaced_in_place_or_added_at_the_end() {
        assert_eq!(with_section("## A\nold\n\n## B\nb\n", "A", "new"), "## A\nnew\n\n## B\nb\n");
        assert_eq!(with_section("## A\na\n", "B", "b"), "## A\na\n\n## B\nb\n");
    }

    #[test]
    fn contained_text_neither_adds_nor_hides_a_section() {
        for text in
            ["## B", "x\r## B", "```", "````\n```", "```\n```rust", "~~~", "<!--", "## x <!--", "<pre>"]
        {
            let whole = with_section("## A\n\n## Z\n", "A", &contained(text));
            assert_eq!(headings(&whole), ["A", "Z"], "{text:?}");
        }
    }

    #[test]
    fn contained_text_keeps_a_closed_fence() {
        assert_eq!(contained("```sh\nmake\n```"), "```sh\nmake\n```\n");
    }
}
