//! Tests the confinement on decoy files, before any command relies on it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ConfinedCommand, Policy, bubblewrap};
use crate::base::{Digest, Error, ErrorKind, IoContext, Result, files, interrupt, lock, user_dirs};
use crate::repo::copies::Overlay;

/// Making a folder again is what fails in an overlay on a file system that can't hold the overlay's marks.
const SCRIPT: &str = r#"echo x > open && rmdir folder && mkdir folder || exit 1
if (echo x > guarded) 2>/dev/null || (read -r _ < "$1") 2>/dev/null; then echo "it let a decoy file be reached" >&2; exit 1; fi"#;

/// What confines commands and agents on this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "by")]
pub enum Enforced {
    Bubblewrap {
        /// Whether overlay mounts work, so that children can share files without changing them for each other.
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

/// Finds the confinement that works on this machine, or says what to install. A pass holds until the machine starts again
/// or a program that confines is replaced.
pub fn probe() -> Result<Enforced> {
    probe_with(|| recall().map_or_else(find_and_record, Ok))
}

/// As [`probe`], without trusting an earlier process's result.
pub fn probe_afresh() -> Result<Enforced> {
    probe_with(find_and_record)
}

/// Each process calls `find` only once.
fn probe_with(find: impl FnOnce() -> Result<Enforced>) -> Result<Enforced> {
    static FOUND: Mutex<Option<Result<Enforced>>> = Mutex::new(None);
    let mut remembered = lock(&FOUND);
    let found = remembered.clone().unwrap_or_else(find);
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

/// The file that records a pass, and a digest of all that the pass depends on. `None` where that can't be told.
fn record_and_basis() -> Option<(PathBuf, Digest)> {
    let stamp = |program: PathBuf| {
        let metadata = program.metadata().ok()?;
        Some((program, metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
    };
    let programs = (stamp(bubblewrap::find().ok()?)?, stamp(std::env::current_exe().ok()?)?);
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    // A container may share the home folder, and allow less.
    let mounts = fs::read_link("/proc/self/ns/mnt").ok()?;
    let user = rustix::process::geteuid().as_raw();
    Some((user_dirs::state().ok()?.join("confinement"), Digest::of_json(&(programs, boot, mounts, user))))
}

fn recall() -> Option<Enforced> {
    let (record, basis) = record_and_basis()?;
    let (recorded, enforced): (Digest, Enforced) = serde_json::from_slice(&fs::read(record).ok()?).ok()?;
    (recorded == basis && enforced != Enforced::Nothing).then_some(enforced)
}

fn find_and_record() -> Result<Enforced> {
    let found = find_confinement();
    match (record_and_basis(), &found) {
        (Some((record, basis)), Ok(enforced)) => {
            files::write_cache(&record, serde_json::json!([basis, enforced]).to_string().as_bytes())?
        }
        (Some((record, _)), Err(_)) => files::remove_tree(&record)?,
        (None, _) => {}
    }
    found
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
    files::create_private_dir(&tree.join("folder"))?;
    for path in [&guarded, &decoy] {
        fs::write(path, "decoy\n").or_cannot("write", path)?;
    }
    let read_only = vec![(guarded.clone(), guarded)];
    let is_layered = enforced == Enforced::Bubblewrap { has_overlays: true };
    let written = if is_layered { scratch.join("upper") } else { tree.clone() };
    let policy = Policy {
        tree,
        overlay: is_layered.then(|| Overlay { upper: written.clone(), layers: Vec::new() }),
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
        Ok(ending) if ending.code() == Some(0) && written.join("open").exists() => Ok(enforced),
        Err(error) if error.kind == ErrorKind::Interrupted => Err(error),
        _ => Err(Error::failed(format!("{} failed its test", enforced.name()))
            .quote("| ", &String::from_utf8_lossy(&printed))),
    }
}
