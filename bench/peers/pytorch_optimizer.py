"""The twin of bench/optimizer.cpp: fused Adam with L2 decay, then the two averages by foreach operations.

Prints a line of JSON for each setting.
"""

import argparse
import json
import statistics
import time

import torch

TENSORS = 10
TENSOR_SIZE = 1_000_000
LOOKAHEAD_STEPS = 5
CHECKED_STEPS = 12
DECAY = 0.9


def pattern(tensor: int, stride: int) -> torch.Tensor:
    return ((torch.arange(TENSOR_SIZE) + tensor) * stride % 1024 * 2 - 1023) / 1024


def distance(tensors: list[torch.Tensor]) -> float:
    return statistics.mean((x - pattern(i, 7)).double().square().mean().item() for i, x in enumerate(tensors))


class Stack:
    def __init__(self, by_tensor: bool) -> None:
        """`by_tensor` finishes each tensor before the next, while it is still in the cache."""
        self.weights = [pattern(tensor, 7) for tensor in range(TENSORS)]
        self.gradients = [pattern(tensor, 13) for tensor in range(TENSORS)]
        self.averages = [torch.zeros_like(weight) for weight in self.weights]
        self.slow = [weight.clone() for weight in self.weights]
        for weight in self.weights:
            weight.grad = torch.empty_like(weight)
        self.parts = [slice(tensor, tensor + 1) for tensor in range(TENSORS)] if by_tensor else [slice(None)]
        self.adams = [
            torch.optim.Adam(self.weights[part], lr=0.01, weight_decay=0.1, fused=True) for part in self.parts
        ]
        self.steps = 0

    def step(self) -> float:
        """Gives the seconds that it took, less those for writing the gradients."""
        for tensor, weight in enumerate(self.weights):
            weight.grad.copy_(self.gradients[(tensor + self.steps) % TENSORS])
        self.steps += 1
        start = time.perf_counter()
        for part, adam in zip(self.parts, self.adams, strict=True):
            adam.step()
            if self.steps % LOOKAHEAD_STEPS == 0:
                torch._foreach_lerp_(self.slow[part], self.weights[part], 0.5)
                torch._foreach_copy_(self.weights[part], self.slow[part])
            torch._foreach_lerp_(self.averages[part], self.weights[part], 1 - DECAY)
        return time.perf_counter() - start


def measure(stack: Stack, seconds: float) -> dict[str, float]:
    for _ in range(CHECKED_STEPS):
        stack.step()
    report = {
        "live_distance": distance(stack.weights),
        "averaged_distance": distance([average / (1 - DECAY**CHECKED_STEPS) for average in stack.averages]),
    }
    periods: list[float] = []
    while sum(periods) < seconds or len(periods) < 3:
        periods.append(sum(stack.step() for _ in range(LOOKAHEAD_STEPS)))
    return report | {"ms_per_step": statistics.median(periods) * 1e3 / LOOKAHEAD_STEPS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="+", metavar="SETTING", help='JSON, as in {"threads": 2, "by_tensor": true}')
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()

    # Before any thread starts, so that all inherit it.
    torch.set_flush_denormal(True)
    for setting in map(json.loads, arguments.settings):
        torch.set_num_threads(setting["threads"])
        print(json.dumps(measure(Stack(setting["by_tensor"]), arguments.seconds)), flush=True)


if __name__ == "__main__":
    main()
