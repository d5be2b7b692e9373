//! The prefilter. Every token starts a word and is a long run of token characters, which few places
//! in a file are. This finds those places 64 bytes at a time, as bit masks.

use wide::u8x16;

/// The length of the shortest token, an AWS key id.
pub const SHORTEST_RUN: usize = 20;

const BLOCK: usize = 64;

/// One bit for each byte of a block.
#[derive(Clone, Copy, Default)]
struct Classes {
    alphanumeric: u64,
    /// Letters, digits and `+-./_`.
    token: u64,
}

/// Calls `visit` with the offset of each word that starts a run of [`SHORTEST_RUN`] token characters.
#[inline]
pub fn for_each(text: &[u8], mut visit: impl FnMut(usize)) {
    let (blocks, rest) = text.as_chunks::<BLOCK>();
    let mut padded = [0; BLOCK];
    padded[..rest.len()].copy_from_slice(rest);

    let mut current = classify(blocks.first().unwrap_or(&padded));
    let mut ends_in_word = 0;
    for index in 0..=blocks.len() {
        let next = match blocks.get(index + 1) {
            None if index == blocks.len() => Classes::default(),
            block => classify(block.unwrap_or(&padded)),
        };
        let word_starts = current.alphanumeric & !(current.alphanumeric << 1 | ends_in_word);
        let mut found = word_starts & long_runs(current.token, next.token);
        while found != 0 {
            visit(index * BLOCK + found.trailing_zeros() as usize);
            found &= found - 1;
        }
        ends_in_word = current.alphanumeric >> (BLOCK - 1);
        current = next;
    }
}

/// The bits of `low` that start [`SHORTEST_RUN`] set bits, which may run on into `high`.
#[inline]
fn long_runs(low: u64, high: u64) -> u64 {
    let mut runs = u128::from(high) << BLOCK | u128::from(low);
    for step in [1, 2, 4, 8, SHORTEST_RUN - 16] {
        runs &= runs >> step;
    }
    runs as u64
}

#[inline(always)]
fn classify(block: &[u8; BLOCK]) -> Classes {
    let mut classes = Classes::default();
    for (index, &lanes) in block.as_chunks::<16>().0.iter().enumerate() {
        let bytes = u8x16::from_array(lanes);
        let is = |byte| bytes.simd_eq(u8x16::splat(byte));
        let letters = within(bytes | u8x16::splat(0x20), b'a', b'z');
        let alphanumeric = letters | within(bytes, b'0', b'9');
        let token = letters | within(bytes, b'-', b'9') | is(b'+') | is(b'_');
        classes.alphanumeric |= u64::from(alphanumeric.to_bitmask()) << (16 * index);
        classes.token |= u64::from(token.to_bitmask()) << (16 * index);
    }
    classes
}

#[inline(always)]
fn within(bytes: u8x16, low: u8, high: u8) -> u8x16 {
    bytes.max(u8x16::splat(low)).min(u8x16::splat(high)).simd_eq(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::random;

    #[test]
    fn the_masks_agree_with_a_plain_loop() {
        let is_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-./_".contains(byte);
        for length in 0..600 {
            let mut text = random("abzAMZ059+-./_", length).into_bytes();
            for (at, byte) in text.iter_mut().enumerate().skip(length % 29).step_by(17 + length % 13) {
                *byte = (at + length) as u8;
            }
            let starts_word = |at: usize| {
                text[at].is_ascii_alphanumeric() && (at == 0 || !text[at - 1].is_ascii_alphanumeric())
            };
            let starts_run =
                |at: usize| text.get(at..at + SHORTEST_RUN).is_some_and(|run| run.iter().all(is_token));
            let expected: Vec<_> = (0..length).filter(|&at| starts_word(at) && starts_run(at)).collect();
            let mut found = Vec::new();
            for_each(&text, |at| found.push(at));
            assert_eq!(found, expected, "{}", text.escape_ascii());
        }
    }
}
