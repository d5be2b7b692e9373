//! `stage new`, `stage build` and `stage test`: creates, builds and tests a stage's project. An author needs only this
//! binary and the toolchain of the stage's language.

mod case;
mod embedded;
mod run_case;
mod script;
mod toolchain;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use case::Case;
pub use toolchain::Language;

use crate::base::{Error, Result, files};
use crate::policy::{Manifest, Name};

const MANIFEST: &str = "stage.toml";
/// Folders whose files are not sources of the stage: tests, and what a build or an installer fills.
const NOT_SOURCES: [&str; 4] = ["tests", "target", "node_modules", "__pycache__"];

/// The folder in which a stage is written.
pub struct StageProject {
    pub folder: PathBuf,
    pub name: Name,
    language: Language,
    manifest: Manifest,
}

impl StageProject {
    pub fn create(folder: &Path, name: &Name, language: Language) -> Result<Self> {
        if folder.is_file() || !files::names_in(folder)?.is_empty() {
            return Err(Error::input(format!(
                "`{}` is there already, and was left as it is",
                folder.display()
            ))
            .hint("choose another name"));
        }
        embedded::write_template(folder, name, language)?;
        let project = Self::around(folder)?;
        embedded::write_sdk(folder, language).map(|()| project)
    }

    /// The project whose folder holds `start`.
    pub fn around(start: &Path) -> Result<Self> {
        let folder = start.ancestors().find(|folder| folder.join(MANIFEST).is_file());
        let folder = folder.ok_or_else(|| {
            Error::input(format!("there is no {MANIFEST} here, or in a folder above"))
                .hint("`stagekeep stage new NAME` makes a stage")
        })?;
        let manifest =
            Manifest::parse(&files::read_within(&folder.join(MANIFEST), bytesize::MIB)?.unwrap_or_default())?;
        let language = Language::ALL.into_iter().find(|language| language.main_in(folder).is_some());
        let language = language.ok_or_else(|| {
            Error::input(format!("`{}` has no src/lib.rs, main.py, main.js or main.ts", folder.display()))
        })?;
        Ok(Self { folder: folder.to_owned(), name: manifest.name.clone(), language, manifest })
    }

    /// The path of the built stage.
    pub fn output(&self) -> PathBuf {
        self.folder.join(format!("{}.wasm", self.name))
    }

    /// Whether the stage has to be built again: a source file, or this binary with its SDK, is newer than the built
    /// stage. A Rust stage always counts as stale, since Cargo finds out by itself.
    pub fn is_stale(&self) -> bool {
        let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let built = changed(&self.output());
        let own = std::env::current_exe().ok().and_then(|path| changed(&path));
        self.language == Language::Rust || built.is_none() || newest_source(&self.folder).max(own) > built
    }

    /// The names of the test cases.
    pub fn cases(&self) -> Result<Vec<String>> {
        let tests = self.folder.join("tests");
        Ok(files::names_in(&tests)?
            .into_iter()
            .filter(|name| ["tree", "case.toml"].iter().any(|part| tests.join(name).join(part).exists()))
            .collect())
    }
}

fn newest_source(folder: &Path) -> Option<SystemTime> {
    let is_source = |entry: &std::fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| {
            !name.starts_with('.') && !name.ends_with(".wasm") && !NOT_SOURCES.contains(&name)
        })
    };
    let time = |entry: std::fs::DirEntry| {
        if entry.file_type().ok()?.is_dir() {
            newest_source(&entry.path())
        } else {
            entry.path().metadata().ok()?.modified().ok()
        }
    };
    std::fs::read_dir(folder).ok()?.flatten().filter(is_source).filter_map(time).max()
}
