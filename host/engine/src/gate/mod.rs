//! Gates: the points at which a person has to say yes before a spec goes on. A spec's [`Ledger`] records the
//! questions and answers. An answer counts only for its own question, and only until what was approved changes.

mod records;
pub mod session;
pub mod signature;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use self::records::{Approval, ApprovedBy, LastCheck, Rejection};
pub use self::records::{Asked, Release};
use crate::base::{Digest, Result, files, now_s};
use crate::config::GateSettings;
use crate::evidence::Subject;
use crate::policy::Name;
use crate::repo::Repo;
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

/// The stored record of one spec's gates.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    /// `None` for a spec that is not on the gated route. Such a spec has a ledger if the project put a gate
    /// in its route.
    #[serde(rename = "mode")]
    pub work_kind: Option<WorkKind>,
    /// `--by-hand`: the person writes the plan and the code.
    pub is_by_hand: bool,
    /// `--no-version`: the release gets no new version and no tag.
    pub has_no_version: bool,
    /// The operators' keys when the spec began, so that an edit to the config can't add a signer or end signing.
    pub operators: Vec<String>,
    /// The version of stagekeep and the digest of each stage, when the spec began.
    pub tools: BTreeMap<String, String>,
    pub question: Option<Asked>,
    /// By the gate's name.
    pub approvals: BTreeMap<String, Approval>,
    /// Stays until the rejected gate gets a yes.
    pub rejection: Option<Rejection>,
    /// Whether an agent still has to rework the change after the rejection.
    pub needs_rework: bool,
    pub checks: BTreeMap<Name, LastCheck>,
    pub release: Release,
    /// The change's basis when a gate last asked: a digest of what the change started from, and of the parts of the
    /// change that a snapshot of its files doesn't show.
    #[serde(default)]
    pub basis: Option<Digest>,
}

impl Gate {
    pub const ALL: [Self; 4] = [Self::Approve, Self::Verify, Self::Release, Self::Finish];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Verify => "verify",
            Self::Release => "release",
            Self::Finish => "finish",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|gate| gate.as_str() == name)
    }

    /// The gate that follows this gate.
    pub fn after(self) -> Option<Self> {
        Self::ALL.get(self as usize + 1).copied()
    }
}

/// The heading of a gate's question: `Approve?`, `Verified?`, and so on.
pub fn title(gate: &str) -> String {
    if gate == Gate::Verify.as_str() {
        "Verified?".into()
    } else {
        format!("{}{}?", gate[..1].to_uppercase(), &gate[1..])
    }
}

/// The text that an operator signs. It names the gate and the spec or run, so that the signer sees what they approve.
pub fn token(gate: &str, spec_or_run: &str, unique: Digest) -> String {
    format!("gate:{gate}:{spec_or_run}:{}", &unique.hex()[..32])
}

/// The command that answers `gate`.
pub fn answer_command(gate: &str, spec: &str, is_gated: bool) -> String {
    if is_gated && Gate::named(gate).is_some() {
        format!("stagekeep {gate} {spec} --confirmed")
    } else {
        format!("stagekeep confirm {spec} {gate}")
    }
}

impl Ledger {
    /// Reads the spec's ledger. It is empty if none is stored.
    pub fn load(repo: &Repo, spec: &SpecId) -> Result<Self> {
        let remedy = format!("run `stagekeep abort {spec}`, which keeps its work");
        Ok(files::read_versioned(&path(repo, spec), FORMAT, &remedy)?.unwrap_or_default())
    }

    /// Applies `change` to the stored ledger. The caller must hold the spec's lease.
    pub fn update<T>(repo: &Repo, spec: &SpecId, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let mut ledger = Self { format: FORMAT, ..Self::load(repo, spec)? };
        let result = change(&mut ledger);
        files::write_json(&path(repo, spec), &ledger)?;
        Ok(result)
    }

    /// Takes the spec off its gates by moving its ledger aside, where it stays as evidence. Returns the new path.
    pub fn archive(repo: &Repo, spec: &SpecId) -> Result<Option<PathBuf>> {
        let Some(bytes) = files::read_within(&path(repo, spec), u64::MAX)? else { return Ok(None) };
        let kept = repo.state_dir().join(format!("gates/ended/{spec}-{}.json", now_s()));
        files::write_whole(&kept, &bytes)?;
        files::remove_tree(&path(repo, spec))?;
        Ok(Some(kept))
    }

    /// Whether `start` put the spec on the gated route.
    pub fn is_gated(&self) -> bool {
        self.work_kind.is_some()
    }

