//! The tools, and the command line that each stands for. Text from the model goes by stdin or as a flag's value.

use rmcp::ErrorData;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::base::{Error, Result};
use crate::policy::Name;

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
pub enum Tool {
    Flow {
        #[serde(default)]
        input: String,
        route: Option<String>,
        #[serde(default)]
        explain: bool,
        #[serde(default)]
        answer_myself: bool,
    },
    FlowAuto {
        spec: Option<String>,
        #[serde(default)]
        backlog: bool,
        #[serde(default)]
        answer_myself: bool,
    },
    Gate {
        command: GateCommand,
        spec: Option<String>,
    },
    Status {},
    AgentList {},
    AgentGet {
        run: String,
        step: String,
    },
    AgentSubmit {
        run: String,
        step: String,
        result: Option<Value>,
        error: Option<String>,
    },
    Resume {
        run: String,
    },
}

#[derive(Clone, Copy, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GateCommand {
    Start,
    Use,
    Approve,
    Verify,
    Release,
    Finish,
}

pub struct CommandLine {
    pub args: Vec<String>,
    pub stdin: String,
}

impl CommandLine {
    /// `operands` come after `--`, so none can be a flag.
    pub fn of<'a>(
        words: impl IntoIterator<Item = &'a str>,
        operands: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let args = words.into_iter().chain(["--"]).chain(operands).map(String::from).collect();
        Self { args, stdin: String::new() }
    }
}

impl Tool {
    /// The outer error is the protocol's, for a tool that doesn't exist. The inner error is for bad arguments, which
    /// the model can correct.
    pub fn parse(name: &str, arguments: Map<String, Value>) -> Result<Result<Self>, ErrorData> {
        if !described().iter().any(|tool| tool["name"] == name) {
            return Err(ErrorData::invalid_params(format!("there is no tool `{name}`"), None));
        }
        let tool = serde_json::from_value(json!({"name": name, "arguments": arguments}));
        Ok(tool.map_err(|error| Error::input(format!("bad arguments for `{name}`: {error}"))))
    }

    pub fn command_line(&self, channel: &Name) -> Result<CommandLine> {
        let channel = format!("--channel={channel}");
        let driver = |is_wanted: bool| is_wanted.then_some("--agent=driver");
        Ok(match self {
            Self::Flow { input, route, explain, answer_myself } => {
                let route = route.as_ref().map(|route| format!("--route={route}"));
                let words = ["flow", &channel]
                    .into_iter()
                    .chain(route.as_deref())
                    .chain(explain.then_some("--explain"))
                    .chain(driver(*answer_myself));
                CommandLine {
                    stdin: input.clone(),
                    ..CommandLine::of(words, (!input.is_empty()).then_some("-"))
                }
            }
            Self::FlowAuto { spec, backlog, answer_myself } => CommandLine::of(
                ["flow", "--auto", &channel]
                    .into_iter()
                    .chain(backlog.then_some("--backlog"))
                    .chain(driver(*answer_myself)),
                spec.as_deref(),
            ),
            Self::Gate { command, spec } => {
                let runs = !matches!(command, GateCommand::Start | GateCommand::Use);
                CommandLine::of(
                    json!(command).as_str().into_iter().chain(runs.then_some(&*channel)),
                    spec.as_deref(),
                )
            }
            Self::Status {} => CommandLine::of(["status"], None),
            Self::AgentList {} => CommandLine::of(["agent", "list"], None),
            Self::AgentGet { run, step } => CommandLine::of(["agent", "get"], [run.as_str(), step]),
            Self::AgentSubmit { run, step, result, error } => {
                let (flag, text) = match (result, error) {
                    (Some(result), None) => {
                        ("--result=-", result.as_str().map_or_else(|| result.to_string(), String::from))
                    }
                    (None, Some(error)) => ("--error=-", error.clone()),
                    _ => return Err(Error::input("give either `result` or `error`")),
                };
                CommandLine {
                    stdin: text,
                    ..CommandLine::of(["agent", "submit", flag], [run.as_str(), step])
                }
            }
            Self::Resume { run } => CommandLine::of(["resume"], [run.as_str()]),
        })
    }
}

pub fn described() -> Vec<Value> {
    let text = |about: &str| json!({"type": "string", "description": about});
    let flag = |about: &str| json!({"type": "boolean", "description": about});
    let myself = flag("Hand every agent step to you, the review too, whichever agents the project has");
    let tool = |name: &str, only_reads: bool, about: &str, properties: Value, required: &[&str]| {
        let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        json!({"name": name, "description": about, "inputSchema": schema, "annotations": {"readOnlyHint": only_reads}})
    };
    let (run, step) = (text("The run's id"), text("The step's name"));
    vec![
        tool(
            "flow",
            false,
            "Routes any input and works on it up to the person's next decision. It never merges. With no input, it recommends the next step.",
            json!({
                "input": text("An idea, question, bug report, traceback, diff, spec id, branch or ticket, as the person gave it"),
                "route": text("Take this route, whatever the input is"),
                "explain": flag("Only say which route it would take"),
                "answer_myself": myself,
            }),
            &[],
        ),
        tool(
            "flow_auto",
            false,
            "Builds a spec that the person has readied, up to an open pull request.",
            json!({"spec": text("By default, the first that is ready"), "backlog": flag("Triage it first"), "answer_myself": myself}),
            &[],
        ),
        tool(
            "gate",
            false,
            "Takes a change along the gated route, as far as one gate. The person is asked its question.",
            json!({"command": {"type": "string", "enum": ["start", "use", "approve", "verify", "release", "finish"]}, "spec": text("Its id, or for `start` a new name")}),
            &["command"],
        ),
        tool("status", true, "Shows what is being built, and what each run waits for.", json!({}), &[]),
        tool("agent_list", true, "Lists the steps that wait for you.", json!({}), &[]),
        tool(
            "agent_get",
            true,
            "Gives a waiting step's prompt, schema and folder.",
            json!({"run": run, "step": step}),
            &["run", "step"],
        ),
        tool(
            "agent_submit",
            false,
            "Answers a waiting step, and goes on with its run. A refused answer leaves the step open.",
            json!({"run": run, "step": step, "result": text("The answer: JSON that fits the step's schema if it has one, and otherwise text"), "error": text("Why you have none")}),
            &["run", "step"],
        ),
        tool(
            "resume",
            false,
            "Goes on with a run that was cut off, or puts its question to the person again.",
            json!({"run": run}),
            &["run"],
        ),
    ]
}
