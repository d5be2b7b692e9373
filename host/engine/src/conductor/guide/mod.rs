//! Attended runs. The guide hands the input to the router, runs the row that it names, and builds the spec that
//! comes of it. It knows no row by name.

mod advice;
mod found;
mod stop;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
pub use stop::{Attended, Explanation};

use self::found::Found;
use super::change_proofs::Proposal;
use super::pilot::errand::{Errand, Purpose};
use super::pilot::{Orders, Pilot};
use super::{RunReport, Watcher};
use crate::base::text::{clip, shell_word};
use crate::base::{Error, Result};
use crate::config::{Action, Config, Fact, Route, Variables};
use crate::effects::Spending;
use crate::forge::{self, Consent};
use crate::journal::RunId;
use crate::policy::CONFIG_PATH;
use crate::repo::Repo;
use crate::store::{SpecId, Store};

const ROUTING: &str = "route";

pub struct Guide {
    repo: Repo,
    config: Arc<Config>,
    orders: Orders,
    spending: Arc<Spending>,
    watcher: Watcher,
    /// Those that came before the one that the stop is about.
    earlier: Vec<RunReport>,
}

/// What the person handed over.
pub struct Input {
    pub text: String,
    pub file: Option<String>,
}

impl Guide {
    pub fn new(repo: &Repo, orders: Orders, watcher: Watcher) -> Result<Self> {
        let config = Arc::new(Config::load(repo, orders.config_ref.as_deref())?);
        let spending = Arc::new(Spending::new(orders.budget.or(config.budget), orders.spent));
        let orders = Orders { taken: Some(orders.taken.unwrap_or_default()), ..orders };
        Ok(Self { repo: repo.clone(), config, orders, spending, watcher, earlier: Vec::new() })
    }

    /// `row` is the one that the person chose, if they did.
    pub fn take(mut self, input: Input, row: Option<&str>) -> Attended {
        let attempt = || {
            let variables = self.variables(input)?;
            match row {
                Some(row) => self.follow(row, variables),
                None => {
                    let run = self.errand(ROUTING, Purpose::Routing, &variables)?;
                    self.after_routing(run, variables)
                }
            }
        };
        let stop = { attempt }();
        self.finish(stop)
    }

    /// Goes on with an errand that was parked or cut off, and then with what follows it.
    pub fn resume(mut self, run: &RunId, errand: &Errand, variables: Variables) -> Attended {
        let stop =
            Errand::resume(&self.repo, run, &self.spending, &self.watcher).and_then(|run| {
                match errand.purpose {
                    Purpose::Row => self.after_row(&errand.route, run, variables),
                    _ => self.after_routing(run, variables),
                }
            });
        self.finish(stop)
    }

    pub fn resume_build(self, spec: &SpecId, consent: Consent) -> Attended {
        let stop = self.build(spec, consent);
        self.finish(stop)
    }

    pub fn explain(self, input: Input) -> Result<Explanation> {
        let variables = self.variables(input)?;
        let run = self.errand(ROUTING, Purpose::Explaining, &variables)?;
        if !run.status.is_ok() {
            return Err(run.error.unwrap_or_else(|| Error::failed(run.reason)));
        }
        let text = |key| Some(said(&run, key)?.as_str()?.to_owned());
        let others = said(&run, "others").and_then(|others| Deserialize::deserialize(others).ok());
        Ok(Explanation {
            route: text("route"),
            signal: text("signal").unwrap_or_default(),
            others: others.unwrap_or_default(),
        })
    }

    fn variables(&self, Input { text, file }: Input) -> Result<Variables> {
        let named =
            if file.is_some() { Found::default() } else { Found::in_text(&self.repo, &self.config, &text)? };
        let mut variables = Variables::default();
        variables.set("found", json!(Found { file, ..named }));
        variables.set("commands", self.config.commands.keys().map(|name| name.as_str()).collect::<Vec<_>>());
        set_input(&mut variables, text);
        Ok(variables)
    }

