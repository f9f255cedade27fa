"""Times a workload in JAX, from the weights and inputs that `sampan_bench --save=FOLDER` wrote.

The whole step is under `jit`, its buffers are donated, and asynchronous dispatch is off. It prints a line of JSON.
"""

import argparse
import json
import os
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array, nn
from safetensors.numpy import load_file

Weights = dict[str, Array]
Loss = Callable[[Weights, Array, Array], Array]
State = tuple[Weights, Weights, Weights, Array]  # the weights, Adam's two moments, and its count


def linear(w: Weights, name: str, x: Array) -> Array:
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def norm(w: Weights, name: str, x: Array, axes: tuple[int, ...] = (-1,)) -> Array:
    centred = x - x.mean(axes, keepdims=True)
    scale = jax.lax.rsqrt(jnp.square(centred).mean(axes, keepdims=True) + 1e-5)
    return centred * scale * w[f"{name}.weight"] + w[f"{name}.bias"]


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -jnp.take_along_axis(nn.log_softmax(logits), labels[..., None], -1).mean()


def tiny(w: Weights, x: Array, y: Array) -> Array:
    return jnp.square(linear(w, "4", jnp.tanh(linear(w, "2", jnp.tanh(linear(w, "0", x))))) - y).mean()


def mlp(w: Weights, x: Array, y: Array) -> Array:
    return cross_entropy(linear(w, "4", nn.relu(linear(w, "2", nn.relu(linear(w, "0", x))))), y)


def cnn(w: Weights, x: Array, y: Array) -> Array:
    """It keeps no running statistics, and so does a little less."""
    for layer in (0, 4):
        x = jax.lax.conv_general_dilated(x, w[f"{layer}.weight"], (1, 1), "SAME", None, None, ("NHWC", "OIHW", "NHWC"))
        x = nn.relu(norm(w, str(layer + 1), x, (0, 1, 2)))
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    flat = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    return cross_entropy(linear(w, "11", nn.relu(linear(w, "9", flat))), y)


def simnet(w: Weights, ids: Array, _lengths: Array) -> Array:
    vectors = nn.relu(linear(w, "head", nn.soft_sign(w["embedding.weight"][ids].sum(1))))
    units = vectors * jax.lax.rsqrt(jnp.maximum(jnp.square(vectors).sum(1, keepdims=True), 1e-8))
    query, positive, negative = units.reshape(3, -1, units.shape[1])
    return nn.relu((query * negative).sum(1) - (query * positive).sum(1) + 0.1).mean()


def gpt(w: Weights, ids: Array, y: Array) -> Array:
    x = w["tokens.weight"][ids] + w["positions.weight"]
    for block in (f"blocks.{number}" for number in range(4)):
        attention = f"{block}.self_attn"
        projected = norm(w, f"{block}.norm1", x) @ w[f"{attention}.in_proj_weight"].T + w[f"{attention}.in_proj_bias"]
        query, key, value = (part.reshape(*ids.shape, 4, -1) for part in jnp.split(projected, 3, -1))
        heads = nn.dot_product_attention(query, key, value, is_causal=True)
        x += linear(w, f"{attention}.out_proj", heads.reshape(x.shape))
        x += linear(w, f"{block}.linear2", nn.gelu(linear(w, f"{block}.linear1", norm(w, f"{block}.norm2", x))))
    return cross_entropy(norm(w, "norm", x) @ w["tokens.weight"].T, y)


LOSSES: dict[str, Loss] = {"tiny": tiny, "mlp": mlp, "cnn": cnn, "simnet": simnet, "gpt": gpt}


def adam_step(loss_of: Loss, decay: float, state: State, x: Array, y: Array) -> tuple[State, Array]:
    weights, means, squares, count = state
    loss, gradients = jax.value_and_grad(loss_of)(weights, x, y)
    count += 1
    means = jax.tree.map(lambda mean, gradient: 0.9 * mean + 0.1 * gradient, means, gradients)
    squares = jax.tree.map(lambda square, gradient: 0.999 * square + 0.001 * gradient**2, squares, gradients)

    def moved(weight: Array, mean: Array, square: Array) -> Array:
        direction = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
        return weight - 1e-3 * (direction + decay * weight)

    return (jax.tree.map(moved, weights, means, squares), means, squares, count), loss


class Trainer:
    def __init__(self, name: str, folder: Path) -> None:
        inputs = {key: jnp.asarray(value) for key, value in load_file(folder / "inputs.safetensors").items()}
        self.batches = [(inputs[f"x.{i}"], inputs[f"y.{i}"]) for i in range(len(inputs) // 2)]
        saved = load_file(folder / "weights.safetensors")
        weights = {key: jnp.array(value) for key, value in saved.items() if key.endswith(("weight", "bias"))}
        means, squares = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
        self.state = (weights, means, squares, jnp.zeros(()))
        self.train = jax.jit(partial(adam_step, LOSSES[name], 0.01 if name == "gpt" else 0), donate_argnums=0)
        self.count = 0

    def step(self) -> Array:
        self.state, loss = self.train(self.state, *self.batches[self.count % len(self.batches)])
        self.count += 1
        return loss.block_until_ready()

    def time_for(self, seconds: float) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or len(times) < 3:
            self.step()
            times.append(time.perf_counter() - start)
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=LOSSES)
    parser.add_argument("--load", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()
    # XLA starts a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    trainer = Trainer(arguments.workload, arguments.load)
    losses = [trainer.step().item() for _ in range(len(trainer.batches) + 2)]
    trainer.time_for(arguments.seconds / 4)
    ms = statistics.median(trainer.time_for(arguments.seconds)) * 1e3
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    print(json.dumps({"ms_per_step": ms, "peak_mib": peak, "losses": losses}))


if __name__ == "__main__":
    main()
