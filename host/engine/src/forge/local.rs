//! The `git` forge: a pull request is a file in the git folder, and a merge is a fast-forward.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Forge, Mergeable, Permit, PullRequest, PullState, Review, Thread, Ticket, number_in};
use crate::base::{Error, Result, files, now_s};
use crate::config::{ForgeSettings, MergeStyle};
use crate::repo::{MergedTree, ObjectId, Repo, branches, commit, history};

const FORMAT: u32 = 1;

pub struct Local {
    pub repo: Repo,
    pub settings: ForgeSettings,
}

#[derive(Serialize, Deserialize)]
struct StoredPull {
    format: u32,
    number: u64,
    title: String,
    body: String,
    branch: String,
    base: String,
    /// The branch's head when it was last seen, for use once the branch is gone.
    head: ObjectId,
    /// The commit that a merge moves the base to. It is stored first, so the pull request is merged if the base
    /// holds this commit.
    merging: Option<ObjectId>,
    is_closed: bool,
}

impl Local {
    fn folder(&self) -> PathBuf {
        self.repo.state_dir().join("pulls")
    }

    fn numbers(&self) -> Result<Vec<u64>> {
        let mut numbers: Vec<_> = files::names_in(&self.folder())?
            .iter()
            .filter_map(|name| name.strip_suffix(".json")?.parse().ok())
            .collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn stored(&self, number: u64) -> Result<StoredPull> {
        let path = self.folder().join(format!("{number}.json"));
        files::read_versioned(&path, FORMAT, "remove that file, and the pull request is opened again")?
            .ok_or_else(|| Error::input(format!("there is no pull request {number}")))
    }

    fn save(&self, stored: &StoredPull) -> Result<()> {
        files::write_json(&self.folder().join(format!("{}.json", stored.number)), stored)
    }

    fn edit(&self, pull: &PullRequest, change: impl FnOnce(&mut StoredPull)) -> Result<()> {
        let mut stored = StoredPull { head: pull.head.clone(), ..self.stored(pull.number)? };
        change(&mut stored);
        self.save(&stored)
    }

    /// Whether `other` holds all that `head` changed, as after a rebase.
    fn has_same_changes(&self, head: &ObjectId, other: &ObjectId) -> Result<bool> {
        let unchanged = MergedTree::Clean(history::tree_of(&self.repo, other)?);
        Ok(branches::merged_tree(&self.repo, other, head)? == unchanged)
    }

    /// Works out the pull request's state from the branches, so that a merge made by hand counts too.
    fn observe(&self, stored: StoredPull) -> Result<PullRequest> {
        let StoredPull { number, title, body, branch, base, head, merging, is_closed, .. } = stored;
        let tip = if is_closed { None } else { self.fetch(&branch)? };
        let base_tip = self.fetch(&base)?;
        let is_in_base = |commit: &ObjectId| {
            base_tip.as_ref().map_or(Ok(false), |base| history::is_ancestor(&self.repo, commit, base))
        };
        let mut merge_commit = None;
        // A branch that was reset to the base is contained in the base, but its work was not merged.
        let is_reset = match &tip {
            Some(tip) => {
                is_in_base(tip)?
                    && !history::is_ancestor(&self.repo, &head, tip)?
                    && !self.has_same_changes(&head, tip)?
            }
            None => false,
        };
        let tip = if is_reset { None } else { tip };
        for candidate in merging.iter().chain(tip.as_ref().or(Some(&head))) {
            if merge_commit.is_none() && is_in_base(candidate)? {
                merge_commit = Some(candidate.clone());
            }
        }
        let (state, head) = match (&merge_commit, tip) {
            (Some(_), _) => (PullState::Merged, head),
            (None, None) => (PullState::Closed, head),
            (None, Some(tip)) => (PullState::Open, tip),
        };
        let mergeable = match base_tip {
            Some(base) if state == PullState::Open && !history::is_ancestor(&self.repo, &base, &head)? => {
                match branches::merged_tree(&self.repo, &head, &base)? {
                    MergedTree::Clean(_) => Mergeable::Behind,
                    MergedTree::Conflict(_) => Mergeable::Conflict,
                }
            }
            _ => Mergeable::Yes,
        };
        Ok(PullRequest {
            number,
            url: format!("local:{number}"),
            title,
            body,
            state,
            is_draft: false,
            is_from_fork: false,
            branch,
            head,
            base,
            merge_commit,
            mergeable,
            checks: Vec::new(),
            review: Review::Satisfied,
            threads: Vec::new(),
        })
    }
}

impl Forge for Local {
    fn remote(&self) -> Option<&super::Remote> {
        None
    }

