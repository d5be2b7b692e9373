use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::shapes::{Located, RouteShape, StepShape};
use super::{Command, Condition, Proof, Row, Template, VarPath};
use crate::base::text::suggest;
use crate::base::{Error, Result};
use crate::policy::Name;

const MAX_NESTING: usize = 16;
const MAX_ROUNDS: u32 = 1000;
const MAX_STEPS: usize = 10_000;

#[derive(Debug, Clone, Default)]
pub struct Route {
    pub description: String,
    /// A failure that no step handles fails the route at its end, not at once.
    pub keep_going: bool,
    pub steps: Vec<Step>,
    /// The project's config defines, changes or replaces the route.
    pub is_the_projects: bool,
    /// The route is a bundled one, to which the project gives `steps` or `extend`.
    pub(super) is_bundled_with_own_steps: bool,
    pub row: Row,
    /// Where `builds` was written.
    builds_at: Option<Located<()>>,
}

#[derive(Debug, Clone)]
pub struct Step {
    /// What jumps and variables call the step.
    pub name: Name,
    pub action: Action,
    pub when: Option<Condition>,
    pub next: Option<Jump>,
    pub on_fail: Option<Jump>,
    pub on_error: Option<Jump>,
    /// A variable, and the path in this step's results that it takes its value from.
    pub outputs: BTreeMap<Name, VarPath>,
    /// The items, and the variable that holds each in turn.
    pub for_each: Option<(ForEach, Name)>,
    pub max_rounds: Option<u32>,
    /// Changes are measured from where this step began.
    pub narrow: bool,
    /// Where the step was written. `None` for a step that the command line made.
    written: Option<Located<()>>,
}

#[derive(Debug, Clone)]
pub enum Action {
    Stage(Name),
    Route(Name),
    /// A route whose changes are thrown away.
    Scratch(Name),
    /// A route whose changes stay only if it passes.
    Try(Name),
    Prove(Proof),
    /// A commit, with its message.
    Commit(Template),
    /// A gate, with its question.
    Gate(Name, Template),
}

/// Where a route goes after a step.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Jump {
    Step(Name),
    End,
    Fail,
    /// Ends the route as needing a person.
    Human,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`for_each` takes a list, or the name of a variable that holds one")]
#[schemars(inline)]
pub enum ForEach {
    Variable(VarPath),
    Items(Vec<Value>),
}

impl Action {
    pub fn stage(&self) -> Option<&Name> {
        if let Self::Stage(name) = self { Some(name) } else { None }
    }

    pub fn route(&self) -> Option<&Name> {
        if let Self::Route(name) | Self::Scratch(name) | Self::Try(name) = self { Some(name) } else { None }
    }
}

impl From<Name> for Jump {
    fn from(name: Name) -> Self {
        match name.as_str() {
            "end" => Self::End,
            "fail" => Self::Fail,
            "human" => Self::Human,
            _ => Self::Step(name),
        }
    }
}

