//! Gitea, through its REST API.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::remote::Remote;
use super::retry::{Retry, with_retries};
use super::{Forge, MAX_PAGES, Permit, PullRequest, Thread, Ticket, list, text};
use crate::base::{Error, ErrorKind, Result, interrupt};
use crate::config::ForgeSettings;
use crate::net::{Request, Response};
use crate::repo::{ObjectId, Repo};

const TOKEN: &str = "GITEA_TOKEN";

pub struct Gitea {
    pub(super) remote: Remote,
    settings: ForgeSettings,
    authorization: String,
}

/// Escapes `name` for use in a URL's path. Slashes stay as they are.
pub(super) fn escaped(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string().replace("%2F", "/")
}

impl Gitea {
    pub fn new(repo: &Repo, settings: &ForgeSettings) -> Result<Self> {
        let mut remote = Remote::of(repo, settings)?;
        let token = std::env::var(TOKEN).ok().filter(|token| !token.trim().is_empty()).ok_or_else(|| {
            Error::input(format!("`{TOKEN}` is not set, and the `gitea` forge needs it")).hint(format!(
                "make one at {}/user/settings/applications that can write repositories and issues",
                remote.site
            ))
        })?;
        let authorization = format!("token {}", token.trim());
        remote
            .sign_in
            .push((format!("http.{}/.extraHeader", remote.site), format!("Authorization: {authorization}")));
        Ok(Self { remote, settings: settings.clone(), authorization })
    }

    fn send(&self, method: &str, path: &str, body: &Value) -> Result<Response> {
        let Remote { site, owner, name, .. } = &self.remote;
        let request = Request::new(method, format!("{site}/api/v1/repos/{owner}/{name}{path}"))
            .header("authorization", &self.authorization);
        let request = if body.is_null() { request } else { request.json(body) };
        if method != "GET" {
            return request.send();
        }
        with_retries(|| {
            let answer = request.clone().send();
            let retry = match &answer {
                Ok(response) if response.status == 429 => Retry::after_rate_limit(response),
                Ok(response) if response.status >= 500 => Retry::Soon,
                Err(error) if error.kind == ErrorKind::Failed => Retry::Soon,
                _ => Retry::Never,
            };
            (answer, retry)
        })
    }

    fn accept(&self, response: &Response) -> Result<Value> {
        let site = &self.remote.site;
        match response.status {
            _ if !response.is_success() => {
                Err(Error::failed(format!("{site} said {}", response.complaint())).hints(
                    matches!(response.status, 401 | 403).then(|| format!("check `{TOKEN}`, and its scopes")),
                ))
            }
            _ if response.body.is_empty() => Ok(Value::Null),
            _ => serde_json::from_slice(&response.body)
                .map_err(|_| Error::failed(format!("{site} does not answer as Gitea does"))),
        }
    }

    fn call(&self, method: &str, path: &str, body: Value) -> Result<Value> {
        self.accept(&self.send(method, path, &body)?)
    }

    pub(super) fn get(&self, path: &str) -> Result<Value> {
        self.call("GET", path, Value::Null)
    }

    fn get_if_there(&self, path: &str) -> Result<Option<Value>> {
        let response = self.send("GET", path, &Value::Null)?;
        if response.status == 404 { Ok(None) } else { self.accept(&response).map(Some) }
    }

    /// Reads page after page, and joins the lists at the JSON pointer `at`. Stops at an empty page, since a server
    /// may have smaller pages than we ask for, or after a page with an item that `is_enough`. `path` ends in `?` or
    /// `&`.
    pub(super) fn pages(
        &self,
        path: &str,
        at: &str,
        is_enough: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        for page in 1..=MAX_PAGES {
            let reply = self.get(&format!("{path}limit=50&page={page}"))?;
            let before = items.len();
            items.extend(reply.pointer(at).into_iter().flat_map(list).cloned());
            if items.len() == before || items[before..].iter().any(&is_enough) {
                return Ok(items);
            }
        }
        Err(Error::failed(format!("`{path}` has over {MAX_PAGES} pages on the forge")))
    }
}

impl Forge for Gitea {
    fn remote(&self) -> Option<&Remote> {
        Some(&self.remote)
    }

    fn default_branch(&self) -> Result<String> {
        self.settings.base.clone().map_or_else(|| Ok(text(&self.get("")?["default_branch"])), Ok)
    }

    fn find(&self, branch: &str) -> Result<Option<PullRequest>> {
        // The next call gives 404 also for a repository that we can't see. This call fails for such a repository
        // first.
        let default = text(&self.get("")?["default_branch"]);
        let base = escaped(self.settings.base.as_ref().unwrap_or(&default)).replace('/', "%2F");
        let Some(oldest) = self.get_if_there(&format!("/pulls/{base}/{}", escaped(branch)))? else {
            return Ok(None);
        };
        if oldest["state"] == "open" {
            return self.read(&oldest).map(Some);
        }
        // Gitea gave the branch's oldest pull request. Its list can't be narrowed to a branch, so read all later
        // ones.
        let later =
            self.pages("/pulls?state=all&", "", |pull| pull["number"].as_u64() <= oldest["number"].as_u64())?;
        let ours = || {
            later.iter().filter(|pull| {
                pull["head"]["label"] == branch && pull["head"]["repo_id"] == pull["base"]["repo_id"]
            })
        };
        self.read(
            ours()
                .find(|pull| pull["state"] == "open")
                .or(ours().max_by_key(|pull| pull["number"].as_u64()))
                .unwrap_or(&oldest),
        )
        .map(Some)
    }

