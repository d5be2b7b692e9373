//! Claims say which machine builds a spec. A claim is a commit under `refs/stagekeep/claims/`, which is replaced on
//! the remote atomically. The commit's parent is the work so far, so one push renews the lease, saves the work and
//! locks out an earlier holder. No branch moves, so no CI runs on work that has not been checked.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Forge, Remote};
use crate::base::{Digest, Error, Result, files, lock, now_s};
use crate::policy::Name;
use crate::repo::{ObjectId, Repo, Snapshots, commit};
use crate::store::{Blocker, SpecId, StageDecision};

const FORMAT: u32 = 1;
const REMOTE_REFS: &str = "refs/stagekeep/claims/";
/// This clone's copies of the remote's claims.
const LOCAL_REFS: &str = "refs/stagekeep/seen-claims/";

/// A claim. Its commit has this as JSON for a message.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    format: u32,
    /// The random name of the clone that wrote the claim.
    pub holder: String,
    /// When the lease ends, in seconds since 1970.
    pub expires: i64,
    /// Makes every claim's commit unique. Pushing the commit that a ref already has succeeds, so two equal claims
    /// would both win.
    nonce: u64,
    pub strikes: u8,
    /// What a person has to settle first. Its hash is of the spec on the base branch.
    pub held_back: Option<Blocker>,
    pub is_planned: bool,
    pub decisions: Vec<StageDecision>,
    pub stages: BTreeMap<Name, Digest>,
    /// The head of the branch, with the work so far.
    #[serde(skip)]
    pub work: Option<ObjectId>,
    /// The claim's commit. `None` for a claim that is not on the remote.
    #[serde(skip)]
    id: Option<ObjectId>,
}

/// A claim that we hold, and renew until this is dropped.
pub struct Lease {
    held: Arc<HeldClaim>,
    _heartbeat: mpsc::Sender<()>,
}

struct HeldClaim {
    forge: Arc<dyn Forge>,
    spec: SpecId,
    length: Duration,
    /// `None` once the claim has been released or lost.
    claim: Mutex<Option<Claim>>,
}

impl Claim {
    /// Fetches every claim from the remote.
    pub fn all(forge: &dyn Forge) -> Result<BTreeMap<SpecId, Self>> {
        let remote = remote_of(forge)?;
        remote.fetch_refs(&["--prune", &format!("+{REMOTE_REFS}*:{LOCAL_REFS}*")])?;
        let format = "--format=%(refname:strip=3) %(objectname) %(parent)%00%(contents)%00";
        let listed = remote.repo.git("for-each-ref").args([format, LOCAL_REFS]).line()?;
        let one = |record: &str| {
            let (ids, json) = record.split_once('\0')?;
            let mut ids = ids.split(' ');
            let spec = SpecId::parse(ids.next()?)?;
            let [id, work] = [(); 2].map(|()| ObjectId::parse(ids.next()?).ok());
            let claim = serde_json::from_str::<Self>(json.trim_end_matches('\0')).ok();
            // A claim that we can't read counts as held for ever. To take it could build its spec twice.
            let unreadable =
                || Self { holder: "a newer stagekeep".into(), expires: i64::MAX, ..Self::default() };
            Some((
                spec,
                Self { id, work, ..claim.filter(|claim| claim.format == FORMAT).unwrap_or_else(unreadable) },
            ))
        };
        Ok(listed.split("\0\n").filter_map(one).collect())
    }

    pub fn is_live(&self) -> bool {
        self.expires > now_s()
    }

    /// Whether another clone holds the claim now. Within one clone, the spec's lock file decides who builds.
    pub(crate) fn is_anothers(&self, repo: &Repo) -> Result<bool> {
        Ok(self.is_live() && self.holder != holder(repo)?)
    }

    /// Puts `new` in this claim's place, or with `None` removes it. `false` if someone else got there first.
    pub fn replace(&mut self, forge: &dyn Forge, spec: &SpecId, new: Option<Self>) -> Result<bool> {
        let remote = remote_of(forge)?;
        let new = new.map(|claim| claim.committed(&remote.repo)).transpose()?.unwrap_or_default();
        if let Some(work) = &new.work
            && new.work != self.work
        {
            remote.push_large_files(work)?;
        }
        let has_won = remote.swap(&format!("{REMOTE_REFS}{spec}"), self.id.as_ref(), new.id.as_ref())?;
        if has_won {
            *self = new;
        }
        Ok(has_won)
    }

