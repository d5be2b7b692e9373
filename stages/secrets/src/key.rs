//! Private keys. A header alone is only a mention: what counts is the encoded body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem;

use crate::placeholder;
use crate::secret::Secret;
use crate::token::Alphabet;

pub const RULE: &str = "private-key";

/// What the header of PEM, OpenSSH, SSH2, PGP and OpenVPN keys starts with, after its dashes.
pub const BEGIN: &[u8] = b"BEGIN ";

const PUTTY: &str = "PuTTY-User-Key-File-";

/// `-----BEGIN` in base64, as in a kubeconfig or a Kubernetes secret.
const ENCODED_BEGIN: &str = "LS0tLS1CRUdJTi";

/// `openssh-key-v1` in base64.
const OPENSSH_MAGIC: &str = "b3BlbnNzaC1rZXktdj";

/// How the keys that [`match_unarmoured`] finds begin. Those with `M` are DER sequences in base64.
pub const PREFIXES: &[&str] =
    &[PUTTY, ENCODED_BEGIN, OPENSSH_MAGIC, "MII", "MIG", "MIH", "MHc", "MHQ", "MC4"];

/// How much of a key is read. It fits in a window's margin.
const LONGEST_KEY: usize = 16 * 1024;

/// Room between a header and its body, for fields such as `Comment:`.
const LONGEST_PREAMBLE: usize = 400;

/// Room between two lines of a body, for quotes, indentation and calls such as `append`.
const LONGEST_GAP: usize = 120;

/// Anything shorter is taken for the code around the key.
const SHORTEST_LINE: usize = 20;

/// 32 bytes in base64.
const SHORTEST_BODY: usize = 43;

/// An RSA or OpenSSH body that is shorter than this was cut short, as documentation does.
const SHORTEST_LARGE_BODY: usize = 256;

/// Matches a key at its [`BEGIN`].
pub fn match_armoured(text: &[u8], start: usize) -> Option<Secret> {
    let rest = reach(text, start);
    let header = &rest[..rest.len().min(48)];
    let label_length =
        header.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b' ').count();
    let label = &header[..label_length];
    let holds = |words: &str| memmem::find(label, words.as_bytes()).map(|at| at + words.len());
    match holds("PRIVATE KEY").or_else(|| holds("PGP SECRET KEY")) {
        Some(end) => match_body(rest, end, start, is_base64_line),
        None => match_body(rest, holds("OpenVPN Static key")?, start, is_hex_line),
    }
}

/// Matches a key at one of the [`PREFIXES`].
pub fn match_unarmoured(text: &[u8], start: usize) -> Option<Secret> {
    const PRIVATE_LINES: &[u8] = b"Private-Lines:";

    let rest = reach(text, start);
    if rest.starts_with(PUTTY.as_bytes()) {
        match_body(rest, memmem::find(rest, PRIVATE_LINES)? + PRIVATE_LINES.len(), start, is_base64_line)
    } else if rest.starts_with(ENCODED_BEGIN.as_bytes()) {
        let encoded = Alphabet::Base64.run(rest);
        let decoded = decode(encoded)?;
        let mut secret = memmem::find_iter(&decoded, BEGIN).find_map(|at| match_armoured(&decoded, at))?;
        secret.span = start..start + encoded.len();
        Some(secret)
    } else if rest.starts_with(OPENSSH_MAGIC.as_bytes()) || is_private_der(&decode(rest.get(..16)?)?) {
        match_body(rest, 0, start, is_base64_line)
    } else {
        None
    }
}

fn reach(text: &[u8], start: usize) -> &[u8] {
    &text[start..text.len().min(start + LONGEST_KEY)]
}

/// Decodes the whole groups of four.
fn decode(encoded: &[u8]) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(encoded.as_chunks::<4>().0.as_flattened()).ok()
}

/// Private keys open with a version number, where certificates and public keys do not.
fn is_private_der(der: &[u8]) -> bool {
    let ([0x30, 0x82, _, _, fields @ ..] | [0x30, 0x81, _, fields @ ..] | [0x30, _, fields @ ..]) = der
    else {
        return false;
    };
    let is_pkcs1 = matches!(fields, [2, 1, 0, 2, 0x41 | 0x81 | 0x82, ..]);
    let is_pkcs8 = matches!(fields, [2, 1, 0, 0x30, _, 6, ..]);
    let is_sec1 = matches!(fields, [2, 1, 1, 4, 32 | 48 | 66, ..]);
    is_pkcs1 || is_pkcs8 || is_sec1
}

/// Gathers the lines of the body that follows `key[..from]`, whatever quoting is around them.
/// `key` is at offset `start` of the text.
fn match_body(key: &[u8], from: usize, start: usize, is_line: fn(&[u8]) -> bool) -> Option<Secret> {
    let mut body = Vec::new();
    let (mut at, mut end) = (from, from);
    while at < key.len() && at - end <= if body.is_empty() { LONGEST_PREAMBLE } else { LONGEST_GAP } {
        let (run, length) = next_run(&key[at..]);
        if run == b"END" || run == b"BEGIN" {
            break;
        }
        at += length;
        if run.len() >= SHORTEST_LINE && is_line(&run) {
            body.extend(run);
            end = at;
            if key.get(at) == Some(&b'=') {
                break;
            }
        }
    }
    let is_large = body.starts_with(b"MII") || body.starts_with(OPENSSH_MAGIC.as_bytes());
    let is_cut_short = key[end..].starts_with(b"...") && body.len() < SHORTEST_LARGE_BODY;
    let is_whole = !is_cut_short && body.len() >= if is_large { SHORTEST_LARGE_BODY } else { SHORTEST_BODY };
    is_whole.then(|| Secret::new(RULE, "private key", start..start + end, &body))
}

/// The base64 that `text` starts with, and how many bytes it takes up. If there is none, one byte or
/// one escape such as `\n` is passed over.
fn next_run(text: &[u8]) -> (Vec<u8>, usize) {
    let mut run = Vec::new();
    let mut rest = text;
    // Some JSON writers escape slashes.
    while let [b'\\', byte @ b'/', tail @ ..] | [byte, tail @ ..] = rest
        && Alphabet::Base64.contains(*byte)
    {
        run.push(*byte);
        rest = tail;
    }
    let length = match text {
        _ if !run.is_empty() => text.len() - rest.len(),
        [b'\\', b'n' | b'r' | b't', ..] => 2,
        _ => 1,
    };
    (run, length)
}

fn is_base64_line(run: &[u8]) -> bool {
    placeholder::has_both_cases(run) && !placeholder::is_patterned(run)
}

fn is_hex_line(run: &[u8]) -> bool {
    Alphabet::Hex.run(run) == run && !placeholder::is_patterned(run)
}