impl Step {
    /// The names by which `--skip` knows the step: its own, and that of the stage or the command that it runs.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        let runs = match &self.action {
            Action::Stage(stage) => Some(stage),
            Action::Prove(proof) => proof.command(),
            _ => None,
        };
        std::iter::once(&self.name).chain(runs)
    }

    pub(crate) fn is_among(&self, names: &std::collections::BTreeSet<Name>) -> bool {
        self.names().any(|name| names.contains(name))
    }

    pub fn new(name: Name, action: Action) -> Self {
        Self {
            name,
            action,
            when: None,
            next: None,
            on_fail: None,
            on_error: None,
            outputs: BTreeMap::new(),
            for_each: None,
            max_rounds: None,
            narrow: false,
            written: None,
        }
    }

    /// `error`, with the place where this step was written.
    pub fn blame(&self, error: Error) -> Error {
        self.error(&error.message).hints(error.hints.clone())
    }

    /// An error that shows where the step was written.
    pub fn error(&self, message: impl AsRef<str>) -> Error {
        self.written
            .as_ref()
            .map_or_else(|| Error::input(message.as_ref()), |written| written.error(&message))
    }

    fn is_bundled(&self) -> bool {
        self.written.as_ref().is_some_and(|written| written.file.name == super::bundled::NAME)
    }

    pub(crate) fn jumps(&self) -> impl Iterator<Item = &Jump> {
        [&self.next, &self.on_fail, &self.on_error].into_iter().flatten()
    }

    fn build(shape: StepShape, written: Located<()>) -> Result<Self> {
        if shape.ask.is_some() && shape.gate.is_none() {
            return Err(written.error("`ask` is the question of a `gate`, and this step has none"));
        }
        let ask = shape.ask.unwrap_or(Template("May it go on?".into()));
        let actions = [
            shape.stage.map(|stage| (stage.clone(), Action::Stage(stage))),
            shape.route.map(|route| (route.clone(), Action::Route(route))),
            shape.scratch.map(|route| (route.clone(), Action::Scratch(route))),
            shape.attempt.map(|route| (route.clone(), Action::Try(route))),
            shape.prove.map(|proof| (proof.name(), Action::Prove(proof))),
            shape.gate.map(|gate| (gate.clone(), Action::Gate(gate, ask))),
            shape.commit.map(|message| (Name::from_any("commit"), Action::Commit(message))),
        ];
        let Ok([(default_name, action)]) =
            <[_; 1]>::try_from(actions.into_iter().flatten().collect::<Vec<_>>())
        else {
            return Err(written.error(
                "a step has exactly one of `stage`, `route`, `scratch`, `try`, `prove`, `gate` and `commit`",
            ));
        };
        let name = shape.name.unwrap_or(default_name);
        if !matches!(Jump::from(name.clone()), Jump::Step(_)) {
            return Err(written.error(format!("`{name}` is a jump target, so give this step another `name`")));
        }
        if shape.max_rounds.is_some_and(|rounds| !(1..=MAX_ROUNDS).contains(&rounds)) {
            return Err(written.error(format!("`max_rounds` is from 1 to {MAX_ROUNDS}")));
        }
        if shape.item.is_some() && shape.for_each.is_none() {
            return Err(written.error("`as` names the item of a `for_each`, and this step has none"));
        }
        Ok(Self {
            name,
            action,
            when: shape.when,
            next: shape.next.map(Jump::from),
            on_fail: shape.on_fail.map(Jump::from),
            on_error: shape.on_error.map(Jump::from),
            outputs: shape.outputs,
            for_each: shape
                .for_each
                .map(|items| (items, shape.item.unwrap_or_else(|| Name::from_any("item")))),
            max_rounds: shape.max_rounds,
            narrow: shape.narrow,
            written: Some(written),
        })
    }
}

impl Route {
    /// A route of the command line's, which runs every one of `steps`.
    pub fn of(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { keep_going: true, steps: steps.into_iter().collect(), ..Self::default() }
    }

    pub fn position(&self, name: &Name) -> Option<usize> {
        self.steps.iter().position(|step| step.name == *name)
    }

    pub(super) fn build(shape: Located<RouteShape>, bundled: Option<Self>) -> Result<Self> {
        let Located { file, span, value: shape } = shape;
        let RouteShape {
            description,
            keep_going,
            steps,
            extend,
            about,
            needs,
            matches,
            builds,
            recommend,
            ..
        } = shape;
        let is_bundled = bundled.is_some();
        let mut route = bundled.unwrap_or_default();
        route.is_bundled_with_own_steps =
            is_bundled && (steps.is_some() || extend.as_ref().is_some_and(|added| !added.is_empty()));
        route.description = description.unwrap_or(route.description);
        route.keep_going = keep_going.unwrap_or(route.keep_going);
        route.builds_at = builds
            .as_ref()
            .map(|builds| Located { file: file.clone(), span: builds.span(), value: () })
            .or(route.builds_at);
        let has_row_keys = needs.is_some() || matches.is_some() || builds.is_some() || recommend.is_some();
        route.row = Row {
            about: about.unwrap_or(route.row.about),
            needs: needs.or(route.row.needs),
            matches: matches.unwrap_or(route.row.matches),
            builds: builds.map(toml::Spanned::into_inner).or(route.row.builds),
            recommend: recommend.or(route.row.recommend),
        };
        if has_row_keys && route.row.about.is_empty() {
            return Err(file.error(
                span,
                "`needs`, `matches`, `builds` and `recommend` are for a row of the table, so add `for`",
            ));
        }
        let added = match (steps, extend) {
            (Some(_), Some(_)) => return Err(file.error(span, "a route has `steps` or `extend`, not both")),
            (Some(steps), None) => {
                route.steps.clear();
                steps
            }
            (None, extend) if is_bundled => extend.unwrap_or_default(),
            (None, _) => return Err(file.error(span, "no bundled route has this name, so it needs `steps`")),
        };
        if added.len() > MAX_STEPS {
            return Err(file.error(span, format!("a route has at most {MAX_STEPS} steps")));
        }
        for step in added {
            let written = Located { file: file.clone(), span: step.span(), value: () };
            let mut shape = step.into_inner().0;
            let before = shape.before.take();
            let step = Step::build(shape, written)?;
            let at = before.map_or(Ok(route.steps.len()), |name| route.find(&name, &step))?;
            route.steps.insert(at, step);
        }
        for step in &route.steps {
            for target in step.jumps() {
                if let Jump::Step(name) = target {
                    route.find(name, step)?;
                }
            }
        }
        Ok(route)
    }

