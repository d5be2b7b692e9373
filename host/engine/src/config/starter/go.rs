//! Go's modules. `./...` stops at the next module, so each is a project of its own.

use super::folder::Folder;
use super::toolchain::{Tool, Toolchain};

pub(super) fn find<'a>(root: &Folder<'a>) -> Vec<Toolchain<'a>> {
    // A module with no code only pins tools, and `go vet` fails there.
    let has_code = |folder: &Folder<'_>| {
        let inner = folder.inner_with_any(&["go.mod"]);
        let mut sources = folder.files().iter().filter(|entry| entry.path.as_str().ends_with(".go"));
        sources.any(|source| !inner.iter().any(|module| source.path.is_within(&module.path)))
    };
    root.with_any(&["go.mod"]).into_iter().filter(has_code).map(toolchain).collect()
}

fn toolchain(folder: Folder<'_>) -> Toolchain<'_> {
    let vet =
        Tool::linter(&["go-vet", "go vet"], folder.inside("go vet ./..."), &["**/*.go", "go.{mod,sum}"]);
    let sources = &["**/*.go", "!**/{testdata,vendor}"];
    let format = Tool::formatter(&["gofmt", "go-fmt", "go fmt", "gofumpt"], "gofmt -w".into(), sources);
    Toolchain {
        folder,
        manifest: "go.mod",
        language: "go",
        program: "go",
        setup: vec!["go mod download".into()],
        test: Some("go test ./...".into()),
        tools: vec![vet, format.on_each_file()],
        pinned: &["**/go.mod", "go.work"],
    }
}
