//! GitHub, through its GraphQL API.

use serde_json::{Value, json};

use super::github_pull::{self, CHECKS, THREADS, TrustedBots};
use super::remote::Remote;
use super::retry::with_retries;
use super::{Forge, MAX_PAGES, Permit, PullRequest, Thread, Ticket, gh, list, text};
use crate::base::{Error, Result};
use crate::config::{ForgeSettings, MergeStyle};
use crate::process::Child;
use crate::repo::{ObjectId, Repo};

const MAX_TITLE_CHARS: usize = 256;
const TICKET: &str = "number url title body state labels(first: 100) { nodes { name } }";

pub struct GitHub {
    remote: Remote,
    settings: ForgeSettings,
}

impl GitHub {
    pub fn new(repo: &Repo, settings: &ForgeSettings) -> Result<Self> {
        Child::find("gh").ok_or_else(|| {
            Error::input("`gh` is not on PATH, and the `github` forge needs it")
                .hint("install it, and run `gh auth login`")
        })?;
        let mut remote = Remote::of(repo, settings)?;
        // The empty value drops the user's other credential helpers, which would otherwise be given the token to
        // store.
        let key = format!("credential.{}.helper", remote.site);
        remote.sign_in = ["", "!gh auth git-credential"].map(|helper| (key.clone(), helper.into())).into();
        Ok(Self { remote, settings: settings.clone() })
    }

    fn api(&self, path: &str, body: Value) -> Result<Value> {
        gh::post(&self.remote.site, path, &body).0
    }

    /// Runs a query, and gives its `repository` field. The repository's owner and name are added to `variables`.
    fn query(&self, query: &str, mut variables: Value) -> Result<Value> {
        variables["owner"] = json!(self.remote.owner);
        variables["name"] = json!(self.remote.name);
        let body = json!({"query": query, "variables": variables});
        let found =
            with_retries(|| gh::post(&self.remote.site, "graphql", &body))?["data"]["repository"].take();
        Some(found).filter(Value::is_object).ok_or_else(|| Error::failed("GitHub shows no such repository"))
    }

    /// Asks for `fields` of the repository. `parameters` declares the variables that `fields` uses.
    fn query_repository(&self, parameters: &str, fields: &str, variables: Value) -> Result<Value> {
        let head = format!("query($owner: String!, $name: String! {parameters})");
        self.query(&format!("{head} {{ repository(owner: $owner, name: $name) {{ {fields} }} }}"), variables)
    }

    fn mutate(&self, mutation: &str, input: Value) -> Result<()> {
        let kind = format!("{}{}Input", mutation[..1].to_uppercase(), &mutation[1..]);
        let query =
            format!("mutation($input: {kind}!) {{ {mutation}(input: $input) {{ clientMutationId }} }}");
        self.api("graphql", json!({"query": query, "variables": {"input": input}})).map(drop)
    }

    fn query_pull(&self, pull: &PullRequest, fields: &str) -> Result<Value> {
        let fields = format!("pullRequest(number: $number) {{ id {fields} }}");
        self.query_repository("$number: Int!", &fields, json!({"number": pull.number}))
    }

    /// A merge style that the repository allows. GitHub has no default for a repository, only the style that each
    /// user chose last. Squashing comes first, because it meets rules that want a linear history or signed commits.
    fn allowed_merge_style(&self) -> Result<MergeStyle> {
        let allowed = self.query_repository("", "squashMergeAllowed mergeCommitAllowed", json!({}))?;
        Ok(if allowed["squashMergeAllowed"] == true {
            MergeStyle::Squash
        } else if allowed["mergeCommitAllowed"] == true {
            MergeStyle::Merge
        } else {
            MergeStyle::Rebase
        })
    }

    fn id_of(&self, pull: &PullRequest) -> Result<Value> {
        Ok(self.query_pull(pull, "")?["pullRequest"]["id"].take())
    }

    fn numbered(&self, number: u64) -> Result<PullRequest> {
        let mut variables = json!({"number": number});
        let mut pages = Vec::new();
        while pages.len() < MAX_PAGES {
            let mut repository = self.query(include_str!("github_pull.graphql"), variables.clone())?;
            let page = repository["pullRequest"].take();
            let mut has_more = false;
            for (cursor, at) in [("checks", CHECKS), ("threads", THREADS)] {
                if let Some(info) = page
                    .pointer(at)
                    .map(|list| &list["pageInfo"])
                    .filter(|info| info["endCursor"].is_string())
                {
                    variables[cursor] = info["endCursor"].clone();
                    has_more |= info["hasNextPage"] == true;
                }
            }
            pages.push(page);
            if !has_more {
                let bots = match &self.settings.trusted_bots {
                    None if repository["isPrivate"] == true => TrustedBots::All,
                    names => TrustedBots::Named(names.as_deref().unwrap_or_default()),
                };
                return github_pull::read(&pages, &bots);
            }
        }
        Err(Error::failed(format!("pull request {number} has over {MAX_PAGES} pages of checks or threads")))
    }
}

impl Forge for GitHub {
    fn remote(&self) -> Option<&Remote> {
        Some(&self.remote)
    }

