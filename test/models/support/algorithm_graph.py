"""One graph that takes every path of sorting, scans and suppression, with exact results."""

from pathlib import Path

import numpy as np
from support import node, write_graph


def write_algorithms(folder: Path, boxes: int) -> tuple[Path, dict[str, np.ndarray]]:
    """With over 1,024 boxes, a CPU's suppression ends in its tree."""
    random = np.random.default_rng(0)
    corners = random.integers(0, 1000, (1, boxes, 2))
    inputs = {
        "x": random.integers(-99, 99, (3, 301)).astype("f"),
        "wide": random.integers(-(2**20), 2**20, 301),
        "boxes": np.concatenate([corners, corners + 32], axis=2).astype("f"),
        "scores": random.random((1, 2, boxes), "f"),
        "overlap": np.array(0.1, "f"),
        "limit": np.array(boxes),
    }
    nodes = [
        node("sort", "x", "best", count=5, largest=True),
        node("sort", "x", "order"),
        node("sort", "wide", "wide_order"),
        node("scan", "x", "sums", function="add", axis=1, reversed=True),
        node("scan", "x", "lows", function="min", axis=0, exclusive=True),
        node("scan", "wide", "wide_sums", function="add", axis=0),
        node("suppress", "boxes scores overlap limit", "kept", most=boxes),
        node("suppress", "boxes scores overlap limit overlap", "few", most=9),
    ]
    declared = {
        name: (f"{x.dtype.kind}{8 * x.itemsize}", list(x.shape)) for name, x in inputs.items()
    }
    outputs = [one["outputs"][0] for one in nodes]
    return write_graph(folder / "algorithms.json", declared, nodes, outputs), inputs
