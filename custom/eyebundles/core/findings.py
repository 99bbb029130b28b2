"""What is said about a result. Programs go by a finding's code, and people by its text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "review", "failed"]


@dataclass(frozen=True)
class Finding:
    """One thing that a user should know about a result.

    Attributes:
        code: a lasting name; the manual lists them.
        level: `review` for a doubt and `failed` for the reason why there are no measures. A `note` is routine.
        text: the same in words, which may change between releases.

    >>> status_of([Finding("disc_blurred", "review", "the disc is blurred")])
    'review'
    """

    code: str
    level: Literal["note", "review", "failed"]
    text: str


def note(code: str, text: str) -> Finding:
    return Finding(code, "note", text)


def doubt(code: str, text: str) -> Finding:
    return Finding(code, "review", text)


def failure(code: str, text: str) -> Finding:
    return Finding(code, "failed", text)


def status_of(findings: Iterable[Finding]) -> Status:
    levels = {finding.level for finding in findings}
    return "failed" if "failed" in levels else "review" if "review" in levels else "ok"


def in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each once, and the routine notes last."""
    return tuple(sorted(dict.fromkeys(findings), key=lambda finding: finding.level == "note"))


def message_of(findings: Iterable[Finding]) -> str:
    return "; ".join(finding.text for finding in in_order(findings))
