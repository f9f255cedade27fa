#!/usr/bin/env python3
"""Writes what PyTorch computes, in double, for each operation.

Run it with `tests/support/with_pytorch.sh tests/ops/make_cases.py`. tests/support/stored_cases.hpp describes the
files. A case's name selects the C++ expression that has to reproduce it, and several cases can share one.
"""

import math
import operator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from case_builder import Cases, Function, Operand, constant, given, integers, parameter
from derivative_cases import derivatives
from layer_cases import attention, resizing
from sequence_cases import recurrences, sequences
from torch import Tensor
from torch.nn import functional

CASES = Path(__file__).resolve().parent / "cases"


def clamp_open_at_bounds(x: Tensor, min: float, max: float) -> Tensor:
    """Sampan lets the gradient through at the bounds themselves. PyTorch 2.13 does too, and 2.16 does not."""
    return torch.where((x >= min) & (x <= max), x, x.detach().clamp(min, max))


def unary(cases: Cases) -> None:
    everywhere: dict[str, Function] = {
        "exp": torch.exp,
        "square": torch.square,
        "abs": torch.abs,
        "sin": torch.sin,
        "cos": torch.cos,
        "negate": torch.neg,
        "relu": functional.relu,
        "relu6": functional.relu6,
        "leaky_relu": functional.leaky_relu,
        "elu": functional.elu,
        "sigmoid": torch.sigmoid,
        "tanh": torch.tanh,
        "softplus": partial(functional.softplus, threshold=100),
        "silu": functional.silu,
        "gelu": functional.gelu,
        "gelu_tanh": partial(functional.gelu, approximate="tanh"),
        "elementwise": lambda x: x**3,
    }
    for name, function in everywhere.items():
        cases.add(name, function, Operand(cases.draw(3, 7).values * 4))
        cases.add(name, function, given([[-200, -30, -6, 0], [2**-20, 6, 30, 80]]), smooth=False)
        cases.add(name, function, cases.draw(0, 3))
        # PyTorch's GELU of infinity depends on the processor.
        special = [math.nan] if name.startswith("gelu") else [math.nan, math.inf, -math.inf]
        cases.add(name, function, Operand(given([special]).values, differentiated=False))
    for name in ("log", "log1p", "sqrt"):
        cases.add(name, getattr(torch, name), cases.draw(3, 7, low=0.125))
        cases.add(name, getattr(torch, name), given([[-2, -1, 0], [2**-20, 2**40, math.inf]]), smooth=False)
    cases.add("leaky_relu with a slope", functional.leaky_relu, cases.draw(2, 3), negative_slope=0.3)
    cases.add("elu with an alpha", functional.elu, cases.draw(2, 3), alpha=0.7)
    cases.add("clamp", torch.clamp, cases.draw(3, 7), min=-0.5, max=1)
    cases.add("clamp", clamp_open_at_bounds, given([[-1, -0.5, 0, 1, 2, math.nan]]), smooth=False, min=-0.5, max=1)


def with_number(function: Function, x: Tensor, number: float, *, first: bool) -> Tensor:
    other = torch.tensor(number, dtype=torch.float64)
    return function(other, x) if first else function(x, other)


