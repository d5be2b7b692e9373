//! Builds a stage with the tools of its language. The tools are the author's own, so they run unconfined.

use std::path::{Path, PathBuf};

use serde_json::Value;
use wasm_encoder::{ComponentSection, CustomSection};

use super::embedded::{self, GENERATED};
use super::{MANIFEST, StageProject};
use crate::base::text::shell_word;
use crate::base::{Error, IoContext, Result};
use crate::policy::{Manifest, Program};
use crate::process::{Child, Stream};

const TARGET: &str = "wasm32-wasip2";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Language {
    pub const ALL: [Self; 3] = [Self::Rust, Self::Python, Self::Js];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
        }
    }

    pub fn main_files(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["src/lib.rs"],
            Self::Python => &["main.py"],
            Self::Js => &["main.js", "main.ts"],
        }
    }

    pub(super) fn main_in(self, folder: &Path) -> Option<&'static str> {
        self.main_files().iter().copied().find(|file| folder.join(file).is_file())
    }
}

impl StageProject {
    /// The name of a tool that is missing, and the command that installs it when run in the stage's folder.
    pub fn missing_tool(&self) -> Option<(&'static str, &'static str)> {
        let has_target = || {
            let printed = Child::new("rustc")
                .args(["--print", "target-libdir", "--target", TARGET])
                .current_dir(&self.folder)
                .output();
            printed.is_ok_and(|printed| Path::new(String::from_utf8_lossy(&printed.stdout).trim()).exists())
        };
        let has_packages = || {
            ["@bytecodealliance/componentize-js", "esbuild"].iter().all(|name| {
                self.folder.ancestors().any(|folder| folder.join("node_modules").join(name).exists())
            })
        };
        match self.language {
            Language::Rust if Child::find("cargo").is_none() => Some((
                "Rust",
                "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --target wasm32-wasip2",
            )),
            Language::Rust if !has_target() => {
                Some(("Rust's WebAssembly target", "rustup target add wasm32-wasip2"))
            }
            Language::Python if self.componentize_py().is_none() => Some((
                "componentize-py",
                "python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1",
            )),
            Language::Js if Child::find("node").is_none() => Some((
                "Node.js",
                if cfg!(target_os = "macos") {
                    "brew install node && npm install"
                } else {
                    "sudo apt-get install nodejs npm && npm install"
                },
            )),
            Language::Js if !has_packages() => Some(("componentize-js", "npm install")),
            _ => None,
        }
    }

    /// Builds the stage, and writes it to [`Self::output`]. `show` gets each line that the tools print.
    pub fn build(&self, show: &mut dyn FnMut(&str)) -> Result<Program> {
        embedded::write_sdk(&self.folder, self.language)?;
        if self.language == Language::Js && !self.folder.join("package.json").exists() {
            embedded::put(&self.folder.join("package.json"), embedded::template_text("js/package.json"))?;
        }
        if let Some((what, command)) = self.missing_tool() {
            let command = format!("cd {} && {command}", shell_word(&self.folder.to_string_lossy()));
            return Err(Error::input(format!("{what} is not installed"))
                .hint(format!("run `{command}`"))
                .next(command));
        }
        let bare = self.folder.join(GENERATED).join("built.wasm");
        let made = match self.language {
            Language::Rust => self.build_rust(show)?,
            Language::Python => self.build_python(&bare, show).map(|()| bare)?,
            Language::Js => {
                let main = self.language.main_in(&self.folder).unwrap_or_default();
                self.run(
                    Child::new("node").args([&format!("{GENERATED}/sdk/js/build.mjs"), main]).args([&bare]),
                    show,
                )
                .map(|_| bare)?
            }
        };
        let mut bytes = std::fs::read(&made).or_cannot("read", &made)?;
        if self.language != Language::Rust {
            let data = std::fs::read(self.folder.join(MANIFEST)).or_cannot("read", MANIFEST)?.into();
            CustomSection { name: Manifest::SECTION.into(), data }.append_to_component(&mut bytes);
        }
        let program =
            Program::inspect(bytes.into()).map_err(|error| error.about("what was built is no stage"))?;
        crate::base::files::write_cache(&self.output(), &program.bytes()?).map(|()| program)
    }

    fn build_rust(&self, show: &mut dyn FnMut(&str)) -> Result<PathBuf> {
        let cargo = Child::new("cargo").args([
            "build",
            "--release",
            "--lib",
            "--target",
            TARGET,
            "--message-format=json-render-diagnostics",
        ]);
        let messages = self.run(cargo, show)?;
        let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut wasm = artifacts.filter_map(|message| {
            message["filenames"]
                .as_array()?
                .iter()
                .filter_map(Value::as_str)
                .find(|file| file.ends_with(".wasm"))
                .map(PathBuf::from)
        });
        wasm.next_back().ok_or_else(|| {
            Error::input("Cargo made no .wasm file")
                .hint("set `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")
        })
    }

    fn build_python(&self, output: &Path, show: &mut dyn FnMut(&str)) -> Result<()> {
        let types = format!("{GENERATED}/types");
        let environment = self.folder.join(".venv");
        let tool = || {
            let tool = Child::new(self.componentize_py().unwrap_or_default()).args([
                "--quiet",
                "-d",
                &format!("{GENERATED}/wit"),
                "-w",
                "stage",
            ]);
            // Lets the stage import the packages of the project's virtual environment.
            if environment.exists() { tool.env("VIRTUAL_ENV", &environment) } else { tool }
        };
        if !self.folder.join(&types).exists() {
            self.run(tool().args(["bindings", &types]), show)?;
        }
        self.run(
            tool()
                .args([
                    "componentize",
                    "-p",
                    ".",
                    "-p",
                    &format!("{GENERATED}/sdk/python"),
                    "stagekeep_entry",
                    "-o",
                ])
                .args([output]),
            show,
        )
        .map(drop)
    }

    fn componentize_py(&self) -> Option<PathBuf> {
        Some(self.folder.join(".venv/bin/componentize-py"))
            .filter(|own| own.exists())
            .or_else(|| Child::find("componentize-py"))
    }

    /// Runs a tool in the stage's folder, hands each line of its stderr to `show`, and gives its stdout.
    fn run(&self, tool: Child, show: &mut dyn FnMut(&str)) -> Result<String> {
        let mut stdout = Vec::new();
        let mut pending = Vec::new();
        let ending = tool.current_dir(&self.folder).stream(|stream, bytes| {
            match stream {
                Stream::Stdout => stdout.extend_from_slice(bytes),
                Stream::Stderr => pending.extend_from_slice(bytes),
            }
            let whole: Vec<_> =
                pending.drain(..memchr::memrchr(b'\n', &pending).map_or(0, |end| end + 1)).collect();
            String::from_utf8_lossy(&whole).lines().for_each(&mut *show);
        })?;
        String::from_utf8_lossy(&pending).lines().for_each(show);
        if ending.code() != Some(0) {
            return Err(Error::failed(format!("stage `{}` did not build", self.name)));
        }
        Ok(String::from_utf8_lossy(&stdout).into_owned())
    }
}
