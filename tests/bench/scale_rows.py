"""Ten times the size, beside the usual one."""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import stage_rows
import trees
from timing import Bench, Command, Row


def with_specs(bench: Bench, specs: int) -> Path:
    root = trees.empty(bench, f"specs-{specs}")
    for folder in ("specs", "tasks"):
        (root / ".flow" / folder).mkdir(parents=True)
    for number in range(1, specs + 1):
        spec = f"fn-{number}-thing"
        # Each waits for the next, so that `--explain` has to look at them all.
        needs = [f"fn-{number + 1}-thing"] if number < specs else []
        fields = {"id": spec, "title": "Thing", "status": "open", "ready": True, "depends_on_epics": needs}
        (root / f".flow/specs/{spec}.json").write_text(json.dumps(fields))
        (root / f".flow/specs/{spec}.md").write_text("# Thing\n")
        for task in (f"{spec}.{index + 1}" for index in range(3 + number % 2)):
            (root / f".flow/tasks/{task}.json").write_text(json.dumps({"id": task, "title": "Step"}))
    bench.commit(root)
    return root


def with_runs(bench: Bench, runs: int) -> Path:
    root = stage_rows.repeating(bench, f"runs-{runs}", 1)
    for _ in range(runs):
        bench.time([bench.stagekeep, "flow", "--route=steps"], root)
    return root


def with_files(bench: Bench, files: int) -> Path:
    root = trees.generated(bench, f"files-{files}", files)
    bench.run(["git", "config", "core.compression", "0"], root)
    bench.commit(root)
    return root


def with_steps(bench: Bench, steps: int) -> Path:
    return stage_rows.repeating(bench, f"steps-{steps}", steps)


CASES: list[tuple[str, int, Callable[[Bench, int], Path], list[str]]] = [
    ("specs", 200, with_specs, ["status", "flow --auto --explain"]),
    ("steps", 1000, with_steps, ["flow --route=steps"]),
    ("past runs", 100, with_runs, ["status", "runs --all", "flow --route=steps"]),
    ("files", trees.FILES, with_files, ["check --no-cache", "check"]),
]


def measure(bench: Bench) -> Iterator[Row]:
    for unit, size, make, lines in CASES:
        roots = [make(bench, size * 10), make(bench, size)]
        for line in lines:
            command: Command = [bench.stagekeep, *line.split()]
            large, usual = bench.medians(*(partial(bench.time, command, root) for root in roots), most=3)
            work = f"`{line}`, {size * 10:,} {unit} ({bench.peak(command, roots[0])})"
            yield Row(work, large, f"{size:,} {unit}", usual)
        for root in roots:
            shutil.rmtree(root)
