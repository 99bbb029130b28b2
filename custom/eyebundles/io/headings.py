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
_AXES = {"ascan": "ascan", "depth": "(depth|axial)", "bscan": "(bscan|slice)"}
_STEP = "(spacing|distance|separation)"
_CORRECTED = "(corrected|edited)"
_REGION = "(mask|segmentation)"
_OUTLINES = {
    "mask": "mask",
    "surfaces": "surfaces",
    "disc": f"(optic)?dis[ck]{_REGION}",
    "cup": f"(optic)?cup{_REGION}",
}
OUTLINES = tuple(_OUTLINES)
CORRECTED_RANK = 3  # of an outline's spellings
FILE_NAME = re.compile(r"\.[A-Za-z]\w{1,4}\W?$")
# Each usual name's spellings, as `_letters` gives them. Of several columns, that with the earliest spelling is read.
SPELLINGS = {
    "image": ("image", "scan", f"(image|scan|photo|photograph){_FILE}", f"{_FILE}|imagename", "photo(graph)?"),
    "patient": ("patient", "patientid", "(patient|subject|participant)(id|no|nr|number|code)?"),
    "side": ("side", "(image|eye)?(laterality|side)|eye"),
    "angiogram": (f"angiogram{_FILE}?",),
    **{
        name: (
            f"{name}{_FILE}?",
            f"{said}{_FILE}?",
            f"({_CORRECTED}({name}|{said})|({name}|{said}){_CORRECTED}){_FILE}?",
        )
        for name, said in _OUTLINES.items()
    },
    **{name: (name.replace("_", ""),) for name in ("scan_in_file", "first_bscan", "glaucoma", "diagnosis", "label")},
    **{f"fovea_{axis}": (f"fovea{axis}(px|pixels?|index)?",) for axis in ("ascan", "bscan")},
    "depth_spacing_um": (f"({_AXES['depth']}spacing|spacing{_AXES['depth']}){_UNIT}",),
    **{
        f"{axis}_spacing_um": (f"((inter)?{_AXES[axis]}{_STEP}|{_STEP}(between)?{_AXES[axis]}s?){_UNIT}",)
        for axis in ("ascan", "bscan")
    },
    "bscans": (),  # spelled otherwise, it is more often their number than a range
}
SPACINGS = [f"{axis}_spacing_um" for axis in _AXES]
_GAP = f"({_STEP}|thickness|gap|step|interval|pitch)"
_VAGUE = {  # headings that lack an axis or a unit, and the names that they may stand for
    "spacing|scaling|resolution|(pixel|voxel|pix)(size|pitch|width|height|depth|dim)|(um|mm|microns?)(per)?(px|pixel)"
    f"|^([xyz]|axial|lateral|depth)?scale([xyz]|{_UNIT}|$)|(slice|[ab]scan)s?{_GAP}"
    f"|{_GAP}(between|of)?(slice|[ab]scan)": SPACINGS,
    "^fovea(l?(cent(er|re)|position|location))?([xyz]|[ab]scan.*|row|col(umn)?|slice)?(px)?$": [
        "fovea_ascan",
        "fovea_bscan",
    ],
}
_VAGUE_FILES = {  # headings that may stand for an outline, if their cells are file names
    "dis[ck].*cup|cup.*dis[ck]": ["mask"],
    "dis[ck]": ["disc"],
    "cup": ["cup"],
    "mask": ["mask"],
    "surface|layer": ["surfaces"],
    "^seg|segment|contour|annotat|label|truth|^gt|correct|manual": ["mask", "surfaces"],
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


def resembled(heading: str, *, holds_files: bool = False) -> list[str]:
    """The usual names that a heading without a meaning may stand for.

    >>> [resembled(heading) for heading in ("sdie", "site", "Glaucoma (0/1)", "B-scan spacing")]
    [['side'], [], ['glaucoma'], ['bscan_spacing_um']]
    """
    letters, stem = _letters(heading), _without_remark(heading)
    for pattern, names in (_VAGUE_FILES if holds_files else _VAGUE).items():
        if re.search(pattern, letters):
            axes = [axis for axis, said in _AXES.items() if re.search(said, letters)]
            return [name for name in names if any(axis in name for axis in axes)] or names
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
        if any(FILE_NAME.search(line.cells.get(column, "")) for column in images):
            break
        found = [column for column, name in _names(line).items() if name == "image"]
        if found and header_score(line) > header_score(header):
            header, images = line, found
    return header
