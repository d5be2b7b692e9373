//! What a host can do for a stage, beyond showing it files.

use std::any::Any;
use std::sync::Arc;

use serde_json::Value;
use stagekeep_tree::base::{Digest, Error};
use stagekeep_tree::policy::{Breach, HttpOrigin, Name, Schema};
use stagekeep_tree::repo::history::Tag;
use stagekeep_tree::view::{View, ViewError};

use crate::contract::{
    CommandOutput, HttpRequest, HttpResponse, NewTask, OpenQuestion, PullRequest, Spec, Ticket,
};
use crate::{RecordedClock, Transcript};

/// What a host can do for a stage, beyond showing it files. Implement the calls that you want to offer. Every other
/// call is denied, whatever the grant says.
///
/// Before it calls a method, the sandbox checks that the stage holds the capability, that the arguments are within the
/// contract's bounds, that the stage is within its `effects` limit, and that the stage has not been denied anything.
/// The time that a method takes counts towards the stage's `timeout`, unless it waits inside [`View::excuse_time`].
///
/// `view` is the tree as the stage sees it. [`View::flush`] gives a snapshot with the stage's writes so far, and
/// [`View::move_to`] shows the stage another snapshot, such as one with a command's edits. `wit/stage.wit` says what
/// each call promises to a stage.
///
/// ```
/// use stagekeep_sandbox::{Capabilities, Refused, View};
///
/// /// Answers each question with its first option, and denies everything else.
/// struct FirstOption;
///
/// impl Capabilities for FirstOption {
///     fn ask_person(&mut self, _: &mut View, _: String, options: Vec<String>) -> Result<String, Refused> {
///         options.into_iter().next().ok_or(Refused::Failed("nobody is here to answer".into()))
///     }
/// }
/// ```
#[expect(unused_variables, reason = "the names of the parameters are documentation")]
pub trait Capabilities: Any + Send {
    /// The clock that the stage reads. By default it reads the system's.
    fn clock(&self) -> Option<Arc<RecordedClock>> {
        None
    }

    /// Decides all the random numbers that the stage gets. By default they come from the system.
    fn random_seed(&self) -> Option<Digest> {
        None
    }

    /// Gives the tags that the stage is to see, from those that the repository has now. Tags are part of no snapshot,
    /// so a host that replays stages has to record them.
    fn tags(&mut self, view: &mut View, current: Vec<Tag>) -> Result<Vec<Tag>, Refused> {
        Ok(current)
    }

    /// The names of all commands. The stage is shown only those that it may run.
    fn command_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// Runs a command. The stage chose `args`. Advice for the person can go to `transcript`.
    fn run_command(
        &mut self,
        view: &mut View,
        name: &str,
        args: &[String],
        transcript: &Transcript,
    ) -> Result<CommandOutput, Refused> {
        Err(Refused::NotProvided)
    }

    /// Gives an agent's answer to a prompt. An answer in plain text is a JSON string.
    fn ask_agent(&mut self, view: &mut View, prompt: AgentPrompt) -> Result<Value, Refused> {
        Err(Refused::NotProvided)
    }

    /// Gives a person's answer, which is one of `options` if there are any. A stage needs no grant for this call.
    fn ask_person(
        &mut self,
        view: &mut View,
        question: String,
        options: Vec<String>,
    ) -> Result<String, Refused> {
        Err(Refused::NotProvided)
    }

    /// Gives the spec with this id or, with no id, the spec that the run is about.
    fn spec(&mut self, view: &mut View, id: Option<&str>) -> Result<Option<Spec>, Refused> {
        Err(Refused::NotProvided)
    }

    /// Gives the ids of all specs.
    fn spec_ids(&mut self, view: &mut View) -> Result<Vec<String>, Refused> {
        Err(Refused::NotProvided)
    }

    /// Makes `tasks` the plan of the run's spec, and gives their ids.
    fn set_plan(&mut self, view: &mut View, tasks: Vec<NewTask>) -> Result<Vec<String>, Refused> {
        Err(Refused::NotProvided)
    }

    /// Adds a spec that is not ready, and gives its id.
    fn draft_spec(&mut self, view: &mut View, title: &str, body: &str) -> Result<String, Refused> {
        Err(Refused::NotProvided)
    }

    /// Adds an open question to the run's spec.
    fn add_question(&mut self, view: &mut View, question: &str) -> Result<(), Refused> {
        Err(Refused::NotProvided)
    }

