//! The table of [`Access::check`], and of the capabilities beside it. Grants are written as in the config.

use super::Right::{Executable, Read, Write};
use super::{Access, AgentRight, Capability, ForgeVerb, Grant, Refusal, Right, SpecsRight};
use crate::repo::RepoPath;

const ALLOWED: &str = "allowed";
const NOT_GRANTED: &str = "not granted";
const NOT_REQUESTED: &str = "not requested";
const NOT_NAMED: &str = "not named";
const EXCLUDED: &str = "excluded";
const NEVER: &str = "never";

fn grant(toml: &str) -> Grant {
    toml::from_str(toml).unwrap()
}

/// For a program with no manifest.
fn granted(toml: &str) -> Access {
    Access { granted: grant(toml), requested: None }
}

fn requested_and_granted(request: &str, toml: &str) -> Access {
    Access { granted: grant(toml), requested: Some(grant(request)) }
}

#[track_caller]
fn assert_rows(access: Access, rows: &[(Right, &str, &str)]) {
    for &(right, path, expected) in rows {
        let found = match access.check(right, &RepoPath::parse(path).unwrap()) {
            Ok(()) => ALLOWED,
            Err(Refusal::NotGranted) => NOT_GRANTED,
            Err(Refusal::NotRequested) => NOT_REQUESTED,
            Err(Refusal::NotNamed(_)) => NOT_NAMED,
            Err(Refusal::Excluded) => EXCLUDED,
            Err(Refusal::Never(_)) => NEVER,
        };
        assert_eq!(found, expected, "{right:?} {path}");
    }
}

#[test]
fn an_empty_grant_allows_nothing() {
    assert_rows(
        granted(""),
        &[(Read, "a", NOT_GRANTED), (Write, "a", NOT_GRANTED), (Executable, "a", NOT_GRANTED)],
    );
}

#[test]
fn no_right_implies_another() {
    let access = granted("read = ['r']\nwrite = ['w']\nexecutable = ['x']");
    for right in [Read, Write, Executable] {
        for (path, held) in [("r", Read), ("w", Write), ("x", Executable)] {
            assert_rows(access.clone(), &[(right, path, if right == held { ALLOWED } else { NOT_GRANTED })]);
        }
    }
}

#[test]
fn a_bare_name_covers_a_folder_and_no_longer_name() {
    assert_rows(
        granted("write = ['src']"),
        &[
            (Write, "src", ALLOWED),
            (Write, "src/a/b", ALLOWED),
            (Write, "src2", NOT_GRANTED),
            (Write, "a/src", NOT_GRANTED),
        ],
    );
}

#[test]
fn a_glob_is_matched_in_its_own_letter_case() {
    assert_rows(granted("read = ['*.md']"), &[(Read, "a.md", ALLOWED), (Read, "a.MD", NOT_GRANTED)]);
}

#[test]
fn a_stage_holds_what_is_both_requested_and_granted() {
    assert_rows(
        requested_and_granted("write = ['both', 'asked']", "write = ['both', 'given']"),
        &[
            (Write, "both", ALLOWED),
            (Write, "asked", NOT_GRANTED),
            (Write, "given", NOT_REQUESTED),
            (Write, "neither", NOT_REQUESTED),
        ],
    );
}

#[test]
fn an_exclusion_in_the_grant_wins_over_a_glob_that_names_the_path() {
    assert_rows(
        granted("read = ['!private', '**', 'private/plan', '.env', '!.env']"),
        &[(Read, "private/plan", EXCLUDED), (Read, ".env", EXCLUDED), (Read, "privateer", ALLOWED)],
    );
}

#[test]
fn an_exclusion_in_the_request_holds_too() {
    assert_rows(
        requested_and_granted("read = ['**', '!vendor']", "read = ['**']"),
        &[(Read, "vendor/a", NOT_REQUESTED), (Read, "src/a", ALLOWED)],
    );
}

#[test]
fn no_grant_writes_the_store_under_any_spelling() {
    assert_rows(
        granted("write = ['**', '.flow/**']\nexecutable = ['**', '.flow/**']"),
        &[
            (Write, ".flow", NEVER),
            (Write, ".flow/specs/fn-1.json", NEVER),
            (Write, ".FLOW/stagekeep.toml", NEVER),
            (Write, ".fl\u{200c}ow/x", NEVER),
            (Executable, ".flow/x", NEVER),
        ],
    );
}

#[test]
fn the_store_can_be_read_and_only_the_roots_is_special() {
    assert_rows(
        granted("read = ['**']\nwrite = ['**']"),
        &[
            (Read, ".flow/specs/fn-1.md", ALLOWED),
            (Write, "docs/.flow/x", ALLOWED),
            (Write, ".flowchart", ALLOWED),
        ],
    );
}

