//! Clients cut the middle out of a long tool result, so a long prompt is handed over as a file.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::{Result, files};

/// Codex keeps about 10,000 tokens of a result, which also holds the schema and the steps so far.
pub const MAX_INLINE_BYTES: usize = 16_000;

/// Moves the prompt and context of `step`, as `agent get` gives it, to a file if they are long.
pub fn move_to_file(step: &mut Value) -> Result<()> {
    let (Some(prompt), Some(folder), Some(name)) =
        (step["prompt"].as_str(), step["folder"].as_str(), step["step"].as_str())
    else {
        return Ok(());
    };
    let context = &step["context"];
    if prompt.len() + context.to_string().len() <= MAX_INLINE_BYTES {
        return Ok(());
    }
    let mut text = prompt.to_owned();
    if context.as_object().is_some_and(|values| !values.is_empty()) {
        text += &format!("\n\n# Values that go with it\n\n{context:#}\n");
    }
    // The file goes beside the worktree. There the client may read it, it doesn't count as an edit, and it is
    // removed with the worktree.
    let path = Path::new(folder).with_file_name(format!(".prompt-{name}.md"));
    files::write_whole(&path, text.as_bytes())?;
    step["prompt"] = json!(format!(
        "This step's prompt is in the file {}. Read all {} lines of it, in parts if your tool cuts long output, and do what it says.",
        path.display(),
        text.lines().count()
    ));
    step["prompt_file"] = json!(path.to_string_lossy());
    step["context"] = json!({});
    Ok(())
}
