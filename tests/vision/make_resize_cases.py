"""Writes what Pillow makes of a few small pictures, for resize_test.cpp and distort_test.cpp.

Run it in an environment made from requirements/oracles.txt. Each line is `KIND SOURCE [SETTING...] : WIDTH HEIGHT HEX`,
where HEX is the RGB bytes of the result. A line of the kind `source` holds the picture of that name.
"""

import colorsys
import random
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageEnhance

CASES = Path(__file__).resolve().parent / "cases" / "pillow.txt"
FILTERS = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]  # in ResizeFilter's order
SIZES = {
    "harsh": [(9, 8), (23, 5), (4, 19), (31, 7), (1, 1)],
    "tall": [(2, 47), (5, 3)],
    "colors": [(7, 24)],
}
# Brightness, contrast, saturation, hue, and whether contrast comes last.
DISTORTIONS = [
    (0.8813, 1, 1, 0, 0),
    (1.1171, 1, 1, 0, 0),
    (1, 0.5371, 1, 0, 0),
    (1, 1.4619, 1, 0, 0),
    (1, 1, 0.5713, 0, 0),
    (1, 1, 1.4377, 0, 0),
    (1, 1, 1, 0.0691, 0),
    (1, 1, 1, -0.0691, 0),
    (1, 1, 1, 0.4713, 0),
    (1.1171, 1.4619, 0.5713, -0.0591, 0),
    (1.1171, 1.4619, 0.5713, -0.0591, 1),
    (0.8813, 0.5371, 1.4377, 0.3117, 1),
]


def sources() -> dict[str, Image.Image]:
    draw = random.Random(1)
    return {
        # Black beside white makes a filter overshoot, which shows the order of the passes.
        "harsh": Image.frombytes("RGB", (23, 19), bytes(draw.choice([0, 255]) for _ in range(3 * 23 * 19))),
        "tall": Image.frombytes("RGB", (3, 110), draw.randbytes(3 * 3 * 110)),
        # Reddish, so that turning the hue moves the mean grey.
        "colors": Image.frombytes(
            "RGB", (5, 18), bytes(draw.randrange(top) for _ in range(5 * 18) for top in (256, 120, 200))
        ),
    }


def resize(image: Image.Image, size: tuple[int, int], resampling: Image.Resampling) -> Image.Image:
    """Width first. Left to itself, Pillow 13 starts with the height where that shrinks much more."""
    return image.resize((size[0], image.height), resampling).resize(size, resampling)


def turn_hue(image: Image.Image, turns: float) -> Image.Image:
    """By colorsys, since Pillow's HSV keeps only eight bits of hue."""
    levels = image.tobytes()
    turned = bytearray()
    for start in range(0, len(levels), 3):
        hue, saturation, value = colorsys.rgb_to_hsv(*levels[start : start + 3])
        turned.extend(round(level) for level in colorsys.hsv_to_rgb((hue + turns) % 1, saturation, value))
    return Image.frombytes("RGB", image.size, bytes(turned))


def distort(image: Image.Image, settings: tuple[float, ...]) -> Image.Image:
    brightness, contrast, saturation, hue, contrast_last = settings
    image = ImageEnhance.Brightness(image).enhance(brightness)
    if not contrast_last:
        image = ImageEnhance.Contrast(image).enhance(contrast)
    image = turn_hue(ImageEnhance.Color(image).enhance(saturation), hue)
    return ImageEnhance.Contrast(image).enhance(contrast) if contrast_last else image


def cases() -> Iterator[tuple[str, Image.Image]]:
    pictures = sources()
    for name, picture in pictures.items():
        yield f"source {name}", picture
        for number, resampling in enumerate(FILTERS):
            for size in SIZES[name]:
                yield f"resize {name} {number}", resize(picture, size, resampling)
    for settings in DISTORTIONS:
        yield f"distort colors {' '.join(map(str, settings))}", distort(pictures["colors"], settings)


if __name__ == "__main__":
    CASES.write_text("".join(f"{head} : {out.width} {out.height} {out.tobytes().hex()}\n" for head, out in cases()))
