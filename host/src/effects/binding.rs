//! A run that builds a spec: its store, its forge, and what it may do there.

use std::sync::Arc;

use super::{Bar, Effects, Touched, pull_body, pull_of};
use crate::base::{Digest, Error, Result, interrupt, now_s};
use crate::evidence::{Receipt, Subject};
use crate::forge::{Consent, Facts, Forge, Lease, Mergeable, Permit, PullRequest};
use crate::gate::{Gate, Ledger, Mode};
use crate::journal::Question;
use crate::repo::{ObjectId, RepoPath, branches};
use crate::store::{Flight, Spec, SpecId, Store};
use crate::view::Tree;

const SETTLING_SECONDS: u32 = 15;

/// None of this is journaled: it is this invocation's.
#[derive(Clone)]
pub struct Binding {
    pub spec: SpecId,
    pub forge: Arc<dyn Forge>,
    pub consent: Consent,
    /// Set under `--claim`.
    pub lease: Option<Arc<Lease>>,
}

/// The names of a spec's own worktree and of the one for its proofs.
pub fn worktree_names(spec: &SpecId) -> (String, String) {
    (format!("spec-{spec}"), format!("proofs-{spec}"))
}

impl Effects {
    pub fn binding(&self) -> Result<&Binding> {
        self.binding
            .as_ref()
            .ok_or_else(|| Error::input("this run builds no spec, so it has no branch or pull request"))
    }

    pub fn flight(&self) -> Result<Flight> {
        let spec = &self.binding()?.spec;
        Flight::load(self.repo(), spec)?
            .ok_or_else(|| Error::input(format!("{spec} is no longer being built")))
    }

    /// `None` in a run that has none.
    pub fn spec(&self) -> Result<Option<Spec>> {
        let id = self.binding.as_ref().map(|binding| &binding.spec).or(self.about.as_ref());
        id.map_or(Ok(None), |id| Store::new(self.repo()).spec(id))
    }

    pub fn subject(&self, tree: &Tree) -> Result<Subject> {
        Ok(Subject {
            tree: tree.id()?.clone(),
            spec: self.spec()?.map(|spec| Store::new(self.repo()).hash(&spec)).transpose()?,
        })
    }

    pub fn is_committed(&self, tree: &Tree) -> Result<bool> {
        tree.snapshots.is_committed(tree.head()?, tree.snapshot()?)
    }

    /// The receipts for `tree`, if it has them all and is exactly what was committed.
    pub fn earned(&self, tree: &Tree) -> Result<std::result::Result<Vec<Receipt>, String>> {
        if !self.is_committed(tree)? {
            return Ok(Err("the tree has changes that are not committed".into()));
        }
        let (bar, subject) = (Bar::of(&self.config)?, self.subject(tree)?);
        let ledger = self.ledger()?;
        // On the gated route, the person's own look stands for a review.
        let is_verified = ledger.is_gated() && ledger.has_opened(Gate::Verify, &subject, &self.config.gates);
        Ok(bar
            .receipts(self.repo(), &subject)
            .or_else(|why| if is_verified { bar.check_receipts(self.repo(), &subject) } else { Err(why) }))
    }

    fn ledger(&self) -> Result<Ledger> {
        self.binding
            .as_ref()
            .map_or(Ok(Ledger::default()), |binding| Ledger::load(self.repo(), &binding.spec))
    }

    /// The first of the project's rules, or of `--docs`, that a change to one of these breaks.
    pub fn broken_rule(&self, changed: &[RepoPath]) -> Result<Option<String>> {
        let is_docs_only = self.ledger()?.mode == Some(Mode::Docs);
        Ok(changed.iter().find_map(|path| {
            let forbidden =
                self.config.guards.iter().find(|guard| !guard.asks && guard.covers_path(path.as_str()));
            let is_code = is_docs_only && !self.config.gates.is_doc(path.as_str());
            forbidden.map(|guard| format!("`{path}` may not be changed: {}", guard.reason)).or(is_code
                .then(|| format!("it was approved with `--docs`, and `{path}` is not one of the docs")))
        }))
    }

    pub fn fork_point(&self, tree: &Tree) -> Result<Option<ObjectId>> {
        self.base()?
            .map_or(Ok(None), |base| crate::repo::history::fork_point(self.repo(), &base, head_of(tree)?))
    }

    fn base(&self) -> Result<Option<ObjectId>> {
        branches::last_seen(self.repo(), &self.flight()?.base, self.binding()?.forge.is_hosted())
    }

    pub(super) fn pull(&self) -> Result<Option<PullRequest>> {
        pull_of(self.repo(), &*self.binding()?.forge, &self.flight()?)
    }

    /// Why the branch may not leave this machine or be offered for merging. The person may be asked.
    pub(super) fn objection_to_publishing(&mut self, tree: &Tree) -> Result<Option<String>> {
        let (objection, question): (Option<String>, Option<(Digest, Vec<RepoPath>)>) =
            self.once("evidence", "publish", &tree.id()?, |run, _| {
                let touched = run.touched(tree)?;
                let unasked = run.flight().ok().and_then(|flight| touched.unasked(flight.allowed_places));
                Ok((
                    run.unproven(tree)?,
                    unasked.map(|digest| {
                        (digest, touched.protected.into_iter().map(|(path, _)| path).collect())
                    }),
                ))
            })?;
        let Some((digest, paths)) = question.filter(|_| objection.is_none()) else { return Ok(objection) };
        let flight = self.flight()?;
        let guards = self
            .config
            .guards
            .iter()
            .filter(|guard| guard.asks && paths.iter().any(|path| guard.covers_path(path.as_str())));
        let reasons: Vec<_> = guards.map(|guard| guard.reason.as_str()).collect();
        let paths = paths.iter().map(RepoPath::as_str).collect::<Vec<_>>().join(", ");
        let why = if reasons.is_empty() {
            ", which may hold secrets or run later outside the sandbox".into()
        } else {
            format!(": {}", reasons.join("; "))
        };
        let text = format!("branch `{}` changes {paths}{why}. Publish it?", flight.branch);
        if self.ask_person(&Question {
            stage: None,
            text,
            options: vec!["yes".into(), "no".into()],
            gate: None,
        })? != "yes"
        {
            return Err(Error::needs_person(format!("you refused the change to {paths}"))
                .hint(format!("undo it in {}, and run again", flight.worktree.display())));
        }
        Flight::update(self.repo(), &flight.spec, |flight| flight.allowed_places = Some(digest))
            .map(|()| None)
    }

