//! Renders one run as a self-contained HTML page. Every value is escaped, and the page may load or run nothing.

mod content;

use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};

use crate::base::text::is_deceptive;
use crate::base::{Error, Result};
use crate::journal::RunId;
use crate::repo::Repo;

pub fn render(repo: &Repo, id: &RunId) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    let page = templates.render_str(include_str!("page.html"), Serde(content::of_run(repo, id)?));
    let page = page.map_err(|error| Error::failed(format!("cannot write the page: {error:#}")))?;
    // Escape control and bidirectional characters, which could hide or reorder text. The template itself has none.
    let escaped = |c: char| {
        if is_deceptive(c) && !"\n\t".contains(c) { c.escape_default().to_string() } else { c.into() }
    };
    Ok(page.replace("\r\n", "\n").chars().map(escaped).collect())
}
