use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use stagekeep_sdk::text;

use super::*;
use crate::samples::{ALPHANUMERIC, armour, github_token, key_body, random};

/// How a 2048-bit PKCS #1 key starts.
const RSA: &str = "MIIEowIBAAKCAQEA";

fn secrets(contents: &str) -> Vec<Secret> {
    let scanner = Scanner::new();
    text::windows_of(contents.as_bytes()).flat_map(|window| scanner.scan(&window)).collect()
}

fn rules(contents: &str) -> Vec<&'static str> {
    secrets(contents).iter().map(|secret| secret.rule).collect()
}

fn fingerprints(contents: &str) -> Vec<String> {
    secrets(contents).into_iter().map(|secret| secret.fingerprint).collect()
}

fn rsa_key() -> String {
    armour("RSA PRIVATE KEY", &key_body(RSA, 1592))
}

#[test]
fn every_format_is_found_at_both_ends_of_its_length() {
    for format in FORMATS {
        let alphabet: String = ALPHANUMERIC.chars().filter(|&c| format.alphabet.contains(c as u8)).collect();
        let (shortest, longest) = format.length.clone().into_inner();
        for prefix in format.prefixes {
            let token = |length: usize| {
                let equals = if format.assigned { " = " } else { "" };
                format!("{prefix}{equals}{}{}", format.infix, random(&alphabet, length - format.infix.len()))
            };
            assert_eq!(rules(&token(shortest)), [format.rule], "{prefix}");
            assert_eq!(rules(&token(longest)), [format.rule], "{prefix}");
            assert!(rules(&token(shortest - 1)).is_empty(), "{prefix}");
            assert!(rules(&token(longest + 1)).is_empty(), "{prefix}");
        }
    }
}

#[test]
fn a_token_has_one_fingerprint_wherever_it_stands() {
    let token = github_token();
    for context in
        ["A=@\r\n", "\"a\\n@\\n\"", "https://x:@/", "?t%3D@&", "\0@\0", "TOKEN_@", "Use @.", "@ # allow"]
    {
        assert_eq!(fingerprints(&context.replace('@', &token)), fingerprints(&token), "{context}");
    }
}

#[test]
fn a_full_stop_is_not_part_of_a_dotted_token() {
    assert_eq!(
        rules(&format!("SG.{}.{}.", random(ALPHANUMERIC, 22), random(ALPHANUMERIC, 43))),
        ["sendgrid"]
    );
}

#[test]
fn placeholders_and_lookalikes_pass() {
    for contents in [
        format!("ghp_{}", "x".repeat(36)),
        format!("ghp_{}", &ALPHANUMERIC[10..46]),
        format!("ghp_{}", "putYourOwnPersonalAccessTokenHereNow"),
        format!("AKIA{}", "IOSFODNN7EXAMPLE"),
        format!("?X-Amz-Credential=AKIA{}", random(&ALPHANUMERIC[..26], 16)),
        format!("x{}", github_token()),
        format!("{}+cio{}/", random(ALPHANUMERIC, 40), random(ALPHANUMERIC, 32)),
        format!("sk-{}", random(ALPHANUMERIC, 48)),
        format!("sk_test_{}", random(ALPHANUMERIC, 24)),
    ] {
        assert!(rules(&contents).is_empty(), "{contents}");
    }
}

#[test]
fn every_kind_of_key_is_found_once() {
    let body = key_body("", 400);
    let hex = format!("{}\n", random("0123456789abcdef", 32)).repeat(16);
    let encrypted =
        format!("Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{}\n\n", random("0123456789ABCDEF", 32));
    for contents in [
        rsa_key(),
        armour("RSA PRIVATE KEY", &(encrypted + &body)),
        armour("DSA PRIVATE KEY", &body),
        armour("EC PRIVATE KEY", &key_body("MHcCAQEE", 164)),
        armour("PRIVATE KEY", &key_body("MC4CAQAwBQYDK2Vw", 64)),
        armour("ENCRYPTED PRIVATE KEY", &body),
        armour("OPENSSH PRIVATE KEY", &key_body("b3BlbnNzaC1rZXktdjEAAAAA", 312)),
        armour("PGP PRIVATE KEY BLOCK", &format!("Version: GnuPG v2\n\n{body}")),
        armour("OpenVPN Static key V1", &hex),
        format!("---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nComment: \"me\"\n{body}"),
        format!(
            "PuTTY-User-Key-File-3: ssh-ed25519\nPublic-Lines: 7\n{body}Private-Lines: 1\n{}",
            key_body("", 48)
        ),
    ] {
        assert_eq!(rules(&contents), [key::RULE], "{contents}");
    }
}

#[test]
fn a_key_has_one_fingerprint_however_it_is_embedded() {
    let key = rsa_key();
    assert_eq!(fingerprints(&key).len(), 1);
    let newlines = ["\r\n", "\\n", "\\\\r\\\\n", " ", "", "\n    # ", "\\n\" +\n\t\"", "\");\nout.append(\""];
    let others = [key.replace('/', "\\/"), STANDARD.encode(&key), key_body(RSA, 1592)];
    for contents in newlines.map(|newline| key.replace('\n', newline)).iter().chain(&others) {
        assert_eq!(fingerprints(contents), fingerprints(&key), "{contents}");
    }
}

#[test]
fn mentions_of_keys_pass() {
    let certificate = armour("CERTIFICATE", &key_body("MIIDdzCCAl+gAwIBAgIE", 1200));
    for contents in [
        armour("PRIVATE KEY", "...\n"),
        armour("PRIVATE KEY", &format!("{}\n", "X".repeat(64)).repeat(9)),
        armour("RSA PRIVATE KEY", &(key_body(RSA, 128) + "...\n")),
        "if (s.startsWith(\"-----BEGIN PRIVATE KEY\")) readPkcs8PrivateKeyFromStream(decodeTheBase64EncodedText(s))".into(),
        format!("Expect -----BEGIN PRIVATE KEY----- and not\n{certificate}"),
        STANDARD.encode(&certificate),
        armour("PUBLIC KEY", &key_body("MIIBIjANBgkqhkiG9w0B", 392)),
    ] {
        assert!(rules(&contents).is_empty(), "{contents}");
    }
}

#[test]
fn secrets_across_windows_are_found_once() {
    for secret in [github_token(), rsa_key()] {
        for back in [0, 1, 8, 20, 37, 500] {
            let contents =
                [" ".repeat(text::STRIDE - back), secret.clone(), " ".repeat(text::MARGIN)].concat();
            assert_eq!(fingerprints(&contents), fingerprints(&secret), "{back}");
        }
    }
}
