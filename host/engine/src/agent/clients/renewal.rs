//! Lets one agent renew a login before others start with it.
//!
//! A refresh token works once, and a program that presents a spent one may sign the user out. The program's own
//! lock against that is in its home folder, and each confined agent has a home of its own.

use std::fs::File;
use std::time::{Duration, Instant};

use crate::agent::Launcher;
use crate::base::{Result, files, interrupt, user_dirs};

/// How long to wait for another agent. A client renews its login first of all, so a client that takes longer is not
/// using that login.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Returns once the login is no longer due, or with the lock that makes this agent the one to renew it.
pub fn wait_for_turn(
    program: &str,
    launcher: &dyn Launcher,
    is_due: impl Fn() -> bool,
) -> Result<Option<File>> {
    let started = Instant::now();
    while is_due() && started.elapsed() < MAX_WAIT {
        let lock = files::lock_soon(&user_dirs::state()?.join(format!("{program}-renewal.lock")))?;
        if lock.is_some() {
            return Ok(lock);
        }
        launcher.progress("waiting for another agent to renew the login");
        interrupt::check()?;
    }
    Ok(None)
}