    fn pull(&self, text: &str) -> Result<PullRequest> {
        let number = self.remote.number_in(text)?;
        let found = self.get_if_there(&format!("/pulls/{number}"))?;
        self.read(
            &found.ok_or_else(|| {
                Error::input(format!("{} shows no pull request {number}", self.remote.site))
            })?,
        )
    }

    fn open(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<()> {
        // Gitea learns of a pushed branch a moment after the push has ended.
        self.post_until_ready(
            "/pulls",
            json!({"head": branch, "base": base, "title": title, "body": body}),
            |response| response.status == 404,
        )
    }

    fn set_body(&self, pull: &PullRequest, body: &str) -> Result<()> {
        self.call("PATCH", &format!("/pulls/{}", pull.number), json!({"body": body})).map(drop)
    }

    fn comment(&self, pull: &PullRequest, body: &str) -> Result<()> {
        let path = format!("/issues/{}/comments", pull.number);
        if list(&self.get(&path)?).any(|comment| text(&comment["body"]).trim() == body.trim()) {
            return Ok(());
        }
        self.call("POST", &path, json!({"body": body})).map(drop)
    }

    /// Gitea's API can reply to a thread but not close it, so closing is left to the reviewer.
    fn resolve_thread(&self, pull: &PullRequest, thread: &Thread, reply: &str) -> Result<()> {
        let mut place: Value =
            serde_json::from_str(&thread.id).map_err(|_| Error::input("that is no thread's id"))?;
        place["body"] = reply.into();
        self.call(
            "POST",
            &format!("/pulls/{}/reviews", pull.number),
            json!({"event": "COMMENT", "comments": [place]}),
        )
        .map(drop)
    }

    fn merge(&self, permit: &Permit) -> Result<()> {
        let pull = permit.pull();
        let defaults = self.get("")?;
        let style = self.settings.merge.map_or(defaults["default_merge_style"].clone(), |style| json!(style));
        let body = json!({"Do": style, "head_commit_id": pull.head, "delete_branch_after_merge": defaults["default_delete_branch_after_merge"]});
        self.post_until_ready(&format!("/pulls/{}/merge", pull.number), body, |response| {
            // Gitea works both of these out in the background, after a push.
            ["try again later", "is behind"].iter().any(|words| response.complaint().contains(words))
        })
    }

    fn close(&self, pull: &PullRequest) -> Result<()> {
        self.call("PATCH", &format!("/pulls/{}", pull.number), json!({"state": "closed"})).map(drop)
    }

    fn ticket(&self, id: &str) -> Result<Ticket> {
        let number = self.remote.number_in(id)?;
        Ok(ticket(&self.get(&format!("/issues/{number}"))?))
    }

    fn tickets(&self, most: usize) -> Result<Vec<Ticket>> {
        let seen = std::cell::Cell::new(0);
        let issues =
            self.pages("/issues?state=open&type=issues&", "", |_| seen.replace(seen.get() + 1) + 1 >= most)?;
        Ok(issues.iter().take(most).map(ticket).collect())
    }

    fn release(&self, tag: &str, target: &ObjectId, notes: &str) -> Result<String> {
        self.remote.push_tag(tag, target, notes)?;
        let create = || self.call("POST", "/releases", json!({"tag_name": tag, "name": tag, "body": notes}));
        let release =
            self.get_if_there(&format!("/releases/tags/{}", escaped(tag)))?.map_or_else(create, Ok)?;
        Ok(text(&release["html_url"]))
    }
}

impl Gitea {
    fn post_until_ready(
        &self,
        path: &str,
        body: Value,
        is_too_soon: impl Fn(&Response) -> bool,
    ) -> Result<()> {
        let mut response = self.send("POST", path, &body)?;
        for pause in [250, 500, 1000, 2000, 4000].map(Duration::from_millis) {
            if response.is_success() || !is_too_soon(&response) {
                break;
            }
            interrupt::sleep(pause)?;
            response = self.send("POST", path, &body)?;
        }
        self.accept(&response).map(drop)
    }
}

fn ticket(issue: &Value) -> Ticket {
    let [url, title, body] = ["html_url", "title", "body"].map(|key| text(&issue[key]));
    let labels = list(&issue["labels"]).map(|label| text(&label["name"])).collect();
    Ticket {
        number: issue["number"].as_u64().unwrap_or(0),
        url,
        title,
        body,
        is_open: issue["state"] == "open",
        labels,
    }
}
