//! What the input names, as far as the host can see for itself. Looking writes nothing.

use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::conductor::Proposal;
use crate::config::{Config, Fact, Variables};
use crate::forge::{self, PullRequest};
use crate::journal::runs;
use crate::repo::{Repo, branches, history};
use crate::store::{Spec, SpecId, Store, TaskId};

/// A name in a longer text is only being talked about.
const MAX_NAMING_BYTES: usize = 300;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Named {
    /// Where the input was read from.
    pub file: Option<String>,
    pub spec: Option<SpecId>,
    /// That spec has open questions.
    pub questions: bool,
    pub pull: Option<u64>,
    pub ticket: Option<u64>,
    pub branch: Option<String>,
    /// What merging the branch or pull request would bring together.
    pub change: Option<Proposal>,
}

impl Named {
    /// Reads it back from a run's variables, where routes see it as `found`.
    pub fn among(variables: &Variables) -> Self {
        variables.0.get("found").and_then(|found| Self::deserialize(found).ok()).unwrap_or_default()
    }

    pub fn put_in(&self, variables: &mut Variables) {
        variables.set("found", serde_json::json!(self));
    }

    pub fn has(&self, fact: Fact) -> bool {
        match fact {
            Fact::Spec => self.spec.is_some(),
            Fact::Pull => self.pull.is_some(),
            Fact::Ticket => self.ticket.is_some(),
            Fact::Branch => self.branch.is_some(),
        }
    }

    pub fn in_text(repo: &Repo, config: &Config, text: &str) -> Result<Self> {
        let mut found = Self::default();
        let (text, store) = (text.trim(), Store::new(repo));
        if text.is_empty() || text.len() > MAX_NAMING_BYTES || text.contains('\n') {
            return Ok(found);
        }
        let words: Vec<_> = text
            .split_whitespace()
            .map(|word| word.trim_matches(|c| "`'\"<>(),;:?!".contains(c)).trim_end_matches('.'))
            .collect();
        let mut spec = named_spec(&store, &words)?;
        let mut branch = None;
        if spec.is_none() {
            let pull = found.look_at_forge(repo, config, &words)?;
            branch = pull.filter(|pull| !pull.is_from_fork).map(|pull| pull.branch);
            if found.pull.is_none() {
                found.look_at_branches(repo, config, &words)?;
                branch.clone_from(&found.branch);
            }
        }
        if let Some(branch) = branch {
            spec = store.specs()?.into_iter().find(|spec| spec.branch() == branch && spec.is_under_way());
            // A spec's pull request is judged by its own evidence.
            if spec.is_some() {
                found.pull = None;
            }
        }
        if let Some(spec) = spec {
            let is_idle = !runs::unfinished(repo)?.iter().any(|run| run.builds(spec.id.as_str()));
            let has_questions = !store.open_questions(&spec)?.is_empty()
                || (!spec.fields.ready && store.has_unmarked_questions(&spec)?);
            found.questions = is_idle && spec.is_open() && has_questions;
            found.spec = Some(spec.id);
        }
        Ok(found)
    }

    fn look_at_forge(&mut self, repo: &Repo, config: &Config, words: &[&str]) -> Result<Option<PullRequest>> {
        let is_hosted = config.forge.is_hosted();
        let number = |word: &str| word.strip_prefix('#').unwrap_or(word).parse::<u64>().ok();
        let after = |nouns: &[&str]| {
            words
                .windows(2)
                .filter(|pair| nouns.contains(&pair[0].to_lowercase().as_str()))
                .find_map(|pair| number(pair[1]))
        };
        let mut pull = after(&["pr", "pull"]);
        let mut ticket = if is_hosted { after(&["issue", "ticket"]) } else { None };
        pull = pull.or(words.iter().find_map(|word| number(word.strip_prefix("local:")?)));
        let url = words.iter().find(|word| is_hosted && word.contains("://"));
        let bare = words
            .iter()
            .filter(|word| words.len() == 1 || word.starts_with('#'))
            .find_map(|word| number(word));
        if pull.or(ticket).or(bare).is_none() && url.is_none() {
            return Ok(None);
        }
        let forge = forge::connect(repo, &config.forge)?;
        if let Some((url, number)) = url.and_then(|url| Some((url, forge.remote()?.number_in(url).ok()?))) {
            let is_under = |folder: &str| url.contains(&format!("/{folder}/{number}")).then_some(number);
            (pull, ticket) = (is_under("pull").or(is_under("pulls")), is_under("issues"));
        }
        let found = match (pull, ticket) {
            (Some(number), _) if words.len() <= 2 => Some(forge.pull(&number.to_string())?),
            (_, Some(_)) => None,
            // Pull requests and tickets share their numbers. If the forge is down, reading the ticket says so.
            _ => pull.or(bare).and_then(|number| forge.pull(&number.to_string()).ok()),
        };
        self.pull = found.as_ref().map(|pull| pull.number);
        self.ticket = if is_hosted && found.is_none() { ticket.or(bare) } else { ticket };
        Ok(found)
    }

    fn look_at_branches(&mut self, repo: &Repo, config: &Config, words: &[&str]) -> Result<()> {
        let names = branches::names(repo)?;
        let is_commit = |word: &str| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let revision = |word: &str| {
            [word.to_owned(), format!("origin/{word}")]
                .into_iter()
                .find(|name| names.contains(name) || is_commit(name))
        };
        let named: Vec<_> = words.iter().filter_map(|word| Some((*word, revision(word)?))).collect();
        if named.is_empty() {
            return Ok(());
        }
        let base_name = config.forge.base_in(repo)?;
        let Some((word, revision)) = named.iter().min_by_key(|(word, _)| *word == base_name) else {
            return Ok(());
        };
        let is_hosted = config.forge.is_hosted();
        let base = branches::last_seen(repo, &base_name, is_hosted)?;
        if let Some((head, base)) = history::find_commit(repo, revision)?.zip(base) {
            self.branch = Some((*word).into());
            self.change = Some(Proposal { head, base });
        }
        Ok(())
    }
}

fn named_spec(store: &Store, words: &[&str]) -> Result<Option<Spec>> {
    for word in words {
        let lower = word.to_lowercase();
        let stem = lower
            .rsplit_once(".flow/specs/")
            .map_or(&*lower, |(_, name)| name.trim_end_matches(".md").trim_end_matches(".json"));
        let Some(id) = TaskId::parse(stem).map(|task| task.spec).or(SpecId::parse(stem)) else { continue };
        match store.find(id.as_str()) {
            Ok(spec) => return Ok(Some(spec)),
            // A mistyped id is no idea to capture, and no ticket.
            Err(error) if id.native_number().is_some() && words.len() <= 2 => return Err(error),
            Err(_) => {}
        }
    }
    Ok(None)
}
