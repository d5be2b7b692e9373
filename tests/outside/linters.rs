//! What real linters print becomes findings. Each is compared with the tool's own JSON, where it has that.

use serde_json::Value;

use crate::support::*;
use crate::tools::tool;

const PYTHON: &str = "import os, sys\ndef f(x: int) -> str:\n    return x  # teh end\n";

/// A path, a line, and a column if the tool gives one.
type Place = (String, u64, Option<u64>);

fn project() -> World {
    let mut world = World::new();
    let path = format!("{}:{}:{}", tool("linters/bin"), tool("eslint/bin"), world.env["PATH"]);
    world.env.insert("PATH".into(), path);
    // Enough for several batches.
    for name in ["a.py", "b.py", "c.py", "d.py", "e.py", "-f.py", "sub dir/é.py"] {
        world.write(name, PYTHON);
    }
    world
}

fn found(world: &World, settings: &str) -> Vec<Place> {
    world.config(&format!("[commands]\ntool = {{ {settings}, pass_files = true }}"));
    let json = world.sk("check --only tool --json").exits(1).json();
    places(json["steps"][0]["findings"].as_array().unwrap(), world, ["/path", "/line", "/column"])
}

fn places(findings: &[Value], world: &World, [path, line, column]: [&str; 3]) -> Vec<Place> {
    let place = |finding: &Value| {
        let path = finding.pointer(path).unwrap().as_str().unwrap();
        let path = path.trim_start_matches(world.repo.to_str().unwrap()).trim_start_matches(['.', '/']);
        let number = |pointer| finding.pointer(pointer).and_then(Value::as_u64);
        (path.to_owned(), number(line).unwrap(), number(column))
    };
    let mut places: Vec<_> = findings.iter().map(place).collect();
    assert!(!places.is_empty());
    places.sort();
    places
}

#[test]
fn each_format_of_ruff_gives_the_findings_of_its_json() {
    let world = project();
    let json: Vec<Value> =
        serde_json::from_str(&world.shell("ruff check -n -e --output-format json")).unwrap();
    let expected = places(&json, &world, ["/filename", "/location/row", "/location/column"]);
    for format in ["full", "concise", "sarif"] {
        let settings = format!("run = 'ruff check --output-format {format}', on = ['**/*.py']");
        assert_eq!(found(&world, &settings), expected, "{format}");
    }
}

#[test]
fn ruff_fixes_the_same_bytes_as_it_does_alone() {
    let world = project();
    let run = r#"ruff check --fix "$@" && ruff format "$@""#;
    world
        .write("../alone.py", PYTHON)
        .shell(&format!("set -- ../alone.py; export RUFF_NO_CACHE=true; {run}"));
    world.config(&format!(
        "[commands]\nruff = {{ run = '{run}', on = ['**/*.py'], pass_files = true, fixes = true }}"
    ));
    world.sk("check --fix").passes().says("7 files changed");
    assert_ne!(world.read("../alone.py"), PYTHON);
    assert_eq!(world.read("-f.py"), world.read("../alone.py"));
}

#[test]
fn mypy_and_codespell_name_a_line() {
    let world = project();
    let all =
        ["-f.py", "a.py", "b.py", "c.py", "d.py", "e.py", "sub dir/é.py"].map(|path| (path.into(), 3, None));
    assert_eq!(found(&world, "run = 'mypy', on = ['**/*.py'], serial = true"), all);
    assert_eq!(found(&world, "run = 'codespell', on = ['**/*.py']"), all);
}

#[test]
fn eslints_own_format_gives_the_findings_of_its_json() {
    let world = project();
    world.write(
        "eslint.config.mjs",
        "export default [{rules: {'no-unused-vars': 'error', eqeqeq: 'warn'}}];\n",
    );
    world.write("src/a b.js", &("var x = 1;\n".to_owned() + &"if (y == 2) {}\n".repeat(10)));
    let json: Value = serde_json::from_str(&world.shell("eslint --format json src || true")).unwrap();
    let mut messages = json[0]["messages"].as_array().unwrap().clone();
    for message in &mut messages {
        message["path"] = json[0]["filePath"].clone();
    }
    let expected = places(&messages, &world, ["/path", "/line", "/column"]);
    assert_eq!(found(&world, "run = 'eslint', on = ['**/*.js']"), expected);
    world.sk("check --only tool").says("warning[tool] src/a b.js:2:7: Expected '==='");
}
