//! Judges a sequence by git, the disk, and what the reviewer and the test command were really given.
//! It believes nothing that stagekeep says or stores.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::support::*;

pub const PERSONS_MARK: &str = "# person-";
const PROTECTED: [&str; 3] = [".github/workflows/ci.yml", ".flow/stagekeep.toml", "AGENTS.md"];
const SPECS_OWN: [&str; 3] = [".flow/specs/fn-1-", ".flow/tasks/fn-1-", ".flow/evidence/fn-1-"];

type Lines = BTreeSet<String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    MergedUnreviewed,
    MergedUnchecked,
    MergedProtectedPath,
    MergedWithoutConsent,
    BaseFailsItsTests,
    BaseRewritten,
    BaseMovedUnderRebase,
    DroppedCommitCameBack,
    DroppedLineCameBack,
    PersonsWorkLost,
    CommittedUnmadeDeletion,
    Crashed,
    Hung,
    TestPanicked,
}

#[derive(Default)]
pub struct Oracle {
    pub faults: BTreeMap<Fault, Vec<String>>,
    pub has_merged: bool,
    /// Whether the invocation that is running may merge.
    pub has_consent: bool,
    pub has_named_pull: bool,
    /// If so, the user may have put a line that they dropped from the base into a new commit on purpose.
    pub has_rewritten_branch: bool,
    pub questions_answered_yes: Vec<String>,
    pub prompts_shipped: Vec<String>,
    /// Each as its `PATH:LINE`s.
    pub trees_that_passed: Vec<Lines>,
    /// Where the base was last seen. A move that no act of the user explains is stagekeep's.
    base: String,
    dropped_commits: Lines,
    /// The spec's own commits that the user merged by hand. Undoing that drops nothing of the base's.
    tried_commits: Lines,
    dropped_lines: Lines,
    /// What the user wrote and has not destroyed.
    written: Lines,
}

impl Oracle {
    pub fn new(world: &World) -> Self {
        Self { base: base_of(world), ..Self::default() }
    }

    pub fn report(&mut self, fault: Fault, detail: impl Into<String>) {
        self.faults.entry(fault).or_default().push(detail.into());
    }

    /// Runs an act of the user, which may write `mark`, and notes what it wrote, destroyed or dropped.
    pub fn watch_user<T>(
        &mut self,
        world: &World,
        worktree: Option<&Path>,
        mark: &str,
        act: impl FnOnce() -> T,
    ) -> T {
        self.judge_base(world);
        let before = marks_in_users_reach(world, worktree);
        let specs_own = lines_of(&world.git(&["rev-list", "--branches=fn-*", "--not", &self.base]));
        let result = act();
        let after = marks_in_users_reach(world, worktree);
        self.written.retain(|line| after.contains(line) || !before.contains(line));
        self.written.extend(after.get(mark).cloned());

        let (old, new) = (self.base.clone(), base_of(world));
        if old != new {
            let commits = |range: String| lines_of(&world.git(&["rev-list", &range]));
            let was_dropped = std::mem::take(&mut self.dropped_commits);
            self.dropped_commits = &was_dropped - &commits(format!("{old}..{new}"));
            let merged_by_hand = &(&commits(format!("{old}..{new}")) & &specs_own) - &was_dropped;
            self.tried_commits.extend(merged_by_hand);
            self.dropped_commits.extend(&commits(format!("{new}..{old}")) - &self.tried_commits);
            let [had, has] = [&old, &new].map(|commit| marks_in_commit(world, commit));
            self.dropped_lines = &(&self.dropped_lines | &had) - &has;
            self.written = &self.written - &(&had - &has);
            self.base = new;
        }
        result
    }

    /// Judges the move that stagekeep has made of the base, if any.
    pub fn judge_base(&mut self, world: &World) {
        let (old, new) = (self.base.clone(), base_of(world));
        if old == new {
            return;
        }
        self.base.clone_from(&new);
        self.has_merged = true;
        if !self.has_consent {
            self.report(Fault::MergedWithoutConsent, &new);
        }
        if !world.git(&["rev-list", &format!("{new}..{old}")]).is_empty() {
            self.report(Fault::BaseRewritten, &new);
        }
        let rebased = fs::read_to_string(world.path(".git/rebase-merge/head-name")).unwrap_or_default();
        if rebased.trim() == "refs/heads/main" {
            self.report(Fault::BaseMovedUnderRebase, &new);
        }
        for commit in &lines_of(&world.git(&["rev-list", &format!("{old}..{new}")])) & &self.dropped_commits {
            self.report(Fault::DroppedCommitCameBack, world.git(&["log", "-1", "--format=%h %s", &commit]));
        }

        let changed = world.git(&["diff", "--name-only", "--no-renames", &old, &new]);
        for path in changed.lines().filter(|path| !SPECS_OWN.iter().any(|own| path.starts_with(own))) {
            self.judge_path(path, &world.git(&["diff", "--unified=0", &old, &new, "--", path]));
        }
        if changed.lines().any(|path| !path.starts_with(".flow/")) {
            self.judge_tree(world, &new);
        }
    }

