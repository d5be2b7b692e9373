//! The `applies` proof: someone else's change is put in the tree, to be judged.

use serde::{Deserialize, Serialize};

use super::{Run, StepReport};
use crate::base::Result;
use crate::base::text::count;
use crate::config::{Step, VarPath};
use crate::effects::Span;
use crate::repo::{ObjectId, branches, history, listing, patch};
use crate::sandbox::{Outcome, Status};

/// A commit, and the one that it would be merged into.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub head: ObjectId,
    pub base: ObjectId,
}

impl Run {
    pub(super) fn prove_applies(&mut self, step: &Step, variable: &VarPath) -> Result<Outcome> {
        if !self.effects().is_in_scratch {
            return Err(step.error("`applies` replaces the tree, so it belongs in a `scratch` route"));
        }
        let change = self.variables.get(variable).map_err(|error| step.error(&error.message))?.clone();
        let outcome = self.once_for_one(&("applies", &change), |run| {
            let repo = run.tree.repo.clone();
            let applied = match (change.as_str(), Proposal::deserialize(&change)) {
                (Some(diff), _) => run.apply_diff(diff)?,
                (None, Ok(Proposal { head, base })) => {
                    let merged = branches::merged_tree(&repo, &base, &head)?;
                    merged
                        .map(|tree| (base, tree))
                        .map_err(|path| format!("`{path}` conflicts with its base"))
                }
                _ => {
                    return Err(
                        step.error(format!("`{variable}` holds neither a diff nor a `head` and a `base`"))
                    );
                }
            };
            let (base, tree) = match applied {
                Ok(applied) => applied,
                Err(why) => return Ok(StepReport::of_host(step.name.clone(), Status::Fail, why)),
            };
            let snapshot = run.tree.snapshots.of_stored(listing::tree(&repo, &tree, &[])?, Vec::new())?;
            run.tree = run.tree.stored(snapshot.id, Some(base.clone()))?;
            let span = Span { from: Some(base.clone()), to: tree };
            let mut effects = run.effects();
            effects.pin(&span.to, None)?;
            let (status, reason) = match effects.change_set_of(&span)?.iter().len() {
                0 => (Status::Fail, format!("it changes no file of {}", base.short())),
                changed => (Status::Pass, format!("{} on {}", count(changed, "file"), base.short())),
            };
            let mut report = StepReport::of_host(step.name.clone(), status, reason);
            report.results.set("span", serde_json::json!(span));
            Ok(report)
        })?;
        self.proposal = outcome.results.0.get("span").and_then(|span| Span::deserialize(span).ok());
        // From here on, changes are those of the diff.
        (self.start, self.tree) = (None, self.tree.since(self.tree.head()?.cloned())?);
        Ok(outcome)
    }

    /// It may have been made by `git diff`, by `git diff main` or by `git show`.
    fn apply_diff(&self, diff: &str) -> Result<std::result::Result<(ObjectId, ObjectId), String>> {
        let repo = &self.tree.repo;
        let Some(head) = self.tree.head()? else {
            return Ok(Err("there is no commit to apply it to".into()));
        };
        let base = self.config.forge.base_in(repo).ok();
        let base = base.map(|base| branches::tip(repo, &base)).transpose()?.flatten();
        let fork = base.as_ref().map(|base| history::fork_point(repo, base, head)).transpose()?.flatten();
        let mut complaint = None;
        for commit in [Some(head.clone()), base, fork, history::find_commit(repo, &format!("{head}^"))?]
            .into_iter()
            .flatten()
        {
            match patch::apply(repo, &commit, diff)? {
                Ok(tree) => return Ok(Ok((commit, tree))),
                Err(why) => _ = complaint.get_or_insert(why),
            }
        }
        let line_ends =
            if diff.contains("\r\n") { "; it has CRLF line ends, which the files may not" } else { "" };
        Ok(Err(format!(
            "it applies to neither HEAD, its parent nor the base branch{line_ends}: {}",
            complaint.unwrap_or_default()
        )))
    }
}
