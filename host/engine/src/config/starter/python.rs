//! The projects of pip and uv. Each gets a `.venv` in its folder.

use super::folder::Folder;
use super::toolchain::{Tool, Toolchain};
use crate::repo::listing::Entry;

const MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "requirements.txt", "pytest.ini"];
const REQUIREMENTS: [&str; 9] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "tests/requirements.txt",
];
const SOURCES: &[&str] = &["**/*.{py,pyi}"];

struct Project<'a> {
    folder: Folder<'a>,
    pyproject: toml::Table,
}

pub(super) fn find<'a>(root: &Folder<'a>) -> Vec<Toolchain<'a>> {
    let mut projects: Vec<Project<'a>> = Vec::new();
    let mut members = Vec::new();
    for folder in root.with_any(&MANIFESTS) {
        let project =
            Project { pyproject: folder.text("pyproject.toml").parse().unwrap_or_default(), folder };
        match projects.iter().rfind(|outer| project.folder.path.is_within(&outer.folder.path)) {
            Some(outer) if outer.is_workspace() && !project.folder.has("uv.lock") => members.push(project),
            // A lone `requirements.txt` inside a project is one of its parts.
            Some(outer)
                if outer.installs_something()
                    && !project.folder.has("pyproject.toml")
                    && !project.is_package() => {}
            _ => projects.push(project),
        }
    }
    let of = |project: &Project<'a>| {
        let is_inside = |other: &&Project<'_>| {
            other.folder.path != project.folder.path && other.folder.path.is_within(&project.folder.path)
        };
        let members: Vec<_> = members.iter().filter(is_inside).collect();
        project.toolchain(&members, &projects.iter().filter(is_inside).collect::<Vec<_>>())
    };
    projects.iter().filter_map(of).collect()
}

fn is_test(Entry { path, .. }: &Entry) -> bool {
    let name = path.name();
    (name.starts_with("test") && name.ends_with(".py")) || name.ends_with("_test.py") || name == "conftest.py"
}

impl<'a> Project<'a> {
    /// `others` are the projects inside this one that are not its `members`. `None` for a folder with only settings.
    fn toolchain(&self, members: &[&Self], others: &[&Self]) -> Option<Toolchain<'a>> {
        let folder = &self.folder;
        let inner: Vec<_> = members.iter().chain(others).copied().collect();
        let mut tests = Vec::new();
        if self.has_tests(&inner) {
            let ignored = inner.iter().map(|it| format!(" --ignore {}", it.folder.word_from(&folder.path)));
            tests.push(format!("python -m pytest{}", ignored.collect::<String>()));
        }
        for member in members.iter().filter(|member| member.has_tests(&[])) {
            tests.push(format!("(cd {} && python -m pytest)", member.folder.word_from(&folder.path)));
        }

