"""The drusen bundle's weights: which network they fill, and the grid that it works on."""

import re
from dataclasses import asdict
from typing import Any

from torch import nn

from eyebundles.core.bundle import DRUSEN
from eyebundles.core.errors import InputError
from eyebundles.core.parser import network_spec
from eyebundles.core.pipeline import FramingInferer
from eyebundles.core.weights import Description, State, Weights, read_state
from eyebundles.oct.inference.grid import Grid
from eyebundles.oct.inference.inferer import SurfaceInferer
from eyebundles.oct.measures.drusen import DrusenRule
from eyebundles.oct.networks.multidecoder import DrusenNet
from eyebundles.oct.paper.designs import design_named
from eyebundles.oct.paper.network import PaperNet
from eyebundles.oct.paper.pipeline import EdgeInferer, FixedGrid

SPECTRALIS = {"grid": {"row_um": 3.872, "column_um": 22.5}}


class DrusenWeights(Weights):
    usual = Description(DRUSEN, {"_target_": "multidecoder"}, SPECTRALIS)
    architectures = {"multidecoder": DrusenNet, "asgari": PaperNet}  # noqa: RUF012

    @classmethod
    def describe_format_1(cls, state: State) -> Description:
        if "_extra_state" in state and "encoder.0.0.0.weight" in state:
            setup = dict(re.findall(r"--(\w+) (\w+)", bytes(state["_extra_state"].tolist()).decode()))
            design, size = setup.pop("design"), {name: int(value) for name, value in setup.items()}
            grid = SPECTRALIS["grid"] | {name: size[name] for name in ("rows", "columns")}
            settings = {"grid": grid, "design": design, "outer_rpe_offset_um": 0 if design == "duke" else 15}
            return Description(DRUSEN, {"_target_": "asgari", "design": design, **size}, settings)
        if "decoders.region.0.skip.weight" in state:
            patterns = {
                "encoder_widths": r"encoder\.\d+\.0\.0\.weight",
                "decoder_widths": r"decoders\.bm\.\d+\.skip\.weight",
            }
            widths = {
                name: [len(state[key]) for key in state if re.fullmatch(keys, key)] for name, keys in patterns.items()
            }
            return Description(DRUSEN, {"_target_": "multidecoder", **widths}, SPECTRALIS)
        return Description(DRUSEN, None, SPECTRALIS)

    def grid(self, **changes: float | None) -> Grid:
        grid = self.setting("grid") | {name: value for name, value in changes.items() if value is not None}
        return FixedGrid(**grid) if "rows" in grid else Grid(**grid)

    def inferer(self, **options: Any) -> FramingInferer:
        """`options` are those of a FramingInferer, or `bscans_per_batch`."""
        if "design" not in self.description.settings:
            return SurfaceInferer(**options)
        return EdgeInferer(design_named(self.setting("design")), self.setting("outer_rpe_offset_um"), **options)


def describe(network: nn.Module, grid: Grid, rule: DrusenRule) -> Description:
    """Of the weights that the running config trains. The paper's networks learn the RPE line that the `rule` moved."""
    settings: dict[str, Any] = {"grid": asdict(grid)}
    if isinstance(network, PaperNet):
        settings |= {"design": network.design_name, "outer_rpe_offset_um": rule.outer_rpe_offset_um}
    return Description(DRUSEN, network_spec(network, DrusenWeights.architectures), settings)


def starting_network(weights: DrusenWeights, **widths: list[int] | None) -> nn.Module:
    """Untrained, of the kind that the weights hold, unless its widths are given."""
    if weights.exported:
        read_state(weights.path)  # which says why an export cannot be trained
    if "design" in weights.description.settings:
        raise InputError("these are weights of the paper's network; add paper/recipe.json to the configs", weights.path)
    given = {name: value for name, value in widths.items() if value is not None}
    return weights.build({"_target_": "multidecoder", **given}) if given else weights.network()
