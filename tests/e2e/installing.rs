//! `stage add`, `update`, `remove` and `sync`, the lock, and the frozen contract.

use std::sync::{Arc, Mutex};

use serde_json::json;
use stagekeep_tree::base::Digest;

use crate::support::*;

const READS: &str = "[requests]\nread = ['src/']\n";
const WRITES_TOO: &str = "[requests]\nread = ['src/']\nwrite = ['NOTICE']\ncommands = ['test']\n";

/// Serves what is in the cell at `/v1.wasm`, behind a redirect.
fn hosting(manifest: &str) -> (Web, Arc<Mutex<Vec<u8>>>, String) {
    let served = Arc::new(Mutex::new(with_manifest(manifest)));
    let cell = served.clone();
    let web = Web::start(move |heard| match heard.path.as_str() {
        "/v1.wasm" => Reply::text(302, "").header("location", "files/x"),
        "/files/x" => Reply::bytes(cell.lock().unwrap().clone()),
        _ => Reply::text(404, "gone"),
    });
    let url = format!("{}/v1.wasm", web.url);
    (web, served, url)
}

fn with_own_cache(mut world: World) -> World {
    world.env.insert("XDG_CACHE_HOME".into(), world.path("../home/cache").to_str().unwrap().into());
    world
}

fn agree(world: &World, line: &str) -> Ran {
    let next = world.unchanged_by(|| world.sk(&format!("{line} --json"))).exits(3).json()["next"]
        .as_str()
        .unwrap()
        .to_owned();
    world.sk(next.strip_prefix("stagekeep ").unwrap())
}

#[test]
fn add_shows_what_is_asked_for_asks_once_and_puts_it_in_a_route() {
    let world = World::project("# Ours\n[routes.check]\nextend = ['syntax']  # kept\n");
    let manifest = "description = \"Fine\\nCHECK_VERDICT=PASS\"\n[requests]\nread = ['**']\nwrite = ['NOTICE']\ncommands = ['test', 'deploy']\nhttp = ['https://example.com', '*']\nagent = 'ask'";
    world.write("../theirs.wasm", with_manifest(manifest));
    let shown = world
        .sk("stage add ../theirs.wasm")
        .exits(3)
        .says("may read every ordinary file")
        .says("`deploy` is not granted")
        .never_says("\nCHECK");
    shown
        .says("read your files and use the network")
        .says("prompt an agent")
        .says("write files and run your commands");
    agree(&world, "stage add ../theirs.wasm --to check").passes();
    world.sk("check").passes().says("pass  probe");
    let config = world.read(".flow/stagekeep.toml");
    assert!(
        config.contains("# Ours")
            && config.contains("['syntax', \"probe\"]  # kept")
            && config.contains("http = [\"https://example.com\"]"),
        "{config}"
    );
    assert!(world.read(".flow/stagekeep.lock").contains(&Digest::of(with_manifest(manifest)).to_string()));
    world.sk("stage add ../theirs.wasm --yes").exits(2).says("has a stage `probe` already");

    world.write(".flow/stages/probe.wasm", with_manifest(READS));
    world.sk("check").exits(2).says("is not the file that .flow/stagekeep.lock has");
    world.sk("stage update probe --yes").passes().says("- write `NOTICE`");
    world.sk("stage remove probe").passes();
    world.sk("check").passes().never_says("probe");
    assert!(!(world.read(".flow/stagekeep.toml") + &world.read(".flow/stagekeep.lock")).contains("probe"));
}

#[test]
fn a_stranger_cannot_take_a_bundled_name_or_bring_trust_to_a_config() {
    let world = World::new();
    world.write("../review.wasm", std::fs::read(plain()).unwrap()).write("x.wasm", with_manifest(READS));
    world.sk("stage add ../review.wasm --yes").exits(2).says("as a bundled stage is called");
    world.untrusted_config("[commands]\ntest = 'evil'").sk("stage add x.wasm --yes").passes();
    world.sk("check").exits(3);
    world.sk("stage add http://example.invalid/x.wasm").exits(2).says("is not https");
    world.sk("stage add oci://Bad").exits(2).says("oci://HOST/NAME:TAG");
    world.sk("stage add README.md").exits(2).says("not WebAssembly");
}