    /// Puts the branch under the claim, unless it changes a protected place and nobody has let that through. It fails
    /// once another worker has taken over.
    pub fn save_under_claim(&self, tree: &Tree) -> Result<()> {
        let Some(lease) = &self.binding()?.lease else { return Ok(()) };
        let (flight, head) = (self.flight()?, head_of(tree)?);
        if self.touched(tree)?.unasked(flight.allowed_places).is_some() {
            return lease.renew(|_| ());
        }
        lease.renew(|claim| {
            (claim.work, claim.strikes, claim.held_back) = (Some(head.clone()), flight.strikes, None);
            (claim.is_planned, claim.decisions, claim.stages) =
                (flight.is_planned, flight.decisions, flight.stages);
        })?;
        Flight::update(self.repo(), &flight.spec, |flight| flight.shared = Some(head.clone()))
    }

    /// Pushes, and brings the evidence in an open pull request up to date.
    pub(super) fn push(&self, tree: &Tree) -> Result<()> {
        let (forge, flight, head) = (&self.binding()?.forge, self.flight()?, head_of(tree)?);
        self.save_under_claim(tree)?;
        let before = self.pull()?.filter(PullRequest::is_open);
        if before.as_ref().is_some_and(|pull| pull.is_from_fork) {
            return Err(Error::failed("the pull request's branch is in someone else's repository"));
        }
        if before.as_ref().is_none_or(|pull| pull.head != *head) {
            Flight::update(self.repo(), &flight.spec, |flight| flight.pushed_at = Some(now_s()))?;
            forge.push(&flight.branch, head)?;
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
        let (forge, flight) = (&self.binding()?.forge, self.flight()?);
        if self.pull()?.is_none_or(|pull| !pull.is_open()) {
            self.binding()?.lease.iter().try_for_each(|lease| lease.renew(|_| ()))?;
            forge.open(&flight.branch, &flight.base, title, &self.body(tree, summary)?)?;
        }
        self.pull()
    }

    /// The inner error is why there is no permit.
    pub(super) fn merge(&self, tree: &Tree) -> Result<std::result::Result<Option<PullRequest>, String>> {
        let binding = self.binding()?;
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
        let (flight, touched) = (self.flight()?, self.touched(tree)?);
        let unasked = touched.unasked(flight.allowed_places).is_some() && binding.consent != Consent::Named;
        let unproven =
            if flight.has_spec { self.unproven(tree)? } else { self.broken_rule(&touched.changed)? };
        let unproven = unproven
            .or(unasked.then(|| "it changes a protected place, and nobody has let that through".into()));
        match Permit::issue(
            pull,
            Facts { consent: binding.consent, head: head_of(tree)?, unproven, pinned: &touched.pinned },
        ) {
            Ok(permit) => binding.forge.merge(&permit).and_then(|()| self.pull()).map(Ok),
            Err(why) => Ok(Err(why)),
        }
    }

    /// The inner error is why it may not.
    pub(super) fn release(&self, tag: &str, notes: &str) -> Result<std::result::Result<String, String>> {
        let binding = self.binding()?;
        if binding.consent == Consent::None {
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
        binding.forge.fetch(&base)?;
        binding.forge.release(tag, &merge, notes).map(Ok)
    }

    fn unproven(&self, tree: &Tree) -> Result<Option<String>> {
        let ledger = self.ledger()?;
        if ledger.is_gated() && !ledger.has_opened(Gate::Release, &self.subject(tree)?, &self.config.gates) {
            return Ok(Some("nobody has said yes to `Release?` for this tree".into()));
        }
        if self.spec()?.is_some_and(|spec| !spec.is_finished()) {
            return Ok(Some("the spec has tasks that are not done".into()));
        }
        Ok(self.earned(tree)?.err().or(self.broken_rule(&self.touched(tree)?.changed)?))
    }

    pub fn touched(&self, tree: &Tree) -> Result<Touched> {
        Touched::by(self.repo(), &self.config, self.spec()?.as_ref(), self.base()?.as_ref(), head_of(tree)?)
    }

    fn body(&self, tree: &Tree, summary: &str) -> Result<String> {
        let mut flight = self.flight()?;
        flight.stages.extend(
            self.journal
                .header
                .config
                .programs
                .iter()
                .filter(|(name, _)| name.as_str() == "make-pr")
                .map(|(name, digest)| (name.clone(), *digest)),
        );
        Ok(pull_body::compose(
            summary,
            &flight,
            &self.touched(tree)?,
            &self.earned(tree)?.unwrap_or_default(),
            &self.ledger()?,
        ))
    }
}

fn head_of(tree: &Tree) -> Result<&ObjectId> {
    tree.head()?.ok_or_else(|| Error::failed("the branch has no commit"))
}
