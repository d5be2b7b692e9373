use std::fmt;
use std::process::Output;

use serde_json::Value;

/// What one call of stagekeep came to. Each assertion shows all of it when it fails.
pub struct Ran {
    pub args: Vec<String>,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// For git or a shell, which make none of stagekeep's promises about output.
    pub fn of_other_program(line: &str, output: &Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            args: vec![line.into()],
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Every call in every test is held to the promises about last lines and control characters.
    #[track_caller]
    pub fn new(args: Vec<String>, output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let ran = Self {
            args,
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        };
        let all = ran.all();
        assert!(!all.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{ran}");
        assert!(!ran.stderr.contains("this is a bug"), "{ran}");
        let flags = || ran.args.iter().map(String::as_str).take_while(|&arg| arg != "--");
        if flags().any(|arg| arg == "--json" || arg == "sarif") {
            ran.json();
        } else if ran.code.is_some()
            && matches!(flags().next(), Some("check" | "run"))
            && flags().all(|arg| arg != "--help")
        {
            assert_eq!(
                all.lines().filter(|line| line.trim_start().starts_with("CHECK_VERDICT=")).count(),
                1,
                "{ran}"
            );
            assert_eq!(ran.last_line().starts_with("CHECK_VERDICT=PASS "), ran.code == Some(0), "{ran}");
            assert!(ran.last_line().starts_with("CHECK_VERDICT="), "{ran}");
        } else if ran.code.is_some()
            && (flags().any(|arg| arg == "--auto" || arg == "--goal") || flags().next() == Some("land"))
        {
            let marker = if flags().next() == Some("land") { "LAND_VERDICT=" } else { "PILOT_VERDICT=" };
            assert_eq!(all.lines().filter(|line| line.trim_start().starts_with(marker)).count(), 1, "{ran}");
            assert!(ran.last_line().starts_with(marker), "{ran}");
        }
        ran
    }

    /// The last line starts with `start`.
    #[track_caller]
    pub fn ends(self, start: &str) -> Self {
        assert!(self.last_line().starts_with(start), "expected {start:?} last in {self}");
        self
    }

    /// The arguments of the command that it says to run next.
    #[track_caller]
    pub fn next(&self) -> String {
        self.stdout
            .lines()
            .find_map(|line| line.strip_prefix("Next: stagekeep "))
            .unwrap_or_else(|| panic!("no next in {self}"))
            .into()
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    pub fn last_line(&self) -> &str {
        self.stdout.lines().last().unwrap_or_default()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "expected {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.all().contains(text), "did not expect {text:?} in {self}");
        self
    }

    /// The id of the run, from wherever it is printed.
    #[track_caller]
    pub fn run_id(&self) -> String {
        let id = regex::Regex::new(r"\d{6}-\d{9}-[0-9a-f]{4}").unwrap();
        id.find(&self.all()).unwrap_or_else(|| panic!("no run in {self}")).as_str().into()
    }

    /// The steps that ran, in order, as `name:status`.
    #[track_caller]
    pub fn took(self, expected: &str) -> Self {
        let json = self.json();
        let step =
            |step: &Value| format!("{}:{}", step["step"].as_str().unwrap(), step["status"].as_str().unwrap());
        assert_eq!(
            json["steps"].as_array().unwrap().iter().map(step).collect::<Vec<_>>().join(" "),
            expected,
            "{self}"
        );
        self
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = |text: &str| text.chars().take(6000).collect::<String>();
        let args = head(&format!("{:?}", self.args));
        write!(
            f,
            "{args} -> {:?}\n--- stdout\n{}--- stderr\n{}",
            self.code,
            head(&self.stdout),
            head(&self.stderr)
        )
    }
}