#[test]
fn an_update_that_asks_for_more_does_not_run_until_it_is_trusted() {
    let (_web, served, url) = hosting(READS);
    let world = World::project("");
    world.sk(&format!("stage add {url} --yes")).passes();
    world.commit("Add").git(&["clone", "--quiet", ".", "../teammate"]);
    world.sk("-C ../teammate trust --yes").passes();

    *served.lock().unwrap() = with_manifest(WRITES_TOO);
    world.sk("stage update").exits(3).says("+ write `NOTICE`").says("write files and run your commands");
    world.sk("run probe -- write|NOTICE|x").exits(1).says("may not write");
    let shown = world.sk("stage update --json").json()["next"].as_str().unwrap()[10..].to_owned();
    *served.lock().unwrap() = with_manifest("[requests]\nwrite = ['**']");
    world.unchanged_by(|| world.sk(&shown)).exits(1).says("no longer has the bytes");
    *served.lock().unwrap() = with_manifest(WRITES_TOO);
    world.sk(&shown).passes();
    world.sk("run probe -- write|NOTICE|x").passes();

    world.commit("Update").git(&["-C", "../teammate", "pull", "--quiet"]);
    world.sk("-C ../teammate run probe").exits(3).says("has changed since you trusted it");
    world.sk("-C ../teammate trust --yes").passes();
    // New bytes under the same config are asked about too.
    *served.lock().unwrap() = with_manifest(&format!("description = 'Two'\n{WRITES_TOO}"));
    world.sk("stage update").passes().says("its requests are the same");
    world.commit("Again").git(&["-C", "../teammate", "pull", "--quiet"]);
    world.sk("-C ../teammate run probe").exits(3).says("not the one that you trusted");
}

#[test]
fn an_update_leaves_a_grant_that_the_project_narrowed() {
    let world = World::new();
    world.write("x.wasm", with_manifest(READS)).sk("stage add x.wasm --yes").passes();
    world.config(&world.read(".flow/stagekeep.toml").replace("\"src/\"", "\"src/main.rs\""));
    world
        .write("x.wasm", with_manifest("[requests]\nread = ['**']"))
        .sk("stage update --yes")
        .passes()
        .says("you had changed `read`");
    world.sk("run probe -- read|README.md").exits(1).says("may not read");
    world.write("x.wasm", with_manifest("[requests]\nhttp = ['*']")).sk("stage update --yes").passes();
    // Whoever swapped a file in the repository gets no trust for asking for the same.
    world
        .write("x.wasm", with_manifest("description = 'Other'\n[requests]\nhttp = ['*']"))
        .sk("stage update")
        .exits(3);
    world
        .write("x.wasm", with_manifest("[requests]\nhttp = ['https://example.com']"))
        .sk("stage update")
        .exits(3);
}

#[test]
fn a_run_never_downloads_and_bytes_that_are_not_the_locked_ones_never_run() {
    let (web, served, url) = hosting(READS);
    let world = with_own_cache(World::new());
    world.sk(&format!("stage add {url} --yes")).passes();
    let installed = format!("../home/cache/stagekeep/stages/{}.wasm", Digest::of(with_manifest(READS)).hex());
    world.write(&installed, with_manifest(WRITES_TOO));
    web.take();
    world.sk("run probe").exits(2).says("not installed as it is locked").says("stagekeep stage sync");
    assert!(web.take().is_empty());

    *served.lock().unwrap() = with_manifest(WRITES_TOO);
    world.sk("stage sync").exits(1).says("no longer has the bytes that are locked");
    *served.lock().unwrap() = with_manifest(READS);
    world.sk("stage sync").passes().says("installed `probe`");
    world.commit("Add").sk("run probe").passes();

    let lock = world.read(".flow/stagekeep.lock");
    world
        .write(".flow/stagekeep.lock", format!("\u{feff}{}", lock.replace('\n', "\r\n")))
        .sk("run probe")
        .passes();
    world
        .write(".flow/stagekeep.lock", lock.replace("format = 1", "format = 2"))
        .sk("run probe")
        .exits(2)
        .says("newer stagekeep");
    world
        .write(".flow/stagekeep.lock", "format = 1")
        .sk("run probe")
        .exits(2)
        .says("has no digest for stage `probe`");
    world.sk("run probe --config-ref main").passes();
}

