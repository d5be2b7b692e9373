//! What the host knows about a spec that is being built. The spec itself lives in its worktree meanwhile.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::SpecId;
use crate::base::{Digest, Result, files};
use crate::policy::Name;
use crate::repo::{ObjectId, Repo};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Flight {
    pub format: u32,
    pub spec: SpecId,
    /// `false` for a pull request that `land` took up, which has only a made-up id.
    pub has_spec: bool,
    pub pull: Option<u64>,
    pub branch: String,
    /// The branch that it is to be merged into.
    pub base: String,
    pub worktree: PathBuf,
    /// The worktree's git folder, as git made it. Set once the take-off is complete.
    pub git_dir: Option<PathBuf>,
    /// The last commit whose tree was reviewed, or else where the branch began.
    pub checkpoint: ObjectId,
    /// The checks have passed before any edit, or the branch came with work on it.
    pub has_baseline: bool,
    /// Its tasks came from the `plan` stage.
    pub is_planned: bool,
    pub strikes: u8,
    /// How often a landing has pushed a fix.
    pub fixes: u32,
    /// In seconds since 1970.
    pub pushed_at: Option<i64>,
    pub last_failure: String,
    /// What a stage asked the person, and the hash of the spec that didn't answer it.
    pub question: Option<(String, Digest)>,
    /// Each stage, choice and reason.
    pub decisions: Vec<(Name, String, String)>,
    pub stages: BTreeMap<Name, Digest>,
    /// The changes to protected places that the person has let through.
    pub allowed_places: Option<Digest>,
    pub merged: Option<ObjectId>,
    /// The head that this clone last put under the spec's claim, or took from it.
    #[serde(default)]
    pub shared: Option<ObjectId>,
}

impl Flight {
    pub fn new(spec: SpecId, branch: String, base: String, worktree: PathBuf, checkpoint: ObjectId) -> Self {
        let (git_dir, has_baseline, is_planned, strikes, fixes, pushed_at) = Default::default();
        let (last_failure, decisions, stages, allowed_places, merged, question, shared) = Default::default();
        Self {
            format: FORMAT,
            spec,
            has_spec: true,
            pull: None,
            branch,
            base,
            worktree,
            git_dir,
            checkpoint,
            has_baseline,
            is_planned,
            strikes,
            fixes,
            pushed_at,
            last_failure,
            question,
            decisions,
            stages,
            allowed_places,
            merged,
            shared,
        }
    }

    pub fn for_pull(self, number: u64) -> Self {
        Self { has_spec: false, pull: Some(number), has_baseline: true, ..self }
    }

    /// Its take-off is complete, and its worktree is still there.
    pub fn has_worktree(&self) -> bool {
        self.git_dir.is_some() && self.worktree.exists()
    }

    /// The branch in this clone that commits go to.
    pub fn local_branch(&self) -> String {
        if self.has_spec { self.branch.clone() } else { format!("stagekeep/{}", self.spec) }
    }

    pub fn load(repo: &Repo, spec: &SpecId) -> Result<Option<Self>> {
        files::read_versioned(
            &folder(repo, spec).join("flight.json"),
            FORMAT,
            "remove that file: the spec's branch holds its work",
        )
    }

    pub fn all(repo: &Repo) -> Result<Vec<Self>> {
        let specs = files::names_in(&repo.state_dir().join("flights"))?
            .into_iter()
            .filter_map(|name| SpecId::parse(&name));
        specs.filter_map(|spec| Self::load(repo, &spec).transpose()).collect()
    }

    pub fn save(&self, repo: &Repo) -> Result<()> {
        files::write_json(&folder(repo, &self.spec).join("flight.json"), self)
    }

    /// The caller holds the spec's lease.
    pub fn update(repo: &Repo, spec: &SpecId, change: impl FnOnce(&mut Self)) -> Result<()> {
        let Some(mut flight) = Self::load(repo, spec)? else { return Ok(()) };
        let before = Digest::of_json(&flight);
        change(&mut flight);
        if Digest::of_json(&flight) == before { Ok(()) } else { flight.save(repo) }
    }

    pub fn forget(&self, repo: &Repo) -> Result<()> {
        files::remove_tree(&folder(repo, &self.spec))
    }

    /// Holds a `.flow/` with the spec's files as they were in the checkout, or after the merge as they ended.
    pub fn copy(&self, repo: &Repo) -> PathBuf {
        folder(repo, &self.spec).join("copy")
    }

    /// `None` if a live process holds the spec. A dead one's lease is free at once.
    pub fn lease(repo: &Repo, spec: &SpecId) -> Result<Option<File>> {
        files::lock_soon(&lease_path(repo, spec))
    }

    pub fn is_leased(repo: &Repo, spec: &SpecId) -> bool {
        files::is_locked(&lease_path(repo, spec))
    }
}

fn folder(repo: &Repo, spec: &SpecId) -> PathBuf {
    repo.state_dir().join("flights").join(spec.as_str())
}

fn lease_path(repo: &Repo, spec: &SpecId) -> PathBuf {
    repo.state_dir().join("leases").join(spec.as_str())
}
