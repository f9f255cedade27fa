"""The rates that Paddle's and PyTorch's schedules give to a base rate of 1."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from oracle_problem import STEPS
from paddle.optimizer import lr
from torch.optim import lr_scheduler

# A noisy fall to a level, then a rise.
METRICS = [round(1 + math.exp(-step / 6) + 0.04 * math.sin(step * step) + 0.002 * step, 3) for step in range(STEPS)]

Lines = dict[str, list[float]]


def from_paddle(schedule: Any, metrics: list[float] | None = None) -> Lines:
    factors = []
    for step in range(STEPS):
        factors.append(schedule())
        schedule.step(*([metrics[step]] if metrics else []))
    return {"factors": factors} | ({"metrics": metrics} if metrics else {})


def from_pytorch(make: Callable[[Any], Any], metrics: list[float] | None = None) -> Lines:
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = make(optimizer)
    factors = []
    for step in range(STEPS):
        factors.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        schedule.step(*([metrics[step]] if metrics else []))
    return {"factors": factors} | ({"metrics": metrics} if metrics else {})


def cases() -> Iterator[tuple[str, Lines]]:
    """schedules_test.cpp has the schedule that each name stands for."""
    yield "Paddle PiecewiseDecay", from_paddle(lr.PiecewiseDecay([1, 12, 18, 30], [0, 1, 0.5, 0.25, 0.01]))
    yield "Paddle StepDecay", from_paddle(lr.StepDecay(1, 7))
    yield "Paddle ExponentialDecay", from_paddle(lr.ExponentialDecay(1, 0.93))
    yield "Paddle NaturalExpDecay", from_paddle(lr.NaturalExpDecay(1, 1 / 20))
    yield "Paddle CosineAnnealingDecay", from_paddle(lr.CosineAnnealingDecay(1, STEPS - 1, 0.1))
    yield "Paddle PolynomialDecay", from_paddle(lr.PolynomialDecay(1, 40, 0.05, 2.5))
    yield "Paddle LinearWarmup", from_paddle(lr.LinearWarmup(1.0, 8, 0, 1))
    decay = lr.PolynomialDecay(1, 30, 0, 2)
    yield "Paddle LinearWarmup of PolynomialDecay", from_paddle(lr.LinearWarmup(decay, 8, 0.1, 1))
    yield "Paddle ReduceOnPlateau", from_paddle(lr.ReduceOnPlateau(1), METRICS)
    cooling = lr.ReduceOnPlateau(1, factor=0.5, patience=1, threshold=0.02, cooldown=3, min_lr=0.02)
    yield "Paddle ReduceOnPlateau with a cooldown", from_paddle(cooling, METRICS)

    yield "PyTorch MultiStepLR", from_pytorch(partial(lr_scheduler.MultiStepLR, milestones=[12, 18], gamma=0.5))
    yield "PyTorch StepLR", from_pytorch(partial(lr_scheduler.StepLR, step_size=9, gamma=0.5))
    yield "PyTorch CosineAnnealingLR", from_pytorch(partial(lr_scheduler.CosineAnnealingLR, T_max=60))
    yield "PyTorch PolynomialLR", from_pytorch(partial(lr_scheduler.PolynomialLR, total_iters=40))
    rising = partial(lr_scheduler.ReduceLROnPlateau, mode="max", factor=0.7, patience=2, threshold=0.01)
    yield "PyTorch ReduceLROnPlateau", from_pytorch(rising, [round(3 - metric, 3) for metric in METRICS])
