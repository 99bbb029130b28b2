"""Build MONAI Label's own environment, `.venv-label`, and start its server with both bundles on 127.0.0.1.

    python3 scripts/label_server.py STUDIES [--port 8000]
    python3 scripts/label_server.py --install

Label 0.8.5 needs pydicom 2, so it cannot share the project's environment.
"""

import os
import sys
from pathlib import Path

from environments import LABEL_ENVIRONMENT, ROOT, install, program

ENVIRONMENT = Path(os.environ.get("EYEBUNDLES_LABEL_ENV") or LABEL_ENVIRONMENT).resolve()
PYTHON = program(ENVIRONMENT)
OVERRIDES = "scripts/label-requirements.txt"
PACKAGES = ("-r", "pyproject.toml", "--extra", "train", "-r", OVERRIDES, "--override", OVERRIDES)

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] in ("-h", "--help"):
        print(__doc__)
        sys.exit()
    # The data folder in Label's wheel is misnamed, and only pip puts its sample apps in their place.
    install(ENVIRONMENT, *PACKAGES, again_with_pip="monailabel")
    if sys.argv[1] != "--install":
        command = [str(PYTHON), "-m", "eyebundles.integrations.label", *sys.argv[1:]]
        os.execve(PYTHON, command, {**os.environ, "PYTHONPATH": str(ROOT / "custom")})
