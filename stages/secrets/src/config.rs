//! What the project has excused. Nothing in a scanned file can add to it, so a change cannot excuse
//! itself.

use crate::secret::Secret;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Config {
    allow: Vec<String>,
    disable: Vec<String>,
}

impl Config {
    pub fn allows(&self, secret: &Secret) -> bool {
        self.disable.iter().any(|rule| rule == secret.rule) || self.allow.contains(&secret.fingerprint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{key, providers};

    #[test]
    fn a_secret_is_excused_by_its_fingerprint_or_its_rule() {
        let [one, other] = [b"one", b"two"].map(|value| Secret::new("npm", "npm token", 0..0, value));
        let by_fingerprint = Config { allow: vec![one.fingerprint.clone()], ..Config::default() };
        assert!(by_fingerprint.allows(&one) && !by_fingerprint.allows(&other));
        assert!(Config { disable: vec!["npm".into()], ..Config::default() }.allows(&one));
        assert!(!Config { disable: vec!["pypi".into()], ..Config::default() }.allows(&one));
    }

    #[test]
    fn the_manifest_lists_exactly_the_rules() {
        let (_, list) = include_str!("../stage.toml").split_once("items.enum = ").unwrap();
        let listed: Vec<_> = list.split('"').skip(1).step_by(2).collect();
        let mut rules: Vec<_> =
            providers::FORMATS.iter().map(|format| format.rule).chain([key::RULE]).collect();
        rules.sort_unstable();
        rules.dedup();
        assert_eq!(listed, rules);
    }
}
