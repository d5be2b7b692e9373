//! The contract's `specs` interface.

use stagekeep_tree::base::text::clip;
use stagekeep_tree::policy::{Capability, SpecsRight};

use super::Answer;
use super::bindings::stagekeep::stage::specs as wit;
use crate::guest::Guest;

const READ: &[Capability<'_>] = &[Capability::Specs(SpecsRight::Read)];
const WRITE: &[Capability<'_>] = &[Capability::Specs(SpecsRight::Write)];
const MAX_QUESTION_BYTES: usize = 4000;

impl wit::Host for Guest {
    fn get(&mut self, id: Option<String>) -> Answer<Option<wit::Spec>> {
        self.effect("specs.get", READ, |host, view| host.spec(view, id.as_deref()))
    }

    fn ids(&mut self) -> Answer<Vec<String>> {
        self.effect("specs.ids", READ, |host, view| host.spec_ids(view))
    }

    fn set_plan(&mut self, tasks: Vec<wit::NewTask>) -> Answer<Vec<String>> {
        self.effect("specs.set-plan", WRITE, |host, view| host.set_plan(view, tasks))
    }

    fn draft(&mut self, title: String, body: String) -> Answer<String> {
        self.effect("specs.draft", WRITE, |host, view| host.draft_spec(view, &title, &body))
    }

    fn open_questions(&mut self) -> Answer<Vec<wit::Question>> {
        self.effect("specs.open-questions", READ, |host, view| host.open_questions(view))
    }

    fn settle_question(&mut self, id: String) -> Answer<String> {
        self.effect("specs.settle-question", WRITE, |host, view| host.answer_question(view, &id))
    }

    fn add_question(&mut self, question: String) -> Answer<()> {
        let question = clip(&question, MAX_QUESTION_BYTES);
        self.effect("specs.add-question", WRITE, |host, view| host.add_question(view, &question))
    }
}
