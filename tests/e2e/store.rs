//! The store, in Flow-Next's format.

use serde_json::{Value, json};

use crate::support::*;

fn spec(world: &World, folder: &str, id: &str, more: Value) {
    let mut fields = json!({"id": id, "title": id, "status": "open", "ready": true});
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    world
        .write(&format!(".flow/{folder}/{id}.json"), fields.to_string())
        .write(&format!(".flow/specs/{id}.md"), "Body");
}

fn ids(ran: Ran, key: &str) -> String {
    ran.passes().json()[key]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["id"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn what_we_write_has_flow_nexts_form_and_keeps_unknown_fields() {
    let world = World::new();
    assert_eq!(world.sk_args(&["spec", "new", "Café {{x}} 🎉\n", "--json"]).json()["id"], "fn-1-cafe-x");
    let path = ".flow/specs/fn-1-cafe-x.json";
    let text = world.read(path);
    assert!(
        text.starts_with("{\n  \"branch_name\": \"fn-1-cafe-x\",\n")
            && text.ends_with("Z\"\n}\n")
            && text.contains(r#""Caf\u00e9 {{x}} \ud83c\udf89""#),
        "{text}"
    );

    world.write(path, text.replacen('{', r#"{"future": {"a": [1.5]},"#, 1)).sk("task new fn-1 One").passes();
    world.sk("task new fn-1 Two --after 1 --priority 1").passes();
    world.sk("task new fn-1 Three --after 9").exits(2);
    world.sk("spec close fn-1").exits(2).says("task fn-1-cafe-x.1 is `todo`");
    world.sk("spec ready FN-1").passes();
    assert!(world.read(path).contains("\"future\": {\n    \"a\": [\n      1.5"));
    world.unchanged_by(|| world.sk("spec ready fn-1")).passes();

    let tasks = world.sk("task list --json").json();
    assert_eq!(
        tasks["tasks"][1],
        json!({"id": "fn-1-cafe-x.2", "spec": "fn-1-cafe-x", "title": "Two", "status": "todo", "priority": 1, "depends_on": ["fn-1-cafe-x.1"]})
    );
    for line in ["task done fn-1.1", "task done fn-1.2", "spec close fn-1", "spec validate"] {
        world.sk(line).passes();
    }
    assert_eq!(
        world.sk("spec list --json").json()["specs"][0],
        json!({"id": "fn-1-cafe-x", "title": "Café {{x}} 🎉", "status": "done", "ready": true, "tasks": 2, "done": 2})
    );
}

#[test]
fn the_old_layout_live_state_and_stray_files_are_read_as_flow_next_reads_them() {
    let world = World::new();
    spec(&world, "epics", "fn-10", json!({}));
    spec(&world, "epics", "fn-2-abc", json!({"title": "old"}));
    spec(&world, "specs", "fn-2-abc", json!({"title": "new", "tracker": {"identifier": "FLOW-8"}}));
    spec(&world, "specs", "gh-1", json!({"status": "done"}));
    world.write(
        ".flow/tasks/fn-10.1.json",
        r#"{"id": "fn-10.1", "epic": "fn-10", "title": "t", "status": "todo", "deps": ["fn-10.2"]}"#,
    );
    world
        .write(".flow/tasks/fn-10.2.json", "\u{feff}{\r\n\"id\": \"fn-10.2\", \"title\": \"t\"}\r\n")
        .write(".git/flow-state/tasks/fn-10.2.state.json", r#"{"status": "done"}"#);
    for stray in [
        "specs/fn-10.1.md",
        "specs/notes.json",
        "specs/.DS_Store",
        "tasks/fn-10.1-review.json",
        "tasks/fn-10.3.json",
    ] {
        world.write(&format!(".flow/{stray}"), "{}");
    }
    assert_eq!(ids(world.sk("spec list --json"), "specs"), "fn-2-abc fn-10 gh-1");
    assert_eq!(ids(world.sk("task list fn-10 --status todo --json"), "tasks"), "fn-10.1");
    assert_eq!(world.sk("spec show flow-8 --json").json()["title"], "new");
    world.sk("spec unready fn-10").passes();
    assert!(
        world.read(".flow/epics/fn-10.json").contains("\"ready\": false")
            && !world.exists(".flow/specs/fn-10.json")
    );
    assert_eq!(world.sk("spec new Next --json").json()["id"], "fn-11-next");
}

#[test]
fn a_number_that_another_branch_has_is_not_given_out_again() {
    let world = World::new();
    world.git(&["switch", "--quiet", "-c", "other"]);
    spec(&world, "specs", "fn-7-theirs", json!({}));
    world.commit("Theirs").git(&["switch", "--quiet", "main"]);
    let running: Vec<_> = (0..4).map(|_| world.start(&["spec", "new", "Mine"])).collect();
    running.into_iter().for_each(|running| drop(running.finish().passes()));
    assert_eq!(ids(world.sk("spec list --json"), "specs"), "fn-8-mine fn-9-mine fn-10-mine fn-11-mine");
}

#[test]
fn a_file_that_cannot_be_parsed_is_named_and_never_reads_as_no_work() {
    for (path, bytes) in [
        (".flow/specs/fn-1-greet.json", &b"{\"title\": \"x\",}"[..]),
        (".flow/specs/fn-1-greet.json", b"{\"title\": \"x\", \"status\": \"open\", \"ready\": \"yes\"}"),
        (".flow/tasks/fn-1-greet.1.json", b""),
        (".flow/specs/fn-1-greet.md", b"\xff\xfeG\0"),
    ] {
        let world = World::project("");
        world.write(path, bytes).sk("flow --auto").exits(2).ends("PILOT_VERDICT=NEEDS_HUMAN").says(path);
        world.sk("spec validate").exits(1).says(path);
    }
    let world = World::project("");
    std::fs::remove_file(world.path(".flow/specs/fn-1-greet.md")).unwrap();
    world
        .symlink(".flow/specs/fn-1-greet.md", "../../../decoy.txt")
        .sk("spec show fn-1")
        .exits(2)
        .never_says("OUTSIDE");
}

#[test]
fn a_spec_saved_on_windows_with_braces_in_its_title_builds_like_a_clean_one() {
    let world = World::project("");
    world.sk("spec unready fn-1").passes();
    world
        .ready_spec("Add {{task.title}}")
        .write(".flow/specs/fn-2-add-tasktitle.md", "\u{feff}# Greet\r\n\r\n- **R1:** {{last_failure}}\r\n");
    world.sk("flow --auto --until=merge").passes().says("merged=");
    assert!(world.git(&["log", "--format=%s"]).lines().any(|subject| subject == "Add {{task.title}}"));
    assert!(
        world.prompts()[0]["prompt"]
            .as_str()
            .unwrap()
            .contains("```\n# Greet\n\n- **R1:** {{last_failure}}\n```")
    );
}

#[test]
fn selection_goes_in_id_order_and_names_what_can_never_be_met() {
    let world = World::new();
    spec(&world, "specs", "fn-1", json!({"ready": false}));
    spec(&world, "specs", "fn-2", json!({"depends_on_epics": ["fn-99"]}));
    spec(&world, "specs", "fn-3", json!({"depends_on_epics": ["fn-4"]}));
    spec(&world, "specs", "fn-4", json!({"depends_on_epics": ["fn-3"]}));
    spec(&world, "specs", "fn-5", json!({"status": "done"}));
    world.sk("flow --auto").exits(3).says("fn-2 depends on `fn-99`, which does not exist");
    world.sk("flow --auto fn-3").exits(3).says("fn-3 depends on itself");
    world.sk("flow --auto fn-5").exits(3).says("closed, and has no PR");
    world.sk("flow --auto fn-1").passes().says("fn-1 is not ready");

    spec(&world, "specs", "fn-10", json!({}));
    spec(&world, "specs", "fn-9", json!({"depends_on_epics": ["fn-5"]}));
    world.write(".flow/specs/fn-9.md", "This will take several pull requests.");
    world
        .unchanged_by(|| world.sk("flow --auto --explain"))
        .passes()
        .says("fn-9 goes to `plan`")
        .says("not fn-1: is not ready");
}

#[test]
fn status_starts_no_git_and_works_with_no_store() {
    let mut world = World::new();
    world.env.insert("PATH".into(), "/nowhere".into());
    assert_eq!(world.unchanged_by(|| world.sk("status --json")).passes().json()["flow_exists"], false);
}

#[test]
fn a_status_in_another_letter_case_means_the_same() {
    let world = World::project("");
    world.sk("task new fn-1 One").passes();
    for (path, word, typed) in [("specs/fn-1-greet", "open", "Open "), ("tasks/fn-1-greet.1", "todo", "TODO")]
    {
        let path = format!(".flow/{path}.json");
        world.write(&path, world.read(&path).replace(&format!("\"{word}\""), &format!("\"{typed}\"")));
        assert!(world.read(&path).contains(typed));
    }
    world.sk("flow --auto").passes().ends("PILOT_VERDICT=ADVANCED");
}
