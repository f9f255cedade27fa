"""Runs what docs/coming-from.md says beside PyTorch. Sampan's side is tools/porting_table.hpp.

Each row of the page's table needs a check. Those that have no row there back up its prose.
"""

import copy
import sys
import unittest
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

sys.dont_write_bytecode = True

from twin_runner import TwinTest  # noqa: E402

Check = Callable[["PortingTest"], None]
CHECKS: dict[str, Check] = {}


def rows(*first_cells: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        CHECKS.update(dict.fromkeys(first_cells, check))
        return check

    return register


class Layers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.list = nn.ModuleList([nn.Linear(6, 6), nn.Linear(6, 6)])
        self.conv = nn.Conv2d(3, 8, 3, padding=1)
        self.batch_norm = nn.BatchNorm2d(3, momentum=0.1)
        self.rms_norm = nn.RMSNorm(6)
        self.bag = nn.EmbeddingBag(5, 6)
        self.encoder = nn.TransformerEncoderLayer(6, 2, 8, dropout=0, batch_first=True)
        self.gru = nn.GRU(6, 4, batch_first=True)
        self.lstm = nn.LSTM(6, 4, batch_first=True)
        self.table = nn.Embedding(5, 6)
        self.head = nn.Linear(6, 5)


class ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, x: Tensor) -> Tensor:
        return x * 2

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> Tensor:
        return -gradients[0]


