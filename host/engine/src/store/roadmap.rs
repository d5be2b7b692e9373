//! `.flow/roadmap.md`: a Markdown checklist of ideas that are not specs yet. Other lines are left alone.

use serde::Serialize;

use super::{FlowDir, SpecId, Store, in_store};
use crate::base::{Error, Result};

const FILE: &str = "roadmap.md";

#[derive(Debug, Clone, Serialize)]
pub struct Item {
    /// The item's position in the list, from 1.
    pub number: usize,
    pub text: String,
    pub is_done: bool,
    /// The spec that `roadmap pick` made from the item.
    pub spec: Option<SpecId>,
    /// The bytes of the file from the item's checkbox to the end of its line.
    #[serde(skip)]
    span: std::ops::Range<usize>,
}

fn items(text: &str) -> Vec<Item> {
    let mut found = Vec::new();
    let mut at = 0;
    for line in text.split_inclusive('\n') {
        let boxed = line
            .trim_start()
            .strip_prefix(['-', '*', '+'])
            .map(str::trim_start)
            .filter(|rest| ["[ ]", "[x]", "[X]"].iter().any(|mark| rest.starts_with(mark)));
        if let Some(rest) = boxed {
            let words = rest[3..].trim();
            let picked = words.strip_suffix(')').and_then(|words| words.rsplit_once(" (spec "));
            let (words, spec) = picked
                .and_then(|(words, id)| Some((words, Some(SpecId::parse(id)?))))
                .unwrap_or((words, None));
            let span = at + line.len() - rest.len()..at + line.trim_end().len();
            found.push(Item {
                number: found.len() + 1,
                text: words.into(),
                is_done: !rest.starts_with("[ ]"),
                spec,
                span,
            });
        }
        at += line.len();
    }
    found
}

impl Store {
    pub fn roadmap(&self) -> Result<Vec<Item>> {
        Ok(items(&FlowDir::open(&self.repo.root)?.text(&in_store(FILE))?.unwrap_or_default()))
    }

    pub fn roadmap_item(&self, number: usize) -> Result<Item> {
        let missing = || Error::input(format!("the roadmap has no item {number}")).next("stagekeep roadmap");
        self.roadmap()?.into_iter().find(|item| item.number == number).ok_or_else(missing)
    }

    pub fn add_to_roadmap(&self, words: &str) -> Result<()> {
        let words = super::edit::one_line(words)?;
        self.edit_roadmap(|text| *text = format!("{}\n- [ ] {words}\n", text.trim_end()))
    }

    pub fn mark_on_roadmap(&self, number: usize, is_done: bool, spec: Option<&SpecId>) -> Result<()> {
        self.edit_roadmap(|text| {
            if let Some(item) = items(text).into_iter().find(|item| item.number == number) {
                let picked =
                    spec.or(item.spec.as_ref()).map(|spec| format!(" (spec {spec})")).unwrap_or_default();
                text.replace_range(
                    item.span,
                    &format!("[{}] {}{picked}", if is_done { 'x' } else { ' ' }, item.text),
                );
            }
        })
    }

    fn edit_roadmap(&self, change: impl FnOnce(&mut String)) -> Result<()> {
        let _lock = self.lock()?;
        let mut flow_dir = FlowDir::open(&self.repo.root)?;
        let mut text = flow_dir.text(&in_store(FILE))?.unwrap_or("# Roadmap\n".into());
        change(&mut text);
        flow_dir.put(&in_store(FILE), Some(text.as_bytes()))
    }
}
