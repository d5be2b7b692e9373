//! How the init runs a command: once, or once for each batch of its files.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};

use super::{Batches, ConfinedCommand};
use crate::base::lock;

/// How long a call may print nothing before the init looks whether it has ended.
const QUIET: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// The calls that have been started. Each leads a process group of its own.
#[derive(Default)]
struct Calls {
    running: Arc<Mutex<HashSet<Pid>>>,
    /// The exit statuses, as a shell would give them.
    ended: HashMap<Pid, u8>,
}

/// Runs every call of `command`, and gives the highest exit status. Kills them all as soon as `host` closes.
pub(super) fn run(command: &ConfinedCommand, folder: &Path, host: UnixStream) -> io::Result<u8> {
    let mut calls = Calls::default();
    let running = calls.running.clone();
    thread::spawn(move || {
        let _ = (&host).read(&mut [0]);
        // The lock is held to the end, so that no further call starts.
        let running = lock(&running);
        for &group in running.iter() {
            let _ = kill_process_group(group, Signal::KILL);
        }
        std::process::exit(137);
    });

    let at_once = command.batches.as_ref().map_or(1, Batches::at_once);
    let words = command.argv.iter().chain(command.env.iter().flat_map(|(name, value)| [name, value]));
    let taken = words.map(|word| word.len() + size_of::<usize>()).sum();
    let batches = command.batches.as_ref().map_or(vec![Vec::new()], |batches| batches.split(at_once, taken));
    let is_split = batches.len() > 1;
    let mut waiting = batches.into_iter();
    let mut started = VecDeque::new();
    let mut worst = 0;
    loop {
        for files in waiting.by_ref().take(at_once - started.len()) {
            match calls.start(command, folder, files, is_split) {
                Ok(call) => started.push_back(call),
                Err(error) => {
                    eprintln!("cannot start `{}`: {error}", command.argv.first().map_or("", String::as_str));
                    worst = worst.max(127);
                }
            }
        }
        match started.pop_front() {
            Some((call, output)) => {
                if let Some(output) = output {
                    calls.pass_on(call, output)?;
                }
                worst = worst.max(calls.wait_for(call)?);
            }
            None if waiting.len() == 0 => return Ok(worst),
            None => {}
        }
    }
}

impl Calls {
    /// With `is_piped`, the call's stdout waits in a pipe until it is passed on.
    fn start(
        &self,
        command: &ConfinedCommand,
        folder: &Path,
        files: Vec<OsString>,
        is_piped: bool,
    ) -> io::Result<(Pid, Option<ChildStdout>)> {
        let (program, args) = command.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        #[expect(clippy::disallowed_methods)]
        let mut call = Command::new(program);
        call.args(args).args(files).env_clear().envs(&command.env).current_dir(folder).process_group(0);
        call.stdin(Stdio::piped()).stdout(if is_piped { Stdio::piped() } else { Stdio::inherit() });
        let mut running = lock(&self.running);
        let mut child = call.spawn()?;
        let pid = Pid::from_child(&child);
        running.insert(pid);
        if let Some(mut stdin) = child.stdin.take()
            && !command.stdin.is_empty()
        {
            let text = command.stdin.clone();
            thread::spawn(move || stdin.write_all(text.as_bytes()));
        }
        Ok((pid, child.stdout.take()))
    }

    /// Copies all that `call` prints to stdout, and ends its last line. A daemon that it has left behind may hold the
    /// pipe open, so the end of the pipe is not waited for.
    fn pass_on(&mut self, call: Pid, mut output: ChildStdout) -> io::Result<()> {
        #[expect(clippy::disallowed_methods)]
        let mut stdout = io::stdout().lock();
        let mut buffer = vec![0; 64 * 1024];
        let mut last = b'\n';
        loop {
            self.reap(WaitOptions::NOHANG)?;
            let had_ended = self.ended.contains_key(&call);
            match poll(&mut [PollFd::new(&output, PollFlags::IN)], Some(&QUIET)) {
                Ok(0) if had_ended => break,
                Ok(0) | Err(Errno::INTR) => continue,
                ready => ready?,
            };
            let length = output.read(&mut buffer)?;
            let Some(&byte) = buffer[..length].last() else { break };
            last = byte;
            stdout.write_all(&buffer[..length])?;
        }
        if last == b'\n' { Ok(()) } else { stdout.write_all(b"\n") }
    }

    fn wait_for(&mut self, call: Pid) -> io::Result<u8> {
        loop {
            if let Some(status) = self.ended.remove(&call) {
                return Ok(status);
            }
            self.reap(WaitOptions::empty())?;
        }
    }

    /// Waits for any one child, since process 1 also inherits every orphan. If that is a call, its group ends with it.
    fn reap(&mut self, options: WaitOptions) -> io::Result<()> {
        match wait(options) {
            Ok(Some((pid, status))) if lock(&self.running).remove(&pid) => {
                let _ = kill_process_group(pid, Signal::KILL);
                let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                self.ended.insert(pid, code.unwrap_or(1) as u8);
                Ok(())
            }
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(Errno::CHILD) if options.contains(WaitOptions::NOHANG) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}
