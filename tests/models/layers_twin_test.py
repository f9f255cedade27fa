"""Layers with PyTorch's names learn as PyTorch's do, from the same weights and batches."""

import sys
import unittest
from pathlib import Path

import torch
from torch import nn

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench" / "peers"))

from gpt_twin import Gpt, next_token_loss  # noqa: E402
from twin_runner import TwinTest  # noqa: E402


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            nn.ConvTranspose2d(3, 6, (3, 2), stride=2, output_padding=1),
            nn.GroupNorm(2, 6),
            nn.Upsample(scale_factor=2),
            nn.AdaptiveMaxPool2d((5, 4)),
            nn.AdaptiveAvgPool2d((3, 2)),
        )
        self.signal = nn.Conv1d(6, 8, 3, padding=1, groups=2)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 12, dropout=0, batch_first=True)
        self.decoder = nn.TransformerDecoderLayer(8, 4, 10, 0, "gelu", batch_first=True, norm_first=True, bias=False)
        self.norm = nn.RMSNorm(8, eps=1e-6)

    def forward(self, images, queries, mask):
        patches = self.signal(self.image(images.permute(0, 3, 1, 2)).flatten(2)).transpose(1, 2)
        memory = self.encoder(patches, src_key_padding_mask=~mask)
        later = nn.Transformer.generate_square_subsequent_mask(queries.shape[1])
        return self.norm(self.decoder(queries, memory, tgt_mask=later, memory_key_padding_mask=~mask))


class LayersTest(TwinTest):
    def test_every_parameter_of_a_mixture_gets_pytorchs_gradient(self):
        net = Mixture()
        for parameter in net.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        mask = torch.arange(6) < torch.tensor([[6], [2], [4]])
        inputs = {"images": torch.randn(3, 4, 5, 3), "queries": torch.randn(3, 7, 8), "mask": mask}
        stepped = self.run_tool("mixture", net.state_dict(), inputs)
        net(**inputs).sin().mean().backward()
        self.assertEqual(set(stepped), set(net.state_dict()))
        for name, parameter in net.named_parameters():
            self.assertGreater(parameter.grad.abs().max(), 1e-4, name)
            torch.testing.assert_close(parameter - stepped[name], parameter.grad, rtol=1e-3, atol=1e-6, msg=name)

    def test_gpt_follows_its_twin_for_100_steps(self):
        # The benchmark's sizes take minutes.
        sizes, batch = ((256, 128, 256, 4, 4), 16) if "--large" in sys.argv else ((32, 24, 48, 4, 2), 8)
        net = Gpt(*sizes)
        for parameter in net.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.05)
        # Each text counts in steps of its own size, so the next token needs two earlier ones.
        starts, strides = torch.randint(sizes[0], (100, batch, 1)), torch.randint(1, 4, (100, batch, 1))
        batches = (starts + strides * torch.arange(sizes[1] + 1)) % sizes[0]
        ours = self.run_tool("train_gpt", net.state_dict(), {"batches": batches, "sizes": torch.tensor(sizes)})[
            "output"
        ]
        optimizer = torch.optim.AdamW(net.parameters())
        theirs = []
        for text in batches:
            optimizer.zero_grad()
            loss = next_token_loss(net(text[:, :-1]), text[:, 1:])
            loss.backward()
            optimizer.step()
            theirs.append(loss.item())
        self.assertLess(theirs[-1], 0.7 * theirs[0])
        print("largest relative difference of the losses:", (ours / torch.tensor(theirs) - 1).abs().max().item())
        torch.testing.assert_close(ours, torch.tensor(theirs), rtol=2e-3, atol=0)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
