"""What a grader gave for one input, beside the automatic result that it corrects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eyebundles.core.findings import Finding, note


@dataclass(frozen=True, kw_only=True)
class Correction:
    files: Mapping[str, Path] = field(default_factory=dict)  # by kind: mask, disc, cup or surfaces
    values: Sequence[str] = ()  # the names of those that were corrected, such as side; the case has them
    unused: Sequence[Finding] = ()  # about what was given and cannot be used
    stem: str = ""  # of the automatic files' names
    automatic: Mapping[str, Any] = field(default_factory=dict)  # the row; a file that was edited is None in it
    findings: Sequence[Finding] = ()  # of that row
    earlier: Sequence[Mapping[str, Any]] = ()  # every row that the run ever had for this input

    @property
    def remarks(self) -> list[Finding]:
        return [*self.unused, *(note("value_corrected", f"{name} is corrected") for name in self.values)]