    fn default_branch(&self) -> Result<String> {
        if let Some(base) = &self.settings.base {
            return Ok(base.clone());
        }
        let name =
            self.query_repository("", "defaultBranchRef { name }", json!({}))?["defaultBranchRef"]["name"]
                .take();
        name.as_str()
            .map(String::from)
            .ok_or_else(|| Error::needs_person("the repository on GitHub is empty; push a first commit"))
    }

    fn find(&self, branch: &str) -> Result<Option<PullRequest>> {
        let fields = "pullRequests(headRefName: $branch, first: 100, orderBy: {field: CREATED_AT, direction: DESC}) \
            { nodes { number state isCrossRepository } }";
        let found = self.query_repository("$branch: String!", fields, json!({"branch": branch}))?;
        // A stranger's fork may have a branch of the same name.
        let ours = || list(&found["pullRequests"]["nodes"]).filter(|pull| pull["isCrossRepository"] == false);
        let chosen = ours().find(|pull| pull["state"] == "OPEN").or(ours().next());
        chosen.and_then(|pull| pull["number"].as_u64()).map(|number| self.numbered(number)).transpose()
    }

    fn pull(&self, text: &str) -> Result<PullRequest> {
        self.numbered(self.remote.number_in(text)?)
    }

    fn open(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<()> {
        let id = self.query_repository("", "id", json!({}))?["id"].take();
        let mut title = title.to_owned();
        if title.chars().count() > MAX_TITLE_CHARS {
            title = title.chars().take(MAX_TITLE_CHARS - 1).chain(['…']).collect();
        }
        self.mutate("createPullRequest", json!({"repositoryId": id, "headRefName": branch, "baseRefName": base, "title": title, "body": body}))
    }

    fn set_body(&self, pull: &PullRequest, body: &str) -> Result<()> {
        self.mutate("updatePullRequest", json!({"pullRequestId": self.id_of(pull)?, "body": body}))
    }

    fn comment(&self, pull: &PullRequest, body: &str) -> Result<()> {
        let found = &self.query_pull(pull, "comments(last: 100) { nodes { body } }")?["pullRequest"];
        if list(&found["comments"]["nodes"]).any(|comment| text(&comment["body"]).trim() == body.trim()) {
            return Ok(());
        }
        self.mutate("addComment", json!({"subjectId": found["id"], "body": body}))
    }

    fn resolve_thread(&self, _: &PullRequest, thread: &Thread, reply: &str) -> Result<()> {
        self.mutate(
            "addPullRequestReviewThreadReply",
            json!({"pullRequestReviewThreadId": thread.id, "body": reply}),
        )?;
        self.mutate("resolveReviewThread", json!({"threadId": thread.id}))
    }

    fn merge(&self, permit: &Permit) -> Result<()> {
        let found = self.query_pull(permit.pull(), "isMergeQueueEnabled")?;
        let mut input =
            json!({"pullRequestId": found["pullRequest"]["id"], "expectedHeadOid": permit.pull().head});
        if found["pullRequest"]["isMergeQueueEnabled"] == true {
            return self.mutate("enqueuePullRequest", input);
        }
        input["mergeMethod"] = match self.settings.merge.map_or_else(|| self.allowed_merge_style(), Ok)? {
            MergeStyle::Merge => "MERGE".into(),
            MergeStyle::Squash => "SQUASH".into(),
            MergeStyle::Rebase => "REBASE".into(),
        };
        self.mutate("mergePullRequest", input)
    }

    fn close(&self, pull: &PullRequest) -> Result<()> {
        self.mutate("closePullRequest", json!({"pullRequestId": self.id_of(pull)?}))
    }

    fn ticket(&self, id: &str) -> Result<Ticket> {
        let number = self.remote.number_in(id)?;
        let fields = format!("issue(number: $number) {{ {TICKET} }}");
        Ok(ticket(&self.query_repository("$number: Int!", &fields, json!({"number": number}))?["issue"]))
    }

    fn tickets(&self, most: usize) -> Result<Vec<Ticket>> {
        let fields = format!(
            "issues(states: OPEN, first: $most, orderBy: {{field: CREATED_AT, direction: DESC}}) {{ nodes {{ {TICKET} }} }}"
        );
        Ok(list(&self.query_repository("$most: Int!", &fields, json!({"most": most}))?["issues"]["nodes"])
            .map(ticket)
            .collect())
    }

    fn release(&self, tag: &str, target: &ObjectId, notes: &str) -> Result<String> {
        self.remote.push_tag(tag, target, notes)?;
        let known =
            self.query_repository("$tag: String!", "release(tagName: $tag) { url }", json!({"tag": tag}))?;
        if let Some(url) = known["release"]["url"].as_str() {
            return Ok(url.into());
        }
        let path = format!("repos/{}/{}/releases", self.remote.owner, self.remote.name);
        Ok(text(&self.api(&path, json!({"tag_name": tag, "name": tag, "body": notes}))?["html_url"]))
    }
}

fn ticket(issue: &Value) -> Ticket {
    let [url, title, body] = ["url", "title", "body"].map(|key| text(&issue[key]));
    let labels = list(&issue["labels"]["nodes"]).map(|label| text(&label["name"])).collect();
    Ticket {
        number: issue["number"].as_u64().unwrap_or(0),
        url,
        title,
        body,
        is_open: issue["state"] == "OPEN",
        labels,
    }
}
