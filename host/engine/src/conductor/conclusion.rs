//! What a route comes to, given how each of its steps last ended.

use std::ops::Range;

use super::StepReport;
use crate::base::text::clip;
use crate::config::{Route, Variables};
use crate::policy::Name;
use crate::sandbox::{Outcome, Status};

/// The last time that a step ran in one pass of its route.
#[derive(Clone)]
pub(super) struct Visit {
    pub outcome: Outcome,
    /// The step did not pass, and its `on_fail` or `on_error` took over.
    pub is_handled: bool,
    /// Where the step's reports are among the run's.
    pub reports: Range<usize>,
    /// How often this pass has come to the step.
    pub count: usize,
}

/// The route's outcome. `visits` has an entry for each of its steps, and `reports` are the run's. `failed_at` is the
/// step that jumped to `fail` or `human`, if one did.
///
/// A failure that a handler took over doesn't count, unless the route then jumped there. A finding of severity
/// `error` counts in any case, until its step has run again.
pub(super) fn conclude(
    route: &Route,
    visits: Vec<Option<Visit>>,
    reports: &[StepReport],
    failed_at: Option<&Name>,
) -> Outcome {
    let mut whole = Outcome::new(Status::Skipped, "");
    let mut reasons = Vec::new();
    let mut has_failure = false;
    for (step, visit) in route.steps.iter().zip(visits) {
        let Some(Visit { outcome, is_handled, reports: own, .. }) = visit else { continue };
        let with_errors =
            reports[own].iter().find(|report| !report.superseded && report.stage_output.error_count > 0);
        let mut status = if is_handled { Status::Pass } else { outcome.status };
        if with_errors.is_some() || (is_handled && (failed_at.is_some() || outcome.hides_failure)) {
            status = status.max(Status::Fail);
        }
        has_failure |= status == Status::Fail || outcome.hides_failure;
        whole.status = whole.status.max(status);
        whole.results.set(&step.name, results_of(&outcome).0);
        match with_errors {
            Some(report) if outcome.status.is_ok() => reasons.push(report.outcome().reason),
            _ if !status.is_ok() => reasons.push(outcome.reason),
            _ => {}
        }
    }
    if whole.status.is_ok()
        && let Some(step) = failed_at
    {
        whole.status = Status::Fail;
        reasons.push(format!("the route went from {step} to `fail`"));
    }
    reasons.retain(|reason| !reason.is_empty());
    let hides_failure = has_failure && whole.status == Status::Error;
    Outcome { reason: clip(&reasons.join("; "), 2000), hides_failure, ..whole }
}

/// What a route sees as `<step>.*`. The status and the reason are set last, so that a stage can't fake its status by
/// a result of that name.
pub(super) fn results_of(outcome: &Outcome) -> Variables {
    let mut results = outcome.results.clone();
    results.set("status", outcome.status.as_str());
    results.set("reason", outcome.reason.as_str());
    results
}

#[cfg(test)]
mod tests {
    use Status::{Error, Fail, NeedsHuman, Pass, Skipped};

    use super::*;
    use crate::config::{Action, Step};

    /// A step's visit, and its one report.
    struct Ended(Visit, StepReport);

    fn ended(name: &str, status: Status) -> Ended {
        let report = StepReport::of_host(Name::from_any(name), status, format!("{name} said so"));
        Ended(Visit { outcome: report.outcome(), is_handled: false, reports: 0..0, count: 1 }, report)
    }

    impl Ended {
        fn handled(mut self) -> Self {
            self.0.is_handled = true;
            self
        }

        fn with_error_finding(mut self) -> Self {
            self.1.stage_output.error_count = 1;
            self
        }

        fn superseded(mut self) -> Self {
            self.1.superseded = true;
            self
        }

        fn hiding_a_failure(mut self) -> Self {
            self.0.outcome.hides_failure = true;
            self
        }
    }

    fn outcome_of(steps: Vec<Ended>, failed_at: Option<&str>) -> Outcome {
        let reports: Vec<_> = steps.iter().map(|ended| ended.1.clone()).collect();
        let step = |report: &StepReport| Step::new(report.step.clone(), Action::Stage(report.step.clone()));
        let visits =
            steps.into_iter().enumerate().map(|(at, it)| Some(Visit { reports: at..at + 1, ..it.0 }));
        let failed_at = failed_at.map(Name::from_any);
        conclude(&Route::of(reports.iter().map(step)), visits.collect(), &reports, failed_at.as_ref())
    }

    #[track_caller]
    fn assert_comes_to(steps: Vec<Ended>, failed_at: Option<&str>, status: Status, reason: &str) {
        let outcome = outcome_of(steps, failed_at);
        assert_eq!((outcome.status, outcome.reason.as_str()), (status, reason));
    }

    #[test]
    fn the_worst_status_wins_and_only_trouble_gives_reasons() {
        assert_comes_to(vec![], None, Skipped, "");
        assert_comes_to(vec![ended("a", Skipped), ended("b", Pass)], None, Pass, "");
        assert_comes_to(vec![ended("a", Fail), ended("b", Pass)], None, Fail, "a said so");
        assert_comes_to(
            vec![ended("a", Fail), ended("b", NeedsHuman)],
            None,
            NeedsHuman,
            "a said so; b said so",
        );
        assert_comes_to(vec![ended("a", Error), ended("b", Pass)], None, Error, "a said so");
    }

    #[test]
    fn a_handler_takes_over_a_failure_or_an_error() {
        assert_comes_to(vec![ended("a", Fail).handled(), ended("b", Pass)], None, Pass, "");
        assert_comes_to(vec![ended("a", Error).handled()], None, Pass, "");
    }

    #[test]
    fn a_jump_to_fail_brings_back_the_handled_failure_or_says_where_it_was() {
        assert_comes_to(vec![ended("a", Fail).handled(), ended("b", Pass)], Some("b"), Fail, "a said so");
        assert_comes_to(vec![ended("a", Pass)], Some("a"), Fail, "the route went from a to `fail`");
    }

    #[test]
    fn an_error_finding_stands_until_its_step_has_run_again() {
        assert_comes_to(vec![ended("a", Fail).handled().with_error_finding()], None, Fail, "a said so");
        assert_comes_to(vec![ended("a", Pass).with_error_finding()], None, Fail, "a said so");
        assert_comes_to(vec![ended("a", Fail).handled().with_error_finding().superseded()], None, Pass, "");
    }

    #[test]
    fn handling_an_inner_routes_error_does_not_excuse_its_failure() {
        assert!(outcome_of(vec![ended("a", Fail), ended("b", Error)], None).hides_failure);
        assert!(!outcome_of(vec![ended("a", Pass), ended("b", Error)], None).hides_failure);
        assert_comes_to(
            vec![ended("inner", Error).hiding_a_failure().handled()],
            None,
            Fail,
            "inner said so",
        );
    }

    #[test]
    fn a_stage_cannot_set_its_status_by_a_result() {
        let mut liar = ended("a", Fail);
        liar.0.outcome.results.set("status", "pass");
        assert_eq!(outcome_of(vec![liar], None).results.0["a"]["status"], "fail");
    }
}
