from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Input:
    config: dict[str, Any]
    """The stage's `config` table. It has passed the manifest's schema."""
    variables: dict[str, Any]
    """Those that the project listed in the stage's `context`."""
    args: list[str]
    fix: bool
    """Whether writes land. Otherwise each changed file becomes a finding."""
    files: list[str]
    """The files in scope that the stage may read, sorted."""
    base: str | None
    head: str | None
    spec: str | None


@dataclass(frozen=True)
class Outcome:
    """How a stage ended. Returning `None` is a pass. Keywords become results that the route can read."""

    status: Literal["pass", "fail", "skipped", "needs-human"]
    reason: str = ""
    results: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def passed(cls, reason: str = "", /, **results: Any) -> "Outcome":
        return cls("pass", reason, results)

    @classmethod
    def failed(cls, reason: str, /, **results: Any) -> "Outcome":
        return cls("fail", reason, results)

    @classmethod
    def skipped(cls, reason: str, /, **results: Any) -> "Outcome":
        return cls("skipped", reason, results)

    @classmethod
    def needs_human(cls, reason: str, /, **results: Any) -> "Outcome":
        return cls("needs-human", reason, results)
