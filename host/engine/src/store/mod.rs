//! Specs and tasks, in Flow-Next's format and in place, so that both tools can share a repository.

mod build;
mod criteria;
mod dependencies;
mod edit;
mod flow_dir;
pub mod goal;
mod id;
pub mod markdown;
mod model;
mod questions;
mod roadmap;
mod validate;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

pub(crate) use build::{Blocker, StageDecision};
pub use build::{BuildState, Reviewed};
pub use criteria::Criterion;
pub(crate) use criteria::{CriterionTarget, Measure};
pub(crate) use dependencies::broken_dependencies;
pub use edit::{Done, NewTask};
pub(crate) use flow_dir::{FlowDir, belongs_to, in_store, spec_paths};
pub use flow_dir::{MAX_FILE_BYTES, decode};
pub use id::{SpecId, TaskId};
pub use model::{Spec, Task, TaskStatus};
pub(crate) use questions::OpenQuestion;

use rayon::prelude::*;

use self::model::TaskFields;
use crate::base::text::clip;
use crate::base::{Digest, Error, Result, files};
use crate::repo::{Repo, RepoPath};

/// Fewer specs are read sooner than a thread starts.
const READ_BATCH: usize = 32;

pub struct Store {
    repo: Repo,
}

impl Store {
    pub fn new(repo: &Repo) -> Self {
        Self { repo: repo.clone() }
    }

    /// All specs, in id order. One file that can't be read is an error, so that damage never reads as "no work".
    pub fn specs(&self) -> Result<Vec<Spec>> {
        self.read_specs(|_| true)?.into_values().collect()
    }

    pub fn spec(&self, id: &SpecId) -> Result<Option<Spec>> {
        self.read_specs(|other| other == id)?.into_values().next().transpose()
    }

    /// Finds a spec by its id, by a start of the id such as `fn-12`, or by its tracker's handle.
    pub fn find(&self, text: &str) -> Result<Spec> {
        let wanted = text.trim().to_lowercase();
        let mut found = self.read_specs(|id| id.is_named_by(&wanted))?;
        if let Some(exact) = SpecId::parse(&wanted).and_then(|id| found.remove(&id)) {
            return exact;
        }
        let mut found: Vec<_> = found.into_values().collect::<Result<_>>()?;
        if found.is_empty() {
            let handle =
                |spec: &Spec| Some(spec.fields.tracker.as_ref()?.identifier.as_ref()?.to_lowercase());
            found.extend(self.specs()?.into_iter().filter(|spec| handle(spec).as_ref() == Some(&wanted)));
        }
        let problem = match <[Spec; 1]>::try_from(found) {
            Ok([only]) => return Ok(only),
            Err(none) if none.is_empty() => format!("there is no spec `{}`", clip(text, 100)),
            Err(several) => format!(
                "`{text}` could be {}",
                several.iter().map(|spec| spec.id.as_str()).collect::<Vec<_>>().join(" or ")
            ),
        };
        Err(Error::input(problem).hint("`stagekeep spec list` shows them").next("stagekeep spec list"))
    }

    pub fn find_task(&self, text: &str) -> Result<(Spec, Task)> {
        let missing = || {
            Error::input(format!("there is no task `{}`", clip(text, 100)))
                .hint("a task is its spec, a dot and a number: `fn-12.1`")
        };
        let (spec, number) = text.rsplit_once('.').ok_or_else(missing)?;
        let spec = self.find(spec)?;
        let task = spec
            .tasks
            .iter()
            .find(|task| task.id.number.to_string() == number)
            .cloned()
            .ok_or_else(missing)?;
        Ok((spec, task))
    }

    /// Where the spec's files are now.
    pub fn flow_dir(&self, spec: &Spec) -> Result<FlowDir> {
        FlowDir::open(
            &spec.build.as_ref().map_or_else(|| self.repo.root.clone(), |build| self.root_of(build)),
        )
    }

    /// The spec's Markdown file, and its text.
    pub fn body(&self, spec: &Spec) -> Result<(RepoPath, String)> {
        // Another run may have moved the spec into a worktree, or out of one, since `spec` was read.
        self.body_as_found(spec).or_else(|error| self.body_as_found(&self.spec(&spec.id)?.ok_or(error)?))
    }

    fn body_as_found(&self, spec: &Spec) -> Result<(RepoPath, String)> {
        let mut flow_dir = self.flow_dir(spec)?;
        let paths = spec_paths(&spec.id, "md");
        for path in &paths {
            if let Some(text) = flow_dir.text(path)? {
                return Ok((path.clone(), text));
            }
        }
        Err(Error::input(format!("`{}` is missing", paths[0]))
            .hint("write the spec there, or restore it from git"))
    }

    pub fn task_body(&self, spec: &Spec, task: &TaskId) -> Result<String> {
        Ok(self.flow_dir(spec)?.text(&in_store(&format!("tasks/{task}.md")))?.unwrap_or_default())
    }

    /// The hash of the spec's text, to which evidence is bound.
    pub fn hash(&self, spec: &Spec) -> Result<Digest> {
        Ok(Digest::of(self.body(spec)?.1.trim()))
    }

