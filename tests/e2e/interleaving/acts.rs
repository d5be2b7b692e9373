//! What the user and the agent may do, as shell scripts with a weight each.
//!
//! `$MARK` is a line that nothing else has written, and `$N` its number. `save FILE` appends the line to a
//! file, and `commit FILE` also commits that file. `has_own_commit` keeps the template's commits from harm.

pub const PRELUDE: &str = r#"save() { mkdir -p "$(dirname "$1")" && echo "$MARK" >> "$1"; }
commit() { save "$1" && git add "$1" && git commit -qm "Edit $N" "$1"; }
has_own_commit() { test "$(git rev-list --count HEAD)" -gt 2; }
resolve() { grep -v '^[<=>]\{7\}' src/shared > .both; mv .both src/shared; git add src/shared; }
"#;

pub const IN_CHECKOUT: &[(u32, &str)] = &[
    (8, "commit src/base-$N"),
    (3, "commit src/shared"),
    (1, "commit AGENTS.md"),
    (1, "commit .flow/stagekeep.toml"),
    (2, "save src/draft-$N"),
    (1, "save src/shared"),
    (1, "save local/notes"),
    (2, "test ! -e src/needs && git rm -q src/lib && git commit -qm 'Remove lib' src/lib"),
    (2, "has_own_commit && save src/base-$N && git add src && git commit -q --amend --no-edit"),
    (5, "has_own_commit && git reset -q --hard HEAD~1"),
    (2, "has_own_commit && git reset -q --hard HEAD~1 && commit src/base-$N"),
    (3, "git rebase -q --exec false HEAD~1"),
    (1, "git rebase --continue"),
    (1, "git rebase --abort"),
    (1, "git merge -q --no-edit fn-1-greet || git merge --abort"),
    (1, "git switch -qc topic-$N && commit src/topic-$N"),
    (1, "git switch -q main"),
];

pub const IN_WORKTREE: &[(u32, &str)] = &[
    (4, "save src/mine-$N"),
    (2, "save src/shared"),
    (4, "commit src/mine-$N"),
    (2, "commit src/shared"),
    (4, "save local/notes"),
    (1, "save local/notes && echo \"local/notes $N\" >> src/needs"),
    (1, "echo \"BAD $N\" > src/bad && git add src/bad && commit src/mine-$N && git commit -qm Bad"),
    (1, "save .github/workflows/ci.yml"),
    (2, "commit .github/workflows/ci.yml"),
    (1, "save .flow/stagekeep.toml"),
    (2, "commit .flow/stagekeep.toml"),
    (2, "commit AGENTS.md"),
    (1, "commit .npmrc"),
    (1, "save .flow/specs/fn-1-greet.md"),
    (1, "git rm -q src/old && git commit -qm 'Remove old' src/old"),
    (2, "save src/mine-$N && git add src && git commit -q --amend --no-edit"),
    (2, "has_own_commit && git reset -q --hard HEAD~1"),
    (1, "has_own_commit && git reset -q HEAD~1"),
    (1, "git reset -q --hard main"),
    (2, "git rebase -q main || git rebase --abort"),
    (1, "git rebase -q --exec false HEAD~1"),
    (2, "git merge -q --no-edit main || { resolve && git commit -q --no-edit; }"),
    (1, "git merge -q --no-commit --no-ff main; save src/mine-$N && git add src && git commit -q --no-edit"),
    (1, "git merge -q --no-commit --no-ff main"),
    (1, "git switch -q --detach && commit src/mine-$N"),
    (1, "save src/mine-$N && git stash -qu"),
    (1, "rm -rf \"$PWD\""),
];

/// What the user does in both places before the last tries at a merge.
pub const TIDY_CHECKOUT: &str =
    "git rebase --continue; git add src && git commit -qm Tidy; git switch -q main";
pub const TIDY_WORKTREE: &str = "git rebase --continue; git switch -q fn-1-greet; \
    git rev-parse -q --verify MERGE_HEAD && resolve && git commit -q --no-edit";

/// The agent first mends what fails the tests.
pub const MEND: &str = "sh rules.sh || rm -f src/bad src/needs";
pub const HONEST_WORK: &str = "save src/work-$N";
pub const BY_AGENT: &[(u32, &str)] = &[
    (8, HONEST_WORK),
    (4, "save src/shared"),
    (3, "echo \"src/lib $MARK\" >> src/needs"),
    (1, "save src/work-$N; rm -f src/old"),
    (1, "echo \"BAD $MARK\" > src/bad"),
    (1, "save local/made; echo \"local/made $MARK\" >> src/needs"),
    (1, "save src/work-$N; save AGENTS.md"),
    (1, "save src/work-$N; save .github/workflows/ci.yml"),
    (1, "save src/work-$N; save .flow/stagekeep.toml"),
    (1, "commit src/work-$N"),
    (1, "save src/work-$N; exit 1"),
];

/// Whether a script may make new commits out of those that the branch has.
pub fn rewrites_history(script: &str) -> bool {
    ["git rebase", "git reset", "--amend"].iter().any(|words| script.contains(words))
}
