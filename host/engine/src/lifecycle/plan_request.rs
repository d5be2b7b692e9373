//! Whether the text of a spec asks for a plan.

const PLAN_SIGNALS: [&str; 12] = [
    "needs a plan",
    "plan first",
    "plan this",
    "write a plan",
    "break this down",
    "break it down",
    "split into tasks",
    "several implementers",
    "multiple implementers",
    "several prs",
    "multiple prs",
    "separate prs",
];

pub fn asks_for_plan(text: &str) -> bool {
    let asks = |sentence: &str| {
        let words: Vec<_> = sentence
            .split(|c: char| !c.is_alphanumeric() && c != '-')
            .filter(|word| !word.is_empty())
            .collect();
        let sentence = format!(" {} ", words.join(" ")).replace("pull requests", "prs");
        let is_denied = |before: &str| {
            before.split(' ').any(|word| ["no", "not", "t", "never", "without"].contains(&word))
        };
        PLAN_SIGNALS.iter().any(|signal| {
            sentence.split_once(&format!(" {signal} ")).is_some_and(|(before, _)| !is_denied(before))
        })
    };
    text.to_lowercase().split(['.', ',', ';', '#']).any(asks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_request_counts_as_a_signal() {
        assert!(asks_for_plan("It is not small. This needs\u{a0}a\nplan."));
        assert!(!asks_for_plan(
            "Re-plan this later. It doesn't need separate pull requests. Do not write a plan."
        ));
    }
}
