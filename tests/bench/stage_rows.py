"""What the sandbox and the journal cost: starting a stage, reading through it, and a durable step."""

import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import trees
from timing import TARGET, Bench, Command, Row, cargo

BUBBLEWRAP = [
    "bwrap",
    "--unshare-all",
    "--ro-bind",
    "/",
    "/",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
    "/bin/true",
]
STAGES = 1000
DBOS = "dbos==3.9.0"
# It times only its steps, and ours is the whole process.
DBOS_STEPS = """
import sys, time
from dbos import DBOS
DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
@DBOS.step()
def step(number): return number
@DBOS.workflow()
def workflow(): return [step(number) for number in range(int(sys.argv[1]))]
DBOS.launch()
started = time.perf_counter()
workflow()
print(time.perf_counter() - started)
DBOS.destroy()
"""


def guest(name: str) -> Path:
    folder = TARGET / "stages"
    flags = ["--package=test-guests", "--profile=stage", "--target=wasm32-wasip2", f"--target-dir={folder}"]
    cargo(*flags, "--lib", "--bins", "--examples", flags="-Ctarget-feature=+simd128")
    return folder / f"wasm32-wasip2/stage/{name}.wasm"


def repeating(bench: Bench, name: str, times: int) -> Path:
    """A repository whose routes `check` and `steps` run a stage that does nothing, `times` times."""
    root = trees.empty(bench, name)
    steps = f'steps = [{{ stage = "idle", for_each = {list(range(times))}, as = "number" }}]'
    stage = f'[stages.idle]\nsource = "{guest("examples/idle")}"'
    bench.configure(root, f"{stage}\n[routes.check]\n{steps}\n[routes.steps]\n{steps}\n")
    return root


def starting(bench: Bench) -> Iterator[Row]:
    one, many = repeating(bench, "one", 1), repeating(bench, "many", STAGES + 1)
    bench.run([bench.stagekeep, "stage", "new", "large", "--lang=python"], one)
    tools = bench.from_pypi("componentize-py==0.25.1")
    bench.run(["env", f"PATH={tools}:{bench.env['PATH']}", bench.stagekeep, "stage", "build"], one / "large")
    large = one / "large/large.wasm"
    # A run with no file to read is refused.
    (one / "one.txt").write_text("text\n")
    run, python, short, long, bubblewrap = bench.medians(
        partial(bench.time, [bench.stagekeep, "run", guest("examples/idle")], one),
        partial(bench.time, [bench.stagekeep, "run", large, "--read=one.txt"], one),
        partial(bench.time, [bench.stagekeep, "check"], one),
        partial(bench.time, [bench.stagekeep, "check"], many),
        partial(bench.time, BUBBLEWRAP, one),
    )
    yield Row("Warm `run` of a trivial stage, whole process", run, "`bwrap … /bin/true`", bubblewrap)
    yield Row("One more trivial stage in a route", (long - short) / STAGES, "the same", bubblewrap)
    yield Row(
        f"Warm `run` of a Python stage of {large.stat().st_size / 1e6:.0f} MB", python, "the Rust one", run
    )


def scanning(bench: Bench) -> Iterator[Row]:
    cargo("--package=test-guests", "--bin=scan", "--release")
    root = trees.large(bench, "scanned")
    bench.commit(root)
    grant = ["--read=**", "--read=@secrets"]
    commands: list[Command] = [
        [bench.stagekeep, "run", guest("probe"), *grant, "--", "scan"],
        [bench.stagekeep, "run", guest("scan"), *grant],
        [TARGET / "release/scan"],
    ]
    totals = {bench.run(command, root).split("scanned ")[1].splitlines()[0] for command in commands}
    if len(totals) != 1:
        sys.exit(f"the three did not read the same: {totals}")
    contract, wasi, native = bench.medians(*(partial(bench.time, command, root) for command in commands))
    yield Row(
        "One guest reads and scans the tree through `repo`", contract, "native Rust, one thread", native
    )
    yield Row("The same through `std::fs`", wasi, "the same", native)


def stepping(bench: Bench) -> Iterator[Row]:
    root, python = repeating(bench, "steps", STAGES), bench.from_pypi(DBOS) / "python"

    def syncing() -> float:
        with (root / ".git/appended").open("wb", buffering=0) as file:
            started = time.perf_counter()
            for _ in range(STAGES):
                file.write(b"x" * 800)
                os.fsync(file.fileno())
            return time.perf_counter() - started

    ours, floor, theirs = bench.medians(
        partial(bench.time, [bench.stagekeep, "flow", "--route=steps"], root),
        syncing,
        lambda: float(bench.run([python, "-c", DBOS_STEPS, str(STAGES)], bench.scratch).split()[-1]),
        most=5,
    )
    yield Row(f"{STAGES:,} durable steps, each synced", ours, f"{DBOS.replace('==', ' ')} on SQLite", theirs)
    yield Row("The same", ours, "only the appends and syncs", floor)
