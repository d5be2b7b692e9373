//! The records that a journal holds. Their field names are part of the stored format.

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
    /// An effect is about to be tried. If no `Done` with its key follows, the effect was cut off.
    Intent {
        key: Key,
        kind: String,
        about: String,
    },
    /// An effect or a step has finished. A replay has to make a request with the same digest.
    Done {
        key: Key,
        kind: String,
        request: Digest,
        result: Value,
    },
    /// The run has stopped to wait for an agent or a person.
    Parked {
        key: Key,
        wait: Wait,
    },
    /// The answer to the `Parked` record with this key.
    Answered {
        key: Key,
        answer: Result<Value, String>,
    },
    Ended {
        status: String,
        reason: String,
    },
}

/// The first record: all that is needed to start the run again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub id: RunId,
    /// What the person asked for, in a few words.
    pub title: String,
    pub spec: Option<String>,
    pub checkout: PathBuf,
    /// Decides the stages' random numbers, so that a replay gets the same numbers.
    pub seed: Digest,
    pub config: Saved,
    /// What was asked for. The journal only stores this value, and whoever starts or resumes the run reads it.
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

/// One step that is put to an agent. The `command` back end reads this as JSON on stdin.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ResultType {
    Text,
    Json,
}

/// A question to the person.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Question {
    /// The stage that asks. `None` is the host itself.
    pub stage: Option<Name>,
    pub text: String,
    pub options: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateAsked>,
}

/// The gate whose approval a question asks for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GateAsked {
    pub title: String,
    pub token: String,
    pub needs_signature: bool,
}

impl Question {
    /// A question from the host itself, to be answered with yes or no.
    pub(crate) fn yes_or_no(text: String) -> Self {
        Self { stage: None, text, options: vec!["yes".into(), "no".into()], gate: None }
    }

    /// Checks an answer, and gives it as the stage is to get it. An option may be typed in any letter case.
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

/// Puts the stage's name before a stage's question, so that the question can't pass for one of the host's.
impl std::fmt::Display for Question {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(stage) = &self.stage {
            write!(f, "stage `{stage}` asks: ")?;
        }
        if let Some(gate) = &self.gate {
            write!(f, "{} — ", gate.title)?;
        }
        f.write_str(&self.text)?;
        if self.options.is_empty() { Ok(()) } else { write!(f, " [{}]", self.options.join(" / ")) }
    }
}
