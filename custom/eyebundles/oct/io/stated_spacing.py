"""What a file states of its spacing, how far that can be trusted, and how it compares with what the user gives."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from eyebundles.core.findings import Finding, doubt, note
from eyebundles.oct.measures.spacing import AXES, Spacing, differ, in_words

DEFAULT = 1  # what writers store when they know no spacing, in any unit


class SpacingDoubt(NamedTuple):
    """It stands until the user gives each of its axes."""

    message: str
    axes: frozenset[str]


@dataclass(frozen=True)
class StatedSpacing:
    spacing: Spacing = field(default_factory=Spacing)  # what is used of it
    doubts: tuple[SpacingDoubt, ...] = ()
    note: str | None = None  # where it comes from, if not from a header

    @classmethod
    def of(
        cls, ascan: float | None, depth: float | None, bscan: float | None, units_um: Sequence[float] = (1000.0,)
    ) -> StatedSpacing:
        """In the first unit that fits an eye; without the B-scans' if only that is absurd; or not at all."""
        values = {axis: float(value) for axis, value in zip(AXES, (ascan, depth, bscan), strict=True) if value}
        candidates = (
            Spacing(**{axis: value * unit for axis, value in values.items() if axis != left_out})
            for unit in units_um
            for left_out in (None, "bscan_um")
            if depth and (ascan or not bscan)
        )
        spacing = next(filter(Spacing.is_plausible, candidates), Spacing())
        unit = spacing.depth_um / values["depth_um"] if spacing.depth_um else units_um[0]
        unused = {axis: value * unit for axis, value in values.items() if axis not in spacing.known}
        message = f"the file's spacing ({in_words(unused)}) does not fit an eye, and was not used"
        return cls(spacing).doubted(message, [axis for axis in unused if values[axis] != DEFAULT])

    def doubted(self, message: str, axes: Collection[str]) -> StatedSpacing:
        added = SpacingDoubt(f"{message}: give --spacing", frozenset(axes))
        return replace(self, doubts=(*self.doubts, added)) if axes else self

    def compared(self, others: Sequence[Spacing]) -> StatedSpacing:
        """With what the file states elsewhere, as for its other B-scans."""
        used = self.spacing.known
        rival = {
            axis: value
            for other in others
            for axis, value in other.known.items()
            if axis in used and differ(value, used[axis])
        }
        first = in_words({axis: used[axis] for axis in rival})
        return self.doubted(f"the file states two spacings, {first} and {in_words(rival)}; the first was used", rival)

    def without_placeholders(self, values_um: Mapping[str, float]) -> StatedSpacing:
        """Leaves out those of a converter's fixed values that the file has."""
        found = {axis: value for axis, value in values_um.items() if round(self.spacing.known.get(axis, 0), 4) == value}
        stated = replace(self, spacing=replace(self.spacing, **dict.fromkeys(found)))
        return stated.doubted(
            f"the file's spacing ({in_words(found)}) is a converter's default, and was not used", found
        )

    def with_given(self, given: Mapping[str, float]) -> tuple[Spacing, list[Finding]]:
        """The spacing to use, with doubts and notes. A value that is in doubt already cannot be contradicted."""
        doubts = [doubt("spacing_unsound", message) for message, axes in self.doubts if not axes <= given.keys()]
        unsound = {axis for _, axes in self.doubts for axis in axes}
        kept = {axis: value for axis, value in self.spacing.known.items() if axis not in given}
        contradicted = {
            axis: value
            for axis, value in self.spacing.known.items()
            if axis in given and axis not in unsound and differ(value, given[axis])
        }
        notes = [self.note] if self.note and kept else []
        if contradicted:
            instead = in_words({axis: given[axis] for axis in contradicted})
            rest = f", with the rest of the file's ({in_words(kept)}), which may be wrong too" if kept else ""
            text = f"the spacing is given as {instead}, and the file says {in_words(contradicted)}"
            doubts.append(doubt("spacing_disputed", f"{text}; the given one was used{rest}"))
        elif given and kept:
            notes.append(f"the spacing that was not given is the file's ({in_words(kept)})")
        return replace(self.spacing, **given), [*doubts, *(note("spacing_source", text) for text in notes)]
