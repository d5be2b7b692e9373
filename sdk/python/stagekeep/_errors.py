from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import types

P = ParamSpec("P")
T = TypeVar("T")


class HostError(Exception):
    """A call to the host did not work."""


class Denied(HostError, PermissionError):
    """It is outside the grant. The stage ends in error, even if this is caught."""


class NotFound(HostError, FileNotFoundError):
    """There is no such file."""


class Invalid(HostError, ValueError):
    """An argument is bad."""


class Failed(HostError):
    """The host tried, and could not."""


KINDS: dict[type, type[HostError]] = {
    types.Error_Denied: Denied,
    types.Error_NotFound: NotFound,
    types.Error_Invalid: Invalid,
    types.Error_Failed: Failed,
}


def raising(call: Callable[P, T]) -> Callable[P, T]:
    @wraps(call)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except Err as error:
            raise KINDS[type(error.value)](error.value.value) from None

    return wrapped
