//! Writing a stage in each language with the binary alone, publishing it to a real registry, and using it elsewhere.

use std::process::Stdio;

use serde_json::json;

use crate::support::*;
use crate::tools::{Daemon, tool};

/// Of the password `dummy`.
const HTPASSWD: &str = "author:$2b$04$33wd/LN3um2x.KlZR2cnruad1VPHtD5gVNcQWnCK0gSnt7SS0Pt16";

struct Registry {
    _server: Daemon,
    host: String,
}

impl Registry {
    fn start(world: &World) -> Self {
        let (port, folder) = (free_port(), world.outside.display());
        let settings = format!(
            "version: 0.1\nlog: {{level: error, accesslog: {{disabled: true}}}}\nstorage: {{filesystem: {{rootdirectory: {folder}/blobs}}}}\n\
             http: {{addr: '127.0.0.1:{port}'}}\nauth: {{htpasswd: {{realm: test, path: {folder}/htpasswd}}}}\n"
        );
        world.write("../registry.yml", settings).write("../htpasswd", HTPASSWD);
        let server = world
            .command(&tool("registry/usr/bin/docker-registry"))
            .args(["serve", "../registry.yml"])
            .stderr(Stdio::null())
            .spawn();
        let registry = Self { _server: Daemon(server.unwrap()), host: format!("127.0.0.1:{port}") };
        wait_until("the registry listens", || std::net::TcpStream::connect(&registry.host).is_ok());
        registry
    }

    fn log_in(&self, world: &World) {
        world.write(
            "../home/.docker/config.json",
            json!({"auths": {&self.host: {"auth": "YXV0aG9yOmR1bW15"}}}).to_string(),
        );
    }
}

/// With the package managers' settings and downloads of whoever runs the tests.
fn author_world() -> World {
    let (mut world, home) = (World::empty(), std::env::home_dir().unwrap());
    let passed = std::env::vars().filter(|(name, _)| {
        ["PIP_", "NPM_", "npm_config", "SSL_", "NODE_EXTRA", "CARGO_HTTP"]
            .iter()
            .any(|start| name.starts_with(start))
            || name.to_lowercase().ends_with("_proxy")
    });
    world.env.extend(passed);
    let path = |name: &str, usual: &str| {
        (name.to_owned(), std::env::var(name).unwrap_or(home.join(usual).to_str().unwrap().into()))
    };
    world.env.extend([
        path("CARGO_HOME", ".cargo"),
        path("npm_config_cache", ".npm"),
        path("npm_config_userconfig", ".npmrc"),
        path("PIP_CACHE_DIR", ".cache/pip"),
    ]);
    world
}

#[track_caller]
fn shell(world: &World, line: &str) -> String {
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_stagekeep")).parent().unwrap();
    let output = world
        .command("sh")
        .env("PATH", format!("{}:{}", binary.display(), world.env["PATH"]))
        .args(["-c", &format!("({line}) 2>&1")])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{line}: {said}");
    said
}

