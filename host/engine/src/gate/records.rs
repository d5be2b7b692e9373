//! The entries of a [`Ledger`](super::Ledger), and how they are stored.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::Digest;
use crate::repo::ObjectId;

/// A question that a gate has asked, and that waits for its answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Asked {
    pub gate: String,
    /// The digest of what the person is asked to approve. The answer lapses when that changes.
    pub about: Digest,
    pub text: String,
    /// What an operator signs. No two questions have the same token.
    pub token: String,
}

/// A yes to a gate's question.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    /// The digest of what was approved.
    pub about: Digest,
    /// The question, as it was asked.
    pub text: String,
    pub who: String,
    pub how: ApprovedBy,
    /// Seconds since 1970.
    pub time: i64,
    pub token: String,
    pub signature: Option<String>,
}

/// The means by which a yes was given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovedBy {
    /// An answer typed at the terminal.
    Terminal,
    /// `--confirmed`, or the `confirm` command.
    Confirmed,
    /// An operator's signature.
    Signed,
    /// `--yolo`.
    Yolo,
}

/// A no at a gate. Stored as `[gate, reason]`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct Rejection {
    pub gate: String,
    pub reason: String,
}

/// The last run of one of the project's checks. Stored as `[tree, has_passed]`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "(ObjectId, Option<bool>)", into = "(ObjectId, Option<bool>)")]
pub struct LastCheck {
    pub tree: ObjectId,
    /// `None` once `guard` has seen an edit, which makes the result stale.
    pub has_passed: Option<bool>,
}

/// What is known so far of a gated spec's release.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Release {
    pub tag: Option<String>,
    pub notes: String,
    /// Which tools had changed since the spec began, and what the person chose with `--skew`.
    pub skew: Option<String>,
    /// The merge commit. Set once the merge, the tag and the forge's release all exist.
    pub merge: Option<ObjectId>,
    pub url: Option<String>,
}

impl fmt::Display for ApprovedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terminal => "terminal",
            Self::Confirmed => "confirmed",
            Self::Signed => "signed",
            Self::Yolo => "yolo",
        })
    }
}

impl From<(String, String)> for Rejection {
    fn from((gate, reason): (String, String)) -> Self {
        Self { gate, reason }
    }
}

impl From<Rejection> for (String, String) {
    fn from(rejection: Rejection) -> Self {
        (rejection.gate, rejection.reason)
    }
}

impl From<(ObjectId, Option<bool>)> for LastCheck {
    fn from((tree, has_passed): (ObjectId, Option<bool>)) -> Self {
        Self { tree, has_passed }
    }
}

impl From<LastCheck> for (ObjectId, Option<bool>) {
    fn from(check: LastCheck) -> Self {
        (check.tree, check.has_passed)
    }
}
