//! The config that `init` writes, with the commands of the kinds of project that it finds.

use std::path::Path;

use serde_json::Value;

use super::Backend;
use crate::process::Child;

/// What one kind of project needs.
#[derive(Default)]
struct Toolchain {
    setup: Vec<String>,
    test: Option<String>,
    lint: Option<String>,
    /// The files that decide what `test` and `lint` do.
    pinned: &'static [&'static str],
}

struct Project<'a>(&'a Path);

impl Project<'_> {
    fn has(&self, path: &str) -> bool {
        self.0.join(path).exists()
    }

    /// The file's text, or nothing if it can't be read. That is no error, since the person is shown what was guessed.
    fn text(&self, path: &str) -> String {
        let text = std::fs::read_to_string(self.0.join(path)).unwrap_or_default();
        text.trim_start_matches('\u{feff}').to_owned()
    }
}

/// The agents that are installed: one to work, and a second to review.
fn agents() -> String {
    let installed: Vec<_> =
        Backend::CLIENTS.map(Backend::name).into_iter().filter(|name| Child::find(name).is_some()).collect();
    match &installed[..] {
        [] => {
            "# [agent]\n# backend = \"claude\"   # or codex, opencode, pi; none of them is on PATH\n".into()
        }
        [only] => format!("[agent]\nbackend = \"{only}\"\n"),
        [worker, reviewer, ..] => format!(
            "[agent]\nbackend = \"{worker}\"   # installed: {}\n# Another model misses other things.\nreview.backend = \"{reviewer}\"\nplan-review.backend = \"{reviewer}\"\n",
            installed.join(", ")
        ),
    }
}

fn forge(origin: Option<&str>) -> &'static str {
    match origin {
        None => "",
        Some(origin) if origin.starts_with("https://github.com/") => "[forge]\nkind = \"github\"\n\n",
        Some(_) => {
            "[forge]\nkind = \"git\"   # merges in this clone; \"github\" and \"gitea\" open pull requests at origin\n\n"
        }
    }
}

fn toolchains(root: &Path) -> Vec<Toolchain> {
    [cargo, node, python, go].iter().filter_map(|detect| detect(&Project(root))).collect()
}

pub fn finds_tests(root: &Path) -> bool {
    toolchains(root).iter().any(|toolchain| toolchain.test.is_some())
}

/// Writes the text of the config. `origin` is the remote's web address.
pub fn config(root: &Path, origin: Option<&str>) -> String {
    let found = toolchains(root);
    let quoted = |text: &str| Value::from(text).to_string();
    let mut commands = String::new();
    let setup: Vec<_> = found.iter().flat_map(|toolchain| toolchain.setup.clone()).collect();
    if !setup.is_empty() {
        // Dotted keys, since a hint's setting can't be added to an inline table from another line.
        commands += &format!("setup.run = {}\nsetup.network = true\n", quoted(&setup.join(" && ")));
    }
    for name in ["lint", "test"] {
        let pick = |toolchain: &Toolchain| {
            if name == "lint" { toolchain.lint.clone() } else { toolchain.test.clone() }
        };
        let run: Vec<_> = found.iter().filter_map(pick).collect();
        let pinned: Vec<_> = found
            .iter()
            .filter(|toolchain| pick(toolchain).is_some())
            .flat_map(|toolchain| toolchain.pinned)
            .map(|glob| quoted(glob))
            .collect();
        if !run.is_empty() {
            commands += &format!(
                "{name}.run = {}\n{name}.pinned = [{}]\n",
                quoted(&run.join(" && ")),
                pinned.join(", ")
            );
        }
    }
    if commands.is_empty() {
        commands += "# test = \"make test\"\n";
    }
    include_str!("starter.toml")
        .replace("# SERVICES\n", &format!("{}\n{}", agents(), forge(origin)))
        .replace("# COMMANDS\n", &(commands + &super::pre_commit::commands(root)))
}

fn cargo(project: &Project<'_>) -> Option<Toolchain> {
    let has_opinions = project.has("clippy.toml")
        || project.has(".clippy.toml")
        || project.text("Cargo.toml").contains("lints.clippy");
    project.has("Cargo.toml").then(|| Toolchain {
        setup: vec!["cargo fetch".into()],
        test: Some("cargo test --workspace --offline".into()),
        // Warnings are denied only where the project has shown that it cares for them.
        lint: has_opinions.then(|| "cargo clippy --workspace --all-targets --offline -- -D warnings".into()),
        pinned: &["**/Cargo.toml", "**/build.rs", ".cargo/", "rust-toolchain*", "*clippy.toml"],
    })
}

