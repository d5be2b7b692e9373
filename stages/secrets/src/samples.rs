//! Made-up secrets for tests, built at run time so that the source holds none.

use sha2::{Digest, Sha256};

pub const ALPHANUMERIC: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// The same for the same arguments.
pub fn random(alphabet: &str, length: usize) -> String {
    let pick = |at| usize::from(Sha256::digest(format!("{length} {at}"))[0]) % alphabet.len();
    (0..length).map(|at| char::from(alphabet.as_bytes()[pick(at)])).collect()
}

pub fn github_token() -> String {
    format!("ghp_{}", random(ALPHANUMERIC, 36))
}

/// Lines of base64, `length` characters in all.
pub fn key_body(start: &str, length: usize) -> String {
    let body = start.to_owned() + &random(&format!("{ALPHANUMERIC}+/"), length - start.len());
    body.as_bytes().chunks(64).map(|line| format!("{}\n", line.escape_ascii())).collect()
}

pub fn armour(label: &str, body: &str) -> String {
    format!("-----BEGIN {label}-----\n{body}-----END {label}-----\n")
}
