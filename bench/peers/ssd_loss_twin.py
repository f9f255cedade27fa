"""MobileNet-SSD's priors and the SSD loss in plain PyTorch."""

import math

import torch
from torch import Tensor
from torch.nn import functional

GRIDS = (19, 10, 5, 3, 2, 1)
SIDES = (60, 105, 150, 195, 240, 285, 300)  # in pixels of a 300x300 input
NEGATIVES_PER_POSITIVE = 3


def prior_boxes() -> Tensor:
    """The default 1917, as normalised float32 corners."""
    rows = []
    for level, grid in enumerate(GRIDS):
        side = SIDES[level] / 300
        ratios = (1, 2, 1 / 2) if level == 0 else (1, 2, 1 / 2, 3, 1 / 3)
        shapes = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
        if level > 0:
            larger = math.sqrt(side * SIDES[level + 1] / 300)
            shapes.append((larger, larger))
        centres = [(cell + 0.5) / grid for cell in range(grid)]
        rows += [[x - w / 2, y - h / 2, x + w / 2, y + h / 2] for y in centres for x in centres for w, h in shapes]
    return torch.tensor(rows, dtype=torch.float32)


def overlaps(priors: Tensor, boxes: Tensor) -> Tensor:
    """The IoUs [priors, boxes].

    A small box lies in many priors of one size, and rounding picks among them. So this rounds as Sampan does: the sides
    and the result are float32, and the areas float64.
    """

    def area(low: Tensor, high: Tensor) -> Tensor:
        return (high - low).clamp(min=0).double().prod(-1)

    a, b = priors.float()[:, None], boxes.float()[None]
    shared = area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return torch.where(shared > 0, shared / union, 0).float()


def match(priors: Tensor, boxes: Tensor, threshold: float = 0.5) -> Tensor:
    """Each prior's box, or -1."""
    if len(boxes) == 0:
        return torch.full((len(priors),), -1, device=priors.device)
    iou = overlaps(priors, boxes)
    best, choice = iou.max(1)
    matches = torch.where(best >= threshold, choice, -1)
    for _ in boxes:
        prior, box = divmod(int(iou.argmax()), len(boxes))
        if iou[prior, box] < 1e-6:
            break
        matches[prior] = box
        iou[prior] = -1
        iou[:, box] = -1
    return matches


def encode(boxes: Tensor, priors: Tensor) -> Tensor:
    size = priors[:, 2:] - priors[:, :2]
    shift = (boxes[:, :2] + boxes[:, 2:] - priors[:, :2] - priors[:, 2:]) / 2
    return torch.cat([shift / size / 0.1, ((boxes[:, 2:] - boxes[:, :2]) / size).log() / 0.2], 1)


def ssd_loss(locations: Tensor, scores: Tensor, priors: Tensor, boxes: list[Tensor], labels: list[Tensor]) -> Tensor:
    """For locations [N, P, 4], logits [N, P, C], and each image's normalised corners [G, 4] and labels [G]."""
    matches = torch.stack([match(priors, own) for own in boxes])
    positive = matches >= 0
    taken = [row[row >= 0] for row in matches]
    targets = torch.zeros_like(matches)
    targets[positive] = torch.cat([own.long()[places] for own, places in zip(labels, taken, strict=True)])
    truths = torch.cat([own.reshape(-1, 4)[places] for own, places in zip(boxes, taken, strict=True)])
    codes = encode(truths.to(locations.dtype), priors.expand_as(locations)[positive].to(locations.dtype))

    entropies = functional.cross_entropy(scores.flatten(0, 1), targets.flatten(), reduction="none").view_as(targets)
    order = entropies.detach().masked_fill(positive, -math.inf).argsort(dim=1, descending=True, stable=True)
    hard = order.argsort(dim=1) < NEGATIVES_PER_POSITIVE * positive.sum(1, keepdim=True)
    total = entropies[positive | hard].sum() + functional.smooth_l1_loss(locations[positive], codes, reduction="sum")
    return total / positive.sum().clamp(min=1)
