//! Every way in which a run's commits leave this machine or reach the base, and what each way needs first.

use serde::{Deserialize, Serialize};

use super::spec_build::{NOT_COMMITTED, head_of};
use super::{
    Effects, Evidence, SpecBuild, broken_rule, confirm, is_committed, pull_body, refuse_dropped_commits,
};
use crate::base::{Digest, Error, Result, interrupt, now_s};
use crate::config::Role;
use crate::forge::{Consent, MergeFacts, Mergeable, Permit, PullRequest};
use crate::gate::Gate;
use crate::repo::{MergedTree, ObjectId, RepoPath, branches, history};
use crate::view::Tree;

/// How long a forge gets to work out whether a pull request can be merged.
const MERGEABLE_WAIT_SECONDS: u32 = 15;

/// Publishes one tree of a spec's branch.
pub struct Publisher<'a> {
    effects: &'a Effects,
    build: &'a SpecBuild,
    tree: &'a Tree,
    /// The commit whose history has been scanned for secrets. No other commit is pushed or merged.
    scanned: Option<&'a ObjectId>,
}

/// The result of an action that the host's rules may forbid. The journal holds it, in the shape of a `Result`.
#[derive(Serialize, Deserialize)]
pub(super) enum Permitted<T> {
    #[serde(rename = "Ok")]
    Done(T),
    /// With the reason.
    #[serde(rename = "Err")]
    Forbidden(String),
}

/// The changed paths that need a person's yes, with a digest of those changes.
type Unapproved = (Digest, Vec<RepoPath>);

impl<'a> Publisher<'a> {
    pub fn new(effects: &'a Effects, tree: &'a Tree, scanned: Option<&'a ObjectId>) -> Result<Self> {
        Ok(Self { effects, build: effects.build()?, tree, scanned })
    }

    /// Why the branch may not leave this machine or be offered for merging. `None` if it may. The person is asked
    /// about changes that need their yes.
    pub(super) fn objection(&self) -> Result<Option<String>> {
        let (objection, unapproved): (Option<String>, Option<Unapproved>) =
            self.effects.log().once("evidence", "publish", &self.tree.id()?, |_| {
                if self.only_updates_a_named_pull()? {
                    return Ok((self.missing_checks()?, None));
                }
                Ok((self.missing_evidence()?, self.unapproved()?))
            })?;
        if objection.is_some() {
            return Ok(objection);
        }
        let Some((digest, paths)) = unapproved else { return Ok(None) };
        let state = self.build.state()?;
        let changes = self.build.change_set(self.tree)?.with_reasons(&paths);
        if !confirm(self.effects, format!("branch `{}` changes {changes}. Publish it?", state.branch))? {
            let paths = paths.iter().map(RepoPath::as_str).collect::<Vec<_>>().join(", ");
            return Err(Error::needs_person(format!("you refused the change to {paths}"))
                .hint(format!("undo it in {}, and run again", state.worktree.display())));
        }
        self.build.update_state(|state| state.allowed_places = Some(digest))?;
        Ok(None)
    }

    /// Under `--claim`, renews the claim and pushes the branch with it, so that another worker could carry on. A branch
    /// with changes that need a person's yes is held back. An error once another worker has taken over.
    pub fn save_under_claim(&self) -> Result<()> {
        let Some(lease) = self.build.lease() else { return Ok(()) };
        let state = self.build.state()?;
        let head = self.outgoing_head()?;
        if self.unapproved()?.is_some() {
            return lease.renew(|_| ());
        }
        lease.renew(|claim| {
            claim.work = Some(head.clone());
            claim.held_back = None;
            claim.strikes = state.strikes;
            claim.is_planned = state.is_planned;
            claim.decisions = state.decisions;
            claim.stages = state.stages;
        })?;
        self.build.update_state(|state| state.shared = Some(head.clone()))
    }

