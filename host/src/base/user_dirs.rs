//! This user's XDG folders.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use super::{Error, Result};

/// What can be made again: compiled code and children's caches.
pub fn cache() -> Result<PathBuf> {
    Ok(xdg()?.cache_dir().join("stagekeep"))
}

/// What can't: trust records and worktrees.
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
        Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?).components().collect())
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

fn xdg() -> Result<Xdg> {
    Xdg::new().map_err(|_| Error::input("cannot find your home folder").hint("set HOME"))
}
