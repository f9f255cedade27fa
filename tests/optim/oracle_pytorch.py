"""Runs RMSProp and Adamax in PyTorch, whose forms Paddle does not have."""

import oracle_problem as problem
import torch
from oracle_problem import Settings, Trace


def make_optimizer(rule: str, settings: Settings, parameters: list[torch.Tensor]) -> torch.optim.Optimizer:
    own = settings[rule]
    if rule == "Adamax":
        return torch.optim.Adamax(parameters, lr=own["lr"], betas=(own["beta1"], own["beta2"]), eps=own["epsilon"])
    return torch.optim.RMSprop(
        parameters,
        lr=own["lr"],
        alpha=own["rho"],
        eps=own["epsilon"],
        momentum=own.get("momentum", 0),
        centered=own.get("centered", False),
        weight_decay=settings.get("L2Decay", {}).get("weight_decay", 0),
    )


def run(rule: str, settings: Settings) -> Trace:
    parameters = [torch.tensor(problem.initial(name), requires_grad=True) for name in problem.SHAPES]
    optimizer = make_optimizer(rule, settings, parameters)
    schedule = settings.get("Piecewise", {"boundaries": [], "factors": [1]})
    trace = Trace()
    for step in range(problem.STEPS):
        passed = sum(step >= boundary for boundary in schedule["boundaries"])
        optimizer.param_groups[0]["lr"] = settings[rule]["lr"] * schedule["factors"][passed]
        optimizer.zero_grad()
        problem.loss(parameters, step, torch.tensor).backward()
        optimizer.step()
        trace.record("live", problem.flat([parameter.detach().numpy() for parameter in parameters]))
    return trace
