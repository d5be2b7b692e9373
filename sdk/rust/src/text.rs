//! Scanning files of any size and encoding, and saying where in them something is.

use std::ops::Range;

use crate::{HostError, repo};

/// How many bytes a [`Window`] shows on each side of its own, where the file has that many.
pub const MARGIN: usize = 32 * 1024;

/// How many bytes a [`Window`] owns, unless it is the last.
pub const STRIDE: usize = 1024 * 1024;

/// The byte order mark that some editors put before UTF-8.
pub const BOM: &[u8] = b"\xEF\xBB\xBF";

/// How much of a file's start [`is_binary`] looks at.
pub const BINARY_PROBE: usize = 8000;

/// Whether git would call a file that starts with these bytes binary.
pub fn is_binary(start: &[u8]) -> bool {
    // With no early exit the loop compiles to vector instructions.
    start.iter().take(BINARY_PROBE).fold(false, |found, &byte| found | (byte == 0))
}

/// The last name in a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// What follows the last dot in a file's name, or nothing.
pub fn extension(path: &str) -> &str {
    file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// A place in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    /// Where `text` ends, if it starts here.
    #[must_use]
    pub fn after(self, text: &[u8]) -> Self {
        let (start, last_line) = match text.iter().rposition(|&byte| byte == b'\n') {
            Some(end) => {
                let line = self.line.saturating_add(count(text, |byte| byte == b'\n'));
                (Self { line, column: 1 }, &text[end + 1..])
            }
            None => (self, text),
        };
        let characters = count(last_line, |byte| !matches!(byte, 0x80..0xC0));
        Self { column: start.column.saturating_add(characters), ..start }
    }
}

fn count(bytes: &[u8], wanted: impl Fn(u8) -> bool) -> usize {
    // Summing in bytes keeps sixteen counts in one vector.
    let count_in = |block: &[u8]| block.iter().map(|&byte| u8::from(wanted(byte))).sum::<u8>();
    bytes.chunks(240).map(|block| usize::from(count_in(block))).sum()
}

/// A piece of a file, with a [`MARGIN`] of its neighbours on each side.
///
/// Each byte of the file is owned by one window. A scan that keeps the matches that start in
/// [`own`](Self::own) therefore sees each of them once and whole, however long the lines are.
#[derive(Debug)]
pub struct Window {
    bytes: Vec<u8>,
    own: Range<usize>,
    start: Position,
}

impl Window {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The part of [`bytes`](Self::bytes) that belongs to this window.
    pub fn own(&self) -> Range<usize> {
        self.own.clone()
    }

    /// Whether this is the first window of a binary file.
    pub fn starts_binary_file(&self) -> bool {
        self.own.start == 0 && is_binary(&self.bytes)
    }

    /// A function from offsets in [`own`](Self::own) to positions in the file. It counts on from
    /// its last answer, and panics if an offset is lower than the one before.
    pub fn locator(&self) -> impl FnMut(usize) -> Position {
        let (mut reached, mut position) = (self.own.start, self.start);
        move |offset| {
            position = position.after(&self.bytes[reached..offset]);
            reached = offset;
            position
        }
    }
}

/// Reads a file in constant memory, with one call to the host if it is no longer than [`STRIDE`].
pub fn windows(path: &str) -> impl Iterator<Item = Result<Window, HostError>> {
    windows_from(move |offset, length| repo::read_at(path, offset, length))
}

/// What [`windows`] gives for a file with these contents. For testing a scan without a host.
pub fn windows_of(contents: &[u8]) -> impl Iterator<Item = Window> {
    windows_from(move |offset, length| {
        let rest = &contents[offset as usize..];
        Ok(rest[..rest.len().min(length as usize)].to_vec())
    })
    .flatten()
}

fn windows_from(
    mut read_at: impl FnMut(u64, u32) -> Result<Vec<u8>, HostError>,
) -> impl Iterator<Item = Result<Window, HostError>> {
    let mut next = Some((0, Position::START));
    std::iter::from_fn(move || {
        let (offset, start) = next.take()?;
        let before = if offset == 0 { 0 } else { MARGIN };
        let length = before + STRIDE + MARGIN;
        Some(read_at(offset - before as u64, length as u32).map(|bytes| {
            // A file that shrank since the last read may end before the margin does.
            let mut own = before.min(bytes.len())..bytes.len();
            if bytes.len() == length {
                own.end -= MARGIN;
                next = Some((offset + STRIDE as u64, start.after(&bytes[own.clone()])));
            }
            Window { bytes, own, start }
        }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_characters() {
        assert_eq!(Position::START.after("a\r\nné€".as_bytes()), Position { line: 2, column: 4 });
        assert_eq!(Position::START.after(b"ab").after(b"c"), Position { line: 1, column: 4 });
        assert_eq!(Position::START.after(&[b'\n'; 1000]), Position { line: 1001, column: 1 });
    }

    #[test]
    fn only_an_early_nul_makes_a_file_binary() {
        assert!(is_binary(b"PNG\0"));
        assert!(!is_binary(b"caf\xE9"));
        assert!(!is_binary(&[&[b'a'; BINARY_PROBE][..], b"\0"].concat()));
    }

    #[test]
    fn a_folder_does_not_lend_its_extension() {
        assert_eq!(extension("a.d/b.tar.gz"), "gz");
        assert_eq!(extension("a.d/Makefile"), "");
    }

    #[test]
    fn every_byte_is_owned_once_and_located() {
        for size in [0, 1, STRIDE, STRIDE + MARGIN - 1, STRIDE + MARGIN, 2 * STRIDE + MARGIN + 1] {
            let contents: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let mut seen = Vec::new();
            for window in windows_of(&contents) {
                let own = window.own();
                assert_eq!(own.start, seen.len().min(MARGIN));
                seen.extend(&window.bytes()[own.clone()]);
                assert_eq!(window.bytes().len() - own.end, (size - seen.len()).min(MARGIN));
                assert_eq!(window.locator()(own.end), Position::START.after(&seen));
            }
            assert!(seen == contents, "size {size}");
        }
    }

    #[test]
    fn a_failed_read_ends_the_windows() {
        let results: Vec<_> = windows_from(|_, _| Err(HostError::Failed("disk".into()))).collect();
        assert!(matches!(results[..], [Err(_)]));
    }
}
