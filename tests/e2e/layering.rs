//! What each crate of the host may depend on, and the order of the modules inside a crate.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::support::WORKSPACE;

/// The names of the packages that are linked into `package`, down to `depth`.
fn dependencies(package: &str, depth: u32) -> BTreeSet<String> {
    let output = Command::new(env!("CARGO"))
        .current_dir(WORKSPACE)
        .args(["tree", "--locked", "--offline", "--edges=normal", "--prefix=none", "--package", package])
        .arg(format!("--depth={depth}"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    tree.lines().skip(1).map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

/// The text of each Rust file of the module or crate at `path`, which is given without `.rs`.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    let file = if path.exists() { path.to_owned() } else { path.with_extension("rs") };
    if file.extension().is_none_or(|extension| extension != "rs") {
        return Vec::new();
    }
    vec![(file.clone(), fs::read_to_string(file).unwrap())]
}

#[test]
fn each_crate_has_only_the_crates_below_it_and_none_of_their_tools() {
    let clients = ["ureq", "rustls", "hyper", "reqwest", "rmcp", "clap"];
    let tables: [(&str, &[&str], &[&str]); 3] = [
        ("stagekeep-tree", &[], &[&clients[..], &["wasmtime", "tokio"]].concat()),
        ("stagekeep-sandbox", &["stagekeep-tree"], &clients),
        ("stagekeep-engine", &["stagekeep-sandbox", "stagekeep-tree"], &["rmcp", "clap"]),
    ];
    for (package, ours, banned) in tables {
        let beneath = dependencies(package, u32::MAX);
        assert!(beneath.contains("serde"), "{package}: {beneath:?}");
        let found: Vec<_> = beneath.iter().filter(|name| name.starts_with("stagekeep")).collect();
        assert_eq!(found, ours, "{package}");
        for name in banned {
            assert!(!beneath.contains(*name), "{package} depends on {name}");
        }
    }
}

#[test]
fn only_the_sandbox_uses_wasmtime() {
    for package in ["stagekeep-tree", "stagekeep-sandbox", "stagekeep-engine", "stagekeep"] {
        let uses_wasmtime = dependencies(package, 1).iter().any(|name| name.starts_with("wasmtime"));
        assert_eq!(uses_wasmtime, package == "stagekeep-sandbox", "{package}");
    }
}

#[test]
fn the_sandbox_never_starts_the_program_that_embeds_it() {
    for folder in ["host/tree/src", "host/sandbox/src"] {
        let files = sources(&Path::new(WORKSPACE).join(folder));
        assert!(files.len() > 10, "{folder}");
        for (path, text) in files {
            assert!(!text.contains("current_exe"), "{}", path.display());
        }
    }
}

#[test]
fn only_the_cli_builds_and_embeds_the_bundled_stages() {
    let embeds_a_stage = Regex::new(r#"include_\w+!\([^)]*(OUT_DIR|/stages/)"#).unwrap();
    for library in ["host/tree", "host/sandbox", "host/engine"] {
        let folder = Path::new(WORKSPACE).join(library);
        assert!(!folder.join("build.rs").exists(), "{library}");
        for (path, text) in sources(&folder.join("src")) {
            assert!(!embeds_a_stage.is_match(&text), "{}", path.display());
        }
    }
    assert!(embeds_a_stage.is_match(&sources(&Path::new(WORKSPACE).join("host/src/bundle"))[0].1));
}

#[test]
fn a_module_uses_only_those_that_its_crate_declares_before_it() {
    for src in ["host/tree/src", "host/engine/src", "host/src"] {
        check_layers(&Path::new(WORKSPACE).join(src));
    }
}

fn check_layers(src: &Path) {
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let layers: Vec<_> = declaration.captures_iter(&lib).map(|found| found[1].to_owned()).collect();

    let uses = Regex::new(r"\bcrate::(\{[^;]*|\w+)").unwrap();
    let mut seen = 0;
    for (level, module) in layers.iter().enumerate() {
        let layers_above = &layers[level + 1..];
        for (path, text) in sources(&src.join(module)) {
            for used in uses.captures_iter(&text) {
                let mut words = used[1].split(|c: char| !c.is_alphanumeric() && c != '_');
                let above = words.find(|word| layers_above.iter().any(|layer| layer == word));
                assert_eq!(above, None, "{} uses a layer above it", path.display());
                seen += 1;
            }
            // At the top of a module, `super` is the crate, which would get past the search above.
            let is_top = path.ends_with(format!("{module}/mod.rs")) || path.parent() == Some(src);
            assert!(!(is_top && text.contains("\nuse super::")), "{}", path.display());
        }
    }
    assert!(seen > 20, "{}", src.display());
}