class PortingTest(TwinTest):
    def test_every_row_of_the_table(self) -> None:
        original = Layers()
        self.x = torch.randn(3, 6)
        self.ids = torch.tensor([[0, 3], [4, 1], [2, 3]])
        self.images = torch.randn(2, 4, 5, 3)
        # As many samples as positions, so that a mask which is read the wrong way still fits.
        self.texts = torch.randn(3, 3, 6)
        self.padding = torch.arange(3) >= torch.tensor([[2], [3], [1]])
        self.hidden = torch.ones(3, 3).triu(1).bool()
        inputs = {name: getattr(self, name) for name in ("x", "ids", "images", "texts", "padding", "hidden")}
        self.ours = self.run_tool("porting", original.state_dict(), inputs)

        page = (Path(__file__).resolve().parents[2] / "docs" / "coming-from.md").read_text(encoding="utf-8")
        listed = [line.split("|")[1].strip() for line in page.splitlines() if line.startswith("|")][2:]
        self.assertTrue(listed)
        self.assertEqual([row for row in listed if row not in CHECKS], [])
        for check in dict.fromkeys(CHECKS.values()):
            with self.subTest(check.__name__):
                self.net = copy.deepcopy(original)
                check(self)

    def same(self, name: str, theirs: Tensor | list[float], tolerance: float = 1e-5) -> None:
        expected = torch.as_tensor(theirs).detach().float()
        torch.testing.assert_close(self.ours[name].float(), expected, rtol=tolerance, atol=tolerance)

    def differs(self, name: str, theirs: Tensor) -> None:
        self.assertGreater((self.ours[name] - theirs).abs().max(), 1e-3)

    def gradient_of(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        x = self.x.clone().requires_grad_()
        return torch.autograd.grad(function(x).sum(), x)[0]

    def stepped(self) -> Layers:
        net = self.net
        net.head.weight = net.table.weight
        net.list[0].requires_grad_(False)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.5)
        logits = net.head(net.list[1](net.list[0](net.table(self.ids[:, 1]))))
        optimizer.zero_grad()
        functional.cross_entropy(logits, self.ids[:, 0]).backward()
        optimizer.step()
        return net

    @rows("`torch.randn(n, 3)`")
    def randn(self) -> None:
        torch.manual_seed(0)
        theirs = torch.randn(2000, 3)
        self.differs("randn", theirs)
        levels = torch.tensor([0.05, 0.25, 0.5, 0.75, 0.95])
        torch.testing.assert_close(self.ours["randn"].quantile(levels), theirs.quantile(levels), rtol=0, atol=0.12)

    @rows("`x.sum(1, keepdim=True)`", "`x.masked_fill(mask, 0)`")
    def arithmetic(self) -> None:
        self.same("sum", self.x.sum(1, keepdim=True))
        self.same("masked_fill", self.x.masked_fill(self.x > 0, 0))

    @rows("`x[:, 2:5]`, `x[:, -1]`", "`torch.cat`, `x.chunk(2, -1)`")
    def parts(self) -> None:
        self.same("slice", self.x[:, 2:5])
        self.same("select", self.x[:, -1])
        self.same("chunks", torch.cat(self.x.chunk(2, -1)[::-1]))
        self.assertEqual((self.x[:, 2:9].shape[1], len(self.x.chunk(4))), (4, 3))
        self.same("long slice", [1])
        self.same("uneven chunks", [1])

    @rows("`x.float()`, `x.cuda()`")
    def casts(self) -> None:
        self.same("cast", (self.x * 3).long().float())
        self.same("narrow cast", torch.tensor([300.0, -1]).clamp(0, 255).byte())

    @rows("`torch.no_grad()`", "`torch.autograd.Function`", "`utils.checkpoint`")
    def autograd(self) -> None:
        with torch.no_grad():
            self.same("recorded", [self.net.head(self.x).requires_grad])
        self.same("custom gradient", self.gradient_of(lambda x: ReverseGradient.apply(x) * x))
        self.same("recomputed", self.gradient_of(lambda x: checkpoint(lambda y: y.sin() * y, x, use_reentrant=False)))

    @rows("`nn.Module`", "`nn.ModuleList`")
    def modules(self) -> None:
        self.same("list", self.net.list[1](self.net.list[0](self.x)))

    @rows("`nn.Conv2d(3, 8, 3, padding=1)`", "`nn.BatchNorm2d(momentum=0.1)`", "`model.eval()`")
    def image_layers(self) -> None:
        images = self.images.permute(0, 3, 1, 2)
        self.same("conv", self.net.conv(images).permute(0, 2, 3, 1))
        self.same("batch norm", self.net.batch_norm(images).permute(0, 2, 3, 1))
        self.same("eval", self.net.eval().batch_norm(images).permute(0, 2, 3, 1))

    @rows("`nn.RMSNorm(6)`")
    def rms_norm(self) -> None:
        small = self.x * 1e-3
        self.same("rms norm", self.net.rms_norm(small))
        self.differs("default rms norm", self.net.rms_norm(small))
        self.same("default rms norm", nn.RMSNorm(6, eps=1e-6)(small))

    @rows("`nn.EmbeddingBag(5, 6)`")
    def bag(self) -> None:
        self.same("bag", self.net.bag(self.ids))

    @rows("`nn.GRU`, `nn.LSTM`", "`PackedSequence`")
    def recurrences(self) -> None:
        self.same("gru", self.net.gru(self.texts)[0])
        self.same("lstm", self.net.lstm(self.texts)[0])
        packed = nn.utils.rnn.pack_padded_sequence(self.texts, [2, 3, 1], batch_first=True, enforce_sorted=False)
        self.same("packed", self.net.lstm(packed)[1][0][0])

    @rows("`nn.TransformerEncoderLayer`", "A layer's `key_padding_mask`", "A layer's `attn_mask` of `[queries, keys]`")
    def encoder(self) -> None:
        self.same("encoder", self.net.encoder(self.texts))
        self.same("key_padding_mask", self.net.encoder(self.texts, src_key_padding_mask=self.padding))
        self.same("attn_mask", self.net.encoder(self.texts, src_mask=self.hidden))

    @rows("`scaled_dot_product_attention`")
    def attention(self) -> None:
        heads, attend = self.texts.unsqueeze(1), functional.scaled_dot_product_attention
        self.same("attention", attend(heads, heads, heads, ~self.hidden))
        self.same("causal attention", attend(heads, heads, heads, is_causal=True)[:, :, 1:])
        self.differs("causal attention", attend(heads[:, :, 1:], heads, heads, is_causal=True))

    @rows("`requires_grad_(False)`", "`head.weight = table.weight`", "`zero_grad(); backward(); step()`")
    def step(self) -> None:
        net = self.stepped()
        self.same("frozen", net.list[0].weight)
        self.same("stepped", net.list[1].weight)
        self.same("tied", net.head.weight)

    @rows("`clip_grad_norm_`, `GradScaler`", "`lr_scheduler`")
    def policies(self) -> None:
        weight = nn.Parameter(self.x.clone())
        optimizer = torch.optim.SGD([weight], lr=1)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
        scaler = torch.amp.GradScaler("cpu")
        for factor in (1, 1e37, 1, 1):
            optimizer.zero_grad()
            scaler.scale(weight.square().mean() * 9 * factor).backward()
            scaler.unscale_(optimizer)
            norm = nn.utils.clip_grad_norm_([weight], 1)
            scaler.step(optimizer)
            scaler.update()
            if norm.isfinite():
                schedule.step()
        self.same("scaled and clipped", weight)
        self.same("loss scale", [scaler.get_scale()])

    @rows("`autocast`")
    def autocast(self) -> None:
        with torch.autocast("cpu", torch.bfloat16):
            theirs = self.net.head(self.x)
        self.assertEqual(self.ours["autocast"].dtype, theirs.dtype)
        self.same("autocast", theirs, tolerance=1e-2)

    @rows("`DataLoader(shuffle=True)`")
    def loader(self) -> None:
        batches = [batch for (batch,) in DataLoader(TensorDataset(self.x), batch_size=2, shuffle=True)]
        self.assertCountEqual(self.ours["shuffled"].tolist(), torch.cat(batches).tolist())
        self.assertEqual(self.ours["last batch"].shape, batches[-1].shape)

    @rows("`torch.save(state_dict)`")
    def files(self) -> None:
        saved = load_file(self.folder / "outputs.weights")
        torch.testing.assert_close(saved, dict(self.net.conv.state_dict()), rtol=0, atol=0)

    @rows("`DistributedDataParallel`")
    def data_parallel(self) -> None:
        layer = self.stepped().list[1]

        def after(*shares: Tensor) -> Tensor:
            gradients = [torch.autograd.grad(layer(share).square().mean(), layer.weight)[0] for share in shares]
            return layer.weight - 0.5 * torch.stack(gradients).mean(0)

        self.same("data parallel", after(self.x))
        for alone in range(3):
            self.differs("data parallel", after(self.x[[alone]], self.x[torch.arange(3) != alone]))

    @rows("`SummaryWriter`")
    def log(self) -> None:
        with SummaryWriter(self.folder / "theirs") as writer:
            writer.add_scalar("loss", 0.1, 7)
        ours, theirs = (
            [(event.step, event.value) for event in EventAccumulator(str(self.folder / name)).Reload().Scalars("loss")]
            for name in ("outputs.log", "theirs")
        )
        self.assertEqual(ours, theirs)

    @rows("`torch.profiler`, `detect_anomaly`")
    def debugging(self) -> None:
        with torch.autograd.profiler.profile() as profiler:
            self.x.sin().sin()
        self.same("profiled calls", [row.count for row in profiler.key_averages() if row.key == "aten::sin"])
        with warnings.catch_warnings(action="ignore"), torch.autograd.detect_anomaly():
            self.assertRaisesRegex(RuntimeError, "nan", self.gradient_of, lambda x: (x * 0).sqrt())
            self.assertTrue((self.x - 100).sqrt().isnan().all())
        self.same("anomalies", [1, 1])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
