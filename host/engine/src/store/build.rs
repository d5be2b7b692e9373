//! The stored state of a spec that is being built. Meanwhile, the spec's own files are in its worktree. The state is
//! in `flights/<spec>/flight.json`, a name that the stored format fixes.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::SpecId;
use crate::base::{Digest, Error, Result, files};
use crate::policy::Name;
use crate::repo::link::{self, Link};
use crate::repo::{ObjectId, Repo, RepoPath, Snapshots, Worktree, branches, operations};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BuildState {
    pub format: u32,
    pub spec: SpecId,
    /// `false` for a pull request that `land` adopted. `spec` is then a made-up id.
    pub has_spec: bool,
    pub pull: Option<u64>,
    pub branch: String,
    /// The branch that `branch` is to be merged into.
    pub base: String,
    pub worktree: PathBuf,
    /// The worktree's git folder, as git made it. Set once the worktree is complete.
    pub git_dir: Option<PathBuf>,
    /// The last commit whose tree was reviewed, or else where the branch began.
    pub checkpoint: ObjectId,
    /// The checks have passed before any edit, or the branch came with work on it.
    pub has_baseline: bool,
    /// The spec's tasks came from the `plan` stage.
    pub is_planned: bool,
    pub strikes: u8,
    /// How often a landing has pushed a fix.
    pub fixes: u32,
    /// When the branch was last pushed, in seconds since 1970.
    pub pushed_at: Option<i64>,
    pub last_failure: String,
    /// What a stage has asked the person.
    pub question: Option<Blocker>,
    pub decisions: Vec<StageDecision>,
    pub stages: BTreeMap<Name, Digest>,
    /// The digest of the changes to protected paths that the person has approved.
    pub allowed_places: Option<Digest>,
    pub merged: Option<ObjectId>,
    /// The head that this clone last put under the spec's claim, or took from it.
    pub shared: Option<ObjectId>,
    /// The newest commit of the base that the branch was last seen to hold.
    #[serde(default)]
    pub built_on: Option<ObjectId>,
    /// Set where a review covers the branch up to `checkpoint`.
    #[serde(default)]
    pub reviewed: Option<Reviewed>,
    /// The checkout that the worktree was made from.
    #[serde(default)]
    pub checkout: Option<PathBuf>,
}

/// A choice that a stage made on the person's behalf. It is stored as a list of its fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "(Name, String, String)", into = "(Name, String, String)")]
pub struct StageDecision {
    pub stage: Name,
    pub choice: String,
    pub reason: String,
}

impl From<(Name, String, String)> for StageDecision {
    fn from((stage, choice, reason): (Name, String, String)) -> Self {
        Self { stage, choice, reason }
    }
}

impl From<StageDecision> for (Name, String, String) {
    fn from(StageDecision { stage, choice, reason }: StageDecision) -> Self {
        (stage, choice, reason)
    }
}

/// Something that a person has to settle by editing the spec. It is stored as a list of its fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "(String, Digest)", into = "(String, Digest)")]
pub struct Blocker {
    pub text: String,
    /// The hash of the spec's text that did not settle it. Any other text is given a try.
    pub spec_hash: Digest,
}

impl From<(String, Digest)> for Blocker {
    fn from((text, spec_hash): (String, Digest)) -> Self {
        Self { text, spec_hash }
    }
}

impl From<Blocker> for (String, Digest) {
    fn from(Blocker { text, spec_hash }: Blocker) -> Self {
        (text, spec_hash)
    }
}

/// The review that the next one may build on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reviewed {
    /// The reviewer's settings and the base, as its receipt names them.
    pub terms: Digest,
    /// The hash of the spec's text.
    pub spec: Option<Digest>,
    /// The paths that the reviewer could neither be shown nor read.
    pub unseen: Vec<RepoPath>,
}

impl BuildState {
    pub fn new(spec: SpecId, branch: String, base: String, worktree: PathBuf, checkpoint: ObjectId) -> Self {
        Self {
            format: FORMAT,
            spec,
            has_spec: true,
            pull: None,
            branch,
            base,
            worktree,
            git_dir: None,
            checkpoint,
            has_baseline: false,
            is_planned: false,
            strikes: 0,
            fixes: 0,
            pushed_at: None,
            last_failure: String::new(),
            question: None,
            decisions: Vec::new(),
            stages: BTreeMap::new(),
            allowed_places: None,
            merged: None,
            shared: None,
            built_on: None,
            reviewed: None,
            checkout: None,
        }
    }

    pub(crate) fn for_pull(self, number: u64) -> Self {
        Self { has_spec: false, pull: Some(number), has_baseline: true, ..self }
    }

    /// Whether the worktree was made completely, still exists, and belongs to this repository.
    pub fn has_worktree(&self) -> bool {
        matches!(self.link(), Link::Sound | Link::Broken)
    }

    pub fn link(&self) -> Link {
        match &self.git_dir {
            Some(git_dir) if !Worktree::is_half_made(&self.worktree) => {
                Link::between(&self.worktree, git_dir)
            }
            _ => Link::Missing,
        }
    }

    pub(crate) fn open_worktree(&self, snapshots: &Arc<Snapshots>) -> Worktree {
        Worktree::open(snapshots, &self.worktree)
    }

