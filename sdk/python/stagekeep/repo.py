"""The tree as git sees it, with this stage's own changes on top. `open` and `pathlib` show the same tree."""

from wit_world.imports import repo as host
from wit_world.imports.repo import Change, ChangeKind, Commit, FileInfo, Hit, Tag

from ._errors import raising

__all__ = [
    "Change",
    "ChangeKind",
    "Commit",
    "FileInfo",
    "Hit",
    "Tag",
    "attribute",
    "base_size",
    "changes",
    "diff",
    "history",
    "list_files",
    "may_write",
    "read",
    "read_at",
    "read_text",
    "remove",
    "rename",
    "search",
    "set_executable",
    "stat",
    "tags",
    "write",
]

attribute = raising(host.attribute)
base_size = raising(host.base_size)
changes = raising(host.changes)
may_write = host.may_write
read = raising(host.read)
read_at = raising(host.read_at)
remove = raising(host.remove)
rename = raising(host.rename)
set_executable = raising(host.set_executable)
stat = raising(host.stat)
tags = raising(host.tags)


@raising
def list_files(glob: str = "**") -> list[str]:
    return host.list_files(glob)


def read_text(path: str, errors: str = "strict") -> str:
    """Line ends stay as they are."""
    return read(path).decode(errors=errors)


@raising
def write(path: str, contents: str | bytes) -> None:
    host.write(path, contents.encode() if isinstance(contents, str) else contents)


@raising
def search(pattern: str, glob: str = "**", limit: int = 10_000) -> list[Hit]:
    """The lines that match, in the syntax of Rust's `regex`."""
    return host.search(pattern, glob, limit)


@raising
def diff(glob: str = "**") -> str:
    return host.diff(glob)


@raising
def history(glob: str = "**", depth: int = 100) -> list[Commit]:
    return host.history(glob, depth)
