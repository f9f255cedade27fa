"""Writes what Paddle and PyTorch compute for each rule, wrapper and schedule.

Run it in an environment made from requirements/oracles.txt. stored_runs.hpp describes the files.

A case names its policies and settings as Sampan does, and a setting that it leaves out has each side's default. `bias`
holds the settings of that parameter's group, and `run` those of the loop. oracle_test.cpp has one list of policies for
each rule, so a case can use only the wrappers that stand beside its rule there.
"""

import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True

import numpy as np  # noqa: E402
import oracle_eager  # noqa: E402
import oracle_pytorch  # noqa: E402
import oracle_schedules  # noqa: E402
import oracle_static  # noqa: E402
from oracle_problem import Settings, Trace  # noqa: E402

CASES = Path(__file__).resolve().parent / "cases"
# Far above the tolerance of oracle_test.cpp.
LEAST_DIFFERENCE = 1e-3

Oracle = Callable[[str, Settings], Trace]
Lines = dict[str, Any]

dense_eager = partial(oracle_eager.run, sparse=False)
ROWS = {"rows": True}
# A drop shows whether the rate stands inside or outside a velocity.
DROP = {"boundaries": [20, 35], "factors": [1, 0.25, 0.5]}
# Paddle takes LookAhead's first snapshot after step 1, and Sampan before it. At a rate of 0, the two are the same.
STILL_AT_FIRST = {"boundaries": [1], "factors": [0, 1]}
OVERFLOWS = [3, 11, 12, 13, 20, 22, 40, 41]
# The large epsilons show where an epsilon stands.
ADAM = {"lr": 0.05, "beta1": 0.8, "beta2": 0.95, "epsilon": 0.01}


@dataclass(frozen=True)
class Case:
    name: str
    policies: str  # names the list in oracle_test.cpp
    settings: Settings  # the rule's come first
    oracle: Oracle


def case(title: str, oracle: Oracle = oracle_eager.run, policies: str = "", **settings: Settings) -> Case:
    rule = next(iter(settings))
    return Case(f"{rule}, {title}", policies or rule, settings, oracle)


def plain_rules() -> Iterator[Case]:
    sgd = {"lr": 0.1}
    yield case("defaults", Sgd={})
    yield case("group", Sgd=sgd, bias={"lr_factor": 0.2}, Piecewise=DROP)
    yield case("rows", Sgd=sgd, run=ROWS)

    momentum = {"lr": 0.05, "momentum": 0.8}
    yield case("defaults", Momentum={})
    yield case("schedule", Momentum=momentum, Piecewise=DROP)
    yield case("fused decay", Momentum=momentum | {"weight_decay": 0.1})
    yield case("Nesterov", Momentum=momentum | {"nesterov": True, "weight_decay": 0.1}, bias={"lr_factor": 0.2})
    yield case("rows", Momentum=momentum, run=ROWS)

    lars = {"lr": 0.5, "momentum": 0.8, "trust": 0.05, "weight_decay": 0.1, "epsilon": 0.01}
    yield case("defaults", LarsMomentum={"lr": 1.0, "momentum": 0.9})
    yield case("schedule", LarsMomentum=lars, Piecewise=DROP)
    yield case("exclusion", LarsMomentum=lars, bias={"weight_decay": 0, "lr_factor": 0.2})
    yield case("rows", dense_eager, LarsMomentum=lars, run=ROWS)


