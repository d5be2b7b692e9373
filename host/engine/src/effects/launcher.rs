//! Starts an agent's program in its worktree or its copy of the tree.

use std::cell::RefCell;

use super::Ui;
use super::asking::AgentCall;
use super::children::{self, ChildCommand, Place, redact};
use crate::agent::{ClientCommand, Finished, Launcher};
use crate::base::{Result, files};
use crate::config::{Agent, ChildPermissions};
use crate::confine::Enforced;
use crate::process::{Stream, Tail};
use crate::repo::Repo;

pub(super) struct AgentLauncher<'a> {
    repo: &'a Repo,
    ui: &'a Ui,
    call: &'a AgentCall<'a>,
    settings: &'a Agent,
    place: &'a Place<'a>,
    /// The permissions of the last program that was started, whose values are redacted from its output.
    given: RefCell<ChildPermissions>,
}

impl<'a> AgentLauncher<'a> {
    pub fn new(
        repo: &'a Repo,
        ui: &'a Ui,
        call: &'a AgentCall<'a>,
        settings: &'a Agent,
        place: &'a Place<'a>,
    ) -> Self {
        Self { repo, ui, call, settings, place, given: RefCell::default() }
    }
}

impl Launcher for AgentLauncher<'_> {
    fn start(&self, client_command: ClientCommand, stdout: &mut dyn FnMut(&[u8])) -> Result<Finished> {
        let ClientCommand { mut argv, own_words, stdin, env, login, attachment } = client_command;
        let mut permissions = self.settings.permissions();
        permissions.env.splice(0..0, env);
        // A word that names a file is taken from the checkout, never from the branch, which the agent could edit.
        // The confined agent gets to read just those files of the checkout.
        for (_, word) in
            argv.iter_mut().take(own_words).enumerate().filter(|(at, word)| *at > 0 || word.contains('/'))
        {
            let is_the_systems = word.starts_with("/usr/") || word.starts_with("/bin/");
            let path = self.repo.root.join(&*word).canonicalize().ok();
            if let Some(path) = path.filter(|path| path.is_file() && !is_the_systems) {
                *word = path.to_string_lossy().into_owned();
                permissions.files.push(word.clone());
            }
        }
        if let Some((flag, contents)) = attachment {
            let path = self.place.folders.private.join("attachment");
            files::write_cache(&path, contents.as_bytes())?;
            let path = path.to_string_lossy().into_owned();
            argv.extend([flag.into(), path.clone()]);
            permissions.files.push(path);
        }
        self.given.replace(permissions.clone());

        let mut stderr = Tail::new(8192);
        let command =
            ChildCommand { place: self.place, permissions: &permissions, argv, batches: None, stdin, login };
        let ending = children::run(self.repo, command, |stream, bytes| {
            if stream == Stream::Stdout { stdout(bytes) } else { stderr.push(bytes) }
        })?;
        Ok(Finished { exit_code: ending.code(), stderr: self.redact(stderr.text()) })
    }

    fn is_confined(&self) -> bool {
        !matches!(children::confinement(self.repo), Ok(Enforced::Nothing))
    }

    fn progress(&self, text: &str) {
        let text =
            self.redact(text.replace(&format!("{}/", self.place.folders.working_folder().display()), ""));
        (self.ui.progress)(self.call.step, text.lines().next().unwrap_or_default());
    }

    fn redact(&self, text: String) -> String {
        redact(text, &self.given.borrow())
    }
}
