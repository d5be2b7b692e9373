//! Cargo's projects.

use super::folder::Folder;
use super::toolchain::{Tool, Toolchain};

const MANIFEST: &str = "Cargo.toml";

pub(super) fn find<'a>(root: &Folder<'a>) -> Vec<Toolchain<'a>> {
    let mut found: Vec<Toolchain<'a>> = Vec::new();
    for folder in root.with_any(&[MANIFEST]) {
        // A crate inside another is its member or its dependency, unless it has a lock file of its own.
        if folder.has("Cargo.lock") || !found.iter().any(|outer| folder.path.is_within(&outer.folder.path)) {
            found.push(toolchain(folder));
        }
    }
    found
}

fn toolchain(folder: Folder<'_>) -> Toolchain<'_> {
    // Warnings and formatting count only where the project has shown that it cares for them.
    let mut tools = Vec::new();
    if folder.has_name_starting(&["clippy.toml", ".clippy.toml"])
        || folder.text(MANIFEST).contains("lints.clippy")
    {
        let run = folder.inside("cargo clippy --workspace --all-targets --offline -- -D warnings");
        tools.push(Tool::linter(&["clippy"], run, &["**/*.rs", "**/Cargo.{toml,lock}", "*clippy.toml"]));
    }
    if folder.has_name_starting(&["rustfmt.toml", ".rustfmt.toml"]) || folder.runs("cargo fmt") {
        let hooks = ["cargo fmt", "cargo-fmt", "rustfmt", "id: fmt"];
        tools.push(Tool::formatter(&hooks, folder.inside("cargo fmt --all"), &["**/*.rs"]));
    }
    Toolchain {
        folder,
        manifest: MANIFEST,
        language: "rust",
        program: "cargo",
        setup: vec!["cargo fetch".into()],
        test: Some("cargo test --workspace --offline".into()),
        tools,
        pinned: &["**/Cargo.toml", "**/build.rs", ".cargo/", "rust-toolchain*", "*{clippy,rustfmt}.toml"],
    }
}