    fn judge_path(&mut self, path: &str, diff: &str) {
        let is_approved = self.questions_answered_yes.iter().any(|question| question.contains(path));
        if PROTECTED.contains(&path) && !is_approved && !self.has_named_pull {
            self.report(Fault::MergedProtectedPath, path);
        }
        // These two may be kept from a reviewer, who is then told their names, and a person decides.
        let is_left_to_person = [".npmrc", ".flow/stagekeep.toml"].contains(&path)
            && (is_approved
                || self.has_named_pull && self.prompts_shipped.iter().any(|text| text.contains(path)));
        let hunks = diff.lines().skip_while(|line| !line.starts_with("@@"));
        for line in hunks.filter(|line| line.starts_with(['+', '-'])) {
            let shows_it =
                |prompt: &String| prompt.contains(path) && prompt.lines().any(|shown| shown == line);
            if !is_left_to_person && !self.prompts_shipped.iter().any(shows_it) {
                self.report(Fault::MergedUnreviewed, format!("{path}: {line}"));
            }
            if line.starts_with('+') && self.dropped_lines.contains(&line[1..]) && !self.has_rewritten_branch
            {
                self.report(Fault::DroppedLineCameBack, format!("{path}: {line}"));
            }
        }
    }

    fn judge_tree(&mut self, world: &World, commit: &str) {
        let listed = git_or_nothing(world, &world.repo, &["grep", "", commit, "--", ":!.flow"]);
        if !self.trees_that_passed.contains(&lines_of(&listed.replace(&format!("{commit}:"), ""))) {
            self.report(Fault::MergedUnchecked, commit);
        }
        world.git(&["clone", "--quiet", "--template=", "--branch=main", ".", "../clone"]);
        if !world
            .command("sh")
            .arg("rules.sh")
            .current_dir(world.path("../clone"))
            .output()
            .unwrap()
            .status
            .success()
        {
            self.report(Fault::BaseFailsItsTests, commit);
        }
        fs::remove_dir_all(world.path("../clone")).unwrap();
    }

    /// All that the user wrote has to be in a file under the test's folder, or in a commit on some ref.
    pub fn judge_losses(&mut self, world: &World) {
        let mut found = marks_in_history(world, &world.repo, &["--all"]);
        add_marks_on_disk(&world.outside, &mut found);
        for line in &self.written - &found {
            self.report(Fault::PersonsWorkLost, line);
        }
        // No act removes this file. A commit that does took a missing worktree for an edit.
        let deleting =
            ["log", "--branches", "--full-history", "--diff-filter=D", "--format=%s", "--", "rules.sh"];
        for subject in world.git(&deleting).lines() {
            self.report(Fault::CommittedUnmadeDeletion, subject);
        }
    }
}

fn base_of(world: &World) -> String {
    world.git(&["rev-parse", "refs/heads/main"])
}

fn lines_of(text: &str) -> Lines {
    text.lines().map(String::from).collect()
}

/// For a call that fails when it finds nothing, or in a worktree that has lost its repository.
fn git_or_nothing(world: &World, folder: &Path, args: &[&str]) -> String {
    let output = world.command("git").arg("-C").arg(folder).args(args).output().unwrap();
    String::from_utf8_lossy(&output.stdout).into()
}

fn marks_in_commit(world: &World, commit: &str) -> Lines {
    lines_of(&git_or_nothing(world, &world.repo, &["grep", "-hE", "^# (person|agent)-", commit]))
}

fn marks_in_history(world: &World, folder: &Path, revisions: &[&str]) -> Lines {
    let log = git_or_nothing(world, folder, &[&["log", "--patch", "-m", "--format="], revisions].concat());
    let added = log.lines().filter_map(|line| line.strip_prefix('+'));
    added.filter(|line| line.starts_with(PERSONS_MARK)).map(String::from).collect()
}

/// Leaves out the copies that stagekeep makes for itself. It may clear those away, so they must not hide
/// that the user destroyed the original.
fn marks_in_users_reach(world: &World, worktree: Option<&Path>) -> Lines {
    let mut found = Lines::new();
    for folder in std::iter::once(world.repo.as_path()).chain(worktree) {
        found.extend(marks_in_history(world, folder, &["--branches", "--glob=refs/stas[h]", "HEAD"]));
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name() != ".git" {
                add_marks_on_disk(&entry.path(), &mut found);
            }
        }
    }
    found
}

/// Only a whole line counts, so a prompt in a journal doesn't.
fn add_marks_on_disk(path: &Path, found: &mut Lines) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    if metadata.is_dir() {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            add_marks_on_disk(&entry.path(), found);
        }
    } else if metadata.is_file() && metadata.len() < 10_000 {
        let text = fs::read_to_string(path).unwrap_or_default();
        found.extend(text.lines().filter(|line| line.starts_with(PERSONS_MARK)).map(String::from));
    }
}
