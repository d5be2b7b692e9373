//! The release archive, unpacked far from the checkout.

use crate::support::*;

#[test]
fn the_archive_has_all_that_it_needs_to_check_and_to_build() {
    let mut world = World::project("");
    let mut pack = std::process::Command::new(format!("{WORKSPACE}/dist/pack"));
    pack.env("STAGEKEEP_BINARY", env!("CARGO_BIN_EXE_stagekeep")).env("CARGO_TARGET_DIR", &world.outside);
    let archive = String::from_utf8(pack.output().unwrap().stdout).unwrap();
    assert!(
        world
            .command("tar")
            .args(["-xzf", archive.trim(), "--strip-components=1", "-C", "../home"])
            .status()
            .unwrap()
            .success()
    );
    for file in [
        "man/man1/stagekeep-flow.1",
        "doc/stagekeep/LICENSE-MIT",
        "doc/stagekeep/LICENSE-APACHE",
        "zsh/site-functions/_stagekeep",
    ] {
        assert!(world.exists(&format!("../home/share/{file}")), "{file}");
    }
    world.env.remove("XDG_CACHE_HOME");
    let script = "PATH=~/bin:$PATH; . ~/share/bash-completion/completions/stagekeep; complete -p stagekeep && stagekeep check && stagekeep flow --auto";
    let output = world.command("bash").args(["-c", script]).output().unwrap();
    Ran::new(Vec::new(), output).passes().says("CHECK_VERDICT=PASS").ends("PILOT_VERDICT=ADVANCED");
}
