//! Builds each crate in `stages/` as a component, and lists the components for `src/bundle.rs` to embed.

#![expect(clippy::disallowed_methods, clippy::disallowed_macros)]

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-wasip2";
/// All that the stages are built from, from the workspace's root.
const INPUTS: [&str; 5] = ["stages", "sdk/rust", "wit", "Cargo.toml", "Cargo.lock"];
/// Variables with these prefixes configure the build of the host, and must not reach the build of the stages.
const HOST_ONLY_VARIABLES: [&str; 4] =
    ["CARGO_PROFILE_", "CARGO_BUILD_", "RUSTC_WORKSPACE_WRAPPER", "CLIPPY_ARGS"];

fn main() -> Result<(), Box<dyn Error>> {
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..").canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in INPUTS {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }

    let names = stage_names(&workspace)?;
    install_target()?;
    let built = build(&workspace, &out, &names)?;
    let mut table = String::from("&[\n");
    for name in &names {
        let file = format!("stage_{}.wasm", name.replace('-', "_"));
        fs::copy(built.join(&file), out.join(&file))?;
        let digest: [u8; 32] = Sha256::digest(fs::read(out.join(&file))?).into();
        let bytes = format!("include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{file}\"))");
        table += &format!("    BundledStage {{ name: {name:?}, digest: {digest:?}, bytes: {bytes} }},\n");
    }
    Ok(fs::write(out.join("bundled_stages.rs"), table + "]\n")?)
}

fn stage_names(workspace: &Path) -> Result<Vec<String>, Box<dyn Error>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(workspace.join("stages"))? {
        let entry = entry?;
        if entry.path().join("stage.toml").exists() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

/// Installs Rust's WebAssembly target if it is missing. `rust-toolchain.toml` asks for the target, but
/// `cargo install --git` never reads that file, and rustup may be told not to install by itself.
fn install_target() -> Result<(), Box<dyn Error>> {
    let output =
        Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    if Path::new(String::from_utf8(output.stdout)?.trim()).exists() {
        return Ok(());
    }
    let installed = Command::new("rustup").args(["target", "add", TARGET]).status();
    if installed.is_ok_and(|status| status.success()) {
        return Ok(());
    }
    Err(format!("the bundled stages need Rust's {TARGET} target: run `rustup target add {TARGET}`").into())
}

/// Builds the stages, and gives the folder that holds their `.wasm` files.
fn build(workspace: &Path, out: &Path, names: &[String]) -> Result<PathBuf, Box<dyn Error>> {
    // The outer cargo holds the lock on its target folder, so the stages get a folder of their own inside it. All of
    // the host's profiles share that folder.
    let outer = out.ancestors().find(|folder| folder.join("CACHEDIR.TAG").exists()).unwrap_or(out);
    let target_dir = outer.join("stages");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace).args(["build", "--profile", "stage", "--target", TARGET]);
    cargo
        .arg("--target-dir")
        .arg(&target_dir)
        .args(names.iter().map(|name| format!("--package=stage-{name}")));
    for (name, _) in env::vars_os() {
        if HOST_ONLY_VARIABLES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    if !cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128").status()?.success() {
        return Err("the bundled stages did not build".into());
    }
    Ok(target_dir.join(TARGET).join("stage"))
}
