"""Writes what Opacus computes for DP-SGD without noise, and for the privacy of some runs.

Run it in an environment made from requirements/oracles.txt. After `case NAME`, each line is `KEY : VALUES`.

    clipping      ids, labels, initial      the data, and all the parameters in a row
                  batch.N, after.N          the samples of step N, and the parameters after it
    epsilon N     rates, noises, steps      the phases of a run
                  deltas, epsilons          what it has spent
"""

import random
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import opacus
import torch
from opacus.accountants import RDPAccountant
from opacus.optimizers import DPOptimizer

CASES = Path(__file__).resolve().parent / "cases"
SAMPLES, BATCH_SIZE, STEPS = 12, 3, 50
MAX_NORM, LR = 0.9, 0.3
ORDERS = [*range(2, 64), *range(64, 1025, 32)]

Lines = dict[str, Sequence[float]]


def flat_parameters(model: torch.nn.Module) -> list[float]:
    return torch.nn.utils.parameters_to_vector(model.parameters()).tolist()


def clipping() -> Lines:
    draws = random.Random(1)
    model = torch.nn.Sequential(
        torch.nn.Embedding(5, 2), torch.nn.Flatten(), torch.nn.Linear(4, 3), torch.nn.Tanh(), torch.nn.Linear(3, 2)
    ).double()
    initial = [draws.randint(-16, 16) / 16 for _ in flat_parameters(model)]
    torch.nn.utils.vector_to_parameters(torch.tensor(initial, dtype=torch.float64), model.parameters())
    ids = torch.tensor([[draws.randrange(5), draws.randrange(5)] for _ in range(SAMPLES)])
    labels = torch.tensor([draws.randrange(2) for _ in range(SAMPLES)])
    lines: Lines = {"max_norm": [MAX_NORM], "lr": [LR], "batch_size": [BATCH_SIZE], "initial": initial}
    lines |= {"ids": ids.flatten().tolist(), "labels": labels.tolist()}

    private = opacus.GradSampleModule(model)
    sgd = torch.optim.SGD(private.parameters(), lr=LR)
    optimizer = DPOptimizer(sgd, noise_multiplier=0, max_grad_norm=MAX_NORM, expected_batch_size=BATCH_SIZE)
    norms: list[float] = []
    for step in range(STEPS):
        batch = [sample for sample in range(SAMPLES) if draws.random() < BATCH_SIZE / SAMPLES]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(private(ids[batch]), labels[batch]).backward()
        norms += torch.cat([each.flatten(1) for each in optimizer.grad_samples], dim=1).norm(dim=1).tolist()
        optimizer.step()
        lines |= {f"batch.{step}": batch, f"after.{step}": flat_parameters(model)}

    clipped = sum(norm > MAX_NORM for norm in norms) / len(norms)
    if not (0.2 < clipped < 0.8 and [] in lines.values() and (ids[:, 0] == ids[:, 1]).any()):
        sys.exit("error: the run needs examples on both sides of the bound, an empty batch and a row used twice")
    return lines


def epsilons() -> Iterator[Lines]:
    runs = [
        [(256 / 60000, 1.1, 14063)],
        [(0.01, 4.0, 10000)],
        [(0.01, 0.5, 1000)],
        [(1.0, 2.0, 10)],
        [(0.5, 0.8, 1)],
        [(1e-5, 1.0, 1000000)],
        [(0.001, 20.0, 100)],
        [(0.02, 1.0, 300), (0.04, 1.5, 200), (0.02, 1.0, 50)],
    ]
    deltas = [1e-3, 1e-5, 1e-9]
    for phases in runs:
        accountant = RDPAccountant()
        rates, noises, steps = zip(*phases, strict=True)
        accountant.history = list(zip(noises, rates, steps, strict=True))
        spent = [accountant.get_epsilon(delta, alphas=ORDERS) for delta in deltas]
        yield {"rates": rates, "noises": noises, "steps": steps, "deltas": deltas, "epsilons": spent}


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # Opacus's advice on orders and hooks
    cases = {"clipping": clipping()} | {f"epsilon {number}": lines for number, lines in enumerate(epsilons())}
    with (CASES / "privacy.txt").open("w") as file:
        for name, lines in cases.items():
            print("case", name, file=file)
            for key, values in lines.items():
                print(key, ":", *(f"{value:.12g}" for value in values), file=file)
