//! Each module of the host uses only those declared before it in `lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::WORKSPACE;

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

#[test]
fn modules_use_only_the_layers_below_them_and_only_the_sandbox_knows_wasmtime() {
    for src in ["host/tree/src", "host/engine/src", "host/src"] {
        check_layers(&Path::new(WORKSPACE).join(src));
    }
}

fn check_layers(src: &Path) {
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let layers: Vec<_> =
        lib.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();

    let uses = Regex::new(r"\bcrate::(\{[^;]*|\w+)").unwrap();
    let wasmtime = Regex::new(r"wasmtime\w*::").unwrap();
    let mut seen = 0;
    for (level, module) in layers.iter().enumerate() {
        for path in sources(&src.join(module)) {
            let text = fs::read_to_string(&path).unwrap();
            for used in uses.captures_iter(&text) {
                let above = used[1]
                    .split(|c: char| !c.is_alphanumeric())
                    .find(|word| layers[level + 1..].contains(word));
                assert_eq!(above, None, "{} uses a layer above it", path.display());
                seen += 1;
            }
            assert!(
                !(path.ends_with(format!("{module}/mod.rs")) && text.contains("\nuse super::")),
                "{}",
                path.display()
            );
            assert!(*module == "sandbox" || !wasmtime.is_match(&text), "{}", path.display());
        }
    }
    assert!(seen > 20);
}
