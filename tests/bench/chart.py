"""The single reads as a bar chart."""

import statistics

import matplotlib.figure

from .harness import short
from .peers import OURS


def draw(workloads, path):
    figure = matplotlib.figure.Figure(figsize=(9, 3), layout="constrained")
    for axes, (title, times) in zip(figure.subplots(1, len(workloads)), workloads.items(), strict=True):
        medians = sorted(
            ((statistics.median(samples), name) for name, samples in times.items()), reverse=True
        )
        values, names = zip(*medians, strict=True)
        bars = axes.barh(names, values, color=["#d95f02" if name == OURS else "#9aa5b1" for name in names])
        axes.bar_label(bars, [short(value) for value in values], padding=3)
        axes.set(title=f"{title}: µs a record", xlim=(0, max(values) * 1.15), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
