"""A commit's checks with native tools: confined under stagekeep, and unconfined under prek."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trees
from check_rows import PREK, PREK_CONFIG
from timing import Bench, Command, Row

PEER = PREK.replace("==", " ")
RUFF_HOOK = """\
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: ruff check --force-exclude, language: system, types: [python]}
"""
RUFF_COMMAND = """\
[commands]
ruff = { run = "ruff check --force-exclude", on = ["**/*.py"], pass_files = true }
"""
CLEAN = "def planted() -> int:\n    return 1\n"


def one_staged_file(bench: Bench) -> Iterator[Row]:
    """The three default stages and ruff, beside prek's three built-in checks and the same ruff."""
    with peers_on_path(bench):
        root = trees.large(bench, "committed")
        (root / ".pre-commit-config.yaml").write_text(PREK_CONFIG + RUFF_HOOK)
        bench.configure(root, RUFF_COMMAND)
        bench.commit(root)
        check: Command = [bench.stagekeep, "check", "--staged", "--no-cache"]
        prek: Command = ["prek", "run", "--color=never"]

        stage(bench, root, "planted.py", "import os\n")
        if not all("planted.py:1:8" in bench.run(command, root, expect=1) for command in (check, prek)):
            sys.exit("the unused import was missed")
        stage(bench, root, "planted.py", CLEAN)
        ours, theirs = bench.medians(lambda: bench.time(check, root), lambda: bench.time(prek, root))
        yield Row(
            f"`check --staged`, one of {len(files(bench, root)):,} files, with ruff", ours, PEER, theirs
        )


def own_config(bench: Bench) -> Iterator[Row]:
    """The hooks of `--tree`, by the commands that `init` writes for them. They have to pass on that tree."""
    if not bench.tree or not (bench.tree / ".pre-commit-config.yaml").exists():
        print("`hooks` is left out: it needs a --tree with a .pre-commit-config.yaml", file=sys.stderr)
        return
    with peers_on_path(bench):
        root = trees.large(bench, "hooked")
        bench.run([bench.stagekeep, "init", "--yes"], root)
        if bench.mirrors:
            rewrite = f"url.{bench.mirrors}/.insteadOf"
            bench.run(["git", "config", "--global", rewrite, "https://github.com/"], root)
            readable = f"hooks-setup.files = {json.dumps(['~/.gitconfig', str(bench.mirrors)])}\n"
            config = (root / ".flow/stagekeep.toml").read_text()
            bench.configure(root, config.replace("hooks-setup.run", readable + "hooks-setup.run"))
        bench.run(["git", "add", "--all"], root)
        bench.run(["git", "commit", "--quiet", "--message=Configure"], root)
        check: Command = [bench.stagekeep, "check", "--only=hooks"]
        prek: Command = ["prek", "run", "--color=never"]

        ours, theirs = bench.medians(
            lambda: bench.time(check, root), lambda: bench.time([*prek, "--all-files"], root), most=7
        )
        paths = files(bench, root)
        yield Row(f"The project's own hooks on all {len(paths):,} files", ours, PEER, theirs)

        sources = [path for path in paths if path.endswith(".py") and path.startswith("src/")] or paths
        one = max(sources, key=lambda path: (root / path).lstat().st_size)
        stage(bench, root, one, (root / one).read_text() + "\n\n# An edit.\n")
        # The project's formatter settles the edit's blank lines.
        bench.run(prek, root, expect=None)
        bench.run(["git", "add", "--update"], root)
        ours, theirs = bench.medians(
            lambda: bench.time([*check, "--staged"], root), lambda: bench.time(prek, root)
        )
        yield Row("The project's own hooks on one staged file", ours, PEER, theirs)


@contextmanager
def peers_on_path(bench: Bench) -> Iterator[None]:
    """Also passes on what installing hooks needs: the certificates, and the folder behind pyenv's shims."""
    for requirement in (PREK, "uv", "ruff"):
        folder = bench.from_pypi(requirement)
    needed = {name: value for name, value in os.environ.items() if "CERT" in name or "_CA" in name}
    needed["PYENV_ROOT"] = os.environ.get("PYENV_ROOT", str(Path.home() / ".pyenv"))
    before, own_path = bench.env, os.environ["PATH"]
    bench.env = before | needed | {"PATH": f"{folder}:{before['PATH']}"}
    # `posix_spawnp` searches this process's own PATH.
    os.environ["PATH"] = bench.env["PATH"]
    try:
        yield
    finally:
        bench.env, os.environ["PATH"] = before, own_path


def stage(bench: Bench, root: Path, path: str, text: str) -> None:
    (root / path).write_text(text)
    bench.run(["git", "add", "--", path], root)


def files(bench: Bench, root: Path) -> list[str]:
    return bench.run(["git", "ls-files", "-z"], root).split("\0")[:-1]