def binary(cases: Cases) -> None:
    functions: dict[str, Function] = {
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "pow": torch.pow,
        "maximum": torch.maximum,
        "minimum": torch.minimum,
    }
    for name, function in functions.items():
        low = 0.25 if name in ("divide", "pow") else -2
        for left, right in [((3, 7), (3, 7)), ((3, 1), (1, 4)), ((1, 1), (2, 3)), ((2, 3), (2, 1)), ((0, 3), (1, 3))]:
            # The shift keeps the two operands apart.
            cases.add(name, function, cases.draw(*left, low=low), Operand(cases.draw(*right, low=low).values - 2**-7))
        cases.add(
            f"{name} a number", partial(with_number, function, first=False), cases.draw(2, 3, low=low), number=1.3
        )
        cases.add(f"{name} from a number", partial(with_number, function, first=True), cases.draw(2, 3), number=0.7)
    cases.add("divide", operator.truediv, given([[1, -1, 0, -3]]), given([[0, 0, 0, -2]]), smooth=False)
    cases.add("pow", torch.pow, given([[0, 0, 0, -2, -2, 3]]), given([[0, 1, 2, 2, 3, 0]]), smooth=False)
    cases.add("pow a number", partial(with_number, torch.pow, first=False), cases.draw(2, 3), number=3)
    for name in ("maximum", "minimum"):
        cases.add(name, functions[name], given([[1, 2, math.nan, 0]]), given([[1, 2, 0, math.nan]]), smooth=False)
    cases.add("across ranks", lambda a, b, c: (b - a) * c / b, cases.draw(2, 1, 3), cases.draw(3, low=0.5), given(1.5))
    cases.add("compound", lambda a, b: ((a + b) * a - 2) / b, cases.draw(2, 3), cases.draw(1, 3, low=0.5))

    comparisons: dict[str, Function] = {
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
    }
    values = [-math.inf, -1, 0, 0.5, math.nan]
    for name, function in comparisons.items():
        cases.add(name, function, given([[value] for value in values]), given([values]))
        cases.add(f"{name} a number", partial(with_number, function, first=False), given([values]), number=0.5)
        cases.add(f"{name} from a number", partial(with_number, function, first=True), given([values]), number=0.5)

    mask = integers([[1, 0, 0], [0, 1, 1]])
    for left, right in [((2, 3), (2, 3)), ((2, 1), (1, 3)), ((1, 1), (1, 1))]:
        cases.add("where", lambda c, a, b: torch.where(c != 0, a, b), mask, cases.draw(*left), cases.draw(*right))
    cases.add("where", lambda c, a, b: torch.where(c != 0, a, b), integers([[1], [0]]), cases.draw(2, 3), given([[1]]))
    cases.add("where a number", lambda c, a: torch.where(c != 0, a, -3.0), mask, cases.draw(2, 3))
    cases.add("where from a number", lambda c, b: torch.where(c != 0, 0.25, b), mask, cases.draw(1, 3))


def reductions(cases: Cases) -> None:
    functions: dict[str, Function] = {
        "sum": torch.sum,
        "mean": torch.mean,
        "variance": torch.var,
        "max": torch.amax,
        "min": torch.amin,
    }
    ties = given([[[1, 3, 3], [1, 0, 0]], [[3, 3, 3], [0, 2, 0]]])
    for name, function in functions.items():
        for suffix, axes, keep in [("", (0, 1, 2), False), ("<1>", (1,), False), ("<0, -1> kept", (0, -1), True)]:
            reduce = partial(function, dim=axes, keepdim=keep)
            cases.add(name + suffix, reduce, cases.draw(2, 3, 4))
            if name in ("max", "min"):
                cases.add(name + suffix, reduce, ties, smooth=False)
            elif name != "variance":
                cases.add(name + suffix, reduce, cases.draw(2, 0, 3), smooth=False)
    for name in ("max", "min"):
        with_nan = Operand(given([[[1, math.nan], [math.nan, 0], [2, 5]]]).values, differentiated=False)
        cases.add(f"{name}<1>", partial(functions[name], dim=1), with_nan)
    cases.add("variance", torch.var, Operand(cases.draw(2, 3, 4).values + 64))

    for name, function in {"argmax": torch.argmax, "argmin": torch.argmin}.items():
        for x in (cases.draw(2, 3, 4), ties, given([[[1, math.nan, 2, math.nan]]])):
            cases.add(name, partial(function, dim=-1), x)
            cases.add(f"{name}<0>", partial(function, dim=0), x)
    for k in (0, 2, 4):
        cases.add("top_k", lambda x, k: tuple(x.topk(k)), cases.draw(2, 3, 4), k=k)
    with_nan = given([[[1]], [[math.nan]], [[0]], [[2]]])
    cases.add("top_k<0> smallest", lambda x, k: tuple(x.topk(k, 0, largest=False)), with_nan, smooth=False, k=4)
    cases.add("top_k<0> smallest", lambda x, k: tuple(x.topk(k, 0, largest=False)), cases.draw(4, 2, 3), k=3)

    for name, function in {"softmax": torch.softmax, "log_softmax": torch.log_softmax}.items():
        cases.add(name, partial(function, dim=-1), cases.draw(1, 2, 19))
        cases.add(name, partial(function, dim=-1), cases.draw(2, 0, 3))
        cases.add(name, partial(function, dim=-1), given([[[1000, 1004, -1000], [-math.inf, 0, 1]]]), smooth=False)
        cases.add(f"{name}<-3>", partial(function, dim=-3), cases.draw(3, 2, 2))


