//! Changing the project's config with its comments and layout kept, and with it the trust that it had.

use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{Config, Source, trust};
use crate::base::toml_file::TomlFile;
use crate::base::{Error, IoContext, Result, files};
use crate::policy::CONFIG_PATH;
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

/// The caller has the person's consent to `change`. A config that was not trusted before still isn't.
pub fn apply(repo: &Repo, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    let _lock = files::wait_for_lock(&repo.state_dir().join("config.lock"))?;
    let old = Config::read(Source::new(repo, None)?)?;
    let was_trusted = !old.exists() || trust::read(repo)?.contains(&trust::Record::of(&old)?);
    let text = old.file.as_ref().map_or("", |file| &file.text);
    let mut document: DocumentMut =
        text.parse().map_err(|error| Error::input(format!("cannot edit {CONFIG_PATH}: {error}")))?;
    change(&mut document)?;
    let edited = document.to_string();
    let text =
        if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited };
    let new = Config::parse(
        Source::new(repo, None)?,
        Some(TomlFile { name: CONFIG_PATH.into(), text: text.clone() }),
    )?;
    if was_trusted {
        trust::add(repo, trust::Record::of(&new)?)?;
    }
    Folder::open(&repo.root)?
        .replace(&RepoPath::root().join(CONFIG_PATH), text.as_bytes(), None)
        .or_cannot("write", CONFIG_PATH)
}
