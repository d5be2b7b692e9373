//! Downloads and publishes stages. Only the `stage` commands use this module: a run never downloads anything.

mod download;
mod login;
mod oci;

use std::path::Path;

pub use oci::Reference;

use crate::base::{Digest, Error, Result, files};
use crate::config::lock::{installed_path, is_remote};
use crate::policy::{MAX_PROGRAM_BYTES, Program};

/// Gets the stage that `source` names, and installs it if it is remote. With `pinned`, the stage has to have that
/// digest. A relative path starts at `folder`.
pub fn fetch(source: &str, folder: &Path, pinned: Option<Digest>) -> Result<Program> {
    let bytes = match source.split_once("://") {
        Some(("oci", _)) => Reference::parse(source)?.pull(pinned)?,
        Some(("https" | "http", _)) => download::whole(source)?,
        Some(_) => {
            return Err(Error::input(format!(
                "`{source}` is not a path, an https:// URL or an oci:// reference"
            )));
        }
        None => files::read_within(&folder.join(source), MAX_PROGRAM_BYTES)?.ok_or_else(|| {
            Error::input(format!("`{source}` does not exist"))
                .hint("a stage in a registry starts with oci://")
        })?,
    };
    let digest = Digest::of(&bytes);
    if let Some(pinned) = pinned.filter(|&pinned| pinned != digest) {
        return Err(Error::failed(format!(
            "`{source}` no longer has the bytes that are locked, so nothing was installed"
        ))
        .detail(format!("locked: {pinned}"))
        .detail(format!("found:  {digest}"))
        .hint("if its author meant to change it, `stagekeep stage update` shows what is new"));
    }
    let program = Program::with_digest(digest, bytes.into())
        .map_err(|error| error.about(format!("cannot load `{source}`")))?;
    if is_remote(source) {
        files::write_whole(&installed_path(digest)?, &program.bytes()?)?;
    }
    Ok(program)
}
