"""Telling people what the stage found and did."""

from dataclasses import dataclass

from wit_world.imports import report as host
from wit_world.imports.report import decision, log, progress

__all__ = ["decision", "error", "log", "note", "progress", "warning"]


@dataclass(frozen=True)
class _Reporter:
    severity: host.Severity

    def __call__(
        self,
        message: str,
        *,
        path: str | None = None,
        line: int | None = None,
        column: int | None = None,
        rule: str | None = None,
    ) -> None:
        host.add_finding(host.Finding(self.severity, rule, message, path, line, column))


error = _Reporter(host.Severity.ERROR)
"""Reports a finding that fails the step."""
warning = _Reporter(host.Severity.WARNING)
note = _Reporter(host.Severity.NOTE)
