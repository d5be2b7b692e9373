//! Our parsers, on damaged versions of good input. None may panic, and what they accept has to be sound.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::RngExt;
use rand::rngs::ChaCha20Rng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use stagekeep_engine::config::{Condition, Config, ConfigSource, Template, Variables};
use stagekeep_engine::journal::AgentRequest;
use stagekeep_engine::store::{Criterion, SpecId, TaskId, markdown};
use stagekeep_tree::base::toml_file::TomlFile;
use stagekeep_tree::base::{Digest, text};
use stagekeep_tree::policy::{Globs, Manifest, Name, Program};
use stagekeep_tree::repo::{Repo, RepoPath};

use crate::support::*;

const SPLINTERS: [&str; 36] = [
    "\0",
    "\r",
    "\n",
    " ",
    "/",
    "..",
    ".git",
    "\\",
    "\"",
    "'",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "{{",
    "}}",
    "*",
    "!",
    "-",
    ".",
    "#",
    "```",
    "<!--",
    "-->",
    "é",
    "İ",
    "€",
    "😀",
    "\u{feff}",
    "\u{202e}",
    "\u{10fe80}",
    "18446744073709551616",
    "1e999",
    "::",
];

fn damaged(chance: &mut ChaCha20Rng, seed: &[u8]) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..chance.random_range(1..5) {
        let start = chance.random_range(0..=bytes.len());
        let span = start..chance.random_range(start..=bytes.len().min(start + 12));
        let new = match chance.random_range(0..8) {
            0 => Vec::new(),
            1 => vec![chance.random()],
            2 => bytes[span.clone()].repeat(*[2, 3, 300].choose(chance).unwrap()),
            3 => bytes[span.clone()].to_ascii_uppercase(),
            4 => [SPLINTERS.choose(chance).unwrap().as_bytes(), &bytes[span.clone()]].concat(),
            _ => SPLINTERS.choose(chance).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(span, new);
    }
    bytes
}

/// `parse` says whether it accepted the input. Unless some pass and some don't, the test has tried nothing.
#[track_caller]
fn fuzz_bytes(usual_rounds: u64, seeds: &[&[u8]], parse: impl Fn(&[u8]) -> bool) {
    let (mut chance, mut outcomes) = (chance(), [0; 2]);
    for _ in 0..rounds(usual_rounds) {
        let seed = seeds.choose(&mut chance).unwrap();
        let input = damaged(&mut chance, seed);
        let is_accepted = catch_unwind(AssertUnwindSafe(|| parse(&input)))
            .unwrap_or_else(|_| panic!("on {:?}", input.escape_ascii().to_string()));
        outcomes[usize::from(is_accepted)] += 1;
    }
    assert!(!outcomes.contains(&0), "{outcomes:?}");
}

