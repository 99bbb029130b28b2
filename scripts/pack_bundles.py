"""Pack each bundle as NAME_vVERSION.zip, with the eyebundles package inside, for the model zoo.

python scripts/pack_bundles.py [OUT]
"""

import argparse
import json
import os
import re
import zipfile
from pathlib import Path

import eyebundles
from eyebundles.core.bundle import BUNDLES, bundle_root

PROJECT = Path(__file__).resolve().parents[1]
MANUAL = PROJECT / "docs"
LINK = re.compile(r"\[([^\]]*)\]\((?!\w+:)([^)#]+)(#[^)]*)?\)")  # to another file
BUNDLE_PARTS = ("LICENSE", "configs/*.*", "configs/paper/*", "docs/*", "models/model.pt")  # never a user's runs


def relinked(page: Path, places: dict[Path, Path]) -> str:
    """The page, with links to where the files lie in the zip. A link to one that is not packed leaves its words."""

    def link(found: re.Match[str]) -> str:
        words, target, anchor = found.groups("")
        if (place := places.get((page.parent / target).resolve())) is None:
            return words
        return f"[{words}]({Path(os.path.relpath(place, places[page].parent)).as_posix()}{anchor})"

    return LINK.sub(link, page.read_text("utf-8"))


def pack(name: str, output: Path) -> Path:
    root, package = bundle_root(name), Path(eyebundles.__file__).parent
    files = {path.relative_to(root): path for pattern in BUNDLE_PARTS for path in root.glob(pattern)}
    files |= {path.relative_to(package.parent): path for end in ("py", "html") for path in package.rglob(f"*.{end}")}
    files |= {"docs/manual" / path.relative_to(MANUAL): path for path in MANUAL.rglob("[!.]*.*")}
    places = {path: inside for inside, path in files.items()}
    version = json.loads((root / "configs/metadata.json").read_text("utf-8"))["version"]
    output.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(archive := output / f"{name}_v{version}.zip", "w", zipfile.ZIP_DEFLATED) as stream:
        for inside, path in sorted(files.items()):
            content = relinked(path, places) if path.suffix == ".md" else path.read_bytes()
            stream.writestr(f"{name}/{inside.as_posix()}", content)
    return archive


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", nargs="?", type=Path, default="dist")
    folder = parser.parse_args().output
    print(*(pack(name, folder) for name in BUNDLES.values()), sep="\n")
