"""Where training starts. A network that is not ours, such as MONAI's UNet, has none of these parts."""

from typing import Any

from eyebundles.core.errors import InputError


def start_encoder(network: Any, encoder_weights: str | bool | None, weights: object, resume: bool) -> None:
    """Loads the encoder unless whole `weights` follow, and holds a stem that has been trained."""
    if not hasattr(network, "load_encoder") and isinstance(encoder_weights, str):
        raise InputError(f"encoder_weights is given, and {type(network).__name__} has no encoder to take them")
    if hasattr(network, "load_encoder") and encoder_weights and not (weights or resume):
        network.load_encoder(encoder_weights)
    if hasattr(network, "encoder_name"):
        network.stem.requires_grad_(not (encoder_weights or weights))


def parameter_groups(network: Any) -> Any:
    return network.parameter_groups() if hasattr(network, "parameter_groups") else network.parameters()