def adam_family() -> Iterator[Case]:
    yield case("defaults", Adam={})
    yield case("group", Adam=ADAM, bias={"lr_factor": 0.2}, Piecewise=DROP)
    yield case("lazy rows", Adam=ADAM | {"lazy": True}, run=ROWS)
    # For absent rows, Paddle's sparse kernel puts epsilon elsewhere, and gives results that change from run to run.
    yield case("rows", dense_eager, Adam=ADAM, run=ROWS)

    adamw = ADAM | {"weight_decay": 0.2}
    yield case("defaults", AdamW={"lr": 0.05})
    yield case("group", AdamW=adamw, bias={"lr_factor": 0.2}, Piecewise=DROP)
    yield case("exclusion", AdamW=adamw, bias={"weight_decay": 0})
    yield case("rows", dense_eager, AdamW=adamw, run=ROWS)

    yield case("defaults", Adamax={})
    yield case("schedule", Adamax=ADAM, Piecewise=DROP)
    yield case("PyTorch's form", oracle_pytorch.run, Adamax=ADAM | {"like_pytorch": True})
    yield case("rows", dense_eager, Adamax=ADAM, run=ROWS)

    yield case("defaults", Lamb={})
    yield case("group", Lamb=adamw, bias={"lr_factor": 0.2}, Piecewise=DROP)
    yield case("exclusion", Lamb=adamw, bias={"weight_decay": 0})
    yield case("exclusion that still adapts", Lamb=adamw | {"always_adapt": True}, bias={"weight_decay": 0})
    yield case("rows", dense_eager, Lamb=adamw, run=ROWS)


def adagrad_family() -> Iterator[Case]:
    adagrad = {"lr": 0.2, "epsilon": 0.01, "initial_accumulator": 0.5}
    yield case("defaults", Adagrad={"lr": 0.2})
    yield case("schedule", Adagrad=adagrad, Piecewise=DROP)
    yield case("rows", Adagrad=adagrad, run=ROWS)

    decayed = {"lr": 0.05, "rho": 0.8, "epsilon": 0.01}
    yield case("defaults", DecayedAdagrad={"lr": 0.05})
    yield case("schedule", DecayedAdagrad=decayed, Piecewise=DROP)
    yield case("rows", dense_eager, DecayedAdagrad=decayed, run=ROWS)

    centred = decayed | {"lr": 0.02, "momentum": 0.7, "centered": True}
    outside = {"like_pytorch": True}
    yield case("defaults", RmsProp={"lr": 0.05})
    yield case("momentum", RmsProp=centred | {"centered": False}, Piecewise=DROP)
    yield case("centred", RmsProp=centred, Piecewise=DROP)
    yield case("rows", RmsProp=centred, run=ROWS)
    yield case("PyTorch's form", oracle_pytorch.run, RmsProp=decayed | outside, L2Decay={"weight_decay": 0.1})
    yield case("PyTorch's centred form", oracle_pytorch.run, RmsProp=centred | outside, Piecewise=DROP)

    ftrl = {"lr": 0.3, "l1": 0.5, "l2": 0.2}
    yield case("defaults", Ftrl={"lr": 0.3})
    yield case("penalties", Ftrl=ftrl)
    yield case("power", Ftrl=ftrl | {"lr_power": -0.3})
    yield case("rows", Ftrl=ftrl, run=ROWS)


def transforms() -> Iterator[Case]:
    rmsprop = {"lr": 0.02, "epsilon": 0.01}
    decay = {"weight_decay": 0.2}
    yield case("L1Decay", Adamax=ADAM, L1Decay=decay)
    yield case("L2Decay", RmsProp=rmsprop, L2Decay=decay)
    yield case("L2Decay with a group's own", RmsProp=rmsprop, L2Decay=decay, bias={"weight_decay": 0.5})
    yield case("L2Decay with an exclusion", RmsProp=rmsprop, L2Decay=decay, bias={"undecayed": True})

    unclipped = {"unclipped": True}
    yield case("ClipByValue", Adagrad={"lr": 0.2}, ClipByValue={"max": 0.4})
    yield case("ClipByValue, lopsided", Adagrad={"lr": 0.2}, ClipByValue={"max": 0.4, "min": -0.1}, bias=unclipped)
    # The limits are such that some steps are clipped and others are not.
    momentum = {"lr": 0.05, "momentum": 0.8}
    yield case("ClipByNorm", Momentum=momentum, ClipByNorm={"max_norm": 1.0})
    yield case("ClipByNorm with an exclusion", Momentum=momentum, ClipByNorm={"max_norm": 1.0}, bias=unclipped)
    yield case("ClipByNorm of rows", Momentum=momentum, ClipByNorm={"max_norm": 1.0}, run=ROWS)
    clip = {"max_norm": 2.5}
    yield case("ClipByGlobalNorm", Lamb=ADAM, ClipByGlobalNorm=clip)
    yield case("ClipByGlobalNorm with an exclusion", Lamb=ADAM, ClipByGlobalNorm=clip, bias=unclipped)


