"""`check` beside prek's three built-in checks of the same kind."""

import json
import os
import shutil
import sys
from collections.abc import Iterator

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


def measure(bench: Bench) -> Iterator[Row]:
    prek: Command = [bench.from_pypi(PREK) / "prek", "run", "--color=never"]
    check: Command = [bench.stagekeep, "check"]
    root = trees.large(bench, "checked")
    (root / ".pre-commit-config.yaml").write_text(PREK_CONFIG)
    bench.commit(root)
    # Only staged, since a large file that is committed already is no fault.
    planted = trees.plant(root)
    bench.run(["git", "add", "--all", "--force"], root)
    os.sync()

    printed = bench.run([*prek, "--all-files"], root, expect=1)
    for _ in ("fresh", "cached"):
        report = json.loads(bench.run([*check, "--json"], root, expect=1))
        found = {finding["path"] for step in report["steps"] for finding in step["findings"]}
        if missed := planted - found:
            sys.exit(f"stagekeep missed {sorted(missed)}")
    theirs = sum(path in printed for path in planted)
    print(f"stagekeep found all {len(planted)} planted faults, and prek {theirs}.", file=sys.stderr)

    paths = bench.run(["git", "ls-files", "-z"], root).split("\0")[:-1]
    megabytes = sum((root / path).lstat().st_size for path in paths) / 1e6
    one, peer = min(path for path in planted if "conflict" in path), PREK.replace("==", " ")

    def after_an_edit() -> float:
        with (root / one).open("a") as file:
            file.write("more\n")
        return bench.time(check, root, 1)

    def after_installing() -> float:
        shutil.rmtree(bench.scratch / "home/.cache/stagekeep")
        return bench.time([*check, "--no-cache"], root, 1)

    fresh, again, first, whole = bench.medians(
        lambda: bench.time([*check, "--no-cache"], root, 1),
        after_an_edit,
        after_installing,
        lambda: bench.time([*prek, "--all-files"], root, 1),
    )
    yield Row(f"`check --no-cache`, {report['files']:,} files, {megabytes:.0f} MB", fresh, peer, whole)
    yield Row("`check` again after editing one file", again, peer, whole)
    ours, single = bench.medians(
        lambda: bench.time([*check, one], root, 1), lambda: bench.time([*prek, "--files", one], root, 1)
    )
    yield Row("`check` on one named file", ours, peer, single)
    yield Row("First `check` after install", first, "a warm one", fresh)
