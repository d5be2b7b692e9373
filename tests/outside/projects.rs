//! After a plain `init --yes`, the suites of the projects in `fixtures` pass confined.

use std::path::Path;

use crate::account::Account;
use crate::support::*;

const RUST: &str = "rustc --print sysroot";
const PNPM: &str = "command -v pnpm | sed 's|/bin/pnpm$||'";
const CONFIG: &str = ".flow/stagekeep.toml";

/// Commits a fixture and the config that `init` writes for it. `lock` makes its lock file.
#[track_caller]
fn adopt(account: &Account, fixture: &str, lock: &str) {
    let root = Path::new(WORKSPACE).join("tests/outside/fixtures").join(fixture);
    let mut open = vec![root.clone()];
    while let Some(path) = open.pop() {
        if path.is_dir() {
            open.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            account.write(name, &std::fs::read_to_string(&path).unwrap());
        }
    }
    account.sh(lock);
    account.sk("init --yes").passes();
    account.sh("git add --all && git commit --quiet --message Start");
}

/// The suite passes confined, leaves the checkout alone, and fails once `source` has a bug.
#[track_caller]
fn is_checked(account: &Account, source: &str) {
    let json = account.sk("check --json").passes().json();
    let test = json["steps"].as_array().unwrap().iter().find(|step| step["step"] == "test");
    assert_eq!(test.unwrap()["receipt"]["confinement"], "bubblewrap", "{json}");
    assert_eq!(account.sh("git status --porcelain --ignored"), "");

    account.write(source, &account.world.read(source).replace("a + b", "a * b"));
    account.sk("check").exits(1).says("FAIL  test: `test` exited").never_says("if it needs");
}

fn cargo(account: &Account) {
    adopt(account, "cargo", "cargo generate-lockfile");
    is_checked(account, "src/lib.rs");
}

fn node(account: &Account, lock: &str, setup: &str) {
    adopt(account, "node", &format!("{lock} && rm -rf node_modules"));
    assert!(account.world.read(CONFIG).contains(setup));
    is_checked(account, "shop.js");
}

fn pnpm(account: &Account) {
    node(account, "pnpm install --lockfile-only", "pnpm install");
}

fn python(account: &Account, lock: &str, setup: &str) {
    adopt(account, "python", lock);
    assert!(account.world.read(CONFIG).contains(setup));
    is_checked(account, "src/shop/__init__.py");
}

fn pip(account: &Account) {
    python(account, "true", ".venv/bin/pip install");
}

/// Has `check` fail, and does just what its hints say.
#[track_caller]
fn follow_hints(account: &Account) -> Vec<String> {
    let failed = account.sk("check").exits(1);
    let hint = regex::Regex::new(r"set `(.+)` for `(\w+)` under \[commands\]").unwrap();
    let settings: Vec<_> =
        hint.captures_iter(&failed.all()).map(|found| format!("{}.{}", &found[2], &found[1])).collect();
    assert!(!settings.is_empty(), "{failed}");
    let key = |line: &str| line.split(" = ").next().map(String::from);
    let config = account.world.read(CONFIG);
    let kept: Vec<_> =
        config.lines().filter(|line| settings.iter().all(|new| key(new) != key(line))).collect();
    account.write(
        CONFIG,
        &kept.join("\n").replace("[commands]\n", &format!("[commands]\n{}\n", settings.join("\n"))),
    );
    account.sk("trust --yes").passes();
    settings
}

fn service(account: &Account) {
    let server = Server::start();
    account.write(".env", &format!("SERVICE_URL=tcp://decoy@localhost:{}/shop\n", server.port));
    adopt(account, "service", "true");
    assert_eq!(follow_hints(account), ["test.files = [\".env\"]"]);
    assert_eq!(follow_hints(account), [format!("test.host_ports = [{}]", server.port)]);
    assert!(server.take().is_empty());
    account.sk("check").passes();
    assert_eq!(server.take(), ["ping"]);
}

#[test]
fn cargo_as_root() {
    cargo(&Account::root());
}

#[test]
fn cargo_as_an_ordinary_user() {
    cargo(&Account::ordinary(&[RUST]));
}

#[test]
fn pnpm_as_root() {
    pnpm(&Account::root());
}

#[test]
fn pnpm_as_an_ordinary_user() {
    pnpm(&Account::ordinary(&[PNPM]));
}

#[test]
fn pytest_as_root() {
    pip(&Account::root());
}

#[test]
fn pytest_as_an_ordinary_user() {
    pip(&Account::ordinary(&[]));
}

#[test]
fn hints_lead_root_to_an_ignored_file_and_a_server() {
    service(&Account::root());
}

#[test]
fn hints_lead_an_ordinary_user_to_an_ignored_file_and_a_server() {
    service(&Account::ordinary(&[]));
}

#[test]
fn hints_lead_to_the_users_own_registry_settings() {
    let account = Account::current();
    // Packages that only this user's settings find, as on a company's index.
    account.write("../home/.config/pip/pip.conf", "[install]\nfind-links = wheels\n");
    account.write("requirements.txt", "--no-index\n").write("test_it.py", "def test_it():\n    pass\n");
    account.write(".gitignore", "/wheels/\n").sh("python3 -m pip download --quiet --dest wheels pytest");
    account.sk("init --yes").passes();
    account.write(
        CONFIG,
        &account.world.read(CONFIG).replace("setup.network", "setup.files = ['wheels']\nsetup.network"),
    );
    account.sk("trust --yes").passes();
    assert_eq!(follow_hints(&account), [r#"setup.files = ["wheels", "~/.config/pip/pip.conf"]"#]);
    account.sk("check").passes();
}

#[test]
fn npm() {
    node(&Account::current(), "npm install --package-lock-only", "npm ci");
}

#[test]
fn yarn() {
    node(&Account::current(), "yarn install", "yarn install");
}

#[test]
fn uv() {
    python(&Account::current(), "uv lock", "uv sync");
}

#[test]
fn go() {
    let account = Account::current();
    adopt(&account, "go", "go mod tidy");
    is_checked(&account, "shop.go");
}
