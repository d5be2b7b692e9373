//! Changing the project's config with its comments and layout kept, and with it the trust that it had.

use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::lock::{LOCK_PATH, Lock};
use super::{Config, ConfigSource, trust};
use crate::base::toml_file::TomlFile;
use crate::base::{Error, IoContext, Result, files};
use crate::policy::{CONFIG_PATH, Name};
use crate::repo::{Folder, Repo, RepoPath};

/// The table at `path`, which is made if it is not there.
pub fn table<'a>(document: &'a mut DocumentMut, path: &[&str]) -> Result<&'a mut dyn TableLike> {
    path.iter().try_fold(document.as_table_mut() as &mut dyn TableLike, |outer, key| {
        let mut new = Table::new();
        new.set_implicit(true);
        outer
            .entry(key)
            .or_insert(Item::Table(new))
            .as_table_like_mut()
            .ok_or_else(|| Error::input(format!("its `{key}` is not a table")))
    })
}

/// Makes `change` to the config and the lock. If the config was trusted, so is the result, so the caller must have
/// the person's consent to `change` and to the bytes of `stage`.
pub fn apply(
    repo: &Repo,
    stage: Option<&Name>,
    change: impl FnOnce(&mut DocumentMut, &mut Lock) -> Result<()>,
) -> Result<()> {
    let _lock = files::wait_for_lock(&repo.state_dir().join("config.lock"))?;
    let old = Config::read(ConfigSource::new(repo, None)?)?;
    let record = trust::TrustRecord::of(&old)?;
    let was_trusted =
        !old.exists() || trust::read(repo)?.iter().any(|trusted| trusted.covers(&record, stage));
    let text = old.file.as_ref().map_or("", |file| &file.text);
    let mut document: DocumentMut =
        text.parse().map_err(|error| Error::input(format!("cannot edit {CONFIG_PATH}: {error}")))?;
    let mut lock = old.lock.clone();
    change(&mut document, &mut lock)?;
    let edited = document.to_string();
    let text =
        if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited };
    let new = Config::parse(
        ConfigSource::new(repo, None)?,
        Some(TomlFile { name: CONFIG_PATH.into(), text: text.clone() }),
    );
    let new = Config {
        lock,
        ..new.map_err(|error| error.about("nothing was changed, since the config would be wrong"))?
    };
    if was_trusted {
        trust::add(repo, trust::TrustRecord::of(&new)?)?;
    }
    let put = |path: &str, text: &str| {
        Folder::open(&repo.root)?
            .replace(&RepoPath::root().join(path), text.as_bytes(), None)
            .or_cannot("write", path)
    };
    if !(new.lock.stages.is_empty() && old.lock.stages.is_empty()) {
        put(LOCK_PATH, &new.lock.text()?)?;
    }
    put(CONFIG_PATH, &text)
}
