//! Every way in which a run's commits leave this machine or reach the base, and what each needs first.

use super::spec_context::head_of;
use super::{Effects, pull_body, refuse_dropped_commits};
use crate::base::{Digest, Error, Result, interrupt, now_s};
use crate::forge::{Consent, Facts, Mergeable, Permit, PullRequest};
use crate::gate::Gate;
use crate::journal::Question;
use crate::repo::{ObjectId, RepoPath, branches, history};
use crate::store::BuildState;
use crate::view::Tree;

const SETTLING_SECONDS: u32 = 15;

impl Effects {
    /// Why the branch may not leave this machine or be offered for merging. The person may be asked.
    pub(super) fn objection_to_publishing(&mut self, tree: &Tree) -> Result<Option<String>> {
        let (objection, question): (Option<String>, Option<(Digest, Vec<RepoPath>)>) =
            self.once("evidence", "publish", &tree.id()?, |run, _| {
                if run.only_updates_a_named_pull(tree)? {
                    return Ok((run.unchecked(tree)?, None));
                }
                Ok((run.unproven(tree)?, run.unapproved(tree)?))
            })?;
        let Some((digest, paths)) = question.filter(|_| objection.is_none()) else { return Ok(objection) };
        let build = self.build()?;
        let text = format!(
            "branch `{}` changes {}. Publish it?",
            build.branch,
            self.change_set(tree)?.with_reasons(&paths)
        );
        if self.ask_person(&Question::yes_or_no(text))? != "yes" {
            let paths = paths.iter().map(RepoPath::as_str).collect::<Vec<_>>().join(", ");
            return Err(Error::needs_person(format!("you refused the change to {paths}"))
                .hint(format!("undo it in {}, and run again", build.worktree.display())));
        }
        BuildState::update(self.repo(), &build.spec, |build| build.allowed_places = Some(digest))
            .map(|()| None)
    }

    /// Puts the branch under the claim, unless it changes a protected place and nobody has let that through. It fails
    /// once another worker has taken over.
    pub fn save_under_claim(&self, tree: &Tree) -> Result<()> {
        let Some(lease) = &self.spec_context()?.lease else { return Ok(()) };
        let (build, head) = (self.build()?, self.outgoing_head(tree)?);
        if self.unapproved(tree)?.is_some() {
            return lease.renew(|_| ());
        }
        lease.renew(|claim| {
            (claim.work, claim.strikes, claim.held_back) = (Some(head.clone()), build.strikes, None);
            (claim.is_planned, claim.decisions, claim.stages) =
                (build.is_planned, build.decisions, build.stages);
        })?;
        BuildState::update(self.repo(), &build.spec, |build| build.shared = Some(head.clone()))
    }

    /// Pushes, and brings the evidence in an open pull request up to date.
    pub(super) fn push(&self, tree: &Tree) -> Result<()> {
        let (forge, build, head) = (&self.spec_context()?.forge, self.build()?, self.outgoing_head(tree)?);
        self.save_under_claim(tree)?;
        let before = self.pull()?.filter(PullRequest::is_open);
        if before.as_ref().is_some_and(|pull| pull.is_from_fork) {
            return Err(Error::failed("the pull request's branch is in someone else's repository"));
        }
        if before.as_ref().is_none_or(|pull| pull.head != *head) {
            BuildState::update(self.repo(), &build.spec, |build| build.pushed_at = Some(now_s()))?;
            forge.push(&build.branch, head)?;
        }
        match before.and_then(|pull| Some((pull_body::summary_in(&pull.body)?, pull))) {
            Some((summary, pull)) => self
                .body(tree, &summary)
                .and_then(|body| if body == pull.body { Ok(()) } else { forge.set_body(&pull, &body) }),
            None => Ok(()),
        }
    }

    /// It looks first, so doing it again opens no second one.
    pub(super) fn open_pull(&self, tree: &Tree, title: &str, summary: &str) -> Result<Option<PullRequest>> {
        let (forge, build) = (&self.spec_context()?.forge, self.build()?);
        if self.pull()?.is_none_or(|pull| !pull.is_open()) {
            self.spec_context()?.lease.iter().try_for_each(|lease| lease.renew(|_| ()))?;
            forge.open(&build.branch, &build.base, title, &self.body(tree, summary)?)?;
        }
        self.pull()
    }

