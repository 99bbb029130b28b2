"""Build MONAI Label's own environment, `.venv-label`, and start its server with both bundles on 127.0.0.1.

    python3 scripts/label_server.py STUDIES [--port 8000]
    python3 scripts/label_server.py --install

It needs micromamba, mamba or conda. Label 0.8.5 needs NumPy 1, pydicom 2 and a torchvision that matches torch, so it
cannot share the project's environment.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = Path(os.environ.get("EYEBUNDLES_LABEL_ENV") or ROOT / ".venv-label")
PYTHON = ENVIRONMENT / ("python.exe" if os.name == "nt" else "bin/python")
REQUIREMENTS = Path(__file__).with_name("label-requirements.txt")
FROM_CONDA = ("python=3.11", "pip", "pytorch=2.13", "torchvision=0.28", "numpy<2")
LABEL = "monailabel==0.8.5"


def install() -> None:
    """Install unless the same requirements were installed before."""
    wanted = hashlib.sha256(REQUIREMENTS.read_bytes() + repr((FROM_CONDA, LABEL)).encode()).hexdigest()[:12]
    if (stamp := ENVIRONMENT / f"installed-{wanted}").exists():
        return
    if not (conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)):
        sys.exit("MONAI Label's environment needs micromamba, mamba or conda on the PATH.")
    pip = [str(PYTHON), "-m", "pip", "install"]
    for command in (
        [
            conda,
            "install" if PYTHON.exists() else "create",
            "-y",
            "-p",
            str(ENVIRONMENT),
            "-c",
            "conda-forge",
            *FROM_CONDA,
        ],
        [*pip, "-r", str(REQUIREMENTS)],
        [*pip, "--no-deps", LABEL],
    ):
        if subprocess.call(command):
            sys.exit("The installation failed; the installer's message is above.")
    stamp.touch()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        print(__doc__)
        sys.exit()
    install()
    if sys.argv[1] != "--install":
        command = [str(PYTHON), "-m", "eyebundles.label", *sys.argv[1:]]
        os.execve(PYTHON, command, {**os.environ, "PYTHONPATH": str(ROOT / "custom"), "PYTHONNOUSERSITE": "1"})
