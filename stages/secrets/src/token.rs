//! Matching one token against a provider's format.

use std::ops::RangeInclusive;

use crate::placeholder;
use crate::secret::Secret;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alphabet {
    Hex,
    /// Capital letters and digits.
    Upper,
    Alphanumeric,
    Base64,
    /// Letters, digits, `-` and `_`.
    UrlSafe,
    /// As `UrlSafe`, in parts with dots between them.
    Dotted,
    /// As `UrlSafe`, with slashes, and often in one case.
    Path,
}

impl Alphabet {
    pub fn contains(self, byte: u8) -> bool {
        let punctuation: &[u8] = match self {
            Self::Hex => return byte.is_ascii_hexdigit(),
            Self::Upper => return byte.is_ascii_uppercase() || byte.is_ascii_digit(),
            Self::Alphanumeric => b"",
            Self::Base64 => b"+/",
            Self::UrlSafe => b"-_",
            Self::Dotted => b"-_.",
            Self::Path => b"-_/",
        };
        byte.is_ascii_alphanumeric() || punctuation.contains(&byte)
    }

    /// The start of `text` that is in this alphabet.
    pub fn run(self, text: &[u8]) -> &[u8] {
        &text[..text.iter().take_while(|&&byte| self.contains(byte)).count()]
    }

    fn mixes_cases(self) -> bool {
        !matches!(self, Self::Hex | Self::Upper | Self::Path)
    }
}

/// A fixed prefix, and then a random body.
pub struct Format {
    pub rule: &'static str,
    pub description: &'static str,
    pub prefixes: &'static [&'static str],
    pub alphabet: Alphabet,
    pub length: RangeInclusive<usize>,
    /// Text that every real body holds.
    pub infix: &'static str,
    /// Whether the prefix is the name of a setting, and the body its value.
    pub assigned: bool,
}

impl Format {
    pub fn match_at(&self, text: &[u8], start: usize) -> Option<Secret> {
        let (before, rest) = text.split_at(start);
        let prefix = self.prefixes.iter().find(|prefix| rest.starts_with(prefix.as_bytes()))?;
        let mut rest = &rest[prefix.len()..];
        if self.assigned {
            rest = &rest[rest.iter().take(64).take_while(|byte| b" \t\"'\\]:=>".contains(byte)).count()..];
        }

        // Room for one character too many, and for the full stop of a sentence.
        let run = self.alphabet.run(&rest[..rest.len().min(self.length.end() + 2)]);
        let body = run.strip_suffix(b".").unwrap_or(run);
        let is_real = self.length.contains(&body.len())
            && !rest.get(body.len()).is_some_and(u8::is_ascii_alphanumeric)
            && (self.infix.is_empty()
                || body.windows(self.infix.len()).any(|part| part == self.infix.as_bytes()))
            && (!self.alphabet.mixes_cases() || placeholder::has_both_cases(body))
            && !placeholder::is_placeholder(body)
            && !is_inside_base64(before)
            && !names_a_signer(before);

        let span = start..text.len() - rest.len() + body.len();
        let value = if self.assigned { body } else { &text[span.clone()] };
        is_real.then(|| Secret::new(self.rule, self.description, span, value))
    }
}

/// Enough encoded data holds every short prefix by chance.
fn is_inside_base64(before: &[u8]) -> bool {
    before
        .last_chunk::<32>()
        .is_some_and(|last| Alphabet::Base64.run(last) == last && !placeholder::is_patterned(last))
}

/// A signed AWS link shows its key id to everyone by design.
fn names_a_signer(before: &[u8]) -> bool {
    before.ends_with(b"Credential=") || before.ends_with(b"AWSAccessKeyId=")
}
