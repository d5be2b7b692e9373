//! Changes to the store. Unknown fields are kept, and files that don't change are not touched.

use std::fs::File;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::flow_dir::SPEC_FOLDERS;
use super::{BuildState, FlowDir, Spec, SpecId, Store, TaskId, TaskStatus, in_store, markdown};
use crate::base::text::is_deceptive;
use crate::base::{Error, Result, files};
use crate::repo::{ObjectId, RepoPath};

const MAX_TITLE: usize = 300;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct NewTask {
    pub title: String,
    pub description: String,
    pub acceptance: String,
    /// The numbers of tasks of the same spec.
    pub after: Vec<u64>,
    pub priority: Option<i64>,
}

/// What is written into a task that is done.
#[derive(Default)]
pub struct Done {
    pub summary: String,
    pub commits: Vec<ObjectId>,
    pub tests: Vec<String>,
}

fn now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

pub(super) fn one_line(title: &str) -> Result<String> {
    let title = title.replace(is_deceptive, " ").split_whitespace().collect::<Vec<_>>().join(" ");
    if title.is_empty() || title.len() > MAX_TITLE {
        return Err(Error::input(format!("a title is not empty, and has at most {MAX_TITLE} bytes"))
            .hint("put the rest in the body"));
    }
    Ok(title)
}

impl Store {
    /// The files that every spec needs beside its own.
    pub(crate) fn shared_files() -> [(RepoPath, &'static str); 2] {
        [
            (in_store("meta.json"), "{\n  \"next_spec\": 1,\n  \"schema_version\": 3\n}\n"),
            (in_store("memory/.gitkeep"), ""),
        ]
    }

    /// Writes a new spec, which is a draft until someone marks it ready.
    pub fn create_spec(&self, title: &str, body: Option<&str>, depends_on: &[SpecId]) -> Result<SpecId> {
        let title = one_line(title)?;
        let _lock = self.lock()?;
        let mut flow_dir = FlowDir::open(&self.repo.root)?;
        let id = SpecId::native(self.highest_number(&mut flow_dir)?.saturating_add(1), &title);
        for (path, text) in Self::shared_files() {
            if flow_dir.bytes(&path)?.is_none() && (!text.is_empty() || flow_dir.names("memory")?.is_empty())
            {
                flow_dir.put(&path, Some(text.as_bytes()))?;
            }
        }
        flow_dir.create_folder(&in_store("tasks"))?;

        let body = body.unwrap_or(include_str!("spec_template.md")).trim();
        let text =
            if body.starts_with("# ") { format!("{body}\n") } else { format!("# {id} {title}\n\n{body}\n") };
        let markdown = in_store(&format!("specs/{id}.md"));
        let time = now();
        files::check_size("the spec", text.len() as u64, super::MAX_FILE_BYTES)?;
        flow_dir.put(&markdown, Some(text.as_bytes()))?;
        let fields = json!({
            "id": id, "title": title, "status": "open", "branch_name": id, "depends_on_epics": depends_on, "next_task": 1,
            "plan_review_status": "unknown", "plan_reviewed_at": null, "spec_path": markdown, "created_at": time, "updated_at": time,
        });
        flow_dir.put_json(&in_store(&format!("specs/{id}.json")), &fields).map(|()| id)
    }

    /// Sets the members of `fields` in the spec's JSON.
    pub fn set(&self, spec: &Spec, fields: Value) -> Result<()> {
        self.set_in(&mut self.flow_dir(spec)?, &spec.path, &fields)
    }

    pub fn add_task(&self, spec: &Spec, task: &NewTask) -> Result<TaskId> {
        let _lock = self.lock()?;
        let taken = self
            .flow_dir(spec)?
            .task_ids()?
            .into_iter()
            .filter(|id| id.spec == spec.id)
            .map(|id| id.number)
            .max();
        let id = self.write_task(spec, taken.unwrap_or(0) + 1, task)?;
        self.set(spec, json!({"status": "open"})).map(|()| id)
    }

    /// Replaces all of the spec's tasks, numbering from 1. A second call with the same tasks is harmless.
    pub(crate) fn replace_tasks(&self, spec: &Spec, tasks: &[NewTask]) -> Result<Vec<TaskId>> {
        // Check every title before anything is written.
        for task in tasks {
            one_line(&task.title)?;
        }
        let mut flow_dir = self.flow_dir(spec)?;
        for old in spec.tasks.iter().filter(|old| old.id.number > tasks.len() as u64) {
            for extension in ["json", "md"] {
                flow_dir.put(&in_store(&format!("tasks/{}.{extension}", old.id)), None)?;
            }
        }
        (1..).zip(tasks).map(|(number, task)| self.write_task(spec, number, task)).collect()
    }

    /// Sets a task's status. For a task that is blocked or done, `note` goes into its done summary.
    pub fn set_task(&self, spec: &Spec, id: &TaskId, status: TaskStatus, note: &Done) -> Result<()> {
        let mut flow_dir = self.flow_dir(spec)?;
        let mut fields = json!({"status": status});
        let markdown = in_store(&format!("tasks/{id}.md"));
        if let Some(mut text) = flow_dir.text(&markdown)?
            && !note.summary.is_empty()
        {
            text = markdown::with_section(&text, "Done summary", &markdown::contained(&note.summary));
            if status == TaskStatus::Done {
                let commits = note.commits.iter().map(ObjectId::as_str).collect::<Vec<_>>().join(", ");
                let evidence = format!(
                    "- Commits: {commits}\n- Tests: {}\n- PRs:",
                    note.tests.join(", ").replace('\n', " ")
                );
                text = markdown::with_section(&text, "Evidence", &evidence.replace(" \n", "\n"));
                fields["evidence"] = json!({"commits": note.commits, "tests": note.tests, "prs": []});
            }
            flow_dir.put(&markdown, Some(text.as_bytes()))?;
        }
        self.set_in(&mut flow_dir, &in_store(&format!("tasks/{id}.json")), &fields)?;
        // Remove Flow-Next's live status, which would outrank the file just written. Only that file travels with the
        // branch.
        files::remove_tree(&self.state_path(id))
    }

    /// Marks the spec as done. Each task's status is written to its file too, since Flow-Next may have kept it
    /// outside the tree.
    pub fn close(&self, spec: &Spec) -> Result<()> {
        if let Some(open) = spec.tasks.iter().find(|task| !task.is(TaskStatus::Done)) {
            return Err(Error::input(format!(
                "{} can't be closed: task {} is `{}`",
                spec.id, open.id, open.status
            )));
        }
        let mut flow_dir = self.flow_dir(spec)?;
        for task in &spec.tasks {
            self.set_in(
                &mut flow_dir,
                &in_store(&format!("tasks/{}.json", task.id)),
                &json!({"status": "done"}),
            )?;
        }
        self.set(spec, json!({"status": "done"}))
    }

    fn write_task(&self, spec: &Spec, number: u64, task: &NewTask) -> Result<TaskId> {
        let title = one_line(&task.title)?;
        let mut flow_dir = self.flow_dir(spec)?;
        let time = now();
        let sibling = |number| TaskId { spec: spec.id.clone(), number };
        let id = sibling(number);
        let markdown = in_store(&format!("tasks/{id}.md"));
        let body =
            |text: &str| if text.trim().is_empty() { "TBD\n".into() } else { markdown::contained(text) };
        let text = format!(
            "# {id} {title}\n\n## Description\n{}\n## Acceptance\n{}\n## Done summary\nTBD\n\n## Evidence\n- Commits:\n- Tests:\n- PRs:\n",
            body(&task.description),
            body(&task.acceptance)
        );
        files::check_size("the task", text.len() as u64, super::MAX_FILE_BYTES)?;
        flow_dir.put(&markdown, Some(text.as_bytes()))?;
        let fields = json!({
            "id": id, "spec": spec.id, "title": title, "status": "todo", "priority": task.priority, "spec_path": markdown,
            "depends_on": task.after.iter().copied().map(sibling).collect::<Vec<_>>(),
            "assignee": null, "claim_note": "", "claimed_at": null, "created_at": time, "updated_at": time,
        });
        flow_dir.put_json(&in_store(&format!("tasks/{id}.json")), &fields).map(|()| id)
    }

    fn set_in(&self, flow_dir: &mut FlowDir, path: &RepoPath, fields: &Value) -> Result<()> {
        let mut all: serde_json::Map<String, Value> =
            flow_dir.json(path)?.ok_or_else(|| Error::input(format!("`{path}` is missing")))?;
        let changed: Vec<_> = fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| all.get(*key) != Some(value))
            .collect();
        if changed.is_empty() {
            return Ok(());
        }
        all.extend(changed.into_iter().map(|(key, value)| (key.clone(), value.clone())));
        all.insert("updated_at".into(), now().into());
        flow_dir.put_json(path, &all.into())
    }