def wrappers() -> Iterator[Case]:
    momentum = {"lr": 0.05, "momentum": 0.8}
    merge = {"steps": 3}
    yield case("GradientMerge", oracle_static.run, Momentum=momentum, GradientMerge=merge)
    # Paddle's class neither weights nor flushes, so here the oracle is Paddle on the whole batch.
    uneven = {"weighted": True, "calls": 149}
    clip = {"max_norm": 1.0}
    yield case("GradientMerge, uneven and flushed", Momentum=momentum, GradientMerge=merge, ClipByNorm=clip, run=uneven)

    scaler = {"initial_scale": 1024.0, "growth": 4.0, "backoff": 0.25, "growth_interval": 5, "backoff_interval": 2}
    overflowing = {"overflows": OVERFLOWS}
    yield case("LossScaler's defaults", AdamW=ADAM, LossScaler={}, run=overflowing)
    yield case("LossScaler", AdamW=ADAM, LossScaler=scaler, Piecewise=DROP, run=overflowing)
    yield case("SkipNonFinite", Adam=ADAM, SkipNonFinite={}, run=overflowing)

    yield case("Ema", oracle_static.run, Sgd={"lr": 0.1}, Ema={"decay": 0.9})
    yield case("Ema with a warm-up", oracle_static.run, Sgd={"lr": 0.1}, Ema={"decay": 0.75, "warmup": True})
    # The window is set by its minimum, then by the rate, and then by its maximum.
    average = {"rate": 0.25, "min_window": 3, "max_window": 8}
    yield case("ModelAverage", DecayedAdagrad={"lr": 0.02}, ModelAverage=average)
    lars = {"lr": 0.5, "momentum": 0.8, "trust": 0.05}
    lookahead = {"alpha": 0.3, "steps": 4}
    yield case("Lookahead's defaults", LarsMomentum=lars, Lookahead={}, Piecewise=STILL_AT_FIRST)
    yield case("Lookahead", LarsMomentum=lars, Lookahead=lookahead, Piecewise=STILL_AT_FIRST)

    yield case(
        "a deep stack",
        policies="stack",
        Adam=ADAM,
        LossScaler=scaler,
        ClipByGlobalNorm={"max_norm": 2.5},
        L2Decay={"weight_decay": 0.2},
        Lookahead=lookahead,
        ModelAverage=average,
        Piecewise=STILL_AT_FIRST,
        bias={"lr_factor": 0.2, "weight_decay": 0.5},
        run=overflowing,
    )


def optimizer_cases() -> Iterator[tuple[str, Lines]]:
    traces = {}
    for each in itertools.chain(plain_rules(), adam_family(), adagrad_family(), transforms(), wrappers()):
        trace = traces[each.name] = each.oracle(next(iter(each.settings)), each.settings)
        lines: Lines = {f"list.{each.policies}": []}
        for policy, values in each.settings.items():
            lines |= {f"{policy}.{key}": value for key, value in values.items()} or {policy: []}
        yield each.name, lines | trace.lines

    # An oracle that ignored a setting would test nothing, so the cases of one rule must differ.
    for (a, first), (b, second) in itertools.combinations(traces.items(), 2):
        if a.split(",")[0] != b.split(",")[0]:
            continue
        shared = first.lines.keys() & second.lines.keys()
        if not max(np.abs(np.subtract(first.lines[key], second.lines[key])).max() for key in shared) > LEAST_DIFFERENCE:
            sys.exit(f"error: the cases '{a}' and '{b}' give the same run")


def text_of(cases: Iterator[tuple[str, Lines]], digits: int) -> str:
    text = ""
    for name, lines in cases:
        text += f"case {name}\n"
        for key, values in lines.items():
            text += " ".join([key, ":", *(f"{value + 0.0:.{digits}g}" for value in np.ravel(values))]) + "\n"
    return text


if __name__ == "__main__":
    (CASES / "optimizers.txt").write_text(text_of(optimizer_cases(), digits=8))
    (CASES / "schedules.txt").write_text(text_of(oracle_schedules.cases(), digits=13))
