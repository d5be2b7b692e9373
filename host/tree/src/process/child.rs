//! Runs a child process, with its output, its timeout and interrupts handled in one loop.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};

use crate::base::{Error, Result, interrupt};

/// How long a program that holds locks is given to end by itself, before it gets SIGTERM.
const TIME_TO_FINISH: Duration = Duration::from_millis(500);
/// How long the program then has until SIGKILL.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(5);

/// A program to run in a process group of its own. The whole group is killed when the wait for the program ends. The
/// program never inherits this process's stdin or stdout.
pub struct Child {
    command: Command,
    stdin: Vec<u8>,
    timeout: Option<Duration>,
    is_interruptible: bool,
    holds_locks: bool,
    /// See [`Self::until`].
    stop_flag: Option<Arc<AtomicBool>>,
    /// See [`Self::finished_once_readable`].
    finished: Option<OwnedFd>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// How a child process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChildEnding {
    Exited(ExitStatus),
    TimedOut,
}

pub struct Output {
    pub ending: ChildEnding,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl ChildEnding {
    /// The exit code. `None` if the process was killed, by a signal or at its timeout.
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Exited(status) => status.code(),
            Self::TimedOut => None,
        }
    }
}

impl Child {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        #[expect(clippy::disallowed_methods)]
        let mut command = Command::new(program);
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self {
            command,
            stdin: Vec::new(),
            timeout: None,
            is_interruptible: true,
            holds_locks: false,
            stop_flag: None,
            finished: None,
        }
    }

    /// Finds the program of this name on the user's PATH. Relative folders on PATH are ignored.
    pub fn find(name: &str) -> Option<std::path::PathBuf> {
        let is_program = |path: &std::path::PathBuf| {
            path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
        };
        let folders = std::env::var_os("PATH")?;
        std::env::split_paths(&folders)
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join(name))
            .find(is_program)
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: impl AsRef<OsStr>) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn env_clear(mut self) -> Self {
        self.command.env_clear();
        self
    }

    pub fn current_dir(mut self, folder: &Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    pub fn stdin_from(mut self, source: OwnedFd) -> Self {
        self.command.stdin(source);
        self
    }

    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Ends the program once `flag` is set, as if it had reached its timeout.
    pub fn until(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop_flag: Some(flag), ..self }
    }

    /// Kills the program once `signal` can be read, and keeps what it has printed. For a program that is slow to exit after
    /// its work is done.
    pub fn finished_once_readable(self, signal: OwnedFd) -> Self {
        Self { finished: Some(signal), ..self }
    }

    /// Lets the program finish even after a signal or a cancel. For a short job that must not be left half done.
    pub(crate) fn uninterruptible(self) -> Self {
        Self { is_interruptible: false, ..self }
    }

    /// Sends the program SIGTERM before SIGKILL. For a program that would otherwise leave lock files behind.
    pub(crate) fn holding_locks(self) -> Self {
        Self { holds_locks: true, ..self }
    }

    /// Runs the program to its end, and keeps all that it printed. Nothing bounds that, so use this only for trusted
    /// programs.
    pub fn output(self) -> Result<Output> {
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let ending = self.stream(|stream, bytes| match stream {
            Stream::Stdout => stdout.extend_from_slice(bytes),
            Stream::Stderr => stderr.extend_from_slice(bytes),
        })?;
        Ok(Output { ending, stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() })
    }

    /// Runs the program to its end, and hands its output to `sink` as it comes.
    pub fn stream(mut self, mut sink: impl FnMut(Stream, &[u8])) -> Result<ChildEnding> {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut group = self.spawn()?;
        let program = self.command.get_program().display();
        let lost = |error: io::Error| Error::failed(format!("lost contact with `{program}`: {error}"));
        let mut pipes = Pipes::take(&mut group.0, &self.stdin).map_err(lost)?;
        pipes.finished = self.finished.take();
        let mut pause = Duration::from_micros(25);
        // Waits for the program to exit, not for its pipes to close, since a background job may keep them open.
        loop {
            let state = group.state();
            if state == State::Exited || pipes.has_finished {
                break;
            }
            if let Some(early_end) = self.reason_to_stop(state, deadline) {
                if self.holds_locks {
                    group.ask_to_stop(&mut pipes);
                }
                return early_end;
            }
            if pipes.outputs.is_empty() {
                pause = (pause * 2).min(interrupt::POLL);
            }
            let wait = if pipes.outputs.is_empty() { pause } else { interrupt::POLL };
            pipes.pump(wait, &mut sink).map_err(lost)?;
        }
        group.kill();
        // Reads what is left in the pipes, which hold at most 1 MiB each. The loop is bounded in case a process that
        // left the group goes on writing.
        for _ in 0..64 {
            if !pipes.pump(Duration::ZERO, &mut sink).map_err(lost)? {
                break;
            }
        }
        group.0.wait().map(ChildEnding::Exited).map_err(lost)
    }

    /// What [`Self::stream`] returns if the wait has to end early. `None` to go on waiting.
    fn reason_to_stop(&self, state: State, deadline: Option<Instant>) -> Option<Result<ChildEnding>> {
        if self.is_interruptible
            && let Err(error) = interrupt::check()
        {
            return Some(Err(error));
        }
        if state == State::WantsTerminal {
            let program = self.command.get_program().display();
            let message =
                format!("`{program}` stopped to ask at the terminal, which it can't do under stagekeep");
            return Some(Err(Error::needs_person(message)
                .hint("if a key needs its passphrase, give it to your agent first, as with `ssh-add`")
                .hint("if SSH doesn't know the host yet, run `git fetch` once yourself")));
        }
        let is_stopped = self.stop_flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed));
        let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        (is_stopped || is_late).then_some(Ok(ChildEnding::TimedOut))
    }

    /// Starts the program, writes its stdin, and leaves it running, even after this process ends.
    pub fn detach(mut self) -> Result<()> {
        let started = self.command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let written = started.and_then(|mut child| {
            child.stdin.take().map_or(Ok(()), |mut stdin| io::Write::write_all(&mut stdin, &self.stdin))
        });
        written.map_err(|error| {
            Error::failed(format!("cannot start `{}`: {error}", self.command.get_program().display()))
        })
    }

    /// Keeps the program in this process's group, so that it can ask for a passphrase at the terminal.
    pub fn in_foreground(mut self) -> Self {
        self.command.process_group(rustix::process::getpgrp().as_raw_nonzero().get());
        self
    }

    /// Starts the program, and gives its stdin and stdout for requests and answers.
    pub fn converse(mut self) -> Result<Conversation> {
        self.command.stderr(Stdio::null());
        let mut group = self.spawn()?;
        match (group.0.stdin.take(), group.0.stdout.take()) {
            (Some(requests), Some(answers)) => {
                Ok(Conversation { requests, answers: io::BufReader::new(answers), _group: group })
            }
            _ => unreachable!("`new` pipes both"),
        }
    }

    fn spawn(&mut self) -> Result<Group> {
        self.command.spawn().map(Group).map_err(|error| {
            let program = self.command.get_program().display();
            match error.kind() {
                io::ErrorKind::NotFound => {
                    Error::input(format!("cannot start `{program}`: it was not found"))
                        .hint(format!("install `{program}` and put it on PATH"))
                }
                _ => Error::failed(format!("cannot start `{program}`: {error}")),
            }
        })
    }
}

