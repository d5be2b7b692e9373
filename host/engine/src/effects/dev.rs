//! Deploying a spec's tree with the `dev` command, and probing the server. The host does this itself, because the
//! server has to outlast the run.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Effects;
use super::children::{self, ChildCommand, Place, secret_values};
use super::command_run::Manner;
use super::setup::Preparation;
use super::worktrees::disposable;
use crate::base::{Digest, IoContext, Result, interrupt};
use crate::config::{ChildPermissions, Command};
use crate::confine::Service;
use crate::evidence::CommandText;
use crate::net::Request;
use crate::policy::Name;
use crate::repo::copies::Leftovers;
use crate::repo::{Snapshots, Worktree};
use crate::store::SpecId;
use crate::view::Tree;

/// After this long a server ends by itself, in case everyone has forgotten it.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Deployed {
    /// The project has no `dev` command.
    Nothing,
    /// The server answers at this URL.
    At(String),
    /// `output` is that of the command which failed.
    Down { why: String, output: String },
}

/// The name of the worktree that a spec's server runs in.
pub fn dev_worktree(spec: &SpecId) -> String {
    format!("dev-{spec}")
}

/// Stops the spec's server, and removes its worktree.
pub fn stop_dev(snapshots: &Arc<Snapshots>, spec: &SpecId) -> Result<()> {
    let worktree = Worktree::at(snapshots, &dev_worktree(spec))?;
    service(&worktree).stop()?;
    worktree.remove()
}

/// Builds `tree`, starts its server and waits until that is healthy. A server that already has this tree and these
/// commands is left running. Progress is shown under `step`.
pub fn deploy(effects: &Effects, tree: &Tree, step: &Name) -> Result<Deployed> {
    let config = effects.config();
    let name = dev_worktree(effects.build()?.id());
    let service = service(&Worktree::at(&tree.snapshots, &name)?);
    let [build, dev] = ["build", "dev"].map(|name| config.commands.get_key_value(name));
    let texts = [build, dev].into_iter().flatten().map(|(name, _)| CommandText::of(config, name));
    let wanted = Digest::of_json(&(tree.id()?, texts.collect::<Result<Vec<_>>>()?)).hex();
    let label = service.label().unwrap_or_default();
    let (serving, old_port) =
        label.split_once(' ').map_or(("", None), |(serving, port)| (serving, port.parse::<u16>().ok()));
    if serving == wanted
        && (service.is_running() || service.exit_code() == Some(0))
        && let Some(port) = old_port
    {
        return wait_until_healthy(effects, &service, tree, step, port);
    }
    if build.or(dev).is_none() {
        return Ok(Deployed::Nothing);
    }

    service.stop()?;
    let worktree = disposable(&tree.snapshots, &name, tree.snapshot()?)?;
    // The server outlasts this run, so it can't stand on layers that another may remove.
    let commands = effects.commands();
    for (name, _) in build.into_iter().chain(dev) {
        let preparation = Preparation { runner: commands, tree, step, command: Some(name) };
        let ran = match preparation.in_worktree(&worktree)? {
            ControlFlow::Break(setup) => setup,
            ControlFlow::Continue(_) if name.as_str() == "dev" => continue,
            ControlFlow::Continue(_) => {
                let place = commands.place_in(&worktree, worktree.child_folders(), tree)?;
                commands.run_alone(&place, name, name, Manner::With(&[]))?
            }
        };
        if !ran.passed() {
            return Ok(Deployed::Down { why: ran.how_it_ended(), output: ran.output });
        }
    }
    let Some((_, dev)) = dev else { return Ok(Deployed::Nothing) };

    let mut permissions = dev.permissions();
    let listen =
        |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|listener| listener.local_addr());
    let port = match permissions.ports.first() {
        // The probe would get its answer from whatever else holds the port.
        Some(&port) if listen(port).is_err() => {
            let why = format!(
                "port {port} is in use; with no `ports`, and `$PORT` in `dev`, each feature gets its own"
            );
            return Ok(Deployed::Down { why, output: String::new() });
        }
        Some(&port) => port,
        None => {
            let free =
                listen(old_port.unwrap_or(0)).or_else(|_| listen(0)).or_cannot("find", "a free port")?;
            permissions.ports.push(free.port());
            free.port()
        }
    };
    permissions.env.insert(0, format!("PORT={port}"));
    permissions.timeout = LIFETIME;
    let place = commands.place_in(&worktree, worktree.child_folders(), tree)?;
    let (policy, job, _) = children::prepare(&tree.repo, shell(&place, dev, &permissions))?;
    let confinement = children::confinement(&tree.repo)?;
    service.start(&format!("{wanted} {port}"), confinement, policy, job, secret_values(&permissions))?;
    wait_until_healthy(effects, &service, tree, step, port)
}

