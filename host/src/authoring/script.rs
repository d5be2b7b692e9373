//! Answers a stage's calls from its test case. The answers of each kind are given out in the order in which `case.toml`
//! has them.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::Value;

use super::case::Settings;
use crate::base::text::clip;
use crate::base::{Error, IoContext, Result, lock};
use crate::conductor::Reply;
use crate::effects::{MockEffects, Ran};
use crate::journal::{AgentRequest, Wait};
use crate::net::{Request, Response};
use crate::policy::Name;
use crate::repo::{Folder, RepoPath};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentTurn {
    prompt_has: Option<String>,
    answer: Option<Value>,
    error: Option<String>,
    /// The files that the agent writes, each with its text.
    #[serde(default)]
    edits: BTreeMap<String, String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandTurn {
    pub name: String,
    #[serde(default)]
    exit_code: i32,
    #[serde(default)]
    output: String,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpTurn {
    pub url: String,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Option<Value>,
}

pub struct Script(Mutex<ScriptState>);

/// The answers that have not been used yet, and the calls so far.
struct ScriptState {
    agent: VecDeque<AgentTurn>,
    command: VecDeque<CommandTurn>,
    http: VecDeque<HttpTurn>,
    person: VecDeque<String>,
    calls: Vec<String>,
    /// The last call that the case had no answer for. It is kept here, since the stage may ignore the error that it
    /// got.
    unscripted_call: Option<Error>,
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

impl Script {
    pub fn new(settings: &Settings) -> Self {
        Self(Mutex::new(ScriptState {
            agent: settings.agent.clone().into(),
            command: settings.command.clone().into(),
            http: settings.http.clone().into(),
            person: settings.person.clone().into(),
            calls: Vec::new(),
            unscripted_call: None,
        }))
    }

    pub fn reply_to(&self, wait: &Wait) -> Result<Reply> {
        let mut state = lock(&self.0);
        match wait {
            Wait::Agent { request, folder } => state.answer_as_agent(request, folder),
            Wait::Person(question) => {
                state.calls.push(format!("asked the person: {}", question.text));
                state.person.pop_front().map(Reply::Person).ok_or_else(|| {
                    state.note_unscripted(
                        format!("asked the person \"{}\"", question.text),
                        "an answer to `person = [...]`",
                    )
                })
            }
        }
    }

    /// Gives the calls that the stage made, and an error if a call had no answer or an answer was not used.
    pub fn finish(&self) -> (Vec<String>, Option<Error>) {
        let state = lock(&self.0);
        let unused = [
            ("[[agent]]", state.agent.len()),
            ("[[command]]", state.command.len()),
            ("[[http]]", state.http.len()),
            ("`person`", state.person.len()),
        ];
        let unused = unused.into_iter().find(|(_, count)| *count > 0).map(|(kind, count)| {
            Error::failed(format!("the stage ended with {count} of the case's {kind} answers unused"))
        });
        (state.calls.clone(), state.unscripted_call.clone().or(unused))
    }
}

impl ScriptState {
    /// Records that the stage made a call that the case has no answer for, and gives the error.
    fn note_unscripted(&mut self, what: String, missing: &str) -> Error {
        self.unscripted_call
            .insert(
                Error::failed(format!("the stage {what}, which the case has no answer for at that point"))
                    .hint(format!("add {missing} in case.toml")),
            )
            .clone()
    }

    fn answer_as_agent(&mut self, request: &AgentRequest, folder: &Path) -> Result<Reply> {
        self.calls.push(format!(
            "{} an agent: step {}",
            if request.edits { "had edits made by" } else { "asked" },
            request.step
        ));
        let turn = self
            .agent
            .pop_front_if(|turn| turn.prompt_has.as_ref().is_none_or(|part| request.prompt.contains(part)));
        let turn = turn.ok_or_else(|| {
            self.note_unscripted(
                "put a step to an agent".into(),
                "an [[agent]] table, or correct its `prompt_has`,",
            )
            .quote("prompt | ", &clip(&request.prompt, 4000))
        })?;
        for (path, text) in &turn.edits {
            let inside =
                RepoPath::parse(path).map_err(|why| Error::input(format!("`{path}` in `edits`: {why}")))?;
            Folder::open(folder)?.replace(&inside, text.as_bytes(), None).or_cannot("write", path)?;
        }
        let result =
            turn.error.map_or_else(|| Ok(turn.answer.as_ref().map(text_of).unwrap_or_default()), Err);
        Ok(Reply::Agent { step: request.step.to_string(), result_type: None, result })
    }
}

impl MockEffects for Script {
    fn run(&self, name: &Name, args: &[String]) -> Result<Ran> {
        let mut state = lock(&self.0);
        state
            .calls
            .push(format!("ran {name}{}", args.iter().map(|arg| format!(" {arg:?}")).collect::<String>()));
        let turn = state
            .command
            .pop_front_if(|turn| turn.name == name.as_str())
            .ok_or_else(|| state.note_unscripted(format!("ran `{name}`"), "a [[command]] table"))?;
        Ok(Ran {
            command: name.clone(),
            exit_code: Some(turn.exit_code),
            output: turn.output,
            hints: Vec::new(),
            confinement: "scripted".into(),
            is_cut: false,
            folder: Default::default(),
        })
    }

    fn send(&self, request: &Request) -> Result<Response> {
        let mut state = lock(&self.0);
        state.calls.push(format!(
            "sent {} {} {}",
            request.method,
            request.url,
            String::from_utf8_lossy(&request.body)
        ));
        let turn = state.http.pop_front_if(|turn| turn.url == request.url).ok_or_else(|| {
            state.note_unscripted(format!("sent a request to {}", request.url), "an [[http]] table")
        })?;
        let headers = turn.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        Ok(Response {
            status: turn.status.unwrap_or(200),
            headers,
            body: turn.body.as_ref().map(text_of).unwrap_or_default().into(),
        })
    }
}
