"""Create `.venv` with the project's Python and the tested versions, then run the demo or the tests.

python3 scripts/bootstrap.py demo
python3 scripts/bootstrap.py test [pytest options]
"""

import argparse
import os
import subprocess
import sys

from environments import PROJECT_ENVIRONMENT, ROOT, install, program

ENVIRONMENT = PROJECT_ENVIRONMENT.resolve()
SIDE_BY_SIDE = ("--numprocesses=auto", "--maxprocesses=2", "--dist=loadfile")  # each takes 2 GB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["demo", "test"])
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to `eyebundles demo` or pytest")
    arguments, python = parser.parse_args(), str(program(ENVIRONMENT))
    if arguments.task == "demo":
        install(ENVIRONMENT, "--editable", ".")
        return subprocess.call([python, "-m", "eyebundles", "demo", *arguments.options])
    install(ENVIRONMENT, "--editable", ".[dev]")
    environment = {"OMP_WAIT_POLICY": "passive", **os.environ}  # or the processes' idle threads would starve each other
    return subprocess.call([python, "-m", "pytest", *SIDE_BY_SIDE, *arguments.options], cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main())
