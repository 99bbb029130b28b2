"""The dictionary that carries one input through a pipeline.

| key | holds |
| --- | --- |
| `source` | the input's path |
| `image` | first the path, then the tensor that the inferer takes |
| `pred` | first the inferer's output, then the mask or surfaces on the input's own grid |
| `result` | measures by column name, as Python values; None where one could not be measured |
| `notes`, `doubts` | messages for the user; any doubt makes the status `review` |
| `uncertainty` | of the outlines, for choosing what to label next; it compares only within a bundle |
| `failure` | why there is no result; makes the status `failed` |
| `fingerprint` | how the input is known again; see `study/resuming.py` |
| `stored` | the journal's entry, if an earlier run's result still holds |
| `entry` | its entry for the journal, once its files are written |
| `automatic` | under `measure`, the entry that is corrected |
| `corrections`, `corrected_values`, `unused` | a grader's files by kind; names of values; doubts about the rest |
| `listed` | what was read from its row in a list, which is also in the case itself |
| `own_columns` | the cells of its row in a list, by the names that the user typed |
"""

from typing import Any

Case = dict[str, Any]


def is_pending(case: Case) -> bool:
    return "failure" not in case and "stored" not in case


def status_of(case: Case) -> str:
    if "failure" in case:
        return "failed"
    return "review" if case.get("doubts") else "ok"


def message_of(case: Case) -> str:
    return case.get("failure") or "; ".join(dict.fromkeys([*case.get("doubts", ()), *case.get("notes", ())]))
