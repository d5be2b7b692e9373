//! Running one of the project's commands, after its `setup`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::children::{self, ChildCommand, redact};
use super::worktrees::disposable;
use super::{Ui, advice};
use crate::base::text::count;
use crate::base::{Digest, Result, files};
use crate::config::{Command, Config};
use crate::confine::Enforced;
use crate::policy::Name;
use crate::process::Tail;
use crate::repo::{RepoPath, Snapshots, Worktree};
use crate::view::Tree;

const OUTPUT_KEPT: usize = 64 * 1024;

/// `setup` runs again when one of these files changes, or one that its `pinned` covers.
const DEPENDENCY_FILES: [&str; 15] = [
    "Cargo.toml",
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "go.mod",
    "go.sum",
    "Gemfile",
    "pom.xml",
    "composer.json",
    "Pipfile",
];

/// How a command ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ran {
    /// The command that was asked for, or `setup` if that failed first.
    pub command: Name,
    /// `None` if it was killed at its timeout.
    pub exit_code: Option<i32>,
    pub output: String,
    pub hints: Vec<String>,
    pub confinement: String,
}

#[derive(Clone, Copy)]
pub(super) enum Manner<'a> {
    /// With these arguments added.
    With(&'a [String]),
    /// The command's stdout is put after its stderr, so that a late warning can't pass for the number.
    Measured,
}

impl Ran {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }

    pub(crate) fn was_confined(&self) -> bool {
        self.confinement != Enforced::Nothing.name()
    }

    pub(crate) fn how_it_ended(&self) -> String {
        let name = &self.command;
        self.exit_code.map_or_else(
            || format!("`{name}` was killed at its timeout"),
            |code| format!("`{name}` exited with status {code}"),
        )
    }
}

/// Runs the project's commands, confined.
#[derive(Clone)]
pub struct CommandRunner {
    config: Arc<Config>,
    snapshots: Arc<Snapshots>,
    ui: Ui,
    /// The name of the worktree in which proofs run their commands. No agent works there, so none can rig the files
    /// that git ignores.
    check_worktree: String,
}

impl CommandRunner {
    pub(super) fn new(
        config: Arc<Config>,
        snapshots: Arc<Snapshots>,
        ui: Ui,
        check_worktree: String,
    ) -> Self {
        Self { config, snapshots, ui, check_worktree }
    }

    /// The worktree for proofs, made to hold `tree`.
    pub(super) fn check_worktree(&self, tree: &Tree) -> Result<Worktree> {
        disposable(&self.snapshots, &self.check_worktree, tree.snapshot()?)
    }

    /// Runs a command on exactly the files of `tree`. Also gives the files that the command changed or removed.
    pub(crate) fn run_for_proof(
        &self,
        tree: &Tree,
        name: &Name,
        is_measured: bool,
    ) -> Result<(Ran, Vec<RepoPath>)> {
        let lock = Worktree::parent(&self.snapshots.repo)?.join(format!("{}.lock", self.check_worktree));
        (self.ui.progress)(name, "waiting for another check");
        let _lock = files::wait_for_lock(&lock)?;
        (self.ui.progress)(name, "copying the tree");
        let worktree = self.check_worktree(tree)?;
        let manner = if is_measured { Manner::Measured } else { Manner::With(&[]) };
        let ran = self.run(&worktree, tree, name, manner)?;
        let differences = tree.snapshot()?.files.differences(&worktree.observe()?.snapshot.files);
        let edited = differences.into_iter().filter(|difference| difference.old.is_some());
        Ok((ran, edited.map(|difference| difference.path).collect()))
    }

    /// Runs `setup` if that is due, and then the command `name`. `worktree` has to hold `tree`.
    pub(super) fn run(
        &self,
        worktree: &Worktree,
        tree: &Tree,
        name: &Name,
        manner: Manner<'_>,
    ) -> Result<Ran> {
        match self.set_up(worktree, tree, name)? {
            Some(setup) if !setup.passed() || setup.command == *name => Ok(setup),
            _ => self.run_alone(worktree, tree, name, name, manner),
        }
    }

