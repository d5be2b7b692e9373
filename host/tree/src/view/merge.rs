//! Carries a fix into a file that has other edits too: a three-way merge, line by line.
//!
//! `git merge-file` refuses edits to neighbouring lines, which most partly staged files have, and takes CRLF on disk
//! for an edit to every line.

use std::ops::Range;
use std::time::Instant;

use similar::{Algorithm, DiffTag};

use super::diff::EFFORT;

/// The fix and another edit change the same place.
#[derive(Debug, PartialEq)]
pub(super) struct Conflict {
    /// The line of the edited file, from 1. `None` where the file is not merged by lines.
    pub line: Option<usize>,
}

/// The lines `old` of the base became the lines `new` of another version.
struct Hunk {
    old: Range<usize>,
    new: Range<usize>,
}

/// Makes in `edited` the changes that turn `base` into `fixed`.
pub(super) fn merge(base: &[u8], fixed: &[u8], edited: &[u8]) -> Result<Vec<u8>, Conflict> {
    if edited == base {
        return Ok(fixed.to_vec());
    }
    if fixed == base || fixed == edited {
        return Ok(edited.to_vec());
    }
    if [base, fixed, edited].iter().any(|bytes| bytes.contains(&0)) {
        return Err(Conflict { line: None });
    }
    // Unless the fix is about line endings, they are left out of the comparison and stay as they are on disk.
    let kinds =
        |crlf: bool| [base, fixed].iter().any(|bytes| lines(bytes).iter().any(|line| ends_in(line, crlf)));
    let keeps_endings = !(kinds(true) && kinds(false));
    let (base, fixed, edited) = (lines(base), lines(fixed), lines(edited));
    let [base_keys, fixed_keys, edited_keys] =
        [&base, &fixed, &edited].map(|lines| keys(lines, keeps_endings));
    let edits = hunks(&base_keys, &edited_keys);

    let mut merged = Vec::new();
    let mut copied = 0;
    for fix in hunks(&base_keys, &fixed_keys) {
        let first_near = edits.partition_point(|edit| edit.old.end < fix.old.start);
        let near = edits[first_near..].iter().take_while(|edit| edit.old.start <= fix.old.end);
        let has_fix = |edit: &Hunk| {
            let (own, fixed) = (&edited_keys[edit.new.clone()], &fixed_keys[fix.new.clone()]);
            let extends = !fixed.is_empty() && (own.starts_with(fixed) || own.ends_with(fixed));
            edit.old == fix.old && (own == fixed || extends)
        };
        if near.clone().any(has_fix) {
            continue;
        }
        if let Some(edit) = near.clone().find(|edit| collides(&fix, edit)) {
            return Err(Conflict { line: Some(edit.new.start + 1) });
        }
        let earlier = &edits[..edits.partition_point(|edit| edit.old.end <= fix.old.start)];
        let start = earlier.last().map_or(fix.old.start, |edit| edit.new.end + fix.old.start - edit.old.end);
        merged.extend(edited[copied..start].concat());
        copied = start + fix.old.len();
        for (offset, line) in fixed[fix.new].iter().enumerate() {
            let at = (start + offset).min(copied.saturating_sub(1));
            let model = edited.iter().take(at + 1).rfind(|line| line.ends_with(b"\n"));
            match (split_ending(line), model) {
                ((text, [_, ..]), Some(model)) if keeps_endings => {
                    merged.extend([text, split_ending(model).1].concat())
                }
                _ => merged.extend(*line),
            }
        }
    }
    merged.extend(edited[copied..].concat());
    Ok(merged)
}

/// Whether `edit`, which overlaps or touches `fix`, is in its way. Beside an edit, lines may be rewritten but not added
/// or removed, since the edit may have done just that already.
fn collides(fix: &Hunk, edit: &Hunk) -> bool {
    let overlaps = edit.old.start < fix.old.end && fix.old.start < edit.old.end;
    overlaps || fix.old.len() != fix.new.len()
}

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

fn split_ending(line: &[u8]) -> (&[u8], &[u8]) {
    let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    line.split_at(text.len())
}

fn ends_in(line: &[u8], crlf: bool) -> bool {
    line.ends_with(b"\n") && line.ends_with(b"\r\n") == crlf
}

/// What is compared of a line: its text, and the length of its ending.
type Key<'a> = (&'a [u8], usize);

fn keys<'a>(lines: &[&'a [u8]], are_endings_alike: bool) -> Vec<Key<'a>> {
    let longest = if are_endings_alike { 1 } else { 2 };
    lines
        .iter()
        .map(|line| split_ending(line))
        .map(|(text, ending)| (text, ending.len().min(longest)))
        .collect()
}

