use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::bundled;
use super::lock::{LOCK_PATH, Lock};
use crate::base::toml_file::TomlFile;
use crate::base::{Digest, Error, Result, files};
use crate::policy::{CONFIG_PATH, MAX_PROGRAM_BYTES, Name, Program};
use crate::repo::{ObjectId, Objects, Repo, RepoPath, Snapshots, StoredIn, history, listing};

const MAX_CONFIG_BYTES: u64 = bytesize::MIB;

/// Where the config and the stages that it names are read from.
#[derive(Clone)]
pub struct ConfigSource {
    repo: Repo,
    location: Location,
}

#[derive(Clone)]
enum Location {
    Checkout,
    /// The revision as the person wrote it, and its commit.
    Revision(String, ObjectId),
    Saved(Saved),
}

/// The config and the stage bytes that a run started with, which it keeps through edits and upgrades.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Saved {
    pub(super) bundled: TomlFile,
    pub(super) project: Option<TomlFile>,
    pub programs: BTreeMap<Name, Digest>,
}

impl Saved {
    /// Where the bytes of every run's stages are kept, by digest.
    pub fn folder(repo: &Repo) -> PathBuf {
        repo.state_dir().join("stages")
    }

    /// Copies a stage's bytes to that folder.
    pub fn keep(repo: &Repo, program: &Program) -> Result<()> {
        let path = Self::folder(repo).join(program.digest.hex());
        // The file's modification time tells `runs --prune` that the stage is in use.
        let touched =
            std::fs::File::open(&path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        touched.or_else(|_| files::write_whole(&path, &program.bytes()?))
    }
}

impl ConfigSource {
    pub fn new(repo: &Repo, revision: Option<&str>) -> Result<Self> {
        let resolve = |name: &str| Ok(Location::Revision(name.to_owned(), history::commit(repo, name)?));
        Ok(Self { repo: repo.clone(), location: revision.map_or(Ok(Location::Checkout), resolve)? })
    }

    pub fn saved(repo: &Repo, saved: Saved) -> Self {
        Self { repo: repo.clone(), location: Location::Saved(saved) }
    }

    pub(super) fn bundled(&self) -> TomlFile {
        if let Location::Saved(saved) = &self.location { saved.bundled.clone() } else { bundled::config() }
    }

    pub(super) fn config(&self) -> Result<Option<TomlFile>> {
        if let Location::Saved(saved) = &self.location {
            return Ok(saved.project.clone());
        }
        self.read(CONFIG_PATH, MAX_CONFIG_BYTES)?
            .map(|bytes| TomlFile::new(self.label(CONFIG_PATH), bytes))
            .transpose()
    }

    /// The lock file. It is empty for a saved run, which has its stages' bytes.
    pub(super) fn lock(&self) -> Result<Lock> {
        let bytes = self.read(LOCK_PATH, MAX_CONFIG_BYTES)?;
        bytes.map_or(Ok(Lock::default()), |bytes| Lock::parse(&TomlFile::new(self.label(LOCK_PATH), bytes)?))
    }

    pub(super) fn program(&self, path: &str) -> Result<Option<Program>> {
        let found = match self.location {
            Location::Checkout if self.repo.root.join(path).exists() => {
                Program::open(&self.repo.root.join(path))
            }
            _ => self.read(path, MAX_PROGRAM_BYTES)?.map(|bytes| Program::inspect(bytes.into())).transpose(),
        };
        found.map_err(|error| error.about(format!("cannot load `{}`", self.label(path))))
    }

    /// The copy of a stage's bytes that a saved run has kept. `None` for any other source.
    pub(super) fn saved_program(&self, name: &Name) -> Option<Result<Program>> {
        let Location::Saved(saved) = &self.location else { return None };
        let digest = saved.programs.get(name)?;
        let found = Program::open(&Saved::folder(&self.repo).join(digest.hex())).ok().flatten();
        Some(found.filter(|program| program.digest == *digest).ok_or_else(|| {
            Error::input(format!("the run's copy of stage `{name}` is missing or damaged"))
                .hint("cancel the run, and start it again")
        }))
    }

    pub(super) fn label(&self, path: &str) -> String {
        if let Location::Revision(name, _) = &self.location {
            format!("{name}:{path}")
        } else {
            path.to_owned()
        }
    }

    fn read(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let commit = match &self.location {
            Location::Checkout => return self.read_in_checkout(path, limit),
            Location::Saved(_) => return Ok(None),
            Location::Revision(_, commit) => commit,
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

    /// A file that a sparse checkout keeps off the disk is read from the index.
    fn read_in_checkout(&self, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let on_disk = files::read_within(&self.repo.root.join(path), limit)?;
        let (None, Ok(in_repo)) = (&on_disk, RepoPath::root().resolve(path)) else { return Ok(on_disk) };
        let Some(entry) = listing::left_out_by_sparse_checkout(&self.repo, &in_repo)? else {
            return Ok(None);
        };
        if !entry.stat.is_file() {
            return Err(Error::input(format!("`{path}` is a symlink outside the sparse checkout"))
                .hint("`git sparse-checkout add` its folder, and its target's"));
        }
        let snapshots = Snapshots::new(&self.repo);
        let Some(entry) = snapshots.checked_out(vec![entry], StoredIn::Index)?.pop() else { return Ok(None) };
        files::check_size(path, entry.stat.size, limit)?;
        entry.blob.map(|blob| snapshots.objects.read(&blob)).transpose()
    }
}
