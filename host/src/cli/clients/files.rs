//! Writes the files that set each client up in a repository.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::consent::PREFIXES;
use super::{Client, edits};
use crate::base::files::if_present;
use crate::base::{Error, IoContext, Result, user_dirs};
use crate::repo::{Folder, Repo, RepoPath, Worktree, listing};

/// Claude Code's personal settings. They name a folder on this machine, so they are not committed.
const PERSONAL_SETTINGS: &str = ".claude/settings.local.json";
const SKILL: &str = include_str!("assets/SKILL.md");

/// A file that `setup` wrote, or found up to date.
#[derive(Serialize)]
pub struct Installed {
    pub path: RepoPath,
    pub changed: bool,
    /// Whether the file is meant to be committed.
    pub commit: bool,
}

enum Content {
    /// The whole text of a file that only stagekeep writes.
    Whole(String),
    /// The instructions for agents, between markers in a Markdown file.
    Snippet,
    /// Members to merge into a JSON file.
    Json(Value),
    /// Codex's TOML settings, with this folder made writable.
    CodexSettings(String),
}

/// Writes the files that `client` needs. All new texts are made first, so a file that can't be edited changes nothing.
pub fn install(repo: &Repo, client: Client) -> Result<Vec<Installed>> {
    let mut folder = Folder::open(&repo.root)?;
    let mut planned = Vec::new();
    for (name, content) in wanted_files(repo, client)? {
        // `CLAUDE.md` is often a link to `AGENTS.md`.
        let target = user_dirs::resolve(&repo.root.join(name));
        let path =
            target.strip_prefix(&repo.root).ok().and_then(|inside| RepoPath::parse(inside.to_str()?).ok());
        let path = path.ok_or_else(|| {
            Error::input(format!("`{name}` is a link to outside the tree, so nothing was changed"))
        })?;
        let old = if_present(folder.read(&path)).or_cannot("read", name)?.unwrap_or_default();
        let old = String::from_utf8(old).map_err(|_| {
            Error::input(format!("`{name}` is not UTF-8, so nothing was changed")).hint("save it as UTF-8")
        })?;
        let (byte_order_mark, text) = old.split_at(if old.starts_with('\u{feff}') { 3 } else { 0 });
        let new = match content {
            Content::Whole(text) => Ok(text),
            Content::Snippet => edits::with_snippet(text, include_str!("assets/snippet.md")),
            Content::Json(wanted) => edits::with_json(text, &wanted),
            Content::CodexSettings(root) => edits::with_codex_settings(text, &root),
        };
        let new = new.map_err(|error| {
            error
                .about(format!("cannot add to `{name}`"))
                .hint("mend it, and run this again; nothing was changed")
        })?;
        let new = format!("{byte_order_mark}{new}");
        let changed = new.replace('\r', "") != old.replace('\r', "");
        planned.push((Installed { path, changed, commit: name != PERSONAL_SETTINGS }, new));
    }
    for (file, text) in planned.iter().filter(|(file, _)| file.changed) {
        let mode = folder.stat(&file.path).ok().flatten().map(|stat| stat.mode & 0o777);
        folder.replace(&file.path, text.as_bytes(), mode).or_cannot("write", file.path.as_str())?;
    }
    for (file, _) in planned.iter().filter(|(file, _)| !file.commit) {
        keep_out_of_git(repo, &file.path)?;
    }
    Ok(planned.into_iter().map(|(file, _)| file).collect())
}

