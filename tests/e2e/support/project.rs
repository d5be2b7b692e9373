//! A project with a ready spec, and a scripted stand-in for the model.

use super::{Ran, World};

pub const SPEC: &str = "fn-1-greet";
pub const GOOD_WORK: &str =
    r#"echo "$step" >> greeting; echo '{"status": "done", "summary": "Added a greeting."}'"#;
pub const MERGE: &str = "flow --auto --until=merge";
pub const SHIP: &str = r#"echo '{"verdict": "SHIP"}'"#;

impl World {
    /// Its test fails if any file says BAD. `more` is added to the config, which is committed.
    pub fn project(more: &str) -> Self {
        let world = Self::new();
        world.write("test.sh", "! grep -r BA[D] --exclude-dir=.flow .\n").agent(GOOD_WORK, SHIP, "");
        let agent = if more.contains("[agent]") {
            ""
        } else {
            "[agent]\nbackend = 'command'\ncommand = ['../agent']\n"
        };
        world
            .config(&format!("[commands]\ntest = 'sh test.sh'\n{agent}{more}\n"))
            .commit("Config")
            .ready_spec("Greet");
        world
    }

    pub fn ready_spec(&self, title: &str) -> &Self {
        self.write("../body.md", "## Acceptance Criteria\n- **R1:** It greets.\n");
        let json = self.sk_args(&["spec", "new", title, "--body-file=../body.md", "--json"]).passes().json();
        self.sk(json["next"].as_str().unwrap().strip_prefix("stagekeep ").unwrap()).passes();
        self
    }

    pub fn depends(&self, spec: &str, on: &[&str]) -> &Self {
        let path = format!(".flow/specs/{spec}.json");
        let mut fields: serde_json::Value = serde_json::from_str(&self.read(&path)).unwrap();
        fields["depends_on_epics"] = on.into();
        self.write(&path, fields.to_string())
    }

    /// Shell for the two main stages, and `case` arms for others. They see `$request` and `$step`.
    pub fn agent(&self, implement: &str, review: &str, others: &str) -> &Self {
        let field = |name: &str| {
            format!(r#"$(printf %s "$request" | sed -n 's/.*"{name}":"\([a-z0-9-]*\)".*/\1/p')"#)
        };
        let (step, stage) = (field("step"), field("stage"));
        self.script("../agent", &format!("request=$(cat)\nstep={step}\ncase {stage} in\nimplement) {implement} ;;\nreview) {review} ;;\n{others}\nesac"))
    }

    /// The worktree of the first spec that is being built.
    pub fn worktree(&self) -> String {
        self.sk("status --json").json()["features"][0]["worktree"].as_str().unwrap().into()
    }

    /// Takes the spec to an open pull request, and gives its worktree.
    #[track_caller]
    pub fn with_open_pull(&self) -> String {
        self.sk("flow --auto").passes().says("open PR");
        self.worktree()
    }

    /// The last prompt that a reviewer was given.
    pub fn last_review(&self) -> String {
        let review = self.prompts().into_iter().rfind(|request| request["stage"] == "review");
        review.unwrap()["prompt"].as_str().unwrap().into()
    }

    /// Runs a line after which `main` has to be where it was.
    #[track_caller]
    pub fn unmerged_by(&self, line: &str) -> Ran {
        let before = self.git(&["rev-parse", "main"]);
        let ran = self.sk(line);
        assert!(self.git(&["rev-parse", "main"]) == before && !ran.last_line().contains("merged="), "{ran}");
        ran
    }

    /// Runs shell in the checkout, as its user would.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    /// Whether any of git's objects, reachable or not, has `text` in it.
    pub fn git_holds(&self, text: &str) -> bool {
        self.git(&["cat-file", "--batch-all-objects", "--batch"]).contains(text)
    }

    /// Every request that was put to an agent, in order.
    pub fn prompts(&self) -> Vec<serde_json::Value> {
        let runs = self.sk("runs --all --json").json()["runs"].as_array().unwrap().clone();
        let records = |run: &serde_json::Value| {
            self.sk(&format!("log {} --json", run["run"].as_str().unwrap())).json()["records"]
                .as_array()
                .unwrap()
                .clone()
        };
        runs.iter()
            .rev()
            .flat_map(records)
            .map(|record| record["done"]["result"]["value"]["request"].clone())
            .filter(|request| !request.is_null())
            .collect()
    }
}
