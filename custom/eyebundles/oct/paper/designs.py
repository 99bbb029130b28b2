"""The paper's seven models and its Duke form: which regions each decoder segments, and how decoders connect."""

from typing import Literal, NamedTuple

from eyebundles.core.errors import InputError

# `rpe` is a band whose last row is the RPE line; `ilm` and `bm` are bands whose first row is theirs.
Region = Literal["ilm", "rpe", "bm", "drusen"]


class Design(NamedTuple):
    decoders: tuple[tuple[Region, ...], ...]
    connected: bool = False  # the last decoder exchanges maps with each of the others
    gradient_flow: bool = False

    @property
    def regions(self) -> list[Region]:
        return [region for decoder in self.decoders for region in decoder]

    @property
    def names(self) -> list[str]:
        """Of the decoders, and so of their losses."""
        return ["_".join(decoder) for decoder in self.decoders]

    def listens_to(self) -> dict[str, list[str]]:
        *others, hub = self.names
        return {name: ([hub] if name != hub else others) if self.connected else [] for name in self.names}


THREE: tuple[tuple[Region, ...], ...] = (("rpe",), ("bm",), ("drusen",))
DESIGNS = {
    "binary": Design((("drusen",),)),
    "multiclass": Design((("rpe", "bm"),)),
    "multiclass_drusen": Design((("rpe", "bm", "drusen"),)),
    "two_decoders": Design(THREE[:2]),
    "disconnected": Design(THREE),
    "gradient_flow": Design(THREE, connected=True, gradient_flow=True),
    "proposed": Design(THREE, connected=True),
    "duke": Design((("ilm",), ("bm",), ("rpe",)), connected=True),
}


def design_named(name: str) -> Design:
    if name not in DESIGNS:
        raise InputError(f"design is {name!r}; use one of {', '.join(DESIGNS)}")
    return DESIGNS[name]
