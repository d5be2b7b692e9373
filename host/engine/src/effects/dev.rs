//! Deploying a spec's tree to dev, and probing it. The server has to outlast the run, which no stage can.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Effects;
use super::children::{Launch, secret_values};
use crate::base::{IoContext, Result, interrupt};
use crate::config::Command;
use crate::confine::Service;
use crate::evidence::CommandText;
use crate::net::Request;
use crate::policy::Name;
use crate::repo::{Snapshots, Worktree};
use crate::store::SpecId;
use crate::view::Tree;

/// A server that everyone forgot ends by itself.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Why it is not up, with the output that says more.
pub type Down = (String, String);

pub fn dev_worktree(spec: &SpecId) -> String {
    format!("dev-{spec}")
}

fn service(worktree: &Worktree) -> Service {
    Service(worktree.private.join("service"))
}

pub fn stop_dev(snapshots: &Arc<Snapshots>, spec: &SpecId) -> Result<()> {
    let worktree = Worktree::at(snapshots, &dev_worktree(spec))?;
    service(&worktree).stop().and_then(|()| worktree.remove())
}

impl Effects {
    /// Gives the app's URL, or `None` if the project has no `dev`. What already serves this tree is left running.
    pub fn deploy(&self, tree: &Tree, step: &Name) -> Result<std::result::Result<Option<String>, Down>> {
        let name = dev_worktree(&self.spec_context()?.spec);
        let service = service(&Worktree::at(&self.snapshots, &name)?);
        let [build, dev] = ["build", "dev"].map(|name| self.config.commands.get_key_value(name));
        let texts = [build, dev].into_iter().flatten().map(|(name, _)| CommandText::of(&self.config, name));
        let wanted = crate::base::Digest::of_json(&(tree.id()?, texts.collect::<Result<Vec<_>>>()?)).hex();
        let label = service.label().unwrap_or_default();
        let (serving, old_port) =
            label.split_once(' ').map_or(("", None), |(serving, port)| (serving, port.parse::<u16>().ok()));
        let is_up = serving == wanted && (service.is_running() || service.exit_code() == Some(0));
        if let Some(port) = old_port.filter(|_| is_up) {
            return self.probe(&service, tree, step, port);
        }
        if build.or(dev).is_none() {
            return Ok(Ok(None));
        }

        service.stop()?;
        let worktree = self.disposable(&name, tree.snapshot()?)?;
        let prepared = match build {
            Some((build, _)) => {
                Some(self.run_command(&worktree, tree, build, super::commands::Manner::With(&[]))?)
            }
            None => self.set_up(&worktree, tree, step)?,
        };
        if let Some(failed) = prepared.filter(|ran| !ran.passed()) {
            return Ok(Err((failed.how_it_ended(), failed.output)));
        }
        let Some((_, dev)) = dev else { return Ok(Ok(None)) };

        let mut permissions = dev.permissions();
        let listen =
            |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|listener| listener.local_addr());
        let port = match permissions.ports.first() {
            // Or the probe would get its answer from whatever holds the port.
            Some(&port) if listen(port).is_err() => {
                let why = format!(
                    "port {port} is in use; with no `ports`, and `$PORT` in `dev`, each feature gets its own"
                );
                return Ok(Err((why, String::new())));
            }
            Some(&port) => port,
            None => {
                listen(old_port.unwrap_or(0)).or_else(|_| listen(0)).or_cannot("find", "a free port")?.port()
            }
        };
        permissions.ports.extend(permissions.ports.is_empty().then_some(port));
        permissions.env.insert(0, format!("PORT={port}"));
        permissions.timeout = LIFETIME;
        let (policy, job, _) = self.prepare(shell(&worktree, tree, dev, &permissions))?;
        service.start(
            &format!("{wanted} {port}"),
            self.confinement()?,
            policy,
            job,
            secret_values(&permissions),
        )?;
        self.probe(&service, tree, step, port)
    }

    fn probe(
        &self,
        service: &Service,
        tree: &Tree,
        step: &Name,
        port: u16,
    ) -> Result<std::result::Result<Option<String>, Down>> {
        let (url, patience, started) =
            (self.config.gates.url(port), self.config.gates.health_wait(), Instant::now());
        let mut pause = Duration::from_millis(50);
        loop {
            let why = self.unhealthy(tree, &url, port)?;
            // One that ends well may have deployed elsewhere.
            match (service.exit_code(), why) {
                (Some(code @ 1..), _) => {
                    return Ok(Err((format!("`dev` exited with status {code}"), service.log())));
                }
                (_, None) => return Ok(Ok(Some(url))),
                (_, Some(why)) if started.elapsed() >= patience => {
                    let (wait, log) = (humantime::format_duration(patience), service.log());
                    return service.stop().map(|()| {
                        Err((format!("it was not healthy within the `health_wait` of {wait}: {why}"), log))
                    });
                }
                (_, Some(why)) => (self.ui.progress)(
                    step,
                    &format!("waiting {} s so far: {why}", started.elapsed().as_secs()),
                ),
            }
            interrupt::sleep(pause)?;
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    /// By the `health` command or, with none, by a request for the URL.
    fn unhealthy(&self, tree: &Tree, url: &str, port: u16) -> Result<Option<String>> {
        let Some(health) = self.config.commands.get("health") else {
            return match (Request { timeout: PROBE_TIMEOUT, ..Request::new("GET", url) }).send() {
                Ok(response) => {
                    Ok((response.status >= 400).then(|| format!("{url} said HTTP {}", response.status)))
                }
                Err(error) => interrupt::check().map(|()| Some(error.message.clone())),
            };
        };
        let mut permissions = health.permissions();
        permissions.host_ports.extend((!permissions.host_ports.contains(&port)).then_some(port));
        permissions.env.splice(0..0, [format!("PORT={port}"), format!("URL={url}")]);
        permissions.timeout = permissions.timeout.min(self.config.gates.health_wait().max(PROBE_TIMEOUT));
        let bench = self.disposable(&self.bench, tree.snapshot()?)?;
        let ending = self.launch(shell(&bench, tree, health, &permissions), |_, _| {})?;
        Ok(match ending.code() {
            Some(0) => None,
            code => {
                Some(code.map_or("`health` did not end".into(), |code| {
                    format!("`health` exited with status {code}")
                }))
            }
        })
    }
}

fn shell<'a>(
    worktree: &'a Worktree,
    tree: &'a Tree,
    command: &Command,
    permissions: &'a crate::config::ChildPermissions,
) -> Launch<'a> {
    let argv = ["/bin/sh", "-c", &command.run].map(String::from).into();
    Launch { worktree, tree: Some(tree), permissions, argv, stdin: String::new(), login: Default::default() }
}
