//! Finds names that differ only by case, and symlinks that lead nowhere. Both depend on other files, so this stage is
//! not `per-file`. It reads no file's bytes but those of `.gitmodules`.

mod case;
mod links;
mod scope;
mod tree;

use stagekeep_sdk::{Finding, Input, Outcome, Result};

use crate::links::End;
use crate::scope::Scope;
use crate::tree::Tree;

stagekeep_sdk::stage!(run);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Config {
    disable: Vec<String>,
}

fn run(input: Input) -> Result<Outcome> {
    let Config { disable } = input.config()?;
    let report = |finding: Finding, rule: &str, path: &str| {
        if !disable.iter().any(|off| off == rule) {
            finding.rule(rule).file(path).report();
        }
    };
    let tree = Tree::read()?;
    let mut scope = Scope::new(&tree, &input.files);

    for names in case::conflicts(&tree) {
        for (at, name) in names.iter().enumerate() {
            if let Some(path) = scope.first_within(name)? {
                let other = names[usize::from(at == 0)];
                let message = format!("`{name}` and `{other}` are one name on macOS and Windows; rename one");
                report(Finding::error(message), "case-conflict", &path);
            }
        }
    }
    for (link, target) in tree.links() {
        let (finding, rule, missing) = match links::follow(&tree, link) {
            End::Found => continue,
            End::Outside => {
                let message = format!("the link leads out of the repository, to `{target}`");
                (Finding::warning(message), "outside-link", None)
            }
            End::Loop => (Finding::error("the link leads in a circle"), "broken-link", None),
            End::Missing(path) => {
                let message = format!("the link leads to `{target}`, which is missing, ignored or excluded");
                (Finding::error(message), "broken-link", Some(path))
            }
        };
        if scope.first_within(link)?.is_some()
            || missing.map_or(Ok(false), |path| scope.has_removed(&path))?
        {
            report(finding, rule, link);
        }
    }
    Ok(Outcome::pass())
}
