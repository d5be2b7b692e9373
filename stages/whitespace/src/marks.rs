//! Byte order marks and mixed line endings, which are flaws only where the config says so.

use stagekeep_sdk::text;

use crate::tidy::{Flaw, Tidied};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Without the mark, Windows PowerShell and Excel read these in a local code page.
const MARKED_EXTENSIONS: &[&str] = &["csv", "ps1", "psd1", "psm1"];

pub fn remove_byte_order_mark(path: &str, contents: &[u8]) -> Option<Tidied> {
    let mut rest = contents.strip_prefix(BYTE_ORDER_MARK)?;
    while let Some(shorter) = rest.strip_prefix(BYTE_ORDER_MARK) {
        rest = shorter;
    }
    let needs_mark = MARKED_EXTENSIONS.contains(&&*text::extension(path).to_ascii_lowercase());
    (!needs_mark).then(|| Tidied { fixed: rest.into(), flaws: vec![(1, Flaw::ByteOrderMark)] })
}

/// Gives every line of a file that has both LF and CRLF the ending `wanted`, or else the commoner one. As for git, a
/// lone CR ends no line.
pub fn unify_endings(contents: &[u8], wanted: Option<&'static [u8]>) -> Option<Tidied> {
    if !contents.contains(&b'\r') {
        return None;
    }
    let lines = || contents.split_inclusive(|&byte| byte == b'\n');
    let crlf = lines().filter(|line| line.ends_with(b"\r\n")).count();
    let lf = lines().filter(|line| line.ends_with(b"\n")).count() - crlf;
    if crlf == 0 || lf == 0 {
        return None;
    }
    let newline = wanted.unwrap_or(if crlf > lf { b"\r\n" } else { b"\n" });
    let is_crlf = newline.len() == 2;
    let is_odd = |line: &[u8]| line.ends_with(b"\n") && line.ends_with(b"\r\n") != is_crlf;

    let mut fixed = Vec::with_capacity(contents.len() + lf);
    for line in lines() {
        if is_odd(line) {
            let end = line.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
            fixed.extend([&line[..end], newline].concat());
        } else {
            fixed.extend(line);
        }
    }
    let first = lines().position(is_odd)? + 1;
    Some(Tidied { fixed, flaws: vec![(first, Flaw::MixedEndings { lf, crlf })] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commoner_ending_wins_unless_one_is_wanted() {
        let unified = |text: &str, wanted| unify_endings(text.as_bytes(), wanted).map(|tidied| tidied.fixed);
        assert_eq!(unified("a\r\nb\nc\r\nd", None).unwrap(), b"a\r\nb\r\nc\r\nd");
        assert_eq!(unified("a\r\r\nb\rc\n", None).unwrap(), b"a\nb\rc\n");
        assert_eq!(unified("a\nb\nc\r\n", Some(b"\r\n")).unwrap(), b"a\r\nb\r\nc\r\n");
        assert_eq!(unified("a\r\nb\r\n", Some(b"\n")), None);
    }

    #[test]
    fn a_mark_goes_unless_the_file_needs_it() {
        let text = "\u{feff}\u{feff}a\u{feff}".as_bytes();
        assert_eq!(remove_byte_order_mark("a.cs", text).unwrap().fixed, "a\u{feff}".as_bytes());
        assert!(remove_byte_order_mark("a.PS1", text).is_none());
    }
}
