"""What both models' results share."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from eyebundles.core.findings import Finding, Status, in_order, message_of, status_of


@dataclass(frozen=True, kw_only=True)
class Measures:
    """A subclass's fields are columns of `results.csv`. What could not be measured is None."""

    @classmethod
    def names(cls) -> list[str]:
        """Of the measures alone, even in a class that adds other fields to them."""
        (table,) = (base for base in cls.__mro__ if Measures in base.__bases__)
        return [column.name for column in fields(table)]

    def measures(self) -> dict[str, Any]:
        """By column name, as for a row of a data frame."""
        return {name: getattr(self, name) for name in self.names()}


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What a model says of one image. A subclass adds its measures, arrays and `plot`."""

    source: Path | None = None
    model_version: str | None = None
    remarks: tuple[Finding, ...] = field(default=(), repr=False)  # the findings and the notes
    uncertainty: float | None = field(default=None, repr=False)  # of the outlines; compares only within one model

    @property
    def status(self) -> Status:
        """`ok`; `review`: measured, but look before you use it; `failed`: not measured."""
        return status_of(self.remarks)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Why the status is not `ok`."""
        return tuple(finding for finding in in_order(self.remarks) if finding.level != "note")

    @property
    def notes(self) -> tuple[Finding, ...]:
        """Routine remarks, such as why a measure is missing."""
        return tuple(finding for finding in in_order(self.remarks) if finding.level == "note")

    @property
    def message(self) -> str:
        return message_of(self.remarks)