    /// Gives the questions of the run's spec that have no answer yet.
    fn open_questions(&mut self, view: &mut View) -> Result<Vec<OpenQuestion>, Refused> {
        Err(Refused::NotProvided)
    }

    /// Puts one of the open questions to a person, writes the answer into the spec, and gives the answer.
    fn answer_question(&mut self, view: &mut View, id: &str) -> Result<String, Refused> {
        Err(Refused::NotProvided)
    }

    /// Gives the pull request of the run's branch, if the branch has one.
    fn pull_request(&mut self, view: &mut View) -> Result<Option<PullRequest>, Refused> {
        Err(Refused::NotProvided)
    }

    /// Gives the ticket with this number or URL.
    fn ticket(&mut self, view: &mut View, id: &str) -> Result<Ticket, Refused> {
        Err(Refused::NotProvided)
    }

    /// Gives the newest open tickets. `limit` is from 1 to 100.
    fn tickets(&mut self, view: &mut View, limit: usize) -> Result<Vec<Ticket>, Refused> {
        Err(Refused::NotProvided)
    }

    /// Pushes the run's branch.
    fn push(&mut self, view: &mut View) -> Result<(), Refused> {
        Err(Refused::NotProvided)
    }

    /// Opens a pull request for the run's branch.
    fn open_pull_request(
        &mut self,
        view: &mut View,
        title: &str,
        summary: &str,
    ) -> Result<PullRequest, Refused> {
        Err(Refused::NotProvided)
    }

    /// Posts a comment on the pull request.
    fn comment(&mut self, view: &mut View, text: &str) -> Result<(), Refused> {
        Err(Refused::NotProvided)
    }

    /// Replies to a review thread of the pull request, and resolves the thread.
    fn resolve_thread(&mut self, view: &mut View, id: &str, reply: &str) -> Result<(), Refused> {
        Err(Refused::NotProvided)
    }

    /// Merges the pull request, and gives its state afterwards.
    fn merge(&mut self, view: &mut View) -> Result<PullRequest, Refused> {
        Err(Refused::NotProvided)
    }

    /// Tags the merge, publishes a release, and gives the release's URL.
    fn release(&mut self, view: &mut View, tag: &str, notes: &str) -> Result<String, Refused> {
        Err(Refused::NotProvided)
    }

    /// Sends a request. The stage holds `origin`, which is that of the request's URL, and each secret that the request
    /// names. Follow no redirect, since the stage may not hold the origin that it leads to.
    fn send_http(
        &mut self,
        view: &mut View,
        origin: &HttpOrigin,
        request: HttpRequest,
    ) -> Result<HttpResponse, Refused> {
        Err(Refused::NotProvided)
    }
}

/// Provides no capability, so the stage has only files, clocks and random numbers.
#[derive(Debug, Clone, Copy, Default)]
pub struct DenyAll;

impl Capabilities for DenyAll {}

/// What a stage asks of an agent.
#[derive(Debug, Clone)]
pub struct AgentPrompt {
    /// What the stage wants this step to be called.
    pub name: Option<Name>,
    /// The prompt. It is never empty.
    pub text: String,
    /// A JSON object of values that go with the prompt.
    pub context: Value,
    /// Whether the answer has to be JSON. Otherwise it is plain text.
    pub wants_json: bool,
    /// A JSON Schema that the answer has to pass.
    pub schema: Option<Schema>,
    /// Whether the agent is to edit the tree.
    pub edits: bool,
}

/// Why a capability gives the stage no result.
#[derive(Debug)]
pub enum Refused {
    /// The host doesn't offer this call. It counts as a denial.
    NotProvided,
    /// The stage may not do this. It will end with this error, whatever it returns, and its changes are dropped.
    Denied(Error),
    /// The same for a path, where the view has recorded the error.
    DeniedByView,
    /// The stage passed a bad argument. The stage gets this text, and may go on.
    Invalid(String),
    /// The host tried and failed. The stage gets this text, and may go on.
    Failed(String),
    /// The stage broke a limit, and ends here.
    Breach(Breach),
    /// The whole run ends here with this error, which is no verdict on the stage.
    Stop(Error),
}

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self::Stop(error)
    }
}

impl From<Breach> for Refused {
    fn from(breach: Breach) -> Self {
        Self::Breach(breach)
    }
}

impl From<ViewError> for Refused {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Denied => Self::DeniedByView,
            ViewError::Breach(breach) => Self::Breach(breach),
            ViewError::Failed(error) => Self::Stop(error),
            other => Self::Failed(format!("the host could not use a path: {other:?}")),
        }
    }
}
