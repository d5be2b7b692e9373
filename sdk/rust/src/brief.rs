//! A prompt made of your instructions and other people's material.

use crate::agent::Prompt;
use crate::specs::Spec;
use crate::{Input, Result, repo};

const INSTRUCTION_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md"];
const MAX_INSTRUCTIONS: u32 = 32 * 1024;

#[derive(Debug, Clone)]
#[must_use]
pub struct Brief(String);

impl Brief {
    pub fn new(instructions: &str) -> Self {
        Self(instructions.trim_end().to_owned() + "\n")
    }

    /// Adds `text` under a heading, in a fence that nothing in it can close. Empty text adds nothing.
    pub fn quote(mut self, heading: &str, text: &str) -> Self {
        if !text.trim().is_empty() {
            let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            self.0 += &format!("\n# {heading}\n\n{fence}\n{}\n{fence}\n", text.trim_end());
        }
        self
    }

    /// A variable as it reads best in a prompt: text as it is, a list of them a line each, and null as nothing.
    pub fn text_of(value: &serde_json::Value) -> String {
        match value {
            serde_json::Value::Null => String::new(),
            serde_json::Value::String(text) => text.clone(),
            serde_json::Value::Array(items) => items.iter().map(|item| Self::text_of(item) + "\n").collect(),
            other => other.to_string(),
        }
    }

    /// Adds the spec, the list of its tasks if it has several, and the one that `task` names.
    pub fn spec(self, spec: Option<&Spec>, task: Option<&str>) -> Self {
        let Some(spec) = spec else { return self };
        let is_this = |id: &str| Some(id) == task;
        let line = |other: &crate::specs::Task| {
            format!(
                "{} [{}] {}\n",
                other.id,
                if is_this(&other.id) { "this one" } else { &other.status },
                other.title
            )
        };
        let list: String = spec.tasks.iter().filter(|_| spec.tasks.len() > 1).map(line).collect();
        let body =
            spec.tasks.iter().find(|other| is_this(&other.id)).map_or("", |own| without_results(&own.body));
        self.quote("The spec", &spec.body).quote("Its tasks", &list).quote("The task", body)
    }

    /// Adds the spec and the whole text of each of its tasks.
    pub fn plan(self, spec: &Spec) -> Self {
        let task = |task: &crate::specs::Task| {
            format!("{}\nAfter: {}\n\n", without_results(&task.body).trim_end(), task.depends_on.join(", "))
        };
        self.quote("The spec", &spec.body).quote("The plan", &spec.tasks.iter().map(task).collect::<String>())
    }

    /// Adds what the project tells its contributors, and `instructions` from the stage's config.
    pub fn project_instructions(mut self, input: &Input) -> Result<Self> {
        let config: serde_json::Value = input.config()?;
        self = self.quote(
            "The project's instructions for this step",
            config["instructions"].as_str().unwrap_or_default(),
        );
        // With no `read` grant there is no commit to be told of, and listing would be a denial.
        let present = if input.head.is_some() || !input.files.is_empty() {
            repo::list_files("*.md")?
        } else {
            Vec::new()
        };
        let mut seen = Vec::new();
        INSTRUCTION_FILES.into_iter().filter(|file| present.iter().any(|path| path == file)).try_fold(
            self,
            |brief, file| {
                let bytes = repo::read_at(file, 0, MAX_INSTRUCTIONS)?;
                let text = if seen.contains(&bytes) {
                    String::new()
                } else {
                    String::from_utf8_lossy(&bytes).into_owned()
                };
                seen.push(bytes);
                Ok(brief.quote(&format!("The project's {file}"), &text))
            },
        )
    }

    pub fn prompt(self) -> Prompt {
        Prompt::new(self.0)
    }
}

/// A task's Markdown up to where its worker's own account begins.
fn without_results(task: &str) -> &str {
    task.split("\n## Done summary").next().unwrap_or_default()
}
