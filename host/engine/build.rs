//! Builds each crate in `stages/` as a component, and lists them for `config::bundled` to embed.

#![expect(clippy::disallowed_methods, clippy::disallowed_macros)]

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-wasip2";

fn main() -> Result<(), Box<dyn Error>> {
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in ["stages", "sdk", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }

    let mut names = Vec::new();
    for entry in fs::read_dir(workspace.join("stages"))? {
        let entry = entry?;
        if entry.path().join("stage.toml").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();

    install_target()?;
    let built = build(&workspace, &out, &names)?;
    let mut table = String::from("&[\n");
    for name in &names {
        let file = format!("stage_{}.wasm", name.replace('-', "_"));
        fs::copy(built.join(&file), out.join(&file))?;
        let digest: [u8; 32] = Sha256::digest(fs::read(out.join(&file))?).into();
        table += &format!(
            "    ({name:?}, {digest:?}, include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{file}\"))),\n"
        );
    }
    Ok(fs::write(out.join("bundled_stages.rs"), table + "]\n")?)
}

/// `rust-toolchain.toml` asks for the target, but `cargo install --git` never reads that file, and
/// rustup may be told not to install by itself.
fn install_target() -> Result<(), Box<dyn Error>> {
    let output =
        Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    let is_there = Path::new(String::from_utf8(output.stdout)?.trim()).exists();
    if is_there
        || Command::new("rustup")
            .args(["target", "add", TARGET])
            .status()
            .is_ok_and(|status| status.success())
    {
        return Ok(());
    }
    Err(format!("the bundled stages need Rust's {TARGET} target: run `rustup target add {TARGET}`").into())
}

fn build(workspace: &Path, out: &Path, names: &[String]) -> Result<PathBuf, Box<dyn Error>> {
    // The outer cargo holds the lock on its own target folder. One beside it serves every profile.
    let outer = out.ancestors().find(|folder| folder.join("CACHEDIR.TAG").exists()).unwrap_or(out);
    let target_dir = outer.join("stages");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace).args(["build", "--profile", "stage", "--target", TARGET]);
    cargo
        .arg("--target-dir")
        .arg(&target_dir)
        .args(names.iter().map(|name| format!("--package=stage-{name}")));
    for (name, _) in env::vars_os() {
        let meant_for_the_host = ["CARGO_PROFILE_", "CARGO_BUILD_", "RUSTC_WORKSPACE_WRAPPER", "CLIPPY_ARGS"];
        if meant_for_the_host.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    if !cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128").status()?.success() {
        return Err("the bundled stages did not build".into());
    }
    Ok(target_dir.join(TARGET).join("stage"))
}
