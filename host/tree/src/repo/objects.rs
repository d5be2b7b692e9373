use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::sync::{Arc, Mutex};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha2::digest::DynDigest;

use serde::{Deserialize, Serialize};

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

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        hex::decode(&*self.0).expect("`parse` let only hex through")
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
    /// Its type's number in a pack.
    kind: u8,
    bytes: Vec<u8>,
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
        self.object("blob", 3, bytes)
    }

    pub(super) fn tree(&self, bytes: Vec<u8>) -> Result<Object> {
        self.object("tree", 2, bytes)
    }

    /// The id that the bytes of `file` have as a blob. It is read a piece at a time.
    pub(super) fn id_of_file(&self, file: &File, name: &RepoPath) -> Result<ObjectId> {
        let size = file.metadata().or_cannot("read", name.as_str())?.len();
        let mut hasher = self.hasher()?;
        hasher.update(format!("blob {size}\0").as_bytes());
        let mut reader = io::BufReader::with_capacity(size.clamp(1, 1 << 18) as usize, file.take(size));
        loop {
            interrupt::check()?;
            let piece = reader.fill_buf().or_cannot("read", name.as_str())?;
            let length = piece.len();
            if length == 0 {
                return Ok(ObjectId(hex::encode(hasher.finalize()).into()));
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

    fn object(&self, word: &str, kind: u8, bytes: Vec<u8>) -> Result<Object> {
        let id = hex::encode(self.hash(&[format!("{word} {}\0", bytes.len()).as_bytes(), &bytes])?);
        Ok(Object { id: ObjectId(id.into()), kind, bytes })
    }

    fn hash(&self, parts: &[&[u8]]) -> Result<Vec<u8>> {
        let mut hasher = self.hasher()?;
        for part in parts {
            hasher.update(part);
        }
        Ok(hasher.finalize().into())
    }

    fn hasher(&self) -> Result<Box<dyn DynDigest>> {
        let ask = || Ok(self.repo.git("rev-parse").args(["--show-object-format"]).line()? == "sha256");
        Ok(if self.repo.cache.is_sha256.get_or_init(ask).clone()? {
            Box::new(sha2::Sha256::default())
        } else {
            Box::new(sha1::Sha1::default())
        })
    }

    pub fn read(&self, id: &ObjectId) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(id, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes an object's bytes to `target`, a piece at a time.
    pub fn copy(&self, id: &ObjectId, target: &mut impl Write) -> Result<()> {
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

/// Objects on their way to git. They go as packs, so that it stores the very bytes that we hashed.
pub(super) struct Batch<'a> {
    objects: &'a Objects,
    body: Vec<u8>,
    ids: Vec<ObjectId>,
}

impl Batch<'_> {
    /// Gives the object's id. It is stored by the next `flush` at the latest.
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
        let mut pack = [&b"PACK\0\0\0\x02"[..], &(self.ids.len() as u32).to_be_bytes(), &self.body].concat();
        self.body.clear();
        pack.extend(self.objects.hash(&[&pack])?);
        let repo = &self.objects.repo;
        repo.git_synced("unpack-objects").args(["-q"]).stdin(pack).bytes()?;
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

fn pack_entry(pack: &mut Vec<u8>, object: &Object) -> io::Result<()> {
    let (mut byte, mut rest) = (object.kind << 4 | (object.bytes.len() & 0xf) as u8, object.bytes.len() >> 4);
    while rest > 0 {
        pack.push(byte | 0x80);
        (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
    }
    pack.push(byte);
    // Git compresses it again as it stores it.
    let mut zlib = ZlibEncoder::new(pack, Compression::none());
    zlib.write_all(&object.bytes)?;
    zlib.try_finish()
}
