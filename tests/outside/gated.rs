//! The gated route, up to a tag on a real Gitea.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::gitea_server::Gitea;
use crate::support::*;

const FORGE: &str = "[forge]\nkind = 'gitea'\n";

fn counts(gitea: &Gitea) -> [usize; 3] {
    ["/pulls?state=all", "/tags", "/releases"].map(|path| gitea.get(path).as_array().unwrap().len())
}

#[test]
fn the_example_driver_takes_a_web_app_from_start_to_a_tag() {
    let mut world =
        World::gated(&format!("{APP}{FORGE}[agent]\nbackend = 'command'\ncommand = ['../agent']"));
    let gitea = Gitea::hosting(&mut world);
    let mut driver = world.agent(RELEASING_WORK, SHIP, "").command(&format!("{WORKSPACE}/docs/driver.sh"));
    driver.args(["page", "--patch"]).env("STAGEKEEP", env!("CARGO_BIN_EXE_stagekeep"));
    let mut driver = driver.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();

    let (mut answers, mut heard, mut url) = (driver.stdin.take().unwrap(), Vec::new(), String::new());
    for line in BufReader::new(driver.stdout.take().unwrap()).lines().map(Result::unwrap) {
        if line.starts_with("NEEDS-OPERATOR") {
            let shown = line.split(' ').find(|word| word.starts_with("http://"));
            url = shown.map_or(url, String::from);
            let is_too_short = shown.is_some_and(|url| world.fetch(url).unwrap() == "old\nnew\n");
            writeln!(answers, "{}", if is_too_short { "Too short" } else { "yes" }).unwrap();
        }
        heard.push(line);
    }
    assert!(driver.wait().unwrap().success(), "{heard:#?}");
    let firsts: Vec<_> = heard.iter().map(|line| line.split([' ', '-']).next().unwrap()).collect();
    assert_eq!(
        firsts.join(" "),
        "STARTED NEEDS PASSED NEEDS REJECTED NEEDS PASSED NEEDS PASSED NEEDS PASSED"
    );
    let release = gitea.get("/releases/tags/v1.1.0");
    assert_eq!(
        (release["body"].as_str(), counts(&gitea), world.fetch(&url)),
        (Some("- A new page"), [1; 3], None)
    );
    world.git(&["pull", "--quiet"]);
    assert!(world.read("page") == "old\nnew\nnew\n" && world.git(&["describe"]) == "v1.1.0");
}

#[test]
fn killed_at_any_step_of_publishing_a_rerun_ends_with_one_pull_request_one_merge_and_one_tag() {
    let mut world = World::gated(FORGE);
    let gitea = Gitea::hosting(&mut world);
    // One feature for each write to a journal, killed just before it: what it stands for is done, and not recorded.
    for number in 1.. {
        let (slug, version) = (format!("f{number}"), format!("1.{number}.0"));
        world.commit_release(&world.approved(&slug), &version).pass("verify", &slug);
        let answer = world.sk(&format!("release {slug}")).exits(3).next();
        world.env.insert("STAGEKEEP_CRASH_AT".into(), (2 * (number - 1)).to_string());
        let first = world.sk(&answer);
        world.env.remove("STAGEKEEP_CRASH_AT");
        world.sk(&answer).passes().says(&format!("tag=v{version}"));

        // A second pull request would shift the numbers of those after it.
        let pull = gitea.get(&format!("/pulls/{number}"));
        assert!(pull["title"] == slug && gitea.get("")["open_pr_counter"] == 0, "{pull} after {first}");
        assert_eq!(gitea.get(&format!("/releases/tags/v{version}"))["body"], "- News");
        assert_eq!(gitea.get(&format!("/tags/v{version}"))["commit"]["sha"], pull["merge_commit_sha"]);
        assert_eq!(
            world.git(&["rev-list", "--count", "--first-parent", "main..origin/main"]),
            number.to_string()
        );
        assert_eq!(world.git(&["ls-remote", "--tags", "--refs", "origin"]).lines().count(), number);
        if first.code.is_some() {
            assert!(number > 20 && first.code == Some(0), "{first}");
            break;
        }
    }
}
