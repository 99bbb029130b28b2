"""The dictionary that carries one input through MONAI's transforms.

| key | holds |
| --- | --- |
| `source` | the input's path, if it has one |
| `image` | first the path or array, then a channel-first `MetaTensor` in 0..1 |
| `input` | the Photograph or Scan as it was read, which no transform changes |
| `pred` | the inferer's channel-first `MetaTensor` |
| `outline` | the mask or surfaces on the input's own grid |
| `result` | the Prediction |
| `failure` | the Finding that says why there is none |

A list's row adds its columns, such as `side` and `patient`. Training adds `label`, and a study its own bookkeeping.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from eyebundles.core.errors import OUT_OF_MEMORY, InputError, memory_ran_out, root_cause
from eyebundles.core.findings import Finding, Status, failure, status_of

logger = logging.getLogger(__name__)

Case = dict[str, Any]


def is_pending(case: Case) -> bool:
    """A study marks as `stored` each case whose earlier result still holds."""
    return "failure" not in case and "stored" not in case


def remarks_of(case: Case) -> tuple[Finding, ...]:
    if "failure" in case:
        return (case["failure"],)
    return case["result"].remarks if "result" in case else ()


def case_status(case: Case) -> Status:
    return status_of(remarks_of(case))


@contextmanager
def recording_failure(case: Case, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Store the reason for an error in the case instead of raising it, unless it is one of `passing`."""
    try:
        yield
    except passing:
        raise
    except Exception as error:
        cause = root_cause(error)
        if memory_ran_out(error):
            case["failure"] = failure("out_of_memory", OUT_OF_MEMORY)
        elif isinstance(cause, InputError):
            case["failure"] = failure(cause.code, cause.reason)
        else:
            logger.exception("Unexpected error on %s", case.get("source"))
            case["failure"] = failure("unexpected_error", f"unexpected error: {type(cause).__name__}: {cause}")