fn service(worktree: &Worktree) -> Service {
    Service(worktree.private.join("service"))
}

fn wait_until_healthy(
    effects: &Effects,
    service: &Service,
    tree: &Tree,
    step: &Name,
    port: u16,
) -> Result<Deployed> {
    let url = effects.config().gates.url(port);
    let patience = effects.config().gates.health_wait();
    let started = Instant::now();
    let mut pause = Duration::from_millis(50);
    loop {
        let problem = health_problem(effects, tree, &url, port)?;
        // A `dev` that exits with 0 may have deployed elsewhere, so only a failure ends the wait.
        if let Some(code @ 1..) = service.exit_code() {
            return Ok(Deployed::Down {
                why: format!("`dev` exited with status {code}"),
                output: service.log(),
            });
        }
        let Some(problem) = problem else { return Ok(Deployed::At(url)) };
        if started.elapsed() >= patience {
            let output = service.log();
            service.stop()?;
            let wait = humantime::format_duration(patience);
            let why = format!("it was not healthy within the `health_wait` of {wait}: {problem}");
            return Ok(Deployed::Down { why, output });
        }
        (effects.ui().progress)(
            step,
            &format!("waiting {} s so far: {problem}", started.elapsed().as_secs()),
        );
        interrupt::sleep(pause)?;
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}

/// Probes the server once, by the `health` command or else by a request for `url`. `None` if it is healthy.
fn health_problem(effects: &Effects, tree: &Tree, url: &str, port: u16) -> Result<Option<String>> {
    let Some((name, health)) = effects.config().commands.get_key_value("health") else {
        return match (Request { timeout: PROBE_TIMEOUT, ..Request::new("GET", url) }).send() {
            Ok(response) => {
                Ok((response.status >= 400).then(|| format!("{url} said HTTP {}", response.status)))
            }
            Err(error) => interrupt::check().map(|()| Some(error.message.clone())),
        };
    };
    let mut permissions = health.permissions();
    if !permissions.host_ports.contains(&port) {
        permissions.host_ports.push(port);
    }
    permissions.env.splice(0..0, [format!("PORT={port}"), format!("URL={url}")]);
    permissions.timeout = permissions.timeout.min(effects.config().gates.health_wait().max(PROBE_TIMEOUT));
    let mut loan = match effects.commands().lend_copy(tree, name, Leftovers::Discarded)? {
        ControlFlow::Continue(loan) => loan,
        ControlFlow::Break(setup) => return Ok(Some(setup.how_it_ended())),
    };
    let ending = children::run(&tree.repo, shell(&loan.place, health, &permissions), |_, _| {})?;
    loan.take_back(false)?;
    Ok(match ending.code() {
        Some(0) => None,
        Some(code) => Some(format!("`health` exited with status {code}")),
        None => Some("`health` did not end".into()),
    })
}

fn shell<'a>(place: &'a Place<'a>, command: &Command, permissions: &'a ChildPermissions) -> ChildCommand<'a> {
    let argv = ["/bin/sh", "-c", &command.run].map(String::from).into();
    ChildCommand { batches: None, place, permissions, argv, stdin: String::new(), login: Default::default() }
}