    /// Runs `setup` in `worktree`. `None` if the project has none, or it has passed there with these dependencies.
    /// Progress is shown under `step`.
    pub fn set_up(&self, worktree: &Worktree, tree: &Tree, step: &Name) -> Result<Option<Ran>> {
        let Some((name, setup)) = self.config.commands.get_key_value(Command::SETUP) else { return Ok(None) };
        let decides = |path: &RepoPath| {
            let file = path.name();
            DEPENDENCY_FILES.contains(&file)
                || file.ends_with(".lock")
                || (file.contains("requirements") && file.ends_with(".txt"))
                || setup.pinned.covers(path.as_str())
        };
        let snapshot = tree.snapshot()?;
        let inputs: Vec<_> = snapshot
            .files
            .iter()
            .filter(|entry| decides(&entry.path))
            .map(|entry| (&entry.path, &entry.blob))
            .collect();
        let confinement = children::confinement(&self.snapshots.repo)?.name();
        // Files that `setup` generates may come from any file of the tree, so it then runs for each new tree.
        let state = || {
            Digest::of_json(&(setup, &inputs, confinement, worktree.has_generated().then_some(&snapshot.id)))
                .hex()
        };
        let record = worktree.private.join("set-up");
        if std::fs::read_to_string(&record).is_ok_and(|done| done == state()) {
            return Ok(None);
        }

        files::remove_tree(&record)?;
        let ran = self.run_alone(worktree, tree, step, name, Manner::With(&[]))?;
        let made = snapshot.files.differences(&worktree.observe()?.snapshot.files);
        worktree.set_generated(
            made.iter().filter(|difference| difference.old.is_none()).map(|difference| &difference.path),
        )?;
        worktree.restore(&worktree.observe()?, snapshot)?;
        if ran.passed() {
            files::write_cache(&record, state().as_bytes())?;
        }
        Ok(Some(ran))
    }

    fn run_alone(
        &self,
        worktree: &Worktree,
        tree: &Tree,
        step: &Name,
        name: &Name,
        manner: Manner<'_>,
    ) -> Result<Ran> {
        let (name, command) = self.config.command(name.as_str())?;
        let permissions = command.permissions();
        // Arguments go as the shell's parameters, and so stay text.
        let (script, args) = match manner {
            Manner::With([]) => (format!("exec 2>&1; {}", command.run), &[][..]),
            Manner::With(args) => (format!("exec 2>&1; {} \"$@\"", command.run.trim_end()), args),
            Manner::Measured => (r#"exec 2>&1; said=$(script=$1; shift; eval "$script"); code=$?; printf '\n%s\n' "$said"; exit $code"#.into(), std::slice::from_ref(&command.run)),
        };
        let argv = ["/bin/sh", "-c", &script, name.as_str()]
            .map(String::from)
            .into_iter()
            .chain(args.iter().cloned())
            .collect();

        let mut tail = Tail::new(OUTPUT_KEPT);
        let label = if step == name { String::new() } else { format!("{name}: ") };
        (self.ui.progress)(step, &label);
        let ending = children::run(
            &self.snapshots.repo,
            ChildCommand {
                worktree,
                tree: Some(tree),
                permissions: &permissions,
                argv,
                stdin: String::new(),
                login: Default::default(),
            },
            |_, bytes| {
                tail.push(bytes);
                let recent = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(200)..]);
                let line = recent.trim_end().rsplit(['\n', '\r']).next().unwrap_or_default();
                (self.ui.progress)(step, &redact(format!("{label}{line}"), &permissions));
            },
        )?;

        let output = redact(tail.text(), &permissions);
        let enforced = children::confinement(&self.snapshots.repo)?;
        let hints = match ending.code() {
            None => vec![format!(
                "it had {}; to allow more, set `timeout` for `{name}` under [commands]",
                count(permissions.timeout.as_secs() as usize, "second")
            )],
            Some(127) if output.len() < 300 => {
                vec!["a program was not found; `stagekeep doctor` says what to install".into()]
            }
            Some(code) if code != 0 && enforced != Enforced::Nothing => {
                advice::hints(name, &permissions, &output, &self.snapshots.repo.root, tree.whole()?)
            }
            Some(_) => Vec::new(),
        };
        Ok(Ran {
            command: name.clone(),
            exit_code: ending.code(),
            output,
            hints,
            confinement: enforced.name().into(),
        })
    }
}
