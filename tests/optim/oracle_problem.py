"""The noisy quadratic that every optimizer is run on. oracle_test.cpp has its twin."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

STEPS = 50
# The offset starts at zero, where Lamb and LARS have no ratio and L1 decay has no sign.
SHAPES = {"table": (7, 3), "bias": (5,), "offset": (3,)}

Settings = Mapping[str, Any]
Array = Any


def wave(shape: Sequence[int], formula: Callable[[Array], Array]) -> Array:
    return formula(np.arange(math.prod(shape), dtype=np.float64)).reshape(shape)


def initial(name: str) -> Array:
    return wave(SHAPES[name], lambda i: np.sin(2 * i + 1) * (name != "offset"))


def curvature(shape: Sequence[int]) -> Array:
    return wave(shape, lambda i: 1 + 0.5 * np.sin(i))


def target(shape: Sequence[int], call: int) -> Array:
    return wave(shape, lambda i: np.cos(3 * i + shape[0]) + 0.5 * np.sin((call + 1) * (i + 1)))


def rows(call: int) -> Array:
    """The rows of the table that a sparse call looks up. Some calls name a row twice."""
    return np.array([call % 7, (3 * call + 1) % 7, call * call % 7], dtype=np.int64)


def samples(call: int) -> int:
    """The size of a micro-batch, where they differ."""
    return 1 + 4 * call % 9


def loss(parts: Sequence[Any], call: int, tensor: Callable[[Array], Any]) -> Any:
    """For the tensors of any framework, which `tensor` makes from arrays."""
    return sum((tensor(curvature(x.shape) / 2) * (x - tensor(target(x.shape, call))) ** 2).sum() for x in parts)


def flat(parts: Sequence[Any]) -> Array:
    return np.concatenate([np.array(part, dtype=np.float64).ravel() for part in parts])


@dataclass
class Trace:
    """What is kept of a run: every value at its end, and a weighted sum of them after each update."""

    lines: dict[str, list[float]] = field(default_factory=dict)

    def note(self, name: str, value: float) -> None:
        self.lines.setdefault(name, []).append(value)

    def record(self, kind: str, values: Array) -> None:
        self.note(f"{kind}_sums", float(values @ wave(values.shape, lambda i: np.cos(i))))
        self.lines[f"{kind}_last"] = values.tolist()
