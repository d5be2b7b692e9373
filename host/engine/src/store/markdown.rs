//! The sections of a spec's or a task's Markdown.

use std::ops::Range;

/// Flow-Next wants each of these exactly once in a task.
pub const TASK_HEADINGS: [&str; 4] = ["Description", "Acceptance", "Done summary", "Evidence"];

/// Each `## ` heading outside fenced code, with the range of the text under it.
pub fn sections(text: &str) -> Vec<(&str, Range<usize>)> {
    let mut found: Vec<(&str, Range<usize>)> = Vec::new();
    let (mut at, mut fence) = (0, None);
    for line in text.split_inclusive('\n') {
        let marker = ["```", "~~~"].into_iter().find(|marker| line.trim_start().starts_with(marker));
        match (fence, marker, line.strip_prefix("## ")) {
            (None, Some(_), _) => fence = marker,
            (Some(_), ..) if fence == marker => fence = None,
            (None, _, Some(heading)) => {
                found.last_mut().into_iter().for_each(|(_, body)| body.end = at);
                found.push((heading.trim(), at + line.len()..text.len()));
            }
            _ => {}
        }
        at += line.len();
    }
    found
}

pub fn section<'a>(text: &'a str, heading: &str) -> Option<&'a str> {
    sections(text)
        .into_iter()
        .find(|(found, _)| found.eq_ignore_ascii_case(heading))
        .map(|(_, body)| text[body].trim())
}

pub fn outside_comments(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split("<!--").enumerate();
    parts.map(|(at, part)| if at == 0 { part } else { part.split_once("-->").map_or("", |(_, rest)| rest) })
}

/// Whether it has nothing but headings and comments.
pub fn is_blank(text: &str) -> bool {
    outside_comments(text).flat_map(str::lines).all(|line| line.trim().is_empty() || line.starts_with('#'))
}

/// `text` with `body` under `heading`, which is added at the end if it is not there.
pub fn with_section(text: &str, heading: &str, body: &str) -> String {
    match sections(text).into_iter().find(|(found, _)| found.eq_ignore_ascii_case(heading)) {
        Some((_, old)) => {
            let (before, after) = (text[..old.start].trim_end(), &text[old.end..]);
            format!("{before}\n{}\n{}{after}", body.trim(), if after.is_empty() { "" } else { "\n" })
        }
        None => format!("{}\n\n## {heading}\n{}\n", text.trim_end(), body.trim()),
    }
}

/// Someone else's text, made unable to start a section, a comment of ours or a fence that never ends.
pub fn contained(text: &str) -> String {
    let fences = |marker| text.lines().filter(|line| line.trim_start().starts_with(marker)).count();
    let are_closed = fences("```") % 2 == 0 && fences("~~~") == 0;
    let line = |line: &str| match line.trim_start() {
        _ if line.starts_with("## ") || line.starts_with("# ") => format!("##{line}\n"),
        start if !are_closed && (start.starts_with("```") || start.starts_with("~~~")) => {
            format!("\\{start}\n")
        }
        _ => format!("{}\n", line.replace("<!--", "&lt;!--")),
    };
    text.trim().lines().map(line).collect()
}
