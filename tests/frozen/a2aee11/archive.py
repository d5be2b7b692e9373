"""Stores a repository and its user's state folder as one text file, and unpacks that anywhere.

Usage: archive.py CASE FOLDER, which unpacks CASE.txt into FOLDER/repo and FOLDER/home.

Each entry is a line `-- KIND MODE LENGTH PATH`, then LENGTH bytes and a line end. KIND is `folder`, `text`,
`base64`, `objects` (a git pack, in base64) or `stage` (the name of a compressed file in this folder).
"""

import base64
import gzip
import hashlib
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
OBJECTS = "repo/.git/objects"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def placeholders(root: Path) -> list[tuple[str, str]]:
    """Each text that depends on where the repository is, after the word that stands for it."""
    repo_id = sha256(bytes(root / "repo/.git"))
    return [("@REPO_ID@", repo_id), ("@SHORT_REPO_ID@", repo_id[:16]), ("@ROOT@", str(root))]


def git(root: Path, *args: str, stdin: bytes = b"") -> bytes:
    command = ["git", "--git-dir", str(root / "repo/.git"), *args]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def store_stage(data: bytes) -> str:
    name = f"stages/{sha256(data)[:16]}.wasm.gz"
    (HERE / "stages").mkdir(exist_ok=True)
    (HERE / name).write_bytes(gzip.compress(data, mtime=0))
    return name


def pack(root: Path, case: str) -> None:
    def relocatable(text: str) -> str:
        for word, value in placeholders(root):
            text = text.replace(value, word)
        return text

    def contents(path: Path) -> tuple[str, bytes]:
        if path.is_dir():
            return "folder", b""
        data = path.read_bytes()
        if path.parent == root / "repo/.git/stagekeep/stages":
            return "stage", store_stage(data).encode()
        if b"\0" in data:
            assert bytes(root) not in data, f"{path} is binary and can't be moved"
            return "base64", base64.b64encode(data)
        return "text", relocatable(data.decode()).encode()

    def entry(kind: str, mode: int, name: str, body: bytes) -> bytes:
        return f"-- {kind} {mode & 0o777:o} {len(body)} {name}\n".encode() + body + b"\n"

    entries = []
    for path in sorted([*(root / "repo").rglob("*"), *(root / "home/.local").rglob("*")]):
        name = str(path.relative_to(root))
        is_implied_folder = path.is_dir() and any(path.iterdir()) and name != OBJECTS
        is_mount_point = "/.private/child/" in name
        if not (name.startswith(f"{OBJECTS}/") or is_implied_folder or is_mount_point):
            kind, body = contents(path)
            entries.append(entry(kind, path.stat().st_mode, relocatable(name), body))
    ids = git(root, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
    objects = git(root, "pack-objects", "--quiet", "--stdout", stdin=ids)
    entries.append(entry("objects", 0, OBJECTS, base64.b64encode(objects)))
    (HERE / f"{case}.txt").write_bytes(b"".join(entries))


def with_new_checksums(journal: str) -> str:
    records = (line.split(" ", 1)[1] for line in journal.removesuffix("\n").split("\n"))
    return "".join(f"{sha256(record.encode())[:16]} {record}\n" for record in records)


def unpack(case: str, root: Path) -> None:
    def located(text: str) -> str:
        for word, value in placeholders(root):
            text = text.replace(word, value)
        return text

    def contents(kind: str, path: Path, body: bytes) -> bytes:
        if kind == "base64":
            return base64.b64decode(body)
        if kind == "stage":
            return gzip.decompress((HERE / body.decode()).read_bytes())
        text = located(body.decode())
        return (with_new_checksums(text) if path.name == "journal" else text).encode()

    with open(HERE / f"{case}.txt", "rb") as archive:
        while header := archive.readline().decode().removesuffix("\n"):
            _, kind, mode, length, name = header.split(" ", 4)
            body = archive.read(int(length) + 1)[:-1]
            path = root / located(name)
            if kind == "folder":
                path.mkdir(parents=True, exist_ok=True)
            elif kind == "objects":
                git(root, "unpack-objects", "-q", stdin=base64.b64decode(body))
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(contents(kind, path, body))
                path.chmod(int(mode, 8))


if __name__ == "__main__":
    unpack(sys.argv[1], Path(sys.argv[2]).resolve())