    fn default_branch(&self) -> Result<String> {
        self.settings.base_in(&self.repo)
    }

    fn fetch(&self, branch: &str) -> Result<Option<ObjectId>> {
        branches::tip(&self.repo, branch)
    }

    fn find(&self, branch: &str) -> Result<Option<PullRequest>> {
        for number in self.numbers()?.into_iter().rev() {
            let stored = self.stored(number)?;
            if stored.branch == branch {
                // A pull request that `abort` closed must not stop the next attempt.
                return if stored.is_closed { Ok(None) } else { self.observe(stored).map(Some) };
            }
        }
        Ok(None)
    }

    fn pull(&self, text: &str) -> Result<PullRequest> {
        if text.contains("://") {
            return Err(Error::input(format!(
                "`{text}` is on a server, and this project uses the `git` forge"
            ))
            .hint("set `kind` under [forge]"));
        }
        self.observe(self.stored(number_in(text)?)?)
    }

    fn open(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<()> {
        let _lock = files::wait_for_lock(&self.folder().join("lock"))?;
        let head = history::commit(&self.repo, &format!("refs/heads/{branch}"))?;
        let [title, body, branch, base] = [title, body, branch, base].map(String::from);
        let number = self.numbers()?.last().map_or(1, |last| last + 1);
        self.save(&StoredPull {
            format: FORMAT,
            number,
            title,
            body,
            branch,
            base,
            head,
            merging: None,
            is_closed: false,
        })
    }

    fn set_body(&self, pull: &PullRequest, body: &str) -> Result<()> {
        self.edit(pull, |stored| stored.body = body.into())
    }

    fn comment(&self, pull: &PullRequest, text: &str) -> Result<()> {
        if pull.body.contains(text) {
            Ok(())
        } else {
            self.set_body(pull, &format!("{}\n---\n\n{text}\n", pull.body))
        }
    }

    fn resolve_thread(&self, _: &PullRequest, _: &Thread, _: &str) -> Result<()> {
        Err(Error::input("the `git` forge has no threads"))
    }

    fn merge(&self, permit: &Permit) -> Result<()> {
        let pull = permit.pull();
        let _lock = files::wait_for_lock(&self.folder().join("lock"))?;
        let base = self.fetch(&pull.base)?;
        if !base.as_ref().map_or(Ok(true), |base| history::is_ancestor(&self.repo, base, &pull.head))? {
            return Err(Error::failed(format!("`{}` has moved on", pull.base)));
        }
        let target = if self.settings.merge == Some(MergeStyle::Squash) {
            let tree = history::tree_of(&self.repo, &pull.head)?;
            let message = format!("{}\n\n{}", pull.title, pull.body);
            commit::commit_tree(&self.repo, &tree, base.as_ref().as_slice(), &message, now_s())?
        } else {
            pull.head.clone()
        };
        self.edit(pull, |stored| stored.merging = Some(target.clone()))?;
        branches::fast_forward(&self.repo, &pull.base, base.as_ref(), &target)
    }

    fn close(&self, pull: &PullRequest) -> Result<()> {
        self.edit(pull, |stored| stored.is_closed = true)
    }

    fn ticket(&self, _: &str) -> Result<Ticket> {
        Err(no_tickets())
    }

    fn tickets(&self, _: usize) -> Result<Vec<Ticket>> {
        Err(no_tickets())
    }

    fn release(&self, tag: &str, target: &ObjectId, notes: &str) -> Result<String> {
        commit::tag(&self.repo, tag, target, notes).map(|()| format!("refs/tags/{tag}"))
    }
}

fn no_tickets() -> Error {
    Error::input("the `git` forge has no tickets").hint("set `kind` under [forge]")
}
