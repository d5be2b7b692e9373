//! What a file's git attributes say about its whitespace.

use stagekeep_sdk::{Result, repo};

use crate::tidy::Rules;

/// `None` for a file whose bytes have to stay as they are.
pub fn rules(path: &str) -> Result<Option<Rules>> {
    let value = |name| repo::attribute(path, name).map(Option::unwrap_or_default);
    // `binary` unsets the first two, and `crlf` is the old name of `text`.
    for name in ["text", "diff", "crlf", "whitespace"] {
        if value(name)? == "unset" {
            return Ok(None);
        }
    }
    // Git stores other bytes than these, in a form that only the filter or the encoding knows.
    for name in ["filter", "working-tree-encoding"] {
        if !matches!(&*value(name)?, "" | "unset") {
            return Ok(None);
        }
    }
    let newline: Option<&[u8]> = match &*value("eol")? {
        "crlf" => Some(b"\r\n"),
        "lf" => Some(b"\n"),
        _ => None,
    };
    Ok(Some(Rules { newline, ..parse(&value("whitespace")?) }))
}

/// Reads a list in the form of `core.whitespace`, where a later item wins.
fn parse(list: &str) -> Rules {
    let mut rules = Rules::ALL;
    for item in list.split(',') {
        let name = item.trim_start_matches('-');
        let is_on = name == item;
        if matches!(name, "trailing-space" | "blank-at-eol") {
            rules.trailing = is_on;
        }
        if matches!(name, "trailing-space" | "blank-at-eof") {
            rules.blank_end = is_on;
        }
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_item_wins_and_others_change_nothing() {
        assert_eq!(parse("tab-in-indent,-cr-at-eol"), Rules::ALL);
        assert_eq!(parse("-trailing-space,blank-at-eof"), Rules { trailing: false, ..Rules::ALL });
        assert_eq!(parse("trailing-space,-blank-at-eof"), Rules { blank_end: false, ..Rules::ALL });
    }
}