    fn errand(&self, route: &str, purpose: Purpose, variables: &Variables) -> Result<RunReport> {
        let mut variables = variables.clone();
        if purpose != Purpose::Row {
            let row = |(name, route): (_, &Route)| json!({"name": name, "for": route.row.about, "needs": route.row.needs, "matches": route.row.matches, "own": route.is_the_projects});
            variables.set("table", self.config.rows().map(row).collect::<Vec<_>>());
            variables.set("explain", purpose == Purpose::Explaining);
        }
        let subject = found_in(&variables).spec;
        // The same question must not stand open in two runs.
        if let Some((run, earlier)) = subject
            .as_ref()
            .filter(|_| purpose == Purpose::Row)
            .map(|spec| Errand::unfinished(&self.repo, purpose, spec))
            .transpose()?
            .flatten()
            && earlier.route == route
            && self.config.route(route)?.row.needs == Some(Fact::Spec)
        {
            return Errand::resume(&self.repo, &run, &self.spending, &self.watcher);
        }
        let errand = Errand { route: route.into(), purpose, orders: self.orders.clone(), subject, at: None };
        errand.start(&self.repo, &self.config, &variables, &self.spending, &self.watcher)
    }

    fn after_routing(&mut self, run: RunReport, mut variables: Variables) -> Result<Attended> {
        if !run.status.is_ok() {
            return Ok(Attended { taken: Vec::new(), ..Attended::of_run(run) });
        }
        let text = |key| Some(said(&run, key)?.as_str()?.to_owned());
        let row = text("route").filter(|name| self.config.rows().any(|(row, _)| row.as_str() == name));
        let row = row.ok_or_else(|| {
            Error::failed("the router named no row of the table")
                .hint("`stagekeep routes` lists them; pass one with `--route`")
        })?;
        if let Some(clarified) = text("input") {
            set_input(&mut variables, clarified);
        }
        variables.0.retain(|name, _| !matches!(name.as_str(), "table" | "explain"));
        self.earlier.push(run);
        self.follow(&row, variables)
    }

    fn follow(&mut self, name: &str, mut variables: Variables) -> Result<Attended> {
        let config = self.config.clone();
        let (route, mut found) = (config.route(name)?, found_in(&variables));
        self.orders.taken.get_or_insert_default().push(name.into());
        variables.set("row", name);
        if let Some(fact) = route.row.needs.filter(|&fact| !found.has(fact)) {
            return Err(Error::input(format!(
                "route `{name}` needs {}, and the input names none",
                fact.in_words()
            )));
        }
        self.require_commands(name, route)?;
        if let Some(number) = found.pull.filter(|_| route.row.needs == Some(Fact::Pull)) {
            let forge = forge::connect(&self.repo, &config.forge)?;
            let pull = forge.pull(&number.to_string())?;
            forge.fetch_head(&pull)?;
            found.change = forge.fetch(&pull.base)?.map(|base| Proposal { head: pull.head, base });
            variables.set("found", json!(found));
        }
        let is_idle = |step: &crate::config::Step| {
            step.when.as_ref().is_some_and(|when| when.holds(&variables) == Ok(false))
        };
        let run = if route.steps.iter().all(is_idle) {
            RunReport::of_nothing()
        } else {
            self.errand(name, Purpose::Row, &variables)?
        };
        self.after_row(name, run, variables)
    }

    /// Found now, before an agent is paid to write a spec that can't be built.
    fn require_commands(&self, name: &str, route: &Route) -> Result<()> {
        let build = route.row.builds.as_ref().map(|build| self.config.route(build.as_str())).transpose()?;
        for step in [route].into_iter().chain(build).flat_map(|route| self.config.steps_under(route)) {
            if let Action::Prove(proof) = &step.action
                && let Some(command) =
                    proof.command().filter(|command| !self.config.commands.contains_key(*command))
            {
                let error = Error::needs_person(format!(
                    "route `{name}` has to see that {proof}, and there is no such command"
                ));
                return Err(match self.config.exists() {
                    true => error.hint(format!(
                        "add `{command}` under [commands] in {CONFIG_PATH}, then run `stagekeep trust`"
                    )),
                    false => error
                        .hint(format!("run `stagekeep init`, and see that `{command}` is under [commands]"))
                        .next("stagekeep init"),
                });
            }
        }
        Ok(())
    }

