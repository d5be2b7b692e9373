//! The bytes of filtered files, which must not be in git's objects: what git-crypt has decrypted, or what is in Git LFS.
//!
//! They lie in the user's state folder, as the worktrees that also hold them do, and each is named by its blob id. In
//! such a file's place, a snapshot's git tree has a *stand-in*: a small blob with that id.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::listing::Entry;
use super::{ObjectId, Objects, Repo, RepoPath};
use crate::base::{Digest, Error, IoContext, Result, files, user_dirs};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// As long as git keeps the objects of a snapshot that no ref reaches.
const KEPT_UNUSED: Duration = Duration::from_secs(14 * DAY.as_secs());

const STAND_IN_HEADER: &str = "This file has a filter, so stagekeep keeps its bytes out of git.\n\
    They have this name in a folder under `filtered` in stagekeep's state folder:\n";
/// After the header come the id, the size and the seal, each on a line of a fixed length.
pub(super) const STAND_IN_BYTES: u64 = STAND_IN_HEADER.len() as u64 + 65 + 21 + 65;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PlainStore {
    /// A secret that seals the stand-ins, so that no file that a branch or an agent writes can pass for one.
    key: Digest,
    folder: PathBuf,
}

impl PlainStore {
    /// `None` in a repository that has never had a filtered file in a snapshot.
    pub fn open(repo: &Repo) -> Option<&Self> {
        if let Some(store) = repo.cache.plain_store.get() {
            return Some(store);
        }
        let mut store: Self = serde_json::from_slice(&fs::read(Self::record(repo)).ok()?).ok()?;
        if !store.folder.is_dir() {
            // The state folder may have moved.
            store.folder = user_dirs::state().ok()?.join("filtered").join(store.folder.file_name()?);
        }
        Some(repo.cache.plain_store.get_or_init(|| store))
    }

    pub fn open_or_create(repo: &Repo) -> Result<&Self> {
        let record = Self::record(repo);
        if Self::open(repo).is_none() {
            let _lock = files::wait_for_lock(&record.with_extension("lock"))?;
            if Self::open(repo).is_none() {
                let mut random = [0; 32];
                let read = File::open("/dev/urandom").and_then(|mut source| source.read_exact(&mut random));
                read.or_cannot("read", "/dev/urandom")?;
                let folder = user_dirs::state()?.join("filtered").join(Digest::of(random).short());
                files::write_json(&record, &Self { key: Digest::from_bytes(random), folder })?;
            }
        }
        let store =
            Self::open(repo).ok_or_else(|| Error::failed(format!("cannot read `{}`", record.display())))?;
        files::create_private_dir(&store.folder)?;
        Ok(store)
    }

    fn record(repo: &Repo) -> PathBuf {
        repo.state_dir().join("filtered.json")
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn file(&self, id: &ObjectId) -> Option<File> {
        File::open(self.folder.join(id.as_str())).ok()
    }

    /// The size of the file `id`, if it is here. Asking counts as a use.
    pub fn size(&self, id: &ObjectId) -> Option<u64> {
        let file = self.file(id)?;
        let metadata = file.metadata().ok()?;
        if is_older(&metadata, DAY) {
            let _ = file.set_modified(SystemTime::now());
        }
        Some(metadata.len())
    }

    /// Stores `bytes`, which are those of `path`, and gives their blob id.
    pub fn put(&self, objects: &Objects, path: &RepoPath, mut bytes: impl Read) -> Result<ObjectId> {
        let mut write = || {
            let mut copy = tempfile::NamedTempFile::new_in(&self.folder)?;
            io::copy(&mut bytes, copy.as_file_mut())?;
            copy.flush()?;
            copy.as_file().sync_data()?;
            Ok::<_, io::Error>((copy.reopen()?, copy))
        };
        let (written, copy) = write().or_cannot("write to", &self.folder)?;
        let id = objects.id_of_file(&written, path)?;
        copy.persist(self.folder.join(id.as_str()))
            .map_err(io::Error::from)
            .or_cannot("write to", &self.folder)?;
        Ok(id)
    }

    /// Keeps the file `id` for good, since a commit has its stand-in.
    pub fn pin(&self, id: &ObjectId) -> Result<()> {
        files::write_whole(&self.folder.join("pinned").join(id.as_str()), b"")
    }

    /// The id and size of what a filter gave for `input`, which is a digest of all that decides that.
    pub fn recall(&self, input: Digest) -> Option<(ObjectId, u64)> {
        let id = ObjectId::parse(&fs::read_to_string(self.note_path(input)).ok()?).ok()?;
        self.size(&id).map(|size| (id, size))
    }

    pub fn note(&self, input: Digest, output: &ObjectId) -> Result<()> {
        files::write_cache(&self.note_path(input), output.as_str().as_bytes())
    }

    fn note_path(&self, input: Digest) -> PathBuf {
        self.folder.join(format!("from-{}", input.hex()))
    }

    /// Removes what has not been used for two weeks. It looks once a day, and only while no run is unfinished.
    pub fn prune(&self, repo: &Repo) -> Result<()> {
        let mark = self.folder.join("pruned");
        if mark.metadata().is_ok_and(|metadata| !is_older(&metadata, DAY))
            || !repo.git("for-each-ref").args(["--count=1", super::RUN_REFS]).bytes()?.is_empty()
        {
            return Ok(());
        }
        files::write_cache(&mark, b"")?;
        for name in files::names_in(&self.folder)? {
            let path = self.folder.join(&name);
            let is_pinned = name == "pinned" || self.folder.join("pinned").join(&name).exists();
            if !is_pinned && path.metadata().is_ok_and(|metadata| is_older(&metadata, KEPT_UNUSED)) {
                files::remove_tree(&path)?;
            }
        }
        Ok(())
    }

    /// The bytes of the stand-in for the file `id` of `size` bytes at `path`.
    pub fn stand_in(&self, path: &RepoPath, id: &ObjectId, size: u64) -> Vec<u8> {
        let seal = Digest::of_json(&(self.key, path, id, size)).hex();
        format!("{STAND_IN_HEADER}{:<64}\n{size:<20}\n{seal}\n", id.as_str()).into_bytes()
    }

    /// The id and size of the file that `entry`, whose bytes are `bytes`, stands in for. `None` if it is no stand-in.
    pub fn stood_for(&self, entry: &Entry, bytes: &[u8]) -> Option<(ObjectId, u64)> {
        let mut fields = str::from_utf8(bytes).ok()?.strip_prefix(STAND_IN_HEADER)?.split_whitespace();
        let (id, size) = (ObjectId::parse(fields.next()?).ok()?, fields.next()?.parse().ok()?);
        (self.stand_in(&entry.path, &id, size) == bytes).then_some((id, size))
    }
}

fn is_older(metadata: &fs::Metadata, age: Duration) -> bool {
    metadata.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|elapsed| elapsed > age)
}
