//! Offers a [`Session`]'s effects to the sandbox, and converts between the engine's types and the contract's.

use std::sync::Arc;

use serde_json::Value;

use super::spec_calls::{self, SpecText};
use super::{Session, forge_calls, http_calls};
use crate::base::Digest;
use crate::forge::{Check, CheckState, Mergeable, PullRequest, PullState, Review, Thread, Ticket};
use crate::policy::{HttpOrigin, Name};
use crate::repo::history::Tag;
use crate::sandbox::{AgentPrompt, Capabilities, RecordedClock, Refused, Transcript, contract};
use crate::store::{NewTask, OpenQuestion, Task};
use crate::view::View;

// Where `Session` has a method of its own by the same name, `Session::name` means that method.
impl Capabilities for Session {
    fn clock(&self) -> Option<Arc<RecordedClock>> {
        Some(self.recorded_clock())
    }

    fn random_seed(&self) -> Option<Digest> {
        Some(self.seed())
    }

    fn tags(&mut self, view: &mut View, current: Vec<Tag>) -> Result<Vec<Tag>, Refused> {
        self.observe(view, "tags", &(), || Ok(current))
    }

    fn command_names(&self) -> Vec<String> {
        self.effects().config().commands.keys().map(Name::to_string).collect()
    }

    fn run_command(
        &mut self,
        view: &mut View,
        name: &str,
        args: &[String],
        transcript: &Transcript,
    ) -> Result<contract::CommandOutput, Refused> {
        let ran = Session::run_command(self, view, name, args)?;
        for hint in &ran.hints {
            transcript.add_hint(hint);
        }
        Ok(contract::CommandOutput { exit_code: ran.exit_code, output: ran.output })
    }

    fn ask_agent(&mut self, view: &mut View, prompt: AgentPrompt) -> Result<Value, Refused> {
        Session::ask_agent(self, view, prompt)
    }

    fn ask_person(
        &mut self,
        view: &mut View,
        question: String,
        options: Vec<String>,
    ) -> Result<String, Refused> {
        Session::ask_person(self, view, question, options)
    }

    fn spec(&mut self, view: &mut View, id: Option<&str>) -> Result<Option<contract::Spec>, Refused> {
        Ok(spec_calls::spec(self, view, id)?.map(to_contract_spec))
    }

    fn spec_ids(&mut self, view: &mut View) -> Result<Vec<String>, Refused> {
        spec_calls::spec_ids(self, view)
    }

    fn set_plan(&mut self, view: &mut View, tasks: Vec<contract::NewTask>) -> Result<Vec<String>, Refused> {
        let tasks: Vec<_> = tasks.into_iter().map(from_contract_task).collect();
        spec_calls::set_plan(self, view, &tasks)
    }

    fn draft_spec(&mut self, view: &mut View, title: &str, body: &str) -> Result<String, Refused> {
        spec_calls::draft_spec(self, view, title, body)
    }

    fn add_question(&mut self, view: &mut View, question: &str) -> Result<(), Refused> {
        spec_calls::add_question(self, view, question)
    }

    fn open_questions(&mut self, view: &mut View) -> Result<Vec<contract::OpenQuestion>, Refused> {
        let questions = spec_calls::open_questions(self, view)?.into_iter();
        Ok(questions.map(|OpenQuestion { id, text }| contract::OpenQuestion { id, text }).collect())
    }

    fn answer_question(&mut self, view: &mut View, id: &str) -> Result<String, Refused> {
        spec_calls::answer_question(self, view, id)
    }

    fn pull_request(&mut self, view: &mut View) -> Result<Option<contract::PullRequest>, Refused> {
        Ok(forge_calls::pull_request(self, view)?.map(to_contract_pull))
    }

    fn ticket(&mut self, view: &mut View, id: &str) -> Result<contract::Ticket, Refused> {
        forge_calls::ticket(self, view, id).map(to_contract_ticket)
    }

    fn tickets(&mut self, view: &mut View, limit: usize) -> Result<Vec<contract::Ticket>, Refused> {
        Ok(forge_calls::tickets(self, view, limit)?.into_iter().map(to_contract_ticket).collect())
    }

