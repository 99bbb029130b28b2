"""The layers that the networks are built from, and their folded form for inference."""

import copy

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class ConvBlock(nn.Sequential):
    """Convolution, batch normalisation, optional ReLU. Unlike MONAI's `Convolution`, `fold_norms` can find it."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, *, relu: bool = True) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True) if relu else nn.Identity(),
        )


class GeluLinear(nn.Linear):
    def forward(self, features: Tensor) -> Tensor:
        return F.gelu(F.linear(features, self.weight, self.bias))


class ChannelNorm(nn.LayerNorm):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, features: Tensor) -> Tensor:
        last = features.permute(0, 2, 3, 1).float()  # with few channels, the bfloat16 kernel takes thrice as long
        normalised = F.layer_norm(last, self.normalized_shape, self.weight, self.bias, self.eps)
        return normalised.to(features.dtype).permute(0, 3, 1, 2)


def fold_norms(network: nn.Module) -> nn.Module:
    """An evaluation-only copy with each batch normalisation merged into its convolution."""
    folded = copy.deepcopy(network).eval()
    for block in [module for module in folded.modules() if isinstance(module, ConvBlock)]:
        convolution, norm, _ = block
        assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        block[0], block[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
    return folded
