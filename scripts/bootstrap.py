"""Create `.venv` with the tested versions, then run the demo or the tests. Needs nothing but Python.

python scripts/bootstrap.py demo
python scripts/bootstrap.py test [pytest options]
"""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(target: str) -> None:
    """Install unless the same requirements were installed before."""
    requirements = (ROOT / "constraints.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(requirements + f'{ROOT}{target}'.encode()).hexdigest()[:12]}"
    if stamp.exists():
        return
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    for packages in (["torch"], ["--editable", target]):  # torch first, so that no other package picks its build
        command = [str(PYTHON), "-m", "pip", "install", "--constraint", "constraints.txt", *packages]
        if subprocess.call(command, cwd=ROOT):
            sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["demo", "test"])
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to `eyebundles demo` or pytest")
    arguments = parser.parse_args()
    if sys.version_info < (3, 10):  # noqa: UP036
        parser.error("Python 3.10 or newer is needed")
    if arguments.task == "demo":
        install(".")
        return subprocess.call([PYTHON, "-m", "eyebundles", "demo", *arguments.options])
    install(".[dev]")
    return subprocess.call([PYTHON, "-m", "pytest", *arguments.options], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main())
