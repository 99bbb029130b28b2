"""The eye's side as files state it, which may be in several places."""

from collections.abc import Iterable

SIDES = {"OD": "right", "R": "right", "OS": "left", "L": "left", "OU": "both", "B": "both"}


def stated_side(statements: Iterable[tuple[str, object]]) -> tuple[str | None, tuple[str, ...]]:
    """From pairs of a field's name and its code: the one side that they give or, if they give two, a doubt.

    >>> stated_side([("Laterality", ""), ("ImageLaterality", "L")])
    ('left', ())
    """
    said = dict.fromkeys((name, side) for name, code in statements if (side := SIDES.get(str(code).strip().upper())))
    sides = {side for _, side in said}
    if len(sides) > 1 or "both" in sides:
        return None, (f"the file gives no one side: {', '.join(f'{name} says {side}' for name, side in said)}",)
    return next(iter(sides), None), ()
