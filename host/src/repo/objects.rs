use std::fmt;
use std::io::{self, BufRead, Read, Write};
use std::sync::{Arc, Mutex};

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

/// Reads blobs through one git process, started on first use.
pub struct Objects {
    repo: Repo,
    reader: Mutex<Option<Conversation>>,
}

impl Objects {
    pub fn new(repo: &Repo) -> Self {
        Self { repo: repo.clone(), reader: Mutex::new(None) }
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
