//! Every limit stops a guest, names itself and says how to raise it.

use crate::support::*;

const ALL: &str = "--read ** --write **";

fn module(world: &World, text: &str) -> &'static str {
    world.write("../guest.wasm", wat::parse_str(text).unwrap());
    "../guest.wasm"
}

#[test]
fn spinning_and_sleeping_end_at_the_timeout() {
    let world = World::new();
    for operation in ["spin", "sleep|100000000", "sleep-until-the-end"] {
        let ran = world.stopped(&plain(), &format!("{ALL} --timeout 200ms"), &["write|a|x", operation]);
        ran.says("its `timeout` limit of 200ms").says("--timeout 400ms");
    }
    world.run(&plain(), "--timeout 1m", &["sleep|300"]).passes();
}

#[test]
fn work_in_start_up_code_counts() {
    let world = World::new();
    let guest = module(
        &world,
        r#"(module (memory (export "memory") 1) (func $s (loop br 0)) (start $s) (func (export "_start")))"#,
    );
    world.stopped(guest, "--timeout 100ms", &[]).says("`timeout` limit");
}

#[test]
fn a_configured_limit_names_its_setting() {
    let world = World::new();
    world.config("[limits]\ntimeout = '100ms'\n[stages.slow]\nsource = PLAIN\n[stages.patient]\nsource = PLAIN\nlimits.timeout = '1m'");
    world.stopped("slow", "", &["spin"]).says("set `limits.timeout = \"200ms\"` under [stages.slow]");
    world.run("patient", "", &["sleep|300"]).passes();
}

#[test]
fn recursion_ends_at_the_stack_limit() {
    World::new().stopped(&plain(), ALL, &["write|a|x", "recurse"]).says("stack limit of 2MiB");
}

#[test]
fn memory_is_limited_by_default_and_in_total() {
    let world = World::new();
    world
        .stopped(&plain(), ALL, &["write|a|x", "allocate|600"])
        .says("`memory` limit of 512MiB")
        .says("--memory 1GiB");
    world.run(&plain(), "", &["allocate|100"]).passes();

    // Each memory is 4 MiB, and the table 8 MB.
    for more in ["(memory 64) (memory 64) (memory 64)", "(table 1000000 funcref)"] {
        let guest = module(
            &world,
            &format!(r#"(module (memory (export "memory") 64) {more} (func (export "_start")))"#),
        );
        world.stopped(guest, "--memory 10MiB", &[]).says("`memory` limit");
        world.run(guest, "--memory 20MiB", &[]).passes();
    }
}

#[test]
fn a_file_too_large_for_the_guest_is_not_read_by_the_host() {
    let world = World::new();
    std::fs::File::create(world.path("huge")).unwrap().set_len(8 << 30).unwrap();
    world.run(&probe(), "--read huge", &["repo-read|huge"]).exits(1).says("`memory` limit");
    world.run(&probe(), "--read huge", &["repo-read-at|huge|8589934590"]).passes().says("[0, 0]");
}

#[test]
fn huge_sparse_and_repeated_writes_share_one_total() {
    let world = World::new();
    for operation in
        ["write-at|a|1000000000000", "write-at|a|9223372036854775000", "resize|a|9223372036854775807"]
    {
        world
            .stopped(&plain(), ALL, &[operation])
            .says("`written` limit of 256MiB")
            .says("--limit written=512MiB");
    }
    world
        .stopped(&plain(), &format!("{ALL} --limit written=1MiB"), &["rewrite-forever|a"])
        .says("`written` limit");
    world.run(&plain(), ALL, &["write-at|a|1000000"]).passes();
    assert_eq!(world.read("a").len(), 1_000_001);
}

#[test]
fn files_and_handles_are_counted() {
    let world = World::new();
    world.stopped(&plain(), ALL, &["many-files|60000"]).says("`files` limit of 50000");
    world.stopped(&plain(), ALL, &["leak|README.md"]).says("`handles` limit of 10000");
    world.run(&plain(), &format!("{ALL} --limit handles=20"), &["many-files|100"]).passes();
}

#[test]
fn output_past_the_limit_is_dropped_and_the_guest_goes_on() {
    let world = World::new();
    let ran = world.run(&probe(), "--limit output=10KiB", &["flood|10000", "warning|still heard"]).passes();
    assert!(ran.stdout.len() < 20_000);
    ran.says("dropped at its `output` limit").says("still heard");
    let endless = world.stopped(&probe(), "--limit output=10KiB --timeout 500ms", &["flood|100000000000"]);
    assert!(endless.stdout.len() < 20_000);
}

#[test]
fn findings_past_the_limit_still_count() {
    let ran = World::new().run(&probe(), "--limit output=1KiB", &["findings|5000"]).exits(1);
    assert!(ran.stdout.lines().count() < 50);
    ran.says("more findings dropped").says("CHECK_VERDICT=FAIL stages=1 findings=5000");
}

#[test]
fn extreme_arguments_are_answered() {
    let world = World::new();
    let long_pattern = format!("search|{}", "a".repeat(5000));
    let script = [
        "extremes|README.md",
        "repo-read-at|README.md|18446744073709551615",
        "repo-read|",
        "search|(a{1000}){1000}",
        &long_pattern,
        "list|{{{{{{{{{{{{{{{{{{{{a}}}}}}}}}}}}}}}}}}}}",
        "attribute|README.md|--all",
    ];
    let ran = world
        .unchanged_by(|| world.run(&probe(), ALL, &script))
        .passes()
        .says("extremes ok")
        .says("repo-read-at ok []");
    assert_eq!(ran.stdout.matches(" failed ").count(), 5, "{ran}");
}

#[test]
fn a_slow_compile_is_cut_off() {
    let world = World::new();
    let loops = format!("{}{}", "loop ".repeat(20_000), "end ".repeat(20_000));
    let guest =
        module(&world, &format!(r#"(module (memory (export "memory") 1) (func (export "_start") {loops}))"#));
    world.stopped(guest, "--limit compile_time=300ms", &[]).says("`compile_time` limit of 300ms");
}
