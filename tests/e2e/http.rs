//! The `http` interface, and its secrets.

use crate::support::*;

const TOKEN: &str = "t0ps3cret-value";

fn with_secret(web: &Web, more: &str) -> World {
    let mut world = World::new();
    world.env.insert("TRACKER_TOKEN".into(), TOKEN.into());
    world.config(&format!(
        "[secrets.tracker]\norigin = '{}'\nenv = 'TRACKER_TOKEN'\nprefix = 'Bearer '\n{more}",
        web.url
    ));
    world
}

#[test]
fn only_a_listed_origin_is_reached_and_no_redirect_is_followed() {
    let other = Web::replying(vec![Reply::text(200, "other")]);
    let web = Web::replying(vec![Reply::text(302, "moved").header("location", &other.url)]);
    let (world, flags) = (World::new(), format!("--http {}", web.url));
    world
        .run(&probe(), &flags, &[&format!("http|POST|{}/a?b|x-note:hi", web.url)])
        .passes()
        .says("302")
        .says("moved");
    let heard = &web.take()[0];
    assert_eq!(
        (&*heard.method, &*heard.path, &*heard.body, &*heard.headers["x-note"]),
        ("POST", "/a?b", "data", "hi")
    );

    world
        .run(&probe(), &flags, &[&format!("http|GET|{}", other.url)])
        .exits(1)
        .says(&format!("--http {}", other.url));
    world.run(&probe(), "", &[&format!("http|GET|{}", web.url)]).exits(1).says("may not send requests");
    for (call, why) in [
        (format!("GET|{}@127.0.0.1:{}", web.url, other.port), "user or a password"),
        (format!("GET|{}|Host:elsewhere", web.url), "only the host sets"),
        (format!("CONNECT|{}", web.url), "the method is one of"),
        (format!("GET|{}|x:a\r\nhost", web.url), "bad request"),
    ] {
        world.run(&probe(), &flags, &[&format!("http|{call}")]).says(why);
    }
    assert_eq!((web.take().len(), other.take().len()), (0, 0));
}

#[test]
fn a_secret_goes_only_to_its_origin_and_reaches_neither_the_stage_nor_the_journal() {
    let echo = |heard: &Heard| {
        let sent = heard.headers.get("authorization").cloned().unwrap_or_default();
        Reply::text(200, format!("you sent {sent}")).header("x-echo", &sent)
    };
    let (web, other) = (Web::start(echo), Web::start(echo));
    let world = with_secret(&web, "");
    let flags = format!("--http {} --http {} --secrets tracker", web.url, other.url);
    let call = |web: &Web| format!("http|GET|{}|authorization:mine|tracker", web.url);
    world.run(&probe(), &flags, &[&call(&web)]).passes().says("you sent Bearer [tracker]").never_says(TOKEN);
    assert_eq!(web.take()[0].headers["authorization"], format!("Bearer {TOKEN}"));
    for (path, (_, bytes)) in world.snapshot() {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains(TOKEN) && !text.contains(&hex::encode(TOKEN)), "{path:?}");
    }

    world.run(&probe(), &flags, &[&call(&other)]).exits(1).says("may not send the secret `tracker`");
    world.run(&probe(), &format!("--http {}", web.url), &[&call(&web)]).exits(1).says("--secrets tracker");
    assert_eq!((web.take().len(), other.take().len()), (0, 0));
}

#[test]
fn a_request_is_not_sent_again_when_its_run_resumes() {
    let web = Web::replying(vec![Reply::text(201, "first"), Reply::text(201, "second")]);
    let stage = format!(
        "[stages.post]\nsource = PROBE\nhttp = ['{0}']\nsecrets = ['tracker']\nargs = ['http|POST|{0}|tracker', 'question|Go on?']",
        web.url
    );
    let world = with_secret(&web, &format!("{stage}\n[routes.post]\nsteps = ['post']"));
    let run = world.sk("flow --route post").exits(3).run_id();
    world.sk(&format!("resume {run} --answer yes")).passes();
    assert_eq!(web.take().len(), 1);
}

#[test]
fn a_huge_reply_a_wildcard_and_a_forge_token_are_refused() {
    let web = Web::replying(vec![Reply::text(200, "x".repeat(9 << 20))]);
    let world = World::new();
    world.run(&probe(), &format!("--http {}", web.url), &[&format!("http|GET|{}", web.url)]).says("limit");
    for (config, why) in [
        ("[stages.a]\nsource = PROBE\nhttp = ['https://*.example.com']", "does not name one host"),
        ("[stages.a]\nsource = PROBE\nhttp = ['https://example.com/only/here']", "no path"),
        ("[stages.a]\nsource = PROBE\nsecrets = ['lost']", "no [secrets.lost]"),
        ("[secrets.a]\norigin = 'https://example.com'\nenv = 'GH_TOKEN'", "the forge's token"),
        ("commands.test = { run = 'env', env = ['GITEA_TOKEN'] }", "the forge's token"),
        ("[agent]\nbackend = 'claude'\nenv = ['GITHUB_TOKEN']", "the forge's token"),
    ] {
        world.untrusted_config(config).sk("trust --yes").exits(2).says(why);
    }
}
