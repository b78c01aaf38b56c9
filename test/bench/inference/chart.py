"""Draws each engine's speed on each network, as a multiple of ONNX Runtime's."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from inference.tables import Results

COLORS = {"Tenon": "#2f6fd6", "ORT": "#8a94a3", "OpenVINO": "#e39a35", "IREE": "#4fb39b"}

# Longer bars are cut, so that one outlier does not flatten the rest. Their labels say so.
LONGEST_BAR = 4.0


def draw_chart(results: Results, path: Path) -> None:
    speeds = {name: s for name, s in results.speeds.items() if "ORT" not in s.refusals}
    engines = ["Tenon", *results.peers]
    height = 0.8 / len(engines)
    figure = Figure((9, 1.2 + 0.15 * len(engines) * len(speeds)), layout="constrained")
    panels = figure.subplots(1, len(results.peaks), sharex=True, sharey=True, squeeze=False)[0]
    for panel, threads in zip(panels, results.peaks, strict=True):
        for order, engine in enumerate(engines):
            times = [
                (s.seconds["ORT", threads], s.seconds.get((engine, threads)))
                for s in speeds.values()
            ]
            ratios = [reference / time if time else 0 for reference, time in times]
            bars = panel.barh(
                [row - 0.4 + (order + 0.5) * height for row in range(len(speeds))],
                [min(ratio, LONGEST_BAR) for ratio in ratios],
                height * 0.9,
                color=COLORS[engine],
                label=engine,
            )
            if engine != "ORT":
                labels = [
                    f"{'… ' * (ratio > LONGEST_BAR)}{ratio:.2f}" if ratio else "fails"
                    for ratio in ratios
                ]
                weight = "bold" if engine == "Tenon" else "normal"
                panel.bar_label(bars, labels, padding=2, fontsize=7, fontweight=weight)
        panel.axvline(1, color=COLORS["ORT"], linewidth=0.6, zorder=0)
        panel.set_title(f"{threads} thread{'s' * (threads > 1)}", fontsize=10)
        panel.set_xlabel("Speed relative to ONNX Runtime (longer is faster)", fontsize=9)
        panel.set_yticks(range(len(speeds)), list(speeds))
        panel.set_ylim(len(speeds) - 0.5, -0.5)
        panel.margins(x=0.14)
        panel.tick_params(labelsize=9, left=False)
        panel.spines[["top", "right"]].set_visible(False)
    handles, names = panels[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=len(engines), frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
