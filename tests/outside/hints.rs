//! What real programs print when they lack access leads to the setting that gives it.

use crate::support::*;

#[track_caller]
fn fails(world: &World, run: &str, settings: &str) -> Ran {
    world.config(&format!("[commands.test]\nrun = '''{run} '''\n{settings}")).sk("check --only test").exits(1)
}

#[test]
fn a_refused_port_is_found_in_the_output_or_in_a_variable() {
    let (mut world, server) = (World::new(), Server::start());
    world.env.insert("SHOP_PORT".into(), server.port.to_string());
    let node = "node -e 'net.connect(process.env.SHOP_PORT, `127.0.0.1`)'";
    let python =
        r#"python3 -c 'import os, socket; socket.create_connection(("localhost", os.getenv("SHOP_PORT")))'"#;
    for client in [node, python] {
        fails(&world, client, "env = ['SHOP_PORT']").says(&format!("`host_ports = [{}]`", server.port));
    }
}

#[test]
fn ignored_files_are_found_in_any_folder_but_build_output_is_not_offered() {
    let world = World::new();
    world.write(".gitignore", ".env\nlocal.json\ndist/\n").write("api/package.json", "{}");
    world.write("api/.env", "").write("config/local.json", "").write("dist/app.js", "");
    fails(&world, "node -e 'fs.readFileSync(path.resolve(`config/local.json`))'", "")
        .says(r#"`files = ["config/local.json"]`"#);
    fails(&world, "cat dist/app.js", "").says(r#"`files = ["api/.env"]`"#);
}

#[test]
fn variables_share_one_hint_that_keeps_those_already_set() {
    let mut world = World::new();
    world.env.extend(["A_KEY", "B_KEY", "C_KEY", "SSL_CERT_DIR"].map(|name| (name.into(), "decoy".into())));
    fails(&world, "echo A_KEY B_KEY C_KEY SSL_CERT_DIR; false", "env = ['C_KEY=1']")
        .says(r#"`env = ["C_KEY=1", "A_KEY", "B_KEY"]`"#);
}

#[test]
fn a_proxy_is_offered_to_a_command_that_has_the_network() {
    let mut world = World::new();
    world.env.insert("HTTPS_PROXY".into(), "decoy".into());
    fails(&world, "echo Could not resolve host; false", "network = true").says(r#"`env = ["HTTPS_PROXY"]`"#);
}

#[test]
fn a_write_to_a_toolchain_is_explained() {
    let world = World::new();
    world.write("../home/.nvm/versions/decoy", "");
    fails(&world, "mkdir ~/.nvm/versions/new", "").says("install that yourself");
}

#[test]
fn a_missing_module_is_not_taken_for_a_missing_host() {
    fails(&World::new(), "python3 -c 'import absent'", "")
        .says("ModuleNotFoundError")
        .never_says("if it needs");
}

#[test]
#[cfg(target_os = "linux")]
fn a_sandbox_inside_the_confinement_is_explained() {
    for nested in ["bwrap --ro-bind / / true", "unshare --user true"] {
        fails(&World::new(), nested, "").says("hint: a confined command can't start a sandbox of its own");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_rename_across_mounts_is_explained() {
    for rename in [
        "python3 -c 'import os; os.rename(\"src\", \"/tmp/src\")'",
        "node -e 'fs.renameSync(`src`, `/tmp/src`)'",
    ] {
        fails(&World::new(), rename, "").says("`mv` and `shutil.move` work");
    }
}
