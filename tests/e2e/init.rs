//! What `init` proposes for a monorepo, and what `init`, `check` and `doctor` say where no tests would run.

use crate::support::*;

const CONFIG: &str = ".flow/stagekeep.toml";

fn with_files(files: &[(&str, &str)]) -> World {
    let world = World::new();
    for (path, text) in files {
        world.write(path, text);
    }
    world
}

/// The commands that `init` has written.
fn commands(world: &World) -> toml::Table {
    world.read(CONFIG).parse::<toml::Table>().unwrap()["commands"].as_table().unwrap().clone()
}

fn names(world: &World) -> Vec<String> {
    let mut names: Vec<_> = commands(world).keys().cloned().collect();
    names.sort();
    names
}

fn run_of(world: &World, name: &str) -> String {
    commands(world)[name]["run"].as_str().unwrap().into()
}

fn testing(script: &str) -> String {
    serde_json::json!({"scripts": {"test": script}}).to_string()
}

#[test]
fn each_projects_tests_run_in_its_folder_whichever_project_has_changed() {
    let world = with_files(&[
        ("apps/web/package.json", &testing("sh test.sh")),
        ("apps/web/test.sh", "test -s ../../shared"),
        ("apps/it's [$HOME]/package.json", &testing("grep -q good own")),
        ("apps/it's [$HOME]/own", "good"),
        ("apps/web/examples/demo/package.json", &testing("false")),
        ("shared", "good"),
    ]);
    world.sk("init --yes -C apps/web").passes().says(&format!("in {}", world.repo.display()));
    assert_eq!(names(&world), ["test-it-s---home-", "test-web"]);
    world.commit("Config").sk("check").passes().never_says("no tests");

    world.write("apps/it's [$HOME]/own", "bad").git(&["add", "--all"]);
    world.sk("check --staged --only test-web").passes().says("pass  test-web");
    world.sk("check --staged").exits(1).says("`test-it-s---home-` exited");
}

#[test]
fn a_workspace_is_one_project() {
    let world = with_files(&[
        ("package.json", r#"{"workspaces": ["packages/*"]}"#),
        ("packages/a/package.json", &testing("true")),
        ("rust/Cargo.toml", "[workspace]"),
        ("rust/core/Cargo.toml", "[package]"),
        ("py/pyproject.toml", "[tool.uv.workspace]"),
        ("py/uv.lock", ""),
        ("py/api/pyproject.toml", "[project]"),
        ("py/api/tests/test_api.py", ""),
    ]);
    world.sk("init --yes").passes();
    assert_eq!(names(&world), ["setup", "test", "test-py", "test-rust"]);
    assert_eq!(run_of(&world, "test"), "npm run test --workspaces --if-present");
    assert_eq!(run_of(&world, "test-py"), "cd py && . .venv/bin/activate && (cd api && python -m pytest)");
    assert!(run_of(&world, "setup").contains("(cd py && uv sync --frozen --all-packages && "));
}

#[test]
fn formatters_and_linters_get_their_files_unless_the_projects_hooks_run_them() {
    let files = [
        ("api/pyproject.toml", "[project]\n[tool.ruff.format]"),
        ("package.json", r#"{"devDependencies": {"prettier": "3"}, "prettier": {}}"#),
    ];
    let world = with_files(&files);
    world.sk("init --yes").passes();
    assert_eq!(names(&world), ["lint", "reformat-api", "reformat-js", "setup"]);
    let format = &commands(&world)["reformat-api"];
    assert_eq!(format["on"].to_string(), r#"["api/**/*.{py,pyi}"]"#);
    assert_eq!((format["pass_files"].as_bool(), format["fixes"].as_bool()), (Some(true), Some(true)));

    let world = with_files(&files);
    world.write(
        ".pre-commit-config.yaml",
        "repos:\n- repo: local\n  hooks:\n  - id: ruff-format\n  - id: prettier\n",
    );
    world.sk("init --yes").passes();
    assert_eq!(names(&world), ["hooks", "hooks-setup", "lint", "setup"]);
}

#[test]
fn all_three_say_when_no_tests_are_run() {
    let world =
        with_files(&[("api/pyproject.toml", "[project]"), ("app/pom.xml", ""), ("app/core/pom.xml", "")]);
    world.sk("check").passes().says("no tests are run: there is no config");
    let init = world.sk("init --yes").passes().says("found no tests, so none will run");
    init.says("found no tests for api/pyproject.toml").says("can't tell how to test app/pom.xml;");
    world.sk("check").passes().says("no tests are run: add `test`");
    world.sk("doctor").passes().says("tests: none were found");

    world.write("api/test_api.py", "").config("commands.lint = 'true'");
    world.sk("doctor").exits(1).says("no check that runs them: api/pyproject.toml");
}

#[test]
fn a_command_with_nearly_the_name_of_a_check_is_named() {
    let world = World::new();
    world.config("commands.tests = 'false'").git(&["add", "--all"]);
    for flags in ["", "--staged"] {
        assert!(world.sk(&format!("check {flags}")).passes().last_line().contains("not run: `tests`"));
    }
    world.sk("doctor").exits(1).says("`tests` is no check").says("rename it to `test`");
    for meant in ["tests = { run = 'false', check = false }", "test = 'true'\ntest-slow = 'false'"] {
        world.config(&format!("[commands]\n{meant}")).sk("check").passes().never_says("not run:");
        world.sk("doctor").passes();
    }
}

#[test]
fn a_config_in_a_subfolder_is_not_passed_over_in_silence() {
    let world = with_files(&[("web/.flow/stagekeep.toml", "commands.test = 'false'"), ("web/src/a", "")]);
    world.sk("check -C web/src").exits(2).says("`web/.flow/stagekeep.toml` is not read");
    world.sk("doctor -C web").exits(1).says("`web/.flow/stagekeep.toml` is not read");
    world.config("").sk("check -C web").passes().says("not read: `web/.flow/stagekeep.toml`");
}

#[test]
fn a_program_in_a_folder_with_an_equals_sign_is_no_assignment() {
    let world = with_files(&[("a=b/pyproject.toml", "[project]\n[tool.ruff]\n"), ("a=b/app.py", "")]);
    world.sk("init --yes").passes();
    let run = run_of(&world, "lint");
    world.script("a=b/.venv/bin/ruff", "echo ruff ran");
    assert_eq!(world.shell(&run), "ruff ran");
}
