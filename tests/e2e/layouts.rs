//! `check` in every layout of a repository.

use crate::bundled::{conflict, large, token};
use crate::commits::{git, install_hooks};
use crate::support::*;

/// A repository to clone, with a large file, and a folder `far` of 20 files that its last commit edits.
fn origin() -> World {
    let world = World::new();
    world.git(&["config", "uploadpack.allowFilter", "true"]);
    for version in ["old", "new"] {
        for number in 0..20 {
            world.write(&format!("far/{number}"), format!("{version} {number}\n"));
        }
        world.write("src/old.sql", large("old")).commit(version);
    }
    world
}

fn clone(world: &World, flags: &str) {
    git(world, &format!("clone --quiet {flags} file://{} ../copy", world.repo.display())).passes();
}

/// How many times git has fetched into the copy: each leaves a pack.
fn fetches(world: &World) -> usize {
    let packs = std::fs::read_dir(world.path("../copy/.git/objects/pack")).unwrap();
    packs.filter(|file| file.as_ref().unwrap().path().extension().unwrap() == "promisor").count()
}

#[test]
fn in_every_layout_a_fault_is_found_and_a_tracked_large_file_passes() {
    let layouts = [
        "clone --depth=1 URL ../copy",
        "clone --filter=blob:none URL ../copy",
        "clone --filter=tree:0 URL ../copy",
        "clone --separate-git-dir=../elsewhere URL ../copy",
        "worktree add ../copy",
        "worktree add --detach ../copy",
        "-c protocol.file.allow=always submodule add URL inner",
    ];
    for layout in layouts {
        let world = origin();
        install_hooks(&world, "../hooks");
        world.git(&["config", "--global", "core.hooksPath", world.path("../hooks").to_str().unwrap()]);
        git(&world, &layout.replace("URL", &format!("file://{}", world.repo.display()))).passes();
        let root = layout.rsplit(' ').next().unwrap();
        let in_src = |line: &str| git(&world, &format!("-C {root}/src {line}"));

        world.sk(&format!("check -C {root}/src")).passes().says("reason=\"3 stages passed\"");
        world.sk(&format!("check -C {root}/src --staged")).exits(2).says("nothing is staged");
        in_src("commit --allow-empty -m Empty").passes();
        in_src("mv old.sql new.sql").passes();
        world.write(&format!("{root}/README.md"), token());
        world.sk(&format!("check -C {root}/src --base HEAD")).exits(1).says("findings=1");
        in_src("commit --all -m All").exits(1).says("error[secrets] README.md").says("findings=1");
        in_src("commit -m Move").passes().says("checking 1 staged file");
    }
}

#[test]
fn a_hook_that_checks_another_worktree_does_not_bring_its_own_index() {
    let world = World::new();
    world.git(&["worktree", "add", "--quiet", "../linked"]);
    let line = format!("exec '{}' check --staged -C ../repo", env!("CARGO_BIN_EXE_stagekeep"));
    world.write("a", token()).git(&["add", "a"]);
    world.script(".git/hooks/pre-commit", &line);
    git(&world, "-C ../linked commit --allow-empty -m Empty").exits(1).says("error[secrets] a");
}

#[test]
fn a_submodule_is_named_without_harm_and_files_in_its_place_are_checked() {
    let world = World::new();
    world.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "--quiet",
        "add",
        world.repo.to_str().unwrap(),
        "inner",
    ]);
    world.commit("Submodule").write("inner/a", conflict());
    world.sk("check inner").passes().says("reason=\"nothing was checked").says("submodules");
    world.sk("check inner/a").exits(2).says("check -C SUBMODULE");

    world.git(&["rm", "--quiet", "--cached", "inner"]);
    std::fs::remove_file(world.path("inner/.git")).unwrap();
    world.sk("check --base HEAD").exits(1).says("error[conflict-markers] inner/a");
}

#[test]
fn a_sparse_checkout_says_what_it_leaves_out() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let world = origin();
        world.write("far/0", conflict()).commit("Fault");
        clone(&world, "");
        git(&world, &format!("-C ../copy sparse-checkout set {index} src private")).passes();
        world
            .sk("check -C ../copy")
            .passes()
            .says("3 stages passed; not checked: 20 files outside the sparse");
        world.sk("check -C ../copy src").passes().says("reason=\"3 stages passed\"");
        world.sk("check -C ../copy --base HEAD~").exits(2).says("`far/0` has changed").says("--staged");
        world.sk("check -C ../copy --base HEAD~ --staged").exits(1).says("error[conflict-markers] far/0");
        world.write("../copy/README.md", "edited\n");
        world.sk("check -C ../copy --base HEAD").passes().says("reason=\"3 stages passed\"");

        git(&world, "-C ../copy checkout README.md").passes();
        git(&world, "-C ../copy sparse-checkout set --no-cone /nothing").passes();
        world.sk("check -C ../copy").exits(2).says("the sparse checkout leaves out 25 files");
    }
}

#[test]
fn a_blobless_clone_fetches_only_what_is_needed_and_all_of_that_at_once() {
    let world = origin();
    clone(&world, "--filter=blob:none --sparse");
    let before = fetches(&world);
    world.write("../copy/README.md", "edited\n").write("../copy/new.sql", large("new"));
    git(&world, "-C ../copy add --all").passes();
    for flags in ["", "--staged", "--base HEAD"] {
        world.sk(&format!("check -C ../copy {flags}")).exits(1).says("new.sql").says("findings=1");
    }
    assert_eq!(fetches(&world), before);

    world.sk("check -C ../copy --staged --base HEAD~ --only secrets").passes().says("22 staged files");
    assert_eq!(fetches(&world), before + 1);
    // To commit, a route lists the whole of HEAD with sizes.
    let route = "[routes.tidy]\nsteps = ['whitespace', { commit = 'Tidy' }]";
    world.write("../copy/.flow/stagekeep.toml", route).write("../copy/README.md", "edited \n");
    world.sk("trust --yes -C ../copy").passes();
    world.sk("flow -C ../copy --route tidy").passes();
    assert_eq!(fetches(&world), before + 2);
}

#[test]
fn the_config_and_its_stages_count_though_a_sparse_checkout_leaves_them_out() {
    let world = origin();
    world.write("tools/own.wasm", std::fs::read(plain()).unwrap());
    let config = "[commands]\ntest = 'grep -q hello README.md'\n[stages.own]\nsource = 'tools/own.wasm'\n\
        [routes.check]\nextend = ['own']";
    world.config(config).commit("Config");
    for flags in ["", "--sparse-index"] {
        world.shell("rm -rf ../copy");
        clone(&world, "--filter=blob:none --sparse");
        git(&world, &format!("-C ../copy sparse-checkout set {flags} src")).passes();
        assert!(!world.exists("../copy/.flow") && !world.exists("../copy/tools"));
        world.sk("init --yes -C ../copy").passes().says("left as it is");
        world.sk("trust --yes -C ../copy").passes().says("tools/own.wasm");
        world.sk("check -C ../copy").passes().says("own");
        world.write("../copy/README.md", "broken\n");
        git(&world, "-C ../copy add README.md").passes();
        world.sk("check --staged -C ../copy").exits(1).says("`test` exited");
    }
}
