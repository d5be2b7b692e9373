//! The bundled stages, as components under the real host. Their own crates test their rules.

use crate::support::*;

pub fn conflict() -> String {
    format!("{} HEAD\nours\n{}\ntheirs\n{} topic\n", "<".repeat(7), "=".repeat(7), ">".repeat(7))
}

pub fn token() -> String {
    ["gh", "p_", "Zq8Lk2Vx9Tb4Nw7Rc1", "Hy5Md3Gs6Jf0PaUe2K"].concat()
}

#[test]
fn with_no_config_check_runs_three_stages_and_needs_no_trust() {
    let world = World::new();
    world
        .unchanged_by(|| world.sk("check --json"))
        .passes()
        .took("conflict-markers:pass secrets:pass large-files:pass");

    world
        .write("src/a.rs", conflict())
        .write(".env", format!("\nTOKEN={}\n", token()))
        .write("big.bin", vec![7; 600 * 1024]);
    let ran =
        world.unchanged_by(|| world.sk("check")).exits(1).says("CHECK_VERDICT=FAIL stages=3 findings=3");
    ran.says("error[conflict-markers] src/a.rs:1")
        .says("error[secrets] .env:2:7")
        .says("error[large-files] big.bin");
}

#[test]
fn a_secret_is_never_printed_and_can_be_allowed_in_the_config() {
    let world = World::new();
    world.write("a.py", format!("{}token = '{}'\n", "# filler\n".repeat(300_000), token()));
    for format in ["text", "sarif"] {
        world
            .sk(&format!("check --only secrets --format {format}"))
            .exits(1)
            .says("300001")
            .never_says(&token()[8..]);
    }
    let json = world.sk("check --only secrets --json").json();
    let mut words =
        json["steps"][0]["findings"][0]["message"].as_str().unwrap().split(|c: char| !c.is_ascii_hexdigit());
    let fingerprint = words.find(|word| word.len() == 16).unwrap();
    world
        .config(&format!("[stages.secrets.config]\nallow = ['{fingerprint}']"))
        .sk("check --only secrets")
        .passes();
}

#[test]
fn large_files_pass_in_lfs_under_a_higher_limit_or_when_excluded() {
    let world = World::new();
    world.write("art/big.psd", vec![7; 600 * 1024]);
    world.sk("run large-files").exits(1);
    world.sk("run large-files --config max_kib=600").passes();
    world.config("[stages.large-files]\nexclude = ['art']").sk("run large-files").passes();
    world.config("").write(".gitattributes", "*.psd filter=lfs\n").sk("run large-files").passes();
    // With no such filter set up, git takes the whole file.
    world.commit("Not really in LFS").sk("run large-files").exits(1);
}

#[test]
fn a_grant_that_leaves_out_likely_secrets_is_pointed_out() {
    let world = World::new();
    world.write("src/a.pem", token()).config("[stages.secrets]\nread = ['src']");
    world.sk("check").passes().says("secrets: 1 file").says("did not see 1 likely secret file");
}

#[test]
fn syntax_reads_all_three_formats() {
    let world = World::new();
    world
        .write("ok.json", "\u{feff}{}")
        .write("ok.toml", "a = 1\r\n")
        .write("ok.yml", "a: 1\n---\nb: !Ref c\n");
    world.sk("check --only syntax").passes().says("syntax: 3 files");
    world.write("a.json", "{\n,}").write("b.toml", "\n\na = ").write("c.yaml", "a: 1\n b: 2\n");
    world.sk("check --only syntax").exits(1).says("a.json:2:1").says("b.toml:3").says("c.yaml:2");
}

#[test]
fn whitespace_fixes_what_it_may_and_reports_the_rest() {
    let world = World::new();
    world.write("a.txt", "one  \r\ntwo").write(".github/workflows/ci.yml", "on: push \n");
    world.unchanged_by(|| world.sk("check --only whitespace")).exits(1).says("a.txt:1");
    world
        .sk("check --only whitespace --fix")
        .exits(1)
        .says("changed[whitespace] a.txt")
        .says("error[whitespace] .github/workflows/ci.yml");
    assert_eq!(
        [world.read("a.txt"), world.read(".github/workflows/ci.yml")],
        ["one\r\ntwo\r\n", "on: push \n"]
    );

    world
        .config("[stages.whitespace]\nwrite = ['**', '.github/workflows/*.yml']\n")
        .sk("check --only whitespace --fix")
        .passes();
    world.sk("check --only whitespace").passes();
}
