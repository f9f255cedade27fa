"""Runs a case in Paddle's static mode, the only one that has ExponentialMovingAverage and GradientMerge."""

from collections.abc import Callable
from unittest import mock

import numpy as np
import oracle_problem as problem
import paddle
from oracle_eager import make_optimizer, make_parameter, make_rate
from oracle_problem import Array, Settings, Trace
from paddle import static
from paddle.incubate.optimizer import GradientMergeOptimizer

DTYPE = "float32"  # that of the average's decay


def select(condition: Array, if_true: Callable[[], Array], if_false: Callable[[], Array]) -> Array:
    """Stands in for static.nn.cond, which in Paddle 3.3 refuses the average's branches. Both are finite."""
    chosen = paddle.cast(condition, DTYPE)
    return chosen * if_true() + (1 - chosen) * paddle.assign(if_false())


def run_programs(rule: str, settings: Settings) -> Trace:
    parameters = [make_parameter(name, settings, DTYPE) for name in problem.SHAPES]
    loss = 0
    for (name, shape), x in zip(problem.SHAPES.items(), parameters, strict=True):
        error = x - static.data(f"{name}_target", shape, DTYPE)
        weights = problem.curvature(shape) / 2
        # paddle.sum refuses a program of the older kind.
        loss += paddle.mean(paddle.assign((weights * weights.size).astype(DTYPE)) * error * error)
    optimizer = make_optimizer(rule, settings, make_rate(rule, settings), None)
    merged = settings.get("GradientMerge", {}).get("steps", 1)
    if "GradientMerge" in settings:
        optimizer = GradientMergeOptimizer(optimizer, k_steps=merged)
    optimizer.minimize(loss)

    ema = None
    if "Ema" in settings:
        # With a warm-up, Paddle divides by 1 - d^t for the latest d, and Sampan by 1 - the product of every d. The
        # average of a constant 1 is the quotient of the two, so Paddle itself gives what takes its divisor back out.
        one = paddle.create_parameter([1], DTYPE, default_initializer=paddle.nn.initializer.Constant(1))
        count = static.data("count", [1], DTYPE) if settings["Ema"].get("warmup") else None
        decay = {key: value for key, value in settings["Ema"].items() if key == "decay"}
        with mock.patch.object(static.nn, "cond", select):
            ema = static.ExponentialMovingAverage(thres_steps=count, **decay)
        ema.update()

    def values(variables: list[Array]) -> Array:
        return problem.flat([static.global_scope().find_var(each.name).get_tensor() for each in variables])

    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    trace = Trace()
    for step in range(problem.STEPS):
        for call in range(step * merged, (step + 1) * merged):
            feed = {f"{name}_target": problem.target(dims, call).astype(DTYPE) for name, dims in problem.SHAPES.items()}
            executor.run(feed=feed | ({"count": np.array([step], DTYPE)} if ema and count is not None else {}))
        trace.record("live", values(parameters))
        if ema:
            with ema.apply(executor):
                trace.record("averaged", values(parameters) / (1 if count is None else values([one])))
    return trace


def run(rule: str, settings: Settings) -> Trace:
    # Both classes build programs of the older kind.
    with paddle.pir_utils.OldIrGuard():
        paddle.enable_static()
        try:
            with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
                return run_programs(rule, settings)
        finally:
            paddle.disable_static()
