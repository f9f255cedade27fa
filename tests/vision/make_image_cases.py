"""Writes small images of every kind, and the pixels that Pillow decodes them to.

Run it in an environment made from requirements/oracles.txt. Beside each image NAME lies NAME.ppm, upright and in RGB,
on white. Pillow writes the images that it can; this script puts the other PNGs together itself.
"""

import io
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps  # type: ignore[import-not-found, unused-ignore]

CASES = Path(__file__).resolve().parent / "cases" / "images"
# Neither is a multiple of a JPEG block, or of the pixels in a byte.
WIDTH, HEIGHT = 21, 18
# The first column and row of each pass of an interlaced PNG, and its steps.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
GREY, RGB, GREY_ALPHA, RGBA = 0, 2, 4, 6


def samples(channels: int, bits: int = 8) -> Any:
    """Slopes and noise, with no symmetry."""
    y, x, channel = np.mgrid[:HEIGHT, :WIDTH, :channels]
    noise = np.random.default_rng(channels).random(y.shape) / 8
    return ((x * (channel + 1) / 40 + y * (3 - channel) / 50 + noise) % 1 * 2**bits).astype(f">u{bits // 8}")


def saved(image: Any, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(pixels: Any, colors: int, *, interlaced: bool = False, before: bytes = b"", after: bytes = b"") -> bytes:
    passes = [pixels[y::down, x::across] for x, y, across, down in ADAM7] if interlaced else [pixels]
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in part)
    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8 * pixels.itemsize, colors, 0, 0, interlaced)
    body = before + chunk(b"IDAT", zlib.compress(rows)) + after
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + body + chunk(b"IEND", b"")


def exif(orientation: int, order: str) -> bytes:
    """The camera's make, and then the orientation."""
    start = (b"MM" if order == ">" else b"II") + struct.pack(order + "HIH", 42, 8, 2)
    return start + struct.pack(order + "HHI4sHHIHHI", 0x010F, 2, 4, b"Cam", 0x0112, 3, 1, orientation, 0, 0)


def jpeg_cases() -> dict[str, bytes]:
    rgb = Image.fromarray(samples(3))
    cmyk = saved(Image.frombytes("CMYK", rgb.size, samples(4).tobytes()), "JPEG")
    adobe = cmyk.index(b"Adobe")
    cases = {
        "baseline.jpg": saved(rgb, "JPEG"),
        "chroma_422.jpg": saved(rgb, "JPEG", subsampling=1, optimize=True),
        "chroma_444.jpg": saved(rgb, "JPEG", subsampling=0),
        "stored_rgb.jpg": saved(rgb, "JPEG", keep_rgb=True),
        "restarts.jpg": saved(rgb, "JPEG", subsampling=0, restart_marker_blocks=2),
        "progressive.jpg": saved(rgb, "JPEG", progressive=True),
        "grey.jpg": saved(rgb.convert("L"), "JPEG"),
        "cmyk.jpg": cmyk,
        # The last byte of Adobe's segment names the colour transform.
        "ycck.jpg": cmyk[: adobe + 11] + b"\2" + cmyk[adobe + 12 :],
        "cmyk_unmarked.jpg": cmyk[: adobe - 4] + cmyk[adobe + 12 :],
        "two_pictures.jpg": saved(rgb, "MPO", save_all=True, append_images=[ImageOps.invert(rgb)]),
        "jpeg_named.png": saved(rgb, "JPEG", quality=30),
    }
    for orientation in range(1, 9):
        tags = b"Exif\0\0" + exif(orientation, "<>"[orientation % 2])
        cases[f"orientation_{orientation}.jpg"] = saved(rgb, "JPEG", optimize=True, exif=tags)
    return cases


def png_cases() -> dict[str, bytes]:
    rgb = Image.fromarray(samples(3))
    return {
        "rgb.png": saved(rgb, "PNG"),
        "png_named.jpg": saved(ImageOps.invert(rgb), "PNG"),
        "rgba.png": saved(Image.fromarray(samples(4)), "PNG"),
        "rgb_transparent.png": saved(rgb, "PNG", transparency=rgb.getpixel((3, 3))),
        "grey.png": saved(rgb.convert("L"), "PNG"),
        "grey_1.png": saved(rgb.convert("1"), "PNG"),
        "grey_alpha.png": png(samples(2), GREY_ALPHA),
        "palette.png": saved(rgb.quantize(40), "PNG"),
        "palette_2.png": saved(rgb.quantize(4), "PNG", bits=2),
        "palette_transparent.png": saved(rgb.quantize(16), "PNG", transparency=bytes([0, 128, 255])),
        "grey_16.png": png(samples(1, 16), GREY),
        "rgb_16.png": png(samples(3, 16), RGB),
        "interlaced.png": png(samples(3), RGB, interlaced=True),
        "interlaced_rgba_16.png": png(samples(4, 16), RGBA, interlaced=True),
        "gamma.png": png(samples(3), RGB, before=chunk(b"gAMA", struct.pack(">I", 100_000))),
        "bad_profile.png": png(samples(3), RGB, before=chunk(b"iCCP", b"sRGB\0\0" + zlib.compress(b"no profile"))),
        "orientation_6.png": png(samples(3), RGB, before=chunk(b"eXIf", exif(6, ">"))),
        "orientation_7_last.png": png(samples(3), RGB, after=chunk(b"eXIf", exif(7, "<"))),
    }


def decoded(content: bytes) -> Any:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if image.mode == "I;16":
        # Pillow would clip these at 255. It takes the high byte of every other 16-bit kind.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def main() -> None:
    (CASES / "foreign").mkdir(parents=True, exist_ok=True)
    for name, content in (jpeg_cases() | png_cases()).items():
        (CASES / name).write_bytes(content)
        decoded(content).save(CASES / f"{name}.ppm")
    for kind in ["GIF", "WebP", "BMP", "TIFF", "AVIF"]:
        (CASES / "foreign" / kind).write_bytes(saved(Image.new("RGB", (2, 2)), kind))


if __name__ == "__main__":
    main()
