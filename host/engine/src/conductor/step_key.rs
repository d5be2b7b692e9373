//! How a replay tells that the step it is about to take is the one that the journal has at that position.
//!
//! Journals hold these digests, so none may change while their format is read. No key holds a message, so rewording
//! one breaks no run that is parked.

use serde_json::Value;

use super::StepReport;
use crate::base::Digest;
use crate::evidence::Statement;
use crate::policy::Name;
use crate::store::TaskId;

#[derive(Clone, Copy)]
pub(super) enum StepKey<'a> {
    /// The name and the stage of each step in a group that runs side by side.
    Stages(&'a [(&'a Name, &'a Name)]),
    /// A proof that runs a command.
    Command(&'a Statement),
    /// The proof `applies`, with the change.
    Applies(&'a Value),
    TaskDone(Option<&'a TaskId>),
    SpecDone,
    UpToDate,
    MergeBaseFirst,
    /// Undoing a `try` that failed.
    Undo,
    /// Keeping the work of a run that failed.
    Keep,
    ApplyToCheckout,
    /// Any other step, by its kind and its name.
    Named(StepKind, &'a Name),
}

/// The kinds of step that a run's report is asked about.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum StepKind {
    Gate,
    Commit,
    /// The proof `changed`.
    Changed,
    /// The proof `criteria`.
    Criteria,
    #[default]
    Other,
}

impl StepKey<'_> {
    pub fn digest(self) -> Digest {
        match self {
            Self::Stages(steps) => Digest::of_json(&steps),
            Self::Command(claim) => Digest::of_json(claim),
            Self::Applies(change) => Digest::of_json(&("applies", change)),
            Self::TaskDone(task) => Digest::of_json(&("task-done", task)),
            Self::SpecDone => Digest::of_json(&"spec-done"),
            Self::UpToDate => Digest::of_json(&"up-to-date"),
            Self::MergeBaseFirst => Digest::of_json(&"take-in-base"),
            Self::Undo => Digest::of_json(&"undo"),
            Self::Keep => Digest::of_json(&"keep"),
            Self::ApplyToCheckout => Digest::of_json(&"land"),
            Self::Named(_, step) => Digest::of_json(&("step", step)),
        }
    }

    pub fn kind(self) -> StepKind {
        if let Self::Named(kind, _) = self { kind } else { StepKind::Other }
    }

    /// Whether a journal's record, with the digest `recorded` and the result `reports`, is of this step.
    pub fn matches(self, recorded: Digest, reports: &[StepReport]) -> bool {
        match (self, reports) {
            // Older journals of format 1 have the digest of a message for these steps, so the report's name decides.
            (Self::Named(_, step), [report]) => report.step == *step && !report.is_stage(),
            _ => recorded == self.digest(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::Status;

    #[test]
    fn the_digests_are_those_that_journals_hold() {
        let [step, stage] = ["scan", "secrets"].map(Name::from_any);
        let task = TaskId::parse("fn-1-x.2");
        for (key, json) in [
            (StepKey::Stages(&[(&step, &stage)]), r#"[["scan","secrets"]]"#),
            (StepKey::Applies(&"a diff".into()), r#"["applies","a diff"]"#),
            (StepKey::TaskDone(task.as_ref()), r#"["task-done","fn-1-x.2"]"#),
            (StepKey::TaskDone(None), r#"["task-done",null]"#),
            (StepKey::SpecDone, r#""spec-done""#),
            (StepKey::UpToDate, r#""up-to-date""#),
            (StepKey::MergeBaseFirst, r#""take-in-base""#),
            (StepKey::Undo, r#""undo""#),
            (StepKey::Keep, r#""keep""#),
            (StepKey::ApplyToCheckout, r#""land""#),
        ] {
            assert!(key.matches(Digest::of(json), &[]), "{json}");
            assert!(!key.matches(Digest::of("another step"), &[]), "{json}");
        }
    }

    #[test]
    fn a_record_that_is_keyed_by_a_message_is_known_by_its_steps_name() {
        let [changed, other] = ["changed", "other"].map(Name::from_any);
        let old = Digest::of_json(&"something changed");
        let key = StepKey::Named(StepKind::Changed, &changed);
        let report = StepReport::of_host(changed.clone(), Status::Pass, "");
        assert!(key.matches(old, std::slice::from_ref(&report)));
        assert!(!key.matches(old, &[StepReport { step: other, ..report.clone() }]));
        assert!(!key.matches(old, &[StepReport { digest: Some(old), ..report }]));
    }
}
