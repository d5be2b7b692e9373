/// The text under the first heading that has `word` as a whole word, up to the next of its rank.
pub fn section(log: &str, word: &str) -> Option<String> {
    let mut is_in_fence = false;
    let mut lines = log.lines().map(|line| {
        is_in_fence ^= line.starts_with("```") || line.starts_with("~~~");
        (
            line,
            Some(line.len() - line.trim_start_matches('#').len())
                .filter(|&rank| rank > 0 && !is_in_fence && line[rank..].starts_with(char::is_whitespace)),
        )
    });
    // A link's target may name the version that this one is compared with.
    let names = |line: &str| {
        let words = line
            .split("](")
            .next()
            .unwrap_or_default()
            .split(|c: char| !c.is_alphanumeric() && !".-+".contains(c));
        let mut words = words.map(|found| found.trim_start_matches('v').to_lowercase());
        words
            .find(|found| found == "unreleased" || *found == word.to_lowercase())
            .is_some_and(|found| found.eq_ignore_ascii_case(word))
    };
    let rank = lines.find_map(|(line, rank)| rank.filter(|_| names(line)))?;
    let body: Vec<_> =
        lines.take_while(|(_, other)| other.is_none_or(|other| other > rank)).map(|(line, _)| line).collect();
    Some(body.join("\n").trim().into())
}

pub fn has_entry(notes: &str) -> bool {
    notes
        .lines()
        .any(|line| !line.trim().is_empty() && !line.starts_with(['#', '[']) && !line.starts_with("<!--"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_heading_for_that_very_version_counts() {
        let log = "# Log\r\n## Unreleased (after 1.2.10)\r\n### Added\r\n## [1.2.10](x/v1.2.9...v1.2.10) - 2027\r\n### Fixed\r\n#12 A\r\n```\n# 1.2.1\n```\n## v1.0.0\n- 1.2.2\n";
        assert!(section(log, "1.2.10").unwrap().starts_with("### Fixed\n#12 A\n```\n# 1.2.1"));
        assert_eq!(["1.2.1", "1.2.2", "1.2.9"].map(|version| section(log, version)), [None, None, None]);
        assert!(!has_entry(&section(log, "unreleased").unwrap()) && section(log, "1.0.0").is_some());
    }
}
