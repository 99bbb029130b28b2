import pytest
import torch
from ignite.engine import Engine, Events
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator

from eyebundles.training.optimizer import MultiAdaptiveAdam
from eyebundles.training.schedules import ScheduleHandler, TaskPlateau, Validation


def follow(optimizer, losses, **settings):
    """The groups' rates after each epoch, where `losses(epoch)` are the validation losses."""
    trainer, validator, rates = Engine(lambda *_: None), Engine(lambda *_: None), []

    @trainer.on(Events.EPOCH_COMPLETED)
    def validate():
        epoch = trainer.state.epoch
        vars(validator.state).update(epoch=epoch, epoch_length=1, metrics=losses(epoch))

    ScheduleHandler(TaskPlateau(optimizer, validator, **settings)).attach(trainer)
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: rates.append([g["lr"] for g in optimizer.param_groups]))
    trainer.run([0], max_epochs=1000)
    return torch.tensor(rates, dtype=torch.float64).T.log10().round().tolist()


def weight():
    return [torch.nn.Parameter(torch.zeros(()))]


def two_tasks(epoch):
    """Task a gains until epoch 3, and task b until epoch 15."""
    return {"a_loss": abs(epoch - 3), "b_loss": max(0, 15 - epoch), "c_loss": float("nan"), "auc": epoch}


def test_each_tasks_rate_drops_once_on_its_own_and_the_run_stops_when_neither_gains():
    a, b = follow(
        MultiAdaptiveAdam(weight(), {"a": 1e-5, "b": 1e-5}), two_tasks, patience=10, stop_patience=20, min_lr=1e-6
    )
    assert a == [-5] * 12 + [-6] * 23
    assert b == [-5] * 24 + [-6] * 11


@pytest.mark.parametrize(("weights", "drop"), [({"a": 0.9, "b": 0.1}, 13), ({"a": 0.1, "b": 0.9}, 25)])
def test_one_rate_follows_the_weighted_sum(weights, drop):
    (rates,) = follow(torch.optim.Adam(weight(), 1e-5), two_tasks, patience=10, stop_patience=20, task_weights=weights)
    assert rates.index(-6) + 1 == drop
    assert rates.index(-7) + 1 == drop + 10


def test_a_stock_evaluator_validates_at_each_interval_and_after_the_last_epoch():
    validator = SupervisedEvaluator("cpu", DataLoader(Dataset([{"image": torch.ones(1)}])), torch.nn.Identity())
    trainer, validated = Engine(lambda *_: None), []
    validator.add_event_handler(Events.COMPLETED, lambda: validated.append(trainer.state.epoch))
    Validation(validator, 2).attach(trainer)
    trainer.run([0], max_epochs=5)
    assert validated == [2, 4, 5]
