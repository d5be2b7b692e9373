//! What the host has seen for itself. A receipt is filed under the tree and the spec that it is about,
//! so any edit to either leaves it behind.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Digest, Result, files, now_ns};
use crate::policy::Name;
use crate::repo::{ObjectId, Repo};

const FORMAT: u32 = 1;
const MAX_RECEIPT_BYTES: u64 = bytesize::MIB;

/// What a receipt is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub tree: ObjectId,
    /// The hash of the spec's text, in a run that is bound to one.
    pub spec: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Claim {
    Passed(CommandText),
    Failed(CommandText),
    Measured(CommandText),
    /// Anything else that a `prove` step established, in words.
    Holds(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandText {
    pub name: Name,
    pub run: String,
    /// Of all its settings, and those of `setup`.
    pub settings: Digest,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    format: u32,
    #[serde(flatten)]
    pub subject: Subject,
    pub claim: Claim,
    /// What confined the command, or `unconfined`.
    pub confinement: Option<String>,
    pub value: Option<f64>,
    /// Seconds since 1970.
    pub time: i64,
}

impl Receipt {
    pub fn new(subject: Subject, claim: Claim) -> Self {
        Self {
            format: FORMAT,
            subject,
            claim,
            confinement: None,
            value: None,
            time: now_ns() / 1_000_000_000,
        }
    }

    pub fn file(&self, repo: &Repo) -> Result<()> {
        files::write_json(&path(repo, &self.subject, &self.claim), self)
    }

    /// One that can't be read proves nothing.
    pub fn find(repo: &Repo, subject: &Subject, claim: &Claim) -> Option<Self> {
        let bytes = files::read_within(&path(repo, subject, claim), MAX_RECEIPT_BYTES).ok()??;
        let receipt: Self = serde_json::from_slice(&bytes).ok()?;
        (receipt.format == FORMAT && receipt.subject == *subject && receipt.claim == *claim)
            .then_some(receipt)
    }

    /// For a claim that has just been seen not to hold.
    pub fn withdraw(repo: &Repo, subject: &Subject, claim: &Claim) -> Result<()> {
        files::remove_tree(&path(repo, subject, claim))
    }
}

fn path(repo: &Repo, subject: &Subject, claim: &Claim) -> PathBuf {
    let name = Digest::of_json(&(&subject.spec, claim)).short();
    repo.state_dir().join(format!("receipts/{}/{name}.json", subject.tree))
}
