"""What the compact networks share: their framing, their input scale and their start from ImageNet."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from eyebundles.core.errors import InputError


def standardise(views: Tensor) -> Tensor:
    """Zero mean and unit spread for each colour channel, over the pixels that are not black margin."""
    views = views.contiguous()  # sums over three interleaved channels are several times slower
    lit = (views.sum(1, keepdim=True) > 0.06).to(views.dtype)
    count = lit.sum((2, 3), keepdim=True).clamp(min=1)
    centred = views - (views * lit).sum((2, 3), keepdim=True) / count
    spread = ((centred * lit).mul_(centred).sum((2, 3), keepdim=True) / count).sqrt()
    return (centred / (spread + 0.02)).clamp_(min=-4)


class CompactNet(nn.Module, ABC):
    """Hervella et al.'s design on an ImageNet encoder. Takes RGB in 0..1."""

    if TYPE_CHECKING:  # the model zoo compiles with TorchScript, which cannot take these annotations
        stem: nn.Module  # the encoder's first layers
        stages: nn.ModuleList  # the rest of an encoder of our own
    encoder_name: str  # for `compact_network`
    view_px: int  # the side of the views that it is made for
    disc_diameters: float  # the span of its close-up
    timm_model: str | None  # its encoder's ImageNet weights on the hub
    timm_names: dict[str, str]  # replacements that turn its encoder's names into timm's

    @abstractmethod
    def parameter_groups(self) -> list[dict[str, Any]]:
        """The parameters, grouped with their `lr_scale` for `MultiAdaptiveAdam`."""

    def encode(self, views: Tensor) -> list[Tensor]:
        """Each stage's maps, finest first."""
        maps = [self.stem(standardise(views))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def load_encoder(self, source: str | bool = True) -> None:
        """Fill the encoder from a timm safetensors file, or a name on the Hugging Face hub; True is `timm_model`."""
        from huggingface_hub import hf_hub_download  # the `train` extra
        from safetensors.torch import load_file

        if source is True and not self.timm_model:
            raise InputError(f"timm has no weights for {self.encoder_name}; give --encoder_weights a file, or False")
        source = str(self.timm_model if source is True else source)
        timm = load_file(source if Path(source).is_file() else hf_hub_download(source, "model.safetensors"))
        for name, tensor in self.state_dict().items():
            if name.startswith(("stem.", "stages.", "encoder.")):
                for ours, theirs in self.timm_names.items():
                    name = name.replace(ours, theirs)
                if name not in timm or timm[name].numel() != tensor.numel():
                    raise InputError(f"not an encoder like {self.encoder_name}; name its kind with --encoder", source)
                tensor.copy_(timm[name].reshape(tensor.shape))
