//! Our command in `lefthook-local.yml`, the personal config that lefthook lays over the project's.

use super::{Action, Done, block, script};
use crate::base::{Error, Result, files};
use crate::repo::{Repo, RepoPath, listing};

const FILE: &str = "lefthook-local.yml";

pub fn install(repo: &Repo, command: &str, done: &mut Done) -> Result<()> {
    // A JSON string is a YAML string too.
    let entry = format!("    stagekeep:\n      run: {}\n", serde_json::json!(command));
    let lines = format!("pre-commit:\n  commands:\n{entry}");
    let name = local_config(repo)?;
    let path = repo.root.join(&name);
    let text = script::editable_text(&path)?.unwrap_or_default();
    let is_yaml = name.ends_with(".yml") || name.ends_with(".yaml");
    let new = match block::replaced(&text, &lines) {
        Some(new) => new,
        None if is_yaml && !text.contains("pre-commit") && (text.is_empty() || text.ends_with('\n')) => {
            text + &block::marked(&lines)
        }
        None => {
            return Err(Error::input(format!(
                "lefthook runs the hooks here, and `{name}` was left as it is"
            ))
            .hint("add this command to it:")
            .quote("", &lines));
        }
    };
    script::write(&path, &new, 0o644, done)?;

    let in_tree = RepoPath::root().join(&name);
    if listing::ignored(repo, &[in_tree])?.is_empty() {
        let exclude = repo.common_dir.join("info/exclude");
        let mut text = script::editable_text(&exclude)?.unwrap_or_default();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        script::write(&exclude, &format!("{text}/{name}\n"), 0o644, done)?;
    }
    done.notes
        .push(format!("lefthook runs it, from `{name}`. A linked worktree needs `setup git` of its own"));
    Ok(())
}

pub fn remove(repo: &Repo, done: &mut Done) -> Result<()> {
    let path = repo.root.join(local_config(repo)?);
    match block::removed(&script::text_of(&path)) {
        Some(rest) if rest.is_empty() => {
            files::remove_tree(&path).map(|()| done.touch(Action::Removed, path))
        }
        Some(rest) => script::write(&path, &rest, 0o644, done),
        None => Ok(()),
    }
}

/// The personal config that is there, since lefthook reads only one. Otherwise the usual name.
fn local_config(repo: &Repo) -> Result<String> {
    for folder in ["", ".config/"] {
        let is_config = |name: &String| {
            let extension = name.trim_start_matches('.').strip_prefix("lefthook-local.");
            matches!(extension, Some("yml" | "yaml" | "toml" | "json" | "jsonc"))
        };
        if let Some(name) = files::names_in(&repo.root.join(folder))?.into_iter().find(is_config) {
            return Ok(format!("{folder}{name}"));
        }
    }
    Ok(FILE.into())
}
