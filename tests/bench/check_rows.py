"""`check` beside prek's three built-in checks of the same kind."""

import json
import sys

import trees
from timing import Bench, Command, Row

PREK = "prek==0.6.2"
PREK_CONFIG = """\
repos:
  - repo: builtin
    hooks:
      - {id: check-merge-conflict, args: [--assume-in-merge]}
      - {id: detect-private-key}
      - {id: check-added-large-files, args: [--enforce-all]}
"""


def measure(bench: Bench) -> list[Row]:
    prek: Command = [bench.from_pypi(PREK) / "prek", "run", "--color=never"]
    check: Command = [bench.stagekeep, "check", "--no-cache"]
    root = trees.make(bench)
    (root / ".pre-commit-config.yaml").write_text(PREK_CONFIG)
    planted = trees.plant(root)
    bench.run(["git", "add", "--all", "--force"], root)
    bench.run(["git", "commit", "--quiet", "--message=Plant faults"], root)

    report = json.loads(bench.run([*check, "--json"], root, expect=1))
    ours = planted & {finding["path"] for step in report["steps"] for finding in step["findings"]}
    printed = bench.run([*prek, "--all-files"], root, expect=1)
    theirs = {path for path in planted if path in printed}
    print(f"Of {len(planted)} planted faults, stagekeep found {len(ours)} and prek {len(theirs)}.\n")
    if ours != planted:
        sys.exit(f"stagekeep missed {sorted(planted - ours)}")

    paths = bench.run(["git", "ls-files", "-z"], root).split("\0")[:-1]
    megabytes = sum((root / path).lstat().st_size for path in paths) / 1e6
    one = min(planted)
    whole = bench.medians(
        lambda: bench.run(check, root, 1), lambda: bench.run([*prek, "--all-files"], root, 1)
    )
    single = bench.medians(
        lambda: bench.run([*check, one], root, 1), lambda: bench.run([*prek, "--files", one], root, 1)
    )
    peer = PREK.replace("==", " ")
    return [
        Row(f"`check --no-cache`, {report['files']:,} files, {megabytes:.0f} MB", whole[0], peer, whole[1]),
        Row("`check` on one named file", single[0], peer, single[1]),
    ]
