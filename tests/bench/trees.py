"""The tree that is checked, and the faults planted in it."""

import base64
import random
from pathlib import Path

from timing import WORKSPACE, Bench

FILES = 15_000
MEAN_BYTES = 12_700
FAULTS_OF_EACH_KIND = 10


def empty(bench: Bench, name: str) -> Path:
    bench.run(["git", "init", "--quiet", name], bench.scratch)
    return bench.scratch / name


def large(bench: Bench, name: str) -> Path:
    if not bench.tree:
        return generated(bench, name, FILES)
    bench.run(["git", "clone", "--quiet", "--shared", bench.tree, name], bench.scratch)
    return bench.scratch / name


def generated(bench: Bench, name: str, files: int) -> Path:
    """Cuts files of varied size from this project's own source and docs, in folders three deep."""
    sources = sorted(path for part in ("host", "docs") for path in (WORKSPACE / part).rglob("*.*"))
    corpus = b"".join(path.read_bytes() for path in sources) * 4
    root, chance = empty(bench, name), random.Random(0)
    for index in range(files):
        number = index % (files // 10)
        folder = root / f"p{number % 12}/m{number % 130}/d{number}"
        folder.mkdir(parents=True, exist_ok=True)
        size = min(int(chance.expovariate(1 / MEAN_BYTES)), 400_000)
        start = chance.randrange(len(corpus) - size)
        (folder / f"f{index}.rs").write_bytes(corpus[start : start + size])
    return root


def plant(root: Path) -> set[str]:
    """Adds conflicts, private keys and large files, and gives their paths."""
    chance = random.Random(1)
    folders = sorted({path.parent for path in root.glob("[!.]*/*/*") if not path.parent.is_symlink()})
    planted = set()
    for index in range(FAULTS_OF_EACH_KIND):
        body = base64.encodebytes(chance.randbytes(1200)).decode()
        header = " RSA PRIVATE" + " KEY-----\n"
        faults = {
            "conflict": f"a\n{'<' * 7} HEAD\nb\n{'=' * 7}\nc\n{'>' * 7} topic\n",
            "key": f"-----BEGIN{header}{body}-----END{header}",
            "large": "a line of data\n" * 40_000,
        }
        for kind, text in faults.items():
            path = chance.choice(folders) / f"planted-{kind}-{index}.txt"
            path.write_text(text)
            planted.add(str(path.relative_to(root)))
    return planted
