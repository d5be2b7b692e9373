//! Running one of the project's commands, after its `setup`.

use serde::{Deserialize, Serialize};

use super::children::{Launch, redact};
use super::{Effects, advice};
use crate::base::text::count;
use crate::base::{Digest, Result, files};
use crate::config::Command;
use crate::confine::Enforced;
use crate::policy::Name;
use crate::process::Tail;
use crate::repo::{RepoPath, Worktree};
use crate::view::Tree;

const OUTPUT_KEPT: usize = 64 * 1024;

/// When one of these changes, `setup` runs again. So it does for the files that it pins.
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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ran {
    /// `setup`, if that is what failed.
    pub command: Name,
    /// `None` if it was killed at its timeout.
    pub exit_code: Option<i32>,
    pub output: String,
    pub hints: Vec<String>,
    pub confinement: String,
}

#[derive(Clone, Copy)]
pub(super) enum Manner<'a> {
    With(&'a [String]),
    /// Its stdout is put last, so that a late warning can't pass for the number.
    Measured,
}

impl Ran {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }

    pub fn how_it_ended(&self) -> String {
        let name = &self.command;
        self.exit_code.map_or_else(
            || format!("`{name}` was killed at its timeout"),
            |code| format!("`{name}` exited with status {code}"),
        )
    }
}

impl Effects {
    /// Runs a command on exactly the files of `tree`, and gives those that it changed or removed.
    pub fn run_for_proof(&self, tree: &Tree, name: &Name, is_measured: bool) -> Result<(Ran, Vec<RepoPath>)> {
        let lock = Worktree::parent(self.repo())?.join(format!("{}.lock", self.bench));
        (self.ui.progress)(name, "waiting for another check");
        let _lock = files::wait_for_lock(&lock)?;
        (self.ui.progress)(name, "copying the tree");
        let bench = self.disposable(&self.bench, tree.snapshot()?)?;
        let ran = self.run_command(
            &bench,
            tree,
            name,
            if is_measured { Manner::Measured } else { Manner::With(&[]) },
        )?;
        let differences = tree.snapshot()?.files.differences(&bench.observe()?.snapshot.files);
        Ok((
            ran,
            differences
                .into_iter()
                .filter(|difference| difference.old.is_some())
                .map(|difference| difference.path)
                .collect(),
        ))
    }

    /// `worktree` has to hold `tree`.
    pub(super) fn run_command(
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

    /// `None` where there is no `setup`, or it has run on these dependencies. `step` is who shows progress.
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
        let confinement = self.confinement()?.name();
        // What it generates may come from any file.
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
        let ending = self.launch(
            Launch {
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

        let (output, enforced) = (redact(tail.text(), &permissions), self.confinement()?);
        let hints = match ending.code() {
            None => vec![format!(
                "it had {}; to allow more, set `timeout` for `{name}` under [commands]",
                count(permissions.timeout.as_secs() as usize, "second")
            )],
            Some(127) if output.len() < 300 => {
                vec!["a program was not found; `stagekeep doctor` says what to install".into()]
            }
            Some(code) if code != 0 && enforced != Enforced::Nothing => {
                advice::hints(name, &permissions, &output, &self.repo().root, tree.whole()?)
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
