//! The contract's `repo` interface.

use super::Answer;
use super::bindings::stagekeep::stage::repo::{Change, ChangeKind, Commit, FileInfo, Hit, Host, Tag};
use super::bindings::stagekeep::stage::types::Error;
use crate::guest::Guest;
use stagekeep_tree::base::text::clip;
use stagekeep_tree::policy::Right;
use stagekeep_tree::repo::{RepoPath, history};
use stagekeep_tree::view::{self, View, ViewError};

impl Guest {
    /// Makes `call` on the view, and words its error for the guest. `subject` is the path or glob that the guest gave.
    fn answer<T>(&self, subject: &str, call: impl FnOnce(&mut View) -> view::Result<T>) -> Answer<T> {
        let error = match call(&mut self.view()) {
            Ok(value) => return Ok(Ok(value)),
            Err(error) => error,
        };
        let subject = clip(subject, 300);
        let invalid = |why: &str| Error::Invalid(format!("`{subject}`: {why}"));
        Ok(Err(match error {
            ViewError::Denied => Error::Denied(format!("`{subject}` is outside this stage's grant")),
            ViewError::NotFound => Error::NotFound(format!("`{subject}` does not exist")),
            ViewError::Exists => invalid("something is there already"),
            ViewError::IsFolder => invalid("a folder is there"),
            ViewError::NotFolder => invalid("a file is where a folder is needed"),
            ViewError::NotEmpty => invalid("the folder is not empty"),
            ViewError::IsLink => invalid("symlinks are not followed"),
            ViewError::Invalid(why) => invalid(&why),
            ViewError::Failed(error) => Error::Failed(error.to_string()),
            ViewError::Breach(breach) => return Err(breach.into()),
        }))
    }

    /// The same for a call on one path, which is parsed from `text`. A path that leaves the tree is denied `right`.
    fn at_path<T>(
        &self,
        right: Right,
        text: &str,
        call: impl FnOnce(&mut View, &RepoPath) -> view::Result<T>,
    ) -> Answer<T> {
        self.answer(text, |view| {
            let path = view.admit(right, text, RepoPath::parse(text))?;
            call(view, &path)
        })
    }
}

impl Host for Guest {
    fn list_files(&mut self, glob: String) -> Answer<Vec<String>> {
        self.answer(&glob, |view| {
            Ok(view.files_matching(&glob)?.into_iter().map(|(path, _)| path.into()).collect())
        })
    }

    fn stat(&mut self, path: String) -> Answer<FileInfo> {
        self.at_path(Right::Read, &path, |view, path| {
            let file = view.find_file(path)?;
            let info = view.info(file);
            Ok(FileInfo { size: info.size, executable: info.executable })
        })
    }

    fn attribute(&mut self, path: String, name: String) -> Answer<Option<String>> {
        self.at_path(Right::Read, &path, |view, path| view.attribute(path, &name))
    }

    fn base_size(&mut self, path: String) -> Answer<Option<u64>> {
        self.at_path(Right::Read, &path, View::base_size)
    }

    fn read(&mut self, path: String) -> Answer<Vec<u8>> {
        self.read_at(path, 0, u32::MAX)
    }

    fn read_at(&mut self, path: String, offset: u64, length: u32) -> Answer<Vec<u8>> {
        self.at_path(Right::Read, &path, |view, path| {
            let file = view.find_file(path)?;
            view.read_at(file, offset, length.into())
        })
    }

    fn search(&mut self, pattern: String, glob: String, limit: u32) -> Answer<Vec<Hit>> {
        let hit = |view::Hit { path, line, text }| Hit { path: path.into(), line, text };
        self.answer(&pattern, |view| {
            Ok(view.search(&pattern, &glob, limit as usize)?.into_iter().map(hit).collect())
        })
    }

    fn changes(&mut self) -> Answer<Vec<Change>> {
        let change = |(path, kind): (RepoPath, view::ChangeKind)| Change {
            path: path.into(),
            kind: match kind {
                view::ChangeKind::Added => ChangeKind::Added,
                view::ChangeKind::Modified => ChangeKind::Modified,
                view::ChangeKind::Removed => ChangeKind::Removed,
            },
        };
        self.answer("changes", |view| Ok(view.changes_since_base()?.into_iter().map(change).collect()))
    }

    fn diff(&mut self, glob: String) -> Answer<String> {
        self.answer(&glob, |view| view.diff_since_base(&glob))
    }

    fn history(&mut self, glob: String, depth: u32) -> Answer<Vec<Commit>> {
        let commit = |history::Commit { id, author, time, message, files }| Commit {
            id,
            author,
            time,
            message,
            files: files.into_iter().map(String::from).collect(),
        };
        self.answer(&glob, |view| Ok(view.history(&glob, depth)?.into_iter().map(commit).collect()))
    }

    fn tags(&mut self) -> Answer<Vec<Tag>> {
        let tags = match self.answer("tags", View::tags)? {
            Ok(tags) if self.effects.capabilities.is_some() => {
                self.effect("repo.tags", &[], |host, view| host.tags(view, tags))?
            }
            other => other,
        };
        Ok(tags
            .map(|tags| tags.into_iter().map(|history::Tag { name, commit }| Tag { name, commit }).collect()))
    }

    fn may_write(&mut self, path: String) -> wasmtime::Result<bool> {
        Ok(RepoPath::parse(&path).is_ok_and(|path| self.view().check(Right::Write, &path).is_ok()))
    }

    fn write(&mut self, path: String, contents: Vec<u8>) -> Answer<()> {
        self.at_path(Right::Write, &path, |view, path| view.write(path, &contents))
    }

    fn rename(&mut self, from: String, to: String) -> Answer<()> {
        self.at_path(Right::Write, &from, |view, from| {
            let to = view.admit(Right::Write, &to, RepoPath::parse(&to))?;
            view.rename(from, &to, true)
        })
    }

    fn remove(&mut self, path: String) -> Answer<()> {
        self.at_path(Right::Write, &path, View::remove_file)
    }

    fn set_executable(&mut self, path: String, executable: bool) -> Answer<()> {
        self.at_path(Right::Executable, &path, |view, path| view.set_executable(path, executable))
    }
}
