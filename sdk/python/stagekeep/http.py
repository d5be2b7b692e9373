"""Requests to the origins that the stage was granted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from json import dumps, loads
from typing import Any

from wit_world.imports import http as host

from ._errors import raising


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str]
    """Their names are in lower case. The values of a repeated one are joined by commas."""
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return loads(self.body)


@raising
def send(
    url: str,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    secrets: Sequence[str] = (),
    body: bytes = b"",
    json: Any = None,
) -> Response:
    """Any status is a response, and no redirect is followed. The host adds a header for each secret."""
    sent = list((headers or {}).items())
    if json is not None:
        body, sent = dumps(json).encode(), [("content-type", "application/json"), *sent]
    response = host.send(host.Request(method, url, sent, list(secrets), body))
    received: dict[str, str] = {}
    for name, value in response.headers:
        received[name] = f"{received[name]}, {value}" if name in received else value
    return Response(response.status, received, response.body)