    /// Pushes the branch, and brings the evidence in the text of its open pull request up to date.
    pub(super) fn push(&self) -> Result<()> {
        let branch = self.build.state()?.branch;
        let head = self.outgoing_head()?;
        self.save_under_claim()?;
        let pull = self.build.pull()?.filter(PullRequest::is_open);
        if pull.as_ref().is_some_and(|pull| pull.is_from_fork) {
            return Err(Error::failed("the pull request's branch is in someone else's repository"));
        }
        if pull.as_ref().is_none_or(|pull| pull.head != *head) {
            self.build.update_state(|state| state.pushed_at = Some(now_s()))?;
            self.build.forge().push(&branch, head)?;
        }
        if let Some(pull) = pull
            && let Some(summary) = pull_body::summary_in(&pull.body)
        {
            let body = self.body(&summary)?;
            if body != pull.body {
                self.build.forge().set_body(&pull, &body)?;
            }
        }
        Ok(())
    }

    /// Opens the branch's pull request, unless one is open already.
    pub(super) fn open_pull(&self, title: &str, summary: &str) -> Result<PullRequest> {
        let state = self.build.state()?;
        if self.build.pull()?.is_none_or(|pull| !pull.is_open()) {
            if let Some(lease) = self.build.lease() {
                lease.renew(|_| ())?;
            }
            self.build.forge().open(&state.branch, &state.base, title, &self.body(summary)?)?;
        }
        self.build.existing_pull()
    }

    pub(super) fn merge(&self) -> Result<Permitted<PullRequest>> {
        let Some(pull) = self.pull_once_judged()? else {
            return Ok(Permitted::Forbidden("there is no pull request".into()));
        };
        if pull.merge_commit.is_some() {
            return Ok(Permitted::Done(pull));
        }
        let state = self.build.state()?;
        let consent = self.build.consent();
        let changes = self.build.change_set(self.tree)?;
        let mut unproven = if state.has_spec { self.missing_evidence()? } else { self.missing_checks()? };
        // Naming someone else's pull request is a yes to all of it. A spec's branch may have grown since it was read.
        if (state.has_spec || consent != Consent::Named) && self.unapproved()?.is_some() {
            unproven.get_or_insert("it changes a protected place, and nobody has let that through".into());
        }
        let head = self.outgoing_head()?;
        // The worktree is removed after the merge, so this stops the merge if a person has begun to work there.
        self.effects.worktrees().holding(self.tree)?;
        match Permit::issue(
            pull,
            MergeFacts { consent, head, base: &state.base, unproven, pinned: &changes.pinned() },
        ) {
            Ok(permit) => {
                self.build.forge().merge(&permit)?;
                self.build.existing_pull().map(Permitted::Done)
            }
            Err(why) => Ok(Permitted::Forbidden(why)),
        }
    }

    /// Tags the merge and makes the forge's release. Gives the release's URL.
    pub(super) fn release(&self, tag: &str, notes: &str) -> Result<Permitted<String>> {
        if self.build.consent() == Consent::None {
            return Ok(Permitted::Forbidden("nobody consented to a merge".into()));
        }
        let ledger = self.build.ledger()?;
        let is_approved = ledger.release.tag.as_deref() == Some(tag)
            && ledger.approvals.contains_key(Gate::Release.as_str());
        if ledger.is_gated() && !is_approved {
            return Ok(Permitted::Forbidden(format!(
                "nobody has said yes to `Release?` for the tag `{tag}`"
            )));
        }
        let Some(PullRequest { merge_commit: Some(merge), base, .. }) = self.build.pull()? else {
            return Ok(Permitted::Forbidden("the pull request is not merged".into()));
        };
        self.build.forge().fetch(&base)?;
        self.build.forge().release(tag, &merge, notes).map(Permitted::Done)
    }

    /// The pull request, once the forge has worked out whether it can be merged, which takes a moment after a push.
    fn pull_once_judged(&self) -> Result<Option<PullRequest>> {
        for _ in 0..MERGEABLE_WAIT_SECONDS {
            match self.build.pull()? {
                Some(pull) if pull.is_open() && pull.mergeable == Mergeable::Unknown => {
                    interrupt::sleep(std::time::Duration::from_secs(1))?;
                }
                judged => return Ok(judged),
            }
        }
        self.build.pull()
    }

