"""What a list's headings mean, however they are spelled, and which line holds them."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

HEADER_WITHIN_LINES = 100
_FILE = "(file|filename|path|filepath)"
_UNIT = "(in)?(um|microns?|micromet(er|re)s?|(?P<mm>mm|millimet(er|re)s?))((per)?(px|pixel))?"
_AXES = {"ascan": "ascan", "depth": "(depth|axial)", "bscan": "bscan"}
# Each usual name's spellings, as `_letters` gives them. Of several columns, that with the earliest spelling is read.
SPELLINGS = {
    "image": ("image", "scan", f"(image|scan|photo|photograph){_FILE}", f"{_FILE}|imagename", "photo(graph)?"),
    "patient": ("patient", "patientid", "(patient|subject|participant)(id|no|nr|number|code)?"),
    "side": ("side", "(image|eye)?(laterality|side)|eye"),
    **{name: (f"{name}{_FILE}?",) for name in ("mask", "surfaces", "disc", "cup", "angiogram")},
    **{name: (name.replace("_", ""),) for name in ("scan_in_file", "first_bscan", "glaucoma", "diagnosis", "label")},
    **{f"fovea_{axis}": (f"fovea{axis}(px|pixels?|index)?",) for axis in ("ascan", "bscan")},
    **{f"{axis}_spacing_um": (f"({said}spacing|spacing{said}){_UNIT}",) for axis, said in _AXES.items()},
    "bscans": (),  # spelled otherwise, it is more often their number than a range
}
SPACINGS = [name for name in SPELLINGS if name.endswith("_spacing_um")]
_VAGUE = {  # headings that lack an axis or a unit, and the names that they may stand for
    "spacing|(pixel|voxel)size|slicethickness|bscandistance|(axial|lateral|depth|scan)resolution|^scale[xyz]": SPACINGS,
    "^fovea(l?(cent(er|re)|position|location))?([xyz]|[ab]scan.*|row|col(umn)?|slice)?(px)?$": [
        "fovea_ascan",
        "fovea_bscan",
    ],
}


class Line(NamedTuple):
    """A line's number, from 1, and its cells by column, from 0."""

    number: int
    cells: dict[int, str]


class Meaning(NamedTuple):
    """A heading's usual name, how far its spelling is from that name, and whether its unit is mm."""

    name: str
    rank: int = 0
    in_mm: bool = False


def plain_name(heading: str) -> str:
    """
    >>> plain_name("Axial length (µm)")
    'axial_length_um'
    """
    return re.sub(r"[\s()_]+", "_", heading.lower()).strip("_").replace("µ", "u")


def _letters(heading: str) -> str:
    folded = unicodedata.normalize("NFKC", heading).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return re.sub(r"[^\w%]|_", "", folded.replace("#", "no"))


def _without_remark(heading: str) -> str:
    return _letters(re.split(r"[(\[]", heading)[0])


def meaning(heading: str) -> Meaning | None:
    """
    >>> meaning("B-scan spacing [mm]"), meaning("Disc (mm)")
    (Meaning(name='bscan_spacing_um', rank=1, in_mm=True), None)
    """
    if plain_name(heading) in SPELLINGS:
        return Meaning(plain_name(heading))
    letters = _letters(heading)
    for name, spellings in SPELLINGS.items():
        for rank, spelling in enumerate(spellings, start=1):
            # A remark may change the meaning, but sides are known by their cells too.
            if match := re.fullmatch(spelling, _without_remark(heading) if name == "side" else letters):
                return Meaning(name, rank, bool(match.groupdict().get("mm")))
    return None


def resembled(heading: str) -> list[str]:
    """The usual names that a heading without a meaning may stand for.

    >>> [resembled(heading) for heading in ("sdie", "site", "Glaucoma (0/1)", "B-scan spacing")]
    [['side'], [], ['glaucoma'], ['bscan_spacing_um']]
    """
    letters, stem = _letters(heading), _without_remark(heading)
    for pattern, names in _VAGUE.items():
        if re.search(pattern, letters):
            return [name for name in names if any(axis in name and axis in letters for axis in _AXES)] or names
    if known := meaning(stem):
        return [known.name]
    words = [*SPELLINGS, "laterality", "patient_id", "filename"]
    likeness, word = max((_likeness(typed, _letters(word)), word) for word in words for typed in (letters, stem))
    return [known.name] if likeness >= 0.85 and (known := meaning(word)) else []


def _likeness(typed: str, word: str) -> float:
    return 1.0 if sorted(typed) == sorted(word) else SequenceMatcher(None, typed, word).ratio()


def _names(line: Line) -> dict[int, str]:
    return {column: known.name for column, cell in line.cells.items() if cell and (known := meaning(cell))}


def header_score(line: Line | None) -> tuple[int, int]:
    """Higher for a line that is more like a header."""
    return (len(_names(line)), len(line.cells)) if line else (0, 0)


def find_header(lines: Iterable[Line]) -> Line | None:
    """Of the lines above the first file name that have a heading for the image, the most header-like."""
    header, images = None, list[int]()
    for line in islice(lines, HEADER_WITHIN_LINES):
        if any(re.search(r"\.[A-Za-z]\w{1,4}$", line.cells.get(column, "")) for column in images):
            break
        found = [column for column, name in _names(line).items() if name == "image"]
        if found and header_score(line) > header_score(header):
            header, images = line, found
    return header