    fn after_row(&mut self, name: &str, run: RunReport, mut variables: Variables) -> Result<Attended> {
        let config = self.config.clone();
        let (row, has_run) = (&config.route(name)?.row, run.run.is_some());
        let drafted: Vec<_> = run.steps.iter().flat_map(|step| step.drafted.clone()).collect();
        let named = found_in(&variables).spec.filter(|_| row.needs == Some(Fact::Spec));
        let spec = drafted.last().cloned().or(named);
        if !run.status.is_ok() {
            return Ok(Attended { taken: Vec::new(), spec, ..Attended::of_run(run) });
        }
        let store = Store::new(&self.repo);
        let has_questions = drafted.last().map_or(Ok(false), |draft| {
            store.open_questions(&store.find(draft.as_str())?).map(|open| !open.is_empty())
        })?;
        if let Some((build, spec)) = row.builds.as_ref().zip(spec.as_ref()) {
            if !drafted.is_empty() {
                store.set(&store.find(spec.as_str())?, json!({"built_by": build, "no_plan": true}))?;
            }
            if !has_questions {
                self.earlier.push(run);
                return self.build(spec, Consent::None);
            }
        }
        let mut stop = Attended { taken: Vec::new(), spec: spec.clone(), ..Attended::of_run(run) };
        if let Some(last) = drafted.last() {
            let ids: Vec<_> = drafted.iter().map(SpecId::as_str).collect();
            stop.reason = format!("your review of the draft {}, in .flow/specs/", ids.join(", "));
            stop.next =
                Some(format!("stagekeep {} {last}", if has_questions { "flow" } else { "spec ready" }));
        } else if !has_run {
            let (why, next) = advice::recommend(&self.repo, &config)?;
            (stop.reason, stop.next) = (why, Some(next));
        }
        variables.0.extend(spec.map(|spec| ("spec".into(), spec.as_str().into())));
        // One that names something which this run didn't make has nothing to recommend.
        stop.next = row
            .recommend
            .as_ref()
            .filter(|_| !has_questions)
            .and_then(|command| command.fill_with(&variables, shell_word).ok())
            .or(stop.next);
        Ok(stop)
    }

    fn build(&self, spec: &SpecId, consent: Consent) -> Result<Attended> {
        let orders =
            Orders { spec: Some(spec.to_string()), spent: self.spending.spent(), ..self.orders.clone() };
        Ok(Attended::of_pilot(
            Pilot::attended(&self.repo, orders, consent, self.watcher.clone())?.attend(spec),
        ))
    }

    fn finish(self, stop: Result<Attended>) -> Attended {
        let mut stop = stop.unwrap_or_else(Attended::stopped_by);
        stop.taken.splice(0..0, self.orders.taken.unwrap_or_default());
        stop.runs.splice(0..0, self.earlier);
        stop
    }
}

fn set_input(variables: &mut Variables, text: String) {
    let title = clip(text.trim().lines().next().unwrap_or_default(), 70);
    variables.set("task", json!({"id": null, "title": title, "request": text}));
    variables.set("input", text);
}

fn found_in(variables: &Variables) -> Found {
    variables.0.get("found").and_then(|found| Found::deserialize(found).ok()).unwrap_or_default()
}

/// The last result of this name that is set.
fn said<'a>(run: &'a RunReport, key: &str) -> Option<&'a Value> {
    run.current().filter_map(|step| step.results.0.get(key)).filter(|value| !value.is_null()).last()
}
