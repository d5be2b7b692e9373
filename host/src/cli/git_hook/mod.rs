//! Puts `stagekeep check --staged` in git's pre-commit hook, beside whatever is there, and takes it out again.

mod block;
mod lefthook;
mod place;
mod script;

use std::path::PathBuf;

use serde::Serialize;

use self::place::Place;
use self::script::Script;
use crate::base::text::shell_word;
use crate::base::{Error, IoContext, Result};
use crate::process::Child;
use crate::repo::Repo;

/// Where a hook in a folder that repositories share finds this repository's check, inside the git folder.
const RELAYED: &str = "hooks/stagekeep-pre-commit";

#[derive(Clone, Copy)]
pub struct Options {
    /// The hook fixes what it can, and stages the fixes.
    pub fixes: bool,
    /// A hooks folder outside the repository may be changed.
    pub may_edit_global: bool,
}

/// What was done, for the person and for `--json`.
#[derive(Default, Serialize)]
pub struct Done {
    pub files: Vec<Touched>,
    pub notes: Vec<String>,
    /// The files that belong in a commit.
    pub to_commit: Vec<PathBuf>,
    /// prek or pre-commit, if git runs its hook too.
    #[serde(skip)]
    pub runner: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Touched {
    pub action: Action,
    pub path: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Wrote,
    Unchanged,
    Removed,
    /// The hook that was there is now at this path, and still runs.
    Kept,
    Restored,
}

impl Done {
    fn touch(&mut self, action: Action, path: impl Into<PathBuf>) {
        self.files.push(Touched { action, path: path.into() });
    }
}

impl Options {
    pub fn arguments(self) -> &'static str {
        if self.fixes { "check --staged --fix --add" } else { "check --staged" }
    }
}

pub fn install(repo: &Repo, options: Options) -> Result<Done> {
    let mut done = Done::default();
    match Place::of(repo)? {
        Place::Own(folder) => Script::in_folder(&folder, &mut done).wrap(&own_lines(options)?, &mut done)?,
        Place::Lefthook if options.fixes => {
            return Err(Error::input("lefthook runs the hooks here, so the hook can't stage fixes")
                .detail("it takes unstaged edits off the disk meanwhile, and fails to put them back beside a fix")
                .hint("run `stagekeep setup git`, and `stagekeep check --staged --fix --add` when a commit is refused")
                .next("stagekeep setup git"));
        }
        Place::Lefthook => {
            let program = if is_on_path() { "stagekeep".into() } else { this_program()? };
            lefthook::install(repo, &format!("{program} {}", options.arguments()), &mut done)?;
        }
        Place::Husky(folder) => {
            Script::in_folder(&folder, &mut done).insert(&team_lines(options)?, &mut done)?;
            note_team_files(&mut done);
            if !folder.join("_").exists() {
                done.notes
                    .push("husky is not installed in this checkout, so git runs no hook here yet".into());
            }
        }
        Place::Team(folder) => {
            let (script, lines) = (Script::in_folder(&folder, &mut done), team_lines(options)?);
            if script.is_running_shell_script() {
                script.insert(&lines, &mut done)?;
            } else {
                script.wrap(&lines, &mut done)?;
                script.ignore_links(&mut done)?;
            }
            note_team_files(&mut done);
        }
        Place::Global(folder) => {
            let relay = Script::in_folder(&folder, &mut done);
            if !options.may_edit_global && !relay.has_block() {
                let again =
                    format!("stagekeep setup git --global{}", if options.fixes { " --fix" } else { "" });
                return Err(Error::needs_person(format!(
                    "git takes its hooks from `{}`, which other repositories may use too",
                    folder.display()
                ))
                .hint(format!(
                    "`{again}` adds a hook there that checks only the repositories that you set up"
                ))
                .next(again));
            }
            Script::at(repo.common_dir.join(RELAYED)).insert(&own_lines(options)?, &mut done)?;
            relay.wrap(&relay_lines(), &mut done)?;
        }
    }
    Ok(done)
}

pub fn remove(repo: &Repo, options: Options) -> Result<Done> {
    let mut done = Done::default();
    // `core.hooksPath` or the hook manager may have changed since the hook was installed, so every place is cleared.
    Script::at(repo.common_dir.join(RELAYED)).remove(&mut done)?;
    lefthook::remove(repo, &mut done)?;
    let own = place::own_folder(repo);
    if own.starts_with(&repo.common_dir) {
        Script::remove_from(&own, &mut done)?;
    }
    match Place::of(repo) {
        Ok(Place::Own(folder) | Place::Husky(folder) | Place::Team(folder)) => {
            Script::remove_from(&folder, &mut done)?
        }
        Ok(Place::Global(folder)) if options.may_edit_global => Script::remove_from(&folder, &mut done)?,
        Ok(Place::Global(folder)) if Script::in_folder(&folder, &mut done).has_block() => {
            done.notes.push(format!(
                "the hook in `{}` stays for other repositories; `--global` removes it too",
                folder.display()
            ))
        }
        Ok(Place::Global(_) | Place::Lefthook) | Err(_) => {}
    }
    Ok(done)
}

/// For this machine alone. An editor may start git with a shorter PATH than the shell has.
fn own_lines(options: Options) -> Result<String> {
    Ok(format!(
        "stagekeep=$(command -v stagekeep) || stagekeep={}\n\
         [ -x \"$stagekeep\" ] || {{\n  \
           echo \"$0: stagekeep is not on PATH. Install it, or commit with --no-verify\" >&2\n  \
           exit 1\n\
         }}\n\
         \"$stagekeep\" {} || exit\n",
        this_program()?,
        options.arguments()
    ))
}

/// For a file that is committed, and so can name no path on this machine.
fn team_lines(options: Options) -> Result<String> {
    if !is_on_path() {
        return Err(Error::input(
            "`stagekeep` is not on PATH, so the project's hook would refuse every commit",
        )
        .hint(format!("put the folder of {} on PATH, and run this again", this_program()?)));
    }
    Ok(format!("stagekeep {} || exit\n", options.arguments()))
}

fn relay_lines() -> String {
    format!("check=$(git rev-parse --git-common-dir)/{RELAYED}\n[ ! -x \"$check\" ] || \"$check\" || exit\n")
}

fn note_team_files(done: &mut Done) {
    done.to_commit = done.files.iter().map(|file| file.path.clone()).collect();
    done.notes.push(
        "the hook is one of the project's files. Once it is committed, all who use it need `stagekeep` on PATH".into(),
    );
}

fn is_on_path() -> bool {
    Child::find("stagekeep").is_some()
}

/// This program's path, as a word for the shell.
fn this_program() -> Result<String> {
    let path = std::env::current_exe().or_cannot("find", "stagekeep")?;
    Ok(shell_word(&path.to_string_lossy()).into_owned())
}
