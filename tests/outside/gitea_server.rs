//! A real Gitea on loopback, with one repository whose `origin` it is.

use std::process::Stdio;

use serde_json::{Value, json};
use stagekeep_engine::net::Request;

use crate::support::*;
use crate::tools::{Daemon, tool};

pub struct Gitea {
    pub server: Daemon,
    pub url: String,
    /// The owner's, a collaborator's and a stranger's.
    tokens: [String; 3],
    _folder: tempfile::TempDir,
}

#[derive(Clone, Copy)]
pub enum As {
    Owner,
    Reviewer,
    Stranger,
}

impl Gitea {
    pub fn hosting(world: &mut World) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        let (path, url) = (folder.path().to_str().unwrap(), format!("http://127.0.0.1:{port}"));
        let settings = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 20000\n[security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Error\n"
        );
        std::fs::write(folder.path().join("app.ini"), settings).unwrap();
        // It refuses to run as root, and `nobody` may not reach our own folders.
        std::fs::copy(tool("forges/bin/gitea"), folder.path().join("gitea")).unwrap();
        assert!(world.command("chown").args(["-R", "nobody:", path]).status().unwrap().success());
        let gitea = |line: &str| {
            let mut command = world.command("setpriv");
            command
                .env_clear()
                .envs([("HOME", path), ("USER", "nobody"), ("PATH", "/usr/bin:/bin")])
                .current_dir(path);
            command.args([
                "--reuid=nobody",
                "--regid=nogroup",
                "--clear-groups",
                &format!("{path}/gitea"),
                "--work-path",
                path,
            ]);
            command.args(["--config", &format!("{path}/app.ini")]).args(line.split(' '));
            command
        };
        let output = |line: &str| {
            let output = gitea(line).output().unwrap();
            assert!(output.status.success(), "{line}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        output("migrate");
        let tokens = ["acme", "reviewer", "stranger"].map(|name| {
            let made = output(&format!("admin user create --username {name} --email {name}@example.com --random-password --must-change-password=false --access-token"));
            regex::Regex::new("[0-9a-f]{40}").unwrap().find(&made).unwrap().as_str().to_owned()
        });
        let server = Daemon(gitea("web").stdout(Stdio::null()).spawn().unwrap());
        wait_until("Gitea listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

        let gitea = Self { server, url, tokens, _folder: folder };
        gitea.send(As::Owner, "POST", "/user/repos", json!({"name": "shop", "default_branch": "main"}));
        gitea.call(As::Owner, "PUT", "/collaborators/reviewer", json!({"permission": "write"}));
        world.git(&["remote", "add", "origin", &format!("{}/acme/shop.git", gitea.url)]);
        gitea.push(world, "main");
        world.git(&["branch", "--set-upstream-to=origin/main"]);
        wait_until("Gitea has the branch", || {
            gitea.call(As::Owner, "GET", "", Value::Null)["empty"] == false
        });
        world.env.insert("GITEA_TOKEN".into(), gitea.tokens[0].clone());
        gitea
    }

    /// The clone itself has no credentials.
    pub fn push(&self, world: &World, refspec: &str) {
        world.git(&[
            "-c",
            &format!("http.extraHeader=Authorization: token {}", self.tokens[0]),
            "push",
            "--quiet",
            "origin",
            refspec,
        ]);
    }

    #[track_caller]
    pub fn call(&self, who: As, method: &str, path: &str, body: Value) -> Value {
        self.send(who, method, &format!("/repos/acme/shop{path}"), body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(As::Owner, "GET", path, Value::Null)
    }

    #[track_caller]
    fn send(&self, who: As, method: &str, path: &str, body: Value) -> Value {
        let request = Request::new(method, format!("{}/api/v1{path}", self.url))
            .header("authorization", format!("token {}", self.tokens[who as usize]));
        let response = if body.is_null() { request } else { request.json(&body) }.send().unwrap();
        assert!(response.is_success(), "{method} {path}: {}", response.complaint());
        serde_json::from_slice(&response.body).unwrap_or_default()
    }

    /// Stands in for CI, on the head of the first pull request.
    pub fn report(&self, context: &str, state: &str, description: &str) {
        let head = self.get("/pulls/1")["head"]["sha"].as_str().unwrap().to_owned();
        self.call(
            As::Owner,
            "POST",
            &format!("/statuses/{head}"),
            json!({"context": context, "state": state, "description": description}),
        );
    }

    pub fn review(&self, who: As, event: &str, comments: Value) {
        self.call(
            who,
            "POST",
            "/pulls/1/reviews",
            json!({"event": event, "body": "Looked", "comments": comments}),
        );
    }
}
