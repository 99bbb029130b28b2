"""The glaucoma bundle's weights: which network they fill, and how photographs are framed for it."""

from pathlib import Path
from typing import Any

from torch import nn

from eyebundles.core.bundle import GLAUCOMA
from eyebundles.core.errors import InputError
from eyebundles.core.parser import network_spec
from eyebundles.core.pipeline import FramingInferer
from eyebundles.core.weights import Description, State, Weights
from eyebundles.fundus.inference.inferer import TwoLookInferer
from eyebundles.fundus.inference.transforms import LoadFundusd
from eyebundles.fundus.networks.choice import compact_network
from eyebundles.fundus.paper.network import PaperNet
from eyebundles.fundus.paper.whole import WholeCloseUpInferer, WholeInferer

TWO_LOOKS = {"working_side_px": 640, "view_px": 192, "disc_diameters": 2.5}


class GlaucomaWeights(Weights):
    usual = Description(GLAUCOMA, {"_target_": "compact", "encoder": "convnext_atto"}, TWO_LOOKS)
    architectures = {"compact": compact_network, "hervella": PaperNet}  # noqa: RUF012

    @classmethod
    def describe_format_1(cls, state: State) -> Description:
        if "calibration" in state:
            return cls.usual
        if "decode_deep.0.weight" in state:
            framing = TWO_LOOKS | {"view_px": 160, "disc_diameters": 2.2}
            return Description(GLAUCOMA, {"_target_": "compact", "encoder": "resnet18"}, framing)
        if "body.encoder.0.0.weight" in state and "_extra_state" in state:
            design = "proposed" if "head.0.weight" in state else "base"
            design = "classification" if "segment.weight" not in state else design
            design = "segmentation" if "classify.weight" not in state else design
            size = {"width": len(state["body.encoder.0.0.weight"]), "retina_px": (px := int(state["_extra_state"]))}
            network = {"_target_": "hervella", "design": design, **size}
            return Description(GLAUCOMA, network, {"working_side_px": px, "retina_px": px})
        return Description(GLAUCOMA, None, TWO_LOOKS)

    def inferer(self, *, mirror: bool = True, **options: Any) -> FramingInferer:
        """Two looks, or the paper's one. `options` are those of a FramingInferer."""
        if "retina_px" not in self.description.settings:
            return TwoLookInferer(self.setting("view_px"), self.setting("disc_diameters"), mirror=mirror, **options)
        return WholeCloseUpInferer(self.setting("retina_px"), **options)


def describe(network: nn.Module, reader: LoadFundusd, inferer: TwoLookInferer | WholeInferer) -> Description:
    """Of the weights that the running config trains, and validates with this `reader` and `inferer`."""
    names = ("view_px", "disc_diameters") if isinstance(inferer, TwoLookInferer) else ("retina_px",)
    settings = {"working_side_px": reader.working_side_px} | {name: getattr(inferer, name) for name in names}
    return Description(GLAUCOMA, network_spec(network, GlaucomaWeights.architectures), settings)


def starting_network(encoder: str, weights: str | Path | None) -> nn.Module:
    """Untrained, of the kind that the weights hold or, without any, on the `encoder`."""
    if weights is None or not Path(weights).is_file():  # loading reports a missing file
        return GlaucomaWeights.build({"_target_": "compact", "encoder": encoder})
    stored = GlaucomaWeights(weights)
    if "view_px" not in stored.description.settings:
        raise InputError("these are weights of the paper's network; add paper/recipe.json to the configs", weights)
    network: Any = stored.network()
    network.view_px, network.disc_diameters = stored.setting("view_px"), stored.setting("disc_diameters")
    return network


def framing_of(network: nn.Module, name: str) -> Any:
    """What the network was made for. One that does not say gets the shipped network's."""
    return getattr(network, name, TWO_LOOKS[name])
