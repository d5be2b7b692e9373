//! Tests the confinement on decoy files, before any command relies on it.

use std::fs;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ConfinedCommand, Policy, bubblewrap};
use crate::base::{Error, ErrorKind, IoContext, Result, files, interrupt, lock, user_dirs};

const SCRIPT: &str = r#"echo x > open || exit 1
if (echo x > guarded) 2>/dev/null || (read -r _ < "$1") 2>/dev/null; then echo "it let a decoy file be reached" >&2; exit 1; fi"#;

/// What confines commands and agents on this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "by")]
pub enum Enforced {
    Bubblewrap {
        /// Whether overlay mounts work, so that children can read the user's download caches without changing them.
        has_overlays: bool,
    },
    Seatbelt,
    /// The user has chosen to run this project's commands unconfined.
    Nothing,
}

impl Enforced {
    /// The name that receipts record.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap { .. } => "bubblewrap",
            Self::Seatbelt => "sandbox-exec",
            Self::Nothing => "unconfined",
        }
    }

    /// The kernel's Landlock version, where it has one.
    #[cfg(target_os = "linux")]
    pub fn landlock(self) -> Option<u8> {
        use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
        let has = |&version: &u8| {
            let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
            strict.handle_access(AccessFs::from_all(ABI::from(i32::from(version)))).is_ok()
        };
        // The versions that added rights to files.
        [9, 5, 3, 2, 1].into_iter().find(has).filter(|_| self != Self::Nothing)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn landlock(self) -> Option<u8> {
        None
    }
}

/// Finds the confinement that works on this machine, or says what to install. Each process tries only once.
pub fn probe() -> Result<Enforced> {
    static FOUND: Mutex<Option<Result<Enforced>>> = Mutex::new(None);
    let mut remembered = lock(&FOUND);
    let found = remembered.clone().unwrap_or_else(find_confinement);
    // A try that was cut short says nothing about the machine, and other runs of this process still need an answer.
    interrupt::check()?;
    *remembered = Some(found.clone());
    found.map_err(|error| match error.kind {
        ErrorKind::Interrupted => error,
        _ => (error.details.iter())
            .fold(Error::needs_person(format!("commands and agents can't be confined here, so none was run: {error}")), Error::detail)
            .hint("install bubblewrap 0.8 or newer from your system's packages, as with `apt install bubblewrap`")
            .hint("in a container, it needs user namespaces, which Docker's default profile blocks")
            .hint("or, to run this project's commands with all your own rights, `stagekeep trust --unconfined`"),
    })
}

fn find_confinement() -> Result<Enforced> {
    if cfg!(target_os = "macos") {
        return attempt(Enforced::Seatbelt);
    }
    bubblewrap::find()?;
    attempt(Enforced::Bubblewrap { has_overlays: true })
        .or_else(|_| attempt(Enforced::Bubblewrap { has_overlays: false }))
}

fn attempt(enforced: Enforced) -> Result<Enforced> {
    // Tests in the folder that holds the real worktrees, since whether overlays work depends on the file system.
    let parent = user_dirs::state()?;
    files::create_private_dir(&parent)?;
    let scratch = tempfile::tempdir_in(&parent).or_cannot("write to", &parent)?.keep();
    let result = attempt_in(enforced, &user_dirs::resolve(&scratch));
    files::remove_tree(&scratch)?;
    result
}

fn attempt_in(enforced: Enforced, scratch: &std::path::Path) -> Result<Enforced> {
    let [tree, guarded, decoy] = ["tree", "tree/guarded", "decoy"].map(|name| scratch.join(name));
    files::create_private_dir(&tree)?;
    for path in [&guarded, &decoy] {
        fs::write(path, "decoy\n").or_cannot("write", path)?;
    }
    let read_only = vec![(guarded.clone(), guarded)];
    let policy = Policy {
        tree,
        tree_is_writable: true,
        private: scratch.join("private"),
        read_only,
        checkout: decoy.clone(),
        ..Policy::default()
    };
    let argv = ["/bin/sh", "-c", SCRIPT, "probe", &decoy.to_string_lossy()].map(String::from).into();
    let mut printed = Vec::new();
    let ending = super::run(
        &enforced,
        &policy,
        ConfinedCommand { argv, timeout: Duration::from_secs(60), ..ConfinedCommand::default() },
        |_, bytes| printed.extend_from_slice(bytes),
    );
    match ending {
        Ok(ending) if ending.code() == Some(0) && policy.tree.join("open").exists() => Ok(enforced),
        Err(error) if error.kind == ErrorKind::Interrupted => Err(error),
        _ => Err(Error::failed(format!("{} failed its test", enforced.name()))
            .quote("| ", &String::from_utf8_lossy(&printed))),
    }
}
