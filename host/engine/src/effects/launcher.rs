//! Starts an agent's program in its worktree.

use std::cell::RefCell;

use super::children::{Launch, redact};
use super::{AgentCall, Effects};
use crate::agent::{Finished, Invocation, Launcher};
use crate::base::{Result, files};
use crate::config::{Agent, ChildPermissions};
use crate::confine::Enforced;
use crate::process::{Stream, Tail};
use crate::repo::Worktree;

pub(super) struct AgentLauncher<'a> {
    pub effects: &'a Effects,
    pub call: &'a AgentCall<'a>,
    pub settings: &'a Agent,
    pub worktree: &'a Worktree,
    /// What the last program was given.
    pub given: RefCell<ChildPermissions>,
}

impl Launcher for AgentLauncher<'_> {
    fn start(&self, invocation: Invocation, stdout: &mut dyn FnMut(&[u8])) -> Result<Finished> {
        let Invocation { mut argv, own_words, stdin, env, login, attachment } = invocation;
        let mut permissions = self.settings.permissions();
        permissions.env.splice(0..0, env);
        // The program is the checkout's, never the branch's, and the agent sees just the files that make it up.
        for (_, word) in
            argv.iter_mut().take(own_words).enumerate().filter(|(at, word)| *at > 0 || word.contains('/'))
        {
            let is_the_systems = word.starts_with("/usr/") || word.starts_with("/bin/");
            let path = self.effects.repo().root.join(&*word).canonicalize().ok();
            if let Some(path) = path.filter(|path| path.is_file() && !is_the_systems) {
                *word = path.to_string_lossy().into_owned();
                permissions.files.push(word.clone());
            }
        }
        if let Some((flag, contents)) = attachment {
            let path = self.worktree.private.join("attachment");
            files::write_cache(&path, contents.as_bytes())?;
            let path = path.to_string_lossy().into_owned();
            argv.extend([flag.into(), path.clone()]);
            permissions.files.push(path);
        }
        self.given.replace(permissions.clone());

        let mut stderr = Tail::new(8192);
        let tree = self.call.request.edits.then_some(self.call.tree);
        let launch = Launch { worktree: self.worktree, tree, permissions: &permissions, argv, stdin, login };
        let ending = self.effects.launch(launch, |stream, bytes| {
            if stream == Stream::Stdout { stdout(bytes) } else { stderr.push(bytes) }
        })?;
        Ok(Finished { exit_code: ending.code(), stderr: self.redact(stderr.text()) })
    }

    fn is_confined(&self) -> bool {
        !matches!(self.effects.confinement(), Ok(Enforced::Nothing))
    }

    fn progress(&self, text: &str) {
        let text = self.redact(text.replace(&format!("{}/", self.worktree.root.display()), ""));
        (self.effects.ui.progress)(self.call.step, text.lines().next().unwrap_or_default());
    }

    fn redact(&self, text: String) -> String {
        redact(text, &self.given.borrow())
    }
}