    /// Fails if the worktree's files can't be taken for the branch's: the worktree is lost, is on another branch, is
    /// sparse, or is in the middle of a rebase or a merge.
    pub(crate) fn require_worktree_on_branch(&self, repo: &Repo) -> Result<()> {
        let place = self.worktree.display();
        let branch = self.local_branch();
        let (Some(git_dir), Link::Sound) = (&self.git_dir, self.link()) else {
            return Err(Error::needs_person(format!(
                "the worktree {place} was moved or damaged during the run"
            ))
            .hint("run again, and it is repaired or made anew"));
        };
        if let Some(operation) = operations::unfinished(git_dir) {
            return Err(Error::needs_person(format!("{operation} is unfinished in {place}"))
                .hint("finish or abort it, and run again"));
        }
        if branches::current(repo, git_dir)?.as_ref() != Some(&branch) {
            return Err(Error::needs_person(format!("the worktree {place} is not on the branch `{branch}`"))
                .hint(format!("run `git switch {branch}` there, and run again")));
        }
        if branches::is_sparse(repo, git_dir)? {
            return Err(Error::needs_person(format!(
                "the worktree {place} is sparse, so its missing files would count as removed"
            ))
            .hint("run `git sparse-checkout disable` there, and run again"));
        }
        Ok(())
    }

    /// `repo` itself or, if `repo` is a spec's worktree, the user's checkout. A build has to run from the checkout,
    /// since it reads the config there and ends by removing the worktree.
    pub fn users_checkout(repo: &Repo) -> Result<Repo> {
        if repo.git_dir == repo.common_dir {
            return Ok(repo.clone());
        }
        let Some(build) = Self::all(repo)?.into_iter().find(|build| build.worktree == repo.root) else {
            return Ok(repo.clone());
        };
        let main = repo.common_dir.parent().map(ToOwned::to_owned);
        let mut found = build.checkout.into_iter().chain(main).filter_map(|root| Repo::discover(&root).ok());
        found
            .find(|checkout| checkout.common_dir == repo.common_dir && checkout.root != repo.root)
            .ok_or_else(|| {
                Error::input(format!(
                    "this is the worktree of {}, and the checkout that it came from is gone",
                    build.spec
                ))
                .hint("run it from another checkout of the repository")
            })
    }

    /// The worktrees of specs whose stored state is lost, each as the spec, the worktree's folder and its git
    /// folder.
    pub fn orphans(repo: &Repo) -> Result<Vec<(SpecId, PathBuf, PathBuf)>> {
        let parent = repo.common_dir.join("worktrees");
        let orphan = |name: String| {
            let git_dir = parent.join(name);
            let root = link::registered_folder(&git_dir)?;
            let own = root
                .parent()
                .filter(|own| own.ancestors().nth(2).is_some_and(|it| it.ends_with("stagekeep/worktrees")))?;
            let spec = SpecId::parse(own.file_name()?.to_str()?.strip_prefix("spec-")?)?;
            (!folder(repo, &spec).join("flight.json").exists()).then_some((spec, root, git_dir))
        };
        Ok(files::names_in(&parent)?.into_iter().filter_map(orphan).collect())
    }

    /// The branch in this clone that commits go to.
    pub(crate) fn local_branch(&self) -> String {
        if self.has_spec { self.branch.clone() } else { format!("stagekeep/{}", self.spec) }
    }

    pub fn load(repo: &Repo, spec: &SpecId) -> Result<Option<Self>> {
        let remedy = "remove that file: the spec's branch holds its work";
        let path = folder(repo, spec).join("flight.json");
        let Some(mut build) = files::read_versioned::<Self>(&path, FORMAT, remedy)? else { return Ok(None) };
        // The repository may have been moved or copied since, and the old path is then not ours to touch.
        if let Some(git_dir) = &mut build.git_dir {
            *git_dir = repo.common_dir.join("worktrees").join(git_dir.file_name().unwrap_or_default());
        }
        Ok(Some(build))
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

    /// Changes the stored state, if the spec has one. The caller holds the spec's lease.
    pub fn update(repo: &Repo, spec: &SpecId, change: impl FnOnce(&mut Self)) -> Result<()> {
        let Some(mut build) = Self::load(repo, spec)? else { return Ok(()) };
        let before = Digest::of_json(&build);
        change(&mut build);
        if Digest::of_json(&build) == before { Ok(()) } else { build.save(repo) }
    }

    pub fn forget(&self, repo: &Repo) -> Result<()> {
        files::remove_tree(&folder(repo, &self.spec))
    }

    /// A folder whose `.flow/` has the spec's files as they were in the checkout or, after the merge, as they were
    /// merged.
    pub fn copy(&self, repo: &Repo) -> PathBuf {
        folder(repo, &self.spec).join("copy")
    }

    /// Takes the lock that lets one process build the spec. `None` if a live process holds it. The lock of a process
    /// that died is free at once.
    pub fn lease(repo: &Repo, spec: &SpecId) -> Result<Option<File>> {
        files::lock_soon(&lease_path(repo, spec))
    }

    pub(crate) fn is_leased(repo: &Repo, spec: &SpecId) -> bool {
        files::is_locked(&lease_path(repo, spec))
    }
}

fn folder(repo: &Repo, spec: &SpecId) -> PathBuf {
    repo.state_dir().join("flights").join(spec.as_str())
}

fn lease_path(repo: &Repo, spec: &SpecId) -> PathBuf {
    repo.state_dir().join("leases").join(spec.as_str())
}
