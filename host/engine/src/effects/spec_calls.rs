//! A stage's calls to the store. None of them changes a spec's readiness, a status or a ready spec's criteria.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Refused, Session};
use crate::base::{Error, Result};
use crate::store::{BuildState, NewTask, OpenQuestion, Spec, SpecId, Store, Task, TaskStatus};
use crate::view::View;

const MAX_TASKS: usize = 100;

/// A spec as a stage sees it.
#[derive(Serialize, Deserialize)]
pub(super) struct SpecText {
    pub id: String,
    pub title: String,
    pub body: String,
    pub is_open: bool,
    pub is_ready: bool,
    /// Each task with its Markdown.
    pub tasks: Vec<(Task, String)>,
}

/// The spec `id` or, with no `id`, the run's own.
pub(super) fn spec(session: &Session, view: &View, id: Option<&str>) -> Result<Option<SpecText>, Refused> {
    at_store(session, view, &id, |store| {
        let spec = match id {
            Some(id) => Some(store.find(id)?),
            None => session.effects().spec()?,
        };
        let Some(spec) = spec else { return Ok(None) };
        let tasks = spec.tasks.iter().map(|task| Ok((task.clone(), store.task_body(&spec, &task.id)?)));
        Ok(Some(SpecText {
            tasks: tasks.collect::<Result<_>>()?,
            body: store.body(&spec)?.1,
            is_open: spec.is_open(),
            is_ready: spec.fields.ready,
            title: spec.fields.title,
            id: spec.id.into(),
        }))
    })
}

pub(super) fn spec_ids(session: &Session, view: &View) -> Result<Vec<String>, Refused> {
    at_store(session, view, &(), |store| Ok(store.specs()?.into_iter().map(|spec| spec.id.into()).collect()))
}

/// Replaces the tasks of the run's spec, and gives the new tasks' ids.
pub(super) fn set_plan(session: &Session, view: &View, tasks: &[NewTask]) -> Result<Vec<String>, Refused> {
    let needs_a_later_task =
        |(number, task): (u64, &NewTask)| task.after.iter().any(|needed| !(1..number).contains(needed));
    if !(1..=MAX_TASKS).contains(&tasks.len()) || (1..).zip(tasks).any(needs_a_later_task) {
        return Err(Refused::Invalid(format!(
            "a plan has 1 to {MAX_TASKS} tasks, and each comes after those that it needs"
        )));
    }
    at_store(session, view, &tasks, |store| {
        let spec = own_spec(session)?;
        let is_a_stages_plan = spec.tasks.is_empty() || session.effects().build()?.state()?.is_planned;
        if !is_a_stages_plan || spec.tasks.iter().any(|task| !task.is(TaskStatus::Todo)) {
            return Err(Error::input("the spec has tasks that a person wrote or that have been started"));
        }
        BuildState::update(session.effects().repo(), &spec.id, |state| state.is_planned = true)?;
        store.set(&spec, serde_json::json!({"plan_review_status": "unknown"}))?;
        Ok(store.replace_tasks(&spec, tasks)?.into_iter().map(String::from).collect())
    })
}

/// Drafts a spec. A draft that has this title and text is reused, so that a call which was cut off leaves no second one.
pub(super) fn draft_spec(
    session: &mut Session,
    view: &View,
    title: &str,
    body: &str,
) -> Result<String, Refused> {
    let id: SpecId = at_store(session, view, &(title, body), |store| {
        let is_same = |spec: &Spec| {
            spec.is_open()
                && !spec.fields.ready
                && spec.fields.title == title.trim()
                && store.body(spec).is_ok_and(|(_, text)| text.contains(body.trim()))
        };
        match store.specs()?.into_iter().find(is_same) {
            Some(same) => Ok(same.id),
            None => store.create_spec(title, Some(body), &[]),
        }
    })?;
    session.note_draft(id.clone());
    Ok(id.into())
}

/// Adds a question to the run's spec. In a run that builds none, a spec that the stage has just drafted comes first.
pub(super) fn add_question(session: &Session, view: &View, question: &str) -> Result<(), Refused> {
    at_store(session, view, &question, |store| {
        let spec = match session.last_draft() {
            Some(draft) if !session.effects().builds_a_spec() => store.find(draft.as_str())?,
            _ => own_spec(session)?,
        };
        store.add_question(&spec, question)
    })
}

pub(super) fn open_questions(session: &Session, view: &View) -> Result<Vec<OpenQuestion>, Refused> {
    at_store(session, view, &"questions", |store| store.open_questions(&own_spec(session)?))
}

/// Asks the person an open question of the spec, and records the answer. The host does the asking, so that only the
/// person's own words can be recorded.
pub(super) fn answer_question(session: &Session, view: &View, id: &str) -> Result<String, Refused> {
    let question = open_questions(session, view)?
        .into_iter()
        .find(|question| question.id == id)
        .ok_or_else(|| Refused::Invalid("the spec has no open question with that id".into()))?;
    let answer = session.ask_person(view, question.text, Vec::new())?;
    at_store(session, view, &(id, &answer), |store| store.answer_question(&own_spec(session)?, id, &answer))?;
    Ok(answer)
}

fn at_store<T: Serialize + DeserializeOwned>(
    session: &Session,
    view: &View,
    request: &impl Serialize,
    call: impl FnOnce(&Store) -> Result<T>,
) -> Result<T, Refused> {
    session.observe_fallible(view, "specs", request, || call(&Store::new(&view.tree().repo)))
}

fn own_spec(session: &Session) -> Result<Spec> {
    session.effects().spec()?.ok_or_else(|| Error::input("this run builds no spec"))
}
