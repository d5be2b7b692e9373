//! The contract's `specs` interface.

use super::Guest;
use super::bindings::stagekeep::stage::specs as wit;
use super::repo::Answer;
use crate::effects::SpecText;
use crate::policy::{Capability, SpecsRight};
use crate::store::{NewTask, OpenQuestion, Task};

const READ: Option<Capability<'_>> = Some(Capability::Specs(SpecsRight::Read));
const WRITE: Option<Capability<'_>> = Some(Capability::Specs(SpecsRight::Write));

impl wit::Host for Guest {
    fn get(&mut self, id: Option<String>) -> Answer<Option<wit::Spec>> {
        let task = |(task, body): (Task, String)| wit::Task {
            id: task.id.into(),
            title: task.title,
            status: task.status,
            depends_on: task.depends_on,
            body,
        };
        let spec = |SpecText { id, title, body, is_open, is_ready, tasks }| wit::Spec {
            id,
            title,
            body,
            is_open,
            is_ready,
            tasks: tasks.into_iter().map(task).collect(),
        };
        self.effect(READ, |session, view| Ok(session.spec(view, id.as_deref())?.map(spec)))
    }

    fn ids(&mut self) -> Answer<Vec<String>> {
        self.effect(READ, |session, view| session.spec_ids(view))
    }

    fn set_plan(&mut self, tasks: Vec<wit::NewTask>) -> Answer<Vec<String>> {
        let task = |wit::NewTask { title, description, acceptance, after }| NewTask {
            title,
            description,
            acceptance,
            after: after.into_iter().map(u64::from).collect(),
            priority: None,
        };
        let tasks: Vec<_> = tasks.into_iter().map(task).collect();
        self.effect(WRITE, |session, view| session.set_plan(view, &tasks))
    }

    fn draft(&mut self, title: String, body: String) -> Answer<String> {
        self.effect(WRITE, |session, view| session.draft_spec(view, &title, &body))
    }

    fn open_questions(&mut self) -> Answer<Vec<wit::Question>> {
        let question = |OpenQuestion { id, text }| wit::Question { id, text };
        self.effect(READ, |session, view| {
            Ok(session.open_questions(view)?.into_iter().map(question).collect())
        })
    }

    fn settle_question(&mut self, id: String) -> Answer<String> {
        self.effect(WRITE, |session, view| session.settle_question(view, &id))
    }

    fn add_question(&mut self, question: String) -> Answer<()> {
        self.effect(WRITE, |session, view| {
            session.add_question(view, &crate::base::text::clip(&question, 4000))
        })
    }
}