def shapes(cases: Cases) -> None:
    functions: dict[str, Function] = {
        "reshape": lambda x: x.reshape(-1, 4),
        "reshape with extents": lambda x: x.reshape(4, -1, 1),
        "permute": lambda x: x.permute(2, 0, 1),
        "transpose": lambda x: x.transpose(-2, -1),
        "transpose<0, -1>": lambda x: x.transpose(0, -1),
        "unsqueeze": lambda x: x.unsqueeze(-2),
        "flatten": lambda x: x.flatten(1),
        "copy": torch.clone,
        "static slice": lambda x: x[:, 1:3],
    }
    for name, function in functions.items():
        cases.add(name, function, cases.draw(2, 3, 4))
        cases.add(name, function, cases.draw(0, 3, 4))
    cases.add("squeeze", lambda x: x.squeeze(1), cases.draw(2, 1, 3))
    cases.add("broadcast_to", lambda x: x.expand(2, 3, 4), cases.draw(3, 1))
    cases.add("flatten images", lambda x: x.permute(0, 3, 1, 2).flatten(1), cases.draw(2, 2, 3, 2))
    cases.add("flatten images as they lie", lambda x: x.flatten(1), cases.draw(2, 2, 3, 2))
    cases.add("cast", lambda x: x.float().double(), cases.draw(2, 3), smooth=False)
    for start, stop, step in [(1, 4, 1), (0, 5, 2), (-4, -1, 2), (2, 2, 1), (1, 5, 9)]:
        bounds = {"start": start, "stop": stop, "step": step}
        cases.add(
            "slice", lambda x, start, stop, step: x[:, start:stop:step], cases.draw(2, 5, 2), smooth=True, **bounds
        )
    for position in (1, -1):
        cases.add("select", lambda x, position: x.select(-1, position), cases.draw(2, 2, 3), position=position)

    cases.add("concat<0>", lambda a, b: torch.cat([a, b, a]), cases.draw(2, 3), cases.draw(1, 3))
    cases.add("concat<0>", lambda a, b: torch.cat([a, b, a]), cases.draw(2, 3), cases.draw(0, 3))
    cases.add("concat<-1>", lambda a, b: torch.cat([a, b], -1), cases.draw(2, 3), cases.draw(2, 2))
    cases.add("stack", lambda a, b: torch.stack([a, b, a]), cases.draw(2, 3), cases.draw(2, 3))
    cases.add("stack<-1>", lambda a, b: torch.stack([a, b], -1), cases.draw(2, 3), cases.draw(2, 3))

    repeats = integers([[2, 0, 2], [1, 1, 1]])
    cases.add("gather<0>", lambda x, at: x.gather(0, at), cases.draw(4, 3), repeats)
    cases.add("gather<-1>", lambda x, at: x.gather(-1, at), cases.draw(2, 4), repeats)
    for positions in ([2, 0, 2, 2], []):
        cases.add("index_select", lambda x, at: x.index_select(1, at), cases.draw(2, 3, 2), integers(positions))
    cases.add("embedding", functional.embedding, repeats, cases.draw(4, 3))
    cases.add("embedding", functional.embedding, integers([[], []]), cases.draw(4, 3))
    cases.add("embedding twice", lambda at, table: table[at] * table[at + 1], repeats, cases.draw(5, 2))
    cases.add("embedding and dense use", lambda at, table: table[at] * table.sum(), repeats, cases.draw(4, 2))


