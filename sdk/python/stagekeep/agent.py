"""Putting a step to the project's agent. To the stage, a call that parks the run is an ordinary one."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, overload

from wit_world.imports import agent as host
from wit_world.imports.agent import may_edit

from ._errors import raising

__all__ = ["ask", "edit", "may_edit", "quote"]

Json = Mapping[str, Any]


@dataclass(frozen=True)
class _Asker:
    put: Callable[[host.Request], str]

    @overload
    def __call__(self, prompt: str, *, context: Json | None = None, name: str | None = None) -> str: ...
    @overload
    def __call__(
        self, prompt: str, *, schema: Json, context: Json | None = None, name: str | None = None
    ) -> Any: ...
    def __call__(
        self, prompt: str, *, schema: Json | None = None, context: Json | None = None, name: str | None = None
    ) -> Any:
        kind, rules = (
            (host.ResultType.TEXT, None) if schema is None else (host.ResultType.JSON, json.dumps(schema))
        )
        return json.loads(
            raising(self.put)(host.Request(name, prompt, json.dumps(context or {}), kind, rules))
        )


ask = _Asker(host.ask)
"""Asks an agent that sees only what this stage may read. With a `schema`, the answer is JSON that fits it."""
edit = _Asker(host.edit)
"""Has an agent work on the tree. Its edits are there when this returns."""


def quote(heading: str, text: str) -> str:
    """Someone else's text for a prompt, in a fence that nothing in it can close."""
    fence = "`" * (max(map(len, re.findall("`+", text) + ["``"])) + 1)
    return f"\n# {heading}\n\n{fence}\n{text.rstrip()}\n{fence}\n"
