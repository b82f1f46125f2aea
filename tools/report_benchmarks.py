# /// script
# dependencies = ["matplotlib"]
# ///
"""Makes the table and the chart of docs/performance.md from several runs of `benchmarks/compare.py --json`.

    uv run tools/report_benchmarks.py run1.json run2.json run3.json [--chart docs/performance.svg]

Each figure is the median over the runs, and so is each ratio.
"""

import argparse
import collections
import json
import statistics
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt

MEASURES = ["compile", "run"]


class Times(NamedTuple):
    xla: float
    braze: float
    ratio: float


def medians(runs: list[Path]) -> tuple[dict[str, list[Times]], dict[str, list[str]]]:
    """The times of each workload, by measure, and the workloads of each group."""
    samples, groups = collections.defaultdict(list), collections.defaultdict(list)
    for row in (row for run in runs for row in json.loads(run.read_text())["rows"]):
        if row["name"] not in samples:
            groups[row["group"]].append(row["name"])
        samples[row["name"]].append([row[f"{measure}_s"] for measure in MEASURES])

    def median(pairs: tuple[list[float], ...]) -> Times:
        return Times(*map(statistics.median, zip(*((xla, ours, xla / ours) for xla, ours in pairs), strict=True)))

    return {name: [median(pairs) for pairs in zip(*rows, strict=True)] for name, rows in samples.items()}, groups


def print_table(times: dict[str, list[Times]], groups: dict[str, list[str]]) -> None:
    def print_mean(title: str, names: list[str]) -> None:
        ratios = zip(*([measure.ratio for measure in times[name]] for name in names), strict=True)
        print(f"| **{title}** |", *(f"| | **{statistics.geometric_mean(column):.3g}** |" for column in ratios))

    print("| Workload | Compile, ms: XLA | Braze | Ratio | Run, ms: XLA | Braze | Ratio |\n|---" + "|--:" * 6 + "|")
    for group, names in groups.items():
        for name in names:
            figures = [f"{figure:.3g}" for t in times[name] for figure in (t.xla * 1e3, t.braze * 1e3, t.ratio)]
            print(f"| `{name}` |", " | ".join(f"{float(figure):g}" for figure in figures), "|")
        if len(groups) > 1:
            print_mean(group.capitalize(), names)
    print_mean("Geometric mean", list(times))


def draw_chart(times: dict[str, list[Times]], path: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "braze"}
    figure, panels = plt.subplots(1, 2, sharey=True, figsize=(9, 1 + 0.24 * len(times)), layout="constrained")
    for number, (panel, measure) in enumerate(zip(panels, MEASURES, strict=True)):
        ratios = [measures[number].ratio for measures in times.values()]
        bars = panel.barh(list(times), [ratio - 1 for ratio in ratios], left=1, color="#b5651d")
        panel.bar_label(bars, [f"{ratio:.3g}" for ratio in ratios], padding=3, fontsize=8)
        panel.set(xscale="log", xlim=(0.4, 2 * max(ratios)), title=f"{measure.capitalize()}: times as fast as XLA:CPU")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.axvline(1, color="black", linewidth=0.8)
    panels[0].set_ylim(len(times) - 0.4, -0.6)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    times, groups = medians(options.runs)
    print_table(times, groups)
    if options.chart:
        draw_chart(times, options.chart)


if __name__ == "__main__":
    main()
