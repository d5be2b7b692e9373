//! Telling what a person typed from what a random generator made.

/// Long enough that a real token all but never holds one by chance.
const WORDS: &[&str] = &["changeme", "deadbeef", "dummy", "example", "placeholder", "redacted", "sample"];

/// As in `xxxxxx` and `123456`.
const STREAK: usize = 6;

const FEWEST_DISTINCT: usize = 7;

/// Whether the random part of a token was made up by a person.
pub fn is_placeholder(body: &[u8]) -> bool {
    let holds = |word: &&str| body.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()));
    is_patterned(body) || WORDS.iter().any(holds) || body.windows(STREAK).any(is_streak)
}

/// Whether text is too repetitive, or too much like words, to be encoded random bytes.
pub fn is_patterned(text: &[u8]) -> bool {
    let distinct = text.iter().fold(0_u128, |seen, byte| seen | 1 << (byte & 0x7F)).count_ones() as usize;
    distinct < FEWEST_DISTINCT || reads_like_words(text)
}

/// Of random letters a quarter of the pairs are lower case and a fifth are vowels. Words have about
/// twice as many of each, and chance seldom gives both.
fn reads_like_words(text: &[u8]) -> bool {
    let lower_pairs = text.windows(2).filter(|pair| pair.iter().all(u8::is_ascii_lowercase)).count();
    let vowels = text.iter().filter(|byte| b"aeiou".contains(&byte.to_ascii_lowercase())).count();
    lower_pairs * 100 > text.len() * 48 && vowels * 100 > text.len() * 28
}

pub fn has_both_cases(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_lowercase) && text.iter().any(u8::is_ascii_uppercase)
}

fn is_streak(part: &[u8]) -> bool {
    let steps_by = |step| part.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step);
    // Real tokens hold zero bytes, which base64 writes as `A`.
    steps_by(1) || steps_by(0) && part[0] != b'A'
}