/// A running program that answers requests. Dropping this kills the program.
pub struct Conversation {
    pub requests: process::ChildStdin,
    pub answers: io::BufReader<process::ChildStdout>,
    _group: Group,
}

/// A child process and its process group. Dropping this kills the group if the child is still running.
struct Group(process::Child);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    /// The system stops a whole background group when one of its members prompts at the terminal.
    WantsTerminal,
    Exited,
}

impl Group {
    /// The state of the group's leader. The leader is not reaped, so that no other process can get its id before the
    /// group is signalled.
    fn state(&self) -> State {
        let options =
            WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        match waitid(WaitId::Pid(Pid::from_child(&self.0)), options) {
            Ok(None) => State::Running,
            Ok(Some(status)) => match status.stopping_signal().map(Signal::from_named_raw) {
                Some(Some(Signal::TTIN | Signal::TTOU)) => State::WantsTerminal,
                Some(_) => State::Running,
                None => State::Exited,
            },
            Err(_) => State::Exited,
        }
    }

    /// Gives the program time to finish, and then sends SIGTERM. Git removes its lock files on SIGTERM, except a lock
    /// file that it is just creating, so letting it finish is safer.
    fn ask_to_stop(&self, pipes: &mut Pipes<'_>) {
        if !self.ends_within(TIME_TO_FINISH, pipes) {
            self.signal(Signal::TERM);
            self.signal(Signal::CONT);
            self.ends_within(TIME_TO_CLEAN_UP, pipes);
        }
    }

