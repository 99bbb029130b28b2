import pytest
import torch
from safetensors.torch import save_file

from eyebundles.core.errors import InputError
from eyebundles.core.fused import for_inference
from eyebundles.fundus.networks.choice import compact_network
from eyebundles.fundus.networks.compact import standardise

timm = pytest.importorskip("timm")
SMALL = "test_efficientnet"


@pytest.mark.parametrize(("name", "first"), [("convnext_atto", 0), ("resnet18", 1), (SMALL, 1)])
def test_an_encoder_with_timms_weights_gives_timms_maps(tmp_path, name, first):
    torch.manual_seed(0)
    reference, network, views = timm.create_model(name), compact_network(name), torch.rand(2, 3, 64, 64)
    for weight in reference.parameters():  # timm starts each residual branch at nothing
        weight.data += 0.02 * torch.randn_like(weight)
    reference(views)  # moves the running statistics off their defaults
    save_file(reference.state_dict(), tmp_path / "weights.safetensors")
    network.load_encoder(str(tmp_path / "weights.safetensors"))
    found = network.eval().encode(views)
    expected = reference.eval().forward_intermediates(standardise(views), intermediates_only=True)
    torch.testing.assert_close(found, expected[first : first + len(found)], rtol=1e-3, atol=1e-3)


def test_another_encoders_weights_are_refused(tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.safetensors")
    with pytest.raises(InputError, match=f"not an encoder like {SMALL}"):
        compact_network(SMALL).load_encoder(str(tmp_path / "weights.safetensors"))


def test_every_parameter_is_in_one_group_and_trains_but_a_frozen_stem():
    network = compact_network(SMALL)
    network.stem.requires_grad_(False)
    network(torch.rand(2, 3, 64, 64)).sum().backward()
    grouped = [id(weight) for group in network.parameter_groups() for weight in group["params"]]
    assert sorted(grouped) == sorted(map(id, network.parameters()))
    untrained = [name for name, weight in network.named_parameters() if weight.grad is None]
    assert untrained == ["encoder.model.conv_stem.weight"]


def test_a_network_rebuilt_by_name_gives_the_same_output_fused_and_exported():
    network, views = compact_network(SMALL).eval(), torch.rand(3, 3, 64, 64)
    rebuilt = compact_network(network.encoder_name).eval()
    rebuilt.load_state_dict(network.state_dict())
    exported = torch.export.export(rebuilt, (views[:2],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]).module()
    for form in (for_inference(rebuilt), exported):
        torch.testing.assert_close(form(views), network(views), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("resnet1", "list_models"), ("hf-hub:timm/resnet18.a1_in1k", "list_models"), ("test_vit", "strides")],
)
def test_an_unknown_or_unfit_encoder_is_refused(name, reason):
    with pytest.raises(InputError, match=reason):
        compact_network(name)
