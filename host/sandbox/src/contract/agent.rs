//! The contract's `agent` interface.

use serde_json::Value;
use stagekeep_tree::base::json;
use stagekeep_tree::policy::{AgentRight, Capability, Name, Schema};

use super::Answer;
use super::bindings::stagekeep::stage::agent as wit;
use crate::guest::Guest;
use crate::{AgentPrompt, Refused};

const MAX_PROMPT_BYTES: usize = 4 << 20;
const MAX_SCHEMA_BYTES: usize = 64 << 10;

impl wit::Host for Guest {
    fn ask(&mut self, request: wit::Request) -> Answer<String> {
        self.prompt_agent("agent.ask", AgentRight::Ask, request)
    }

    fn edit(&mut self, request: wit::Request) -> Answer<String> {
        self.prompt_agent("agent.edit", AgentRight::Edit, request)
    }

    fn may_edit(&mut self) -> wasmtime::Result<bool> {
        Ok(self.stage.access.has(Capability::Agent(AgentRight::Edit)))
    }
}

impl Guest {
    fn prompt_agent(&mut self, function: &str, right: AgentRight, request: wit::Request) -> Answer<String> {
        self.effect(function, &[Capability::Agent(right)], |host, view| {
            let prompt = parse(request, right).map_err(Refused::Invalid)?;
            Ok(host.ask_agent(view, prompt)?.to_string())
        })
    }
}

fn parse(request: wit::Request, right: AgentRight) -> Result<AgentPrompt, String> {
    let wit::Request { name, prompt, context, result_type, schema } = request;
    if prompt.len() + context.len() > MAX_PROMPT_BYTES
        || schema.as_ref().is_some_and(|schema| schema.len() > MAX_SCHEMA_BYTES)
    {
        return Err("a prompt and its context have at most 4 MiB, and a schema 64 KiB".into());
    }
    if prompt.trim().is_empty() {
        return Err("the prompt is empty".into());
    }
    let context =
        json::parse(&context).ok().filter(Value::is_object).ok_or("the context is not a JSON object")?;
    let schema = schema.as_deref().map(parse_schema).transpose()?;
    Ok(AgentPrompt {
        name: name.as_deref().map(Name::parse).transpose()?,
        text: prompt,
        context,
        wants_json: result_type == wit::ResultType::Json,
        schema,
        edits: right == AgentRight::Edit,
    })
}

fn parse_schema(text: &str) -> Result<Schema, String> {
    let schema: Schema = serde_json::from_str(text).map_err(|error| format!("bad schema: {error}"))?;
    schema.validator()?;
    Ok(schema)
}
