//! `replaces`: stages and routes that run in place of the bundled ones, under names of their own.

use crate::build::assert_merged;
use crate::support::*;

const CODER: &str = "[stages.coder]\nuse = 'implement'\nreplaces = 'implement'\n\
    read = ['**']\nwrite = ['**']\nagent = 'edit'\nspecs = 'read'\n";
const CRITIC: &str =
    "[stages.critic]\nuse = 'review'\nreplaces = 'review'\nread = ['**']\nagent = 'ask'\nspecs = 'read'\n";
const MY_WORK: &str = "[routes.my-work]\nreplaces = 'work'\n\
    steps = [{ route = 'task', for_each = 'tasks', as = 'task' }, { prove = 'committed', name = 'my-last-step' }]\n";

/// An agent that fails if a bundled stage asks it.
fn with_agent(world: &World) -> &World {
    world.agent("exit 1", "exit 1", &format!("coder) {GOOD_WORK} ;;\ncritic) {SHIP} ;;"))
}

#[test]
fn a_spec_is_merged_with_the_implementer_the_reviewer_and_the_route_under_other_names() {
    let world = World::project(&format!("{CODER}{CRITIC}{MY_WORK}"));
    let ran = with_agent(&world).sk(MERGE).says("my-last-step").says("stage=work+make-pr+land");
    assert_merged(&world, &ran, "main");

    let prompts = world.prompts();
    assert_eq!(
        prompts.iter().map(|request| request["stage"].as_str().unwrap()).collect::<Vec<_>>(),
        ["coder", "critic"]
    );
    // The first comes from the inherited `context`, and the second from the host's note to a reviewer.
    assert!(prompts[0]["prompt"].as_str().unwrap().contains("sh test.sh"));
    assert!(prompts[1]["prompt"].as_str().unwrap().contains("- added \"greeting\""));
    assert!(world.read(&format!(".flow/tasks/{SPEC}.1.md")).contains("Added a greeting."));
    assert!(world.read(&format!(".flow/evidence/{SPEC}/receipts.json")).contains("reviewed"));
}

#[test]
fn a_review_lapses_when_its_reviewer_is_replaced_and_the_replacement_gets_its_agent() {
    let world = World::project("");
    world.with_open_pull();
    world.script("../second-agent", &format!("cat > /dev/null; {SHIP}"));
    let agent = "[agent.review]\ncommand = ['../second-agent']\n";
    world.config(&(world.read(".flow/stagekeep.toml") + CRITIC + agent)).commit("Another reviewer");
    world.agent("exit 1", "exit 1", "critic) exit 1 ;;");
    assert_merged(&world, &world.sk(MERGE), "main");
    assert_eq!(world.prompts().last().unwrap()["stage"], "critic");
}

#[test]
fn a_replacement_gets_no_grant_and_gives_no_review_if_it_can_edit() {
    let world = World::project("[stages.coder]\nuse = 'implement'\nreplaces = 'implement'\n");
    with_agent(&world).unmerged_by(MERGE).says("stage `coder` may not");

    let editor = format!("[stages.critic]\nsource = '{}'\nreplaces = 'review'\nwrite = ['**']\n", probe());
    World::project(&editor).unmerged_by(MERGE).says("the `critic` stage can edit, so its pass is no review");
}

#[test]
fn the_replacement_of_the_scanner_is_shown_the_branch_before_it_is_published() {
    // With no scan in the routes, only the host's own is left.
    let scanner = "[stages.scanner]\nuse = 'conflict-markers'\nreplaces = 'secrets'\nread = ['**']\n\
        [routes.verify]\nsteps = [{ commit = 'Work' }, { prove = 'checks' }, 'review']\n";
    let world = World::project(scanner);
    let conflict = r"printf '%s a\n1\n%s\n2\n%s b\n' '<<<<<<<' '=======' '>>>>>>>' > notes";
    world.agent(&format!("{conflict}; {GOOD_WORK}"), SHIP, "");
    world.unmerged_by(MERGE).exits(3).says("clean-history").says("notes:1");
}

