//! One run of one command: its arguments, its output and how it ended.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::children::{self, ChildCommand, Place, redact};
use super::{CommandRunner, advice};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::config::pre_commit;
use crate::confine::{Batches, Enforced};
use crate::policy::Name;
use crate::process::Tail;
use crate::repo::RepoPath;

const OUTPUT_KEPT: usize = 64 * 1024;
/// For a command whose output is read for findings.
const FINDINGS_KEPT: usize = 64 * 1024 * 1024;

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
    /// Whether `output` lacks its start.
    #[serde(skip)]
    pub is_cut: bool,
    /// The root of the tree as the command saw it, which absolute paths in `output` start with.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Copy)]
pub(crate) enum Manner<'a> {
    /// With these arguments added.
    With(&'a [String]),
    /// With these files added, in as many calls as that takes. There has to be at least one.
    OnFiles {
        files: &'a [RepoPath],
        /// The value of `SKIP`, for prek or pre-commit.
        skipped_hooks: Option<&'a str>,
    },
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

impl CommandRunner {
    /// Runs the command `name` with no setup before it. Progress is shown under `step`.
    pub(super) fn run_alone(
        &self,
        place: &Place<'_>,
        step: &Name,
        name: &Name,
        manner: Manner<'_>,
    ) -> Result<Ran> {
        let (name, command) = self.config.command(name.as_str())?;
        let mut permissions = command.permissions();
        let mut batches = None;
        // Arguments go as the shell's parameters, and so stay text.
        let (script, args) = match manner {
            Manner::With([]) if command.pass_files => {
                return Err(Error::input(format!("`{name}` has `pass_files`, so it can't run without files")));
            }
            Manner::With(args) if command.pass_files => (format!("exec 2>&1; {}", command.run_with_files()), args),
            Manner::With([]) => (format!("exec 2>&1; {}", command.run), &[][..]),
            Manner::With(args) => (format!("exec 2>&1; {} \"$@\"", command.run.trim_end()), args),
            Manner::OnFiles { files, skipped_hooks } => {
                permissions.env.extend(skipped_hooks.map(|hooks| format!("SKIP={hooks}")));
                batches = Some(Batches { files: files.to_vec(), is_serial: command.serial });
                (format!("exec 2>&1; {}", command.run_with_files()), &[][..])
            }
            Manner::Measured => (r#"exec 2>&1; said=$(script=$1; shift; eval "$script"); code=$?; printf '\n%s\n' "$said"; exit $code"#.into(), std::slice::from_ref(&command.run)),
        };
        let argv = ["/bin/sh", "-c", &script, name.as_str()]
            .map(String::from)
            .into_iter()
            .chain(args.iter().cloned())
            .collect();

        let mut tail = Tail::new(if command.works_on_files() { FINDINGS_KEPT } else { OUTPUT_KEPT });
        let label = if step == name { String::new() } else { format!("{name}: ") };
        (self.ui.progress)(step, &label);
        let ending = children::run(
            &self.snapshots.repo,
            ChildCommand {
                place,
                permissions: &permissions,
                argv,
                batches,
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
                let hint = "a program was not found; `stagekeep doctor` says what to install";
                vec![pre_commit::how_to_install(&command.run).unwrap_or_else(|| hint.into())]
            }
            Some(code)
                if code != 0
                    && enforced != Enforced::Nothing
                    && let Some((tree, _)) = &place.editable =>
            {
                let end = &output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_KEPT))..];
                advice::hints(name, &permissions, end, &self.snapshots.repo.root, tree.whole()?)
            }
            Some(_) => Vec::new(),
        };
        Ok(Ran {
            command: name.clone(),
            exit_code: ending.code(),
            output,
            hints,
            confinement: enforced.name().into(),
            is_cut: tail.is_cut(),
            folder: place.folders.working_folder(),
        })
    }
}
