//! The paths that a branch changes only with a person's yes, whatever any stage is granted.

use super::ProtectedPath;

/// Coding agents load these by name, in any folder, and obey them.
const INSTRUCTION_FILES: [&str; 8] = [
    "agents.md",
    "agents.override.md",
    "claude.md",
    "claude.local.md",
    "gemini.md",
    "copilot-instructions.md",
    ".cursorrules",
    ".windsurfrules",
];
const INSTRUCTION_FOLDERS: [&str; 10] = [
    "/.agents/",
    "/.claude/",
    "/.clinerules/",
    "/.codex/",
    "/.cursor/",
    "/.gemini/",
    "/.github/instructions/",
    "/.opencode/",
    "/.pi/",
    "/.windsurf/",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protection {
    /// The path is in `.flow/`.
    Store,
    /// The path is one of the sensitive places that a grant has to name.
    ProtectedPath,
    Instructions,
    Submodule,
}

impl Protection {
    pub fn of(path: &str) -> Option<Self> {
        if ProtectedPath::fold(path).split('/').next() == Some(".flow") {
            Some(Self::Store)
        } else if ProtectedPath::all_in(path, false).next().is_some() {
            Some(Self::ProtectedPath)
        } else {
            instructs_agents(path).then_some(Self::Instructions)
        }
    }

    /// The reason, in words that fit after "which", for one path or several.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Store => "stagekeep reads as its settings or as another spec",
            Self::ProtectedPath => "may hold secrets or run later outside the sandbox",
            Self::Instructions => "agents take as instructions",
            Self::Submodule => "would bring in a submodule's commits that no reviewer sees",
        }
    }
}

/// Whether agents take the file at `path` as instructions. That includes the root's `CONTRIBUTING.md`, which the
/// bundled stages hand to agents as the project's rules.
pub fn instructs_agents(path: &str) -> bool {
    let folded = format!("/{}", ProtectedPath::fold(path));
    folded == "/contributing.md"
        || INSTRUCTION_FILES.contains(&folded.rsplit('/').next().unwrap_or_default())
        || INSTRUCTION_FOLDERS.iter().any(|folder| folded.contains(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_protected_in_any_letter_case_and_at_any_depth() {
        for (path, expected) in [
            (".flow/stagekeep.toml", Some(Protection::Store)),
            (".FLOW/memory/a.md", Some(Protection::Store)),
            ("web/.npmrc", Some(Protection::ProtectedPath)),
            (".github/workflows/ci.yml", Some(Protection::ProtectedPath)),
            ("crates/a/Agents.md", Some(Protection::Instructions)),
            (".agents/skills/x/SKILL.md", Some(Protection::Instructions)),
            ("CONTRIBUTING.md", Some(Protection::Instructions)),
            ("vendor/lib/CONTRIBUTING.md", None),
            ("src/.flow/x", None),
            ("src/agents.rs", None),
        ] {
            assert_eq!(Protection::of(path), expected, "{path}");
        }
    }
}
