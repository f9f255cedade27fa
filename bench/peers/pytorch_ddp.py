"""The twin of bench/mpi.cpp: DistributedDataParallel on Gloo, for processes that mpirun has started.

Rank 0 prints a line of JSON for each setting.
"""

import argparse
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_workloads import WORKLOADS
from safetensors.torch import load_file
from torch import distributed, nn


def measure(folder: Path, setting: dict[str, Any], steps: int) -> dict[str, object]:
    rank, size = distributed.get_rank(), distributed.get_world_size()
    memory_format = torch.channels_last if setting["channels_last"] else torch.contiguous_format
    inputs = load_file(folder / "inputs.safetensors")
    batches = []
    for i in range(len(inputs) // 2):
        image = inputs[f"x.{i}"].permute(0, 3, 1, 2)
        batches.append((torch.empty(image.shape, memory_format=memory_format).copy_(image), inputs[f"y.{i}"].clone()))

    model = WORKLOADS["cnn"]().model
    model.load_state_dict(load_file(folder / "weights.safetensors"))
    model = model.to(memory_format=memory_format)
    optimizer = torch.optim.Adam(model.parameters(), **{setting["optimizer"]: True})
    if size > 1:
        # It is spared the batch-norm statistics, which Sampan averages at every step.
        model = nn.parallel.DistributedDataParallel(
            model, broadcast_buffers=False, gradient_as_bucket_view=True, bucket_cap_mb=setting["bucket_mib"]
        )
    torch.compiler.reset()
    forward = torch.compile(model, dynamic=False) if setting["compiled"] else model

    losses, times = [], []
    for step in range(len(batches) + 2 + steps // 4 + steps):
        x, y = batches[(step * size + rank) % len(batches)]
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(forward(x), y)
        loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
        losses.append(loss.item())
    return {"ms_per_step": statistics.median(times[-steps:]) * 1e3, "losses": losses[: len(batches) + 2]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="+", metavar="SETTING", help="JSON, of compare_mpi.py's Setting")
    parser.add_argument("--load", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--store", type=Path, required=True, metavar="FILE", help="a new one, where the ranks meet")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()

    torch.set_flush_denormal(True)  # see pytorch.py
    torch.set_num_threads(1)
    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", init_method=arguments.store.as_uri(), rank=rank, world_size=size)
    for text in arguments.settings:
        report = measure(arguments.load, json.loads(text), arguments.steps)
        if rank == 0:
            print(json.dumps(report), flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
