//! This user's XDG folders.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use super::{Error, Result};

/// The folder for what can be made again: compiled code, and the caches of commands and agents.
pub fn cache() -> Result<PathBuf> {
    Ok(xdg()?.cache_dir().join("stagekeep"))
}

/// The folder for what must not be lost: trust records and worktrees.
pub fn state() -> Result<PathBuf> {
    let xdg = xdg()?;
    Ok(xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join("stagekeep"))
}

/// Whether `path`, which need not exist yet, lies in the canonical folder `root`.
pub fn is_inside(path: &Path, root: &Path) -> bool {
    resolve(path).starts_with(root)
}

/// `path` with the links resolved in as much of it as exists.
pub fn resolve(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|ancestor| {
        let mut resolved = ancestor.canonicalize().ok()?;
        for name in path.strip_prefix(ancestor).ok()? {
            // In the part that doesn't exist yet, `..` can only mean the name before it.
            if name == ".." { _ = resolved.pop() } else { resolved.push(name) }
        }
        Some(resolved)
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

fn xdg() -> Result<Xdg> {
    Xdg::new().map_err(|_| Error::input("cannot find your home folder").hint("set HOME"))
}
