//! A stage's calls to the store. None of them touches readiness, a status or a ready spec's criteria.

use serde::{Deserialize, Serialize};

use super::{Effects, Refused, Session};
use crate::base::{Error, Result};
use crate::store::{BuildState, NewTask, OpenQuestion, Spec, SpecId, Store, Task, TaskStatus};
use crate::view::View;

const MAX_TASKS: usize = 100;

type Answer<T> = std::result::Result<T, Refused>;

/// A spec as a stage sees it.
#[derive(Serialize, Deserialize)]
pub struct SpecText {
    pub id: String,
    pub title: String,
    pub body: String,
    pub is_open: bool,
    pub is_ready: bool,
    /// Each with its Markdown.
    pub tasks: Vec<(Task, String)>,
}

impl Session {
    /// With no `id`, the run's own.
    pub fn spec(&mut self, view: &View, id: Option<&str>) -> Answer<Option<SpecText>> {
        self.at_store(view, &id, |run, store| {
            let Some(spec) = id.map_or_else(|| run.spec(), |id| store.find(id).map(Some))? else {
                return Ok(None);
            };
            let tasks = spec
                .tasks
                .iter()
                .map(|task| Ok((task.clone(), store.task_body(&spec, &task.id)?)))
                .collect::<Result<_>>()?;
            let (body, is_open) = (store.body(&spec)?.1, spec.is_open());
            Ok(Some(SpecText {
                id: spec.id.into(),
                title: spec.fields.title,
                body,
                is_open,
                is_ready: spec.fields.ready,
                tasks,
            }))
        })
    }

    pub fn spec_ids(&mut self, view: &View) -> Answer<Vec<String>> {
        self.at_store(view, &(), |_, store| {
            Ok(store.specs()?.into_iter().map(|spec| spec.id.into()).collect())
        })
    }

    pub fn set_plan(&mut self, view: &View, tasks: &[NewTask]) -> Answer<Vec<String>> {
        let looks_ahead =
            |(number, task): (u64, &NewTask)| task.after.iter().any(|needed| !(1..number).contains(needed));
        if !(1..=MAX_TASKS).contains(&tasks.len()) || (1..).zip(tasks).any(looks_ahead) {
            return Err(Refused::Invalid(format!(
                "a plan has 1 to {MAX_TASKS} tasks, and each comes after those that it needs"
            )));
        }
        self.at_store(view, &tasks, |run, store| {
            let spec = own_spec(run)?;
            let is_ours = spec.tasks.is_empty() || run.build()?.is_planned;
            if !is_ours || spec.tasks.iter().any(|task| !task.is(TaskStatus::Todo)) {
                return Err(Error::input("the spec has tasks that a person wrote or that have been started"));
            }
            BuildState::update(run.repo(), &spec.id, |build| build.is_planned = true)?;
            store.set(&spec, serde_json::json!({"plan_review_status": "unknown"}))?;
            Ok(store.replace_tasks(&spec, tasks)?.into_iter().map(String::from).collect())
        })
    }

    /// A draft with this title and text is reused, so a call that was cut off makes no twin.
    pub fn draft_spec(&mut self, view: &View, title: &str, body: &str) -> Answer<String> {
        let id: SpecId = self.at_store(view, &(title, body), |_, store| {
            let is_twin = |spec: &Spec| {
                spec.is_open()
                    && !spec.fields.ready
                    && spec.fields.title == title.trim()
                    && store.body(spec).is_ok_and(|(_, text)| text.contains(body.trim()))
            };
            store
                .specs()?
                .into_iter()
                .find(is_twin)
                .map_or_else(|| store.create_spec(title, Some(body), &[]), |twin| Ok(twin.id))
        })?;
        self.drafted.push(id.clone());
        Ok(id.into())
    }

    /// In a run that builds no spec, it goes to the one that the stage has just drafted.
    pub fn add_question(&mut self, view: &View, question: &str) -> Answer<()> {
        let drafted = self.drafted.last().cloned();
        self.at_store(view, &question, |run, store| {
            let draft = drafted.filter(|_| run.spec_context.is_none()).map(|id| store.find(id.as_str()));
            store.add_question(&draft.unwrap_or_else(|| own_spec(run))?, question)
        })
    }

    pub fn open_questions(&mut self, view: &View) -> Answer<Vec<OpenQuestion>> {
        self.at_store(view, &"questions", |run, store| store.open_questions(&own_spec(run)?))
    }

    /// Only the person's own words can be recorded as an answer, so the host does the asking.
    pub fn settle_question(&mut self, view: &View, id: &str) -> Answer<String> {
        let question = self.open_questions(view)?.into_iter().find(|question| question.id == id);
        let question =
            question.ok_or_else(|| Refused::Invalid("the spec has no open question with that id".into()))?;
        let answer = self.ask_person(view, question.text, Vec::new())?;
        self.at_store(view, &(id, &answer), |run, store| {
            store.answer_question(&own_spec(run)?, id, &answer)
        })?;
        Ok(answer)
    }

    fn at_store<T: Serialize + serde::de::DeserializeOwned>(
        &mut self,
        view: &View,
        request: &impl Serialize,
        call: impl FnOnce(&mut Effects, &Store) -> Result<T>,
    ) -> Answer<T> {
        self.observe_fallible(view, "specs", request, |run| call(run, &Store::new(&view.tree().repo)))
    }
}

fn own_spec(run: &Effects) -> Result<Spec> {
    run.spec()?.ok_or_else(|| Error::input("this run builds no spec"))
}
