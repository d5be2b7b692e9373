//! Git's objects. gitoxide hashes and encodes them, and git itself stores and reads them.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::sync::{Arc, Mutex};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_object::{Kind, WriteTo};
use gix_pack::data::{self as pack, entry};
use serde::{Deserialize, Serialize};

use super::plain_store::PlainStore;
use super::{Repo, RepoPath};
use crate::base::{Error, IoContext, Result, interrupt, lock};
use crate::process::Conversation;

/// The id of a git object, in hex.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ObjectId(Arc<str>);

impl ObjectId {
    pub fn parse(text: &str) -> Result<Self> {
        if matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(text.into()));
        }
        Err(Error::failed(format!("`{text}` is not the id of a git object")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn to_gix(&self) -> gix_hash::ObjectId {
        gix_hash::ObjectId::from_hex(self.0.as_bytes()).expect("`parse` let only an id through")
    }

    pub(super) fn of_gix(id: gix_hash::ObjectId) -> Self {
        Self(id.to_string().into())
    }

    /// Fails for bytes that were made to collide under SHA-1, which git refuses too.
    fn of_hashed(hasher: gix_hash::Hasher) -> Result<Self> {
        finish(hasher).map(Self::of_gix)
    }

    pub fn short(&self) -> &str {
        &self.0[..12]
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<ObjectId> for String {
    fn from(id: ObjectId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ObjectId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text)
    }
}

/// How much is handed to git at once.
const PACK_BYTES: usize = 16 << 20;

/// A file above this size is never held in memory, by us or by the git that stores it.
pub(super) const LARGE_FILE_BYTES: u64 = 8 << 20;

/// An object that has been hashed, and may not be stored yet.
pub struct Object {
    pub id: ObjectId,
    kind: Kind,
    pub(super) bytes: Vec<u8>,
}

impl Repo {
    pub(super) fn hash_kind(&self) -> Result<gix_hash::Kind> {
        if let Some(&kind) = self.cache.hash_kind.get() {
            return Ok(kind);
        }
        // An error is not cached, since it may only mean that one run of several was cancelled.
        let name = self.git("rev-parse").args(["--show-object-format"]).line()?;
        let kind = if name == "sha256" { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 };
        Ok(*self.cache.hash_kind.get_or_init(|| kind))
    }
}

/// The repository's objects. Blobs are read through one git process, started on first use.
pub struct Objects {
    repo: Repo,
    reader: Mutex<Option<Conversation>>,
}

impl Objects {
    pub fn new(repo: &Repo) -> Self {
        Self { repo: repo.clone(), reader: Mutex::new(None) }
    }

    pub fn blob(&self, bytes: Vec<u8>) -> Result<Object> {
        self.object(Kind::Blob, bytes)
    }

    /// `entries` are in git's order.
    pub(super) fn tree(&self, entries: Vec<gix_object::tree::Entry>) -> Result<Object> {
        let mut bytes = Vec::new();
        gix_object::Tree { entries }
            .write_to(&mut bytes)
            .map_err(|error| Error::failed(format!("cannot write a git tree: {error}")))?;
        self.object(Kind::Tree, bytes)
    }

    /// The id that the bytes of `file` have as a blob. The file is read a piece at a time.
    pub(super) fn id_of_file(&self, file: &File, name: &RepoPath) -> Result<ObjectId> {
        let size = file.metadata().or_cannot("read", name.as_str())?.len();
        let mut hasher = self.hasher_for(Kind::Blob, size)?;
        let mut reader = io::BufReader::with_capacity(size.clamp(1, 1 << 18) as usize, file.take(size));
        loop {
            interrupt::check()?;
            let piece = reader.fill_buf().or_cannot("read", name.as_str())?;
            let length = piece.len();
            if length == 0 {
                return ObjectId::of_hashed(hasher);
            }
            hasher.update(piece);
            reader.consume(length);
        }
    }

    /// Has git stream the exact bytes of `file` into a pack, and gives their id.
    pub(super) fn store_large(&self, file: File) -> Result<ObjectId> {
        let settings = [format!("core.bigFileThreshold={LARGE_FILE_BYTES}"), "pack.compression=1".into()];
        let git = self.repo.git_with(&settings, "hash-object").args(["-w", "--no-filters", "--stdin"]);
        let id = ObjectId::parse(&git.stdin_from(file).line()?)?;
        lock(&self.repo.cache.present).insert(id.clone());
        Ok(id)
    }

    /// Whether git's own objects include `id`.
    pub(crate) fn has(&self, id: &ObjectId) -> Result<bool> {
        Ok(self.missing(std::iter::once(id))?.is_empty())
    }

    /// Those of `ids` that the repository doesn't have.
    pub(super) fn missing<'a>(&self, ids: impl Iterator<Item = &'a ObjectId>) -> Result<HashSet<ObjectId>> {
        let mut present = lock(&self.repo.cache.present);
        let unknown: HashSet<_> = ids.filter(|id| !present.contains(id)).cloned().collect();
        if unknown.is_empty() {
            return Ok(unknown);
        }
        let git = self
            .repo
            .git("cat-file")
            .env("GIT_NO_LAZY_FETCH", "1")
            .args(["--batch-check=%(objectname)", "--buffer"]);
        let answers = git.stdin(unknown.iter().map(|id| format!("{id}\n")).collect::<String>()).line()?;
        present.extend(answers.lines().filter_map(|line| ObjectId::parse(line).ok()));
        Ok(unknown.into_iter().filter(|id| !present.contains(id)).collect())
    }

    pub(super) fn batch(&self) -> Batch<'_> {
        Batch { objects: self, body: Vec::new(), ids: Vec::new() }
    }

    fn object(&self, kind: Kind, bytes: Vec<u8>) -> Result<Object> {
        let mut hasher = self.hasher_for(kind, bytes.len() as u64)?;
        hasher.update(&bytes);
        Ok(Object { id: ObjectId::of_hashed(hasher)?, kind, bytes })
    }

    /// A hasher that has been given the header of an object, and is ready for its bytes.
    fn hasher_for(&self, kind: Kind, size: u64) -> Result<gix_hash::Hasher> {
        let mut hasher = self.hasher()?;
        hasher.update(&gix_object::encode::loose_header(kind, size));
        Ok(hasher)
    }

    fn hasher(&self) -> Result<gix_hash::Hasher> {
        self.repo.hash_kind().map(gix_hash::hasher)
    }

    pub fn read(&self, id: &ObjectId) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(id, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes an object's bytes to `target`, a piece at a time. Those of a filtered file come from the plain store.
    pub fn copy(&self, id: &ObjectId, target: &mut impl Write) -> Result<()> {
        if let Some(mut file) = PlainStore::open(&self.repo).and_then(|store| store.file(id)) {
            return io::copy(&mut file, target).map(drop).or_cannot("copy", id.as_str());
        }
        let mut slot = lock(&self.reader);
        let mut git = match slot.take() {
            Some(git) => git,
            None => self.repo.git("cat-file").args(["--batch"]).converse()?,
        };
        ask(&mut git, id, target)
            .map_err(|error| Error::failed(format!("cannot read git object {id}: {error}")))?;
        *slot = Some(git);
        Ok(())
    }
}

/// Objects on their way to git. They are sent as packs, so that git stores exactly the bytes that we hashed.
pub(super) struct Batch<'a> {
    objects: &'a Objects,
    body: Vec<u8>,
    ids: Vec<ObjectId>,
}

