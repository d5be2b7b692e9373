//! Whether `check` runs any tests, and the commands that look as if they were meant to be checks.

use super::{Action, Command, Config};
use crate::policy::Name;

impl Config {
    /// Whether the route `check` runs a command that may be the project's tests: any but a linter or a formatter.
    pub fn runs_tests(&self) -> bool {
        let may_be_tests = |name: &Name, command: &Command| {
            let is_tool = ["lint", "format"].iter().any(|role| name.as_str().starts_with(role));
            !is_tool && !command.pass_files && !command.fixes
        };
        self.commands.iter().any(|(name, command)| may_be_tests(name, command) && self.is_run_by_check(name))
    }

    /// The commands that `check` passes over, and that have nearly the name of a check which the project lacks. Each
    /// comes with that name.
    pub fn nearly_checks(&self) -> Vec<(&Name, &'static str)> {
        let has_linter = self.checks().any(|name| name.as_str().starts_with("lint"));
        let lacking = [("test", !self.runs_tests()), ("lint", !has_linter)];
        let mut found = Vec::new();
        for (name, command) in &self.commands {
            if command.check.is_some() || self.is_run_by_check(name) || self.is_setup(name) {
                continue;
            }
            let near =
                lacking.iter().find(|(check, is_lacking)| *is_lacking && is_near(name.as_str(), check));
            found.extend(near.map(|(check, _)| (name, *check)));
        }
        found
    }

    fn is_setup(&self, name: &Name) -> bool {
        self.commands.values().any(|command| command.setup.as_ref() == Some(name))
    }

    fn is_run_by_check(&self, name: &Name) -> bool {
        let steps = self.route("check").map(|route| self.steps_under(route)).unwrap_or_default();
        self.checks().any(|check| check == name)
            || steps
                .iter()
                .any(|step| matches!(&step.action, Action::Prove(it) if it.command() == Some(name)))
    }
}

/// Whether one of the words in `name` has `check` at its start or its end, or is `check` with its letters swapped.
fn is_near(name: &str, check: &str) -> bool {
    let sorted = |word: &str| {
        let mut letters: Vec<_> = word.bytes().collect();
        letters.sort_unstable();
        letters
    };
    name.split(['-', '_']).any(|word| {
        let singular = word.strip_suffix('s').unwrap_or(word);
        word.starts_with(check)
            || (singular.ends_with(check) && word != "latest")
            || sorted(word) == sorted(check)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_has_the_word_in_it_or_its_letters_swapped() {
        for name in ["tests", "testing", "pytest", "unit-tests", "run_tests", "unittests", "tset"] {
            assert!(is_near(name, "test"), "{name}");
        }
        for name in ["dist", "text", "publish-latest", "setup"] {
            assert!(!is_near(name, "test"), "{name}");
        }
    }
}
