"""The twins of bench/workloads.hpp."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn


@dataclass(frozen=True)
class Workload:
    model: nn.Module
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam


def tiny() -> Workload:
    model = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4))
    return Workload(model, nn.functional.mse_loss)


def mlp() -> Workload:
    model = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(inplace=True), nn.Linear(256, 128), nn.ReLU(inplace=True), nn.Linear(128, 10)
    )
    return Workload(model, nn.functional.cross_entropy)


def cnn() -> Workload:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(inplace=True), nn.Linear(128, 10)]
    return Workload(nn.Sequential(*block(1, 32), *block(32, 64), *head), nn.functional.cross_entropy)


WORKLOADS = {"tiny": tiny, "mlp": mlp, "cnn": cnn}
