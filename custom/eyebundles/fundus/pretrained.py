"""Starting the encoder from ImageNet weights."""

from pathlib import Path

from eyebundles.fundus.network import GlaucomaNet

TIMM_NAMES = {
    "stem.0.0": "conv1",
    "stem.0.1": "bn1",
    "stages.0": "layer1",
    "stages.1": "layer2",
    "stages.2": "layer3",
    "first.0": "conv1",
    "first.1": "bn1",
    "second.0": "conv2",
    "second.1": "bn2",
    "shortcut": "downsample",
}


def load_resnet18_encoder(network: GlaucomaNet, source: str) -> None:
    """Fill the encoder from a timm ResNet-18: a safetensors file, or the name of one on the Hugging Face hub."""
    from huggingface_hub import hf_hub_download  # the `train` extra
    from safetensors.torch import load_file

    resnet = load_file(source if Path(source).is_file() else hf_hub_download(source, "model.safetensors"))
    for name, tensor in network.state_dict().items():
        if name.startswith(("stem.", "stages.")):
            for ours, theirs in TIMM_NAMES.items():
                name = name.replace(ours, theirs)
            tensor.copy_(resnet[name])
