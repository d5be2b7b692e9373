//! What one project needs, whatever its language.

use super::folder::Folder;

pub(super) struct Toolchain<'a> {
    pub folder: Folder<'a>,
    /// The manifest's name, and the language's, which tells two projects in one folder apart.
    pub manifest: &'static str,
    pub language: &'static str,
    /// The program that has to be on PATH.
    pub program: &'static str,
    /// Shell commands that run in the folder, as `test` does.
    pub setup: Vec<String>,
    pub test: Option<String>,
    pub tools: Vec<Tool>,
    /// The files that decide what the commands do, from the folder.
    pub pinned: &'static [&'static str],
}

/// A linter or a formatter.
pub(super) struct Tool {
    /// How its command's name begins.
    pub role: &'static str,
    /// Any of these in the config of the project's hooks shows that they run it already.
    pub in_hooks: Vec<&'static str>,
    /// A shell line that runs in the repository's root.
    pub run: String,
    /// Globs from the project's folder.
    pub on: &'static [&'static str],
    pub pass_files: bool,
    pub fixes: bool,
}

impl Tool {
    pub fn linter(in_hooks: &[&'static str], run: String, on: &'static [&'static str]) -> Self {
        Self { role: "lint", in_hooks: in_hooks.into(), run, on, pass_files: false, fixes: false }
    }

    pub fn formatter(in_hooks: &[&'static str], run: String, on: &'static [&'static str]) -> Self {
        // Commands run in the order of their names, and a linter's fixes may need formatting.
        Self { role: "reformat", fixes: true, ..Self::linter(in_hooks, run, on) }
    }

    pub fn on_each_file(self) -> Self {
        Self { pass_files: true, ..self }
    }
}