#[test]
fn a_scanner_that_cannot_read_what_would_leave_stops_it_unless_that_is_excluded() {
    for grant in ["read = ['src/**']", "read = ['**']"] {
        let world = World::project(&format!("[stages.secrets]\n{grant}"));
        world.sk("flow --auto --tick").passes();
        let add_and_remove = "echo KEY=1 > .env && git add --force .env && git commit --quiet --message Add \
            && git rm --quiet .env && git commit --quiet --message Remove";
        world.shell(&format!("cd '{}' && {add_and_remove}", world.worktree()));
        world.unmerged_by(MERGE).exits(3).says("can't be scanned for secrets");

        let config = world.read(".flow/stagekeep.toml").replace(grant, "exclude = ['.env']");
        world.config(&config).commit("Exclude");
        assert_merged(&world, &world.sk(MERGE), "main");
    }
}

#[test]
fn a_step_keeps_its_name_and_trust_shows_the_replacement() {
    let world = World::new();
    world.write("spaces.txt", "text \n").untrusted_config(
        "[stages.first]\nuse = 'syntax'\nreplaces = 'large-files'\nread = ['**']\n\
         [stages.second]\nuse = 'whitespace'\nreplaces = 'first'\nread = ['**']\nwrite = ['**']\n\
         [routes.mine]\nreplaces = 'check'\nsteps = ['large-files']\n[routes.check]\nextend = []\n",
    );
    world.sk("trust --yes").passes().says("replaces stage `large-files`").says("replaces route `check`");
    let steps = world.sk("check --json").exits(1).json()["steps"].clone();
    assert_eq!(steps.as_array().unwrap().len(), 1);
    assert_eq!((&steps[0]["step"], &steps[0]["stage"]), (&"large-files".into(), &"second".into()));
    world.sk("check --only large-files").exits(1).says("spaces.txt");
    world.sk("run large-files --dry-run").says("spaces.txt");
}

#[test]
fn unknown_names_two_replacements_and_circles_are_refused() {
    let stage =
        |name: &str, replaces: &str| format!("[stages.{name}]\nuse = 'syntax'\nreplaces = '{replaces}'\n");
    let route =
        |name: &str, replaces: &str| format!("[routes.{name}]\nsteps = []\nreplaces = '{replaces}'\n");
    let prompt = |name: &str| format!("[stages.{name}]\nuse = 'agent'\nconfig.prompt = 'Say SHIP or not'\n");
    for (config, why) in [
        (stage("a", "reveiw"), "there is no stage `reveiw` to replace"),
        (route("a", "wrok"), "there is no route `wrok` to replace"),
        (stage("a", "review") + &stage("b", "review"), "`a` and `b` both replace the stage `review`"),
        (route("a", "work") + &route("b", "work"), "`a` and `b` both replace the route `work`"),
        (stage("a", "a"), "in a circle: `a` is replaced by `a`"),
        (route("a", "b") + &route("b", "a"), "in a circle: `b` is replaced by `a` is replaced by `b`"),
        ("[routes.a]\nreplaces = 'work'\nsteps = [{ route = 'work' }]".into(), "route `work` runs itself"),
        (route("a", "check") + "[routes.check]\nextend = ['syntax']", "sets steps that would never run"),
        (stage("a", "task"), "a stage can replace only a stage"),
        (stage("a", "review") + "[stages.review]\nconfig.instructions = 'Be strict'", "would never be used"),
        (
            prompt("a") + "replaces = 'review'",
            "passes whatever its agent answers, so it can't stand for `review`",
        ),
        (prompt("qa"), "can't stand for `qa`"),
        ("[stages.agent]\nreplaces = 'plan-review'".into(), "can't stand for `plan-review`"),
    ] {
        World::new().untrusted_config(&config).sk("trust --yes").exits(2).says(why).says("stagekeep.toml:");
    }
}
