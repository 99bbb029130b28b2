"""What needs both eyes of a patient."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from eyebundles.core.findings import note

FELLOW_IN_DOUBT = note("fellow_eye_in_doubt", "the CDR asymmetry rests on a fellow eye that needs review")
NO_PAIR = note("no_pair", "no CDR asymmetry: the patient needs exactly one right and one left photograph")


def add_cdr_asymmetry(rows: Sequence[dict[str, Any]]) -> None:
    """Fill `cdr_asymmetry` for each patient who has exactly one measured photograph of each eye."""
    patients = defaultdict(list)
    for row in rows:
        if row["patient"] is not None and row["vertical_cdr"] is not None:
            patients[row["patient"]].append(row)
    for eyes in patients.values():
        if len(eyes) == 2 and {eye["side"] for eye in eyes} == {"left", "right"}:
            for eye, fellow in (eyes, eyes[::-1]):
                eye["cdr_asymmetry"] = abs(eye["vertical_cdr"] - fellow["vertical_cdr"])
                eye["remarks"] = (*eye["remarks"], *[FELLOW_IN_DOUBT] * (fellow["status"] == "review"))
        elif len(eyes) > 1:
            for eye in eyes:
                eye["remarks"] = (*eye["remarks"], NO_PAIR)
