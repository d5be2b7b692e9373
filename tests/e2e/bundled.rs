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
    world.git(&["add", "--all"]);
    world.sk("run large-files").exits(1);
}

/// About 600 KB, in lines that differ from each other and with `word`.
pub fn large(word: &str) -> String {
    (0..30_000).map(|number| format!("{word:>9} {number:09}\n")).collect()
}

#[test]
fn only_a_file_that_the_change_adds_or_takes_over_the_limit_is_too_large() {
    let world = World::new();
    world.write("old\n.sql", large("old")).write("small.sql", &large("small")[..400_000]).commit("Large");
    world.sk("check").passes();
    let verdicts = |code: i32| {
        world.sk("check").exits(code);
        world.sk("check --base main").exits(code);
        world.git(&["add", "--all"]);
        world.sk("check --staged").exits(code).says(&format!("findings={code}"));
        world.git(&["reset", "--quiet", "--hard"]);
    };
    let remove_old = || std::fs::remove_file(world.path("old\n.sql")).unwrap();

    world.write("old\n.sql", large("edited") + "more\n");
    verdicts(0);
    for moved in [large("old"), large("old").replace("00001", "1") + &large("more")[..100_000]] {
        remove_old();
        world.write("db/moved.sql", moved);
        verdicts(0);
    }
    remove_old();
    world.write("another\n.sql", large("another"));
    verdicts(1);
    world.write("copy\n.sql", large("old")).write("old\n.sql", large("edited"));
    verdicts(1);
    world.write("small.sql", large("small"));
    verdicts(1);
    world.git(&["mv", "small.sql", "grown.sql"]);
    world.write("grown.sql", large("small"));
    verdicts(1);
}

#[test]
fn a_file_that_only_the_checkout_makes_large_passes() {
    let world = World::new();
    world
        .write(".gitattributes", "*.csv eol=crlf\n")
        .write("a.csv", "1,2\r\n".repeat(110_000))
        .commit("Data");
    assert_eq!(world.git(&["cat-file", "-s", "HEAD:a.csv"]), "440000");
    world.sk("check").passes();
}

#[test]
fn in_ci_a_large_file_is_new_unless_the_branch_that_gives_the_config_has_it() {
    let world = World::new();
    world.write("old.sql", large("old")).commit("Old").git(&["switch", "--quiet", "-c", "topic"]);
    world.write("new.sql", large("new")).commit("New");
    let url = format!("file://{}", world.repo.display());
    world.git(&["clone", "--quiet", "--depth=1", "--no-single-branch", &url, "../runner"]);
    for line in ["check --config-ref main", "check -C ../runner --config-ref origin/main"] {
        world.sk(line).exits(1).says("error[large-files] new.sql").says("findings=1");
    }
}

#[test]
fn a_build_may_edit_and_move_a_large_file_and_not_add_one() {
    let world = World::project("");
    world.write("a.sql", large("a")).write("b.sql", large("b")).commit("Large");
    let go =
        |work: &str| world.agent(&format!("{work}; {GOOD_WORK}"), SHIP, "").sk("flow --auto --until=merge");
    go("echo more >> a.sql; mv b.sql c.sql; echo more >> c.sql").passes().says("merged=");
    world.ready_spec("Add");
    go("seq 200000 > d.sql").says("error[large-files] d.sql").never_says("merged=");
}

#[test]
fn a_large_file_is_still_new_after_the_route_has_committed_it() {
    let world = World::new();
    world.config(
        "[stages.make]\nsource = PLAIN\nwrite = ['big']\nargs = ['resize|big|600000']\n\
         [routes.grow]\nsteps = ['make', { commit = 'Grow' }, 'large-files']",
    );
    world.sk("flow --route grow").exits(1).says("error[large-files] big");
}

#[test]
fn a_move_is_followed_only_from_a_file_that_the_stage_may_read() {
    let world = World::new();
    world.git(&["mv", "private/plan.txt", "plan.txt"]);
    world.run(&probe(), "--read **", &["base-size|plan.txt"]).passes().says("ok Some(9)");
    world.run(&probe(), "--read plan.txt", &["base-size|plan.txt"]).passes().says("ok None");
    world.stopped(&probe(), "--read plan.txt", &["base-size|README.md"]).says("may not read");
}

#[test]
fn whitespace_goes_by_gits_attributes_and_leaves_other_encodings_alone() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let world = World::new();
    let mut files = vec![
        ("eol=crlf", b"a ".to_vec(), b"a\r\n".to_vec()),
        ("eol=crlf", b"a\nb".to_vec(), b"a\nb\n".to_vec()),
        ("text diff=rust whitespace -filter", b"a \n\n".to_vec(), b"a\n".to_vec()),
        ("whitespace=-blank-at-eol", b"a \n\n".to_vec(), b"a \n".to_vec()),
        ("whitespace=-blank-at-eof", b"a \n\n".to_vec(), b"a\n\n".to_vec()),
    ];
    for rule in ["binary", "-text", "-diff", "-whitespace", "filter=crypt", "working-tree-encoding=SHIFT-JIS"]
    {
        files.push((rule, b"a ".to_vec(), b"a ".to_vec()));
    }
    for bytes in [utf16("\u{feff}日本語"), utf16("привет"), b"caf\xE9 ".to_vec()] {
        files.push(("", bytes.clone(), bytes));
    }
    for (number, (rule, before, _)) in files.iter().enumerate() {
        world.write(&format!("{number}/.gitattributes"), format!("f {rule}\n").replace(" \n", "\n"));
        world.write(&format!("{number}/f"), before);
    }
    world.sk("check --only whitespace --fix").passes().says("5 files changed");
    for (number, (rule, _, after)) in files.iter().enumerate() {
        assert_eq!(&std::fs::read(world.path(&format!("{number}/f"))).unwrap(), after, "{number}: {rule}");
    }
}

#[test]
fn attributes_are_those_of_the_tree_that_is_checked() {
    let world = World::project("[routes.check]\nextend = ['whitespace']");
    world.write("a.dat", "x ").git(&["add", "a.dat"]);
    world.write(".gitattributes", "*.dat binary\n").sk("check --only whitespace a.dat").passes();
    world.sk("check --only whitespace --staged").exits(1);
    world.git(&["add", ".gitattributes"]);
    world.sk("check --only whitespace --staged").passes();

    // The checkout's rule is neither committed nor the branch's.
    world.commit("Data").write(".gitattributes", "*.txt binary\n").git(&[
        "update-index",
        "--assume-unchanged",
        ".gitattributes",
    ]);
    world
        .agent(&format!("printf 'y ' | tee b.dat > b.txt; {GOOD_WORK}"), SHIP, "")
        .sk("flow --auto")
        .passes();
    let size = |path| world.git(&["cat-file", "-p", &format!("{SPEC}:{path}")]).len();
    assert_eq!(world.git(&["grep", "--files-with-matches", "^y $", SPEC]), format!("{SPEC}:b.dat"));
    assert_eq!(size("b.txt"), 1);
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