    fn committed(self, repo: &Repo) -> Result<Self> {
        let claim = Self { format: FORMAT, nonce: rand::random(), holder: holder(repo)?, ..self };
        let empty = Snapshots::new(repo).of_stored(Vec::new(), Vec::new())?;
        let message = serde_json::json!(claim).to_string();
        let id = commit::commit_tree(repo, &empty.id, claim.work.as_ref().as_slice(), &message, now_s())?;
        Ok(Self { id: Some(id), ..claim })
    }
}

impl Lease {
    /// Takes the claim for `length`, and starts renewing it. `None` if the claim on the remote is no longer `seen`.
    pub fn take(
        forge: &Arc<dyn Forge>,
        spec: &SpecId,
        mut seen: Claim,
        length: Duration,
    ) -> Result<Option<Self>> {
        let ours = Claim { expires: end_of(length), ..seen.clone() };
        if !seen.replace(&**forge, spec, Some(ours))? {
            return Ok(None);
        }
        let held = Arc::new(HeldClaim {
            forge: forge.clone(),
            spec: spec.clone(),
            length,
            claim: Mutex::new(Some(seen)),
        });
        let renewing = held.clone();
        let (heartbeat, stopped) = mpsc::channel();
        std::thread::spawn(move || {
            while stopped.recv_timeout(length / 4) == Err(RecvTimeoutError::Timeout) {
                // Errors are ignored here, since the run's own next call of `renew` reports them.
                let _ = renewing.renew(|_| ());
            }
        });
        Ok(Some(Self { held, _heartbeat: heartbeat }))
    }

    pub fn claim(&self) -> Claim {
        lock(&self.held.claim).clone().unwrap_or_default()
    }

    /// Applies `change` to the claim and extends the lease. Fails once another worker has taken over.
    pub(crate) fn renew(&self, change: impl FnOnce(&mut Claim)) -> Result<()> {
        self.held.renew(change)
    }

    /// Ends the lease. Leaves `last` on the remote for the next worker, or with `None` removes the claim.
    pub fn release(&self, last: Option<Claim>) -> Result<()> {
        let Some(mut claim) = lock(&self.held.claim).take() else { return Ok(()) };
        let last = last.map(|last| Claim { expires: 0, ..last });
        claim.replace(&*self.held.forge, &self.held.spec, last).map(drop)
    }
}

impl HeldClaim {
    fn renew(&self, change: impl FnOnce(&mut Claim)) -> Result<()> {
        let mut slot = lock(&self.claim);
        if let Some(claim) = &mut *slot {
            let mut next = Claim { expires: end_of(self.length), ..claim.clone() };
            change(&mut next);
            if claim.replace(&*self.forge, &self.spec, Some(next))? {
                return Ok(());
            }
        }
        *slot = None;
        Err(Error::needs_person(format!("another worker has taken over {}", self.spec)).hint(
            "nothing more was pushed from here; if this machine stalls often, give `--claim` a longer lease",
        ))
    }
}

fn end_of(length: Duration) -> i64 {
    now_s().saturating_add_unsigned(length.as_secs().saturating_add(1))
}

fn remote_of(forge: &dyn Forge) -> Result<&Remote> {
    forge.remote().ok_or_else(|| {
        Error::input("claims are kept on a server, and this project uses the `git` forge")
            .hint("set `kind` under [forge]; on one machine, `--all --jobs N` needs no claims")
    })
}

/// This clone's name in claims. The name is random, so it says nothing about the machine.
fn holder(repo: &Repo) -> Result<String> {
    let path = repo.state_dir().join("worker");
    let _lock = files::wait_for_lock(&path.with_extension("lock"))?;
    if let Ok(name) = std::fs::read_to_string(&path) {
        return Ok(name);
    }
    let name = format!("{:016x}", rand::random::<u64>());
    files::write_whole(&path, name.as_bytes()).map(|()| name)
}