fn node(project: &Project<'_>) -> Option<Toolchain> {
    let manifest: Value = serde_json::from_str(&project.text("package.json")).ok()?;
    let declared = manifest["packageManager"].as_str().unwrap_or_default();
    let (tool, install) = if project.has("pnpm-lock.yaml") {
        ("pnpm", "install --frozen-lockfile")
    } else if declared.starts_with("pnpm") {
        ("pnpm", "install")
    } else if project.has("yarn.lock") && project.text("yarn.lock").contains("__metadata") {
        ("yarn", "install --immutable")
    } else if project.has("yarn.lock") {
        ("yarn", "install --frozen-lockfile")
    } else if declared.starts_with("yarn") {
        ("yarn", "install")
    } else if project.has("package-lock.json") {
        ("npm", "ci")
    } else {
        ("npm", "install --no-package-lock")
    };
    // `npm init` writes a test script that only fails.
    let script = |name: &str| {
        manifest["scripts"][name]
            .as_str()
            .filter(|script| !script.contains("no test specified"))
            .map(|_| format!("{tool} run {name}"))
    };
    let needs_packages =
        ["dependencies", "devDependencies", "workspaces"].iter().any(|key| !manifest[key].is_null());
    Some(Toolchain {
        setup: (needs_packages || project.has("pnpm-workspace.yaml"))
            .then(|| format!("{tool} {install}"))
            .into_iter()
            .collect(),
        test: script("test"),
        lint: script("lint"),
        pinned: &[
            "**/package.json",
            "**/*.config.{js,cjs,mjs,ts,mts,json}",
            "**/.{eslint,mocha,npm,yarn}rc*",
            ".pnpmfile.cjs",
            "pnpm-workspace.yaml",
            "biome.json*",
        ],
    })
}

fn python(project: &Project<'_>) -> Option<Toolchain> {
    let requirements = [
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
    let requirements: Vec<_> = requirements.into_iter().filter(|file| project.has(file)).collect();
    let manifest: toml::Table = project.text("pyproject.toml").parse().unwrap_or_default();
    let table = |path: &[&str]| path.iter().try_fold(&manifest, |table, key| table.get(*key)?.as_table());
    let is_package =
        table(&["project"]).is_some() || table(&["build-system"]).is_some() || project.has("setup.py");
    if !is_package && requirements.is_empty() && !project.has("pytest.ini") && !project.has("pyproject.toml")
    {
        return None;
    }
    let for_testing = |path: &[&str]| {
        ["test", "tests", "testing", "dev"]
            .into_iter()
            .find(|name| table(path).is_some_and(|table| table.contains_key(*name)))
    };
    let extra = for_testing(&["project", "optional-dependencies"]);
    let group = for_testing(&["dependency-groups"]);
    let uses_ruff =
        table(&["tool", "ruff"]).is_some() || project.has("ruff.toml") || project.has(".ruff.toml");
    let tools = if uses_ruff { "pytest ruff" } else { "pytest" };

    let setup = if project.has("uv.lock") {
        let more: String = [("--extra", extra), ("--group", group)]
            .iter()
            .filter_map(|(flag, name)| Some(format!(" {flag} {}", (*name)?)))
            .collect();
        vec![format!("uv sync --frozen{more}"), format!("uv pip install {tools}")]
    } else {
        let mut wanted: Vec<_> = requirements.iter().map(|file| format!("-r {file}")).collect();
        wanted.extend(is_package.then(|| extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'"))));
        wanted.extend(group.map(|group| format!("--group {group}")));
        // Groups came with pip 25.1.
        let upgrade = group.map(|_| ".venv/bin/pip install --upgrade pip".into());
        wanted.push(tools.into());
        ["python3 -m venv .venv".into()]
            .into_iter()
            .chain(upgrade)
            .chain([format!(".venv/bin/pip install {}", wanted.join(" "))])
            .collect()
    };
    Some(Toolchain {
        setup,
        // Tests that start the project's own programs find them by PATH.
        test: Some(". .venv/bin/activate && python -m pytest".into()),
        lint: uses_ruff.then(|| ".venv/bin/ruff check".into()),
        pinned: &[
            "pyproject.toml",
            "setup.{py,cfg}",
            "{pytest,tox}.ini",
            "**/conftest.py",
            "pytest.py",
            "*ruff.toml",
        ],
    })
}

fn go(project: &Project<'_>) -> Option<Toolchain> {
    project.has("go.mod").then(|| Toolchain {
        setup: vec!["go mod download".into()],
        test: Some("go test ./...".into()),
        lint: Some("go vet ./...".into()),
        pinned: &["**/go.mod", "go.work"],
    })
}
