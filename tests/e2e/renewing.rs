//! Agents that start at once with one login.

use serde_json::json;

use crate::support::*;

/// As Claude Code does, it renews an expired login first. Each agent notes which login it found.
const CLAUDE: &str = r#"login=~/.claude/.credentials.json
found=fresh
if grep -q expired $login; then
  found=expired
  sleep 2
  echo '{"claudeAiOauth": {"expiresAt": 99999999999999}}' > $login
fi
cat > /dev/null
echo $found > found
echo '{"type": "result", "is_error": false, "structured_output": {"status": "done"}}'"#;

#[test]
fn only_one_of_several_jobs_renews_an_expired_login() {
    let world = World::project("[agent.implement]\nbackend = 'claude'\ncommand = ['../claude']");
    let decoy = json!({"claudeAiOauth": {"accessToken": "expired", "expiresAt": 1}});
    world.script("../claude", CLAUDE).write("../home/.claude/.credentials.json", decoy.to_string());
    world.ready_spec("Wave").sk("flow --auto --all --jobs 2").passes();
    let mut found = [SPEC, "fn-2-wave"].map(|branch| world.git(&["show", &format!("{branch}:found")]));
    found.sort();
    assert_eq!(found, ["expired", "fresh"]);
}
