//! A confined command, such as a dev server, that outlives the call that started it. A stagekeep process supervises the
//! command, and ends it when the file `wanted` in the service's folder is removed. So no process id is ever stored.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::base::{CancelToken, Error, IoContext, Result, files, interrupt};
use crate::confine::{self, ConfinedCommand, Enforced, Policy};
use crate::process::{Child, Tail};

/// The hidden subcommand that [`Service::watch_over_stdin`] answers.
pub const SERVICE_COMMAND: &str = "service";
const LOG_BYTES: usize = 16 * 1024;

/// A service, by the folder that holds its state.
pub struct Service(pub PathBuf);

/// The message from the host to the supervising process.
#[derive(Serialize, Deserialize)]
struct ServiceRequest {
    folder: PathBuf,
    enforced: Enforced,
    policy: Policy,
    command: ConfinedCommand,
    /// Values that are replaced in the service's log.
    secrets: Vec<String>,
}

impl Service {
    /// Stops the service if it is running, and starts `command`. `label` is any text, which [`Self::label`] gives back.
    pub fn start(
        &self,
        label: &str,
        enforced: Enforced,
        policy: Policy,
        command: ConfinedCommand,
        secrets: Vec<String>,
    ) -> Result<()> {
        self.stop()?;
        files::write_whole(&self.0.join("wanted"), label.as_bytes())?;
        // The request goes by stdin, since the command's variables may hold secrets.
        let request =
            serde_json::json!(ServiceRequest { folder: self.0.clone(), enforced, policy, command, secrets });
        let stagekeep = std::env::current_exe().or_cannot("find", "stagekeep")?;
        Child::new(stagekeep)
            .args([SERVICE_COMMAND])
            .current_dir(Path::new("/"))
            .stdin(request.to_string())
            .detach()?;
        self.wait_until("start", || self.is_running() || self.exit_code().is_some())
    }

    pub fn stop(&self) -> Result<()> {
        files::remove_tree(&self.0.join("wanted"))?;
        self.wait_until("stop", || !self.is_running())?;
        files::remove_tree(&self.0)
    }

    pub fn label(&self) -> Option<String> {
        std::fs::read_to_string(self.0.join("wanted")).ok()
    }

    pub(crate) fn is_running(&self) -> bool {
        files::is_locked(&self.0.join("lock"))
    }

    pub fn exit_code(&self) -> Option<i32> {
        std::fs::read_to_string(self.0.join("exit")).ok()?.parse().ok()
    }

    /// The last part of the command's output.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.0.join("log")).unwrap_or_default()
    }

    fn wait_until(&self, verb: &str, has_happened: impl Fn() -> bool) -> Result<()> {
        let started = Instant::now();
        while !has_happened() {
            if started.elapsed() > Duration::from_secs(30) {
                return Err(Error::failed(format!("the server of {} did not {verb}", self.0.display())));
            }
            interrupt::sleep(interrupt::POLL)?;
        }
        Ok(())
    }

    /// The supervising process. It runs the command that stdin describes, and keeps the log and the exit code.
    pub fn watch_over_stdin() -> Result<u8> {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).or_cannot("read", "stdin")?;
        let ServiceRequest { folder, enforced, policy, command, secrets } =
            serde_json::from_slice(&bytes).map_err(|error| Error::input(error.to_string()))?;
        let _lock = files::wait_for_lock(&folder.join("lock"))?;
        let wanted = folder.join("wanted");
        let tail = std::sync::Mutex::new(Tail::new(LOG_BYTES));
        let write_log = |last: &mut String| {
            let text = secrets
                .iter()
                .fold(crate::base::lock(&tail).text(), |text, secret| text.replace(secret, "[secret]"));
            if text != *last && wanted.exists() {
                let _ = files::write_cache(&folder.join("log"), text.as_bytes());
                *last = text;
            }
        };
        let stop = CancelToken::new();
        let ending = std::thread::scope(|scope| {
            let server = scope.spawn(|| {
                let _cancellable = stop.enter();
                confine::run(&enforced, &policy, command, |_, bytes| crate::base::lock(&tail).push(bytes))
            });
            let mut last = String::new();
            while !server.is_finished() {
                write_log(&mut last);
                if !wanted.exists() {
                    stop.cancel();
                }
                std::thread::sleep(Duration::from_millis(100));
            }
            server.join().unwrap_or_else(|_| Err(Error::failed("stagekeep crashed; this is a bug")))
        });
        if let Err(error) = &ending {
            crate::base::lock(&tail).push(error.to_string().as_bytes());
        }
        write_log(&mut String::new());
        if wanted.exists() {
            let code = ending.ok().and_then(|ending| ending.code()).unwrap_or(1);
            files::write_cache(&folder.join("exit"), code.to_string().as_bytes())?;
        }
        Ok(0)
    }
}