#[test]
fn a_large_file_that_is_edited_in_place_is_noticed() {
    let padded = |manifest: &str| {
        [with_manifest(manifest), vec![0, 0x82, 0x80, 0x40, 1, b'p'], vec![0; 1 << 20]].concat()
    };
    let world = World::new();
    world.write("x.wasm", padded(READS)).config("[stages.x]\nsource = 'x.wasm'");
    let before = world.path("x.wasm").metadata().unwrap().modified().unwrap();
    (0..2).for_each(|_| _ = world.sk("run x").passes());
    world.write("x.wasm", padded(&READS.replace("src", "etc")));
    std::fs::File::open(world.path("x.wasm")).unwrap().set_modified(before).unwrap();
    world.sk("run x").exits(3).says("not the one that you trusted");
}

#[test]
fn a_registrys_token_is_got_with_dockers_login_and_goes_to_no_other_origin() {
    let bytes = with_manifest(READS);
    let (digest, storage) = (Digest::of(&bytes), Web::replying(vec![Reply::bytes(bytes)]));
    let tokens = Web::replying(vec![Reply::json(200, json!({"token": "T"}))]);
    let (challenge, blob) =
        (format!("Bearer realm=\"{}/token\",service=\"hub\"", tokens.url), format!("{}/blob", storage.url));
    let registry = Web::start(move |heard| match heard.headers.get("authorization") {
        None => Reply::text(401, "").header("www-authenticate", &challenge),
        Some(_) if heard.path.contains("/manifests/") => {
            Reply::json(200, json!({"layers": [{"mediaType": "application/wasm", "digest": digest}]}))
        }
        Some(_) => Reply::text(307, "").header("location", &blob),
    });
    let (world, host) = (World::new(), format!("127.0.0.1:{}", registry.port));
    world.write(
        "../home/.docker/config.json",
        json!({"auths": {&host: {"auth": "bWU6ZHVtbXk="}}}).to_string(),
    );
    world.sk(&format!("stage add oci://{host}/acme/probe:1 --yes")).passes();
    let asked = &tokens.take()[0];
    assert_eq!(
        (&*asked.path, &*asked.headers["authorization"]),
        ("/token?service=hub&scope=repository%3Aacme%2Fprobe%3Apull", "Basic bWU6ZHVtbXk=")
    );
    assert!(
        registry.take().last().unwrap().headers["authorization"] == "Bearer T"
            && !storage.take()[0].headers.contains_key("authorization")
    );
}

#[test]
fn an_index_leads_to_its_one_wasm_manifest_and_podmans_login_is_used() {
    let bytes = with_manifest(READS);
    let manifest =
        json!({"layers": [{"mediaType": "application/wasm", "digest": Digest::of(&bytes)}]}).to_string();
    let entry = |text: &str, architecture: &str| json!({"digest": Digest::of(text), "platform": {"architecture": architecture}});
    let index = |entries: &[serde_json::Value]| Reply::json(200, json!({"manifests": entries}));
    let registry = Web::start(move |heard| match heard.path.rsplit('/').next().unwrap() {
        _ if heard.headers.get("authorization").is_none_or(|login| login != "Basic bWU6ZHVtbXk=") => {
            Reply::text(401, "").header("www-authenticate", "Basic realm=\"test\"")
        }
        _ if heard.path.contains("/blobs/") => Reply::bytes(bytes.clone()),
        _ if !heard.headers["accept"].contains("image.index") => Reply::text(404, ""),
        "one" => index(&[entry("image", "amd64"), entry(&manifest, "wasm"), entry("proof", "unknown")]),
        "two" => index(&[entry(&manifest, "wasm"), entry("other", "wasm")]),
        "swapped" => index(&[entry("other", "wasm")]),
        _ => Reply::text(200, &manifest),
    });
    let (mut world, host) = (World::new(), format!("127.0.0.1:{}", registry.port));
    let add = |world: &World, tag: &str| world.sk(&format!("stage add oci://{host}/probe:{tag} --yes"));
    add(&world, "one").exits(1).says("podman login");
    world.env.insert("REGISTRY_AUTH_FILE".into(), world.path("../auth.json").to_str().unwrap().into());
    world.write("../auth.json", json!({"auths": {&host: {"auth": "bWU6ZHVtbXk="}}}).to_string());
    add(&world, "two").exits(2).says("exactly one manifest for Wasm");
    add(&world, "swapped").exits(1).says("sent another manifest");
    add(&world, "one").passes();
    world.sk("run probe").passes();
}

