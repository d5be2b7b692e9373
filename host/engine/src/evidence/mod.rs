//! Receipts: what the host has seen for itself. A receipt is filed under the tree and the spec text that it is
//! about, so after any edit to either the receipt is no longer found.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Digest, Result, files, now_s};
use crate::config::{Config, trust};
use crate::policy::Name;
use crate::repo::{ObjectId, Repo, RepoPath, listing};
use crate::view::{Source, Tree};

const FORMAT: u32 = 1;
const MAX_RECEIPT_BYTES: u64 = 16 * bytesize::MIB;

/// What a receipt is about.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub tree: ObjectId,
    /// The hash of the spec's text, in a run that has a spec.
    pub spec: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Statement {
    Passed(CommandText),
    /// The change holds no file for the command, which did not run.
    Skipped(CommandText),
    Failed(CommandText),
    Measured(CommandText),
    /// The tree passed a review on the terms with this digest. That proves only that the reviewer said so.
    Reviewed(Digest),
    /// Anything else that a `prove` step established, in words.
    Holds(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandText {
    pub name: Name,
    pub run: String,
    /// The digest of all the command's settings, and of those of its setups.
    pub settings: Digest,
    /// For a command that works on files: the basis of the change whose files were in scope. With the tree, it decides
    /// which files those are. For another command on staged files: the submodules' commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    basis: Option<Digest>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    format: u32,
    #[serde(flatten)]
    pub subject: Subject,
    pub claim: Statement,
    /// What confined the command, or `unconfined`.
    pub confinement: Option<String>,
    pub value: Option<f64>,
    /// How many changed files the command was given, if it has `pass_files`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<usize>,
    pub review: Option<ReviewRecord>,
    /// Seconds since 1970.
    pub time: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReviewRecord {
    /// The back end that answered, if an agent did.
    pub backend: Option<String>,
    /// The agent that wrote the code answered its review too.
    pub is_self_reviewed: bool,
    pub task: Option<String>,
    /// The tree that the reviewer saw, where the receipt's tree only adds a clean merge of the base.
    pub carried_from: Option<ObjectId>,
    /// The changed paths that the reviewer could neither be shown nor read. Sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<RepoPath>,
}

impl std::fmt::Display for ReviewRecord {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "The review said SHIP ({})", self.backend.as_deref().unwrap_or("no agent was asked"))?;
        if let Some(tree) = &self.carried_from {
            write!(f, ", on tree {}, before the base was merged in", tree.short())?;
        }
        f.write_str(if self.is_self_reviewed { ": self-reviewed" } else { "" })
    }
}

impl CommandText {
    pub fn of(config: &Config, name: &Name) -> Result<Self> {
        let (name, command) = config.command(name.as_str())?;
        let setups: Vec<_> = config.setups_of(Some(name)).map(|(_, setup)| setup).collect();
        let settings = match command.setup {
            Some(_) => Digest::of_json(&(command, setups)),
            None => Digest::of_json(&(command, setups.first())),
        };
        Ok(Self { name: name.clone(), run: command.run.clone(), settings, basis: None })
    }

    /// The text of a command that runs on `tree`. A snapshot of the index has nothing of its submodules, whose files the
    /// command sees.
    pub(crate) fn on_tree(config: &Config, name: &Name, tree: &Tree) -> Result<Self> {
        let mut text = Self::of(config, name)?;
        if tree.source == Source::Index && !listing::submodules(&tree.repo)?.is_empty() {
            text.basis = Some(tree.contents()?.digest(|_, is_submodule| is_submodule));
        }
        Ok(text)
    }

    /// The text of a check, as the evidence for a change with this `basis` needs it.
    pub(crate) fn for_change(config: &Config, name: &Name, basis: Digest) -> Result<Self> {
        let text = Self::of(config, name)?;
        Ok(Self { basis: config.commands[name].works_on_files().then_some(basis), ..text })
    }
}

impl Receipt {
    pub fn new(subject: Subject, claim: Statement) -> Self {
        Self {
            format: FORMAT,
            subject,
            claim,
            confinement: None,
            value: None,
            files: None,
            review: None,
            time: now_s(),
        }
    }

    pub fn file(&self, repo: &Repo) -> Result<()> {
        files::write_json(&path(repo, &self.subject, &self.claim), self)
    }

    /// The receipt for `claim` about `subject`. A receipt that can't be read counts as none.
    pub fn find(repo: &Repo, subject: &Subject, claim: &Statement) -> Option<Self> {
        let bytes = files::read_within(&path(repo, subject, claim), MAX_RECEIPT_BYTES).ok()??;
        let receipt: Self = serde_json::from_slice(&bytes).ok()?;
        // The receipt of an unconfined command counts only while the user still allows unconfined commands.
        let is_trusted = receipt.confinement.as_deref() != Some("unconfined") || trust::is_unconfined(repo);
        (is_trusted && receipt.format == FORMAT && receipt.subject == *subject && receipt.claim == *claim)
            .then_some(receipt)
    }

    pub(crate) fn withdraw_all(repo: &Repo, subject: &Subject) -> Result<()> {
        let folder = repo.state_dir().join(format!("receipts/{}", subject.tree));
        let is_about_subject = |path: &PathBuf| {
            std::fs::read(path).is_ok_and(|bytes| {
                serde_json::from_slice::<Self>(&bytes).is_ok_and(|receipt| receipt.subject == *subject)
            })
        };
        files::names_in(&folder)?
            .iter()
            .map(|name| folder.join(name))
            .filter(is_about_subject)
            .try_for_each(|path| files::remove_tree(&path))
    }

    /// Removes the receipt of something that has just been seen not to hold.
    pub(crate) fn withdraw(repo: &Repo, subject: &Subject, claim: &Statement) -> Result<()> {
        files::remove_tree(&path(repo, subject, claim))
    }
}

fn path(repo: &Repo, subject: &Subject, claim: &Statement) -> PathBuf {
    let name = Digest::of_json(&(&subject.spec, claim)).short();
    repo.state_dir().join(format!("receipts/{}/{name}.json", subject.tree))
}