    /// Whether the whole group ends within `time`. The leader's children may hold locks too, so this also waits for the
    /// pipes to close.
    fn ends_within(&self, time: Duration, pipes: &mut Pipes<'_>) -> bool {
        let started = Instant::now();
        while self.state() != State::Exited || !pipes.outputs.is_empty() {
            if started.elapsed() >= time || pipes.pump(Duration::from_millis(1), &mut |_, _| {}).is_err() {
                return false;
            }
        }
        true
    }

    fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        let leader = Pid::from_child(&self.0);
        // A child in the foreground leads no group.
        let _ = kill_process_group(leader, signal).or_else(|_| kill_process(leader, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            self.kill();
            let _ = self.0.wait();
        }
    }
}

struct Pipes<'a> {
    input: Option<File>,
    unsent: &'a [u8],
    outputs: Vec<(Stream, File)>,
    buffer: Vec<u8>,
    /// Becomes readable when the program's work is done.
    finished: Option<OwnedFd>,
    has_finished: bool,
}

impl<'a> Pipes<'a> {
    fn take(child: &mut process::Child, unsent: &'a [u8]) -> io::Result<Self> {
        let open = |pipe: OwnedFd| rustix::io::ioctl_fionbio(&pipe, true).map(|()| File::from(pipe));
        let input = match child.stdin.take() {
            Some(pipe) if !unsent.is_empty() => Some(open(pipe.into())?),
            // Dropping the pipe gives the child the end of its input.
            _ => None,
        };
        let mut outputs = Vec::new();
        let stdout = child.stdout.take().map(|pipe| (Stream::Stdout, pipe.into()));
        let stderr = child.stderr.take().map(|pipe| (Stream::Stderr, pipe.into()));
        for (stream, pipe) in stdout.into_iter().chain(stderr) {
            outputs.push((stream, open(pipe)?));
        }
        Ok(Self { input, unsent, outputs, buffer: vec![0; 64 * 1024], finished: None, has_finished: false })
    }

    /// Waits up to `wait` for a pipe to be ready, writes input and reads output, and says whether any output came.
    fn pump(&mut self, wait: Duration, sink: &mut impl FnMut(Stream, &[u8])) -> io::Result<bool> {
        let readers = self.outputs.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN));
        let mut fds: Vec<_> =
            readers.chain(self.input.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT))).collect();
        fds.extend(self.finished.iter().map(|signal| PollFd::new(signal, PollFlags::IN)));
        match poll(&mut fds, Timespec::try_from(wait).ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        self.has_finished = self.finished.is_some() && fds.last().is_some_and(|fd| !fd.revents().is_empty());
        let must_wait = |error: &io::Error| {
            matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
        };
        if let Some(input) = &mut self.input {
            match input.write(self.unsent) {
                Ok(sent) => self.unsent = &self.unsent[sent..],
                Err(error) if must_wait(&error) => {}
                // The child doesn't want the rest.
                Err(_) => self.unsent = &[],
            }
            if self.unsent.is_empty() {
                self.input = None;
            }
        }
        let mut has_output = false;
        self.outputs.retain_mut(|(stream, pipe)| match pipe.read(&mut self.buffer) {
            Ok(0) => false,
            Ok(length) => {
                sink(*stream, &self.buffer[..length]);
                has_output = true;
                true
            }
            Err(error) => must_wait(&error),
        });
        Ok(has_output)
    }
}
