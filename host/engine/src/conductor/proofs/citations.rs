//! The `citations` proof: a text cites at least one `path:line`, and each that it cites exists.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Judgement;
use crate::base::Result;
use crate::base::text::{clip, count};
use crate::repo::RepoPath;
use crate::view::Tree;

pub(super) fn judge(tree: &Tree, text: &Value) -> Result<Judgement> {
    let text = text.as_str().map_or_else(|| text.to_string().replace("\\n", "\n"), String::from);
    let files = tree.whole()?;
    // A bare word before a colon counts as a path only if the tree has that file, which rules out `localhost:80`.
    let is_path = |path: &str| {
        let is_host = [".com", ".org", ".net", ".io", ".dev"].iter().any(|end| path.ends_with(end));
        (path.contains(['.', '/']) && path.contains(char::is_alphabetic) && !is_host)
            || RepoPath::parse(path).is_ok_and(|path| files.find(&path).is_some())
    };
    let cited: BTreeSet<_> = citations(&text).filter(|(path, _)| is_path(path)).collect();
    if cited.is_empty() {
        return Ok(Judgement::Fails("it cites no `path:line`".into()));
    }
    for (path, line) in &cited {
        let Some(bytes) = RepoPath::parse(path).map_or(Ok(None), |path| tree.read(&path))? else {
            return Ok(Judgement::Fails(format!("it cites `{}`, which does not exist", clip(path, 200))));
        };
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').count();
        if !(1..=lines).contains(line) {
            return Ok(Judgement::Fails(format!(
                "it cites {path}:{line}, and that file has {}",
                count(lines, "line")
            )));
        }
    }
    Ok(Judgement::Holds(count(cited.len(), "citation")))
}

/// Each `word:line` in `text`. For a range of lines, this gives the last.
fn citations(text: &str) -> impl Iterator<Item = (&str, usize)> {
    let words = text.split(|c: char| c.is_whitespace() || "`'\"()[]<>,;*".contains(c));
    words.filter_map(|word| {
        let (path, rest) = word.trim_start_matches("./").split_once(':')?;
        let range = rest.split(|c: char| !c.is_ascii_digit() && c != '-').next()?;
        let line = range.split('-').filter_map(|number| number.parse().ok()).max()?;
        Some((path, line))
    })
}
