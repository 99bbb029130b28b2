"""A digest of the code that a pipeline runs, which comments, docstrings, layout and all other modules leave alone."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# They only find inputs and read what is listed about them, and a result is keyed by that directly.
LISTING = {f"{PACKAGE.name}.io.{name}" for name in ("inputs", "lists", "tables")}


def code_digest(parts: Iterable[object]) -> str:
    """Of our modules that define these objects or functions, and of all that they import from our package."""
    waiting, digests = {getattr(part, "__module__", "") for part in parts}, dict[str, str]()
    while waiting:
        digests[name], imported = _read(name := waiting.pop())
        waiting |= imported - digests.keys() - LISTING
    return hashlib.sha256("".join(sorted(digests.values())).encode()).hexdigest()


@cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    """Its digest and what it imports; nothing for a name that is no module of ours."""
    package, *inner = module.split(".")
    if package != PACKAGE.name or not inner or not (path := PACKAGE.joinpath(*inner).with_suffix(".py")).is_file():
        return "", frozenset()
    tree = ast.parse(path.read_bytes(), optimize=2)  # drops the docstrings
    imported = frozenset(name for node in ast.walk(tree) for name in _named_modules(node))
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), imported


def _named_modules(node: ast.AST) -> list[str]:
    match node:
        case ast.ImportFrom(module=str(module), names=parts):
            return [module, *(f"{module}.{part.name}" for part in parts)]
        case ast.JoinedStr(values=[ast.Constant(value=str(start)), *_]) if start.startswith(f"{PACKAGE.name}."):
            # A name that is completed at run time, for `import_module`, stands for its whole folder.
            return [start + path.stem for path in PACKAGE.parent.joinpath(*start.split(".")).glob("*.py")]
    return []
