//! A project's own `.pre-commit-config.yaml`, which prek or pre-commit runs as it is, as one of the project's commands.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use crate::base::{files, shell};
use crate::policy::Globs;
use crate::process::Child;
use crate::repo::RepoPath;

const PREK: &str = "prek";
const PRE_COMMIT: &str = "pre-commit";
/// The only config that pre-commit reads. prek reads all of [`CONFIGS`], in any folder.
const SHARED_CONFIG: &str = ".pre-commit-config.yaml";
const CONFIGS: [&str; 3] = ["prek.toml", SHARED_CONFIG, ".pre-commit-config.yml"];
const MAX_CONFIG_BYTES: u64 = bytesize::MIB;

/// As much of a config as says what its hooks need from the project.
#[derive(Default, Deserialize)]
#[serde(default)]
struct HookConfig {
    repos: Vec<HookConfig>,
    hooks: Vec<HookConfig>,
    entry: String,
    language: String,
}

pub(super) fn is_runner(program: &str) -> bool {
    [PREK, PRE_COMMIT].contains(&program)
}

/// Whether the file at `path` decides which hooks run.
pub(super) fn is_config(path: &RepoPath) -> bool {
    CONFIGS.contains(&path.name()) || path.name() == ".prekignore"
}

/// Whether this process runs as a hook. Both runners set this variable.
pub fn has_started_us() -> bool {
    std::env::var_os("PRE_COMMIT").is_some_and(|value| value == "1")
}

/// The ids of the hooks that the user wants left out.
pub fn skipped_hooks() -> Option<String> {
    std::env::var("SKIP").ok().filter(|hooks| !hooks.trim().is_empty())
}

/// A hint, if the shell line `run` starts a runner that is not installed.
pub fn how_to_install(run: &str) -> Option<String> {
    let program = shell::commands(run).into_iter().next()?.into_iter().next()?;
    (is_runner(&program) && Child::find(&program).is_none()).then(|| {
        format!("the project's hooks need `{program}`, which is not on PATH; install it, as with `pipx install {program}`")
    })
}

/// The lines under `[commands]` that run the hooks of the project at `root`. Empty if it has none.
pub fn commands(root: &Path) -> String {
    let Some(config) = config_in(root) else {
        return String::new();
    };
    let has_only_pre_commit = Child::find(PREK).is_none() && Child::find(PRE_COMMIT).is_some();
    let runner = if has_only_pre_commit && config == SHARED_CONFIG { PRE_COMMIT } else { PREK };
    let configs = json!([format!("**/{{{}}}", CONFIGS.join(","))]);
    let mut text =
        format!("# The hooks of {config}. They are installed with the network, and run without it.\n");
    if let Some(hint) = how_to_install(runner) {
        text += &format!("# Note: {hint}\n");
    }
    text += &format!(
        r#"hooks-setup.run = "{runner} install-hooks"
hooks-setup.network = true
hooks-setup.pinned = {configs}
hooks.run = "{runner} run --files"
hooks.setup = "hooks-setup"
hooks.on = ["**"]
hooks.pass_files = true
hooks.serial = true
hooks.fixes = true
"#
    );
    if runner == PREK {
        // prek installs with uv, which leaves compiling to the first run. A confined run keeps no bytecode.
        text += "hooks-setup.env = [\"UV_COMPILE_BYTECODE=1\"]\n";
    }
    let hooks = hooks_in(root, config);
    let has_no_environment = ["system", "script", "unsupported", "unsupported_script"];
    if hooks.iter().any(|hook| has_no_environment.contains(&hook.language.as_str())) {
        text += "hooks-setup.setup = \"setup\"   # some hooks may use the project's own packages\n";
    }
    let scripts = scripts(root, &hooks);
    if !scripts.is_empty() {
        text += &format!("hooks.pinned = {}\n", json!(scripts));
    }
    text
}

/// The text of the hooks' config in `root`. Empty if there is none.
pub(super) fn config_text(root: &Path) -> String {
    config_in(root).map(|config| text_of(root, config)).unwrap_or_default()
}

fn config_in(root: &Path) -> Option<&'static str> {
    CONFIGS.into_iter().find(|name| root.join(name).is_file())
}

fn text_of(root: &Path, config: &str) -> String {
    let bytes = files::read_within(&root.join(config), MAX_CONFIG_BYTES).ok().flatten().unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The hooks that `config` lists. One that can't be read has none, and is left for its runner to explain.
fn hooks_in(root: &Path, config: &str) -> Vec<HookConfig> {
    let text = text_of(root, config);
    let parsed = if config.ends_with(".toml") {
        toml::from_str(&text).ok()
    } else {
        serde_saphyr::from_str(&text).ok()
    };
    let HookConfig { repos, .. } = parsed.unwrap_or_default();
    repos.into_iter().flat_map(|repo| repo.hooks).collect()
}

/// Globs for the project's files that the entries of `hooks` name.
fn scripts(root: &Path, hooks: &[HookConfig]) -> BTreeSet<String> {
    let words = hooks.iter().flat_map(|hook| shell::commands_with_nested(&hook.entry)).flatten();
    let paths = words.filter_map(|word| RepoPath::root().resolve(&word).ok());
    paths
        .filter(|path| root.join(path.to_path()).is_file())
        .map(|path| Globs::literal(path.as_str()))
        .collect()
}
