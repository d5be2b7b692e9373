//! An attended `flow`: hands the input to the router stage, runs the row of the route table that it names, and
//! builds the spec that comes of it. No row is known by name here.

mod named;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::named::Named;
use super::commands::attend;
use super::invocation::Invocation;
use super::launch::{Job, Launch, SideRun, SideRunKind};
use super::options::{FlowOptions, Mode};
use super::outlook::{Recommendation, recommend};
use super::runner::Runner;
use super::stop::{History, Report, Stop, StopKind};
use crate::base::text::{clip, shell_word};
use crate::base::{Error, Result};
use crate::conductor::{Proposal, RunReport, Watcher};
use crate::config::{Action, Config, Fact, Route, Step, Variables};
use crate::effects::Spent;
use crate::forge::{self, Consent};
use crate::journal::RunId;
use crate::policy::CONFIG_PATH;
use crate::repo::Repo;
use crate::store::{SpecId, Store};

/// The route that chooses a row.
const ROUTING: &str = "route";

pub struct InputRouter {
    runner: Runner,
    history: History,
}

/// What the person handed over.
pub struct Input {
    pub text: String,
    pub file: Option<String>,
}

/// Which row `--explain` found, and why not each of the others.
#[derive(Debug, Serialize)]
pub struct Explanation {
    pub route: Option<String>,
    pub signal: String,
    pub others: Vec<(String, String)>,
}

impl InputRouter {
    pub fn new(repo: &Repo, options: FlowOptions, watcher: Watcher) -> Result<Self> {
        let options = FlowOptions { mode: Mode::Attended { rows: Vec::new() }, ..options };
        Self::resumed(repo, options, Spent::default(), watcher)
    }

    pub(super) fn resumed(repo: &Repo, options: FlowOptions, spent: Spent, watcher: Watcher) -> Result<Self> {
        let taken = if let Mode::Attended { rows } = &options.mode { rows.clone() } else { Vec::new() };
        let history = History { taken, ..History::default() };
        Ok(Self { runner: Runner::new(repo, options, spent, watcher)?, history })
    }

    /// `row` is the one that the person chose, if they did.
    pub fn take(mut self, input: Input, row: Option<&str>) -> Report {
        let stop = self.variables_of(input).and_then(|variables| match row {
            Some(row) => self.follow_row(row, variables),
            None => self.after_routing(self.choose_row(SideRunKind::Routing, &variables)?, variables),
        });
        self.report(stop)
    }

    /// Goes on with a run that parked or was cut off, and then with what follows it.
    pub(super) fn resume(
        mut self,
        run: &RunId,
        Launch { job, variables, .. }: Launch,
        consent: Consent,
    ) -> Report {
        let stop = match job {
            Job::Hop(hop) => self.build(&hop.spec, consent),
            job => self.runner.resume(run, None).and_then(|(_, run)| match job {
                Job::SideRun(row) if row.kind == SideRunKind::Row => {
                    self.after_row(&row.route, run, variables)
                }
                _ => self.after_routing(run, variables),
            }),
        };
        self.report(stop)
    }

    pub fn explain(self, input: Input) -> Result<Explanation> {
        let run = self.choose_row(SideRunKind::Explaining, &self.variables_of(input)?)?;
        if !run.status.is_ok() {
            return Err(run.error.unwrap_or_else(|| Error::failed(run.reason)));
        }
        let others = last_result(&run, "others").and_then(|others| Deserialize::deserialize(others).ok());
        Ok(Explanation {
            route: last_text(&run, "route"),
            signal: last_text(&run, "signal").unwrap_or_default(),
            others: others.unwrap_or_default(),
        })
    }

    fn variables_of(&self, Input { text, file }: Input) -> Result<Variables> {
        let (repo, config) = (self.runner.repo(), self.runner.config());
        let named = if file.is_some() { Named::default() } else { Named::in_text(repo, config, &text)? };
        let mut variables = Variables::default();
        Named { file, ..named }.put_in(&mut variables);
        variables.set("commands", config.commands.keys().map(|name| name.as_str()).collect::<Vec<_>>());
        set_input(&mut variables, text);
        Ok(variables)
    }

    fn choose_row(&self, kind: SideRunKind, variables: &Variables) -> Result<RunReport> {
        let describe = |(name, Route { row, is_the_projects, .. }): (_, &Route)| json!({"name": name, "for": row.about, "needs": row.needs, "matches": row.matches, "own": is_the_projects});
        let mut variables = variables.clone();
        variables.set("table", self.runner.config().rows().map(describe).collect::<Vec<_>>());
        variables.set("explain", kind == SideRunKind::Explaining);
        self.runner.start_side_run(ROUTING, kind, Named::among(&variables).spec, None, variables)
    }

    fn after_routing(&mut self, run: RunReport, mut variables: Variables) -> Result<Stop> {
        let run = self.history.runs.push_mut(run);
        if !run.status.is_ok() {
            return Ok(Stop::of_route(run));
        }
        let is_row = |name: &String| self.runner.config().rows().any(|(row, _)| row.as_str() == name);
        let row = last_text(run, "route").filter(is_row).ok_or_else(|| {
            Error::failed("the router named no row of the table")
                .hint("`stagekeep routes` lists them; pass one with `--route`")
        })?;
        if let Some(clarified) = last_text(run, "input") {
            set_input(&mut variables, clarified);
        }
        variables.0.remove("table");
        variables.0.remove("explain");
        self.follow_row(&row, variables)
    }

