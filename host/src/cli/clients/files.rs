//! The files that set each client up in a repository.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::consent::PREFIXES;
use super::{Client, edits};
use crate::base::files::if_present;
use crate::base::{Error, IoContext, Result, user_dirs};
use crate::repo::{Folder, Repo, RepoPath, Worktree, listing};

/// It names a folder of this machine's.
const PERSONAL: &str = ".claude/settings.local.json";
const SKILL: &str = include_str!("assets/SKILL.md");

#[derive(Serialize)]
pub struct Installed {
    pub path: RepoPath,
    pub changed: bool,
    pub commit: bool,
}

enum Content {
    /// The file is all ours.
    Whole(String),
    Snippet,
    Json(Value),
    CodexSettings(String),
}

/// Every file is worked out before any is written, so one that can't be edited leaves all as they were.
pub fn install(repo: &Repo, client: Client) -> Result<Vec<Installed>> {
    let mut folder = Folder::open(&repo.root)?;
    let mut planned = Vec::new();
    for (name, content) in wanted(repo, client)? {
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
        let (mark, text) = old.split_at(if old.starts_with('\u{feff}') { 3 } else { 0 });
        let new = match content {
            Content::Whole(text) => Ok(text),
            Content::Snippet => edits::with_snippet(text, include_str!("assets/snippet.md")),
            Content::Json(wanted) => edits::with_json(text, &wanted),
            Content::CodexSettings(root) => edits::with_codex_settings(text, &root),
        };
        let new = mark.to_owned()
            + &new.map_err(|error| {
                error
                    .about(format!("cannot add to `{name}`"))
                    .hint("mend it, and run this again; nothing was changed")
            })?;
        planned.push((
            Installed {
                changed: new.replace('\r', "") != old.replace('\r', ""),
                commit: name != PERSONAL,
                path,
            },
            new,
        ));
    }
    for (file, text) in planned.iter().filter(|(file, _)| file.changed) {
        let mode = folder.stat(&file.path).ok().flatten().map(|stat| stat.mode & 0o777);
        folder.replace(&file.path, text.as_bytes(), mode).or_cannot("write", file.path.as_str())?;
    }
    planned
        .iter()
        .filter(|(file, _)| !file.commit)
        .try_for_each(|(file, _)| keep_out_of_git(repo, &file.path))?;
    Ok(planned.into_iter().map(|(file, _)| file).collect())
}

fn wanted(repo: &Repo, client: Client) -> Result<Vec<(&'static str, Content)>> {
    let worktrees = Worktree::parent(repo)?;
    // Codex's sandbox doesn't start if a folder that it is to open is missing.
    crate::base::files::create_private_dir(&worktrees)?;
    // In a file that is committed, it has to mean the same for everyone.
    let shared = portable(worktrees.parent().unwrap_or(&worktrees));
    // A hook that ends in any other way, as when it is not installed, lets the call through.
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
                (PERSONAL, Content::Json(personal)),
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
