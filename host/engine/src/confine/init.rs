//! The first process in a child's sandbox. Under bubblewrap it is process 1, so when it exits, the kernel kills
//! everything that the command started.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process_group, wait};

use super::{InitRequest, Relay, calls, channel};
use crate::base::{IoContext, Result};

/// The hidden subcommand that [`run_init`] answers.
pub const INIT_COMMAND: &str = "confined-init";

/// Runs the command that the host sends on stdin, and gives its exit status as a shell would.
pub fn run_init() -> Result<u8> {
    supervise().or_cannot("start", "the confined command")
}

fn supervise() -> io::Result<u8> {
    let host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (request, listeners): (InitRequest, _) = channel::receive(&host)?;
    harden(request.writable.as_deref())?;

    let mut ports = Vec::new();
    let mut inside = Vec::new();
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

    let status = calls::run(&request.command, &request.folder, host.try_clone()?)?;
    if request.reports_its_end && getpid().is_init() {
        // For process 1, this signals every other process in the sandbox.
        let _ = kill_process_group(Pid::INIT, Signal::KILL);
        while !matches!(wait(WaitOptions::empty()), Err(rustix::io::Errno::CHILD)) {}
        (&host).write_all(&[status])?;
    }
    Ok(status)
}

/// Applies Landlock, as far as this kernel supports it, in case the mounts leave something open. Landlock also closes
/// Unix sockets, which a read-only mount does not.
#[cfg(target_os = "linux")]
fn harden(writable: Option<&[std::path::PathBuf]>) -> io::Result<()> {
    use landlock::{
        ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
    };

    // Otherwise the command could trace the init, and keep it from ending when the host does.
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
