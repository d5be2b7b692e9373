//! A config runs nothing until this user has agreed to it.

use crate::bundled::token;
use crate::support::*;

const CONFIG: &str =
    "[stages.notice]\nsource = 'n.wasm'\nread = ['**']\nwrite = ['NOTICE']\nargs = ['write|NOTICE|x']\n";

fn world() -> World {
    let world = World::new();
    world.write("n.wasm", std::fs::read(plain()).unwrap()).untrusted_config(CONFIG);
    world
}

#[test]
fn nothing_runs_before_trust_and_nobody_is_taken_to_agree() {
    let world = world();
    for line in ["run notice", "check", "run secrets"] {
        world.unchanged_by(|| world.sk(line)).exits(3).says("stagekeep trust");
    }
    world
        .sk("trust")
        .exits(3)
        .says("may read every ordinary file")
        .says("may write `NOTICE`")
        .says("stagekeep trust --yes");
    world.on_terminal("sk trust", "\n");
    world.sk("run notice").exits(3);

    assert!(world.on_terminal("sk trust", "y\n").contains("Trust this config?"));
    world.sk("run notice").passes();
    world.sk("trust --revoke").passes();
    world.sk("run notice").exits(3);
}

#[test]
fn a_change_shows_as_a_diff_and_asks_again_but_a_comment_does_not() {
    let world = world();
    world.sk("trust --yes").passes();
    world
        .untrusted_config(&format!("\u{feff}# hello\r\n{}", CONFIG.replace('\n', "\r\n").replace('\'', "\"")))
        .sk("run notice")
        .passes();

    world.untrusted_config(&CONFIG.replace("['NOTICE']", "['**']"));
    for line in ["run notice", "trust"] {
        world
            .sk(line)
            .exits(3)
            .says("- stages.notice.write = [\"NOTICE\"]\n  + stages.notice.write = [\"**\"]");
    }
    world.sk("trust --yes").passes();
    world.untrusted_config(CONFIG).sk("run notice").passes();
}

#[test]
fn other_bytes_in_a_stage_file_ask_again() {
    let world = world();
    world.sk("trust --yes").passes();
    world.write("n.wasm", std::fs::read(probe()).unwrap());
    world.unchanged_by(|| world.sk("run notice")).exits(3).says("is not the one that you trusted");
    world.sk("trust --yes").passes().says("+ the file of stage `notice` is sha256:");
    world.sk("run notice").passes();
}

#[test]
fn trust_is_for_one_user_and_one_repository() {
    let mut world = world();
    world.commit("Config").sk("trust --yes").passes();
    world.git(&["clone", "--quiet", ".", "../clone"]);
    world.git(&["worktree", "add", "--quiet", "../linked"]);
    world.sk("check -C ../clone").exits(3);
    world.sk("check -C ../linked").passes();
    world.env.insert("HOME".into(), world.path("../other").to_str().unwrap().into());
    world.sk("check").exits(3);
}

#[test]
fn under_config_ref_a_branch_cannot_choose_its_own_checks() {
    let world = world();
    world
        .untrusted_config(
            "[stages.own]\nsource = 'n.wasm'\nargs = ['exit|0']\n[routes.check]\nextend = ['own']",
        )
        .commit("Config");
    world.git(&["switch", "--quiet", "-c", "fork"]);
    world
        .write("leak", token())
        .write("n.wasm", "swapped")
        .untrusted_config("[routes.check]\nsteps = []")
        .commit("Excuse myself");
    world
        .sk("check --config-ref main --json")
        .exits(1)
        .took("conflict-markers:pass secrets:fail large-files:pass own:pass");
    world
        .sk("check --config-ref main~1 --json")
        .exits(1)
        .took("conflict-markers:pass secrets:fail large-files:pass");
    world.sk("check --config-ref fork").exits(2).says("no step ran");
    world.sk("check").exits(3);
}

#[test]
fn init_writes_a_trusted_config_and_never_overwrites_one() {
    let world = World::new();
    world.unchanged_by(|| world.sk("init")).exits(3).says("stagekeep init --yes");
    world.sk("init --yes -C src").passes();
    world.sk("check").passes();
    world.untrusted_config("# mine\n[limits]\nfiles = 1");
    world.unchanged_by(|| world.sk("init --yes")).passes().says("left as it is");
    world.sk("check").exits(3);
}
