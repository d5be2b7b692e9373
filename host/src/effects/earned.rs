//! What a branch has earned, judged from receipts and from its diff, and never from what a stage says.

use crate::base::{Digest, Result};
use crate::config::{Action, Config};
use crate::evidence::{Claim, CommandText, Receipt, Subject};
use crate::policy::{AgentRight, Capability, Name, Refusal, Right};
use crate::repo::{Difference, Listing, ObjectId, Objects, Repo, RepoPath, history, is_in_store, listing};
use crate::store::Spec;

/// The stage whose pass is a review, if it can't edit.
pub const REVIEWER: &str = "review";
/// The stage whose agent writes the code.
pub const IMPLEMENTER: &str = "implement";

/// The receipts that a tree needs before it counts as done.
pub struct Bar {
    pub checks: Vec<CommandText>,
    /// An `Err` says why this project's reviewer can earn nothing.
    pub review: std::result::Result<Claim, String>,
}

/// What a branch changes that calls for a person's eye.
#[derive(Default)]
pub struct Touched {
    /// Everything outside the store.
    pub changed: Vec<RepoPath>,
    /// Files that decide what a check does.
    pub pinned: Vec<RepoPath>,
    /// Likely secrets, and what runs later.
    pub protected: Vec<(RepoPath, Option<ObjectId>)>,
}

impl Bar {
    pub fn of(config: &Config) -> Result<Self> {
        let reviewer = config.unchecked_stage(&Name::from_any(REVIEWER))?;
        let can_edit =
            reviewer.access.holds(Right::Write) || reviewer.access.has(Capability::Agent(AgentRight::Edit));
        let review = if can_edit {
            Err("the `review` stage can edit, so its pass is no review".into())
        } else {
            Ok(Claim::Reviewed(reviewer.program.digest))
        };
        Ok(Self {
            checks: config.checks().map(|name| CommandText::of(config, name)).collect::<Result<_>>()?,
            review,
        })
    }

    /// Every receipt, the review's last, or the first thing that has none.
    pub fn receipts(&self, repo: &Repo, subject: &Subject) -> std::result::Result<Vec<Receipt>, String> {
        let mut receipts = self.check_receipts(repo, subject)?;
        receipts.push(
            Receipt::find(repo, subject, self.review.as_ref()?).ok_or("this tree has not passed a review")?,
        );
        Ok(receipts)
    }

    pub fn check_receipts(
        &self,
        repo: &Repo,
        subject: &Subject,
    ) -> std::result::Result<Vec<Receipt>, String> {
        let check = |text: &CommandText| {
            Receipt::find(repo, subject, &Claim::Passed(text.clone()))
                .ok_or_else(|| format!("`{}` has not passed on this tree", text.name))
        };
        self.checks.iter().map(check).collect()
    }
}

impl Touched {
    /// From where `head` left `base`, so that what the base brought doesn't count.
    pub fn by(
        repo: &Repo,
        config: &Config,
        spec: Option<&Spec>,
        base: Option<&ObjectId>,
        head: &ObjectId,
    ) -> Result<Self> {
        let fork = base.map(|base| history::fork_point(repo, base, head)).transpose()?.flatten();
        let files = |commit: &ObjectId| listing::tree(repo, commit, &[]).map(Listing::from);
        let differences =
            fork.as_ref().map(files).transpose()?.unwrap_or_default().differences(&files(head)?);
        let implementer = config.unchecked_stage(&Name::from_any(IMPLEMENTER))?.access;
        let named = crate::policy::Access { granted: implementer.granted.clone(), requested: None };
        let measures = spec.map(|spec| measures_of(spec, config)).unwrap_or_default();
        let mut touched = Self::default();
        for difference in differences.into_iter().filter(|difference| !is_in_store(&difference.path)) {
            let decides_checks = |(name, command): (&Name, &crate::config::Command)| {
                (command.is_check(name)
                    || name.as_str() == crate::config::Command::SETUP
                    || measures.contains(&name.as_str()))
                    && command.pins(&difference.path)
            };
            if config.commands.iter().any(decides_checks) && !is_only_a_new_version(repo, &difference) {
                touched.pinned.push(difference.path.clone());
            }
            touched.changed.push(difference.path.clone());
            let is_guarded =
                config.guards.iter().any(|guard| guard.asks && guard.covers_path(difference.path.as_str()));
            if is_guarded || matches!(named.check(Right::Write, &difference.path), Err(Refusal::NotNamed(_)))
            {
                touched.protected.push((difference.path, difference.new.and_then(|entry| entry.blob)));
            }
        }
        Ok(touched)
    }

    /// The digest of the changes to protected places, unless there are none or it is `allowed`.
    pub fn unasked(&self, allowed: Option<Digest>) -> Option<Digest> {
        (!self.protected.is_empty())
            .then(|| Digest::of_json(&self.protected))
            .filter(|digest| allowed != Some(*digest))
    }
}

/// The commands by which a spec's own route, or its goal, judges it.
fn measures_of<'a>(spec: &'a Spec, config: &'a Config) -> Vec<&'a str> {
    let route = spec.fields.built_by.as_ref().and_then(|name| config.route(name).ok());
    let steps = route.into_iter().flat_map(|route| config.steps_under(route));
    let proved =
        steps.filter_map(|step| if let Action::Prove(proof) = &step.action { proof.command() } else { None });
    proved.map(Name::as_str).chain(spec.fields.measured_by.iter().map(String::as_str)).collect()
}

/// Every release edits its manifest, and a warning that always comes is never read.
fn is_only_a_new_version(repo: &Repo, difference: &Difference) -> bool {
    let without_version = |entry: &Option<listing::Entry>| {
        let entry = entry.as_ref().filter(|entry| entry.stat.is_file() && entry.stat.size < bytesize::MIB)?;
        let bytes = Objects::new(repo).read(entry.blob.as_ref()?).ok()?;
        let (mut manifest, table): (serde_json::Value, _) = match entry.path.name() {
            "package.json" => (serde_json::from_slice(&bytes).ok()?, ""),
            "Cargo.toml" => (toml::from_slice(&bytes).ok()?, "/package"),
            "pyproject.toml" => (toml::from_slice(&bytes).ok()?, "/project"),
            _ => return None,
        };
        manifest.pointer_mut(table)?.as_object_mut()?.remove("version");
        Some(manifest)
    };
    without_version(&difference.old).is_some_and(|old| Some(old) == without_version(&difference.new))
}
