#!/usr/bin/env bash
# A tour in a scratch repository. It needs no model: the agent is scripted, and is this file.
set -euo pipefail

if [ -z "${STAGEKEEP:-}" ]; then
  cd "$(dirname "$0")/.."
  cargo build --release --quiet
  STAGEKEEP=$(cd "${CARGO_TARGET_DIR:-target}/release" && pwd)/stagekeep
fi
scratch=$(mktemp -d)
trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT
export XDG_STATE_HOME=$scratch/state
mkdir "$scratch/greeter"
cd "$scratch/greeter"

say() { printf '\n# %s\n' "$*"; }
# Shows a command and its output, and holds it to an exit code.
show() {
  local expected=$1 code=0
  shift
  printf '$ stagekeep %s\n' "$*"
  "$STAGEKEEP" "$@" >"$scratch/output" 2>&1 </dev/null || code=$?
  cat "$scratch/output"
  [ "$code" = "$expected" ]
}

git init --quiet --initial-branch=main
mkdir .flow
echo 'echo Hello' >greet.sh
echo 'sh greet.sh tour | grep -q Hello' >test.sh
cat >.flow/stagekeep.toml <<'CONFIG'
[commands]
test = "sh test.sh"

[agent]
backend = "driver"

[stages.scribe]
use = "agent"
agent = "edit"
write = ["NOTES.md"]
config.prompt = "Keep notes in NOTES.md."
CONFIG
git add --all
git -c user.name=Tour -c user.email=tour@example.com commit --quiet --message="Start a greeter"

say "A config runs nothing until you have seen what it may do."
show 0 trust --yes

# Reads one field of the step that waits.
waiting() { "$STAGEKEEP" agent get "$run" "$step" --json | sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"; }
park() { read -r run step < <("$STAGEKEEP" agent list); }

say "A stage that needs an agent parks. This one may write only NOTES.md."
show 4 run scribe
park
say "The scripted agent edits greet.sh instead. The stage is denied, and the checkout stays as it was."
echo 'echo Gotcha' >"$(waiting folder)/greet.sh"
show 1 agent submit "$run" "$step" --result "All done."

say "Now a spec. Readying it is your consent to build it, and --until=merge your consent to merge."
echo '- **R1:** greet.sh NAME prints "Hello, NAME".' >"$scratch/spec.md"
show 0 spec new "Greet by name" --body-file "$scratch/spec.md"
show 0 spec ready fn-1
show 4 flow --auto --until=merge
park

say "The scripted agent does the work. The host commits it, runs the tests confined, and asks for a review."
# shellcheck disable=SC2016
echo 'echo "Hello, $1"' >"$(waiting folder)/greet.sh"
show 4 agent submit "$run" "$step" --until=merge --result '{"status": "done", "summary": "It takes a name."}'
park

say "The scripted reviewer says SHIP. With receipts for that very tree, the host opens a pull request and merges it."
show 0 agent submit "$run" "$step" --until=merge --result '{"verdict": "SHIP"}'
show 0 pr 1

say "On main:"
sh greet.sh tour
