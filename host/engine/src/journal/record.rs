//! What a journal holds. Each line is a checksum, a space and one of these as JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RunId;
use crate::base::Digest;
use crate::config::Saved;
use crate::policy::{Name, Schema};

pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Line {
    /// Milliseconds since 1970.
    pub time: i64,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Record {
    Started(Box<Header>),
    /// An effect is about to be tried. With no `Done` after it, it was cut off.
    Intent {
        key: Key,
        kind: String,
        about: String,
    },
    Done {
        key: Key,
        kind: String,
        request: Digest,
        result: Value,
    },
    Parked {
        key: Key,
        wait: Wait,
    },
    Answered {
        key: Key,
        answer: Result<Value, String>,
    },
    Ended {
        status: String,
        reason: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub id: RunId,
    /// What the person asked for, in a few words.
    pub title: String,
    pub spec: Option<String>,
    pub checkout: PathBuf,
    /// For the stages' random numbers.
    pub seed: Digest,
    pub config: Saved,
    /// The conductor's own account of what to run.
    pub launch: Value,
}

/// The number of a step in the run, and of an effect in that step. Effect 0 is the step's own result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub u32, pub u32);

/// What a parked run waits for.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    Agent { request: AgentRequest, folder: PathBuf },
    Person(Question),
}

/// This is also what the `command` back end reads on stdin.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AgentRequest {
    pub run: RunId,
    pub step: Name,
    pub stage: Name,
    pub prompt: String,
    pub context: Value,
    pub result_type: ResultType,
    pub schema: Option<Schema>,
    pub edits: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ResultType {
    Text,
    Json,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Question {
    /// The stage that asks. `None` is the host itself.
    pub stage: Option<Name>,
    pub text: String,
    pub options: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateAsked>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GateAsked {
    pub title: String,
    pub token: String,
    pub needs_signature: bool,
}

impl Question {
    /// One of the host's own.
    pub fn yes_or_no(text: String) -> Self {
        Self { stage: None, text, options: vec!["yes".into(), "no".into()], gate: None }
    }

    /// The answer as the stage gets it. An option may be given in any letter case.
    pub fn accept(&self, answer: &str) -> Result<String, String> {
        let answer = answer.trim();
        match self.options.iter().find(|option| option.eq_ignore_ascii_case(answer)) {
            Some(option) => Ok(option.clone()),
            None if !self.options.is_empty() => {
                Err(format!("the answer has to be one of: {}", self.options.join(", ")))
            }
            None if answer.is_empty() => Err("the answer is empty".into()),
            None => Ok(answer.into()),
        }
    }
}

/// A stage's question always stands under its name, so it can't pass for one of the host's.
impl std::fmt::Display for Question {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stage.iter().try_for_each(|stage| write!(f, "stage `{stage}` asks: "))?;
        self.gate.iter().try_for_each(|gate| write!(f, "{} — ", gate.title))?;
        f.write_str(&self.text)?;
        if self.options.is_empty() { Ok(()) } else { write!(f, " [{}]", self.options.join(" / ")) }
    }
}