        let any = |is_so: fn(&Self) -> bool| is_so(self) || members.iter().any(|member| is_so(member));
        let mut packages = vec!["pytest"];
        let mut tools = Vec::new();
        let ruff = folder.program(".venv/bin/ruff");
        if any(Self::uses_ruff) {
            packages.push("ruff");
            let run = format!("{ruff} check --fix --force-exclude --output-format concise");
            let hooks = ["id: ruff\n", "id: ruff\r", "ruff-check", "ruff check"];
            tools.push(Tool { fixes: true, ..Tool::linter(&hooks, run, SOURCES).on_each_file() });
        }
        if any(Self::uses_ruff) && any(Self::formats_with_ruff) {
            let run = format!("{ruff} format --force-exclude");
            tools.push(Tool::formatter(&["ruff-format", "ruff format"], run, SOURCES).on_each_file());
        } else if self.table(&["tool", "black"]).is_some() {
            // Black applies its own `exclude` only to the files that it finds itself.
            packages.push("black");
            tools.push(Tool::formatter(&["id: black"], folder.inside(".venv/bin/black ."), SOURCES));
        }
        if tests.is_empty() && tools.is_empty() && !self.installs_something() {
            return None;
        }
        Some(Toolchain {
            folder: folder.clone(),
            manifest: MANIFESTS.into_iter().find(|name| folder.has(name))?,
            language: "py",
            program: if folder.has("uv.lock") { "uv" } else { "python3" },
            setup: self.setup(&packages.join(" ")),
            // Tests that start the project's own programs find them by PATH.
            test: (!tests.is_empty()).then(|| format!(". .venv/bin/activate && {}", tests.join(" && "))),
            tools,
            pinned: &[
                "**/pyproject.toml",
                "setup.{py,cfg}",
                "{pytest,tox}.ini",
                "**/conftest.py",
                "pytest.py",
                "**/*ruff.toml",
            ],
        })
    }

    fn setup(&self, packages: &str) -> Vec<String> {
        let for_testing = |path: &[&str]| {
            let names = ["test", "tests", "testing", "dev"];
            names.into_iter().find(|name| self.table(path).is_some_and(|table| table.contains_key(*name)))
        };
        let extra = for_testing(&["project", "optional-dependencies"]);
        let group = for_testing(&["dependency-groups"]);
        if self.folder.has("uv.lock") {
            let mut sync = vec!["uv sync --frozen".to_owned()];
            sync.extend(self.is_workspace().then(|| "--all-packages".into()));
            sync.extend(extra.map(|extra| format!("--extra {extra}")));
            sync.extend(group.map(|group| format!("--group {group}")));
            return vec![sync.join(" "), format!("uv pip install {packages}")];
        }
        let mut wanted: Vec<_> = self.requirements().map(|file| format!("-r {file}")).collect();
        if self.is_package() {
            wanted.push(extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'")));
        }
        wanted.extend(group.map(|group| format!("--group {group}")));
        wanted.push(packages.into());
        let mut setup = vec!["python3 -m venv .venv".to_owned()];
        // Groups came with pip 25.1.
        setup.extend(group.map(|_| ".venv/bin/pip install --upgrade pip".into()));
        setup.push(format!(".venv/bin/pip install {}", wanted.join(" ")));
        setup
    }

    fn table(&self, path: &[&str]) -> Option<&toml::Table> {
        path.iter().try_fold(&self.pyproject, |table, key| table.get(*key)?.as_table())
    }

    fn requirements(&self) -> impl Iterator<Item = &'static str> {
        REQUIREMENTS.into_iter().filter(|file| self.folder.has(file))
    }

    fn is_package(&self) -> bool {
        self.table(&["project"]).is_some()
            || self.table(&["build-system"]).is_some()
            || self.folder.has("setup.py")
    }

    fn is_workspace(&self) -> bool {
        self.table(&["tool", "uv", "workspace"]).is_some() && self.folder.has("uv.lock")
    }

    fn installs_something(&self) -> bool {
        self.is_package() || self.is_workspace() || self.requirements().next().is_some()
    }

    /// Whether there are tests outside the `inner` projects. With none, pytest would fail.
    fn has_tests(&self, inner: &[&Self]) -> bool {
        // With only settings for the projects inside it, a folder can't run a stray test that needs their packages.
        if !self.installs_something() && !inner.is_empty() && !self.folder.has("tests") {
            return false;
        }
        let is_own = |test: &&Entry| !inner.iter().any(|other| test.path.is_within(&other.folder.path));
        // Its settings may name tests of other forms, such as doctests.
        let is_configured = self.table(&["tool", "pytest"]).is_some() || self.folder.has("pytest.ini");
        self.folder.files().iter().filter(is_own).any(is_test) || (is_configured && inner.is_empty())
    }

    fn uses_ruff(&self) -> bool {
        self.table(&["tool", "ruff"]).is_some() || self.folder.has_name_starting(&["ruff.toml", ".ruff.toml"])
    }

    fn formats_with_ruff(&self) -> bool {
        self.table(&["tool", "ruff", "format"]).is_some()
            || ["ruff.toml", ".ruff.toml"].iter().any(|name| self.folder.text(name).contains("[format]"))
            || self.folder.runs("ruff format")
    }
}
