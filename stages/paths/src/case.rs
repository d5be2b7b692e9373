//! Names that a file system which ignores case would take for one.

use std::collections::BTreeMap;

use stagekeep_sdk::text;
use unicode_normalization::UnicodeNormalization;

use crate::tree::{Tree, parent};

/// Each group of two or more such names in one folder. Two folders are one conflict, whatever is in them.
pub fn conflicts(tree: &Tree) -> Vec<Vec<&str>> {
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for path in tree.0.keys() {
        groups.entry((parent(path), fold(text::file_name(path)))).or_default().push(path);
    }
    groups.into_values().filter(|names| names.len() > 1).collect()
}

/// macOS also takes a letter with an accent for the letter followed by that accent.
fn fold(name: &str) -> String {
    if name.is_ascii() {
        name.to_ascii_lowercase()
    } else {
        name.nfd().flat_map(char::to_lowercase).collect()
    }
}
