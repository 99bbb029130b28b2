"""Pack each bundle as NAME_vVERSION.zip, with the eyebundles package inside, for the model zoo.

python scripts/pack_bundles.py [OUT]
"""

import argparse
import json
import zipfile
from pathlib import Path

import eyebundles
from eyebundles.core.bundle import BUNDLES, bundle_root

MANUAL = Path(__file__).resolve().parents[1] / "docs"
BUNDLE_PARTS = ("LICENSE", "configs/*.*", "configs/paper/*", "docs/*", "models/model.pt")  # never a user's runs


def pack(name: str, output: Path) -> Path:
    root, package = bundle_root(name), Path(eyebundles.__file__).parent
    files = {path.relative_to(root): path for pattern in BUNDLE_PARTS for path in root.glob(pattern)}
    files |= {path.relative_to(package.parent): path for end in ("py", "html") for path in package.rglob(f"*.{end}")}
    files |= {Path("docs/manual", path.name): path for path in MANUAL.glob("*.md")}
    version = json.loads((root / "configs/metadata.json").read_text("utf-8"))["version"]
    output.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(archive := output / f"{name}_v{version}.zip", "w", zipfile.ZIP_DEFLATED) as stream:
        for inside, path in sorted(files.items()):
            content = path.read_bytes()
            if path.suffix == ".md":  # the card and the manual link to each other
                content = content.replace(b"../../../docs/", b"manual/").replace(
                    f"../bundles/{name}/docs/".encode(), b"../"
                )
            stream.writestr(f"{name}/{inside.as_posix()}", content)
    return archive


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", nargs="?", type=Path, default="dist")
    folder = parser.parse_args().output
    print(*(pack(name, folder) for name in BUNDLES.values()), sep="\n")
