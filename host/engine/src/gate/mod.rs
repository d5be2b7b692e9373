//! What was asked at a spec's gates, and answered. An answer counts only for the question that was asked,
//! and only while what that was about is unchanged.

pub mod session;
pub mod signature;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::{Digest, Result, files, now_s};
use crate::config::GateSettings;
use crate::evidence::Subject;
use crate::policy::Name;
use crate::repo::{ObjectId, Repo};
use crate::store::SpecId;

const FORMAT: u32 = 1;

/// The gates of the bundled route, in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    Approve,
    Verify,
    Release,
    Finish,
}

/// What sort of change a gated spec is. Only a feature needs a written plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkKind {
    Feature,
    Patch,
    Docs,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    /// `None` for a spec that `flow --auto` builds, on a route with a gate of the project's.
    pub mode: Option<WorkKind>,
    pub is_by_hand: bool,
    pub has_no_version: bool,
    /// The keys when it began, so that an edit to the config adds none and can't remove them all.
    pub operators: Vec<String>,
    /// The version of stagekeep and the digest of each stage, when it began.
    pub tools: BTreeMap<String, String>,
    pub question: Option<Asked>,
    pub approvals: BTreeMap<String, Approval>,
    /// The gate, and the reason. It stands until that gate is opened.
    pub rejection: Option<(String, String)>,
    /// No agent has answered the rejection yet.
    pub needs_rework: bool,
    /// The tree that each check last ran on, and whether it passed. `None` once an edit was seen.
    pub checks: BTreeMap<Name, (ObjectId, Option<bool>)>,
    pub release: Release,
    /// The basis of the change when a gate last asked about it: what it started from, and what a snapshot doesn't show.
    #[serde(default)]
    pub basis: Option<Digest>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Asked {
    pub gate: String,
    pub about: Digest,
    pub text: String,
    /// What an operator signs. No two questions have the same.
    pub token: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    pub about: Digest,
    /// The question, as it was asked.
    pub text: String,
    pub who: String,
    /// `terminal`, `confirmed`, `signed` or `yolo`.
    pub how: String,
    /// Seconds since 1970.
    pub time: i64,
    pub token: String,
    pub signature: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Release {
    pub tag: Option<String>,
    pub notes: String,
    /// What had changed among the tools, and what the person chose.
    pub skew: Option<String>,
    /// Set once the merge, the tag and the forge's release all exist.
    pub merge: Option<ObjectId>,
    pub url: Option<String>,
}

impl Gate {
    pub const ALL: [Self; 4] = [Self::Approve, Self::Verify, Self::Release, Self::Finish];

    pub fn as_str(self) -> &'static str {
        ["approve", "verify", "release", "finish"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|gate| gate.as_str() == name)
    }

    pub fn after(self) -> Option<Self> {
        Self::ALL.get(self as usize + 1).copied()
    }
}

/// `Verified?`, `Approve?`, and so on.
pub fn title(gate: &str) -> String {
    if gate == Gate::Verify.as_str() {
        "Verified?".into()
    } else {
        format!("{}{}?", gate[..1].to_uppercase(), &gate[1..])
    }
}

/// The gate and the spec or run stand in it, so that whoever signs it sees what for.
pub fn token(gate: &str, whose: &str, unique: Digest) -> String {
    format!("gate:{gate}:{whose}:{}", &unique.hex()[..32])
}

/// The command that answers `gate`.
pub fn answer_command(gate: &str, spec: &str, is_gated: bool) -> String {
    match Gate::named(gate).filter(|_| is_gated) {
        Some(_) => format!("stagekeep {gate} {spec} --confirmed"),
        None => format!("stagekeep confirm {spec} {gate}"),
    }
}

impl Ledger {
    /// An empty one where the spec has none.
    pub fn load(repo: &Repo, spec: &SpecId) -> Result<Self> {
        let remedy = format!("run `stagekeep abort {spec}`, which keeps its work");
        Ok(files::read_versioned(&path(repo, spec), FORMAT, &remedy)?.unwrap_or_default())
    }

    /// The caller holds the spec's lease.
    pub fn update<T>(repo: &Repo, spec: &SpecId, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let mut ledger = Self { format: FORMAT, ..Self::load(repo, spec)? };
        let result = change(&mut ledger);
        files::write_json(&path(repo, spec), &ledger).map(|()| result)
    }

