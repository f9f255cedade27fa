"""Runs a case in Paddle's eager mode, through its classes or, where a class was deleted, its raw operator."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import oracle_problem as problem
import paddle
from oracle_problem import Settings, Trace
from paddle import _C_ops
from paddle import _legacy_C_ops as operators
from paddle.incubate.optimizer import LarsMomentumOptimizer, LookAhead, ModelAverage

# Sampan's names of settings, where Paddle's differ.
RENAMED = {
    "Momentum": {"nesterov": "use_nesterov"},
    "Adam": {"lazy": "lazy_mode"},
    "Adagrad": {"initial_accumulator": "initial_accumulator_value"},
    "DecayedAdagrad": {"rho": "decay"},
    "Lamb": {"weight_decay": "lamb_weight_decay"},
    "LarsMomentum": {"trust": "lars_coeff", "weight_decay": "lars_weight_decay"},
    "ModelAverage": {
        "rate": "average_window_rate",
        "min_window": "min_average_window",
        "max_window": "max_average_window",
    },
    "Lookahead": {"steps": "k"},
    "ClipByNorm": {"max_norm": "clip_norm"},
    "ClipByGlobalNorm": {"max_norm": "clip_norm"},
}
# These run in float, since a kernel or a cast of theirs has no form for double.
FLOAT_ONLY = {"Ftrl", "DecayedAdagrad", "ModelAverage", "ClipByNorm"}


def arguments(settings: Settings, policy: str) -> dict[str, Any]:
    """The policy's settings but for its rate. Those that the case leaves out keep Paddle's defaults."""
    return {RENAMED.get(policy, {}).get(key, key): value for key, value in settings[policy].items() if key != "lr"}


class RawOptimizer(paddle.optimizer.Optimizer):
    """Gives an operator what its deleted class gave it: state that starts at zero, and the rate."""

    def __init__(self, rule: str, attributes: Settings, **common: Any) -> None:
        super().__init__(**common)
        self.operator = operators.ftrl if rule == "Ftrl" else operators.decayed_adagrad
        self.slots = ["squared", "linear"] if rule == "Ftrl" else ["moment"]
        self.attributes = [word for pair in attributes.items() for word in pair]

    def _create_accumulators(self, _block: Any, parameters: list[Any]) -> None:
        for parameter in parameters:
            for slot in self.slots:
                if parameter.name not in self._accumulators[slot]:
                    self._add_accumulator(slot, parameter)

    def _append_optimize_op(self, _block: Any, pair: tuple[Any, Any]) -> None:
        parameter, gradient = pair
        state = [self._get_accumulator(slot, parameter) for slot in self.slots]
        inputs = [*state, gradient] if self.operator is operators.ftrl else [gradient, *state]
        self.operator(parameter, *inputs, self._create_param_lr(pair), parameter, *state, *self.attributes)


class RawScaler:
    """The two operators behind GradScaler, which turns itself off on a CPU. The defaults are that class's."""

    def __init__(self, settings: Settings, dtype: str) -> None:
        defaults = inspect.signature(paddle.amp.GradScaler).parameters
        names = {
            "initial_scale": "init_loss_scaling",
            "growth_interval": "incr_every_n_steps",
            "backoff_interval": "decr_every_n_nan_or_inf",
            "growth": "incr_ratio",
            "backoff": "decr_ratio",
        }
        initial, *self.attributes = (settings.get(ours, defaults[theirs].default) for ours, theirs in names.items())
        self.scale = paddle.full([1], initial, dtype)
        self.counts = [paddle.zeros([1], "int32"), paddle.zeros([1], "int32")]

    def unscale(self, gradients: list[Any]) -> bool:
        """Also updates the scale. True if every gradient is finite."""
        _, overflow = _C_ops.check_finite_and_unscale_(gradients, self.scale)
        _C_ops.update_loss_scaling_(gradients, overflow, self.scale, *self.counts, *self.attributes, False)
        return not overflow.item()


def make_clip(settings: Settings) -> Any:
    for policy in ("ClipByValue", "ClipByNorm", "ClipByGlobalNorm"):
        if policy in settings:
            return getattr(paddle.nn, policy.replace("Clip", "ClipGrad"))(**arguments(settings, policy))
    return None


def make_rate(rule: str, settings: Settings) -> Any:
    lr = settings[rule].get("lr", 0.001)
    if "Piecewise" not in settings:
        return lr
    schedule = settings["Piecewise"]
    return paddle.optimizer.lr.PiecewiseDecay(schedule["boundaries"], [lr * factor for factor in schedule["factors"]])


