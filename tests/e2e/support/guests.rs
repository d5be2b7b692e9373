//! Builds `tests/guests` once for all tests.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../stages");
    let status = Command::new(env!("CARGO"))
        .current_dir(super::WORKSPACE)
        .args([
            "build",
            "--quiet",
            "--package=test-guests",
            "--package=example-*",
            "--profile=stage",
            "--target=wasm32-wasip2",
            "--target-dir",
        ])
        .arg(&target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .status();
    assert!(status.unwrap().success(), "the test guests did not build");
    target_dir.join("wasm32-wasip2/stage").canonicalize().unwrap()
});

/// One of `sdk/examples`.
pub fn example(name: &str) -> String {
    BUILT.join(format!("example_{}.wasm", name.replace('-', "_"))).to_str().unwrap().into()
}

/// A WASI command that does what its arguments say.
pub fn plain() -> String {
    BUILT.join("plain.wasm").to_str().unwrap().into()
}

/// The same as a stage, with the contract's calls too.
pub fn probe() -> String {
    BUILT.join("probe.wasm").to_str().unwrap().into()
}

/// The probe, with `manifest` after its name and version.
pub fn with_manifest(manifest: &str) -> Vec<u8> {
    let name = "stagekeep:manifest";
    let body = format!("{}{name}name = 'probe'\nversion = '1.0.0'\n{manifest}", name.len() as u8 as char);
    let size = (0..5)
        .map(|group| (body.len() as u64 >> (7 * group)) as u8 & 0x7f | if group < 4 { 0x80 } else { 0 });
    std::fs::read(probe()).unwrap().into_iter().chain([0]).chain(size).chain(body.bytes()).collect()
}
