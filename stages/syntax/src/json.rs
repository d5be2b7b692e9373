//! JSON, and JSON with comments and trailing commas.

use serde::de::IgnoredAny;

use crate::problem::Problem;

pub fn check(source: &[u8]) -> Result<(), Problem> {
    parse(source, source)
}

pub fn check_with_comments(source: &[u8]) -> Result<(), Problem> {
    let strict = blank_extensions(source);
    if strict.trim_ascii().is_empty() { Ok(()) } else { parse(&strict, source) }
}

/// `strict` has the same offsets as `source`.
fn parse(strict: &[u8], source: &[u8]) -> Result<(), Problem> {
    // Ignoring a value takes no recursion and builds no tree.
    let Err(error) = serde_json::from_slice::<IgnoredAny>(strict) else { return Ok(()) };
    let lines_above = strict.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1));
    let offset = (lines_above.map(<[u8]>::len).sum::<usize>() + error.column()).saturating_sub(1);

    let described = error.to_string();
    let before = strict.get(..offset).unwrap_or_default().trim_ascii_end();
    let message = match strict.get(offset..) {
        Some([b'}' | b']', ..]) if before.ends_with(b",") => "trailing comma",
        _ => described.rsplit_once(" at line ").map_or(&*described, |(message, _)| message),
    };
    Err(Problem::at_offset(source, offset, message))
}

/// Overwrites comments and trailing commas with spaces.
fn blank_extensions(source: &[u8]) -> Vec<u8> {
    let mut strict = source.to_vec();
    let mut previous = b'[';
    let mut comma_after_value = None;
    let mut at = 0;
    while let Some(&byte) = source.get(at) {
        if let Some(length) = comment_length(&source[at..]) {
            strict[at..at + length].fill(b' ');
            at += length;
            continue;
        }
        if !byte.is_ascii_whitespace() {
            if let (b'}' | b']', Some(comma)) = (byte, comma_after_value) {
                strict[comma] = b' ';
            }
            comma_after_value = (byte == b',' && !b"[{,:".contains(&previous)).then_some(at);
            previous = byte;
        }
        match byte {
            b'"' => at += string_length(&source[at..]),
            // This starts no whole comment, so parsing will stop here.
            b'/' => break,
            _ => at += 1,
        }
    }
    strict
}

fn comment_length(rest: &[u8]) -> Option<usize> {
    match rest {
        [b'/', b'/', ..] => Some(rest.iter().take_while(|&&byte| byte != b'\n').count()),
        [b'/', b'*', inside @ ..] => inside.windows(2).position(|pair| pair == b"*/").map(|end| end + 4),
        _ => None,
    }
}

fn string_length(rest: &[u8]) -> usize {
    let mut length = 1;
    while let Some(&byte) = rest.get(length) {
        length += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            break;
        }
    }
    length
}
