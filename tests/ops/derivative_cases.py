"""Cases whose expression holds a gradient, so that their own gradients are derivatives of a higher order."""

from functools import partial

import torch
from case_builder import Cases, Function, Operand
from torch import Tensor
from torch.nn import functional


def slope(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def critic(activation: Function, x: Tensor, *weights: Tensor) -> Tensor:
    hidden = activation(functional.linear(x, *weights[0:2]))
    return functional.linear(torch.tanh(functional.linear(hidden, *weights[2:4])), *weights[4:6])


def penalised(activation: Function, x: Tensor, *weights: Tensor) -> Tensor:
    """The critic's side of WGAN-GP."""
    scores = critic(activation, x, *weights)
    return scores.mean() + 10 * (slope(scores, x).norm(dim=1) - 1).square().mean()


def second_slope(x: Tensor, *weights: Tensor) -> Tensor:
    return slope(slope(critic(functional.silu, x, *weights), x).square(), x)


def derivatives(cases: Cases) -> None:
    def network() -> list[Operand]:
        shapes = [(5, 3), (5,), (4, 5), (4,), (1, 4), (1,)]
        return [cases.draw(6, 3), *(cases.weights(*shape) for shape in shapes)]

    cases.add("gradient penalty", partial(penalised, functional.gelu), *network())
    cases.add("gradient penalty with a fused ReLU", partial(penalised, functional.relu), *network())
    # The last bias has no gradient here.
    cases.add("third derivatives", second_slope, *network()[:-1])