    /// The digest of all that a yes at `gate` approves, for a gate that is a step of a route.
    pub fn about(&self, gate: &str, subject: &Subject, settings: &GateSettings) -> Digest {
        let versioning = (gate == Gate::Release.as_str()).then_some(self.has_no_version);
        Digest::of_json(&(gate, subject, self.work_kind, &settings.checklist, versioning))
    }

    /// The yes at `gate`, if it was given for `about`.
    pub fn approval(&self, gate: &str, about: Digest) -> Option<&Approval> {
        self.approvals.get(gate).filter(|approval| approval.about == about)
    }

    /// Whether `gate` has a yes for this very subject and basis.
    pub(crate) fn has_opened(
        &self,
        gate: Gate,
        subject: &Subject,
        basis: Digest,
        settings: &GateSettings,
    ) -> bool {
        self.basis.is_none_or(|asked| asked == basis)
            && self.approval(gate.as_str(), self.about(gate.as_str(), subject, settings)).is_some()
    }

    /// Records the change's basis. A new basis withdraws every yes but the plan's, since the same files on another
    /// basis are another change.
    pub(crate) fn set_basis(&mut self, basis: Digest) {
        if self.basis.replace(basis).is_some_and(|earlier| earlier != basis) {
            self.approvals.retain(|gate, _| gate == Gate::Approve.as_str());
            self.question = None;
        }
    }

    /// Records a question at `gate`, and withdraws any yes there and at later gates. A question that is asked again
    /// keeps its token, since an operator may be signing it.
    pub fn ask(&mut self, spec: &SpecId, gate: &str, about: Digest, mut text: String) -> Asked {
        self.shut_from(gate);
        if let Some(rejection) = self.rejection_at(gate) {
            let full_stop = if rejection.reason.ends_with(['.', '!', '?']) { "" } else { "." };
            text += &format!(" It was rejected before: {}{full_stop}", rejection.reason);
        }
        let token = match self.question.take() {
            Some(asked) if asked.gate == gate && asked.about == about && asked.text == text => asked.token,
            _ => token(gate, spec.as_str(), Digest::of_json(&(about, rand::random::<[u8; 32]>()))),
        };
        self.question.insert(Asked { gate: gate.into(), about, text, token }).clone()
    }

    pub(crate) fn rejection_at(&self, gate: &str) -> Option<&Rejection> {
        self.rejection.as_ref().filter(|rejection| rejection.gate == gate)
    }

    /// Records a yes to `asked`, which ends any rejection at that gate.
    pub fn open(&mut self, asked: Asked, who: String, how: ApprovedBy, signature: Option<String>) {
        let Asked { gate, about, text, token } = asked;
        if self.rejection_at(&gate).is_some() {
            self.rejection = None;
            self.needs_rework = false;
        }
        self.approvals.insert(gate, Approval { about, text, who, how, time: now_s(), token, signature });
        self.question = None;
    }

    /// Withdraws the yes at `gate`. For a bundled gate, also withdraws those at the later bundled gates.
    pub(crate) fn shut_from(&mut self, gate: &str) {
        self.approvals.retain(|other, _| {
            other != gate && Gate::named(gate).is_none_or(|gate| Gate::named(other) < Some(gate))
        });
    }

    /// The keys that may sign. `None` if no signature is needed.
    pub(crate) fn signers(&self, settings: &GateSettings) -> Option<Vec<String>> {
        let was_there_at_start = |key: &&String| self.operators.is_empty() || self.operators.contains(key);
        if self.operators.is_empty() && settings.operators.is_empty() {
            return None;
        }
        Some(settings.operators.iter().filter(was_there_at_start).cloned().collect())
    }

    /// The first gate that has no yes on record. `Release` stays the next gate until the merge is done.
    pub(crate) fn next_gate(&self) -> Gate {
        if self.release.merge.is_some() {
            return Gate::Finish;
        }
        let lacks_yes = |gate: &Gate| !self.approvals.contains_key(gate.as_str());
        [Gate::Approve, Gate::Verify].into_iter().find(lacks_yes).unwrap_or(Gate::Release)
    }

    /// The command that takes the spec to `gate`. It repeats `--no-version`, which a plain `release` would withdraw.
    pub(crate) fn command_for(&self, gate: Gate, spec: &SpecId) -> String {
        let flag = if gate == Gate::Release && self.has_no_version { " --no-version" } else { "" };
        format!("stagekeep {} {spec}{flag}", gate.as_str())
    }

    /// The names of the tools in `now` that have changed since the spec began.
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
