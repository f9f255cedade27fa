"""Times MobileNet-SSD in ONNX Runtime, from what `sampan_ssd_bench infer --folder=FOLDER` wrote.

Prints a line of JSON for each thread count. It exits 1 if the scores are not Sampan's.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

TOLERANCE = 1e-4  # of the largest score


def export(folder: Path, model: Path) -> None:
    import torch
    from safetensors.torch import load_file as load_tensors
    from ssd_twin import MobileNetSsd

    twin = MobileNetSsd().eval()
    twin.load_state_dict(load_tensors(folder / "weights.safetensors"))
    torch.onnx.export(twin, torch.zeros(1, 3, 300, 300), model, input_names=["image"], dynamo=False)


def measure(folder: Path, model: Path, threads: int, seconds: float) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    ours = load_file(folder / "image.safetensors")
    feed = {"image": np.ascontiguousarray(ours["image"].transpose(0, 3, 1, 2))}
    difference = np.abs(session.run(None, feed)[1] - ours["scores"]).max() / np.abs(ours["scores"]).max()
    if not difference <= TOLERANCE:
        sys.exit(f"error: ONNX Runtime's scores differ from Sampan's by {difference:.1e}")

    times: list[float] = []
    for limit in (seconds / 4, seconds):
        times = []
        while sum(times) < limit:
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("threads", nargs="+", type=int)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=1.0)
    arguments = parser.parse_args()
    model = arguments.folder / "model.onnx"
    if not model.exists():
        export(arguments.folder, model)
    for threads in arguments.threads:
        ms = measure(arguments.folder, model, threads, arguments.seconds)
        print(json.dumps({"ms_per_step": ms, "version": onnxruntime.__version__}), flush=True)


if __name__ == "__main__":
    main()
