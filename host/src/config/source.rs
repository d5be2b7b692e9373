use crate::base::toml_file::TomlFile;
use crate::base::{Error, Result, files};
use crate::policy::{CONFIG_PATH, MAX_PROGRAM_BYTES};
use crate::repo::{ObjectId, Objects, Repo, RepoPath, history, listing};

const MAX_CONFIG_BYTES: u64 = bytesize::MIB;

/// Where the config and the stages that it names are read from.
#[derive(Clone)]
pub struct Source {
    repo: Repo,
    /// The revision as the person wrote it, and its commit. `None` is the checkout.
    revision: Option<(String, ObjectId)>,
}

impl Source {
    pub fn new(repo: &Repo, revision: Option<&str>) -> Result<Self> {
        let resolve = |name: &str| Ok((name.to_owned(), history::commit(repo, name)?));
        Ok(Self { repo: repo.clone(), revision: revision.map(resolve).transpose()? })
    }

    pub(super) fn config(&self) -> Result<Option<TomlFile>> {
        self.read(CONFIG_PATH, MAX_CONFIG_BYTES)?
            .map(|bytes| TomlFile::new(self.label(CONFIG_PATH), bytes))
            .transpose()
    }

    pub(super) fn program(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.read(path, MAX_PROGRAM_BYTES)
    }

    pub(super) fn label(&self, path: &str) -> String {
        self.revision.as_ref().map_or_else(|| path.to_owned(), |(name, _)| format!("{name}:{path}"))
    }

    fn read(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some((_, commit)) = &self.revision else {
            return files::read_within(&self.repo.root.join(path), limit);
        };
        let label = self.label(path);
        let path = RepoPath::root()
            .resolve(path)
            .map_err(|why| Error::input(format!("cannot read `{label}`: {why}")))?;
        // Reading a link as absent would quietly drop the project's checks.
        let top = path.folders().next().unwrap_or_else(|| path.clone());
        let entries = listing::tree(&self.repo, commit, &[top])?;
        let Some(entry) = entries.iter().find(|entry| path.is_within(&entry.path)) else { return Ok(None) };
        if !entry.stat.is_file() || entry.path != path {
            return Err(Error::input(format!(
                "cannot read `{label}`: `{}` is a symlink or no folder",
                entry.path
            )));
        }
        files::check_size(&label, entry.stat.size, limit)?;
        entry.blob.as_ref().map(|blob| Objects::new(&self.repo).read(blob)).transpose()
    }
}
