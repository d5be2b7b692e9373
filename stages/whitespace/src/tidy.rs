//! Finding and fixing in one pass, so that the two cannot disagree.

use crate::style::Style;

/// The last of these stands for all the lines that follow it.
const MOST_TRAILING_FLAWS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Trailing { lines: usize },
    NoFinalNewline,
    BlankEnd,
    ByteOrderMark,
    MixedEndings { lf: usize, crlf: usize },
}

/// What counts as a flaw in one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    pub trailing: bool,
    pub blank_end: bool,
    /// The line ending that git's attribute `eol` asks for. It goes to a file that has none of its own, or a mix.
    pub newline: Option<&'static [u8]>,
}

impl Rules {
    pub const ALL: Self = Self { trailing: true, blank_end: true, newline: None };
}

#[derive(Debug)]
pub struct Tidied {
    pub fixed: Vec<u8>,
    /// Each with its line, in order.
    pub flaws: Vec<(usize, Flaw)>,
}

/// `None` if there is nothing to fix.
pub fn tidy(contents: &[u8], style: Style, rules: Rules) -> Option<Tidied> {
    let (body, blank_end) = if rules.blank_end { split_blank_end(contents) } else { (contents, &[][..]) };
    let mut fixed = Vec::with_capacity(body.len() + 2);
    let mut flaws = Vec::new();
    let mut number = 0;
    let mut newline = rules.newline.unwrap_or(b"\n");

    let mut lines = body.split_inclusive(|&byte| byte == b'\n').map(Line::parse).peekable();
    while let Some(line) = lines.next() {
        number += 1;
        let continues = lines.peek().is_some_and(|next| !next.text.is_empty());
        fixed.extend(line.text);
        if !rules.trailing || line.needs_its_padding(style, continues) {
            fixed.extend(line.padding);
        } else if !line.padding.is_empty() {
            match flaws.get_mut(MOST_TRAILING_FLAWS - 1) {
                Some((_, Flaw::Trailing { lines })) => *lines += 1,
                _ => flaws.push((number, Flaw::Trailing { lines: 1 })),
            }
        }
        if line.newline.is_empty() {
            flaws.push((number, Flaw::NoFinalNewline));
        } else {
            newline = line.newline;
        }
        fixed.extend(newline);
    }
    if !blank_end.is_empty() {
        flaws.push((number + 1, Flaw::BlankEnd));
    }
    (!flaws.is_empty()).then_some(Tidied { fixed, flaws })
}

/// Splits after the last line that is not blank.
fn split_blank_end(contents: &[u8]) -> (&[u8], &[u8]) {
    let lines = contents.split_inclusive(|&byte| byte == b'\n');
    let blank: usize =
        lines.rev().take_while(|line| Line::parse(line).text.is_empty()).map(<[u8]>::len).sum();
    contents.split_at(contents.len() - blank)
}

struct Line<'a> {
    text: &'a [u8],
    padding: &'a [u8],
    newline: &'a [u8],
}

impl<'a> Line<'a> {
    fn parse(line: &'a [u8]) -> Self {
        let (rest, newline) = split_suffix(line, b"\r\n");
        let (text, padding) = split_suffix(rest, b" \t");
        Self { text, padding, newline }
    }

    fn needs_its_padding(&self, style: Style, paragraph_continues: bool) -> bool {
        // Without the space, the backslash would escape the newline, or the return would join it.
        let separates = matches!(self.text.last(), Some(b'\\' | b'\r'));
        let breaks = paragraph_continues && !self.text.is_empty() && self.padding.ends_with(b"  ");
        separates || style == Style::Markdown && breaks
    }
}

/// Splits off the bytes at the end that are in `set`.
fn split_suffix<'a>(bytes: &'a [u8], set: &[u8]) -> (&'a [u8], &'a [u8]) {
    bytes.split_at(bytes.iter().rposition(|byte| !set.contains(byte)).map_or(0, |last| last + 1))
}

#[cfg(test)]
mod tests {
    use super::Flaw::{BlankEnd, NoFinalNewline, Trailing};
    use super::*;

    const ONE: Flaw = Trailing { lines: 1 };

    #[track_caller]
    fn assert_tidies(before: &[u8], style: Style, after: &[u8], flaws: &[(usize, Flaw)]) {
        let tidied = tidy(before, style, Rules::ALL).unwrap();
        assert_eq!((&tidied.fixed[..], &tidied.flaws[..]), (after, flaws));
    }

    #[test]
    fn tidy_files_are_left_alone() {
        for contents in ["", "a\n", "\na\r\n\r\nb\n", "name\\ \n", "a\rb\r", "a\n\x0C\n"] {
            assert!(tidy(contents.as_bytes(), Style::Plain, Rules::ALL).is_none(), "{contents:?}");
        }
    }

    #[test]
    fn each_flaw_is_fixed_and_located() {
        assert_tidies(b"a \n\t\ncaf\xE9\n", Style::Plain, b"a\n\ncaf\xE9\n", &[(1, ONE), (2, ONE)]);
        assert_tidies(b"a\nb ", Style::Plain, b"a\nb\n", &[(2, ONE), (2, NoFinalNewline)]);
        assert_tidies(b"a\n\n \n\t", Style::Plain, b"a\n", &[(2, BlankEnd)]);
        assert_tidies(b"\n", Style::Plain, b"", &[(1, BlankEnd)]);
    }

    #[test]
    fn crlf_stays_crlf() {
        assert_tidies(b"a \r\nb", Style::Plain, b"a\r\nb\r\n", &[(1, ONE), (2, NoFinalNewline)]);
        assert_tidies(b"a\r\n\r\n", Style::Plain, b"a\r\n", &[(2, BlankEnd)]);
    }

    #[test]
    fn markdown_keeps_only_hard_breaks() {
        let flaws = [(2, ONE), (3, ONE), (4, ONE)];
        assert_tidies(b"a  \nb \nc  \n  \nd\n", Style::Markdown, b"a  \nb\nc\n\nd\n", &flaws);
    }

    #[test]
    fn many_trailing_lines_are_summed_up() {
        let flaws = [(1, ONE), (2, ONE), (3, ONE), (4, ONE), (5, Trailing { lines: 96 })];
        assert_tidies(&b"a \n".repeat(100), Style::Plain, &b"a\n".repeat(100), &flaws);
    }

    #[test]
    fn every_short_input_is_fixed_in_one_go_and_keeps_its_text() {
        const ALPHABET: &[u8] = b"a\\ \r\n";
        let visible = |bytes: &[u8]| bytes.iter().filter(|byte| byte.is_ascii_graphic()).copied().collect();
        for index in 0..ALPHABET.len().pow(7) {
            let digit = |place| ALPHABET[index / ALPHABET.len().pow(place) % ALPHABET.len()];
            let contents: Vec<u8> = (0..7).map(digit).collect();
            for style in [Style::Plain, Style::Markdown] {
                let Some(Tidied { fixed, .. }) = tidy(&contents, style, Rules::ALL) else { continue };
                let (before, after): (Vec<u8>, Vec<u8>) = (visible(&contents), visible(&fixed));
                assert_eq!(before, after);
                assert!(
                    fixed != contents && tidy(&fixed, style, Rules::ALL).is_none(),
                    "{}",
                    contents.escape_ascii()
                );
            }
        }
    }
}
