//! The manual says what the product does.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(WORKSPACE).join(path)).unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(Path::new(WORKSPACE).join("docs")).unwrap().map(|page| page.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn the_first_stage_in_the_guide_is_the_example_and_it_works() {
    let guide = read("docs/writing-stages.md");
    for file in ["src/lib.rs", "stage.toml"] {
        assert!(guide.contains(&read(&format!("sdk/examples/empty-files/{file}"))), "{file}");
    }
    let world = World::new();
    world.run(&example("empty-files"), "--read **", &[]).passes();
    world
        .write("void", "")
        .run(&example("empty-files"), "--read **", &[])
        .exits(1)
        .says("void: the file is empty");
}

#[test]
fn every_limit_is_documented_with_its_default() {
    let page = read("docs/sandbox.md");
    let inspected = World::new().sk("stage inspect secrets --json").json();
    let limits = inspected["limits"].as_object().unwrap();
    assert_eq!(limits.len(), 8);
    for (key, default) in limits {
        assert!(page.contains(&format!("| `{key}` | `{}` |", default.as_str().unwrap())), "{key}");
    }
}

#[test]
fn every_config_in_the_manual_parses() {
    let world = World::new();
    let mut seen = 0;
    let schema = jsonschema::validator_for(&stagekeep_engine::config::schema()).unwrap();
    let fits =
        |text: &str| schema.validate(&toml::from_str(text).unwrap()).map_err(|error| error.to_string());
    assert_eq!(fits(&(read("stages/bundled.toml") + &read("stages/table.toml"))), Ok(()));
    assert!(fits("[stages.a]\nraed = []").is_err() && fits("[agent]\nbackend = 'hal'").is_err());
    for (_, text) in pages() {
        let blocks = text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for block in blocks.filter(|block| !block.starts_with("name =") && !block.starts_with("# case.toml"))
        {
            world.write(".flow/stagekeep.toml", block).sk("trust --yes").passes();
            assert_eq!(fits(block), Ok(()), "{block}");
            seen += 1;
        }
    }
    assert!(seen >= 4);
}

#[test]
fn this_repository_passes_its_own_check() {
    World::new()
        .sk_args(&[
            "check",
            "-C",
            WORKSPACE,
            "--only=conflict-markers",
            "--only=secrets",
            "--only=syntax",
            "--only=whitespace",
        ])
        .passes();
}

#[test]
fn no_test_has_left_a_spec_in_this_repository() {
    assert!(!Path::new(WORKSPACE).join(".flow/specs").exists());
}

#[test]
fn the_reference_is_what_the_parsers_define() {
    let world = World::new();
    world.sk("manual made").passes();
    for name in ["cli.md", "config.md", "config.schema.json"] {
        let is_current =
            world.read(&format!("made/reference/{name}")) == read(&format!("docs/reference/{name}"));
        assert!(is_current, "run `stagekeep manual DIR`, and copy DIR/reference/{name} to docs/reference/");
    }
}

#[test]
fn every_link_leads_somewhere_and_every_test_that_is_named_exists() {
    let (link, test) = (
        regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap(),
        regex::Regex::new(r"`(\w+)::(\w+_\w+_\w+)`").unwrap(),
    );
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (page, text) in
        pages().into_iter().chain([(Path::new(WORKSPACE).join("README.md"), read("README.md"))])
    {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted: regex::Match| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has), "{} in {}", &found[0], page.display());
        }
        for found in test.captures_iter(&text) {
            let source = |suite| {
                fs::read_to_string(format!("{WORKSPACE}/tests/{suite}/{}.rs", &found[1])).unwrap_or_default()
            };
            assert!(
                ["e2e", "outside"].map(source).concat().contains(&format!("fn {}(", &found[2])),
                "{}",
                &found[0]
            );
        }
    }
}
