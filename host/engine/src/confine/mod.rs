//! Runs a program that nobody trusts, with only what a [`Policy`] opens.
//!
//! The OS's tool builds the walls. Inside them runs an init of ours, which takes the job over a socket,
//! starts it, and ends everything when that socket closes: that is, when we die, however we die.

mod bubblewrap;
mod channel;
mod init;
mod login;
mod probe;
mod relay;
mod seatbelt;
mod service;
mod toolchains;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

pub use init::{INIT_COMMAND, run_init};
pub use login::Login;
pub use probe::{Enforced, probe};
use serde::{Deserialize, Serialize};
pub use toolchains::{environment as base_environment, readable as toolchain_paths};

use self::relay::Relay;
use crate::base::{Error, IoContext, Result, files};
use crate::process::{Child, ChildEnding, Stream};
pub use service::{SERVICE_COMMAND, Service};

/// What a child may reach, beside the system's own folders and the programs on the user's PATH.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Its working directory.
    pub tree: PathBuf,
    pub tree_is_writable: bool,
    /// Holds its home folder, its temp folder and its layers over the user's caches.
    pub private: PathBuf,
    /// Each is a path of ours, and where the child sees it. Later ones cover earlier ones.
    pub read_only: Vec<(PathBuf, PathBuf)>,
    #[serde(skip)]
    pub login: Login,
    /// The user's checkout. Nothing in it is opened for being on PATH.
    pub checkout: PathBuf,
    /// Shares the host's network, loopback included. Otherwise it has a loopback of its own.
    pub network: bool,
    /// Ports on the host's loopback that it may connect to.
    pub host_ports: Vec<u16>,
    /// Ports of its own that the host may connect to.
    pub ports: Vec<u16>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ConfinedCommand {
    pub argv: Vec<String>,
    /// On top of the few harmless variables that every child gets.
    pub env: BTreeMap<String, String>,
    pub stdin: String,
    pub timeout: Duration,
}

/// What the init is told.
#[derive(Serialize, Deserialize)]
struct InitRequest {
    job: ConfinedCommand,
    folder: PathBuf,
    /// `None` where Landlock is not to be applied.
    writable: Option<Vec<PathBuf>>,
    host_ports: Vec<u16>,
    ports: Vec<u16>,
}

/// How one platform starts the init.
struct InitLaunch {
    child: Child,
    env: BTreeMap<String, String>,
    writable: Option<Vec<PathBuf>>,
    has_own_loopback: bool,
}

pub fn run(
    enforced: &Enforced,
    policy: &Policy,
    mut job: ConfinedCommand,
    sink: impl FnMut(Stream, &[u8]),
) -> Result<ChildEnding> {
    let temp = policy.private.join("tmp");
    files::remove_tree(&temp)?;
    [&temp, &policy.private.join("home")]
        .into_iter()
        .try_for_each(|folder| files::create_private_dir(folder))?;
    policy.login.set_up_home(&policy.private.join("home"))?;
    let this = std::env::current_exe().or_cannot("find", "stagekeep")?;
    let InitLaunch { child, mut env, writable, has_own_loopback } = match enforced {
        Enforced::Bubblewrap { has_overlays, .. } => bubblewrap::launch(policy, &this, *has_overlays)?,
        Enforced::Seatbelt => seatbelt::launch(policy, &this)?,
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
                child: Child::new(this).args([INIT_COMMAND]),
                env,
                writable: None,
                has_own_loopback: false,
            }
        }
    };
    env.append(&mut job.env);
    job.env = env;

    let relayed = |ports: &[u16]| if has_own_loopback { ports.to_vec() } else { Vec::new() };
    let (host_ports, ports, timeout) = (relayed(&policy.host_ports), relayed(&policy.ports), job.timeout);
    let listen = |&port: &u16| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| Error::failed(format!("cannot open port {port} for the command: {error}")))
    };
    let listeners: Vec<_> = ports.iter().map(listen).collect::<Result<_>>()?;
    let request = InitRequest { job, folder: policy.tree.clone(), writable, host_ports, ports };

    let (ours, theirs) = UnixStream::pair().or_cannot("make", "a socket pair")?;
    let (ending, relays) = std::thread::scope(|scope| {
        let greeting = scope.spawn(|| -> std::io::Result<Vec<Relay>> {
            channel::send(&ours, &request, &listeners)?;
            let (ports, listeners): (Vec<u16>, _) = channel::receive(&ours)?;
            // The ports come from inside, so they count only if we gave them out.
            let allowed =
                listeners.into_iter().zip(ports).filter(|(_, port)| request.host_ports.contains(port));
            allowed.map(|(listener, port)| Relay::start(listener, port)).collect()
        });
        let ending = child.env_clear().stdin_from(theirs.into()).timeout(timeout).stream(sink);
        let _ = ours.shutdown(std::net::Shutdown::Both);
        (ending, greeting.join())
    });
    policy.login.clear(&policy.private.join("home"))?;
    match (ending?, relays) {
        (ending, Ok(Ok(_))) | (ending @ ChildEnding::TimedOut, _) => Ok(ending),
        _ => Err(Error::failed("the sandbox for the command did not start").hint("run `stagekeep doctor`")),
    }
}
