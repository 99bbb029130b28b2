"""Finding the settings that a run would ignore, as `monai.bundle run` takes any name in silence."""

import difflib
import json
import logging
from collections import defaultdict
from typing import Any

from monai.bundle import ConfigComponent, ConfigExpression, ReferenceResolver

from eyebundles.core.bundle import bundle_root
from eyebundles.core.parser import running_parser
from eyebundles.core.settings import unknown_setting

logger = logging.getLogger(__name__)

MISTYPED = 0.9  # a part's likeness to one of the bundle's names
STAGES = ("initialize", "run", "finalize")


def check_settings(bundle: str) -> None:
    """Refuses a value that is no setting of the bundle and that nothing refers to; warns of one that this run ignores.

    A name that starts with an underscore is free.
    """
    config, shipped = running_parser().get(), _shipped_values(bundle)
    refers_to = {name: _references(name, entry) for name, entry in config.items()}
    used, waiting = {"bundle_root"}, set(STAGES)
    while waiting:
        used.add(name := waiting.pop())
        waiting |= refers_to.get(name, set()) - used
    for name in config.keys() - used:
        if name.startswith("_") or config[name] in shipped.get(name, ()):
            continue
        is_free = _is_part(config[name]) and not difflib.get_close_matches(name, shipped, cutoff=MISTYPED)
        if not (is_free or name in shipped or any(name in names for names in refers_to.values())):
            raise unknown_setting(name, shipped.keys() & config.keys())
        if not (_is_part(config[name]) or isinstance(config[name], dict)):  # a section that the run does not enter
            logger.warning("The setting %s has no effect on this run", name)


def _shipped_values(bundle: str) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for path in (bundle_root(bundle) / "configs").rglob("*.json"):
        for name, value in json.loads(path.read_bytes()).items() if path.stem != "metadata" else ():
            values[name].append(value)
    return values


def _references(name: str, entry: Any) -> set[str]:
    """The top-level entries."""
    return {ReferenceResolver.split_id(found)[0] for found in ReferenceResolver.find_refs_in_config(entry, name)}


def _is_part(entry: Any) -> bool:
    """Parts, imports and lists of steps may serve another `run_id`, or MONAI Label."""
    if isinstance(entry, list):
        return any(_is_part(item) or str(item).startswith(("$", "@")) for item in entry)
    return ConfigComponent.is_instantiable(entry) or ConfigExpression.is_import_statement(entry)