    /// The position of the one step called `name`, to which the step `from` refers.
    fn find(&self, name: &Name, from: &Step) -> Result<usize> {
        let Some(at) = self.position(name) else {
            let hint = suggest(name.as_str(), self.steps.iter().map(|step| &step.name));
            return Err(from.error(format!("this route has no step `{name}`")).hints(hint));
        };
        if self.steps[at + 1..].iter().any(|step| step.name == *name) {
            return Err(from
                .error(format!("two steps are called `{name}`"))
                .hint("give one of them a `name`"));
        }
        Ok(at)
    }
}

/// Checks that every step names something that exists, and no route runs itself.
pub(super) fn check_references(
    routes: &BTreeMap<Name, Route>,
    stages: &[Name],
    commands: &BTreeMap<Name, Command>,
) -> Result<()> {
    for step in routes.values().flat_map(|route| &route.steps) {
        match &step.action {
            Action::Stage(name) if stages.binary_search(name).is_err() => {
                let hint = match routes.contains_key(name) {
                    true => Some(format!("to run the route of that name, write {{ route = \"{name}\" }}")),
                    false => suggest(name.as_str(), stages),
                };
                return Err(step.error(format!("there is no stage `{name}`")).hints(hint));
            }
            Action::Prove(proof) => {
                // A bundled route may name a command that only some projects have.
                if let Some(name) =
                    proof.command().filter(|name| !commands.contains_key(*name) && !step.is_bundled())
                {
                    return Err(step
                        .error(format!("there is no command `{name}`"))
                        .hints(suggest(name.as_str(), commands.keys())));
                }
            }
            Action::Route(name) | Action::Scratch(name) | Action::Try(name) if !routes.contains_key(name) => {
                return Err(step
                    .error(format!("there is no route `{name}`"))
                    .hints(suggest(name.as_str(), routes.keys())));
            }
            _ => {}
        }
    }
    for (name, written) in
        routes.values().filter_map(|route| route.row.builds.as_ref().zip(route.builds_at.as_ref()))
    {
        if !routes.contains_key(name) {
            return Err(written
                .error(format!("there is no route `{name}`"))
                .hints(suggest(name.as_str(), routes.keys())));
        }
    }
    let mut heights = BTreeMap::new();
    for name in routes.keys() {
        height(routes, name, 0, &mut heights)?;
    }
    Ok(())
}

/// How deep routes nest under the route `name`, which is itself `depth` deep. `known` has the answers so far.
fn height<'a>(
    routes: &'a BTreeMap<Name, Route>,
    name: &'a Name,
    depth: usize,
    known: &mut BTreeMap<&'a Name, usize>,
) -> Result<usize> {
    if let Some(&height) = known.get(name) {
        return Ok(height);
    }
    let mut tallest = 0;
    for step in &routes[name].steps {
        let Some(inner) = step.action.route() else { continue };
        if depth < MAX_NESTING {
            tallest = tallest.max(1 + height(routes, inner, depth + 1, known)?);
        }
        if depth >= MAX_NESTING || tallest > MAX_NESTING {
            return Err(step
                .error(format!("route `{inner}` runs itself, or routes nest more than {MAX_NESTING} deep"))
                .hint("to repeat a route, use `max_rounds` or `for_each`"));
        }
    }
    known.insert(name, tallest);
    Ok(tallest)
}
