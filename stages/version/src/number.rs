//! One order for Cargo's, npm's and Python's ways of writing a version.

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// With no zeros at the end, so that 1.2 is 1.2.0.
    numbers: Vec<u64>,
    phase: Phase,
    /// Each run of letters, with the number after it.
    suffix: Vec<(String, u64)>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Development,
    Before,
    Final,
    After,
}

impl Version {
    /// It has at least two numbers, so that a tag such as `2024` is not taken for one.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.split('+').next()?;
        let (start, rest) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let mut numbers: Vec<u64> =
            start.trim_end_matches('.').split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        if numbers.len() < 2 || !rest.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)) {
            return None;
        }
        while numbers.pop_if(|last| *last == 0).is_some() {}
        let part = |part: &str| {
            let word = part.trim_end_matches(|c: char| c.is_ascii_digit());
            (word.to_owned(), part[word.len()..].parse().unwrap_or(0))
        };
        let phase = match rest {
            "" => Phase::Final,
            _ if rest.starts_with("post") => Phase::After,
            _ if rest.starts_with("dev") => Phase::Development,
            _ => Phase::Before,
        };
        Some(Self {
            numbers,
            phase,
            suffix: rest.split(['.', '-']).filter(|part| !part.is_empty()).map(part).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn versions_sort_as_their_ecosystems_sort_them() {
        let rising = [
            "1.9.0",
            "1.10.0.dev1",
            "1.10.0-beta.2",
            "1.10.0-beta.10",
            "1.10.0rc1",
            "1.10",
            "1.10.0.post1",
            "2.0.0",
        ];
        assert!(rising.map(|text| Version::parse(text).unwrap()).is_sorted_by(|a, b| a < b));
        assert_eq!(Version::parse("1.2"), Version::parse("1.2.0+build"));
        assert_eq!(["2024", "next", "1.2 beta"].map(Version::parse), [None, None, None]);
    }
}
