//! Runs an untrusted command or agent, with access to only what a [`Policy`] opens.
//!
//! Bubblewrap or `sandbox-exec` sets up the sandbox, and starts stagekeep in it as the *init*. The init receives the
//! command over a socket and starts it. When that socket closes, the init kills everything in the sandbox, so nothing
//! outlives the host, however the host ends.

mod batches;
mod bubblewrap;
mod calls;
mod channel;
mod init;
mod login;
mod probe;
mod relay;
mod seatbelt;
mod service;
mod toolchains;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

pub use batches::Batches;
pub use init::{INIT_COMMAND, run_init};
pub(crate) use login::Login;
pub use probe::{Enforced, probe, probe_afresh};
use serde::{Deserialize, Serialize};
pub(crate) use toolchains::{
    PNPM_STORE, environment as base_environment, readable as toolchain_paths, users_caches,
};

use self::relay::Relay;
use crate::base::{Error, IoContext, Result, files};
use crate::process::{Child, ChildEnding, Stream, trash};
use crate::repo::copies::Overlay;
pub use service::{SERVICE_COMMAND, Service};

/// What a child may reach, beside the system's own folders and the programs on the user's PATH.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    /// The folder with the tree's files. It is the child's working directory, unless there is an `overlay`.
    pub tree: PathBuf,
    /// The layers that the child's tree and home folder are made of. Only for [`Enforced::Bubblewrap`] with overlays.
    pub overlay: Option<Overlay>,
    pub tree_is_writable: bool,
    /// The folder that holds the child's home folder, its temp folder, and its overlays on the user's caches.
    pub private: PathBuf,
    /// Pairs of a path on the host and the path at which the child sees it. A later pair covers an earlier one.
    pub read_only: Vec<(PathBuf, PathBuf)>,
    /// Further folders that the child may write to.
    pub writable: Vec<PathBuf>,
    #[serde(skip)]
    pub login: Login,
    /// The user's checkout. A folder in it stays closed even if it is on PATH.
    pub checkout: PathBuf,
    /// Whether the child shares the host's network, loopback included. Otherwise it has only a loopback of its own.
    pub network: bool,
    /// Ports on the host's loopback that the child may connect to.
    pub host_ports: Vec<u16>,
    /// Ports on the child's loopback that the host may connect to.
    pub ports: Vec<u16>,
}

impl Policy {
    /// The path at which the child sees `path`.
    fn as_seen(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.tree) {
            Ok(inside) if self.overlay.is_some() => {
                Overlay::mount_point(&self.tree).components().chain(inside.components()).collect()
            }
            _ => path.to_owned(),
        }
    }

    fn layers(&self) -> &[PathBuf] {
        self.overlay.as_ref().map_or(&[], |overlay| &overlay.layers)
    }
}

/// What to run in the sandbox.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ConfinedCommand {
    pub argv: Vec<String>,
    /// Files to add to `argv`, which then runs once for each batch of them.
    #[serde(default)]
    pub batches: Option<Batches>,
    /// Variables to set, beside the few harmless ones that every child gets.
    pub env: BTreeMap<String, String>,
    pub stdin: String,
    pub timeout: Duration,
}

/// The message from the host to the init.
#[derive(Serialize, Deserialize)]
struct InitRequest {
    command: ConfinedCommand,
    folder: PathBuf,
    /// The paths that Landlock leaves writable. With `None`, Landlock is not applied.
    writable: Option<Vec<PathBuf>>,
    host_ports: Vec<u16>,
    ports: Vec<u16>,
    /// Whether the init sends the exit status once all else has ended, so that the host need not wait for its exit.
    reports_its_end: bool,
}

/// How one platform starts the init.
struct InitLaunch {
    child: Child,
    env: BTreeMap<String, String>,
    writable: Option<Vec<PathBuf>>,
    has_own_loopback: bool,
}