def make_optimizer(rule: str, settings: Settings, rate: Any, parameters: list[Any] | None) -> Any:
    own, group = arguments(settings, rule), settings.get("bias", {})
    common = {"learning_rate": rate, "parameters": parameters, "grad_clip": make_clip(settings)}
    for policy in ("L1Decay", "L2Decay"):
        if policy in settings:
            common["weight_decay"] = getattr(paddle.regularizer, policy)(settings[policy]["weight_decay"])

    def spared(name: str) -> bool:
        return group.get("weight_decay") == 0 and name.startswith("bias")

    if rule in ("Ftrl", "DecayedAdagrad"):
        return RawOptimizer(rule, own, **common)
    if rule == "LarsMomentum":
        own["exclude_from_weight_decay"] = ["bias"] if spared("bias") else []
        return LarsMomentumOptimizer(parameter_list=common.pop("parameters"), **common, **own)
    if rule == "AdamW":
        own["apply_decay_param_fun"] = lambda name: not spared(name)
    if rule == "Lamb":
        own["exclude_from_weight_decay_fn"] = lambda parameter: spared(parameter.name)
    return getattr(paddle.optimizer, {"Sgd": "SGD", "RmsProp": "RMSProp"}.get(rule, rule))(**common, **own)


def make_parameter(name: str, settings: Settings, dtype: str) -> Any:
    group = settings.get(name, {})
    own_decay = 0.0 if group.get("undecayed") else group.get("weight_decay")
    attributes = paddle.ParamAttr(
        name=paddle.utils.unique_name.generate(name),
        initializer=paddle.nn.initializer.Assign(problem.initial(name).astype(dtype)),
        learning_rate=group.get("lr_factor", 1.0),
        regularizer=paddle.regularizer.L2Decay(own_decay) if own_decay is not None and "L2Decay" in settings else None,
        need_clip=not group.get("unclipped"),
    )
    return paddle.create_parameter(problem.SHAPES[name], dtype, attr=attributes)


def make_loss(settings: Settings, parameters: list[Any], sparse: bool) -> Callable[[int], Any]:
    """The loss of an update. The micro-batches that Sampan merges are one batch here."""
    table, *others = parameters
    run = settings.get("run", {})
    merged = settings.get("GradientMerge", {}).get("steps", 1)

    def of_call(call: int) -> Any:
        looked_up = table
        if run.get("rows"):
            # Paddle's sparse Momentum and RMSProp lose rows that come out of order, so it gets them sorted.
            rows = problem.rows(call)
            in_order = paddle.nn.functional.embedding(paddle.to_tensor(rows[rows.argsort()]), table, sparse=sparse)
            looked_up = paddle.index_select(in_order, paddle.to_tensor(rows.argsort().argsort()))
        value = problem.loss([looked_up, *others], call, lambda array: paddle.to_tensor(array, table.dtype))
        return value * math.inf if call in run.get("overflows", []) else value

    def of_update(step: int) -> Any:
        calls = range(step * merged, min((step + 1) * merged, run.get("calls", math.inf)))
        weights = [problem.samples(call) if run.get("weighted") else 1 for call in calls]
        return sum(of_call(call) * (weight / sum(weights)) for call, weight in zip(calls, weights, strict=True))

    return of_update


def rewind_powers(adam: Any, table: Any) -> None:
    """Paddle 3.3's sparse Adam corrects step t with beta^(t+1), unlike its dense one. So its powers start earlier."""
    adam._create_accumulators(paddle.static.default_main_program().global_block(), [table])
    for name in ("beta1_pow_acc", "beta2_pow_acc"):
        adam._get_accumulator(name, table).fill_(1)


def run(rule: str, settings: Settings, sparse: bool = True) -> Trace:
    """Unless `sparse`, the gradient of looked-up rows is a dense table."""
    dtype = "float32" if FLOAT_ONLY & settings.keys() else "float64"
    parameters = [make_parameter(name, settings, dtype) for name in problem.SHAPES]
    loss = make_loss(settings, parameters, sparse)
    rate = make_rate(rule, settings)
    optimizer = make_optimizer(rule, settings, rate, parameters)
    if rule == "Adam" and sparse and settings.get("run", {}).get("rows"):
        rewind_powers(optimizer, parameters[0])
    if "Lookahead" in settings:
        optimizer = LookAhead(optimizer, **arguments(settings, "Lookahead"))
    scaler = average = None
    if "LossScaler" in settings:
        scaler = RawScaler(settings["LossScaler"], dtype)
    elif "SkipNonFinite" in settings:
        scaler = RawScaler({"initial_scale": 1.0, "growth": 1.0, "backoff": 1.0}, dtype)
    if "ModelAverage" in settings:
        average = ModelAverage(parameters=parameters, **arguments(settings, "ModelAverage"))

    trace = Trace()
    for step in range(problem.STEPS):
        (loss(step) * scaler.scale[0] if scaler else loss(step)).backward()
        # The skip is made here, since Paddle's own would still count the step in LookAhead.
        if not scaler or scaler.unscale([parameter.grad for parameter in parameters]):
            optimizer.step()
            if average:
                average.step()
            if "Piecewise" in settings:
                rate.step()
        if scaler and "LossScaler" in settings:
            trace.note("scales", scaler.scale.item())
        optimizer.clear_grad(set_to_zero=False)
        trace.record("live", problem.flat([parameter.numpy() for parameter in parameters]))
        if average:
            with average.apply():
                trace.record("averaged", problem.flat([parameter.numpy() for parameter in parameters]))
    return trace