    /// The highest spec number in this checkout, other worktrees, builds and all branches, so that two people rarely
    /// take the same number.
    fn highest_number(&self, flow_dir: &mut FlowDir) -> Result<u64> {
        // Flow-Next's charts share the specs' numbers.
        let folders: Vec<_> = SPEC_FOLDERS.into_iter().chain(["charts"]).collect();
        let mut names = Vec::new();
        let listed = self.repo.git("worktree").args(["list", "--porcelain"]).line()?;
        let others =
            listed.lines().filter_map(|line| FlowDir::open(line.strip_prefix("worktree ")?.as_ref()).ok());
        for mut flow_dir in others.chain([flow_dir.clone()]) {
            names.extend(folders.iter().flat_map(|folder| flow_dir.names(folder).unwrap_or_default()));
        }
        names.extend(BuildState::all(&self.repo)?.into_iter().map(|build| build.spec.to_string()));
        let log = self.repo.git("log").args([
            "--branches",
            "--remotes",
            "--format=",
            "--name-only",
            "--no-renames",
            "--diff-filter=A",
        ]);
        let added = log.within(&folders.into_iter().map(in_store).collect::<Vec<_>>()).line()?;
        names.extend(added.lines().filter_map(|path| path.rsplit('/').next()).map(String::from));
        Ok(names
            .iter()
            .filter_map(|name| SpecId::parse(name.split('.').next()?)?.native_number())
            .max()
            .unwrap_or(0))
    }

    pub(super) fn lock(&self) -> Result<File> {
        files::wait_for_lock(&self.repo.state_dir().join("store.lock"))
    }
}
