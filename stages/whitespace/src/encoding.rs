//! Tells UTF-8 text from other encodings, in which a space's or a newline's byte may be half of a character.

pub fn is_utf8_text(contents: &[u8]) -> bool {
    // UTF-16 in Cyrillic, Greek or Arabic is also valid UTF-8, in which every other byte is a control.
    // Git's `text=auto` allows one control to 128 other bytes, and no NUL.
    let is_control = |byte: u8| byte.is_ascii_control() && !b"\t\n\r\x08\x0C\x1B".contains(&byte);
    let controls = contents.iter().filter(|&&byte| is_control(byte)).count();
    controls <= (contents.len() - controls) / 128
        && !contents.contains(&0)
        && str::from_utf8(contents).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf16_is_refused_with_or_without_a_byte_order_mark() {
        for text in ["\u{feff}日本語", "привет"] {
            let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert!(!is_utf8_text(&bytes) && is_utf8_text(text.as_bytes()), "{text}");
        }
        assert!(!is_utf8_text(b"caf\xE9"));
        assert!(is_utf8_text(b"\x1B[1mbold\x0C\r\n"));
    }
}
