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
    keyword = b"Raw profile type exif\0"
    digits = (b"Exif\0\0" + exif(6, ">")).hex()
    profile = f"\nexif\n{len(digits) // 2:8}\n{digits[:72]}\n{digits[72:]}\n".encode()
    packed = zlib.compress(profile)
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
        "orientation_6_text.png": png(samples(3), RGB, before=chunk(b"tEXt", keyword + profile)),
        "orientation_6_ztxt.png": png(samples(3), RGB, after=chunk(b"zTXt", keyword + b"\0" + packed)),
        "orientation_6_itxt.png": png(samples(3), RGB, before=chunk(b"iTXt", keyword + b"\1\0en\0\0" + packed)),
    }


def webp_cases() -> dict[str, bytes]:
    rgb = Image.fromarray(samples(3))
    rgba = Image.fromarray(samples(4))
    # The encoder crops an animation's first frame to what is not transparent.
    inset = Image.new("RGBA", rgb.size)
    inset.paste(rgb.crop((4, 6, 15, 13)), (4, 6))
    return {
        "lossy.webp": saved(rgb, "WebP"),
        "lossless.webp": saved(rgb, "WebP", lossless=True),
        "lossy_alpha.webp": saved(rgba, "WebP"),
        "animated.webp": saved(inset, "WebP", lossless=True, save_all=True, append_images=[rgba]),
        "orientation_6.webp": saved(rgb, "WebP", exif=exif(6, "<")),
    }


def tiff(pixels: Any, space: int, *, extra: int = -1, planes: bool = False, tiled: bool = False) -> bytes:
    """Big-endian, in tiles of 16x16 or in strips of five rows."""
    bands = pixels.shape[2]
    across, down = (16, 16) if tiled else (WIDTH, 5)
    padded = np.pad(pixels, ((0, 16), (0, 16), (0, 0))) if tiled else pixels
    blocks = [
        plane[y : y + down, x : x + across].tobytes()
        for plane in (np.moveaxis(padded, 2, 0) if planes else [padded])
        for y in range(0, HEIGHT, down)
        for x in range(0, WIDTH, across)
    ]
    sizes = [len(block) for block in blocks]
    offsets = [8 + sum(sizes[:place]) for place in range(len(sizes))]
    tags = {256: [WIDTH], 257: [HEIGHT], 258: [8 * pixels.itemsize] * bands, 262: [space], 277: [bands]}
    tags |= {322: [16], 323: [16], 324: offsets, 325: sizes} if tiled else {273: offsets, 278: [5], 279: sizes}
    tags |= {284: [1 + planes]} | ({338: [extra]} if extra >= 0 else {})
    data = b"".join(blocks)
    entries = b""
    for tag, values in sorted(tags.items()):
        packed = struct.pack(f">{len(values)}H", *values).ljust(4, b"\0")
        if len(packed) > 4:
            data, packed = data + packed, struct.pack(">I", 8 + len(data))
        entries += struct.pack(">HHI", tag, 3, len(values)) + packed
    return b"MM" + struct.pack(">HI", 42, 8 + len(data)) + data + struct.pack(">H", len(tags)) + entries + bytes(4)


def tiff_cases() -> dict[str, bytes]:
    rgb = Image.fromarray(samples(3))
    return {
        "rgb.tif": saved(rgb, "TIFF"),
        "big.tif": saved(rgb, "TIFF", big_tiff=True),
        "lzw_alpha.tif": saved(Image.fromarray(samples(4)), "TIFF", compression="tiff_lzw"),
        "grey_alpha.tif": saved(Image.fromarray(samples(2)), "TIFF", compression="packbits"),
        "jpeg.tif": saved(rgb, "TIFF", compression="jpeg"),
        "fax.tif": saved(rgb.convert("1"), "TIFF", compression="group4"),
        "cmyk.tif": saved(Image.frombytes("CMYK", rgb.size, samples(4).tobytes()), "TIFF"),
        "pages.tiff": saved(rgb.convert("L"), "TIFF", save_all=True, append_images=[ImageOps.invert(rgb)]),
        "orientation_6.tif": saved(rgb, "TIFF", compression="tiff_adobe_deflate", tiffinfo={274: 6}),
        "orientation_7_palette.tif": saved(rgb.quantize(40), "TIFF", compression="tiff_lzw", tiffinfo={274: 7}),
        "white_is_zero.tif": tiff(samples(1), 0),
        "grey_16.tif": tiff(samples(1, 16), 1),
        "tiles_16.tif": tiff(samples(3, 16), 2, tiled=True),
        "planes.tif": tiff(samples(4), 2, extra=2, planes=True),
        "infrared.tif": tiff(samples(4), 2, extra=0),
        "premultiplied.tif": tiff(np.asarray(Image.fromarray(samples(4)).convert("RGBa")), 2, extra=1),
    }


def bmp(pixels: Any, header: bytes, *, gap: bytes = b"") -> bytes:
    """`gap` is what lies between the header and the pixels."""
    rows = b"".join(row.tobytes() + bytes(-row.nbytes % 4) for row in pixels)
    start = struct.pack("<I", 4 + len(header)) + header + gap
    return b"BM" + struct.pack("<III", 14 + len(start) + len(rows), 0, 14 + len(start)) + start + rows


def bmp_cases() -> dict[str, bytes]:
    rgb = Image.fromarray(samples(3))

    def header(bits: int, compression: int, height: int = HEIGHT) -> bytes:
        return struct.pack("<iiHHI20x", WIDTH, height, 1, bits, compression)

    return {
        "rgb.bmp": saved(rgb, "BMP"),
        "palette.bmp": saved(rgb.quantize(40), "BMP"),
        "grey_1.bmp": saved(rgb.convert("1"), "BMP"),
        "padding_byte.bmp": saved(Image.fromarray(samples(4)), "BMP"),
        "top_down_gap.bmp": bmp(samples(3), header(24, 0, -HEIGHT), gap=bytes(10)),
        "alpha_v3.bmp": bmp(samples(4), header(32, 3) + struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)),
        "rgb_565.bmp": bmp(samples(1, 16), header(16, 3), gap=struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        "os2.bmp": bmp(samples(1), struct.pack("<4H", WIDTH, HEIGHT, 1, 8), gap=samples(3).tobytes()[:768]),
    }


def decoded(content: bytes) -> Any:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    if image.mode.startswith("I;16"):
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
    (CASES / "optional").mkdir(exist_ok=True)
    for name, content in (webp_cases() | tiff_cases() | bmp_cases()).items():
        (CASES / "optional" / name).write_bytes(content)
        decoded(content).save(CASES / "optional" / f"{name}.ppm")
    for kind in ["GIF", "PPM", "ICO", "AVIF"]:
        (CASES / "foreign" / kind).write_bytes(saved(Image.new("RGB", (16, 16) if kind == "ICO" else (2, 2)), kind))


if __name__ == "__main__":
    main()
