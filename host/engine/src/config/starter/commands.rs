//! Writes the lines under `[commands]` for the projects that were found.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::Value;

use super::toolchain::Toolchain;
use crate::policy::Name;

#[derive(Default)]
struct Table {
    text: String,
    names: HashSet<Name>,
}

pub(super) fn write(projects: &[Toolchain<'_>]) -> String {
    let mut table = Table::default();
    // One `setup` for all projects, since that is the one that agents get too.
    let setup = |project: &Toolchain<'_>| match project.folder.path.is_root() {
        true => project.setup.join(" && "),
        false => format!("({})", project.folder.inside(&project.setup.join(" && "))),
    };
    let setups: Vec<_> = projects.iter().filter(|project| !project.setup.is_empty()).map(setup).collect();
    if !setups.is_empty() {
        let name = table.start("setup", &setups.join(" && "));
        table.switch_on(&name, "network");
    }

    let (in_root, in_folders): (Vec<_>, Vec<_>) =
        projects.iter().filter(|it| it.test.is_some()).partition(|it| it.folder.path.is_root());
    if !in_root.is_empty() {
        let runs: Vec<_> = in_root.iter().filter_map(|project| project.test.as_deref()).collect();
        let name = table.start("test", &runs.join(" && "));
        table.list(&name, "pinned", in_root.iter().flat_map(|project| globs(project, project.pinned)));
    }
    for project in &in_folders {
        let is_only = in_root.len() + in_folders.len() == 1;
        let run = project.folder.inside(project.test.as_deref().unwrap_or_default());
        let name = table.start(&name_for("test", project, projects, is_only), &run);
        // No `on`: a project can depend on another in too many ways for us to rule it out.
        if !is_only {
            table.switch_on(&name, "check");
        }
        table.list(&name, "pinned", globs(project, project.pinned));
    }

    for project in projects {
        for tool in &project.tools {
            let of_its_kind =
                projects.iter().flat_map(|it| &it.tools).filter(|other| other.role == tool.role);
            let name =
                table.start(&name_for(tool.role, project, projects, of_its_kind.count() == 1), &tool.run);
            // A project inside this one may have such a tool of its own.
            let is_inner = |other: &&Toolchain<'_>| {
                other.language == project.language
                    && other.folder.path != project.folder.path
                    && other.folder.path.is_within(&project.folder.path)
                    && other.tools.iter().any(|other| other.role == tool.role)
            };
            let inner = projects.iter().filter(is_inner).map(|other| other.folder.glob("!**"));
            table.list(&name, "on", globs(project, tool.on).chain(inner));
            for (key, is_on) in [("pass_files", tool.pass_files), ("fixes", tool.fixes)] {
                if is_on {
                    table.switch_on(&name, key);
                }
            }
            table.list(&name, "pinned", globs(project, project.pinned));
        }
    }
    table.text
}

fn globs(project: &Toolchain<'_>, globs: &[&str]) -> impl Iterator<Item = String> {
    globs.iter().map(|glob| project.folder.glob(glob))
}

/// `role`, with as much of the project's folder and language as tells it from the others.
fn name_for(role: &str, project: &Toolchain<'_>, all: &[Toolchain<'_>], is_only: bool) -> String {
    if is_only {
        return role.into();
    }
    let path = &project.folder.path;
    let namesakes: Vec<_> =
        all.iter().map(|it| &it.folder.path).filter(|it| it.name() == path.name()).collect();
    let folder = if namesakes.iter().all(|other| *other == path) { path.name() } else { path.as_str() };
    let shares_folder = namesakes.iter().filter(|other| **other == path).count() > 1;
    let language = if shares_folder || path.is_root() { project.language } else { "" };
    [role, folder, language].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

impl Table {
    /// Begins a command, under the nearest free name to `wanted`. It has dotted keys, since a hint's setting can't be
    /// added to an inline table from another line.
    fn start(&mut self, wanted: &str, run: &str) -> Name {
        let mut name = Name::from_any(wanted);
        let mut number = 1;
        while !self.names.insert(name.clone()) {
            number += 1;
            name = Name::from_any(&format!("{wanted:.56}-{number}"));
        }
        let gap = if self.text.is_empty() { "" } else { "\n" };
        let _ = writeln!(self.text, "{gap}{name}.run = {}", Value::from(run));
        name
    }

    fn switch_on(&mut self, name: &Name, key: &str) {
        let _ = writeln!(self.text, "{name}.{key} = true");
    }

    fn list(&mut self, name: &Name, key: &str, items: impl IntoIterator<Item = String>) {
        let items: Vec<_> = items.into_iter().map(|item| Value::from(item).to_string()).collect();
        let _ = writeln!(self.text, "{name}.{key} = [{}]", items.join(", "));
    }
}
