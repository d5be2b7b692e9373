//! The manual says what the product does.

use std::fs;
use std::path::Path;

use crate::support::*;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(WORKSPACE).join(path)).unwrap()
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
    for page in fs::read_dir(Path::new(WORKSPACE).join("docs")).unwrap().map(|page| page.unwrap().path()) {
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for block in blocks.filter(|block| !block.starts_with("name =") && !block.starts_with("# case.toml"))
        {
            world.write(".flow/stagekeep.toml", block).sk("trust --yes").passes();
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
