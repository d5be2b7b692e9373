//! The packages and workspaces of npm, pnpm, Yarn and Bun.

use serde_json::Value;

use super::folder::Folder;
use super::toolchain::{Tool, Toolchain};

const MANIFEST: &str = "package.json";
const LOCKS: [&str; 5] = ["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"];
/// What a project's own `lint` script may read.
const LINTED: &[&str] = &["**", "!**/*.md"];
const FORMATTED: &[&str] = &["**/*.{js,jsx,cjs,mjs,ts,tsx,cts,mts,vue,css,scss}"];

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Npm,
    Pnpm,
    Yarn1,
    Yarn,
    Bun,
}

struct Package<'a> {
    folder: Folder<'a>,
    manifest: Value,
}

pub(super) fn find<'a>(root: &Folder<'a>) -> Vec<Toolchain<'a>> {
    let mut found = Vec::new();
    let mut members_so_far = Vec::new();
    for package in root.with_any(&[MANIFEST]).into_iter().filter_map(Package::read) {
        if !members_so_far.contains(&package.folder.path) {
            let members = package.members();
            members_so_far.extend(members.iter().map(|member| member.folder.path.clone()));
            found.push(toolchain(package, &members));
        }
    }
    found
}

fn toolchain<'a>(package: Package<'a>, members: &[Package<'_>]) -> Toolchain<'a> {
    let (manager, folder) = (Manager::of(&package), &package.folder);
    let mut tools = Vec::new();
    if let Some((run, scripts)) = manager.running("lint", &package, members) {
        let mentions = |word: &&str| scripts.iter().any(|script| script.contains(word));
        let linters: Vec<_> = ["eslint", "biome", "oxlint"].into_iter().filter(mentions).collect();
        let fixes = ["--fix", "--write"].iter().any(mentions);
        tools.push(Tool {
            fixes,
            ..Tool::linter(&[&linters[..], &["run lint"]].concat(), folder.inside(&run), LINTED)
        });
    }
    if package.uses_prettier() {
        let program =
            if manager == Manager::Yarn { "yarn run prettier" } else { "node_modules/.bin/prettier" };
        // Prettier looks for its ignore file and its plugins in the folder where it starts.
        tools.push(match folder.path.is_root() {
            true => Tool::formatter(&["prettier"], format!("{program} --write"), FORMATTED).on_each_file(),
            false => {
                let run = folder.inside(&format!("{program} --write '{}'", FORMATTED[0]));
                Tool::formatter(&["prettier"], run, FORMATTED)
            }
        });
    }
    let needs_packages = package.is_workspace()
        || ["dependencies", "devDependencies"].iter().any(|key| !package.manifest[key].is_null());
    Toolchain {
        manifest: MANIFEST,
        language: "js",
        program: manager.program(),
        setup: if needs_packages { vec![manager.install(folder)] } else { Vec::new() },
        test: manager.running("test", &package, members).map(|(run, _)| run),
        tools,
        pinned: &[
            "**/package.json",
            "**/*.config.{js,cjs,mjs,ts,mts,json}",
            "**/.{eslint,mocha,npm,prettier,yarn}{rc*,ignore}",
            ".pnpmfile.cjs",
            "pnpm-workspace.yaml",
            "**/biome.json*",
        ],
        folder: package.folder,
    }
}

impl<'a> Package<'a> {
    fn read(folder: Folder<'a>) -> Option<Self> {
        Some(Self { manifest: serde_json::from_str(&folder.text(MANIFEST)).ok()?, folder })
    }

    fn is_workspace(&self) -> bool {
        !self.manifest["workspaces"].is_null() || self.folder.text("pnpm-workspace.yaml").contains("packages")
    }

    /// The packages that a workspace installs: those inside it that have no lock file of their own.
    fn members(&self) -> Vec<Self> {
        let inner = if self.is_workspace() { self.folder.inner_with_any(&[MANIFEST]) } else { Vec::new() };
        inner.into_iter().filter(|inner| !inner.has_name_starting(&LOCKS)).filter_map(Self::read).collect()
    }

    fn script(&self, name: &str) -> Option<&str> {
        // `npm init` writes a test script that only fails.
        self.manifest["scripts"][name].as_str().filter(|script| !script.contains("no test specified"))
    }

    fn uses_prettier(&self) -> bool {
        let is_installed =
            ["dependencies", "devDependencies"].iter().any(|key| !self.manifest[key]["prettier"].is_null());
        let is_configured = self.folder.has_name_starting(&[".prettierrc", "prettier.config."])
            || !self.manifest["prettier"].is_null()
            || self.manifest["scripts"].to_string().contains("prettier ");
        is_installed && is_configured
    }
}

impl Manager {
    fn of(Package { folder, manifest }: &Package<'_>) -> Self {
        let declared = manifest["packageManager"].as_str().unwrap_or_default();
        if folder.has("pnpm-lock.yaml") || folder.has("pnpm-workspace.yaml") || declared.starts_with("pnpm") {
            Self::Pnpm
        } else if folder.has_name_starting(&["bun.lock"]) || declared.starts_with("bun") {
            Self::Bun
        } else if folder.text("yarn.lock").contains("__metadata") {
            Self::Yarn
        } else if folder.has("yarn.lock") || declared.starts_with("yarn@1.") {
            Self::Yarn1
        } else if declared.starts_with("yarn") {
            Self::Yarn
        } else {
            Self::Npm
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn1 | Self::Yarn => "yarn",
            Self::Bun => "bun",
        }
    }

    fn install(self, folder: &Folder<'_>) -> String {
        let arguments = match self {
            Self::Npm if folder.has("package-lock.json") => "ci",
            Self::Npm => "install --no-package-lock",
            _ if !folder.has_name_starting(&LOCKS[1..]) => "install",
            Self::Yarn => "install --immutable",
            Self::Pnpm | Self::Yarn1 | Self::Bun => "install --frozen-lockfile",
        };
        format!("{} {arguments}", self.program())
    }

    /// The command that runs the package's script `name` or, if it has none, its members'. Also gives those scripts.
    fn running<'p>(
        self,
        name: &str,
        package: &'p Package<'_>,
        members: &'p [Package<'_>],
    ) -> Option<(String, Vec<&'p str>)> {
        let of_members = members.iter().filter_map(|member| member.script(name));
        if let Some(script) = package.script(name) {
            // It may only hand on to the members' scripts.
            return Some((format!("{} run {name}", self.program()), of_members.chain([script]).collect()));
        }
        let having = members.iter().filter(|member| member.script(name).is_some());
        let in_member = |member: &Package<'_>| {
            format!("(cd {} && {} run {name})", member.folder.word_from(&package.folder.path), self.program())
        };
        let has_placeholder = members
            .iter()
            .any(|member| member.script(name).is_none() && !member.manifest["scripts"][name].is_null());
        let run = match self {
            Self::Npm if !has_placeholder => format!("npm run {name} --workspaces --if-present"),
            Self::Pnpm if !has_placeholder => format!("pnpm --recursive --if-present run {name}"),
            _ => having.map(in_member).collect::<Vec<_>>().join(" && "),
        };
        let scripts: Vec<_> = of_members.collect();
        (!scripts.is_empty()).then_some((run, scripts))
    }
}