fn hunks(old: &[Key<'_>], new: &[Key<'_>]) -> Vec<Hunk> {
    let deadline = Some(Instant::now() + EFFORT);
    let mut hunks: Vec<Hunk> = Vec::new();
    // The positions are counted here, since an insertion's own `old` position is not always where it applies.
    let (mut old_at, mut new_at) = (0, 0);
    for operation in similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline) {
        let (tag, old, new) = operation.as_tag_tuple();
        let (old, new) = (old_at..old_at + old.len(), new_at..new_at + new.len());
        (old_at, new_at) = (old.end, new.end);
        match hunks.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some(last) if last.old.end == old.start => (last.old.end, last.new.end) = (old.end, new.end),
            _ => hunks.push(Hunk { old, new }),
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(base: &str, fixed: &str, edited: &str) -> Result<String, Option<usize>> {
        let merged = merge(base.as_bytes(), fixed.as_bytes(), edited.as_bytes());
        merged.map(|bytes| String::from_utf8(bytes).unwrap()).map_err(|conflict| conflict.line)
    }

    #[test]
    fn edits_elsewhere_and_next_to_a_rewritten_line_are_kept() {
        for (base, fixed, edited, expected) in [
            ("a \nb\nc\n", "a\nb\nc\n", "a \nb\nC\n", "a\nb\nC\n"),
            ("a\nb \nc\n", "a\nb\nc\n", "A\nb \nnew\nc\n", "A\nb\nnew\nc\n"),
            ("a\nb \n", "a\nb\n", "new\nnew\nb \n", "new\nnew\nb\n"),
            ("a\nb\nc\nd\n", "a\nb\nc\nx\nd\n", "b\nc\nd\n", "b\nc\nx\nd\n"),
            ("a \nb\nc \n", "a\nb\nc\n", "a\nb\nc \n", "a\nb\nc\n"),
            ("a", "a\n", "a\nb", "a\nb"),
        ] {
            assert_eq!(merged(base, fixed, edited).as_deref(), Ok(expected), "{edited:?}");
        }
    }

    #[test]
    fn line_endings_stay_as_on_disk_unless_the_fix_changes_them() {
        assert_eq!(merged("a \nb", "a\nb\n", "a \r\nb").as_deref(), Ok("a\r\nb\r\n"));
        assert_eq!(merged("a \nb \n", "a\nb\n", "a \r\nb \nc\n").as_deref(), Ok("a\r\nb\nc\n"));
        assert_eq!(merged("a\r\nb\n", "a\nb\n", "a\r\nb\nc\r\n").as_deref(), Ok("a\nb\nc\r\n"));
    }

    #[test]
    fn an_edit_to_a_fixed_line_or_beside_an_added_one_conflicts() {
        assert_eq!(merged("a\nb \n", "a\nb\n", "new\na\nB \n"), Err(Some(3)));
        assert_eq!(merged("a \nb \n", "a\nb\n", "a \nnew\nb \n"), Err(Some(2)));
        assert_eq!(merged("a\nb\n", "a\nx\nb\n", "a\nx\nB\n"), Err(Some(2)));
        assert_eq!(merged("\0a\nb\n", "\0A\nb\n", "\0a\nb\nc\n"), Err(None));
    }

    /// Every line that only the edit has survives, and nothing that the edit removed comes back.
    #[test]
    fn no_short_edit_is_lost() {
        let version = |index: usize, mark: &str| -> String {
            let line = |place: u32| match index / 4usize.pow(place) % 4 {
                0 => format!("{place}\n"),
                1 => String::new(),
                2 => format!("{mark}{place}\n"),
                _ => format!("{place}\n{mark}{place}\n"),
            };
            (0..4).map(line).collect()
        };
        let base = version(0, "");
        for (fix, edit) in (0..256).flat_map(|fix| (0..256).map(move |edit| (fix, edit))) {
            let (fixed, edited) = (version(fix, "fix"), version(edit, "edit"));
            let Ok(result) = merged(&base, &fixed, &edited) else { continue };
            let has = |text: &str, line: &str| text.lines().filter(|own| *own == line).count();
            for line in base.lines().chain(fixed.lines()).chain(edited.lines()) {
                let (in_fixed, in_edited) = (has(&fixed, line), has(&edited, line));
                let expected = if has(&base, line) == 1 { in_fixed * in_edited } else { 1 };
                assert_eq!(has(&result, line), expected, "{fixed:?} {edited:?} {result:?}");
            }
        }
    }
}