def products(cases: Cases) -> None:
    pairs: list[tuple[tuple[int, ...], tuple[int, ...]]] = [
        ((3, 5), (5, 4)),
        ((1, 3), (3, 1)),
        ((3, 1), (1, 2)),
        ((0, 3), (3, 2)),
        ((2, 0), (0, 3)),
        ((4,), (4,)),
        ((3,), (3, 2)),
        ((2, 3), (3,)),
        ((3,), (2, 3, 2)),
        ((2, 2, 3), (3,)),
        ((2, 3, 4), (4, 2)),
        ((3, 4), (2, 4, 2)),
        ((2, 3, 4), (2, 4, 2)),
        ((1, 3, 2), (3, 2, 2)),
        ((3, 1, 2), (1, 2, 3)),
        ((0, 3, 2), (1, 2, 2)),
        ((2, 1, 2, 3), (3, 3, 2)),
    ]
    for left, right in pairs:
        cases.add(f"matmul {len(left)} by {len(right)}", torch.matmul, cases.draw(*left), cases.draw(*right))
    cases.add("matmul by its transpose", lambda x: x @ x.mT, cases.draw(2, 3, 4))
    cases.add("matmul of transposes", lambda a, b: a.mT @ b.mT, cases.draw(4, 3), cases.draw(2, 4))
    cases.add("matmul of a broadcast", lambda a, b: a.expand(3, 4) @ b, cases.draw(1, 4), cases.draw(4, 2))

    for rows in (3, 1, 0):
        cases.add("linear", functional.linear, cases.draw(rows, 5), cases.weights(4, 5), cases.weights(4))
    cases.add("linear of a vector", functional.linear, cases.draw(3), cases.weights(2, 3), cases.weights(2))
    cases.add("linear of sequences", functional.linear, cases.draw(2, 2, 3), cases.weights(2, 3))
    operands = (cases.draw(3, 5), cases.weights(4, 5), cases.weights(4))
    cases.add("Linear, Relu", lambda *tensors: functional.linear(*tensors).relu(), *operands)


def channels_first(images: Tensor) -> Tensor:
    return images.movedim(-1, 1).contiguous()


def pairs_of(options: dict[str, int], *names: str) -> dict[str, tuple[int, int]]:
    return {name: (options[f"{name}_rows"], options[f"{name}_columns"]) for name in names}


def split(**pairs: tuple[int, int]) -> dict[str, int]:
    return {f"{name}_{axis}": pair[i] for name, pair in pairs.items() for i, axis in enumerate(("rows", "columns"))}


def conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None, **options: int) -> Tensor:
    settings = {"groups": options["groups"], **pairs_of(options, "stride", "padding", "dilation")} if options else {}
    return functional.conv2d(channels_first(x), channels_first(weight), bias, **settings).movedim(1, -1)


def pool(function: Function, x: Tensor, **options: int) -> Tensor:
    settings: dict[str, Any] = pairs_of(options, "kernel_size", "stride", "padding")
    if "count_padding" in options:
        settings["count_include_pad"] = bool(options["count_padding"])
    return function(channels_first(x), **settings).movedim(1, -1)