    /// Ends the spec's gates. The record stays, as evidence.
    pub fn archive(repo: &Repo, spec: &SpecId) -> Result<Option<PathBuf>> {
        let Some(bytes) = files::read_within(&path(repo, spec), u64::MAX)? else { return Ok(None) };
        let kept = repo.state_dir().join(format!("gates/ended/{spec}-{}.json", now_s()));
        files::write_whole(&kept, &bytes)?;
        files::remove_tree(&path(repo, spec)).map(|()| Some(kept))
    }

    pub fn is_gated(&self) -> bool {
        self.mode.is_some()
    }

    /// What a gate in a route is about.
    pub fn about(&self, gate: &str, subject: &Subject, settings: &GateSettings) -> Digest {
        let versioning = (gate == Gate::Release.as_str()).then_some(self.has_no_version);
        Digest::of_json(&(gate, subject, self.mode, &settings.checklist, versioning))
    }

    pub fn approval(&self, gate: &str, about: Digest) -> Option<&Approval> {
        self.approvals.get(gate).filter(|approval| approval.about == about)
    }

    pub fn has_opened(&self, gate: Gate, subject: &Subject, basis: Digest, settings: &GateSettings) -> bool {
        self.basis.is_none_or(|asked| asked == basis)
            && self.approval(gate.as_str(), self.about(gate.as_str(), subject, settings)).is_some()
    }

    /// Takes back every answer about the change, if that now has another basis. The same files are then another change.
    pub fn rest_on(&mut self, basis: Digest) {
        if self.basis.replace(basis).is_some_and(|earlier| earlier != basis) {
            self.approvals.retain(|gate, _| gate == Gate::Approve.as_str());
            self.question = None;
        }
    }

    /// Asking the same again keeps its token, since an operator may be signing it.
    pub fn ask(&mut self, spec: &SpecId, gate: &str, about: Digest, mut text: String) -> Asked {
        self.shut_from(gate);
        if let Some((_, reason)) = self.rejection.as_ref().filter(|(rejected, _)| rejected == gate) {
            text += &format!(" It was rejected before: {reason}");
        }
        let same = self
            .question
            .take()
            .filter(|asked| asked.gate == gate && asked.about == about && asked.text == text);
        let fresh = || token(gate, spec.as_str(), Digest::of_json(&(about, rand::random::<[u8; 32]>())));
        self.question
            .insert(Asked {
                gate: gate.into(),
                about,
                text,
                token: same.map_or_else(fresh, |asked| asked.token),
            })
            .clone()
    }

    pub fn open(&mut self, asked: Asked, who: String, how: &str, signature: Option<String>) {
        let Asked { gate, about, text, token } = asked;
        self.needs_rework &= self.rejection.take_if(|(rejected, _)| *rejected == gate).is_none();
        self.approvals
            .insert(gate, Approval { about, text, who, how: how.into(), time: now_s(), token, signature });
        self.question = None;
    }

    /// Takes back the answers to this gate and to those after it.
    pub fn shut_from(&mut self, gate: &str) {
        self.approvals.retain(|other, _| {
            other != gate && Gate::named(gate).is_none_or(|gate| Gate::named(other) < Some(gate))
        });
    }

    /// The keys that may sign. `None` if no signature is needed.
    pub fn signers(&self, settings: &GateSettings) -> Option<Vec<String>> {
        let is_current = |key: &&String| self.operators.is_empty() || self.operators.contains(key);
        (!self.operators.is_empty() || !settings.operators.is_empty())
            .then(|| settings.operators.iter().filter(is_current).cloned().collect())
    }

    /// The first gate with no answer on record.
    pub fn next_gate(&self) -> Gate {
        let is_ahead = |gate: &Gate| {
            !self.approvals.contains_key(gate.as_str())
                || (*gate == Gate::Release && self.release.merge.is_none())
        };
        Gate::ALL.into_iter().find(is_ahead).filter(|_| self.release.merge.is_none()).unwrap_or(Gate::Finish)
    }

    /// The command of `gate`. Without `--no-version`, a release would go back to needing a version.
    pub fn command_for(&self, gate: Gate, spec: &SpecId) -> String {
        let flag = if gate == Gate::Release && self.has_no_version { " --no-version" } else { "" };
        format!("stagekeep {} {spec}{flag}", gate.as_str())
    }

    /// The names among `now` that differ from when it began.
    pub fn skew(&self, now: &BTreeMap<String, String>) -> Vec<String> {
        self.tools
            .iter()
            .filter(|(name, then)| now.get(*name).is_some_and(|now| now != *then))
            .map(|(name, _)| name.clone())
            .collect()
    }
}

fn path(repo: &Repo, spec: &SpecId) -> PathBuf {
    repo.state_dir().join(format!("gates/{spec}.json"))
}
