//! `[gates]` and `[[guard]]`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::policy::Globs;

const DOCS: [&str; 3] = ["**/*.{md,rst,adoc}", "docs/**/*.{txt,png,jpg,jpeg,gif,webp}", "LICENSE*"];

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Gates")]
pub struct GateSettings {
    /// Public SSH keys, as in a `.pub` file. With any, an answer has to be signed.
    #[serde(deserialize_with = "keys")]
    pub operators: Vec<String>,
    /// What a yes to `Verified?` also confirms.
    pub checklist: Vec<String>,
    /// The globs that `--docs` may change.
    docs: Option<Globs>,
    /// Where `dev` answers; `{port}` is filled in.
    url: Option<String>,
    /// How long `dev` has to answer. By default, `60s`.
    #[serde(deserialize_with = "super::command::timeout")]
    #[schemars(with = "Option<String>")]
    health_wait: Option<Duration>,
}

/// One of the project's own rules, with its reason.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "GuardShape")]
pub struct Guard {
    pub rule: Rule,
    /// A person may let it through.
    pub asks: bool,
    pub reason: String,
}

#[derive(Debug, Clone)]
pub enum Rule {
    Paths(Globs),
    Commands(regex::Regex),
}

/// It has a `reason`, and one of the other keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Guard")]
pub(super) struct GuardShape {
    /// Globs that may not change.
    forbid: Option<Globs>,
    /// Globs that change only with a person's yes.
    protect: Option<Globs>,
    /// A regular expression for commands that the driving agent may not run.
    deny: Option<String>,
    /// As `deny`, for commands that it has to ask about.
    confirm: Option<String>,
    /// What the agent or the person is told.
    reason: String,
}

impl GateSettings {
    pub(crate) fn is_doc(&self, path: &str) -> bool {
        static USUAL: std::sync::LazyLock<Globs> =
            std::sync::LazyLock::new(|| Globs::parse(DOCS).unwrap_or_default());
        self.docs.as_ref().unwrap_or(&USUAL).covers(path)
    }

    pub fn url(&self, port: u16) -> String {
        self.url.as_deref().unwrap_or("http://127.0.0.1:{port}/").replace("{port}", &port.to_string())
    }

    pub fn health_wait(&self) -> Duration {
        self.health_wait.unwrap_or(Duration::from_secs(60))
    }
}

impl Guard {
    pub fn covers_path(&self, path: &str) -> bool {
        matches!(&self.rule, Rule::Paths(globs) if globs.covers(path))
    }

    pub fn covers_command(&self, line: &str) -> bool {
        matches!(&self.rule, Rule::Commands(pattern) if pattern.is_match(line))
    }
}

impl TryFrom<GuardShape> for Guard {
    type Error = String;

    fn try_from(GuardShape { forbid, protect, deny, confirm, reason }: GuardShape) -> Result<Self, String> {
        let asks = protect.is_some() || confirm.is_some();
        let rule = match (forbid, protect, deny, confirm) {
            (Some(globs), None, None, None) | (None, Some(globs), None, None) => Rule::Paths(globs),
            (None, None, Some(pattern), None) | (None, None, None, Some(pattern)) => Rule::Commands(
                regex::Regex::new(&pattern).map_err(|error| error.to_string().replace('\n', " "))?,
            ),
            _ => return Err("a guard has exactly one of `forbid`, `protect`, `deny` and `confirm`".into()),
        };
        Ok(Self { rule, asks, reason })
    }
}

fn keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let plain = |key: String| {
        let words: Vec<_> = key.split_whitespace().collect();
        let is_key = matches!(words[..], [kind, body, ..] if ["ssh-", "ecdsa-", "sk-"].iter().any(|start| kind.starts_with(start)) && body.starts_with("AAAA"));
        is_key.then(|| words.join(" ")).ok_or_else(|| {
            de::Error::custom("an operator is the line in a `.pub` file, such as \"ssh-ed25519 AAAA… name\"")
        })
    };
    Vec::<String>::deserialize(deserializer)?.into_iter().map(plain).collect()
}