    fn push(&mut self, view: &mut View) -> Result<(), Refused> {
        forge_calls::push(self, view)
    }

    fn open_pull_request(
        &mut self,
        view: &mut View,
        title: &str,
        summary: &str,
    ) -> Result<contract::PullRequest, Refused> {
        forge_calls::open_pull_request(self, view, title, summary).map(to_contract_pull)
    }

    fn comment(&mut self, view: &mut View, text: &str) -> Result<(), Refused> {
        forge_calls::comment(self, view, text)
    }

    fn resolve_thread(&mut self, view: &mut View, id: &str, reply: &str) -> Result<(), Refused> {
        forge_calls::resolve_thread(self, view, id, reply)
    }

    fn merge(&mut self, view: &mut View) -> Result<contract::PullRequest, Refused> {
        forge_calls::merge(self, view).map(to_contract_pull)
    }

    fn release(&mut self, view: &mut View, tag: &str, notes: &str) -> Result<String, Refused> {
        forge_calls::release(self, view, tag, notes)
    }

    fn send_http(
        &mut self,
        view: &mut View,
        origin: &HttpOrigin,
        request: contract::HttpRequest,
    ) -> Result<contract::HttpResponse, Refused> {
        let response = http_calls::send(self, view, origin, request)?;
        Ok(contract::HttpResponse { status: response.status, headers: response.headers, body: response.body })
    }
}

fn to_contract_spec(spec: SpecText) -> contract::Spec {
    let SpecText { id, title, body, is_open, is_ready, tasks } = spec;
    let to_contract_task = |(task, body): (Task, String)| contract::Task {
        id: task.id.into(),
        title: task.title,
        status: task.status,
        depends_on: task.depends_on,
        body,
    };
    contract::Spec {
        id,
        title,
        body,
        is_open,
        is_ready,
        tasks: tasks.into_iter().map(to_contract_task).collect(),
    }
}

fn from_contract_task(task: contract::NewTask) -> NewTask {
    let contract::NewTask { title, description, acceptance, after } = task;
    NewTask {
        title,
        description,
        acceptance,
        after: after.into_iter().map(u64::from).collect(),
        priority: None,
    }
}

fn to_contract_ticket(ticket: Ticket) -> contract::Ticket {
    let Ticket { number, url, title, body, is_open, labels } = ticket;
    contract::Ticket { number, url, title, body, is_open, labels }
}

fn to_contract_pull(pull: PullRequest) -> contract::PullRequest {
    let to_contract_thread = |Thread { id, path, line, text }| contract::Thread { id, path, line, text };
    contract::PullRequest {
        obstacle: pull.obstacle().map(|(_, why)| why),
        number: pull.number,
        url: pull.url,
        title: pull.title,
        state: match pull.state {
            PullState::Open => contract::PullState::Open,
            PullState::Queued => contract::PullState::Queued,
            PullState::Merged => contract::PullState::Merged,
            PullState::Closed => contract::PullState::Closed,
        },
        is_draft: pull.is_draft,
        head: pull.head.into(),
        merge_commit: pull.merge_commit.map(Into::into),
        mergeable: match pull.mergeable {
            Mergeable::Yes => contract::Mergeable::Yes,
            Mergeable::Behind => contract::Mergeable::Behind,
            Mergeable::Conflict => contract::Mergeable::Conflict,
            Mergeable::Unknown => contract::Mergeable::Unknown,
        },
        review: match pull.review {
            Review::Satisfied => contract::Review::Satisfied,
            Review::Pending => contract::Review::Pending,
            Review::ChangesRequested => contract::Review::ChangesRequested,
        },
        checks: pull.checks.into_iter().map(to_contract_check).collect(),
        threads: pull.threads.into_iter().map(to_contract_thread).collect(),
    }
}

fn to_contract_check(check: Check) -> contract::Check {
    let state = match check.state {
        CheckState::Pending => contract::CheckState::Pending,
        CheckState::Passed => contract::CheckState::Passed,
        CheckState::Failed => contract::CheckState::Failed,
        CheckState::Cancelled => contract::CheckState::Cancelled,
    };
    contract::Check { name: check.name, detail: check.detail, state }
}
