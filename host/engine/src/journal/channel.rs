//! A mailbox through which a run that parks wakes the MCP server that it was started for.

use std::fs::File;
use std::path::PathBuf;

use super::{RunId, runs};
use crate::base::{Error, Result, files};
use crate::policy::Name;
use crate::repo::Repo;

const LOCK: &str = ".lock";

/// The MCP server's end of a channel. It is a folder, in which each parked run leaves a file. Dropping this removes the
/// folder.
pub struct Channel {
    pub id: Name,
    repo: Repo,
    _lock: File,
}

impl Channel {
    pub fn open(repo: &Repo) -> Result<Self> {
        let id = Name::from_any(&format!("mcp-{:08x}", rand::random::<u32>()));
        let lock = files::lock_soon(&folder(repo, &id).join(LOCK))?
            .ok_or_else(|| Error::failed("another server has this channel"))?;
        // Removes the folders of servers that were killed. A new folder is spared, since its server may not have taken
        // the lock yet.
        for other in files::names_in(&parent(repo))?.iter().map(|name| parent(repo).join(name)) {
            let is_old = other
                .metadata()
                .and_then(|folder| folder.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() > 60));
            if is_old && !files::is_locked(&other.join(LOCK)) {
                files::remove_tree(&other)?;
            }
        }
        Ok(Self { id, repo: repo.clone(), _lock: lock })
    }

    /// Gives the runs that have parked since the last call.
    pub fn take(&self) -> Result<Vec<RunId>> {
        let folder = folder(&self.repo, &self.id);
        let posted = files::names_in(&folder)?.into_iter().filter(|name| !name.starts_with('.'));
        posted
            .map(|name| files::remove_tree(&folder.join(&name)).and_then(|()| runs::find(&self.repo, &name)))
            .collect()
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let _ = files::remove_tree(&folder(&self.repo, &self.id));
    }
}

/// Tells the server of `channel` that `run` has parked. Says whether a server was listening.
pub fn post(repo: &Repo, channel: &Name, run: &RunId) -> bool {
    let folder = folder(repo, channel);
    files::is_locked(&folder.join(LOCK)) && files::write_cache(&folder.join(run.as_str()), b"").is_ok()
}

fn parent(repo: &Repo) -> PathBuf {
    repo.state_dir().join("channels")
}

fn folder(repo: &Repo, id: &Name) -> PathBuf {
    parent(repo).join(id.as_str())
}
