//! Bad input gets an error that names the cause.

use crate::support::*;

#[test]
fn a_broken_stage_says_what_is_wrong_with_it() {
    let world = World::new();
    let whole = std::fs::read(probe()).unwrap();
    let wat = |text: &str| wat::parse_str(text).unwrap();
    let importing = |name: &str| {
        wat(&format!(
            r#"(component (import "{name}" (instance (export "new-thing" (func))))
               (core module $m (func (export "f"))) (core instance $i (instantiate $m))
               (func (export "run") (canon lift (core func $i "f"))))"#
        ))
    };
    let command = |body: &str| {
        wat(&format!(r#"(module {body} (memory (export "memory") 1) (func (export "_start")))"#))
    };
    for (bytes, cause, fix) in [
        (b"#!/bin/sh".to_vec(), "not WebAssembly", "wasm32-wasip2"),
        (Vec::new(), "not WebAssembly", "wasm32-wasip2"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "not WebAssembly", "git lfs pull"),
        (whole[..whole.len() / 2].to_vec(), "cut short", "download it again"),
        (wat("(component)"), "nothing to run", "exports `run`"),
        (wat("(module)"), "nothing to run", "`main`"),
        (importing("stagekeep:stage/repo@0.9.0"), "built for contract 0.9.0", "upgrade stagekeep"),
        (importing("stagekeep:stage/repo@0.0.1"), "built for contract 0.0.1", "upgrade the stage"),
        (importing("stagekeep:stage/repo@0.1.0"), "new-thing", "upgrade stagekeep"),
        (importing("wasi:http/types@0.2.0"), "wasi:http/types", "rebuild the stage"),
        (importing("wasi:cli/stdout@0.3.0"), "implements WASI 0.2", "rebuild the stage"),
        (command("(type (struct))"), "gc", "rebuild the stage without it"),
        (command("(memory 1 1 shared)"), "threads", "rebuild the stage without it"),
        (command(r#"(import "env" "system" (func))"#), "env", "preview 1"),
        (with_manifest("[requests]\nraed = []"), "stage.toml:4: unknown field `raed`", "its author"),
        (with_manifest("[config]\n'$ref' = '#'"), "recursive", "its author"),
        (
            with_manifest("[config]\n'$ref' = 'https://example.com/s'"),
            "has to point into the schema",
            "its author",
        ),
        (with_manifest(&"# padding\n".repeat(10_000)), "over the limit", "its author"),
    ] {
        world.write("../bad.wasm", bytes);
        world.unchanged_by(|| world.sk("run ../bad.wasm")).exits(2).says(cause).says(fix);
    }
    world.sk("run ../none.wasm").exits(2).says("does not exist");
    world.sk("run ./src").exits(2).says("not a regular file");
    world.sk("run secrest").exits(2).says("did you mean `secrets`?");
}

#[test]
fn a_config_error_points_at_its_line() {
    let world = World::new();
    for (text, cause) in [
        ("[routes.check]\nsteps = ['secrets", "unclosed array"),
        ("[stages.secrets]\nraed = ['**']", "unknown field `raed`"),
        ("\n[stage.secrets]", "unknown field `stage`"),
        ("[stages.secrets]\nread = '**'", "expected a sequence"),
        ("[stages.secrets]\nread = ['src/[']", "bad glob `src/[`"),
        ("[stages.secrets]\nlimits.timeout = 30", "takes a time such as"),
        ("[limits]\nmemroy = '1GiB'", "unknown variant `memroy`"),
        ("\n[stages.secrest]", "did you mean `secrets`?"),
        ("\n[stages.'Bad Name']", "not a valid name"),
        ("[stages.a]\nuse = 'nothing'", "no bundled stage is called `nothing`"),
        ("[stages.large-files.config]\nmax_kib = 'big'", "\"big\" is not of type"),
        ("[stages.large-files.config]\nmax_kb = 1", "did you mean `max_kib`?"),
        ("[routes.check]\nextend = ['sintax']", "did you mean `syntax`?"),
        ("[routes.check]\nextend = [{ stage = 'syntax', before = 'secret' }]", "no step `secret`"),
        ("[routes.check]\nsteps = [{ stage = 'syntax', on_fial = 'end' }]", "unknown field `on_fial`"),
        ("[routes.check]\nsteps = [{ stage = 'syntax', next = 'nowhere' }]", "no step `nowhere`"),
        ("[routes.check]\nsteps = ['syntax', { stage = 'syntax', next = 'syntax' }]", "two steps are called"),
        ("[routes.check]\nsteps = [{ stage = 'syntax', when = 'a &&' }]", "bad condition"),
        ("[routes.check]\nsteps = [{ stage = 'syntax', max_rounds = 0 }]", "from 1 to"),
        ("[routes.check]\nsteps = [{ when = 'true' }]", "exactly one of"),
        ("[routes.check]\nsteps = [{ route = 'check' }]", "runs itself"),
        ("\n[routes.chekc]\nextend = []", "needs `steps`"),
    ] {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let ran = world.untrusted_config(&text).sk("trust --yes").exits(2);
            ran.says(".flow/stagekeep.toml:2: ").says(cause).says("2 | ").says("^");
        }
    }
    world.write(".flow/stagekeep.toml", b"\xff\xfe[\0").sk("check").exits(2).says("save it as UTF-8");
    world
        .write(".flow/stagekeep.toml", format!("a = {}", "[".repeat(100_000)))
        .sk("check")
        .exits(2)
        .says("stagekeep.toml:1");
    world.write(".flow/stagekeep.toml", "#".repeat(2 << 20)).sk("check").exits(2).says("over the limit");
}

#[test]
fn a_bad_stage_is_found_before_any_runs() {
    let world = World::new();
    world
        .write("a.txt", "x \n")
        .config("[stages.late]\nsource = 'tools/late.wasm'\n[routes.check]\nsteps = ['whitespace', 'late']");
    world.unchanged_by(|| world.sk("check --fix")).exits(2).says("`tools/late.wasm` does not exist");
}

#[test]
fn bad_flags_and_globs_name_the_fix() {
    let world = World::new();
    for (line, cause) in [
        ("run secrets --read /etc/**", "drop the leading `/`"),
        ("run secrets --read ../**", "can't hold `.`, `..`"),
        ("run secrets --read src\\main.rs", "write `/` between names"),
        ("run secrets --read **.rs", "`**` stands alone"),
        ("run secrets --write {a", "bad glob `{a`"),
        ("run secrets --timeout 5", "takes a time such as"),
        ("run secrets --memory 64", "takes a size such as"),
        ("run secrets --limit file=1", "did you mean `files`?"),
        ("run secrets --config allow", "KEY=VALUE"),
        ("run large-files --config max_kib=0", "bad config for stage `large-files`"),
        ("run", "<STAGE>"),
        ("check --stagd", "--staged"),
        ("check nowhere", "`nowhere` does not exist"),
        ("check ../decoy.txt", "outside the tree"),
        ("check --base nowhere", "names no commit"),
        ("check --config-ref=--help", "names no commit"),
        ("check -C ..", "not in a git repository"),
        ("check -C nowhere", "cannot enter"),
    ] {
        world.unchanged_by(|| world.sk(line)).exits(2).says(cause).says("CHECK_VERDICT=ERROR");
    }
}

#[test]
fn a_missing_git_is_named() {
    let mut world = World::new();
    world.env.insert("PATH".into(), "/nowhere".into());
    world.sk("check").exits(2).says("install `git`");
}
