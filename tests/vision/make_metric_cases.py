"""Writes cases/detection_metrics.txt: generated scenes, with pycocotools' figures and exact average precisions.

Needs pycocotools. Each line is a keyword and numbers:

    case CLASSES
    image
    object LABEL XMIN YMIN XMAX YMAX DIFFICULT CROWD AREA
    detection LABEL XMIN YMIN XMAX YMAX SCORE
    coco, coco_classes                 the twelve figures; AP for each label from 1. -1 stands for none
    ap VERSION DIFFICULT VALUES        AP for each label from 1; VERSION is the place in ApVersion
"""

import contextlib
import io
import random
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

Box = tuple[int, int, int, int]


@dataclass
class Truth:
    label: int
    box: Box
    difficult: bool
    crowd: bool
    area: int


@dataclass
class Scene:
    truths: list[Truth] = field(default_factory=list)
    found: list[tuple[int, Box, float]] = field(default_factory=list)


def make_scene(rng: random.Random, labels: int, sides: list[int], clutter: int) -> Scene:
    """Boxes on a grid and scores in coarse steps, so that overlaps, areas and scores tie and meet their limits."""

    def any_box() -> Box:
        x, y = 4 * rng.randrange(8), 4 * rng.randrange(8)
        return x, y, x + rng.choice(sides), y + rng.choice(sides)

    scene = Scene()
    for _ in range(rng.randrange(9)):
        x0, y0, x1, y1 = box = any_box()
        area = (x1 - x0) * (y1 - y0) // rng.choice([1, 1, 2])
        label = rng.randint(1, labels)
        scene.truths.append(Truth(label, box, rng.random() < 0.15, rng.random() < 0.15, area))
        for _ in range(rng.randrange(4)):
            right = x0 + (x1 - x0) * rng.choice([10, 11, 12, 14, 15, 17, 18, 19, 20, 20, 24]) // 20
            scene.found.append((label, (x0, y0 + rng.choice([0, 0, 2]), right, y1), rng.randint(3, 10) / 10))
    # The label after the last has detections but no object.
    for _ in range(clutter):
        scene.found.append((1 if clutter > 100 else rng.randint(1, labels + 1), any_box(), rng.randint(1, 7) / 10))
    rng.shuffle(scene.found)
    return scene


def coco_figures(scenes: list[Scene], classes: int) -> tuple[list[float], list[float]]:
    def entry(image: int, label: int, box: Box) -> dict[str, object]:
        return {"image_id": image, "category_id": label, "bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]]}

    truths = [(image, truth) for image, scene in enumerate(scenes) for truth in scene.truths]
    known = COCO()
    known.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(scenes))],
        "categories": [{"id": label} for label in range(1, classes)],
        "annotations": [
            entry(image, truth.label, truth.box) | {"id": number, "area": truth.area, "iscrowd": int(truth.crowd)}
            for number, (image, truth) in enumerate(truths, 1)
        ],
    }
    found = [entry(i, label, box) | {"score": s} for i, scene in enumerate(scenes) for label, box, s in scene.found]
    with contextlib.redirect_stdout(io.StringIO()):
        known.createIndex()
        evaluation = COCOeval(known, known.loadRes(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats.tolist(), evaluation.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1)).tolist()


def overlap(a: Box, b: Box, extra: int) -> Fraction:
    def area(x0: int, y0: int, x1: int, y1: int) -> int:
        return max(0, x1 - x0 + extra) * max(0, y1 - y0 + extra)

    shared = area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
    return Fraction(shared, area(*a) + area(*b) - shared)


def exact_ap(scenes: list[Scene], label: int, version: int, with_difficult: bool) -> float:
    """From the definitions, in fractions, with one ranking over all images and a point for every detection."""

    def counts(truth: Truth) -> bool:
        return with_difficult or not (truth.difficult or truth.crowd)

    total = sum(counts(truth) for scene in scenes for truth in scene.truths if truth.label == label)
    if total == 0:
        return -1
    found = [(score, box, scene) for scene in scenes for own, box, score in scene.found if own == label]
    taken: set[int] = set()
    curve: list[tuple[Fraction, Fraction]] = []
    for _, box, scene in sorted(found, key=lambda item: -item[0]):
        pairs = [(overlap(box, truth.box, int(version == 2)), truth) for truth in scene.truths if truth.label == label]
        most, best = max(pairs, key=lambda pair: pair[0], default=(Fraction(0), None))
        if best is not None and (2 * most > 1 or (version == 2 and 2 * most == 1)):
            if not counts(best):
                continue
            taken.add(id(best))
        curve.append((Fraction(len(taken), total), Fraction(len(taken), len(curve) + 1)))

    def envelope(level: Fraction) -> Fraction:
        return max((precision for recall, precision in curve if recall >= level), default=Fraction(0))

    if version == 0:
        return float(sum(envelope(Fraction(tenths, 10)) for tenths in range(11)) / 11)
    before = [Fraction(0)] + [recall for recall, _ in curve]
    return float(sum((r - b) * (p if version == 1 else envelope(r)) for b, (r, p) in zip(before, curve, strict=False)))


def main() -> None:
    rng = random.Random(1)
    lines: list[str] = []

    def add(*words: object) -> None:
        lines.append(" ".join(str(int(word) if isinstance(word, bool) else word) for word in words))

    for labels, sides, clutters in [
        (3, [20, 32, 40, 96, 100], [2] * 14),  # every size
        (1, [32, 96], [1] * 10),  # areas on the limits
        (1, [20, 24], [0] * 10),  # small only, and close together
        (1, [20, 40, 120], [140, 0, 3]),  # more than 100 detections of a class
    ]:
        classes = labels + 2
        scenes = [make_scene(rng, labels, sides, clutter) for clutter in clutters]
        add("case", classes)
        for scene in scenes:
            add("image")
            for truth in scene.truths:
                add("object", truth.label, *truth.box, truth.difficult, truth.crowd, truth.area)
            for label, box, score in scene.found:
                add("detection", label, *box, score)
        figures, per_class = coco_figures(scenes, classes)
        add("coco", *figures)
        add("coco_classes", *per_class)
        for version in range(3):
            for difficult in (False, True):
                add("ap", version, difficult, *(exact_ap(scenes, k, version, difficult) for k in range(1, classes)))
    (Path(__file__).parent / "cases" / "detection_metrics.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
