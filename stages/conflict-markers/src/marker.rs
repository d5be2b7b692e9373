//! Lines that have the shape of a conflict marker.

use std::fmt;
use std::ops::Range;

use stagekeep_sdk::text::BOM;

/// Git's marker size. It writes longer ones for renames and under `conflict-marker-size`.
const USUAL_SIZE: usize = 7;

/// How much of a line is read. This bounds the work for each marker.
const LONGEST_LINE: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    Ours = b'<',
    Base = b'|',
    Divider = b'=',
    Theirs = b'>',
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        (0..USUAL_SIZE).try_for_each(|_| char::from(*self as u8).fmt(out))
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Marker {
    pub offset: usize,
    pub kind: Kind,
    pub size: usize,
    /// Whether the line is a marker even with no conflict around it.
    pub convincing_alone: bool,
}

/// The markers whose line starts in `range`, in order.
pub fn find(text: &[u8], range: Range<usize>) -> Vec<Marker> {
    const BLOCK: usize = 64;

    let mut markers = Vec::new();
    if range.start == 0 {
        markers.extend(parse(text, if text.starts_with(BOM) { BOM.len() } else { 0 }));
    }
    for first in (range.start.max(1)..range.end).step_by(BLOCK) {
        let block = text[first - 1..].first_chunk::<{ BLOCK + USUAL_SIZE }>();
        if block.is_none_or(|block| may_hold_marker(block)) {
            let starts = (first..range.end.min(first + BLOCK)).filter(|&at| text[at - 1] == b'\n');
            markers.extend(starts.filter_map(|start| parse(text, start)));
        }
    }
    markers
}

/// Has no branches, so that it compiles to vector instructions. Nearly all the time is spent here.
#[inline(always)]
fn may_hold_marker(block: &[u8]) -> bool {
    let triples = block.iter().zip(&block[1..]).zip(&block[USUAL_SIZE..]);
    triples.fold(false, |found, ((&before, &first), &last)| {
        found | ((before == b'\n') & (first == last) & (first >= b'<'))
    })
}

fn parse(text: &[u8], offset: usize) -> Option<Marker> {
    let &symbol = text.get(offset)?;
    let kinds = [Kind::Ours, Kind::Base, Kind::Divider, Kind::Theirs];
    let kind = kinds.into_iter().find(|&kind| kind as u8 == symbol)?;

    let mut below = text[offset..text.len().min(offset + LONGEST_LINE)].split(|&byte| byte == b'\n');
    let line = below.next()?.trim_ascii_end();
    let size = line.iter().take_while(|&&byte| byte == symbol).count();
    let label = &line[size..];
    if size < USUAL_SIZE || !(label.is_empty() || label.starts_with(b" ") && kind != Kind::Divider) {
        return None;
    }

    let mut above = text[offset.saturating_sub(LONGEST_LINE)..offset].rsplit(|&byte| byte == b'\n');
    let previous = above.nth(1).unwrap_or_default();
    let next = below.next().unwrap_or_default();
    let convincing_alone = size == USUAL_SIZE
        && match kind {
            Kind::Ours | Kind::Base => names_a_revision(label),
            Kind::Divider => !is_title(previous) && !is_overlined(next, below.next(), line),
            Kind::Theirs => names_a_revision(label) && !is_quoted_mail(previous) && !is_quoted_mail(next),
        };
    Some(Marker { offset, kind, size, convincing_alone })
}

/// Banners and table rows end with more symbols, and prose about markers goes on to name another.
fn names_a_revision(label: &[u8]) -> bool {
    let is_symbol = |byte: &u8| b"<|=>".contains(byte);
    label.iter().any(u8::is_ascii_alphanumeric)
        && !label.last().is_some_and(is_symbol)
        && !label.windows(USUAL_SIZE).any(|part| part.iter().all(is_symbol))
}

fn is_title(line: &[u8]) -> bool {
    let is_code = |byte: &u8| b"=;,({[]})".contains(byte);
    !line.trim_ascii().is_empty()
        && !line.starts_with(b"  ")
        && !line.starts_with(b"\t")
        && !line.iter().any(is_code)
}

fn is_overlined(title: &[u8], underline: Option<&[u8]>, overline: &[u8]) -> bool {
    is_title(title) && underline.is_some_and(|underline| underline.trim_ascii_end() == overline)
}

fn is_quoted_mail(line: &[u8]) -> bool {
    line.starts_with(b">>")
}
