"""The twins of bench/operations/. A case is named after its operation, and a variant follows a colon."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional as F


def hashed(shape: Sequence[int], salt: int, low: float, high: float, dtype: torch.dtype) -> torch.Tensor:
    bits = (np.arange(math.prod(shape), dtype=np.uint32) + np.uint32(salt * 7919)) * np.uint32(2654435761)
    bits = (bits ^ bits >> 15) * np.uint32(2246822519)
    return torch.from_numpy(low + (high - low) * 2.0**-20 * (bits >> 12)).float().to(dtype).reshape(*shape).clone()


class MatrixOperands:
    """Sampan's weights are float beside any input, and it converts them in each call. Here they are converted once."""

    def __init__(self, shape: Sequence[int], dtype: torch.dtype) -> None:
        rows, columns = shape
        self.x = hashed(shape, 1, -3, 3, dtype)
        self.y = hashed(shape, 2, -3, 3, dtype)
        self.positive = hashed(shape, 3, 0.5, 4, dtype)
        self.row = hashed([columns], 4, -3, 3, dtype)
        self.column = hashed([rows, 1], 5, -3, 3, dtype)
        self.scale = hashed([columns], 6, 0.5, 2, dtype)
        self.weight = hashed([64, columns], 7, -1, 1, dtype)
        self.factor = hashed([columns, 64], 8, -1, 1, dtype)
        self.table = hashed(shape, 1, -3, 3, torch.float32)
        self.mask = hashed(shape, 9, -1, 1, torch.float32) > 0
        self.bytes = hashed(shape, 10, 0, 255, torch.uint8)
        self.places = hashed(shape, 11, 0, columns, torch.int64)
        self.ids = hashed([rows], 12, 0, rows, torch.int64)
        self.labels = hashed([rows], 13, 0, columns, torch.int64)
        self.bags = hashed([rows // 4, 8], 14, 0, rows, torch.int64)


class ImageOperands:
    """`image` and the filters are channels-last in memory, as Sampan's are."""

    def __init__(self, shape: Sequence[int], dtype: torch.dtype) -> None:
        batch, rows, _, channels = shape
        self.x = hashed(shape, 1, -1, 1, dtype)
        self.image = self.x.permute(0, 3, 1, 2)
        self.y = hashed(shape, 2, -1, 1, dtype)
        self.query = hashed([batch, rows, 1, channels], 3, -1, 1, dtype)
        self.filters = hashed([channels, 3, 3, channels], 4, -1, 1, dtype).permute(0, 3, 1, 2)
        self.depthwise = hashed([channels, 5, 5, 1], 5, -1, 1, dtype).permute(0, 3, 1, 2)
        self.taps = hashed([channels, 3, channels], 6, -1, 1, dtype).mT.contiguous()
        self.scale = hashed([channels], 7, 0.5, 2, dtype)


MATRIX_CASES: dict[str, Callable[[MatrixOperands], torch.Tensor]] = {
    "relu": lambda o: F.relu(o.x),
    "relu6": lambda o: F.relu6(o.x),
    "leaky_relu": lambda o: F.leaky_relu(o.x),
    "elu": lambda o: F.elu(o.x),
    "sigmoid": lambda o: o.x.sigmoid(),
    "tanh": lambda o: o.x.tanh(),
    "softsign": lambda o: F.softsign(o.x),
    "softplus": lambda o: F.softplus(o.x),
    "silu": lambda o: F.silu(o.x),
    "gelu": lambda o: F.gelu(o.x),
    "gelu_tanh": lambda o: F.gelu(o.x, approximate="tanh"),
    "exp": lambda o: o.x.exp(),
    "log": lambda o: o.positive.log(),
    "log1p": lambda o: o.positive.log1p(),
    "sqrt": lambda o: o.positive.sqrt(),
    "square": lambda o: o.x.square(),
    "abs": lambda o: o.x.abs(),
    "sin": lambda o: o.x.sin(),
    "cos": lambda o: o.x.cos(),
    "clamp": lambda o: o.x.clamp(-1, 1),
    "pow": lambda o: o.positive**o.y,
    "pow:square": lambda o: o.x**2,
    "pow:number": lambda o: o.positive**1.7,
    "maximum": lambda o: o.x.maximum(o.y),
    "minimum": lambda o: o.x.minimum(o.y),
    "operator+": lambda o: o.x + o.y,
    "operator+:row": lambda o: o.x + o.row,
    "operator+:column": lambda o: o.x + o.column,
    "operator-": lambda o: o.x - o.y,
    "operator*": lambda o: o.x * o.y,
    "operator*:number": lambda o: o.x * 3,
    "operator/": lambda o: o.x / o.positive,
    "operator==": lambda o: o.x == o.y,
    "operator!=": lambda o: o.x != o.y,
    "operator<": lambda o: o.x < o.y,
    "operator<=": lambda o: o.x <= o.y,
    "operator>": lambda o: o.x > 0,
    "operator>=": lambda o: o.x >= o.y,
    "operator&&": lambda o: o.mask & o.mask,
    "operator||": lambda o: o.mask | o.mask,
    "operator!": lambda o: ~o.mask,
    "where": lambda o: o.x.where(o.mask, o.y),
    "cast:to-double": lambda o: o.x.double(),
    "cast:from-float": lambda o: o.table.to(o.x.dtype).clone(),
    "cast:to-float": lambda o: o.x.float().clone(),
    "cast:from-bytes": lambda o: o.bytes.to(o.x.dtype),
    "cast:from-int64": lambda o: o.places.to(o.x.dtype),
    "cast:to-int32": lambda o: o.x.int(),
    "copy": lambda o: o.x.clone(),
    "full_like": lambda o: torch.full_like(o.x, 2),
    "zeros_like": lambda o: torch.zeros_like(o.x),
    "dropout": lambda o: F.dropout(o.positive, 0.1),
    "rand": lambda o: torch.rand_like(o.x),
    "randn": lambda o: torch.randn_like(o.x),
    "arange": lambda o: torch.arange(o.x.numel()),
    "contiguous:transpose": lambda o: o.x.t().contiguous(),
    "contiguous:slice": lambda o: o.x[:, ::2].contiguous(),
    "operator+:transposed": lambda o: o.x.t() + o.y.t().contiguous(),
    "concat:rows": lambda o: torch.cat((o.x, o.y)),
    "concat:columns": lambda o: torch.cat((o.x, o.y), 1),
    "stack": lambda o: torch.stack((o.x, o.y), 2),
    "pad": lambda o: F.pad(o.x, (1, 2)),
    "pad:reflect": lambda o: F.pad(o.x, (1, 2), "reflect"),
    "sum": lambda o: (o.positive * 0.001).sum(),
    "sum:rows": lambda o: o.x.sum(1),
    "sum:columns": lambda o: o.x.sum(0),
    "mean": lambda o: o.positive.mean(),
    "mean:rows": lambda o: o.x.mean(1),
    "variance:rows": lambda o: o.x.var(1),
    "max": lambda o: o.x.amax(),
    "max:rows": lambda o: o.x.amax(1),
    "min:columns": lambda o: o.x.amin(0),
    "any": lambda o: o.mask.any(),
    "all:rows": lambda o: o.mask.all(1),
    "sum:mask": lambda o: o.mask.sum(),
    "argmax:rows": lambda o: o.x.argmax(1),
    "argmin:columns": lambda o: o.x.argmin(0),
    "top_k": lambda o: o.x.topk(3).values,
    "top_k:sort": lambda o: o.x.sort(descending=True).values,
    "cumsum:rows": lambda o: o.x.cumsum(1),
    "cumsum:columns": lambda o: o.x.cumsum(0),
    "softmax": lambda o: o.x.softmax(1),
    "softmax:columns": lambda o: o.x.softmax(0),
    "log_softmax": lambda o: o.x.log_softmax(1),
    "cross_entropy": lambda o: F.cross_entropy(o.x, o.labels),
    "mse_loss": lambda o: F.mse_loss(o.x, o.y),
    "layer_norm": lambda o: F.layer_norm(o.x, o.scale.shape, o.scale, o.scale),
    "rms_norm": lambda o: F.rms_norm(o.x, o.scale.shape, o.scale, 1e-6),
    "normalize": lambda o: F.normalize(o.x),
    "cosine_similarity": lambda o: F.cosine_similarity(o.x, o.y),
    "gather": lambda o: o.x.gather(1, o.places),
    "index_select": lambda o: o.x.index_select(0, o.ids),
    "scatter": lambda o: o.x.scatter(1, o.places, o.y),
    "scatter_add": lambda o: o.x.scatter_add(1, o.places, o.y),
    "index_add": lambda o: o.x.index_add(0, o.ids, o.y),
    "embedding": lambda o: F.embedding(o.ids, o.table),
    "embedding_bag": lambda o: F.embedding_bag(o.bags, o.table, mode="sum"),
    "linear": lambda o: F.linear(o.x, o.weight),
    "matmul": lambda o: o.x @ o.factor,
    "matmul:vector": lambda o: o.x @ o.row,
    "matmul:transposed": lambda o: o.factor.t() @ o.x.t(),
}

IMAGE_CASES: dict[str, Callable[[ImageOperands], torch.Tensor]] = {
    "contiguous:channels-first": lambda o: o.image.contiguous(),
    "flatten": lambda o: o.image.flatten(1),
    "conv2d": lambda o: F.conv2d(o.image, o.filters, padding=1),
    "conv2d:depthwise": lambda o: F.conv2d(o.image, o.depthwise, padding=2, groups=len(o.scale)),
    "conv1d": lambda o: F.conv1d(o.x[0].mT, o.taps),
    "conv_transpose2d": lambda o: F.conv_transpose2d(o.image, o.filters, stride=2),
    "max_pool2d": lambda o: F.max_pool2d(o.image, 2),
    "avg_pool2d": lambda o: F.avg_pool2d(o.image, 2),
    "global_avg_pool2d": lambda o: o.image.mean((2, 3)),
    "global_max_pool2d": lambda o: o.image.amax((2, 3)),
    "adaptive_avg_pool2d": lambda o: F.adaptive_avg_pool2d(o.image, 7),
    "adaptive_max_pool2d": lambda o: F.adaptive_max_pool2d(o.image, 7),
    "upsample2d": lambda o: F.interpolate(o.image, scale_factor=2),
    "interpolate2d": lambda o: F.interpolate(o.image, 40, mode="bilinear"),
    "group_norm": lambda o: F.group_norm(o.image, max(len(o.scale) // 8, 1), o.scale, o.scale),
    "attention": lambda o: F.scaled_dot_product_attention(o.x, o.y, o.y),
    "attention:causal": lambda o: F.scaled_dot_product_attention(o.x, o.y, o.y, is_causal=True),
    "attention:one-query": lambda o: F.scaled_dot_product_attention(o.query, o.x, o.y),
}