#[test]
fn a_broad_glob_reaches_no_likely_secret() {
    let access = granted("read = ['**', 'certs/**']\nwrite = ['**']");
    for path in
        [".env", "web/.env.local", "prod.env", "certs/site.PEM", "home/.ssh/config", "id_rsa", ".npmrc"]
    {
        assert_rows(access.clone(), &[(Read, path, NOT_NAMED), (Write, path, NOT_NAMED)]);
    }
}

#[test]
fn a_name_that_only_resembles_a_secrets_is_ordinary() {
    let access = granted("read = ['**']");
    for path in ["environment.rs", "id_rsa.pub", "keys.rs", "my.ssh/notes"] {
        assert_rows(access.clone(), &[(Read, path, ALLOWED)]);
    }
}

#[test]
fn a_glob_that_spells_out_a_secret_reaches_only_that_kind() {
    assert_rows(
        granted("read = ['**', '**/.env*', 'certs/*.pem']"),
        &[
            (Read, "web/.env.local", ALLOWED),
            (Read, "certs/a.pem", ALLOWED),
            (Read, "other/a.pem", NOT_NAMED),
            (Read, "certs/a.key", NOT_NAMED),
        ],
    );
}

#[test]
fn the_word_for_secrets_reaches_them_all_and_nothing_else() {
    assert_rows(
        granted("read = ['@secrets']\nwrite = ['**', '@secrets']"),
        &[
            (Read, ".env", ALLOWED),
            (Read, "a/.aws/config", ALLOWED),
            (Read, "README.md", NOT_GRANTED),
            (Write, ".husky/pre-commit", NOT_NAMED),
        ],
    );
}

#[test]
fn a_request_for_secrets_gives_none() {
    assert_rows(
        requested_and_granted("read = ['**', '@secrets']", "read = ['**']"),
        &[(Read, ".env", NOT_NAMED)],
    );
}

#[test]
fn what_runs_later_can_be_read_but_not_written_under_a_broad_glob() {
    let access = granted("read = ['**']\nwrite = ['**', '.github/**']\nexecutable = ['**']");
    for path in [".github/workflows/ci.yml", "a/.gitattributes", "Jenkinsfile", ".vscode/tasks.json"] {
        assert_rows(
            access.clone(),
            &[(Read, path, ALLOWED), (Write, path, NOT_NAMED), (Executable, path, NOT_NAMED)],
        );
    }
}

#[test]
fn a_path_in_two_places_needs_both_named() {
    let path = ".github/workflows/deploy.key";
    assert_rows(
        granted("write = ['.github/workflows/**']"),
        &[(Write, ".github/workflows/ci.yml", ALLOWED), (Write, path, NOT_NAMED)],
    );
    assert_rows(granted("write = ['.github/workflows/**', '**/*.key']"), &[(Write, path, ALLOWED)]);
}

#[test]
fn a_star_on_one_side_meets_a_name_on_the_other() {
    for access in [
        requested_and_granted("commands = ['*']", "commands = ['test']"),
        requested_and_granted("commands = ['test']", "commands = ['*']"),
    ] {
        assert!(access.has(Capability::Command("test")));
        assert!(!access.has(Capability::Command("deploy")));
    }
}

#[test]
fn a_level_is_the_lower_of_the_two_sides() {
    let access = requested_and_granted("agent = 'edit'\nspecs = 'read'", "agent = 'ask'\nspecs = 'write'");
    assert!(access.has(Capability::Agent(AgentRight::Ask)));
    assert!(!access.has(Capability::Agent(AgentRight::Edit)));
    assert!(access.has(Capability::Specs(SpecsRight::Read)));
    assert!(!access.has(Capability::Specs(SpecsRight::Write)));
}

#[test]
fn no_forge_verb_implies_another() {
    let access = granted("forge = ['merge']");
    for verb in ForgeVerb::ALL {
        assert_eq!(access.has(Capability::Forge(verb)), verb == ForgeVerb::Merge, "{verb:?}");
    }
}

#[test]
fn a_stage_has_effects_only_by_a_capability_on_both_sides() {
    assert!(!granted("read = ['**']\nwrite = ['**']\nagent = 'none'").has_effects());
    assert!(!requested_and_granted("agent = 'ask'", "commands = ['test']").has_effects());
    assert!(requested_and_granted("commands = ['*']", "commands = ['test']").has_effects());
}

#[test]
fn each_right_has_the_same_name_in_a_flag_and_in_the_config() {
    use serde_json::json;
    assert_eq!(json!(AgentRight::ALL), json!(AgentRight::ALL.map(AgentRight::as_str)));
    assert_eq!(json!(SpecsRight::ALL), json!(SpecsRight::ALL.map(SpecsRight::as_str)));
    assert_eq!(json!(ForgeVerb::ALL), json!(ForgeVerb::ALL.map(ForgeVerb::as_str)));
}
