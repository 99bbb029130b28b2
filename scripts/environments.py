"""Virtual environments on the project's Python, with the tested versions.

uv finds or fetches that Python, so whichever the user has can run this.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT_ENVIRONMENT, LABEL_ENVIRONMENT = ROOT / ".venv", ROOT / ".venv-label"
VERSION = (ROOT / ".python-version").read_text().strip()
TESTED = ("--constraint", "constraints.txt")
REQUIREMENTS = (".python-version", "constraints.txt", "pyproject.toml", "scripts/label-requirements.txt")


def program(environment: Path, name: str = "python") -> Path:
    return environment / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def install(environment: Path, *packages: str, again_with_pip: str = "") -> None:
    """`packages` are arguments of `uv pip install`. Does nothing if the last call asked for the same."""
    python = program(environment)
    wanted = b"".join((ROOT / name).read_bytes() for name in REQUIREMENTS) + repr((ROOT, packages)).encode()
    stamp = environment / f"installed-{hashlib.sha256(wanted).hexdigest()[:12]}"
    if stamp.exists() and python.exists():
        return
    uv = shutil.which("uv") or _own_uv()
    if not _is_our_python(python):
        _make_room(environment)
        _run(uv, "venv", "--seed", "--python", VERSION, environment)
    _run(uv, "pip", "install", "--python", python, "--compile-bytecode", *TESTED, *packages)
    if again_with_pip:
        _run(python, "-m", "pip", "install", "--quiet", "--force-reinstall", "--no-deps", *TESTED, again_with_pip)
    for old in environment.glob("installed-*"):
        old.unlink()
    stamp.touch()


def _own_uv() -> Path:
    environment = ROOT / ".venv-uv"
    if not program(environment, "uv").exists():
        venv.create(environment, clear=True, symlinks=os.name != "nt", with_pip=True)
        _run(program(environment), "-m", "pip", "install", "--quiet", *TESTED, "uv")
    return program(environment, "uv")


def _is_our_python(python: Path) -> bool:
    version = subprocess.run([python, "-V"], capture_output=True, text=True).stdout if python.exists() else ""
    return version.startswith(f"Python {VERSION}.")


def _make_room(folder: Path) -> None:
    """Removes one of the checkout's own environments, and nothing else."""
    if not any(folder.glob("*")):
        return
    if folder not in (PROJECT_ENVIRONMENT, LABEL_ENVIRONMENT):
        sys.exit(f"{folder} is not an environment of Python {VERSION}, and not ours to replace. Move it away.")
    print(f"Replacing {folder}, which does not run Python {VERSION}.", file=sys.stderr)
    shutil.rmtree(folder)


def _run(*command: object) -> None:
    if subprocess.call([str(part) for part in command], cwd=ROOT):
        sys.exit("The installation failed; the installer's message is above.")
