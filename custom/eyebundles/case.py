"""The dictionary that carries one input through a pipeline.

| key | holds |
| --- | --- |
| `source` | the input's path |
| `image` | first the path, then the tensor that the inferer takes |
| `pred` | first the inferer's output, then the mask or surfaces on the input's own grid |
| `result` | measures by column name, as Python values; None where one could not be measured |
| `notes`, `doubts` | messages for the user; any doubt makes the status `review` |
| `failure` | why there is no result; makes the status `failed` |
"""

from typing import Any

Case = dict[str, Any]


def status_of(case: Case) -> str:
    if "failure" in case:
        return "failed"
    return "review" if case.get("doubts") else "ok"


def message_of(case: Case) -> str:
    return case.get("failure") or "; ".join([*case.get("doubts", ()), *case.get("notes", ())])
