"""The tutorials do what they say, and the manual's links lead somewhere.

Run this file as a script to draw the tutorials' pictures again.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
TUTORIALS = sorted((ROOT / "docs/tutorials").glob("*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(\d+\.\d+|\d{2,})")  # a single digit is a count


def follow(page: Path, folder: Path) -> list[tuple[str, str]]:
    """Runs the blocks in order. Returns what each Python block printed, and the `text` block after it, if any."""
    text, session, outputs = page.read_text("utf-8"), {"__name__": "tutorial"}, []
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["OMP_NUM_THREADS"] = "1"  # on a busy machine, threads spend minutes waiting for each other
    for block in BLOCK.finditer(text):
        (language, code), before = block.groups(), text[: block.start()]
        match language:
            case "python":
                with chdir(folder), redirect_stdout(io.StringIO()) as printed:
                    exec(compile("\n" * (before.count("\n") + 1) + code, page, "exec"), session)
                outputs.append((printed.getvalue(), ""))
            case "text":
                outputs[-1] = (outputs[-1][0], code)
            case "json":
                (folder / re.findall(r"Save this as `(.+?)`", before)[-1]).write_text(code, "utf-8")
            case "bash":
                run = subprocess.run(["bash", "-ec", code], cwd=folder, env=environment, capture_output=True, text=True)
                assert run.returncode == 0, run.stderr[-3000:]
            case _:
                pytest.fail(f"{page.name} has a {language!r} block, which nothing runs")
    return outputs


def agrees(printed: str, promised: str) -> bool:
    """The tutorials allow for the last digit, which depends on the processor."""
    ours, theirs = (NUMBER.split(" ".join(text.split())) for text in (printed, promised))
    return ours[::2] == theirs[::2] and all(
        abs(float(one) - float(other)) < 1.5 * 10 ** -len(other.partition(".")[2])
        for one, other in zip(ours[1::2], theirs[1::2], strict=True)
    )


def pictures_of(page: Path) -> list[str]:
    return re.findall(r"!\[.*?\]\((.+?)\)", page.read_text("utf-8"))


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_prints_and_draws_what_it_shows(page, tmp_path):
    for printed, promised in follow(page, tmp_path):
        assert agrees(printed, promised), f"it prints\n{printed}\nand says\n{promised}"
    assert pictures_of(page)
    for name in pictures_of(page):
        drawn, shown = (np.asarray(Image.open(folder / name), float) for folder in (tmp_path, page.parent))
        assert drawn.shape == shown.shape and np.abs(drawn - shown).mean() < 3, f"draw {name} again"


def prose_of(page: Path) -> str:
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(pages: list[Path]) -> list[str]:
    assert pages
    broken = []
    for page in pages:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page}: {link}")
    return broken


def test_every_link_and_anchor_resolves():
    patterns = ("*.md", "docs/**/*.md", "bundles/*/docs/*.md", "tests/**/*.md")
    assert broken_links([page for pattern in patterns for page in ROOT.glob(pattern)]) == []


def test_every_link_resolves_in_a_packed_bundle(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/pack_bundles.py", tmp_path], check=True)
    for archive in tmp_path.glob("*.zip"):
        with zipfile.ZipFile(archive) as stream:
            stream.extractall(tmp_path)
    assert broken_links(list(tmp_path.rglob("*.md"))) == []


def test_every_page_that_the_code_names_exists():
    files = [file for folder in ("custom", "scripts", "tests") for file in (ROOT / folder).rglob("*.py")]
    named = {
        name for file in files for name in re.findall(r"docs/(?!manual|README)[\w/-]+\.md", file.read_text("utf-8"))
    }
    assert [name for name in named if not (ROOT / name).exists()] == []


if __name__ == "__main__":
    for tutorial in TUTORIALS:
        with TemporaryDirectory() as scratch:
            print(*(printed for printed, _ in follow(tutorial, Path(scratch))), sep="")
            for picture in pictures_of(tutorial):
                shutil.copy(Path(scratch, picture), tutorial.parent)
