"""Draws docs/images/speed.svg from the table of steps in docs/reference/speed.md. Run it after changing that table."""

import math
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
# The workload, four other cells, and then a ratio with its range.
RESULT = re.compile(r"^\| `([\w-]+)` (?:\|[^|]*){4}\| ([\d.]+) \(([\d.]+)-([\d.]+)\)", re.MULTILINE)
TICKS = (0.5, 1, 2, 5, 10, 20)
WIDTH, LEFT, TOP, ROW = 700, 100, 56, 26


def x_of(ratio: float) -> int:
    return round(LEFT + 125 * math.log(ratio / TICKS[0]))


def line(x1: int, y1: int, x2: int, y2: int, style: str) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" {style}/>'


def label(x: int, y: int, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'


def main() -> None:
    page = (DOCS / "reference/speed.md").read_text()
    results = RESULT.findall(page.partition("## Training steps")[2].partition("\n## ")[0])
    bottom = TOP + ROW * len(results)
    shapes = [
        label(10, 20, "A training step's speed on two cores, over the faster of PyTorch and JAX"),
        label(10, 40, "Dot: median. Blue line: range of the rounds."),
    ]
    for tick in TICKS:
        shapes.append(line(x_of(tick), TOP, x_of(tick), bottom, f'stroke="{"#555" if tick == 1 else "#ddd"}"'))
        shapes.append(label(x_of(tick), bottom + 16, f"{tick:g}x", "middle"))
    for row, (name, median, low, high) in enumerate(results):
        y = TOP + ROW * row + ROW // 2
        shapes.append(label(LEFT - 8, y + 4, name, "end"))
        shapes.append(line(x_of(float(low)), y, x_of(float(high)), y, 'stroke="#1f5fbf" stroke-width="2"'))
        shapes.append(f'<circle cx="{x_of(float(median))}" cy="{y}" r="5" fill="#1f5fbf"/>')
        shapes.append(label(WIDTH - 20, y + 4, f"{median}x", "end"))
    size = f'width="{WIDTH}" height="{bottom + 26}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    (DOCS / "images/speed.svg").write_text("\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
