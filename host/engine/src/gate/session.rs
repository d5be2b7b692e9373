//! Remembers the spec that `stagekeep use` chose, separately for each value of `STAGEKEEP_SESSION`.

use std::path::PathBuf;

use crate::base::{Digest, Result, files};
use crate::repo::Repo;
use crate::store::SpecId;

pub fn bind(repo: &Repo, spec: &SpecId) -> Result<()> {
    files::write_whole(&path(repo), spec.as_str().as_bytes())
}

/// The spec that this session chose. `None` once that spec's ledger has been archived.
pub fn bound(repo: &Repo) -> Result<Option<SpecId>> {
    let spec = files::read_within(&path(repo), 4096)?
        .and_then(|bytes| SpecId::parse(&String::from_utf8_lossy(&bytes)));
    Ok(spec.filter(|spec| super::path(repo, spec).exists()))
}

fn path(repo: &Repo) -> PathBuf {
    let session = std::env::var_os("STAGEKEEP_SESSION").unwrap_or_default();
    repo.state_dir().join("sessions").join(&Digest::of(session.as_encoded_bytes()).hex()[..32])
}
