use stagekeep_sdk::report::Decision;
use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::specs::{self, NewTask};
use stagekeep_sdk::{Brief, Input, Outcome, Result, json};

stagekeep_sdk::stage!(run);

#[derive(serde::Deserialize)]
struct Answer {
    tasks: Vec<Task>,
    #[serde(default)]
    decisions: Vec<Decision>,
    #[serde(default)]
    questions: Vec<String>,
}

#[derive(serde::Deserialize)]
struct Task {
    title: String,
    description: String,
    acceptance: Vec<String>,
    #[serde(default)]
    after: Vec<u32>,
}

fn run(input: Input) -> Result<Outcome> {
    let (spec, variables) = (specs::own()?, input.variables::<Value>()?);
    let texts = json!({"type": "array", "items": {"type": "string"}});
    let schema = json!({
        "type": "object",
        "required": ["tasks"],
        "properties": {
            "decisions": Decision::list_schema(),
            "questions": texts,
            "tasks": {"type": "array", "maxItems": 100, "items": {
                "type": "object",
                "required": ["title", "description", "acceptance"],
                "properties": {
                    "acceptance": texts,
                    "after": {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 100}},
                    "description": {"type": "string"},
                    "title": {"type": "string", "minLength": 1, "maxLength": 72},
                },
            }},
        },
    });
    let answer: Answer = Brief::new(include_str!("prompt.md"))
        .project_instructions(&input)?
        .plan(&spec)
        .quote("What was wrong with the earlier plan", variables["last_failure"].as_str().unwrap_or_default())
        .prompt()
        .json()
        .schema(&schema)
        .ask()?;

    answer.decisions.iter().for_each(Decision::report);
    if answer.tasks.is_empty() {
        answer.questions.iter().try_for_each(|question| specs::add_question(question))?;
        return Ok(answer
            .questions
            .first()
            .map_or(Outcome::fail("the plan has no tasks"), Outcome::needs_human));
    }
    let task = |task: Task| NewTask {
        acceptance: task.acceptance.iter().map(|line| format!("- [ ] {line}\n")).collect(),
        title: task.title,
        description: task.description,
        after: task.after,
    };
    // A plan that the host refuses is the agent's to do again.
    Ok(match specs::set_plan(&answer.tasks.into_iter().map(task).collect::<Vec<_>>()) {
        Ok(ids) => Outcome::pass().because(ids.join(", ")).with("tasks", ids),
        Err(why) => Outcome::fail(why.to_string()),
    })
}
