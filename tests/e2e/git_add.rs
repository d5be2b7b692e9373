//! What we commit is what `git add` would.

use rand::RngExt;
use rand::rngs::ChaCha20Rng;
use rand::seq::IndexedRandom;
use stagekeep_tree::repo::commit::Draft;
use stagekeep_tree::repo::{ObjectId, Repo, Snapshot, Snapshots, listing};

use crate::build::assert_merged;
use crate::support::*;

const GO: &str = "flow --auto --until=merge";
const FOLDERS: [&str; 4] = ["", "a/", "a/b/", "c é/"];
const ENDINGS: [&str; 4] = ["one", "two", "three", "wide"];
const ATTRIBUTES: [&str; 13] = [
    "text",
    "-text",
    "!text",
    "text=auto",
    "text=auto eol=crlf",
    "eol=crlf",
    "eol=lf",
    "binary",
    "ident",
    "filter=rot13",
    "filter=rot13 text=auto",
    "filter=undefined",
    "-filter",
];

fn repo_at(world: &World, folder: &str) -> Repo {
    // The library runs in this process, whose state folder is not the test's. So name a place for filtered files.
    let store = world.outside.join("home/filtered");
    std::fs::create_dir_all(&store).unwrap();
    let record = serde_json::json!({"key": format!("sha256:{}", "0".repeat(64)), "folder": store});
    world.write(".git/stagekeep/filtered.json", record.to_string());
    Repo::discover(&world.path(folder).canonicalize().unwrap()).unwrap()
}

fn snapshot_of(repo: &Repo) -> Snapshot {
    Snapshots::new(repo).of_checkout(&listing::checkout(repo, &[]).unwrap()).unwrap()
}

fn head(world: &World) -> ObjectId {
    ObjectId::parse(&world.git(&["rev-parse", "HEAD"])).unwrap()
}

fn draft<'a>(parent: &'a ObjectId, snapshot: &'a Snapshot) -> Draft<'a> {
    Draft { parent: Some(parent), snapshot, since: None, store: &[], message: "Ours", time: 0 }
}

fn commit_only(world: &World, paths: &[&str]) {
    world.git(&[&["add", "--"], paths].concat());
    world.git(&["commit", "--quiet", "--message=More"]);
}

/// No two are alike.
fn random_text(chance: &mut ChaCha20Rng) -> String {
    let endings: &[&str] = [&["\n"][..], &["\r\n"], &["\n", "\r\n"], &["\r\n", "\r"]].choose(chance).unwrap();
    let mut text = chance.random::<u64>().to_string();
    for _ in 0..chance.random_range(0..5) {
        text += endings.choose(chance).unwrap();
        text += ["words", "words", "words", "é", "$Id$", "$Id: 12ab $", "", "\0"].choose(chance).unwrap();
    }
    text
}

fn random_attributes(chance: &mut ChaCha20Rng, may_name_filters: bool) -> String {
    let mut lines = String::new();
    for _ in 0..chance.random_range(0..4) {
        let (pattern, attributes) =
            (["*.one", "*.two", "*.three", "f*"].choose(chance).unwrap(), ATTRIBUTES.choose(chance).unwrap());
        if may_name_filters || !attributes.contains("filter") {
            lines += &format!("{pattern} {attributes}\n");
        }
    }
    lines
}

