import copy
import io

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from eyebundles.training.optimizer import MultiAdaptiveAdam

RATES = {"a": 0.01, "b": 0.003}


class Branched(nn.Module):
    def __init__(self, tasks=RATES):
        super().__init__()
        torch.manual_seed(0)
        self.trunk = nn.Sequential(nn.Linear(4, 8), nn.Tanh())
        self.heads = nn.ModuleDict({task: nn.Linear(8, 1) for task in tasks})

    def forward(self, step):
        inputs = torch.randn(16, 4, generator=torch.Generator().manual_seed(step)).to(self.trunk[0].weight.dtype)
        features = self.trunk(inputs)
        return {
            task: (head(features)[:, 0] - inputs[:, index]).square().mean()
            for index, (task, head) in enumerate(self.heads.items())
        }


def flat(network):
    return nn.utils.parameters_to_vector(network.parameters()).detach()


def train(network, optimizer, steps, change=lambda losses: losses):
    for step in steps:
        optimizer.zero_grad()
        optimizer.backward(change(network(step)))
        optimizer.step()
    return flat(network)


def trained(steps=20, **options):
    network = Branched()
    return train(network, MultiAdaptiveAdam(network.parameters(), RATES), range(steps), **options)


@given(st.lists(st.floats(1e-4, 0.05), min_size=1, max_size=4), st.randoms())
def test_equals_independent_adams_step_for_step(rates, random):
    rates = {f"task{index}": rate for index, rate in enumerate(rates)}
    network = Branched(rates).double()
    optimizer = MultiAdaptiveAdam(network.parameters(), rates)
    twins = {task: copy.deepcopy(network) for task in rates}
    adams = {task: torch.optim.Adam(twins[task].parameters(), lr=rate) for task, rate in rates.items()}
    expected = flat(network)
    for step in range(8):
        labelled = [task for task in rates if random.random() < 0.75]
        start = expected.clone()
        for task in labelled:
            nn.utils.vector_to_parameters(start.clone(), twins[task].parameters())
            adams[task].zero_grad()
            twins[task](step)[task].backward()
            adams[task].step()
            expected += flat(twins[task]) - start
        optimizer.zero_grad()
        optimizer.backward({task: loss if task in labelled else None for task, loss in network(step).items()})
        optimizer.step()
        torch.testing.assert_close(flat(network), expected, rtol=0, atol=1e-10)


def test_scaling_one_loss_leaves_the_trajectory_alone():
    plain, scaled = trained(100), trained(100, change=lambda losses: {**losses, "b": 1000 * losses["b"]})
    assert (plain - flat(Branched())).abs().max() > 0.2
    torch.testing.assert_close(scaled, plain, rtol=0, atol=1e-4)


def test_a_task_without_labels_makes_no_update_despite_momentum():
    network = Branched()
    optimizer = MultiAdaptiveAdam(network.parameters(), RATES)
    before = train(network, optimizer, range(3))
    optimizer.zero_grad(set_to_none=False)
    optimizer.backward({"a": None})
    optimizer.step()
    assert torch.equal(flat(network), before)


def test_resumes_exactly_from_a_saved_state():
    network = Branched()
    optimizer = MultiAdaptiveAdam(network.parameters(), RATES)
    train(network, optimizer, range(10))
    stream = io.BytesIO()
    torch.save(optimizer.state_dict(), stream)
    stream.seek(0)
    restored = copy.deepcopy(network)
    fresh = MultiAdaptiveAdam(restored.parameters(), {"a": 1, "b": 1})
    fresh.load_state_dict(torch.load(stream, weights_only=True))
    assert torch.equal(train(restored, fresh, range(10, 20)), trained(20))


def test_a_scheduler_sets_each_tasks_rate():
    weight = nn.Parameter(torch.zeros(()))
    optimizer = MultiAdaptiveAdam([weight], {"a": 1.0, "b": 0.1})
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, [lambda step: 0.5**step, lambda step: 1])
    for _ in range(3):
        optimizer.zero_grad()
        optimizer.backward({"a": 3 * weight, "b": 7 * weight})
        optimizer.step()
        scheduler.step()
    assert weight.item() == pytest.approx(-(1 + 0.5 + 0.25) - 3 * 0.1)  # a constant gradient moves Adam by its rate


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mixed_precision_follows_float32_and_skips_an_overflow(dtype):
    network = Branched()
    optimizer, scaler = MultiAdaptiveAdam(network.parameters(), RATES), torch.amp.GradScaler("cpu", init_scale=256)
    for step, factor in [*((step, 1) for step in range(10)), (0, torch.inf)]:
        optimizer.zero_grad()
        with torch.autocast("cpu", dtype=dtype):
            losses = network(step)
        optimizer.backward({"a": scaler.scale(losses["a"]), "b": scaler.scale(losses["b"] * factor)})
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 128
    torch.testing.assert_close(flat(network), trained(10), rtol=0, atol=0.01)


def test_gradients_accumulate_until_cleared():
    weight = nn.Parameter(torch.zeros(()))
    optimizer = MultiAdaptiveAdam([weight], {"a": 1.0})
    optimizer.backward({"a": -3 * weight})
    optimizer.backward({"a": weight})
    optimizer.step()
    assert weight.item() == pytest.approx(1)


def test_follows_a_network_that_was_converted_after_it_was_built():
    network = Branched()
    optimizer = MultiAdaptiveAdam(network.parameters(), RATES)
    torch.testing.assert_close(train(network.double(), optimizer, range(20)).float(), trained(20))


def test_misuse_is_an_error():
    network = Branched()
    optimizer = MultiAdaptiveAdam(network.parameters(), RATES)
    with pytest.raises(ValueError, match="unknown tasks"):
        optimizer.backward({"c": network(0)["a"]})
    network(0)["a"].backward()
    with pytest.raises(RuntimeError, match=r"optimizer\.backward"):
        optimizer.step()


def test_a_groups_rate_is_each_tasks_rate_times_its_scale():
    slow, fast = (nn.Parameter(torch.zeros(())) for _ in range(2))
    optimizer = MultiAdaptiveAdam([{"params": [slow], "lr_scale": 0.1}, {"params": [fast]}], RATES)
    optimizer.backward({"a": slow + fast, "b": fast - slow})
    optimizer.step()
    assert (slow.item(), fast.item()) == pytest.approx((-0.0007, -0.013))


@pytest.mark.parametrize("change_at", [0, 2])
def test_steps_do_not_depend_on_how_weights_gradients_and_moments_lie_in_memory(change_at):
    def trained(channels_last_from):
        weight = nn.Parameter(torch.zeros(2, 3, 4, 5))
        optimizer, target = MultiAdaptiveAdam([weight], {"a": 0.1}), torch.linspace(-1, 2, 120).view(2, 3, 4, 5)
        for step in range(5):
            if step == channels_last_from:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
            optimizer.zero_grad()
            optimizer.backward({"a": (weight.flatten() - target.flatten()).square().sum()})
            optimizer.step()
        return weight.detach()

    torch.testing.assert_close(trained(change_at), trained(None))