    /// The inner error is why there is no permit.
    pub(super) fn merge(&self, tree: &Tree) -> Result<std::result::Result<Option<PullRequest>, String>> {
        let spec_context = self.spec_context()?;
        let mut pull = self.pull()?;
        // After a push, a forge may call it mergeable before it starts to look.
        for _ in 0..SETTLING_SECONDS {
            if pull.as_ref().is_none_or(|pull| !pull.is_open() || pull.mergeable != Mergeable::Unknown) {
                break;
            }
            interrupt::sleep(std::time::Duration::from_secs(1))?;
            pull = self.pull()?;
        }
        let Some(pull) = pull else { return Ok(Err("there is no pull request".into())) };
        if pull.merge_commit.is_some() {
            return Ok(Ok(Some(pull)));
        }
        let (build, changes) = (self.build()?, self.change_set(tree)?);
        let unproven = if build.has_spec { self.unproven(tree)? } else { self.unchecked(tree)? };
        // Naming someone else's pull request is a yes to all of it. A spec's branch may have grown since it was read.
        let must_ask =
            (build.has_spec || spec_context.consent != Consent::Named) && self.unapproved(tree)?.is_some();
        let unproven = unproven
            .or(must_ask.then(|| "it changes a protected place, and nobody has let that through".into()));
        let head = self.outgoing_head(tree)?;
        // The merge ends with the worktree's removal, so it stops for a person who has begun to work there.
        self.worktree_holding(tree)?;
        match Permit::issue(
            pull,
            Facts {
                consent: spec_context.consent,
                head,
                base: &build.base,
                unproven,
                pinned: &changes.pinned(),
            },
        ) {
            Ok(permit) => spec_context.forge.merge(&permit).and_then(|()| self.pull()).map(Ok),
            Err(why) => Ok(Err(why)),
        }
    }

    /// The inner error is why it may not.
    pub(super) fn release(&self, tag: &str, notes: &str) -> Result<std::result::Result<String, String>> {
        let spec_context = self.spec_context()?;
        if spec_context.consent == Consent::None {
            return Ok(Err("nobody consented to a merge".into()));
        }
        let ledger = self.ledger()?;
        if ledger.is_gated()
            && (ledger.release.tag.as_deref() != Some(tag)
                || !ledger.approvals.contains_key(Gate::Release.as_str()))
        {
            return Ok(Err(format!("nobody has said yes to `Release?` for the tag `{tag}`")));
        }
        let Some((merge, base)) = self.pull()?.and_then(|pull| Some((pull.merge_commit?, pull.base))) else {
            return Ok(Err("the pull request is not merged".into()));
        };
        spec_context.forge.fetch(&base)?;
        spec_context.forge.release(tag, &merge, notes).map(Ok)
    }

    fn unproven(&self, tree: &Tree) -> Result<Option<String>> {
        let ledger = self.ledger()?;
        if ledger.is_gated()
            && !ledger.has_opened(Gate::Release, &self.subject(tree)?, self.basis(tree)?, &self.config.gates)
        {
            return Ok(Some("nobody has said yes to `Release?` for this tree".into()));
        }
        if self.spec()?.is_some_and(|spec| !spec.is_finished()) {
            return Ok(Some("the spec has tasks that are not done".into()));
        }
        Ok(self.earned(tree)?.err().or(self.broken_rule(&self.change_set(tree)?)?))
    }

    /// Whether the run has only merged the base into a pull request that has no spec, and that the person named.
    fn only_updates_a_named_pull(&self, tree: &Tree) -> Result<bool> {
        if self.build()?.has_spec || self.spec_context()?.consent != Consent::Named {
            return Ok(false);
        }
        let (repo, Some(pull), Some(base)) = (self.repo(), self.pull()?, self.base()?) else {
            return Ok(false);
        };
        Ok(branches::merged_tree(repo, &pull.head, &base)? == Ok(history::tree_of(repo, head_of(tree)?)?))
    }

    /// What a pull request with no spec lacks. The person who names it stands for its review.
    fn unchecked(&self, tree: &Tree) -> Result<Option<String>> {
        if !self.is_committed(tree)? {
            return Ok(Some("the tree has changes that are not committed".into()));
        }
        let unchecked = self.required(tree)?.check_receipts(self.repo(), &self.subject(tree)?).err();
        Ok(unchecked.or(self.broken_rule(&self.change_set(tree)?)?))
    }

    /// The commit to push or merge, once it is known to hold no secret and nothing that the base has dropped.
    fn outgoing_head<'a>(&self, tree: &'a Tree) -> Result<&'a ObjectId> {
        let head = head_of(tree)?;
        if self.scanned.as_ref() != Some(head) {
            return Err(Error::failed(format!("commit {} has not been scanned for secrets", head.short())));
        }
        refuse_dropped_commits(self.repo(), &*self.spec_context()?.forge, &self.build()?, head)?;
        Ok(head)
    }

    fn unseen(&self, tree: &Tree) -> Result<Vec<RepoPath>> {
        Ok(self.required(tree)?.unseen(self.repo(), &self.subject(tree)?))
    }

    /// The changes that need a person's yes, and don't have it.
    fn unapproved(&self, tree: &Tree) -> Result<Option<(Digest, Vec<RepoPath>)>> {
        Ok(self.change_set(tree)?.unapproved(&self.unseen(tree)?, self.build()?.allowed_places))
    }

    fn body(&self, tree: &Tree, summary: &str) -> Result<String> {
        let mut build = self.build()?;
        build.stages.extend(
            self.journal
                .header
                .config
                .programs
                .iter()
                .filter(|(name, _)| **name == self.config.stage_for(crate::config::Role::PullOpener))
                .map(|(name, digest)| (name.clone(), *digest)),
        );
        Ok(pull_body::compose(
            summary,
            &build,
            &self.change_set(tree)?,
            &self.earned(tree)?.unwrap_or_default(),
            &self.ledger()?,
        ))
    }
}
