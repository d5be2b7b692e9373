//! The config that `init` writes, with the commands of the projects that it finds, in the root and in subfolders.

mod cargo;
mod commands;
mod folder;
mod go;
mod node;
mod python;
mod toolchain;

use self::folder::Folder;
use self::toolchain::Toolchain;
use super::{Backend, pre_commit};
use crate::base::Result;
use crate::base::text::{clip, count};
use crate::process::Child;
use crate::repo::{Listing, Repo, listing};

/// Past this many, one `setup` for all would take too long to be of use.
const MAX_PROJECTS: usize = 20;

/// The manifests of kinds of project whose commands we don't guess.
const OTHER_MANIFESTS: [&str; 11] = [
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "Gemfile",
    "composer.json",
    "mix.exs",
    "CMakeLists.txt",
    "meson.build",
    "Package.swift",
    "pubspec.yaml",
    "deno.json",
];

pub struct Starter {
    pub text: String,
    /// What the person should know about it: what was found and has no command, and what is not installed.
    pub notes: Vec<String>,
    pub has_tests: bool,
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

/// The projects in the repository, outermost first.
fn projects<'a>(root: &Folder<'a>) -> Vec<Toolchain<'a>> {
    let kinds = [cargo::find, node::find, python::find, go::find];
    let mut found: Vec<_> = kinds.iter().flat_map(|find| find(root)).collect();
    found.sort_by_key(|it| (it.folder.path.folders().count(), it.folder.path.clone()));
    found
}

fn manifest_of(project: &Toolchain<'_>) -> String {
    project.folder.path.join(project.manifest).to_string()
}

/// The manifests of the projects that have tests.
pub fn projects_with_tests(repo: &Repo) -> Result<Vec<String>> {
    let tree = Listing::from(listing::checkout(repo, &[])?);
    let found = projects(&Folder::root(&repo.root, &tree));
    Ok(found.iter().filter(|project| project.test.is_some()).map(manifest_of).collect())
}

/// `origin` is the remote's web address.
pub fn config(repo: &Repo, origin: Option<&str>) -> Result<Starter> {
    let tree = Listing::from(listing::checkout(repo, &[])?);
    let root = Folder::root(&repo.root, &tree);
    let mut found = projects(&root);
    let hooks = pre_commit::config_text(&repo.root);
    for project in &mut found {
        project.tools.retain(|tool| !tool.in_hooks.iter().any(|sign| hooks.contains(sign)));
    }
    let untested: Vec<_> = found.iter().filter(|project| project.test.is_none()).map(manifest_of).collect();
    // The root's project is set up in any case, for agents.
    found.retain(|it| it.folder.path.is_root() || it.test.is_some() || !it.tools.is_empty());
    let left_out: Vec<_> = found.drain(MAX_PROJECTS.min(found.len())..).map(|it| manifest_of(&it)).collect();

    let mut notes = Vec::new();
    let mut note = |items: &[String], before: &str, after: &str| {
        if !items.is_empty() {
            notes.push(format!("{before}{}{after}", clip(&items.join(", "), 400)));
        }
    };
    note(&untested, "found no tests for ", "");
    note(&other_manifests(&root), "can't tell how to test ", "; add a command under [commands]");
    note(&left_out, &format!("took the first {}, and left out ", count(MAX_PROJECTS, "project")), "");
    let mut missing: Vec<_> = found.iter().map(|project| project.program.to_owned()).collect();
    missing.sort();
    missing.dedup();
    missing.retain(|program| Child::find(program).is_none());
    note(&missing, "the commands need what is not on PATH: ", "");

    let has_tests = found.iter().any(|project| project.test.is_some());
    let no_tests = if has_tests { "" } else { "# No tests were found.\n# test = \"make test\"\n" };
    let parts = [no_tests.to_owned(), commands::write(&found), pre_commit::commands(&repo.root)];
    let commands = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
    let text = include_str!("config.toml")
        .replace("# SERVICES\n", &format!("{}\n{}", agents(), forge(origin)))
        .replace("# COMMANDS\n", &commands);
    Ok(Starter { text, notes, has_tests })
}

/// The outermost manifests of other kinds.
fn other_manifests(root: &Folder<'_>) -> Vec<String> {
    let mut outermost: Vec<Folder<'_>> = Vec::new();
    for folder in root.with_any(&OTHER_MANIFESTS) {
        if !outermost.iter().any(|outer| folder.path.is_within(&outer.path)) {
            outermost.push(folder);
        }
    }
    let manifest = |folder: &Folder<'_>| {
        OTHER_MANIFESTS
            .into_iter()
            .find(|name| folder.has(name))
            .map(|name| folder.path.join(name).to_string())
    };
    outermost.iter().filter_map(manifest).collect()
}
