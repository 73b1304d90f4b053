"""Draws the results that either `measure.py --json` recorded, and prints them as a Markdown table.

    python chart.py results/h100-serving.json ../../docs/serving.svg
    python chart.py results/h100.json ../../docs/performance.svg
"""

import argparse
import json
from html import escape
from pathlib import Path

Row = dict[str, dict[str, float]]
LEFT, UNIT, LONGEST, PITCH, TOP = 215, 170, 700, 24, 58
BARS = {"nereid": ("Nereid", "#0b7285"), "library": ("cuBLAS, cuDNN or PyTorch", "#adb5bd")}


def speedup(row: Row, who: str, over: str = "triton") -> float:
    return row[over]["ms"] / row[who]["ms"]


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, height: int, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height}" fill="{colour}"/>'


def draw(rows: dict[str, Row], title: str) -> str:
    most = max(speedup(row, who) for row in rows.values() for who in BARS if who in row)
    unit = min(UNIT, LONGEST / most)
    width, height = LEFT + unit * most + 60, TOP + PITCH * len(rows) + 26
    parts = [bar(0, 0, width, height, "white"), text(12, 22, title, size=15)]
    for index, (label, colour) in enumerate(BARS.values()):
        parts += [bar(LEFT + 90 * index, 35, 10, 10, colour), text(LEFT + 90 * index + 14, 44, label)]
    for index, (name, row) in enumerate(rows.items()):
        y, ratio = TOP + PITCH * index, speedup(row, "nereid")
        parts += [text(LEFT - 8, y + 13, name, "end"), bar(LEFT, y, unit * ratio, 13, BARS["nereid"][1]),
                  text(LEFT + unit * max(ratio, 1) + 5, y + 11, f"{ratio:.2f}", size=11)]
        if "library" in row:
            parts.append(bar(LEFT, y + 14, unit * speedup(row, "library"), 5, BARS["library"][1]))
    parts += [bar(LEFT + unit, TOP - 4, 1, PITCH * len(rows) + 6, "#212529"),
              text(LEFT + unit, height - 8, "Triton 3.6 = 1", "middle")]
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
            'font-family="sans-serif" fill="#212529">\n' + "\n".join(parts) + "\n</svg>\n")


def tabulate(rows: dict[str, Row]) -> str:
    lines = ["| Case | Nereid | Triton | Library | Against Triton | Against library | First call, ms | Triton's |",
             "|---|--:|--:|--:|--:|--:|--:|--:|"]
    for name, row in rows.items():
        rates = [f"{row[who]['rate']:.0f}" if who in row else "" for who in ("nereid", "triton", "library")]
        ratios = [f"{speedup(row, 'nereid', who):.2f}" if who in row else "" for who in ("triton", "library")]
        starts = [f"{row[who]['first_call_ms']:.0f}" for who in ("nereid", "triton")]
        lines.append("| " + " | ".join([f"`{name}`", *rates, *ratios, *starts]) + " |")
    return "\n".join(lines)


def sum_launches(case: dict) -> Row:
    """A case of the serving benchmark, in the yardstick's form."""
    times = {who: sum(launch[f"{who}_us"] for launch in case["launches"]) for who in ("nereid", "triton")}
    times |= {who: case[f"{who}_us"] for who in ("library", "floor") if f"{who}_us" in case}
    return {who: {"ms": us / 1e3} for who, us in times.items()}


def tabulate_times(rows: dict[str, Row]) -> str:
    lines = ["| Case | Nereid | Triton | Library | Floor | Against Triton |", "|---|--:|--:|--:|--:|--:|"]
    for name, row in rows.items():
        times = [f"{row[who]['ms'] * 1e3:.0f}" if who in row else "" for who in ("nereid", "triton", "library", "floor")]
        lines.append("| " + " | ".join([f"`{name}`", *times, f"{speedup(row, 'nereid'):.2f}"]) + " |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--title", default="Speed of the same kernel source on an H100")
    options = parser.parse_args()
    rows = json.loads(options.results.read_text())
    is_serving = all("launches" in row for row in rows.values())
    if is_serving:
        rows = {name: sum_launches(case) for name, case in rows.items()}
    options.picture.write_text(draw(rows, options.title))
    print(tabulate_times(rows) if is_serving else tabulate(rows))


if __name__ == "__main__":
    main()