def windows(cases: Cases) -> None:
    # The input, the filters, the stride, the padding and the dilation.
    for x, filters, stride, padding, dilation in [
        ((2, 4, 3, 2), (3, 3, 3, 2), (1, 1), (1, 1), (1, 1)),
        ((1, 6, 5, 2), (2, 3, 2, 2), (2, 1), (0, 2), (1, 1)),
        ((1, 6, 7, 1), (2, 2, 3, 1), (1, 2), (1, 0), (3, 2)),
        ((2, 2, 2, 3), (4, 1, 1, 3), (1, 1), (0, 0), (1, 1)),
        ((1, 4, 4, 2), (2, 1, 1, 2), (3, 3), (1, 1), (1, 1)),
        ((1, 3, 3, 4), (6, 2, 2, 2), (1, 1), (0, 0), (1, 1)),  # two groups
        ((1, 5, 4, 3), (3, 3, 3, 1), (2, 2), (1, 1), (1, 1)),  # depthwise
        ((1, 4, 4, 2), (4, 2, 2, 1), (1, 1), (0, 0), (2, 2)),  # depthwise, with two filters a channel
        ((0, 3, 3, 2), (2, 2, 2, 2), (1, 1), (0, 0), (1, 1)),
    ]:
        options = {"groups": x[3] // filters[3], **split(stride=stride, padding=padding, dilation=dilation)}
        operands = (cases.draw(*x), cases.weights(*filters), cases.weights(filters[0]))
        cases.add("conv2d", conv2d, *operands, smooth=True, **options)
    cases.add("conv2d by default", conv2d, cases.draw(1, 3, 4, 2), cases.weights(2, 2, 2, 2))

    largest, average = partial(pool, functional.max_pool2d), partial(pool, functional.avg_pool2d)
    for size, stride, padding in [((2, 2), (2, 2), (0, 0)), ((3, 3), (2, 2), (1, 1)), ((3, 2), (1, 3), (1, 0))]:
        options = split(kernel_size=size, stride=stride, padding=padding)
        cases.add("max_pool2d", largest, cases.draw(2, 5, 4, 2, high=0.5), smooth=True, **options)
        cases.add("max_pool2d", largest, Operand(cases.draw(1, 4, 4, 2).values.sign()), smooth=False, **options)
        cases.add("max_pool2d", largest, cases.draw(0, 4, 4, 2), smooth=True, **options)
        for counts in (0, 1):
            cases.add("avg_pool2d", average, cases.draw(1, 5, 4, 2), smooth=True, count_padding=counts, **options)
    options = split(kernel_size=(2, 2), stride=(2, 2), padding=(0, 0))
    cases.add("max_pool2d<2>", partial(largest, **options), cases.draw(1, 4, 5, 2))
    options = split(kernel_size=(3, 3), stride=(2, 2), padding=(1, 1))
    cases.add("avg_pool2d<Window>", partial(average, **options), cases.draw(1, 4, 5, 2))
    for name, function in {"avg": functional.adaptive_avg_pool2d, "max": functional.adaptive_max_pool2d}.items():
        cases.add(f"global_{name}_pool2d", partial(pool_globally, function), cases.draw(2, 3, 2, 3))


def pool_globally(function: Function, x: Tensor) -> Tensor:
    return function(channels_first(x), 1).flatten(1)


def batch_norm(x: Tensor, *state: Tensor, training: int, momentum: float, epsilon: float) -> tuple[Tensor, ...]:
    weight, bias, mean, variance = state
    y = functional.batch_norm(channels_first(x), mean, variance, weight, bias, bool(training), momentum, epsilon)
    return y.movedim(1, -1), mean, variance, torch.tensor(training)


def fused(activation: Function, x: Tensor, *state: Tensor, **options: Any) -> tuple[Tensor, ...]:
    """Batch norm and an activation, after a padded convolution if its operands follow the norm's four."""
    if len(state) > 4:
        geometry = split(stride=(1, 1), padding=(1, 1), dilation=(1, 1))
        x = conv2d(
            x, state[4], state[5] if len(state) > 5 else None, groups=x.shape[3] // state[4].shape[3], **geometry
        )
    y, *statistics = batch_norm(x, *state[:4], **options)
    return activation(y), *statistics


def norms(cases: Cases) -> None:
    def state(channels: int) -> list[Operand]:
        # Weights this large take some outputs past 6, where Relu6 differs from Relu.
        weight = parameter(Operand(cases.draw(channels, low=1).values * torch.tensor([4, -4, 1])[:channels]))
        running = [constant(cases.draw(channels, low=-0.5, high=0.5)), constant(cases.draw(channels, low=0.5))]
        return [weight, cases.weights(channels), *running]

    relu, relu6, identity = functional.relu, functional.relu6, torch.clone
    for training in (1, 0):
        add = partial(cases.add, training=training, momentum=0.25, epsilon=1e-3)
        add("BatchNorm of rows", batch_norm, cases.draw(5, 3), *state(3))
        add("BatchNorm", batch_norm, cases.draw(2, 2, 3, 3), *state(3))
        add("BatchNorm, Relu6", partial(fused, relu6), cases.draw(2, 2, 3, 3), *state(3))
        for suffix, activation in {"": identity, ", Relu": relu, ", Relu6": relu6}.items():
            name, function = f"Conv2d, BatchNorm{suffix}", partial(fused, activation)
            add(name, function, cases.draw(2, 3, 2, 2), *state(3), cases.weights(3, 3, 3, 2), cases.weights(3))
            add(name, function, cases.draw(2, 3, 2, 2), *state(2), cases.weights(2, 3, 3, 1))
    operands = (Operand(cases.draw(1, 4, 4, 2).values * 4), cases.weights(3, 3, 3, 2), cases.weights(3))
    cases.add("Conv2d, Relu6", lambda *tensors: relu6(conv2d(*tensors)), *operands)

    def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None = None, epsilon: float = 1e-5) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias, epsilon)

    for shape in [(1, 2, 19), (2, 2, 3), (0, 2, 3)]:
        cases.add("layer_norm", layer_norm, cases.draw(*shape), *(cases.weights(shape[2]) for _ in "wb"), epsilon=0.01)
    cases.add("layer_norm by default", layer_norm, cases.draw(5), cases.weights(5))


def with_count(function: Function, x: Tensor, target: Tensor, **options: float) -> tuple[Tensor, Tensor]:
    return function(x, target, **options), torch.tensor(x.numel())


def with_logits(x: Tensor, target: Tensor, positive_weight: float, reduction: str = "mean") -> Tensor:
    weight = torch.tensor(positive_weight, dtype=torch.float64)
    return functional.binary_cross_entropy_with_logits(x, target, pos_weight=weight, reduction=reduction)


