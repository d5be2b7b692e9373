"""Asking the person. With nobody at a terminal, the run parks until they answer."""

from collections.abc import Sequence

from wit_world.imports import operator as host

from ._errors import raising


@raising
def ask(question: str, options: Sequence[str] = ()) -> str:
    """With `options`, the answer is one of them."""
    return host.ask(question, list(options))


def confirm(question: str) -> bool:
    return ask(question, ["yes", "no"]) == "yes"
