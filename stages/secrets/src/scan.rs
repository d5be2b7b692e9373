//! Finding the secrets in one window of a file.

use memchr::memmem::Finder;
use stagekeep_sdk::text::Window;

use crate::providers::FORMATS;
use crate::secret::Secret;
use crate::{candidates, key};

pub struct Scanner {
    begin: Finder<'static>,
    prefixes: PrefixFilter,
}

impl Scanner {
    pub fn new() -> Self {
        let prefixes = FORMATS.iter().flat_map(|format| format.prefixes).chain(key::PREFIXES);
        Self { begin: Finder::new(key::BEGIN), prefixes: PrefixFilter::new(prefixes.copied()) }
    }

    /// The secrets that start in the window's own part, in order.
    pub fn scan(&self, window: &Window) -> Vec<Secret> {
        let text = window.bytes();
        let mut secrets: Vec<_> =
            self.begin.find_iter(text).filter_map(|at| key::match_armoured(text, at)).collect();
        candidates::for_each(text, |word| {
            let start = word + escape_length(text, word);
            if self.prefixes.may_match(&text[start..]) {
                secrets.extend(match_at(text, start, secrets.last()));
            }
        });

        // The margins were scanned too, so a body is known for part of a key that began before the window.
        secrets.sort_unstable_by_key(|secret| secret.span.start);
        secrets.dedup_by(|later, earlier| later.span.start < earlier.span.end && later.rule == earlier.rule);
        secrets.retain(|secret| window.own().contains(&secret.span.start));
        secrets
    }
}

/// Matches one candidate, given what was found before it. Kept out of line, so the scan stays tight.
#[cold]
fn match_at(text: &[u8], start: usize, last: Option<&Secret>) -> Option<Secret> {
    if !key::PREFIXES.iter().any(|prefix| text[start..].starts_with(prefix.as_bytes())) {
        FORMATS.iter().find_map(|format| format.match_at(text, start))
    } else if last.is_some_and(|last| last.span.contains(&start)) {
        // Otherwise a file of key openings would be read again from each of its lines.
        None
    } else {
        key::match_unarmoured(text, start)
    }
}

/// How much of the word at `word` is the end of an escape such as `\n` or `%3D`.
fn escape_length(text: &[u8], word: usize) -> usize {
    match &text[word.saturating_sub(1)..] {
        [b'\\', b'n' | b'r' | b't', ..] => 1,
        [b'%', b'0'..=b'7', b'0'..=b'9' | b'A'..=b'F' | b'a'..=b'f', ..] => 2,
        _ => 0,
    }
}

/// A set of hashes of the first three bytes of each prefix. One look-up rules out nearly every word.
struct PrefixFilter([u64; 1024]);

impl PrefixFilter {
    fn new<'a>(prefixes: impl Iterator<Item = &'a str>) -> Self {
        let mut words = [0; 1024];
        for (word, bit) in prefixes.filter_map(|prefix| Self::slot(prefix.as_bytes())) {
            words[word] |= bit;
        }
        Self(words)
    }

    fn may_match(&self, text: &[u8]) -> bool {
        Self::slot(text).is_some_and(|(word, bit)| self.0[word] & bit != 0)
    }

    fn slot(text: &[u8]) -> Option<(usize, u64)> {
        let &[a, b, c] = text.first_chunk()?;
        let hash = u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9E37_79B1) >> 16;
        Some((hash as usize / 64, 1 << (hash % 64)))
    }
}

#[cfg(test)]
mod tests;