impl Batch<'_> {
    /// Adds an object and gives its id. The object is stored by the next `flush` at the latest.
    pub fn add(&mut self, object: Object) -> Result<ObjectId> {
        pack_entry(&mut self.body, &object)
            .map_err(|error| Error::failed(format!("cannot pack a git object: {error}")))?;
        self.ids.push(object.id.clone());
        if self.body.len() >= PACK_BYTES {
            self.flush()?;
        }
        Ok(object.id)
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.ids.is_empty() {
            return Ok(());
        }
        let mut bytes = pack::header::encode(pack::Version::V2, self.ids.len() as u32).to_vec();
        bytes.append(&mut self.body);
        let mut checksum = self.objects.hasher()?;
        checksum.update(&bytes);
        bytes.extend(finish(checksum)?.as_bytes());
        let repo = &self.objects.repo;
        repo.git_synced("unpack-objects").args(["-q"]).stdin(bytes).bytes()?;
        lock(&repo.cache.present).extend(self.ids.drain(..));
        Ok(())
    }
}

fn ask(git: &mut Conversation, id: &ObjectId, target: &mut impl Write) -> io::Result<()> {
    git.requests.write_all(format!("{id}\n").as_bytes())?;
    let mut header = String::new();
    git.answers.read_line(&mut header)?;
    let size = header.split_whitespace().nth(2).and_then(|size| size.parse().ok());
    let size = size.ok_or_else(|| io::Error::other("it is missing from this clone"))?;
    io::copy(&mut git.answers.by_ref().take(size), target)?;
    // A line end follows the bytes, so this also fails if they were cut short.
    git.answers.read_exact(&mut [0])
}

fn finish(hasher: gix_hash::Hasher) -> Result<gix_hash::ObjectId> {
    hasher.try_finalize().map_err(|error| Error::failed(format!("cannot hash a git object: {error}")))
}

fn pack_entry(body: &mut Vec<u8>, object: &Object) -> io::Result<()> {
    let header = match object.kind {
        Kind::Blob => entry::Header::Blob,
        Kind::Tree => entry::Header::Tree,
        Kind::Commit => entry::Header::Commit,
        Kind::Tag => entry::Header::Tag,
    };
    header.write_to(object.bytes.len() as u64, body)?;
    // No compression here, since git compresses each object as it stores it.
    let mut zlib = ZlibEncoder::new(body, Compression::none());
    zlib.write_all(&object.bytes)?;
    zlib.try_finish()
}
