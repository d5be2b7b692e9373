use std::ops::Range;

use sha2::{Digest, Sha256};

/// A secret that was found. It does not hold the value, so nothing can print it.
#[derive(Debug)]
pub struct Secret {
    pub rule: &'static str,
    description: &'static str,
    pub span: Range<usize>,
    /// The first 64 bits of the value's SHA-256, in hex.
    pub fingerprint: String,
}

impl Secret {
    pub fn new(rule: &'static str, description: &'static str, span: Range<usize>, value: &[u8]) -> Self {
        let fingerprint = Sha256::digest(value)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { rule, description, span, fingerprint }
    }

    pub fn message(&self) -> String {
        format!(
            "{}; revoke and remove it, or if it is harmless add \"{}\" to `allow` under [stages.secrets.config]",
            self.description, self.fingerprint
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_gives_a_stable_fingerprint_in_place_of_the_value() {
        assert_eq!(
            Secret::new("npm", "npm token", 0..3, b"abc").message(),
            "npm token; revoke and remove it, or if it is harmless add \"ba7816bf8f01cfea\" to `allow` under \
             [stages.secrets.config]"
        );
    }
}
