//! The folders of a repository in which a project may begin.

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::files;
use crate::base::text::shell_word;
use crate::policy::Globs;
use crate::repo::listing::Entry;
use crate::repo::{Listing, RepoPath};

/// A manifest in a folder with one of these names belongs to a sample or to someone else's code.
const NOT_PROJECTS: [&str; 22] = [
    "__fixtures__",
    "__tests__",
    "bench",
    "benches",
    "benchmarks",
    "doc",
    "docs",
    "e2e",
    "example",
    "examples",
    "fixtures",
    "fuzz",
    "node_modules",
    "samples",
    "templates",
    "test",
    "testdata",
    "tests",
    "third-party",
    "third_party",
    "vendor",
    "venv",
];
const MAX_DEPTH: usize = 4;
const MAX_MANIFEST_BYTES: u64 = 16 * bytesize::MIB;

#[derive(Clone)]
pub(super) struct Folder<'a> {
    root: &'a Path,
    /// Every file of the repository.
    tree: &'a Listing,
    pub path: RepoPath,
}

impl<'a> Folder<'a> {
    pub fn root(root: &'a Path, tree: &'a Listing) -> Self {
        Self { root, tree, path: RepoPath::root() }
    }

    pub fn at(&self, path: RepoPath) -> Self {
        Self { path, ..self.clone() }
    }

    /// This folder and those below it that have a file with one of `names`, each before those inside it.
    pub fn with_any(&self, names: &[&str]) -> Vec<Self> {
        let may_be_project = |folder: &RepoPath| {
            let is_plain =
                |name: &str| !name.starts_with('.') && !name.contains("{{") && !NOT_PROJECTS.contains(&name);
            // A name that is not UTF-8 can't be written in a config.
            folder.to_path().to_str().is_some()
                && folder.as_str().split('/').count() <= MAX_DEPTH
                && folder.as_str().split('/').all(is_plain)
        };
        let manifests = self.files().iter().filter(|entry| names.contains(&entry.path.name()));
        let folders: BTreeSet<_> =
            manifests.map(|entry| entry.path.parent()).filter(may_be_project).collect();
        folders.into_iter().map(|path| self.at(path)).collect()
    }

    /// As [`Self::with_any`], without this folder.
    pub fn inner_with_any(&self, names: &[&str]) -> Vec<Self> {
        self.with_any(names).into_iter().filter(|inner| inner.path != self.path).collect()
    }

    /// The files in the folder, at any depth.
    pub fn files(&self) -> &'a [Entry] {
        &self.tree[self.tree.under(&self.path)]
    }

    pub fn has(&self, name: &str) -> bool {
        self.root.join(self.path.to_path()).join(name).exists()
    }

    pub fn has_name_starting(&self, starts: &[&str]) -> bool {
        let names = files::names_in(&self.root.join(self.path.to_path())).unwrap_or_default();
        names.iter().any(|name| starts.iter().any(|start| name.starts_with(start)))
    }

    /// The file's text, or nothing if it can't be read. That is no error, since the person is shown what was guessed.
    pub fn text(&self, name: &str) -> String {
        let bytes = files::read_within(&self.root.join(self.path.to_path()).join(name), MAX_MANIFEST_BYTES);
        let bytes = bytes.ok().flatten().unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
    }

    /// Whether the project's own scripts, or the repository's CI, run `command`.
    pub fn runs(&self, command: &str) -> bool {
        let scripts = ["Makefile", "justfile", "Justfile", "tox.ini", "pyproject.toml"];
        let root = self.at(RepoPath::root());
        let workflows = root.at(RepoPath::root().join(".github/workflows")).files().iter();
        scripts.into_iter().any(|name| self.text(name).contains(command))
            || workflows.map(|entry| entry.path.as_str()).any(|path| root.text(path).contains(command))
    }

    /// The way to this folder from `outer`, which it is in, as one word for the shell.
    pub fn word_from(&self, outer: &RepoPath) -> String {
        let path = self.path.as_str().strip_prefix(&outer.prefix()).unwrap_or_default();
        // `cd` would take a name that starts with a dash for an option, and the shell `a=b/tool` for an assignment.
        let is_mistakable = path.starts_with('-') || path.contains('=');
        shell_word(&if is_mistakable { format!("./{path}") } else { path.to_owned() }).into_owned()
    }

    /// A shell line that runs `command` in this folder, from the root.
    pub fn inside(&self, command: &str) -> String {
        match self.path.is_root() {
            true => command.into(),
            false => format!("cd {} && {command}", self.word_from(&RepoPath::root())),
        }
    }

    /// The path of a program in this folder, from the root, as one word for the shell.
    pub fn program(&self, name: &str) -> String {
        self.at(self.path.join(name)).word_from(&RepoPath::root())
    }

    /// `glob`, which starts in this folder, from the root.
    pub fn glob(&self, glob: &str) -> String {
        let (sign, glob) = glob.strip_prefix('!').map_or(("", glob), |excluded| ("!", excluded));
        format!("{sign}{}{glob}", Globs::literal(&self.path.prefix()))
    }
}
