"""The eye's side as files state it, which may be in several places."""

from collections.abc import Iterable

from eyebundles.core.findings import Finding, doubt

SIDES = {"OD": "right", "R": "right", "OS": "left", "L": "left", "OU": "both", "B": "both"}


def stated_side(statements: Iterable[tuple[str, object]]) -> tuple[str | None, tuple[Finding, ...]]:
    """From pairs of a field's name and its code: the one side that they give or, if they give two, a doubt.

    >>> stated_side([("Laterality", ""), ("ImageLaterality", "L")])
    ('left', ())
    """
    said = dict.fromkeys((name, side) for name, code in statements if (side := SIDES.get(str(code).strip().upper())))
    sides = {side for _, side in said}
    if len(sides) > 1 or "both" in sides:
        fields = ", ".join(f"{name} says {side}" for name, side in said)
        return None, (doubt("two_sides", f"the file gives no one side: {fields}"),)
    return next(iter(sides), None), ()
