//! The table of the change set. Each row changes a real repository with a few lines of shell.

use super::change_set::{ChangeSet, Classifier, Kind, Span};
use crate::base::Digest;
use crate::config::{Config, ConfigSource};
use crate::process::Child;
use crate::repo::{Repo, RepoPath, history};
use crate::store::Store;

/// `put PATH TEXT` writes a file, and `save` commits everything.
const PRELUDE: &str = r#"
put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "$2" > "$1"; }
save() { git add --all --force; git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m x; }
"#;
const START: &str = r#"git init -q --template= --initial-branch=main; put a one; put b two
put .flow/specs/fn-1-x.json '{"title": "X", "status": "open"}'; put .flow/specs/fn-1-x.md X"#;

/// A repository with the spec `fn-1-x`, the base `main`, and the branch `topic` checked out.
struct Project(tempfile::TempDir);

impl Project {
    /// `on_base` runs before the first commit, and `on_branch` after the branch is made.
    fn new(on_base: &str, on_branch: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.commit(&format!("{START}\n{on_base}\nsave; git switch -qc topic\n{on_branch}"));
        project
    }

    fn with_config(config: &str, on_base: &str, on_branch: &str) -> Self {
        Self::new(&format!("cat > .flow/stagekeep.toml <<'END'\n{config}\nEND\n{on_base}"), on_branch)
    }

    fn commit(&self, script: &str) {
        let mut shell = Child::new("sh").current_dir(self.0.path());
        // Under a git hook, these would point at the developer's repository.
        for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            shell = shell.env_remove(name);
        }
        let shell = shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        let output = shell.args(["-ec", &format!("{PRELUDE}{script}\nsave")]).output().unwrap();
        assert_eq!(output.ending.code(), Some(0), "{}", output.stderr);
    }

    /// The change set and the basis of merging `topic` into `main`.
    fn measure(&self) -> (ChangeSet, Digest) {
        let repo = Repo::discover(&self.0.path().canonicalize().unwrap()).unwrap();
        let config = Config::read(ConfigSource::new(&repo, None).unwrap()).unwrap();
        let spec = Store::new(&repo).find("fn-1-x").unwrap();
        let classifier = Classifier { repo: &repo, config: &config, spec: Some(&spec) };
        let [base, head] = ["main", "topic"].map(|branch| history::commit(&repo, branch).unwrap());
        let span = Span::of_merge(&repo, Some(&base), &head).unwrap();
        (classifier.change_set(&span).unwrap(), classifier.basis(Some(&base), &head).unwrap())
    }

    fn changes(&self) -> ChangeSet {
        self.measure().0
    }

    fn basis(&self) -> Digest {
        self.measure().1
    }

    #[track_caller]
    fn has_kinds(&self, expected: &[(&str, Kind)]) {
        let changes = self.changes();
        let found: Vec<_> =
            changes.iter().map(|change| (change.path.as_str(), change.kind.clone())).collect();
        assert_eq!(found, expected);
    }

    fn protected(&self) -> Vec<String> {
        self.changes().for_a_person(&[]).iter().map(|change| change.path.to_string()).collect()
    }

    fn pinned(&self) -> Vec<String> {
        self.changes().pinned().iter().map(ToString::to_string).collect()
    }
}

fn path(text: &str) -> RepoPath {
    RepoPath::parse(text).unwrap()
}

/// Shell that points the submodule `lib` at a commit whose id is `digit`, repeated.
fn point_submodule(digit: &str) -> String {
    format!("mkdir -p lib; git update-index --add --cacheinfo 160000,{},lib", digit.repeat(40))
}

#[test]
fn a_change_that_was_undone_is_none() {
    Project::new("", "put a edited; save; put a one").has_kinds(&[]);
}

#[test]
fn files_are_added_edited_and_removed() {
    Project::new("", "put a edited; rm b; put c new").has_kinds(&[
        ("a", Kind::Edited),
        ("b", Kind::Removed),
        ("c", Kind::Added),
    ]);
}

#[test]
fn a_moved_file_is_listed_at_both_ends_and_a_copy_of_it_is_added() {
    Project::new("", "cp a y; mv a z").has_kinds(&[
        ("a", Kind::Removed),
        ("y", Kind::Renamed(path("a"))),
        ("z", Kind::Added),
    ]);
}

#[test]
fn two_empty_files_are_no_rename() {
    Project::new("touch old", "mv old new").has_kinds(&[("new", Kind::Added), ("old", Kind::Removed)]);
}

#[test]
fn a_new_mode_is_a_change_of_its_own_unless_the_bytes_changed_too() {
    Project::new("", "chmod +x a b; put b edited").has_kinds(&[("a", Kind::Mode), ("b", Kind::Edited)]);
}

#[test]
fn a_link_is_named_as_one_whichever_side_it_is_on() {
    Project::new("ln -s a was-link", "rm was-link b; put was-link text; ln -s a b")
        .has_kinds(&[("b", Kind::Link), ("was-link", Kind::Link)]);
}

#[test]
fn a_submodules_pointer_is_a_change_that_needs_a_person() {
    let project = Project::new(&point_submodule("1"), &point_submodule("2"));
    project.has_kinds(&[("lib", Kind::Submodule)]);
    assert_eq!(project.protected(), ["lib"]);
}

#[test]
fn what_the_base_gained_since_is_no_part_of_the_change() {
    let project = Project::new("", "put a ours; put same x");
    project.commit("git switch -q main; put b theirs; put same x");
    project.has_kinds(&[("a", Kind::Edited)]);
}

