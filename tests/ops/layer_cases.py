"""The cases of attention, and of the operations that change an image's or an axis's size."""

import math
from functools import partial
from typing import Any

import torch
from case_builder import Cases, integers, parameter
from torch import Tensor
from torch.nn import functional


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, **options: float) -> Tensor:
    queries, keys = query.shape[2], key.shape[2]
    visible = torch.ones(queries, keys, dtype=torch.bool)
    if options["causal"]:
        visible = visible.tril(keys - queries)
    if mask is not None:
        visible = visible & (mask != 0)[:, None, None, :]
    return functional.scaled_dot_product_attention(query, key, value, visible, scale=options.get("scale"))


def attention(cases: Cases) -> None:
    for queries, keys, causal in [(3, 3, 0), (3, 3, 1), (2, 19, 1), (4, 1, 0)]:
        operands = (cases.draw(2, 2, queries, 3), cases.draw(2, 2, keys, 3), cases.draw(2, 2, keys, 2))
        cases.add("attention", attend, *operands, causal=causal)
    # With the second mask, the first query of a causal attention sees nothing; with the third, no query does.
    mask = integers([[1, 1, 0], [0, 1, 1], [0, 0, 0]])
    for causal in (0, 1):
        cases.add("masked attention", attend, *(cases.draw(3, 2, 3, 2) for _ in range(3)), mask, causal=causal, scale=2)


def channels_first(function: Any, x: Tensor, *rest: Tensor | None, **options: Any) -> Tensor:
    result: Tensor = function(x.movedim(-1, 1), *rest, **options)
    return result.movedim(1, -1)


def convolve(function: Any, x: Tensor, weight: Tensor, bias: Tensor | None = None, **options: float) -> Tensor:
    return channels_first(function, x, weight.movedim(-1, 1), bias, **{k: int(v) for k, v in options.items()})


def rescale(function: Any, x: Tensor, rows: int, columns: int) -> Tensor:
    return channels_first(lambda images: function(images, (rows, columns)), x)


def interpolate(x: Tensor, rows: int, columns: int, how: int) -> Tensor:
    mode = partial(functional.interpolate, mode="bilinear", align_corners=how == 2) if how else functional.interpolate
    return rescale(mode, x, rows, columns)


def pad(x: Tensor, before: int, after: int, mode: int) -> Tensor:
    name = ["constant", "reflect", "replicate", "circular"][mode]
    return channels_first(functional.pad, x, pad=(before, after) * 2, mode=name, value=None if mode else -1.5)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, groups: int) -> Tensor:
    return channels_first(lambda first: functional.group_norm(first, groups, weight, bias, 0.01), x)


def resizing(cases: Cases) -> None:
    for stride, padding, dilation, groups in [(1, 0, 1, 1), (2, 1, 1, 2), (3, 2, 2, 4)]:
        options: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        bias = [cases.weights(4)] if groups < 4 else []
        operands = (cases.draw(2, 6, 4), cases.weights(4, 3, 4 // groups), *bias)
        cases.add("conv1d", partial(convolve, functional.conv1d), *operands, **options)
        operands = (cases.draw(2, 2, 3, 4), cases.weights(4, 3, 2, 4 // groups), *bias)
        transposed = partial(convolve, functional.conv_transpose2d)
        cases.add("conv_transpose2d", transposed, *operands, **options, output_padding=stride - 1)

    for rows, columns in [(6, 5), (2, 3), (1, 1)]:
        for how in range(3):
            cases.add("interpolate2d", interpolate, cases.draw(1, 3, 4, 2), rows=rows, columns=columns, how=how)
        for name in ("adaptive_avg_pool2d", "adaptive_max_pool2d"):
            pool = partial(rescale, getattr(functional, name))
            cases.add(name, pool, cases.draw(2, 5, 4, 2), rows=rows, columns=columns)
    for mode in range(4):
        cases.add("pad", pad, cases.draw(2, 3, 3, 2), before=1, after=2, mode=mode)
    cases.add("pad", pad, cases.draw(1, 1, 2, 1), before=3, after=0, mode=2)

    cases.add("split", lambda x: math.prod(x.chunk(3, 1)), cases.draw(2, 6))
    cases.add("split by sizes", lambda x: torch.cat(x.split([1, 0, 3], 0)[::-1]), cases.draw(4, 2))
    cases.add("cumsum", lambda x: x.cumsum(1).cumsum(-1), cases.draw(2, 3, 5))
    cases.add("cumsum", lambda x: x.cumsum(1).cumsum(-1), cases.draw(2, 0, 5))

    def scattered(name: str, function: Any, positions: list[Any]) -> None:
        cases.add(name, function, cases.draw(2, 4), integers(positions), cases.draw(2, 3))

    scattered("scatter", lambda x, at, values: x.scatter(1, at, values), [[3, 0, 1], [2, 1, 0]])
    repeated = [[3, 0, 3], [1, 1, 1]]
    scattered("scatter", lambda x, at, values: x.scatter_reduce(1, at, values, "mean", include_self=False), repeated)
    scattered("scatter_add", lambda x, at, values: x.scatter_add(1, at, values), repeated)
    scattered("index_add", lambda x, at, values: x.index_add(1, at, values), [2, 0, 2])

    for groups in (1, 2, 6):
        bias = [cases.weights(6)] if groups > 1 else []
        cases.add("group_norm", group_norm, cases.draw(2, 2, 3, 6), cases.weights(6), *bias, groups=groups)
    cases.add(
        "rms_norm", lambda x, w: functional.rms_norm(x, [5], w, 0.01), cases.draw(2, 3, 5), parameter(cases.draw(5))
    )