#[track_caller]
fn fuzz(usual_rounds: u64, seeds: &[&str], parse: impl Fn(&str) -> bool) {
    let seeds: Vec<_> = seeds.iter().map(|seed| seed.as_bytes()).collect();
    fuzz_bytes(usual_rounds, &seeds, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

#[test]
fn a_path_that_is_accepted_stays_in_the_tree_and_has_one_spelling() {
    let is_sound = |path: RepoPath| {
        let is_plain = |name: &str| !["", ".", "..", ".git"].contains(&&*name.to_lowercase());
        assert!(path.is_root() || path.as_str().split('/').all(is_plain));
        assert!(path.is_root() || RepoPath::from_bytes(&path.to_bytes()) == Some(path));
    };
    let seeds = ["src/main.rs", "a/../.github/./x", "git~1/é"];
    fuzz(5000, &seeds, |text| RepoPath::parse(text).map(is_sound).is_ok());
    fuzz(5000, &seeds, |text| RepoPath::root().resolve(text).map(is_sound).is_ok());
    fuzz_bytes(5000, &[b"a/\xff\xfe.txt"], |bytes| {
        RepoPath::from_bytes(bytes).map(|path| assert_eq!(path.to_bytes(), bytes)).is_some()
    });
    fuzz(500, &["src/**/*.{rs,md}", "!a/[b-c]?"], |text| {
        Globs::parse([text]).map(|globs| globs.reaches_into("src/a")).is_ok()
    });
}

#[test]
fn an_id_that_is_accepted_is_one_file_name() {
    let is_sound = |id: String| assert!(!id.contains(['/', '\0', '\n']) && !id.starts_with(['.', '-']));
    fuzz(5000, &["fn-12-dark-theme", "wor-7"], |text| {
        SpecId::parse(text).map(|id| is_sound(id.to_string())).is_some()
    });
    fuzz(5000, &["fn-12-dark.3"], |text| TaskId::parse(text).map(|id| is_sound(id.to_string())).is_some());
    fuzz(5000, &["large-files"], |text| {
        assert!(
            Name::parse(Name::from_any(text).as_str()).is_ok()
                && SpecId::parse(SpecId::native(1, text).as_str()).is_some()
        );
        Name::parse(text).map(|name| is_sound(name.to_string())).is_ok()
    });
}

#[test]
fn manifests_stages_and_configs() {
    fuzz_bytes(2000, &[include_bytes!("../../stages/secrets/stage.toml")], |bytes| {
        Manifest::parse(bytes).is_ok()
    });
    let small = wat::parse_str(
        r#"(module (func (export "_start")) (@custom "stagekeep:manifest" "name = 'a'\nversion = '1'"))"#,
    )
    .unwrap();
    fuzz_bytes(1000, &[&small, include_bytes!("../frozen/contract-0.1.1.wasm")], |bytes| {
        Program::inspect(bytes.to_vec().into()).is_ok()
    });
    let world = World::empty();
    stagekeep::bundle::provide();
    let source = ConfigSource::new(&Repo::discover(&world.repo).unwrap(), None).unwrap();
    let seed = "[limits]\ntimeout = '5m'\nmemory = '1GiB'\n[commands]\ntest = { run = 'x', ports = [80] }\n[stages.secrets]\nexclude = ['a/']\n\
        [routes.check]\nextend = [{ stage = 'syntax', when = 'not a.b', on_fail = 'end' }, { prove = { within = ['a'] } }]\n";
    fuzz(400, &[seed], |text| {
        Config::parse(source.clone(), Some(TomlFile { name: "config".into(), text: text.into() })).is_ok()
    });
}

#[test]
fn conditions_templates_and_markdown() {
    let variables: Variables = serde_json::from_value(json!({"a": {"b": 1}, "c": ["x"]})).unwrap();
    fuzz(5000, &["not (a.b == 1 or defined(c)) and c != 'x'", "a.b"], |text| {
        Condition::try_from(text.to_owned())
            .and_then(|condition| condition.holds(&variables).map_err(|error| error.to_string()))
            .is_ok()
    });
    fuzz(5000, &["Say {{ a.b }} and {{c}}"], |text| Template(text.into()).fill(&variables).is_ok());
    let world = World::empty();
    let config = Config::read(
        ConfigSource::new(&Repo::discover(&world.config("[commands]\nsize = 'wc'").repo).unwrap(), None)
            .unwrap(),
    )
    .unwrap();
    let seed = "# T\n## Acceptance Criteria\n- **R1:** `size` <= 10.5\n<!-- a -->\n```\n## No\n```\n## Open Questions\n- Why?\n";
    fuzz(2000, &[seed], |text| {
        markdown::with_section(text, "Open Questions", &markdown::contained(text));
        markdown::without_comments(text);
        assert!(!text::visible(text).contains(['\n', '\r', '\u{1b}', '\u{202e}']));
        Criterion::all_in(text, &config).is_ok_and(|criteria| !criteria.is_empty())
    });
}

#[test]
fn an_agents_output_is_an_answer_only_if_it_fits_the_schema() {
    let schema = json!({"type": "object", "required": ["verdict"], "properties": {"verdict": {"enum": ["SHIP", "NEEDS_WORK"]}}});
    let request = json!({"run": "r", "step": "s", "stage": "s", "prompt": "", "context": {}, "result_type": "json", "schema": schema, "edits": false});
    let request: AgentRequest = serde_json::from_value(request).unwrap();
    let seed = "See [1], {x} and é.\n```json\n{\"verdict\": \"NEEDS_WORK\", \"why\": [\"not {\\\"verdict\\\": \\\"SHIP\\\"}\"]}\n```\n";
    fuzz(3000, &[seed], |text| {
        stagekeep_engine::agent::accept(&request, text)
            .map(|answer| assert_eq!(answer["verdict"], "NEEDS_WORK"))
            .is_ok()
    });
}

/// Swaps one value somewhere in `json` for another.
fn confuse(chance: &mut ChaCha20Rng, json: &mut Value) {
    let mut inner: Vec<_> = match json {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if inner.is_empty() || chance.random_ratio(1, 10) {
        *json = json!([null, 0, u32::MAX, -1, "", "../x", [], {}, true])[chance.random_range(0..9)].take();
    } else {
        let at = chance.random_range(0..inner.len());
        confuse(chance, inner[at]);
    }
}

#[test]
fn a_damaged_journal_crashes_no_command() {
    let (mut chance, mut refused) = (chance(), 0);
    let world = World::new();
    world.config("[stages.a]\nsource = PROBE\nagent = 'ask'\nargs = ['ask|one', 'ask|two']\n[routes.r]\nsteps = ['secrets', 'a']");
    for round in 0..rounds(25) {
        let run = world.sk("flow --route r").exits(4).run_id();
        let path = format!(".git/stagekeep/runs/{run}/journal");
        let mut lines: Vec<_> = world.read(&path).lines().map(String::from).collect();
        // A right checksum gets the damage past the first guard.
        let at = chance.random_range(0..lines.len());
        let mut record = serde_json::from_str(&lines[at][17..]).unwrap();
        confuse(&mut chance, &mut record);
        lines[at] = format!("{} {record}", Digest::of(record.to_string()).short());
        let bytes = (lines.join("\n") + "\n").into_bytes();
        world.write(&path, if round % 5 == 0 { damaged(&mut chance, &bytes) } else { bytes });
        for line in ["status", "log RUN", "report RUN", "agent submit RUN a --result x", "cancel RUN"] {
            let ran = world.sk(&line.replace("RUN", &run));
            assert!(matches!(ran.code, Some(0..=4)), "{ran}");
            refused += usize::from(ran.code == Some(2));
        }
    }
    assert!(refused > 0);
}
