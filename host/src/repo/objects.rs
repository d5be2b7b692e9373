use std::collections::HashSet;
use std::fmt;
use std::io::{self, BufRead, Read, Write};
use std::sync::{Arc, Mutex};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha2::Digest;

use serde::{Deserialize, Serialize};

use super::Repo;
use crate::base::{Error, Result, lock};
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
const PACK_BYTES: usize = 64 << 20;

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

    /// Those of `ids` that the repository doesn't have.
    pub(super) fn missing<'a>(&self, ids: impl Iterator<Item = &'a ObjectId>) -> Result<HashSet<ObjectId>> {
        let mut present = lock(&self.repo.memory.present);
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

    /// Hands them to git as packs, so that it stores the very bytes that we hashed.
    pub(super) fn store(&self, objects: impl Iterator<Item = Result<Object>>) -> Result<()> {
        let (mut body, mut ids) = (Vec::new(), Vec::new());
        let mut objects = objects.peekable();
        while let Some(object) = objects.next() {
            let object = object?;
            pack_entry(&mut body, &object)
                .map_err(|error| Error::failed(format!("cannot pack a git object: {error}")))?;
            ids.push(object.id);
            if body.len() >= PACK_BYTES || objects.peek().is_none() {
                let mut pack = [&b"PACK\0\0\0\x02"[..], &(ids.len() as u32).to_be_bytes(), &body].concat();
                body.clear();
                pack.extend(self.hash(&[&pack])?);
                self.repo.git_synced("unpack-objects").args(["-q"]).stdin(pack).bytes()?;
                lock(&self.repo.memory.present).extend(ids.drain(..));
            }
        }
        Ok(())
    }

    fn object(&self, word: &str, kind: u8, bytes: Vec<u8>) -> Result<Object> {
        let id = hex::encode(self.hash(&[format!("{word} {}\0", bytes.len()).as_bytes(), &bytes])?);
        Ok(Object { id: ObjectId(id.into()), kind, bytes })
    }

    fn hash(&self, parts: &[&[u8]]) -> Result<Vec<u8>> {
        fn with<D: Digest>(parts: &[&[u8]]) -> Vec<u8> {
            parts.iter().fold(D::new(), D::chain_update).finalize().to_vec()
        }
        let ask = || Ok(self.repo.git("rev-parse").args(["--show-object-format"]).line()? == "sha256");
        Ok(if self.repo.memory.is_sha256.get_or_init(ask).clone()? {
            with::<sha2::Sha256>(parts)
        } else {
            with::<sha1::Sha1>(parts)
        })
    }

    pub fn read(&self, id: &ObjectId) -> Result<Vec<u8>> {
        let mut slot = lock(&self.reader);
        let mut git = match slot.take() {
            Some(git) => git,
            None => self.repo.git("cat-file").args(["--batch"]).converse()?,
        };
        let bytes = ask(&mut git, id)
            .map_err(|error| Error::failed(format!("cannot read git object {id}: {error}")))?;
        *slot = Some(git);
        Ok(bytes)
    }
}

fn ask(git: &mut Conversation, id: &ObjectId) -> io::Result<Vec<u8>> {
    git.requests.write_all(format!("{id}\n").as_bytes())?;
    let mut header = String::new();
    git.answers.read_line(&mut header)?;
    let size = header.split_whitespace().nth(2).and_then(|size| size.parse::<usize>().ok());
    let mut bytes = vec![0; size.ok_or_else(|| io::Error::other("it is missing from this clone"))? + 1];
    git.answers.read_exact(&mut bytes)?;
    bytes.pop();
    Ok(bytes)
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