/// The path and the content of each file that `client` needs.
fn wanted_files(repo: &Repo, client: Client) -> Result<Vec<(&'static str, Content)>> {
    let worktrees = Worktree::parent(repo)?;
    // Codex's sandbox doesn't start if a folder that it is to open is missing.
    crate::base::files::create_private_dir(&worktrees)?;
    // Committed files name this folder, so its path must hold on every teammate's machine.
    let shared = portable(worktrees.parent().unwrap_or(&worktrees));
    // Only exit status 2 refuses a call, so turn every failure into 2, such as stagekeep not being installed.
    let hook = |matchers: &[&str], command: &str| {
        let command =
            format!("{command} || {{ echo 'stagekeep guard did not allow this call' >&2; exit 2; }}");
        let entry = |matcher| json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]});
        json!({"PreToolUse": matchers.iter().map(entry).collect::<Vec<_>>()})
    };
    let script = |entry: &str| Content::Whole(format!("{}\n{entry}", include_str!("assets/guard.js")));
    let skill = (".agents/skills/stagekeep/SKILL.md", Content::Whole(SKILL.into()));
    Ok(match client {
        Client::Claude => {
            let ask = ["trust*", "spec ready*", "land*", "*--confirmed*", "*--until*"]
                .map(|rest| format!("Bash(stagekeep {rest})"));
            let settings = json!({
                "enabledMcpjsonServers": ["stagekeep"],
                "hooks": hook(&["Bash|Edit|Write|MultiEdit|NotebookEdit", "Monitor"], "stagekeep -C \"$CLAUDE_PROJECT_DIR\" guard --hook claude"),
                "permissions": {"allow": ["mcp__stagekeep"], "ask": ask},
            });
            let personal = json!({"permissions": {"additionalDirectories": [worktrees], "allow": [format!("Edit(/{}/**)", worktrees.display())]}});

            vec![
                (".claude/skills/stagekeep/SKILL.md", skill.1),
                (
                    ".mcp.json",
                    Content::Json(
                        json!({"mcpServers": {"stagekeep": {"command": "stagekeep", "args": ["mcp"]}}}),
                    ),
                ),
                (".claude/settings.json", Content::Json(settings)),
                (PERSONAL_SETTINGS, Content::Json(personal)),
                ("CLAUDE.md", Content::Snippet),
            ]
        }
        Client::Codex => {
            let rule = |prefix: &str| {
                let words: Vec<_> = ["stagekeep"].into_iter().chain(prefix.split(' ')).collect();
                format!(
                    "prefix_rule(pattern = {words:?}, decision = \"prompt\", justification = \"This is your consent to give.\")\n"
                )
            };
            vec![
                skill,
                (".codex/config.toml", Content::CodexSettings(shared)),
                (
                    ".codex/hooks.json",
                    Content::Json(
                        json!({"hooks": hook(&["Bash|apply_patch|Edit|Write"], "stagekeep guard --hook codex")}),
                    ),
                ),
                (".codex/rules/stagekeep.rules", Content::Whole(PREFIXES.map(rule).concat())),
                ("AGENTS.md", Content::Snippet),
            ]
        }
        Client::Opencode => {
            let asked: serde_json::Map<_, _> =
                PREFIXES.iter().map(|prefix| (format!("stagekeep {prefix}*"), "ask".into())).collect();
            let settings = json!({
                "$schema": "https://opencode.ai/config.json",
                "mcp": {"stagekeep": {"type": "local", "command": ["stagekeep", "mcp"]}},
                "permission": {"bash": asked, "external_directory": {format!("{shared}/**"): "allow"}},
            });
            vec![
                skill,
                (
                    if repo.root.join("opencode.jsonc").exists() {
                        "opencode.jsonc"
                    } else {
                        "opencode.json"
                    },
                    Content::Json(settings),
                ),
                (".opencode/plugins/stagekeep.js", script(include_str!("assets/opencode.js"))),
                ("AGENTS.md", Content::Snippet),
            ]
        }
        Client::Pi => vec![
            skill,
            (".pi/extensions/stagekeep.ts", script(include_str!("assets/pi.js"))),
            ("AGENTS.md", Content::Snippet),
        ],
    })
}

/// `path`, with `~` in place of the home folder.
fn portable(path: &Path) -> String {
    let under_home = std::env::home_dir()
        .and_then(|home| Some(Path::new("~").join(path.strip_prefix(user_dirs::resolve(&home)).ok()?)));
    under_home.as_deref().unwrap_or(path).to_string_lossy().into_owned()
}

fn keep_out_of_git(repo: &Repo, path: &RepoPath) -> Result<()> {
    if !listing::ignored(repo, std::slice::from_ref(path))?.is_empty() {
        return Ok(());
    }
    let exclude = repo.common_dir.join("info/exclude");
    let old = if_present(std::fs::read(&exclude)).or_cannot("read", &exclude)?.unwrap_or_default();
    crate::base::files::write_whole(&exclude, &[old, format!("\n/{path}\n").into_bytes()].concat())
}
