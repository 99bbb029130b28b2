"""Starts MONAI Label on a folder of studies. `scripts/label_server.py` runs this in Label's environment."""

import argparse
import json
import os
import sys
from pathlib import Path

from eyebundles.io.images import IMAGE_SUFFIXES, LOSSLESS_GRID_SUFFIXES
from eyebundles.io.inputs import OUTPUT_MARKER

APP_FOLDER = ".eyebundles-label"  # in the studies' folder, so that weights trained on one study stay with it
MAIN = "from eyebundles.integrations.label.app import EyeApp\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="label_server.py", description="MONAI Label with both bundles", allow_abbrev=False
    )
    parser.add_argument("studies", type=Path, help="a folder of photographs and OCT scans")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    if not (studies := arguments.studies.resolve()).is_dir():
        parser.error(f"{studies} is not a folder")
    for name in (APP_FOLDER, "labels"):
        (studies / name).mkdir(exist_ok=True)
        (studies / name / OUTPUT_MARKER).touch()  # labels are no inputs for the command line
    (studies / APP_FOLDER / "main.py").write_text(MAIN)

    suffixes = [*IMAGE_SUFFIXES, *LOSSLESS_GRID_SUFFIXES]
    os.environ["MONAI_LABEL_DATASTORE_FILE_EXT"] = json.dumps([f"*{s}" for end in suffixes for s in (end, end.upper())])
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # training runs `python`
    options = {"app": studies / APP_FOLDER, "studies": studies, "host": "127.0.0.1", "port": arguments.port}
    options["uvicorn_app"] = "eyebundles.integrations.label.server:app"
    sys.argv = ["monailabel", "start_server", *(f"--{name}={value}" for name, value in options.items())]
    from monailabel.main import Main  # reads the environment as it is imported

    Main().run()


if __name__ == "__main__":
    main()
