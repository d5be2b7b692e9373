//! What a well-behaved stage can do.

use crate::support::*;

#[test]
fn a_preview_1_module_runs_under_the_same_grants() {
    let world = World::new();
    let module = r#"(module
        (import "wasi_snapshot_preview1" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 1)
        (data (i32.const 0) "\10\00\00\00\06\00\00\00")
        (data (i32.const 16) "NOTICE")
        (func (export "_start")
            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))
            (drop (call $open (i32.const 3) (i32.const 0) (i32.const 16) (i32.const 6) (i32.const 9)
                (i64.const 64) (i64.const 0) (i32.const 0) (i32.const 36)))
            (drop (call $write (i32.load (i32.const 36)) (i32.const 0) (i32.const 1) (i32.const 32)))))"#;
    world.write("../old.wasm", wat::parse_str(module).unwrap());
    world.stopped("../old.wasm", "", &[]).says("stage `old` may not write `NOTICE`");
    world.sk("run ../old.wasm --write NOTICE").passes().says("old | NOTICE");
    assert_eq!(world.read("NOTICE"), "NOTICE");
}

#[test]
fn both_file_interfaces_show_one_tree() {
    let world = World::new();
    let script = [
        "repo-write|a/b.txt|one",
        "read|a/b.txt",
        "write|a/c.txt|two",
        "repo-read|a/c.txt",
        "repo-rm|README.md",
        "list|**/*.{txt,md}",
        "search|^tw",
    ];
    let ran = world
        .run(&probe(), "--read ** --write **", &script)
        .passes()
        .says("read ok one")
        .says("repo-read ok two");
    ran.says("list ok a/b.txt a/c.txt private/plan.txt\n")
        .says(r#"[Hit { path: "a/c.txt", line: 1, text: "two" }]"#);
}

#[test]
fn a_stage_reads_history_tags_and_changes() {
    let world = World::new();
    let first = world.git(&["rev-parse", "HEAD"]);
    world.git(&["tag", "--annotate", "--message=x", "v1.9.0"]);
    world.commit("Empty").write("b", "").write("\nc", "").commit("Second\n\nBody").git(&["tag", "v1.10.0"]);
    std::fs::remove_file(world.path("b")).unwrap();
    let head = world.git(&["rev-parse", "HEAD"]);
    let ran = world.run(&probe(), "--read **", &["history", "tags", "changes", "input"]).passes();
    ran.says(&format!(r#"[Commit {{ id: "{head}", author: "Test""#))
        .says(&format!(r#"message: "Second\n\nBody\n", files: ["\nc", "b"] }}, Commit {{ id: "{first}""#))
        .says(&format!(
            r#"[Tag {{ name: "v1.10.0", commit: "{head}" }}, Tag {{ name: "v1.9.0", commit: "{first}" }}]"#
        ))
        .says(r#"[Change { path: "b", kind: ChangeKind::Removed }]"#)
        .says(&format!(r#"head: Some("{head}")"#));
}

#[test]
fn config_flags_are_typed_by_the_schema() {
    let world = World::new();
    world.write(
        "../typed.wasm",
        with_manifest("[config]\nrequired = ['year']\nproperties.year.type = 'string'"),
    );
    let ran = world.run(
        "../typed.wasm",
        "--config year=2027 --config n=3 --config list=[1] --config text=a=b",
        &["config"],
    );
    ran.passes().says(r#"{"list":[1],"n":3,"text":"a=b","year":"2027"}"#);
    world.sk("run ../typed.wasm").exits(2).says("\"year\" is a required property");
    world.sk("stage inspect ../typed.wasm").passes();
}

#[test]
fn inspect_and_list_run_nothing_and_need_no_trust() {
    let world = World::new();
    world.write(
        "n.wasm",
        with_manifest("description = 'Keeps NOTICE'\n[requests]\nread = ['**']\nwrite = ['NOTICE']"),
    );
    world.untrusted_config("[stages.notice]\nsource = 'n.wasm'\nread = ['src/']\n[stages.lost]\nsource = 'lost.wasm'\n[routes.check]\nextend = ['notice']");
    let ran = world.unchanged_by(|| world.sk("stage inspect notice")).passes();
    ran.says("read every ordinary file")
        .says("may read `src/`")
        .says("write = [\"NOTICE\"], which is not granted")
        .says("timeout 2m");
    assert_eq!(world.sk("stage inspect n.wasm --json").json()["manifest"]["requests"]["write"][0], "NOTICE");
    world
        .sk("stage list")
        .passes()
        .says("Keeps NOTICE (n.wasm; in check)")
        .says("`lost.wasm` does not exist")
        .says("whitespace");
}

#[test]
fn a_bundled_stage_can_be_replaced_by_name_and_loses_its_grant() {
    let world = World::new();
    world.config("[stages.secrets]\nsource = PLAIN\nargs = ['read|README.md']");
    world.sk("check").exits(1).says("stage `secrets` may not read `README.md`");
}