/// Follows what `stage new` prints, and gives the author's and a user's repositories.
fn from_new_to_a_route(language: &str) -> (World, World, Registry) {
    let author = author_world();
    let next = author.sk(&format!("stage new fixme --lang {language} --json")).passes().json()["next"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(next.contains("install"), language != "rust", "{next}");
    if language != "rust" {
        author.sk("-C fixme stage build").exits(2).says("is not installed").says(" install");
    }
    let tested = shell(&author, &next);
    assert!(
        tested.contains("pass  finds-the-word")
            && tested.contains("compiling stage `fixme`") == (language != "rust"),
        "{tested}"
    );
    assert!(!author.status().contains(".stagekeep") && !author.status().contains(".wasm"));

    let registry = Registry::start(&author);
    let reference = format!("oci://{}/acme/fixme", registry.host);
    author.sk(&format!("-C fixme stage push {reference}")).exits(1).says("docker login");
    registry.log_in(&author);
    author
        .sk(&format!("-C fixme stage push {reference}"))
        .passes()
        .says(&format!("stage add {reference}:0.1.0"));

    let user = World::new();
    registry.log_in(&user);
    user.sk(&format!("stage add {reference}:0.1.0 --to check --yes")).passes();
    user.write("todo.txt", "one\nFIXME\n")
        .sk("check")
        .exits(1)
        .says("error[fixme] todo.txt:2: remove this FIXME");
    (author, user, registry)
}

/// Replaces the code, which has to call on each capability.
fn reaches_every_capability(author: &World, file: &str, code: &str) {
    let requests = "read = ['**']\nwrite = ['NOTICE', 'edited']\ncommands = ['test']\nagent = 'edit'\nspecs = 'write'\nforge = ['read']\nhttp = ['*']\nsecrets = ['*']";
    author
        .write(&format!("fixme/{file}"), code)
        .write("fixme/stage.toml", format!("name = 'fixme'\nversion = '0.2.0'\n[requests]\n{requests}"));
    let case = "person = ['yes']\nsecrets.key = { origin = 'https://example.com', env = 'UNSET' }\n\
                [[command]]\nname = 'test'\nexit_code = 1\noutput = 'red'\n[[agent]]\nanswer = { n = 7 }\n[[agent]]\nanswer = 'done'\nedits.edited = 'by agent'\n\
                [[http]]\nurl = 'https://example.com/x'\nbody = { ok = true }\n";
    let expected = "pass: all\nran test\nasked an agent: step fixme\nhad edits made by an agent: step fixme-2\nasked the person: Sure?\nsent POST https://example.com/x 1\n\
                    result seen = [false,\"red\",7,\"by agent\",true,true,\"fn-1-later\",6,\"missing\",\"no tickets\"]\n\
                    diff --git a/NOTICE b/NOTICE\nnew file mode 100644\n--- /dev/null\n+++ b/NOTICE\n@@ -0,0 +1 @@\n+é\n";
    author.write("fixme/tests/all/case.toml", case).write("fixme/tests/all/tree/a.txt", "hello\n");
    author.sk("-C fixme stage test all").exits(1).says("+ pass: all").says("stage test --update all");
    author.sk("-C fixme stage test all --update").passes();
    let written = author.read("fixme/tests/all/expected.txt");
    assert!(written.starts_with(expected), "{written}");
    author
        .write("fixme/tests/all/expected.txt", written.replace('\n', "\r\n"))
        .sk("-C fixme stage test all")
        .passes();
    author
        .write("fixme/tests/all/case.toml", case.replace("'test'", "'lint'"))
        .sk("-C fixme stage test all")
        .exits(1)
        .says("ran `test`, which the case has no answer for");
    author.write("fixme/tests/crash/case.toml", "args = ['crash']");
}

fn example(author: &World, name: &str, beside: &str) {
    shell(
        author,
        &format!(
            "cp -R {WORKSPACE}/sdk/examples/{name} . && cd {name} && ln -s ../fixme/{beside} . && stagekeep stage test"
        ),
    );
}

#[test]
fn rust_and_a_tag_that_moves() {
    let (author, mut user, registry) = from_new_to_a_route("rust");
    let code = "use stagekeep_sdk::*;\nstage!(run);\n#[inline(never)]\nfn deep(args: &[String]) -> usize { args[5].len() }\nfn run(input: Input) -> Result<Outcome> { Ok(Outcome::pass().with(\"n\", deep(&input.args))) }";
    author
        .write("fixme/src/lib.rs", code)
        .sk("-C fixme stage test --update")
        .exits(1)
        .says("panicked at src/lib.rs:4")
        .says("in fixme::deep")
        .never_says("rust_panic");
    author.sk(&format!("-C fixme stage push oci://{}/acme/fixme:0.1.0", registry.host)).passes();

    // As a teammate with nothing installed.
    user.env.insert("XDG_CACHE_HOME".into(), user.path("../home/cache").to_str().unwrap().into());
    user.sk("check").exits(2).says("stagekeep stage sync");
    user.sk("stage sync").passes();
    user.sk("check --only fixme").exits(1).says("remove this FIXME");
    user.sk("stage update").passes().says("updated `fixme`");
    user.sk("check --only fixme").exits(1).says("panicked");
    let built = format!(
        "cp -R {WORKSPACE}/sdk/examples/empty-files/* fixme && sed -i s/empty-files/fixme/ fixme/stage.toml"
    );
    shell(
        &author,
        &format!(
            "cp fixme/Cargo.toml . && {built} && mv Cargo.toml fixme && cd fixme && stagekeep stage test one-empty-file"
        ),
    );
}

#[test]
fn python() {
    let (author, ..) = from_new_to_a_route("python");
    let code = r#"from stagekeep import *
def deep(args):
    return args[5]
def run(input: Input) -> Outcome:
    if input.args:
        deep(input.args)
    ran = commands.run("test")
    seen = [ran.passed, ran.output, agent.ask(agent.quote("Q", "```"), schema={"type": "object"})["n"]]
    agent.edit("Edit")
    seen += [open("edited", encoding="utf-8-sig").read(), operator.confirm("Sure?")]
    seen += [http.send("https://example.com/x", method="POST", json=1, secrets=["key"]).json()["ok"], specs.draft("Later", "Body"), repo.stat("a.txt").size]
    try:
        repo.read("gone")
    except FileNotFoundError:
        seen.append("missing")
    try:
        forge.tickets(1)
    except Failed:
        seen.append("no tickets")
    repo.write("NOTICE", "é\n")
    return Outcome.passed("all", seen=seen)
"#;
    reaches_every_capability(&author, "main.py", code);
    author
        .sk("-C fixme stage test crash --update")
        .exits(1)
        .says("File \"main.py\", line 3, in deep\nfixme |     return args[5]")
        .says("IndexError");
    example(&author, "dead-links", ".venv");
}

#[test]
fn javascript_and_a_stage_that_parks() {
    let (author, user, registry) = from_new_to_a_route("js");
    let code = r#"import { agent, commands, forge, http, operator, repo, specs } from "stagekeep";
function deep(args) {
  return args[5].length;
}
export async function run({ args }) {
  if (args.length) deep(args);
  const ran = commands.run("test");
  const seen = [ran.passed, ran.output, agent.ask(agent.quote("Q", "```"), { schema: { type: "object" } }).n];
  agent.edit("Edit");
  seen.push(repo.readText("edited"), operator.confirm("Sure?"));
  seen.push(http.send("https://example.com/x", { method: "POST", json: 1, secrets: ["key"] }).json().ok, specs.draft("Later", "Body"), repo.stat("a.txt").size);
  try { repo.read("gone"); } catch (error) { seen.push(error.kind === "not-found" && "missing"); }
  try { forge.tickets(1); } catch (error) { seen.push(error.kind === "failed" && "no tickets"); }
  repo.write("NOTICE", "é\n");
  return { status: "pass", reason: "all", results: { seen } };
}
"#;
    reaches_every_capability(&author, "main.js", code);
    author.sk("-C fixme stage test crash").exits(1).says("at deep (main.js:3)").says("TypeError");

    example(&author, "release-note", "node_modules");
    let reference = format!("oci://{}/acme/release-note:latest", registry.host);
    author.sk(&format!("-C release-note stage push {reference}")).passes();
    user.sk(&format!("stage add {reference} --to notes --yes")).passes().says("prompt an agent");
    user.write("CHANGELOG.md", "## Unreleased\n").commit("Notes").write("README.md", "better\n");
    let parked = user.sk("flow --route notes --fix").exits(4);
    user.sk_args(&[
        "agent",
        "submit",
        &parked.run_id(),
        "release-note",
        "--result",
        r#"{"line": "It is better."}"#,
    ])
    .passes();
    assert_eq!(user.read("CHANGELOG.md"), "## Unreleased\n- It is better.\n");
}

#[test]
fn check_is_a_pre_commit_hook_and_an_action_that_a_pull_request_cannot_loosen() {
    let world = World::project("");
    let hooks = "git init -q ../hooks && cp WORKSPACE/.pre-commit-hooks.yaml ../hooks && git -C ../hooks add -A && git -C ../hooks commit -qm Hooks && git -C ../hooks tag v1";
    shell(&world, &hooks.replace("WORKSPACE", WORKSPACE));
    world
        .write(
            ".pre-commit-config.yaml",
            format!(
                "repos:\n- repo: {}/hooks\n  rev: v1\n  hooks:\n  - id: stagekeep-check\n",
                world.outside.display()
            ),
        )
        .commit("Hook");
    let said = shell(
        &world,
        "prek install && echo BAD > x && git add x && ! git commit -m Bad && echo fine > x && git commit -am Good",
    );
    assert!(said.contains("CHECK_VERDICT=FAIL") && said.contains("Passed"), "{said}");

    let origin = world.repo.display();
    let loosen = "echo BAD > x && echo '[routes.check]\nsteps = []' > .flow/stagekeep.toml";
    let said = shell(
        &world,
        &format!(
            "git clone -q --depth=1 file://{origin} ../runner && cd ../runner && export BASE=main && {WORKSPACE}/action/check && {loosen} && ! {WORKSPACE}/action/check"
        ),
    );
    assert!(said.contains("CHECK_VERDICT=PASS") && said.contains("`test` exited with status 1"), "{said}");
}
