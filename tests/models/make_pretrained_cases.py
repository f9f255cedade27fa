"""Has Paddle and timm write small pretrained models into cases/, each with an input and what it gives for that.

Run it in the environment of requirements/oracles.txt. Arguments: another folder, and a width for both.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import torch
from safetensors.numpy import save_file
from safetensors.torch import save_model
from timm.models.efficientnet import _gen_mobilenet_v1

CLASSES = 3
DRAW = np.random.default_rng(0)


def save_run(path: Path, **arrays: Any) -> None:
    save_file({name: np.ascontiguousarray(array, dtype="float32") for name, array in arrays.items()}, path)


def pixels() -> Any:
    return DRAW.integers(0, 256, (1, 33, 47, 3)).astype("float32")


def paddle_network(image: Any, width: float) -> list[Any]:
    """Built with the static layers that the original uses, so that Paddle chooses the variables' names."""

    def unit(x: Any, channels: int, size: int, stride: int = 1, groups: int = 1) -> Any:
        options = {"groups": groups, "bias_attr": False, "use_cudnn": groups == 1}
        convolved = paddle.static.nn.conv2d(x, channels, size, stride, size // 2, **options)
        return paddle.static.nn.batch_norm(convolved, act="relu", is_test=True)

    def head(x: Any, priors: int, values: int) -> Any:
        return paddle.static.nn.conv2d(x, priors * values, 1).transpose([0, 2, 3, 1]).reshape([1, -1, values])

    x = unit(image, int(32 * width), 3, 2)
    maps = []
    for stage, blocks in enumerate([1, 2, 2, 6, 2]):
        for block in range(blocks):
            x = unit(x, x.shape[1], 3, 2 if stage > 0 and block == 0 else 1, groups=x.shape[1])
            x = unit(x, int(64 * 2**stage * width), 1)
        maps.append(x)
    for channels in (512, 256, 256, 128):
        maps.append(unit(unit(maps[-1], int(channels * width / 2), 1), int(channels * width), 3, 2))
    heads = [(head(x, n, 4), head(x, n, CLASSES)) for x, n in zip(maps[3:], [3, 6, 6, 6, 6, 6], strict=True)]
    return [paddle.concat(list(parts), 1) for parts in zip(*heads, strict=True)]


def write_paddle(cases: Path, width: float) -> None:
    paddle.enable_static()
    paddle.seed(0)
    with paddle.pir_utils.OldIrGuard():
        program, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(program, startup):
            outputs = paddle_network(paddle.static.data("image", [1, 3, 33, 47]), width)
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        # With Paddle's own first values the image fades away, and equal norms would hide a mix-up of their names.
        for variable in program.list_vars():
            if variable.persistable and len(variable.shape) == 4:
                deviation = (2 / np.prod(variable.shape[1:])) ** 0.5
                variable.set_value(DRAW.normal(0, deviation, variable.shape).astype("float32"))
            elif variable.persistable:
                low, high = (0.7, 1.4) if variable.name.endswith((".w_0", ".w_2")) else (-0.2, 0.3)
                variable.set_value(DRAW.uniform(low, high, variable.shape).astype("float32"))
        rgb = pixels()
        feed = {"image": (rgb[..., ::-1].transpose(0, 3, 1, 2) - 127.5) * 0.007843}
        locations, scores = executor.run(program, feed=feed, fetch_list=outputs)
        shutil.rmtree(cases / "paddle-ssd", ignore_errors=True)
        paddle.distributed.io.save_persistables(executor, str(cases / "paddle-ssd"), program)
    save_run(cases / "paddle-ssd-run.safetensors", pixels=rgb, locations=locations, scores=scores)


def write_timm(cases: Path, width: float) -> None:
    torch.manual_seed(0)
    model = _gen_mobilenet_v1("mobilenetv1_100", width, num_classes=CLASSES)
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            # Large enough for ReLU6 to differ from ReLU.
            torch.nn.init.uniform_(norm.weight, 0.5, 3)
            torch.nn.init.uniform_(norm.bias, 0, 3)
    rgb = pixels()
    settings = model.pretrained_cfg
    image = ((torch.tensor(rgb) / 255 - torch.tensor(settings["mean"])) / torch.tensor(settings["std"])).permute(
        0, 3, 1, 2
    )
    with torch.no_grad():
        model(torch.rand(16, 3, 33, 47) * 2 - 1)
        save_model(model.half(), cases / "timm-mobilenet.safetensors")
        model.float().eval()
        features = model.forward_features(image).permute(0, 2, 3, 1)
        save_run(cases / "timm-mobilenet-run.safetensors", pixels=rgb, features=features, logits=model(image))


def main() -> None:
    cases = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "cases"
    width = float(sys.argv[2]) if len(sys.argv) > 2 else None
    write_paddle(cases, width or 1 / 16)
    # timm rounds channel counts to multiples of 8, so no narrower network is Sampan's.
    write_timm(cases, width or 1 / 4)


if __name__ == "__main__":
    main()