    /// The folder whose `.flow/` has the files of a spec that is being built.
    fn root_of(&self, build: &BuildState) -> PathBuf {
        let has_spec = || {
            spec_paths(&build.spec, "json").iter().any(|path| build.worktree.join(path.to_path()).exists())
        };
        let is_in_worktree = build.merged.is_none() && build.has_worktree() && has_spec();
        if is_in_worktree { build.worktree.clone() } else { build.copy(&self.repo) }
    }

    fn read_specs(&self, is_wanted: impl Fn(&SpecId) -> bool) -> Result<BTreeMap<SpecId, Result<Spec>>> {
        let live_states: HashSet<_> = files::names_in(&self.state_folder())?.into_iter().collect();
        let read = |root: &std::path::Path,
                    is_wanted: &dyn Fn(&SpecId) -> bool|
         -> Result<Vec<(SpecId, Result<Spec>)>> {
            let mut flow_dir = FlowDir::open(root)?;
            let files = flow_dir.spec_files()?;
            let task_ids = flow_dir.task_ids()?;

            let load =
                |flow_dir: &mut FlowDir, flow_dir_of_task: &mut FlowDir, id: &SpecId, path: RepoPath| {
                    let own = task_ids[task_ids.partition_point(|task| task.spec < *id)..]
                        .iter()
                        .take_while(|task| task.spec == *id);
                    let tasks = own
                        .filter_map(|task| self.read_task(flow_dir_of_task, task, &live_states).transpose())
                        .collect::<Result<_>>()?;
                    let fields = flow_dir
                        .json(&path)?
                        .ok_or_else(|| Error::failed(format!("`{path}` vanished as it was read")))?;
                    Ok(Spec { id: id.clone(), fields, tasks, path, build: None })
                };
            let load_batch = |batch: &[(SpecId, RepoPath)]| {
                let [mut flow_dir, mut flow_dir_of_task] = [flow_dir.clone(), flow_dir.clone()];
                batch
                    .iter()
                    .map(|(id, path)| {
                        (id.clone(), load(&mut flow_dir, &mut flow_dir_of_task, id, path.clone()))
                    })
                    .collect::<Vec<_>>()
            };
            let wanted: Vec<_> = files.into_iter().filter(|(id, _)| is_wanted(id)).collect();
            Ok(match wanted.len() {
                0..=READ_BATCH => load_batch(&wanted),
                _ => wanted.par_chunks(READ_BATCH).flat_map_iter(load_batch).collect(),
            })
        };
        let mut specs: BTreeMap<_, _> = read(&self.repo.root, &is_wanted)?.into_iter().collect();
        for build in
            BuildState::all(&self.repo)?.into_iter().filter(|build| build.has_spec && is_wanted(&build.spec))
        {
            let is_merged_into_checkout = build.merged.is_some()
                && specs.get(&build.spec).is_some_and(|spec| spec.as_ref().is_ok_and(|spec| !spec.is_open()));
            if !is_merged_into_checkout {
                let root = self.root_of(&build);
                let mut own = read(&root, &|id| *id == build.spec);
                // If the folder has changed, another process has just removed the worktree.
                if self.root_of(&build) != root {
                    own = read(&self.root_of(&build), &|id| *id == build.spec);
                }
                let own = own?;
                specs
                    .extend(own.into_iter().map(|(id, spec)| {
                        (id, spec.map(|spec| Spec { build: Some(build.clone()), ..spec }))
                    }));
            }
        }
        Ok(specs)
    }

    /// `None` for a JSON file that has a task's file name and is no task.
    fn read_task(
        &self,
        flow_dir: &mut FlowDir,
        id: &TaskId,
        live_states: &HashSet<String>,
    ) -> Result<Option<Task>> {
        let path = in_store(&format!("tasks/{id}.json"));
        let fields = match flow_dir.json::<TaskFields>(&path) {
            Err(_)
                if flow_dir
                    .json::<serde_json::Value>(&path)
                    .is_ok_and(|other| other.is_some_and(|other| other["id"].is_null())) =>
            {
                None
            }
            other => other?.filter(|fields| fields.id.is_some()),
        };
        let Some(TaskFields { title, mut status, priority, depends_on, deps, .. }) = fields else {
            return Ok(None);
        };
        if live_states.contains(&format!("{id}.state.json")) {
            status =
                self.live_state(id)?.and_then(|state| state["status"].as_str().map(String::from)).or(status);
        }
        let status = status.map_or("todo".into(), |word| word.trim().to_lowercase());
        let depends_on = depends_on.or(deps).unwrap_or_default();
        Ok(Some(Task { id: id.clone(), title, status, priority, depends_on }))
    }

    /// Flow-Next keeps a task's live status outside the tree, and that outranks the committed one.
    fn live_state(&self, id: &TaskId) -> Result<Option<serde_json::Value>> {
        let path = self.state_path(id);
        files::read_within(&path, MAX_FILE_BYTES)?
            .map(|bytes| flow_dir::parse(&bytes, || path.clone()))
            .transpose()
    }

    fn state_path(&self, id: &TaskId) -> PathBuf {
        self.state_folder().join(format!("{id}.state.json"))
    }

    fn state_folder(&self) -> PathBuf {
        std::env::var_os("FLOW_STATE_DIR")
            .map_or_else(|| self.repo.common_dir.join("flow-state"), PathBuf::from)
            .join("tasks")
    }
}
