//! What Flow-Next's `validate` would object to, and what would keep us from building a spec.

use serde::Serialize;

use super::{FlowDir, Spec, SpecId, Store, TaskStatus, in_store, markdown};
use crate::base::Result;

#[derive(Debug, Serialize)]
pub struct Problem {
    pub spec: Option<SpecId>,
    pub message: String,
}

impl Store {
    /// The problems of `only`, or of the whole store.
    pub fn validate(&self, only: Option<&SpecId>) -> Result<Vec<Problem>> {
        let specs = self.read_specs(|_| true)?;
        let mut problems = Vec::new();
        if only.is_none() && !specs.is_empty() {
            let meta = FlowDir::open(&self.repo.root)?.json::<serde_json::Value>(&in_store("meta.json"));
            let message = match meta {
                Ok(Some(meta)) if matches!(meta["schema_version"].as_u64(), Some(1..=3)) => None,
                Ok(_) => {
                    Some("`.flow/meta.json` is missing, or its `schema_version` is not 1, 2 or 3".into())
                }
                Err(error) => Some(error.to_string()),
            };
            problems.extend(message.map(|message| Problem { spec: None, message }));
        }
        if only.is_none() {
            let mut flow_dir = FlowDir::open(&self.repo.root)?;
            let written = flow_dir
                .names("specs")?
                .into_iter()
                .filter_map(|name| SpecId::parse(name.strip_suffix(".md")?));
            let named: std::collections::BTreeSet<_> =
                written.chain(flow_dir.task_ids()?.into_iter().map(|task| task.spec)).collect();
            problems.extend(named.into_iter().filter(|id| !specs.contains_key(id)).map(|id| Problem {
                message: format!(
                    "it has Markdown or tasks, and no `.flow/specs/{id}.json`, so it is not listed"
                ),
                spec: Some(id),
            }));
        }
        let mut broken = super::broken_dependencies(&specs.values().flatten().cloned().collect::<Vec<_>>());
        for (id, spec) in specs.iter().filter(|(id, _)| only.is_none_or(|only| only == *id)) {
            let found = spec.clone().and_then(|spec| self.problems_of(&spec, broken.remove(id)));
            let messages = found.unwrap_or_else(|error| vec![error.to_string()]);
            problems.extend(messages.into_iter().map(|message| Problem { spec: Some(id.clone()), message }));
        }
        Ok(problems)
    }

    fn problems_of(&self, spec: &Spec, broken_dependency: Option<String>) -> Result<Vec<String>> {
        let mut problems: Vec<_> = self.body(spec).err().map(|error| error.to_string()).into_iter().collect();
        problems.extend(broken_dependency);
        if !["open", "done", "closed"].contains(&spec.fields.status.as_str()) {
            problems.push(format!("its status `{}` is neither `open` nor `done`", spec.fields.status));
        }
        for task in &spec.tasks {
            let id = &task.id;
            let text = self.task_body(spec, id)?;
            if !TaskStatus::ALL.iter().any(|&status| task.is(status)) {
                problems.push(format!("task {id} has the unknown status `{}`", task.status));
            }
            let headings = markdown::sections(&text);
            let wrong = markdown::TASK_HEADINGS
                .iter()
                .filter(|wanted| headings.iter().filter(|(found, _)| found == *wanted).count() != 1);
            problems.extend(wrong.map(|heading| format!("task {id} needs exactly one `## {heading}`")));
            let unknown = task
                .depends_on
                .iter()
                .filter(|needed| spec.tasks.iter().all(|other| other.id.to_string() != **needed));
            problems.extend(
                unknown
                    .map(|needed| format!("task {id} depends on `{needed}`, which is no task of this spec")),
            );
        }
        let mut unblocked = spec.clone();
        for task in &mut unblocked.tasks {
            task.status = "todo".into();
        }
        if problems.is_empty() && unblocked.runnable_tasks().len() < spec.tasks.len() {
            problems.push("its tasks depend on each other in a circle".into());
        }
        Ok(problems)
    }
}