/// Writes a link, a file or an executable file. With `is_utf16`, a `*.wide` file is in UTF-16.
fn write_random(world: &World, chance: &mut ChaCha20Rng, path: &str, is_utf16: bool) {
    let _ = std::fs::remove_file(world.path(path));
    let text = random_text(chance);
    if chance.random_bool(0.1) {
        std::fs::create_dir_all(world.path(path).parent().unwrap()).unwrap();
        world.symlink(path, &format!("to-{}", chance.random::<u32>()));
        return;
    }
    if is_utf16 && path.ends_with(".wide") {
        world.write(path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    } else {
        world.write(path, text);
    }
    world.chmod(path, *[0o644, 0o755].choose(chance).unwrap());
}

/// The checkout commits files with no conversion at all, and gets random attributes and settings afterwards.
/// `../branch` is a fresh checkout of that. Gives the paths.
fn random_repository(world: &World, chance: &mut ChaCha20Rng) -> Vec<String> {
    let mut paths = Vec::new();
    for folder in FOLDERS {
        for ending in ENDINGS {
            paths.extend(["f", "g"].map(|name| format!("{folder}{name}.{ending}")));
        }
    }
    for path in &paths {
        if chance.random_bool(0.7) {
            write_random(world, chance, path, false);
        }
    }
    world.commit("Files");
    for folder in FOLDERS {
        let wide = if folder.is_empty() { "*.wide working-tree-encoding=UTF-16LE\n" } else { "" };
        // A filter that saw UTF-16 could make it invalid.
        let text = format!("{}{wide}*.wide -filter\n", random_attributes(chance, true));
        world.write(&format!("{folder}.gitattributes"), text);
    }
    world.git(&["add", "--", "*.gitattributes"]);
    world.git(&["commit", "--quiet", "--message=Attributes"]);

    // Each is set, so that the settings of whoever runs the tests play no part.
    let settings: [(&str, &[&str]); 8] = [
        ("core.autocrlf", &["false", "true", "input"]),
        ("core.safecrlf", &["false", "false", "warn", "true"]),
        ("core.eol", &["lf", "crlf"]),
        ("core.fileMode", &["true", "no"]),
        ("core.symlinks", &["true", "true", "false"]),
        ("core.attributesFile", &["/dev/null"]),
        ("filter.rot13.clean", &["tr a-z n-za-m"]),
        ("filter.rot13.smudge", &["tr a-z n-za-m"]),
    ];
    for (key, values) in settings {
        world.git(&["config", key, values.choose(chance).unwrap()]);
    }
    world.git(&["worktree", "add", "--quiet", "../branch"]);
    paths
}

#[test]
fn random_edits_under_random_attributes_and_settings_give_the_tree_that_git_gives() {
    let (mut chance, mut compared) = (chance(), 0);
    for round in 0..rounds(40) {
        let world = World::empty();
        let paths = random_repository(&world, &mut chance);
        let (snapshots, branch, parent) =
            (Snapshots::new(&repo_at(&world, ".")), repo_at(&world, "../branch"), head(&world));
        let setting = format!("round {round}, with\n{}", world.read(".git/config"));
        let is_committed =
            |head: &ObjectId| snapshots.is_committed(Some(head), &snapshot_of(&branch)).unwrap();
        if !is_committed(&parent) {
            let made = snapshots.commit_to_keep(&draft(&parent, &snapshot_of(&branch))).unwrap().unwrap();
            panic!("a fresh checkout counts as edited in {setting}{}", world.git(&["show", made.as_str()]));
        }

        let mut edited = Vec::new();
        if chance.random_bool(0.3) {
            let path = format!("{}.gitattributes", FOLDERS.choose(&mut chance).unwrap());
            let text = world.read(&path) + &random_attributes(&mut chance, false) + "# Edited\n";
            world.write(&format!("../branch/{path}"), text);
            edited.push(path);
        }
        let count = chance.random_range(1..12);
        for path in paths.sample(&mut chance, count) {
            let there = format!("../branch/{path}");
            if world.exists(&there) && chance.random_bool(0.1) {
                std::fs::remove_file(world.path(&there)).unwrap();
            } else {
                write_random(&world, &mut chance, &there, true);
            }
            edited.push(path.clone());
        }
        let snapshot = snapshot_of(&branch);
        if chance.random_bool(0.5) {
            assert!(!is_committed(&parent), "{edited:?} count as committed in {setting}");
        }
        let ours = snapshots.commit(&draft(&parent, &snapshot));
        let add = world.command("git").args(["-C", "../branch", "add", "--"]).args(&edited).output().unwrap();
        assert_eq!(ours.is_ok(), add.status.success(), "{ours:?} and {add:?} in {setting}");
        if let Ok(ours) = ours {
            let (ours, theirs) = (ours.unwrap(), world.git(&["-C", "../branch", "write-tree"]));
            assert_eq!(world.git(&["diff-tree", "-r", ours.as_str(), &theirs]), "", "{setting}");
            assert!(is_committed(&ours), "{setting}");
            compared += 1;
        }
    }
    assert!(compared >= rounds(20), "git refused all but {compared} rounds");
}

#[test]
fn what_git_refuses_to_add_can_still_be_kept() {
    let world = World::new();
    world.git(&["config", "core.autocrlf", "input"]);
    world.git(&["config", "core.safecrlf", "true"]);
    world.write("mixed", "one\r\ntwo\nthree");
    let (repo, parent) = (repo_at(&world, "."), head(&world));
    let (snapshots, snapshot) = (Snapshots::new(&repo), snapshot_of(&repo));
    let refusal = snapshots.commit(&draft(&parent, &snapshot)).unwrap_err();
    assert!(refusal.message.contains("CRLF would be replaced by LF in mixed"), "{refusal}");
    let kept = snapshots.commit_to_keep(&draft(&parent, &snapshot)).unwrap().unwrap();
    assert_eq!(world.git(&["show", &format!("{kept}:mixed")]), "one\r\ntwo\nthree");
}

#[test]
fn a_line_added_to_a_file_stored_with_crlf_merges_as_one_line() {
    let world = World::project("");
    commit_only(world.write("old.txt", "line\r\n".repeat(50)), &["old.txt"]);
    commit_only(world.write(".gitattributes", "* text=auto\n"), &[".gitattributes"]);
    let before = head(&world);
    world.agent(&format!("printf 'new\\r\\n' >> old.txt; {GOOD_WORK}"), SHIP, "");
    assert_merged(&world, &world.sk(GO), "main");
    assert_eq!(world.git(&["diff", "--numstat", before.as_str(), "--", "old.txt"]), "1\t0\told.txt");
}

#[test]
fn a_spec_that_is_checked_out_with_crlf_keeps_lf_in_git() {
    let world = World::project("");
    world.write(".gitattributes", "*.md text eol=crlf\n*.json text eol=crlf\n").commit("Spec");
    world.git(&["config", "core.safecrlf", "true"]);
    let before = head(&world);
    assert_merged(&world, &world.sk(GO), "main");
    assert_eq!(world.git(&["diff", before.as_str(), "main", "--", &format!(".flow/specs/{SPEC}.md")]), "");
}

#[test]
fn a_small_file_in_lfs_that_grows_is_committed_whole() {
    let world = World::project("");
    world.git(&["lfs", "install", "--local", "--skip-repo"]);
    world.write(".gitattributes", "*.bin filter=lfs -text\n").write("grows.bin", "small");
    commit_only(&world, &[".gitattributes", "grows.bin"]);
    world.agent(&format!("head -c 300000 /dev/zero > grows.bin; {GOOD_WORK}"), SHIP, "");
    assert_merged(&world, &world.sk(GO), "main");
    assert!(world.git(&["show", "main:grows.bin"]).ends_with("size 300000"));
}

#[test]
fn a_filters_script_is_the_checkouts_even_if_the_branch_edits_it() {
    let world = World::new();
    world.write(".gitattributes", "*.sh filter=tidy\n*.txt filter=tidy\n");
    world.write("tidy.sh", "sed s/^draft/final/\n").commit("Filter");
    world.git(&["config", "filter.tidy.clean", "sh ./tidy.sh"]);
    world.git(&["worktree", "add", "--quiet", "../branch"]);
    world.write("../branch/tidy.sh", "sed s/^draft/branch/\n").write("../branch/note.txt", "draft\n");
    // Only the branch gives this one the filter.
    world.write("../branch/sub/.gitattributes", "* filter=tidy\n").write("../branch/sub/other", "draft\n");

    let (snapshot, parent) = (snapshot_of(&repo_at(&world, "../branch")), head(&world));
    let made = Snapshots::new(&repo_at(&world, ".")).commit(&draft(&parent, &snapshot)).unwrap().unwrap();
    assert_eq!(world.git(&["show", &format!("{made}:note.txt")]), "final");
    assert_eq!(world.git(&["show", &format!("{made}:sub/other")]), "draft");
}

#[test]
fn a_file_that_vanishes_after_it_was_listed_is_left_out() {
    let world = World::new();
    let repo = repo_at(&world, ".");
    let expected = snapshot_of(&repo).id;
    world.write("gone/file", "x").write("gone/large", vec![0; 9 << 20]).symlink("gone/link", "file");
    let listed = listing::checkout(&repo, &[]).unwrap();
    std::fs::remove_dir_all(world.path("gone")).unwrap();
    assert_eq!(Snapshots::new(&repo).of_checkout(&listed).unwrap().id, expected);
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_file_is_stored_without_being_held_in_memory() {
    const SIZE: u64 = 300 << 20;
    let world = World::new();
    std::fs::File::create(world.path("large")).unwrap().set_len(SIZE).unwrap();
    world.config("[routes.ask]\nsteps = [{ gate = 'go', ask = 'Go on?' }]");
    // The snapshot is taken before the question. Python reports the peak of stagekeep and of each git under it.
    let measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); \
        print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)";
    let args = ["-c", measure, env!("CARGO_BIN_EXE_stagekeep"), "flow", "--route", "ask"];
    let output = world.command("python3").args(args).output().unwrap();
    let peak_kib: u64 = String::from_utf8_lossy(&output.stdout).lines().last().unwrap().parse().unwrap();
    assert!(peak_kib << 10 < SIZE / 2, "{output:?}");
    assert_eq!(world.git(&["cat-file", "-s", &world.git(&["hash-object", "large"])]), SIZE.to_string());
}
