"""Writes cases/detection.txt from Paddle's operators, and the loss from bench/peers/ssd_loss_twin.py.

Needs paddlepaddle and torch. After `case NAME`, each line is `KEY EXTENTS : VALUES`.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import torch

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[1] / "bench"))
twin = importlib.import_module("peers.ssd_loss_twin")

Case = dict[str, Any]
RANDOM = np.random.default_rng(0)


def paddle_priors(grid: tuple[int, int], least: float, most: float | None, ratios: list[float], **flags: bool) -> Any:
    """For a 300x300 input."""
    boxes, _ = paddle.vision.ops.prior_box(
        paddle.zeros([1, 1, *grid]), paddle.zeros([1, 3, 300, 300]), [least], [most] if most else None, ratios, **flags
    )
    return boxes.numpy().reshape(-1, 4)


def default_priors() -> Any:
    levels = [paddle_priors((19, 19), 60.0, None, [2.0], flip=True)]
    for grid, least, most in ((10, 105, 150), (5, 150, 195), (3, 195, 240), (2, 240, 285), (1, 285, 300)):
        levels.append(paddle_priors((grid, grid), float(least), float(most), [2.0, 3.0], flip=True))
    return np.concatenate(levels)


def random_boxes(*count: int, least: float = 0.05, most: float = 0.6) -> Any:
    size = RANDOM.uniform(least, most, (*count, 2))
    low = RANDOM.uniform(0, 1 - size)
    return np.concatenate([low, low + size], -1).round(3).astype(np.float32)


def normal(*shape: int) -> Any:
    return (1.5 * RANDOM.standard_normal(shape)).round(2).astype(np.float32)


def prior_cases() -> dict[str, Case]:
    default = default_priors()
    np.testing.assert_allclose(twin.prior_boxes().numpy(), default, atol=2e-7)
    caffe = paddle_priors((2, 3), 60.0, 111.0, [2.0, 1.0, 0.5, 3.0], flip=True, min_max_aspect_ratios_order=True)
    return {
        "default priors": {"every_13th": default[::13]},
        "caffe's order": {"priors": caffe},
        "no flip": {"priors": paddle_priors((3, 1), 90.0, 120.0, [0.5, 2.0, 3.0], flip=False)},
    }


def box_coder(priors: Any, values: Any, kind: str, variances: list[float]) -> Any:
    return paddle.vision.ops.box_coder(paddle.to_tensor(priors), variances, paddle.to_tensor(values), kind).numpy()


def coding_case() -> Case:
    priors, boxes, codes, variances = random_boxes(5), random_boxes(3), normal(2, 5, 4), [0.1, 0.15, 0.2, 0.3]
    return {
        "priors": priors,
        "boxes": boxes,
        "encoded": box_coder(priors, boxes, "encode_center_size", variances),
        "codes": codes,
        "decoded": box_coder(priors, codes, "decode_center_size", variances),
    }


def matching_case(priors: Any, boxes: Any) -> Case:
    """Paddle no longer has iou_similarity, so the overlaps are the twin's."""
    overlaps = paddle.to_tensor(twin.overlaps(torch.tensor(priors), torch.tensor(boxes)).T.contiguous().numpy())
    case = {"priors": priors, "boxes": boxes}
    for kind in ("bipartite", "per_prediction"):
        case[kind] = paddle._C_ops.bipartite_match(overlaps, kind, 0.5)[0].numpy()
    np.testing.assert_array_equal(twin.match(torch.tensor(priors), torch.tensor(boxes)), case["per_prediction"][0])
    return case


def lattice_boxes(count: int) -> Any:
    """Corners in quarters, for many exact ties."""
    low = RANDOM.integers(0, 3, (count, 2))
    return np.concatenate([low, low + RANDOM.integers(1, 3, (count, 2))], -1).astype(np.float32) / 4


def paddle_nms(boxes: Any, scores: Any, options: tuple[float, float, int, int]) -> Case:
    score_threshold, nms_threshold, nms_top_k, keep_top_k = options
    given = paddle.to_tensor(boxes), paddle.to_tensor(scores.transpose(0, 2, 1).copy())
    rows, _, counts = paddle._C_ops.multiclass_nms3(
        *given, None, score_threshold, nms_top_k, keep_top_k, nms_threshold, True, 1.0, 0
    )
    return {"options": options, "rows": rows.numpy(), "counts": counts.numpy()}


def nms_case(options: tuple[float, float, int, int]) -> Case:
    """Scores in tenths, so that they tie with each other and with the threshold."""
    boxes, scores = random_boxes(2, 24, least=0.3), (RANDOM.integers(0, 11, (2, 24, 4)) / 10).astype(np.float32)
    return {"boxes": boxes, "scores": scores, **paddle_nms(boxes, scores, options)}


def output_case() -> Case:
    priors, locations, scores = random_boxes(20, least=0.3), normal(2, 20, 4), normal(2, 20, 3) * 2
    boxes = box_coder(priors, locations, "decode_center_size", [0.1, 0.1, 0.2, 0.2])
    probabilities = paddle.nn.functional.softmax(paddle.to_tensor(scores)).numpy()
    found = paddle_nms(boxes, probabilities, (0.01, 0.45, 400, 200))
    return {"priors": priors, "locations": locations, "scores": scores, **found}


def loss_case(lengths: list[int], prior_count: int, classes: int) -> Case:
    priors, boxes = random_boxes(prior_count, least=0.3), random_boxes(sum(lengths), least=0.2)
    labels = RANDOM.integers(1, classes, sum(lengths))
    codes, logits = normal(len(lengths), prior_count, 4), normal(len(lengths), prior_count, classes)
    locations, scores = (torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in (codes, logits))
    truths = torch.tensor(boxes).split(lengths)
    loss = twin.ssd_loss(locations, scores, torch.tensor(priors), truths, torch.tensor(labels).split(lengths))
    loss.backward()
    return {
        "priors": priors,
        "lengths": lengths,
        "boxes": boxes,
        "labels": labels,
        "locations": codes,
        "scores": logits,
        "loss": loss.item(),
        "positives": sum(int((twin.match(torch.tensor(priors), own) >= 0).sum()) for own in truths),
        "dlocations": locations.grad.numpy(),
        "dscores": scores.grad.numpy(),
    }


def line(key: str, values: Any) -> str:
    array = np.asarray(values)
    digits = (np.format_float_positional(value, trim="-") for value in array.astype(np.float32).flat)
    return " ".join([key, *map(str, array.shape), ":", *digits])


def main() -> None:
    cases = {
        **prior_cases(),
        "coding": coding_case(),
        "matching": matching_case(random_boxes(50, least=0.2), random_boxes(9)),
        "matching with ties": matching_case(lattice_boxes(40), lattice_boxes(14)),
        "matching more boxes than priors": matching_case(lattice_boxes(6), lattice_boxes(12)),
        "nms": nms_case((0.3, 0.45, -1, -1)),
        "nms with limits": nms_case((0.1, 0.3, 7, 9)),
        "detection output": output_case(),
        "loss": loss_case([3, 0, 1], 30, 4),
        "loss with few negatives": loss_case([4], 8, 2),
    }
    lines = [text for name, case in cases.items() for text in (f"case {name}", *map(line, case, case.values()))]
    (HERE / "cases" / "detection.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
