//! The first process inside the walls. Under bubblewrap it is process 1, so when it exits the kernel
//! kills all that the job started.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};

use super::{InitRequest, Relay, channel};
use crate::base::{IoContext, Result};

/// The hidden subcommand that [`run_init`] answers.
pub const INIT_COMMAND: &str = "confined-init";

/// Gives the job's exit status, as a shell would.
pub fn run_init() -> Result<u8> {
    supervise().or_cannot("start", "the confined command")
}

fn supervise() -> io::Result<u8> {
    let host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (request, listeners): (InitRequest, _) = channel::receive(&host)?;
    harden(request.writable.as_deref())?;

    let (mut ports, mut inside) = (Vec::new(), Vec::new());
    for &port in &request.host_ports {
        inside.push(TcpListener::bind((IpAddr::from(Ipv4Addr::LOCALHOST), port))?);
        inside.extend(TcpListener::bind((IpAddr::from(Ipv6Addr::LOCALHOST), port)));
        ports.resize(inside.len(), port);
    }
    channel::send(&host, &ports, &inside)?;
    drop(inside);
    let relays =
        listeners.into_iter().zip(request.ports).map(|(listener, port)| Relay::start(listener, port));
    let _relays: Vec<_> = relays.collect::<io::Result<_>>()?;

    let (program, args) = request.job.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    #[expect(clippy::disallowed_methods)]
    let mut command = Command::new(program);
    command.args(args).env_clear().envs(&request.job.env).current_dir(&request.folder).process_group(0);
    let mut job = match command.stdin(Stdio::piped()).spawn() {
        Ok(job) => job,
        Err(error) => {
            eprintln!("cannot start `{program}`: {error}");
            return Ok(127);
        }
    };
    let (group, stdin) = (Pid::from_child(&job), job.stdin.take());
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(request.job.stdin.as_bytes())));
    thread::spawn(move || {
        let _ = (&host).read(&mut [0]);
        let _ = kill_process_group(group, Signal::KILL);
        std::process::exit(137);
    });

    // Orphans come to us too, and have to be reaped.
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == group => {
                let _ = kill_process_group(group, Signal::KILL);
                return Ok(status
                    .exit_status()
                    .or(status.terminating_signal().map(|signal| 128 + signal))
                    .unwrap_or(1) as u8);
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Landlock is a second wall behind the mounts, as far as this kernel has it. It also closes Unix
/// sockets, which a read-only mount leaves open.
#[cfg(target_os = "linux")]
fn harden(writable: Option<&[std::path::PathBuf]>) -> io::Result<()> {
    use landlock::{
        ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
    };

    // Or the job could trace us, and outlive the host.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let Some(writable) = writable else { return Ok(()) };
    let abi = ABI::V9;
    let restrict = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(abi))?
            .scope(Scope::from_all(abi))?
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(writable, AccessFs::from_all(abi)))?
            .restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}

#[cfg(not(target_os = "linux"))]
fn harden(_: Option<&[std::path::PathBuf]>) -> io::Result<()> {
    Ok(())
}