    /// The first thing that a spec's branch lacks before it may be published, in words.
    fn missing_evidence(&self) -> Result<Option<String>> {
        let ledger = self.build.ledger()?;
        if ledger.is_gated() {
            let subject = self.effects.subject(self.tree)?;
            let basis = self.build.basis(self.tree)?;
            if !ledger.has_opened(Gate::Release, &subject, basis, &self.effects.config().gates) {
                return Ok(Some("nobody has said yes to `Release?` for this tree".into()));
            }
        }
        if self.build.spec()?.is_some_and(|spec| !spec.is_finished()) {
            return Ok(Some("the spec has tasks that are not done".into()));
        }
        match self.build.evidence(self.tree)? {
            Evidence::Missing(why) => Ok(Some(why)),
            Evidence::Complete(_) => self.broken_rule(),
        }
    }

    /// The same for a pull request with no spec. That needs no review, since a person has named it.
    fn missing_checks(&self) -> Result<Option<String>> {
        if !is_committed(self.tree)? {
            return Ok(Some(NOT_COMMITTED.into()));
        }
        let required = self.build.required_evidence(self.tree)?;
        match required.check_receipts(self.effects.repo(), &self.effects.subject(self.tree)?) {
            Err(why) => Ok(Some(why)),
            Ok(_) => self.broken_rule(),
        }
    }

    fn broken_rule(&self) -> Result<Option<String>> {
        Ok(broken_rule(self.effects.config(), &self.build.ledger()?, &self.build.change_set(self.tree)?))
    }

    /// Whether the run has only merged the base into a pull request that has no spec, and that the person named.
    fn only_updates_a_named_pull(&self) -> Result<bool> {
        if self.build.state()?.has_spec || self.build.consent() != Consent::Named {
            return Ok(false);
        }
        let (Some(pull), Some(base)) = (self.build.pull()?, self.build.base()?) else { return Ok(false) };
        let repo = self.effects.repo();
        Ok(branches::merged_tree(repo, &pull.head, &base)?
            == MergedTree::Clean(history::tree_of(repo, head_of(self.tree)?)?))
    }

    /// The commit to push or merge, once it is known to hold no secret and nothing that the base has dropped.
    fn outgoing_head(&self) -> Result<&'a ObjectId> {
        let head = head_of(self.tree)?;
        if self.scanned != Some(head) {
            return Err(Error::failed(format!("commit {} has not been scanned for secrets", head.short())));
        }
        refuse_dropped_commits(self.effects.repo(), self.build.forge(), &self.build.state()?, head)?;
        Ok(head)
    }

    /// The changes that need a person's yes and don't have it: protected paths, and what the reviewer could not see.
    fn unapproved(&self) -> Result<Option<Unapproved>> {
        let required = self.build.required_evidence(self.tree)?;
        let unseen = required.unseen(self.effects.repo(), &self.effects.subject(self.tree)?);
        Ok(self.build.change_set(self.tree)?.unapproved(&unseen, self.build.state()?.allowed_places))
    }

    fn body(&self, summary: &str) -> Result<String> {
        let mut state = self.build.state()?;
        // The stage that opens the pull request has not finished yet, so the build's state doesn't list it.
        let opener = self.effects.config().stage_for(Role::PullOpener);
        if let Some(digest) = self.effects.log().header().config.programs.get(&opener) {
            state.stages.insert(opener, *digest);
        }
        let receipts = match self.build.evidence(self.tree)? {
            Evidence::Complete(receipts) => receipts,
            Evidence::Missing(_) => Vec::new(),
        };
        let changes = self.build.change_set(self.tree)?;
        Ok(pull_body::compose(summary, &state, &changes, &receipts, &self.build.ledger()?))
    }
}
