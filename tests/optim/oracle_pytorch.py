"""Runs RMSProp in PyTorch, whose form Paddle does not have."""

import oracle_problem as problem
import torch
from oracle_problem import Settings, Trace


def run(rule: str, settings: Settings) -> Trace:
    own = settings[rule]
    parameters = [torch.tensor(problem.initial(name), requires_grad=True) for name in problem.SHAPES]
    optimizer = torch.optim.RMSprop(
        parameters,
        lr=own["lr"],
        alpha=own["rho"],
        eps=own["epsilon"],
        momentum=own.get("momentum", 0),
        centered=own.get("centered", False),
        weight_decay=settings.get("L2Decay", {}).get("weight_decay", 0),
    )
    schedule = settings.get("Piecewise", {"boundaries": [], "factors": [1]})
    trace = Trace()
    for step in range(problem.STEPS):
        passed = sum(step >= boundary for boundary in schedule["boundaries"])
        optimizer.param_groups[0]["lr"] = own["lr"] * schedule["factors"][passed]
        optimizer.zero_grad()
        problem.loss(parameters, step, torch.tensor).backward()
        optimizer.step()
        trace.record("live", problem.flat([parameter.detach().numpy() for parameter in parameters]))
    return trace
