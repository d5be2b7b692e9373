//! A pull request's text. The host writes all of it but the summary, which it quotes.

use std::fmt::Write;

use super::ChangeSet;
use crate::base::text::{clip, count, is_deceptive};
use crate::evidence::{Receipt, Statement};
use crate::gate::Ledger;
use crate::repo::RepoPath;
use crate::store::{BuildState, StageDecision};

/// This leaves room for the rest of the text, of which GitHub takes 65,536 characters.
const MAX_SUMMARY: usize = 20_000;
const MAX_LISTED: usize = 50;
const SUMMARY: &str = "## Summary\n\n";

/// Someone else's words on one line, with nothing that Markdown or a forge would act on.
fn plain(text: &str) -> String {
    let escaped = |c: char| match c {
        '<' | '@' | '#' | '[' | '`' | '|' | '&' | '\\' => format!("&#{};", u32::from(c)),
        _ if is_deceptive(c) => " ".into(),
        _ => c.to_string(),
    };
    clip(text, 400).chars().map(escaped).collect()
}

/// The summary in a body that [`compose`] wrote.
pub fn summary_in(body: &str) -> Option<String> {
    let quoted = body
        .replace("\r\n", "\n")
        .split_once(SUMMARY)?
        .1
        .lines()
        .map_while(|line| {
            Some(format!("{}\n", line.strip_prefix('>')?.strip_prefix(' ').unwrap_or_default()))
        })
        .collect::<String>();
    body.contains("\n## Stages").then_some(quoted)
}

pub fn compose(
    summary: &str,
    build: &BuildState,
    changes: &ChangeSet,
    receipts: &[Receipt],
    ledger: &Ledger,
) -> String {
    let mut body = String::new();
    let mut warn = |what: &str, paths: Vec<&str>| {
        if !paths.is_empty() {
            let _ = writeln!(
                body,
                "**{what}:** {}\n",
                paths.into_iter().take(MAX_LISTED).map(plain).collect::<Vec<_>>().join(", ")
            );
        }
    };
    warn(
        "This changes what the checks do, so their passing says less. Read",
        changes.pinned().into_iter().map(RepoPath::as_str).collect(),
    );
    warn(
        "This changes protected places",
        changes.for_a_person(&[]).iter().map(|change| change.path.as_str()).collect(),
    );
    let unseen = receipts.iter().flat_map(|receipt| &receipt.review).flat_map(|review| &review.unseen);
    warn("The reviewer could neither be shown nor read", unseen.map(RepoPath::as_str).collect());

    // The summary is quoted, so that a code fence which it leaves open ends with the quotation.
    body += SUMMARY;
    for line in clip(summary.trim(), MAX_SUMMARY).replace('<', "&lt;").lines() {
        let _ = writeln!(body, "> {}", line.replace(is_deceptive, " "));
    }
    let _ = writeln!(body, "\nSpec: `{}`\n\n## Decisions taken for you\n", build.spec);
    for StageDecision { stage, choice, reason } in build.decisions.iter().take(MAX_LISTED) {
        let _ = writeln!(body, "- `{stage}`: {} ({})", plain(choice), plain(reason));
    }
    match build.decisions.len() {
        0 => body += "None were recorded.\n",
        1..=MAX_LISTED => {}
        _ => _ = writeln!(body, "- The rest are in `.flow/evidence/{}/`.", build.spec),
    }

    body += "\n## Evidence\n\n";
    for (gate, approval) in &ledger.approvals {
        let _ = writeln!(
            body,
            "{} {} said yes ({}).\n",
            crate::gate::title(gate),
            plain(&approval.who),
            approval.how
        );
    }
    if let Some(receipt) = receipts.first() {
        let _ = writeln!(body, "stagekeep saw these for itself, on tree `{}`:\n", receipt.subject.tree);
    }
    for receipt in receipts {
        let _ = match (&receipt.claim, &receipt.review) {
            (Statement::Passed(command), _) => {
                let on = receipt.files.map(|files| format!(" on {}", count(files, "changed file")));
                writeln!(
                    body,
                    "- `{}` passed{}: {} ({})",
                    command.name,
                    on.unwrap_or_default(),
                    plain(&command.run),
                    receipt.confinement.as_deref().unwrap_or_default()
                )
            }
            (Statement::Skipped(command), _) => {
                writeln!(body, "- `{}` did not run: the change has no file for it", command.name)
            }
            (_, Some(review)) => writeln!(body, "- {}", plain(&review.to_string())),
            _ => Ok(()),
        };
    }
    if !receipts.iter().any(|receipt| matches!(receipt.claim, Statement::Passed(_) | Statement::Skipped(_))) {
        body += "- No tests ran: the project has no check commands.\n";
    }
    body += "\n## Stages\n\n";
    for (name, digest) in &build.stages {
        let _ = writeln!(body, "- `{name}` `{digest}`");
    }
    body
}