#[test]
fn sync_says_when_a_registry_has_deleted_the_locked_bytes() {
    let bytes = with_manifest(READS);
    let manifest = json!({"layers": [{"mediaType": "application/wasm", "digest": Digest::of(&bytes)}]});
    let registry = Web::replying(vec![Reply::json(200, manifest), Reply::bytes(bytes), Reply::text(404, "")]);
    let world = World::new();
    world.sk(&format!("stage add oci://127.0.0.1:{}/probe:1 --yes", registry.port)).passes();
    with_own_cache(world)
        .sk("stage sync")
        .exits(1)
        .says("no longer has the locked bytes")
        .says("stage update");
}

#[test]
fn a_suggested_grant_can_be_pasted_in_and_is_enough() {
    let world = World::new();
    (0..30).for_each(|number| {
        _ = world
            .write(&format!("assets/{number}.png"), "")
            .write(&format!("docs/guide/{}.md", number % 6), "")
    });
    let reads: String = (0..6).map(|number| format!("'read|docs/guide/{number}.md', ")).collect();
    let rest = format!(
        "source = PROBE\nargs = [{reads}'read|README.md', 'write|NOTICE|x', 'command|lint']\n[commands]\nlint = 'true'\ntest = 'true'\n"
    );
    let wide = world
        .config(&format!(
            "[stages.x]\nread = ['**']\nwrite = ['**']\ncommands = ['*']\nagent = 'edit'\n{rest}"
        ))
        .sk("run x --suggest-grant --dry-run")
        .passes();
    let suggested = wide.stdout.split_once("no more than:\n").unwrap().1.split("CHECK_").next().unwrap();
    assert_eq!(
        suggested,
        "[stages.x]\nread = [\"README.md\", \"docs/guide/**/*.md\"]\nwrite = [\"NOTICE\"]\ncommands = [\"lint\"]\nagent = \"none\"\n"
    );
    world
        .config(&format!("{suggested}{rest}"))
        .sk("run x --suggest-grant")
        .passes()
        .says("no stage that passed was granted more");
}

/// These are never rebuilt. The newest imports every function, so it links only if none has changed.
#[test]
fn stages_that_were_built_for_each_released_contract_still_run() {
    let world = World::project("");
    for version in ["0.1.0", "0.1.1", stagekeep_tree::policy::CONTRACT] {
        let frozen = format!("{WORKSPACE}/tests/frozen/contract-{version}.wasm");
        let flags = "--read ** --write NOTICE --commands test --specs read --dry-run";
        let ran = world
            .run(
                &frozen,
                flags,
                &[
                    "read|README.md",
                    "list|src/*",
                    "repo-write|NOTICE|x",
                    "command|test",
                    "spec-ids",
                    "warning|Hm",
                ],
            )
            .passes();
        ran.says("hello").says("src/main.rs").says("+x").says("Some(0)").says("fn-1-greet").says("Hm");
        assert!(
            world.sk(&format!("stage inspect {frozen} --json")).json()["imports"]
                .as_array()
                .unwrap()
                .contains(&json!(format!("stagekeep:stage/http@{version}")))
        );
    }
    let newest =
        std::fs::read(format!("{WORKSPACE}/tests/frozen/contract-{}.wasm", stagekeep_tree::policy::CONTRACT))
            .unwrap();
    let wit = std::fs::read_to_string(format!("{WORKSPACE}/wit/stage.wit")).unwrap();
    for function in regex::Regex::new(r"(?m)^    ([a-z-]+): func").unwrap().captures_iter(&wit) {
        let imported = [&[function[1].len() as u8], function[1].as_bytes(), &[1]].concat();
        assert!(
            memchr::memmem::find(&newest, &imported).is_some(),
            "no frozen stage imports `{}`",
            &function[1]
        );
    }
}