/// Runs `command` to its end, and hands its output to `sink` as it comes.
pub fn run(
    enforced: &Enforced,
    policy: &Policy,
    mut command: ConfinedCommand,
    sink: impl FnMut(Stream, &[u8]),
) -> Result<ChildEnding> {
    let temp = policy.private.join("tmp");
    trash::discard(&temp)?;
    files::create_private_dir(&temp)?;
    login::remove_links(&policy.private, Path::new("home"))?;
    files::create_private_dir(&policy.private.join("home"))?;
    for layer in policy.layers() {
        policy.login.clear(&layer.join("home"))?;
    }
    policy.login.set_up_home(&policy.private.join("home"))?;
    let stagekeep = std::env::current_exe().or_cannot("find", "stagekeep")?;
    let InitLaunch { child, mut env, writable, has_own_loopback } = match enforced {
        Enforced::Bubblewrap { has_overlays, .. } => bubblewrap::launch(policy, &stagekeep, *has_overlays)?,
        Enforced::Seatbelt => seatbelt::launch(policy, &stagekeep)?,
        Enforced::Nothing => {
            let mut env = toolchains::environment(&policy.checkout);
            env.extend(
                policy
                    .login
                    .variables
                    .iter()
                    .filter_map(|&name| Some((name.into(), std::env::var(name).ok()?))),
            );
            InitLaunch {
                child: Child::new(stagekeep).args([INIT_COMMAND]),
                env,
                writable: None,
                has_own_loopback: false,
            }
        }
    };
    env.append(&mut command.env);
    command.env = env;

    let relayed = |ports: &[u16]| if has_own_loopback { ports.to_vec() } else { Vec::new() };
    let host_ports = relayed(&policy.host_ports);
    let ports = relayed(&policy.ports);
    let timeout = command.timeout;
    let listen = |&port: &u16| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| Error::failed(format!("cannot open port {port} for the command: {error}")))
    };
    let listeners: Vec<_> = ports.iter().map(listen).collect::<Result<_>>()?;
    let reports_its_end = matches!(enforced, Enforced::Bubblewrap { .. }) && bubblewrap::may_unmount_later();
    let request = InitRequest {
        command,
        folder: policy.as_seen(&policy.tree),
        writable,
        host_ports,
        ports,
        reports_its_end,
    };

    let (ours, theirs) = UnixStream::pair().or_cannot("make", "a socket pair")?;
    let (finished, mut finish) = std::io::pipe().or_cannot("make", "a pipe")?;
    let (ending, reported) = std::thread::scope(|scope| {
        let conversation = scope.spawn(|| -> std::io::Result<Option<u8>> {
            channel::send(&ours, &request, &listeners)?;
            let (ports, listeners): (Vec<u16>, _) = channel::receive(&ours)?;
            // The port numbers come from inside the sandbox, so only those that the policy lists are relayed.
            let allowed =
                listeners.into_iter().zip(ports).filter(|(_, port)| request.host_ports.contains(port));
            let relays = allowed.map(|(listener, port)| Relay::start(listener, port));
            let _relays: Vec<_> = relays.collect::<std::io::Result<_>>()?;
            let mut status = [0];
            if (&ours).read_exact(&mut status).is_err() {
                return Ok(None);
            }
            // This fails if the sandbox has exited already.
            let _ = finish.write_all(b"!");
            Ok(Some(status[0]))
        });
        let child = child.env_clear().stdin_from(theirs.into()).finished_once_readable(finished.into());
        let ending = child.timeout(timeout).stream(sink);
        let _ = ours.shutdown(std::net::Shutdown::Both);
        (ending, conversation.join())
    });
    policy.login.clear(&policy.private.join("home"))?;
    match (ending?, reported) {
        // The init may still report a status, since the command loses its output at the timeout.
        (ChildEnding::TimedOut, _) => Ok(ChildEnding::TimedOut),
        (_, Ok(Ok(Some(status)))) => Ok(ChildEnding::Exited(ExitStatus::from_raw(i32::from(status) << 8))),
        (ending, Ok(Ok(None))) => Ok(ending),
        _ => Err(Error::failed("the sandbox for the command did not start").hint("run `stagekeep doctor`")),
    }
}