def cross_entropy(x: Tensor, labels: Tensor, weight: Tensor | None = None, **options: Any) -> Tensor:
    losses = functional.cross_entropy(x.flatten(0, -2), labels.flatten(), weight, **options)
    return losses.reshape(labels.shape) if losses.dim() else losses


def mean_cross_entropy(x: Tensor, labels: Tensor, weight: Tensor | None = None, **options: Any) -> tuple[Tensor, ...]:
    counted = labels[labels != options.get("ignore_index", -100)]
    total = torch.tensor(len(counted)) if weight is None else weight[counted].sum()
    return cross_entropy(x, labels, weight, **options), total


def weighted_mean(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    total = weights.expand_as(values).sum()
    return (values * weights).sum() / total, total


def losses(cases: Cases) -> None:
    def both(name: str, function: Function, x: Operand, target: Operand, **options: Any) -> None:
        cases.add(name, partial(with_count, function), x, target, **options)
        cases.add(f"unreduced {name}", partial(function, reduction="none"), x, target, **options)

    def probabilities() -> Operand:
        return cases.draw(3, 7, low=0, high=1)

    both("mse_loss", functional.mse_loss, cases.draw(3, 7), cases.draw(3, 7))
    for beta in (1, 0.3, 0):
        target = Operand(cases.draw(2, 5, low=-1, high=1).values - 2**-7)
        both("smooth_l1_loss", functional.smooth_l1_loss, cases.draw(2, 5, low=-1, high=1), target, beta=beta)
        kinks = given([[0, 1, -1]])
        both("smooth_l1_loss", functional.smooth_l1_loss, kinks, given([[0, 0, 0]]), beta=beta, smooth=False)
    both("binary_cross_entropy", functional.binary_cross_entropy, probabilities(), probabilities())
    ends = Operand(given([[0, 1, 0, 1]]).values, differentiated=False)
    certain = Operand(given([[0, 0, 1, 1]]).values, differentiated=False)
    both("binary_cross_entropy", functional.binary_cross_entropy, certain, ends)
    for weight in (1, 2.5):
        name = "binary_cross_entropy_with_logits"
        both(name, with_logits, cases.draw(3, 7), probabilities(), positive_weight=weight)
        both(name, with_logits, given([[-200, 200, 200, -200]]), ends, positive_weight=weight, smooth=False)

    cases.add("mean_loss", lambda x: (x.mean(), torch.tensor(x.numel())), cases.draw(2, 3))
    for shape in [(2, 3), (2, 1), (1, 3)]:
        cases.add("weighted mean_loss", weighted_mean, cases.draw(2, 3), constant(cases.draw(*shape, low=0)))
    cases.add("masked mean_loss", weighted_mean, cases.draw(2, 3), integers([[1, 0, 1]]))

    cases.add("cross_entropy", mean_cross_entropy, cases.draw(3, 19), integers([18, 0, 7]))
    cases.add("cross_entropy", mean_cross_entropy, cases.draw(3, 2), integers([1, -100, 0]))
    extreme = given([[1000, -1000, 0], [-math.inf, 1, 2]])
    cases.add("cross_entropy", mean_cross_entropy, extreme, integers([1, 2]), smooth=False)
    for smoothing, ignored in [(0, -100), (0.1, -100), (0, 2), (0.2, 2), (1, 0)]:
        for weights in ([], [constant(cases.draw(4, low=0.25))]):
            operands = (cases.draw(2, 3, 4), integers([[2, 0, 3], [1, ignored, 3]]), *weights)
            add = partial(cases.add, label_smoothing=smoothing, ignore_index=ignored)
            add("cross_entropy with options", mean_cross_entropy, *operands)
            add("unreduced cross_entropy", partial(cross_entropy, reduction="none"), *operands)


def make_files() -> dict[str, str]:
    """The text of each file, by its name."""
    files = {}
    groups = (unary, binary, reductions, shapes, products, windows, norms, losses, sequences, recurrences)
    for group in (*groups, attention, resizing, derivatives):
        cases = Cases()
        group(cases)
        files[f"{group.__name__}.txt"] = "\n".join(cases.lines) + "\n"
    return files


if __name__ == "__main__":
    for file_name, text in make_files().items():
        (CASES / file_name).write_text(text)