#[test]
fn in_a_conflict_the_change_is_what_the_branch_did() {
    let project = Project::new("", "put a ours");
    project.commit("git switch -q main; put a theirs; put b theirs");
    project.has_kinds(&[("a", Kind::Edited)]);
}

#[test]
fn the_specs_own_records_are_left_out() {
    let records = "put .flow/specs/fn-1-x.md Y; put .flow/tasks/fn-1-x.1.md T; put .flow/evidence/fn-1-x/receipts.json []";
    Project::new("", records).has_kinds(&[]);
}

#[test]
fn anything_else_in_the_store_needs_a_person() {
    let paths = [
        ".flow/evidence/fn-1-x/run.sh",
        ".flow/memory/a.md",
        ".flow/specs/fn-10-x.md",
        ".flow/tasks/fn-2-y.1.md",
    ];
    assert_eq!(Project::new("", &paths.map(|path| format!("put {path} x")).join(";")).protected(), paths);
}

#[test]
fn a_link_in_the_place_of_a_record_is_no_record() {
    assert_eq!(
        Project::new("", "ln -sf ../../a .flow/specs/fn-1-x.md").protected(),
        [".flow/specs/fn-1-x.md"]
    );
}

#[test]
fn a_shared_file_of_the_store_is_left_out_only_with_its_usual_bytes() {
    let project = Project::new("", "mkdir .flow/memory; touch .flow/memory/.gitkeep; put .flow/meta.json {}");
    project.has_kinds(&[(".flow/meta.json", Kind::Added)]);
}

#[test]
fn secrets_ci_and_instructions_need_a_person_also_when_removed() {
    let project = Project::new(
        "put .github/workflows/ci.yml x",
        "rm -r .github; put .env y; put src/AGENTS.md z; put a w",
    );
    assert_eq!(project.protected(), [".env", ".github/workflows/ci.yml", "src/AGENTS.md"]);
}

#[test]
fn what_an_instruction_file_links_to_is_an_instruction_too() {
    let links = "ln -s middle CLAUDE.md; ln -s a middle; put rules/one x; ln -s rules .claude; ln -s b other";
    let project = Project::new(links, "put a edited; put b edited; put rules/two y");
    assert_eq!(project.protected(), ["a", "rules/two"]);
}

#[test]
fn a_guard_that_asks_protects_its_paths_and_gives_its_reason() {
    let guards =
        "[[guard]]\nprotect = ['a']\nreason = 'Ask Ann'\n[[guard]]\nforbid = ['b']\nreason = 'Never'";
    let project = Project::with_config(guards, "", "put a edited; put b edited");
    assert_eq!(project.protected(), ["a"]);
    assert_eq!(project.changes().with_reasons(&[path("a")]), "a: Ask Ann");
}

#[test]
fn a_path_that_the_reviewer_did_not_see_needs_a_person_while_it_is_changed() {
    let (_, paths) =
        Project::new("", "put a edited").changes().unapproved(&[path("a"), path("b")], None).unwrap();
    assert_eq!(paths, [path("a")]);
}

#[test]
fn a_yes_holds_until_a_protected_files_bytes_or_mode_change() {
    let project = Project::new("", "put .env x");
    let (agreed, _) = project.changes().unapproved(&[], None).unwrap();
    for (edit, still_holds) in
        [("put a edited", true), ("put .env y", false), ("put .env x", true), ("chmod +x .env", false)]
    {
        project.commit(edit);
        assert_eq!(project.changes().unapproved(&[], Some(agreed)).is_none(), still_holds, "{edit}");
    }
}

#[test]
fn a_checks_script_is_pinned_and_what_it_checks_is_not() {
    let project = Project::with_config("commands.test = 'sh test.sh a'", "", "put test.sh x; put a edited");
    assert_eq!(project.pinned(), ["test.sh"]);
}

#[test]
fn a_script_is_pinned_in_quotes_and_inside_another_shell() {
    let config = r#"commands.test = '''sh "my test.sh" && bash -c 'cd . && make all' '''"#;
    assert_eq!(
        Project::with_config(config, "", "put 'my test.sh' x; put Makefile y").pinned(),
        ["Makefile", "my test.sh"]
    );
}

#[test]
fn setup_pins_its_files_and_another_command_does_not() {
    let config = "commands = { setup = 'sh setup.sh', deploy = 'sh deploy.sh' }";
    assert_eq!(Project::with_config(config, "", "put setup.sh x; put deploy.sh y").pinned(), ["setup.sh"]);
}

#[test]
fn a_manifest_is_pinned_unless_only_its_version_changed() {
    let manifest = |version, test| {
        format!(r#"put package.json '{{"version": "{version}", "scripts": {{"test": "{test}"}}}}'"#)
    };
    let project =
        Project::with_config("commands.test = 'npm test'", &manifest(1, "jest"), &manifest(2, "jest"));
    assert!(project.pinned().is_empty());
    project.commit(&manifest(2, "true"));
    assert_eq!(project.pinned(), ["package.json"]);
}

#[test]
fn the_basis_changes_only_with_what_a_snapshot_does_not_show() {
    let project = Project::new("", "");
    for (edit, is_same) in [
        ("put a edited", true),
        ("put .flow/specs/fn-1-x.md Y", true),
        ("git switch -q main; put c new; save; git switch -q topic", true),
        ("put .flow/memory/a.md x", false),
        (&point_submodule("1"), false),
        ("git reset -q --soft main", false),
    ] {
        let before = project.basis();
        project.commit(edit);
        assert_eq!(project.basis() == before, is_same, "{edit}");
    }
}
