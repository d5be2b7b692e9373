//! `replaces`: a stage or a route that runs wherever another one is named.

use std::collections::BTreeMap;

use toml::Spanned;

use super::shapes::{Located, StageShape};
use super::stage::CONTEXT;
use super::{Action, Config};
use crate::base::Result;
use crate::base::text::suggest;
use crate::base::toml_file::TomlFile;
use crate::policy::Name;

/// The `replaces` keys of the stages, or those of the routes. They form no cycle.
#[derive(Default)]
pub(super) struct Replacements {
    /// The name of each replacement, by the name that it replaces.
    by_replaced: BTreeMap<Name, Name>,
}

impl Replacements {
    /// `keys` has each table's name and its `replaces`. `kind` is "stage" or "route", and `known` has all of that kind.
    pub fn build(kind: &str, keys: &[(Name, Located<Name>)], known: &[Name]) -> Result<Self> {
        let mut replacements = Self::default();
        for (name, key) in keys {
            let replaced = &key.value;
            if !known.contains(replaced) {
                return Err(key
                    .error(format!("there is no {kind} `{replaced}` to replace"))
                    .hints(suggest(replaced.as_str(), known))
                    .hint("a stage can replace only a stage, and a route only a route"));
            }
            if let Some(other) = replacements.by_replaced.get(replaced) {
                return Err(key
                    .error(format!("`{other}` and `{name}` both replace the {kind} `{replaced}`"))
                    .hint("take `replaces` out of one of them"));
            }
            if replacements.resolve(name) == replaced {
                let cycle = replacements.chain(name).map(|link| format!("`{link}`")).collect::<Vec<_>>();
                let cycle = cycle.join(" is replaced by ");
                return Err(key.error(format!(
                    "{kind}s replace each other in a circle: {cycle} is replaced by `{name}`"
                )));
            }
            replacements.by_replaced.insert(replaced.clone(), name.clone());
        }
        Ok(replacements)
    }

    /// The name that runs in place of `name`, which is `name` itself unless that is replaced.
    pub fn resolve<'a>(&'a self, name: &'a Name) -> &'a Name {
        self.chain(name).last().unwrap_or(name)
    }

    /// The name that `name` replaces.
    pub fn replaced_by(&self, name: &Name) -> Option<&Name> {
        self.by_replaced.iter().find(|(_, replacement)| *replacement == name).map(|(replaced, _)| replaced)
    }

    /// `name`, its replacement, the replacement of that, and so on.
    fn chain<'a>(&'a self, name: &'a Name) -> impl Iterator<Item = &'a Name> {
        std::iter::successors(Some(name), |name| self.by_replaced.get(*name))
    }

    /// Each replaced name and its direct replacement, with the start of every chain before its later links.
    fn in_order(&self) -> Vec<(Name, Name)> {
        let starts = self.by_replaced.keys().filter(|name| self.replaced_by(name).is_none());
        let links = starts.flat_map(|start| self.chain(start).zip(self.chain(start).skip(1)));
        links.map(|(replaced, replacement)| (replaced.clone(), replacement.clone())).collect()
    }
}

/// Refuses a setting for a bundled stage that is replaced. It would silently do nothing.
pub(super) fn refuse_unused_settings(
    file: &TomlFile,
    stages: &BTreeMap<Spanned<Name>, StageShape>,
    keys: &[(Name, Located<Name>)],
) -> Result<()> {
    for (replacement, Located { value: replaced, .. }) in keys {
        let Some(table) = stages.iter().find(|(name, _)| name.get_ref() == replaced).map(|(_, table)| table)
        else {
            continue;
        };
        let is_bundled = table.source.is_none() && table.uses.is_none();
        if is_bundled && let Some(key) = table.config.keys().find(|key| key.get_ref() != CONTEXT) {
            let message =
                format!("this setting would never be used, since `{replacement}` replaces `{replaced}`");
            return Err(file.error(key.span(), message).hint(format!("move it to [stages.{replacement}]")));
        }
    }
    Ok(())
}

impl Config {
    /// Makes every route step run the replacement of the stage that it names. A replacement gets the variables,
    /// limits and agent of the stage that it replaces, where it sets none itself, and nothing of the grant.
    pub(super) fn replace_stages(&mut self, keys: &[(Name, Located<Name>)]) -> Result<()> {
        self.stage_replacements = Replacements::build("stage", keys, &self.stage_names())?;
        for (replaced, replacement) in self.stage_replacements.in_order() {
            if let Some(replaced) = self.stages.get(&replaced).map(|table| table.value.clone())
                && let Some(table) = self.stages.get_mut(&replacement)
            {
                table.value.inherit_from_replaced(&replaced);
            }
            if let Some(agent) = self.agents.by_stage.get(&replaced).cloned() {
                self.agents.by_stage.entry(replacement).or_insert(agent);
            }
        }
        for step in self.routes.values_mut().flat_map(|route| &mut route.steps) {
            if let Action::Stage(name) = &mut step.action {
                *name = self.stage_replacements.resolve(name).clone();
            }
        }
        Ok(())
    }

    /// Gives every replaced route the steps of its replacement. It keeps its name and its place in the route table.
    pub(super) fn replace_routes(&mut self, keys: &[(Name, Located<Name>)]) -> Result<()> {
        let names: Vec<_> = self.routes.keys().cloned().collect();
        self.route_replacements = Replacements::build("route", keys, &names)?;
        for (name, key) in keys {
            let replacement = self.routes[self.route_replacements.resolve(name)].clone();
            let Some(route) = self.routes.get_mut(&key.value) else { continue };
            if route.is_bundled_with_own_steps {
                return Err(key
                    .error(format!(
                        "[routes.{}] sets steps that would never run, since `{name}` replaces it",
                        key.value
                    ))
                    .hint(format!("move them to [routes.{name}]")));
            }
            route.description = replacement.description;
            route.keep_going = replacement.keep_going;
            route.steps = replacement.steps;
            route.is_the_projects = true;
        }
        Ok(())
    }

    /// The stage that runs wherever `name` is named, which is `name` itself unless that is replaced.
    pub fn stage_in_place_of(&self, name: &Name) -> Name {
        self.stage_replacements.resolve(name).clone()
    }

    /// The stage that the stage `name` replaces.
    pub fn stage_replaced_by(&self, name: &Name) -> Option<&Name> {
        self.stage_replacements.replaced_by(name)
    }

    /// The route that the route `name` replaces.
    pub fn route_replaced_by(&self, name: &Name) -> Option<&Name> {
        self.route_replacements.replaced_by(name)
    }
}
