//! Putting a step to whichever agent the project chose. The call may park the run for days; to the
//! stage it is an ordinary one.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;
use crate::bindings::stagekeep::stage::agent as host;
pub use host::may_edit;

#[derive(Debug, Clone)]
#[must_use = "a prompt does nothing until `ask` or `edit` is called"]
pub struct Prompt(host::Request);

impl Prompt {
    /// One whose answer is text.
    pub fn new(text: impl Into<String>) -> Self {
        let result_type = host::ResultType::Text;
        Self(host::Request {
            name: None,
            prompt: text.into(),
            context: "{}".into(),
            result_type,
            schema: None,
        })
    }

    /// What the step is called in the run.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.0.name = Some(name.into());
        self
    }

    /// An object of values that go with the prompt.
    pub fn context(mut self, context: &Value) -> Self {
        self.0.context = context.to_string();
        self
    }

    /// The answer has to be JSON.
    pub fn json(mut self) -> Self {
        self.0.result_type = host::ResultType::Json;
        self
    }

    /// The answer has to pass this JSON Schema.
    pub fn schema(mut self, schema: &Value) -> Self {
        self.0.schema = Some(schema.to_string());
        self
    }

    /// Asks an agent that sees only what this stage may read.
    pub fn ask<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_str(&host::ask(&self.0).map_err(crate::plain)?)?)
    }

    /// Has an agent work on the tree. Its edits are in the view when this returns.
    pub fn edit<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_str(&host::edit(&self.0).map_err(crate::plain)?)?)
    }
}
