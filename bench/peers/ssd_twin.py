"""MobileNet-SSD in PyTorch, with the names of Sampan's weights."""

import torch
from torch import nn

STAGE_BLOCKS = (1, 2, 2, 6, 2)
EXTRA_CHANNELS = (512, 256, 256, 128)
PRIORS_PER_CELL = (3, 6, 6, 6, 6, 6)


def convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, groups=groups, bias=False)


class Separable(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv_dw, self.bn1 = convolution(inputs, inputs, 3, stride, groups=inputs), nn.BatchNorm2d(inputs)
        self.conv_pw, self.bn2 = convolution(inputs, outputs, 1), nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.bn2(self.conv_pw(self.bn1(self.conv_dw(x)).relu_())).relu_()


class MobileNet(nn.Module):
    def __init__(self, width: float) -> None:
        super().__init__()
        channels = [int(width * 32 * 2**stage) for stage in range(6)]
        self.conv_stem, self.bn1 = convolution(3, channels[0], 3, 2), nn.BatchNorm2d(channels[0])
        self.blocks = nn.ModuleList()
        for stage, count in enumerate(STAGE_BLOCKS):
            inputs, outputs = channels[stage : stage + 2]
            rest = [Separable(outputs, outputs, 1) for _ in range(count - 1)]
            self.blocks.append(nn.Sequential(Separable(inputs, outputs, 2 if stage else 1), *rest))

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        x = self.bn1(self.conv_stem(x)).relu_()
        for stage in self.blocks[:3]:
            x = stage(x)
        fine = self.blocks[3](x)
        return [fine, self.blocks[4](fine)]


class Extra(nn.Module):
    def __init__(self, inputs: int, middle: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(inputs, middle, 1), nn.BatchNorm2d(middle)
        self.conv2, self.bn2 = convolution(middle, outputs, 3, 2), nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()


class Head(nn.Module):
    def __init__(self, inputs: int, priors: int, classes: int) -> None:
        super().__init__()
        self.location, self.score = nn.Conv2d(inputs, 4 * priors, 1), nn.Conv2d(inputs, classes * priors, 1)


class MobileNetSsd(nn.Module):
    """Gives the locations [batch, priors, 4] and the logits [batch, priors, classes]."""

    def __init__(self, classes: int = 21, width: float = 1) -> None:
        super().__init__()
        self.classes = classes
        self.backbone = MobileNet(width)
        channels = [int(width * count) for count in (512, 1024, *EXTRA_CHANNELS)]
        self.extras = nn.ModuleList(
            Extra(channels[place + 1], int(width * count / 2), channels[place + 2])
            for place, count in enumerate(EXTRA_CHANNELS)
        )
        self.heads = nn.ModuleList(Head(*sizes, classes) for sizes in zip(channels, PRIORS_PER_CELL, strict=True))

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        def rows(output: torch.Tensor, width: int) -> torch.Tensor:
            return output.permute(0, 2, 3, 1).reshape(output.shape[0], -1, width)

        maps = self.backbone(images)
        for extra in self.extras:
            maps.append(extra(maps[-1]))
        locations = [rows(head.location(x), 4) for head, x in zip(self.heads, maps, strict=True)]
        scores = [rows(head.score(x), self.classes) for head, x in zip(self.heads, maps, strict=True)]
        return torch.cat(locations, 1), torch.cat(scores, 1)