    fn follow_row(&mut self, name: &str, mut variables: Variables) -> Result<Stop> {
        let (repo, config) = (self.runner.repo().clone(), self.runner.config().clone());
        let route = config.route(name)?;
        let mut named = Named::among(&variables);
        self.runner.take_row(name);
        self.history.taken.push(name.into());
        variables.set("row", name);
        if let Some(fact) = route.row.needs.filter(|&fact| !named.has(fact)) {
            return Err(Error::input(format!(
                "route `{name}` needs {}, and the input names none",
                fact.in_words()
            )));
        }
        require_commands(&config, name, route)?;
        if let (Some(Fact::Pull), Some(number)) = (route.row.needs, named.pull) {
            let forge = forge::connect(&repo, &config.forge)?;
            let pull = forge.pull(&number.to_string())?;
            forge.fetch_head(&pull)?;
            named.change = forge.fetch(&pull.base)?.map(|base| Proposal { head: pull.head, base });
            named.put_in(&mut variables);
        }

        let is_idle =
            |step: &Step| step.when.as_ref().is_some_and(|when| when.holds(&variables) == Ok(false));
        let run = if route.steps.iter().all(is_idle) {
            RunReport::of_nothing()
        } else if let (Some(Fact::Spec), Some(spec)) = (route.row.needs, &named.spec)
            && let Some((run, earlier)) = SideRun::unfinished(&repo, SideRunKind::Row, spec)?
            && earlier.route == name
        {
            // The same question must not stand open in two runs.
            self.runner.resume(&run, None)?.1
        } else {
            self.runner.start_side_run(name, SideRunKind::Row, named.spec, None, variables.clone())?
        };
        self.after_row(name, run, variables)
    }

    fn after_row(&mut self, name: &str, run: RunReport, mut variables: Variables) -> Result<Stop> {
        let (repo, config) = (self.runner.repo().clone(), self.runner.config().clone());
        let row = &config.route(name)?.row;
        let run = self.history.runs.push_mut(run);
        let drafted: Vec<_> = run.steps.iter().flat_map(|step| step.drafted.clone()).collect();
        let named = if row.needs == Some(Fact::Spec) { Named::among(&variables).spec } else { None };
        let spec = drafted.last().cloned().or(named);
        self.history.spec.clone_from(&spec);
        let (mut stop, has_run) = (Stop::of_route(run), run.run.is_some());
        if !run.status.is_ok() {
            return Ok(stop);
        }

        let store = Store::new(&repo);
        let draft = drafted.last().map(|id| store.find(id.as_str())).transpose()?;
        let has_questions = match &draft {
            Some(draft) => !store.open_questions(draft)?.is_empty(),
            None => false,
        };
        if let (Some(route), Some(draft)) = (&row.builds, &draft) {
            store.set(draft, json!({"built_by": route, "no_plan": true}))?;
        }
        if let (Some(_), Some(spec), false) = (&row.builds, &spec, has_questions) {
            return self.build(spec, Consent::None);
        }
        if let Some(draft) = &draft {
            let ids: Vec<_> = drafted.iter().map(SpecId::as_str).collect();
            stop.reason = format!("your review of the draft {}, in .flow/specs/", ids.join(", "));
            stop.next =
                Some(format!("stagekeep {} {}", if has_questions { "flow" } else { "spec ready" }, draft.id));
        } else if !has_run {
            let Recommendation { why, command } = recommend(&repo, &config)?;
            stop = Stop::new(StopKind::RouteEnded, why).next(command);
        }
        if let Some(spec) = spec {
            variables.set("spec", spec.as_str());
        }
        // A `recommend` that names something which this run didn't make can't be filled in, and is left out.
        if let Some(template) = &row.recommend
            && !has_questions
            && let Ok(command) = template.fill_with(&variables, shell_word)
        {
            stop.next = Some(command);
        }
        Ok(stop)
    }

    fn build(&mut self, spec: &SpecId, consent: Consent) -> Result<Stop> {
        let invocation = Invocation::of(self.runner.in_users_checkout()?, consent)?;
        Ok(attend(&invocation, &mut self.history, spec).unwrap_or_else(Stop::by))
    }

    fn report(self, stop: Result<Stop>) -> Report {
        Report::new(stop.unwrap_or_else(Stop::refused), self.history)
    }
}

/// Refuses a row whose proofs need a command that the project lacks, before an agent is paid to write a spec that
/// can't be built.
fn require_commands(config: &Config, name: &str, route: &Route) -> Result<()> {
    let builder = route.row.builds.as_ref().map(|builds| config.route(builds.as_str())).transpose()?;
    for step in [route].into_iter().chain(builder).flat_map(|route| config.steps_under(route)) {
        let Action::Prove(proof) = &step.action else { continue };
        let Some(command) = proof.command().filter(|command| !config.commands.contains_key(*command)) else {
            continue;
        };
        let error = Error::needs_person(format!(
            "route `{name}` has to see that {proof}, and there is no such command"
        ));
        return Err(if config.exists() {
            error.hint(format!(
                "add `{command}` under [commands] in {CONFIG_PATH}, then run `stagekeep trust`"
            ))
        } else {
            error
                .hint(format!("run `stagekeep init`, and see that `{command}` is under [commands]"))
                .next("stagekeep init")
        });
    }
    Ok(())
}

fn set_input(variables: &mut Variables, text: String) {
    let title = clip(text.trim().lines().next().unwrap_or_default(), 70);
    variables.set("task", json!({"id": null, "title": title, "request": text}));
    variables.set("input", text);
}

/// The last result of this name that a step of the run has set.
fn last_result<'a>(run: &'a RunReport, key: &str) -> Option<&'a Value> {
    run.current().filter_map(|step| step.results.0.get(key)).filter(|value| !value.is_null()).last()
}

fn last_text(run: &RunReport, key: &str) -> Option<String> {
    Some(last_result(run, key)?.as_str()?.to_owned())
}
