"""Writes two untrained graphs into the current folder: a GRU cell, and a classifier."""

import json
import random
from pathlib import Path
from typing import Any

Json = dict[str, Any]

WIDTH = 16


def matrix(name: str, rows: int | str, columns: int) -> Json:
    return {"name": name, "type": "f32", "shape": [rows, columns]}


def weight(name: str, rows: int, columns: int) -> Json:
    values = [random.uniform(-1, 1) / rows**0.5 for _ in range(rows * columns)]
    return {**matrix(name, rows, columns), "values": values}


def node(outputs: str, op: str, inputs: str, **attributes: object) -> Json:
    return {"op": op, "inputs": inputs.split(), "outputs": outputs.split(), **attributes}


def make_cell() -> Json:
    return {
        "inputs": [matrix("bit", "batch", 1), matrix("state", "batch", WIDTH)],
        "constants": [
            weight("gate_weight", 1 + WIDTH, 2 * WIDTH),
            weight("gate_bias", 1, 2 * WIDTH),
            weight("fresh_weight", 1 + WIDTH, WIDTH),
            weight("fresh_bias", 1, WIDTH),
        ],
        "nodes": [
            node("known", "concat", "bit state", axis=1),
            node("gate_product", "matmul", "known gate_weight"),
            node("gate_sum", "add", "gate_product gate_bias"),
            node("gates", "sigmoid", "gate_sum"),
            node("recall update", "split", "gates", axis=1),
            node("recalled", "mul", "recall state"),
            node("considered", "concat", "bit recalled", axis=1),
            node("fresh_product", "matmul", "considered fresh_weight"),
            node("fresh_sum", "add", "fresh_product fresh_bias"),
            node("fresh", "tanh", "fresh_sum"),
            node("difference", "sub", "fresh state"),
            node("change", "mul", "update difference"),
            node("next", "add", "state change"),
        ],
        "outputs": ["next"],
    }


def make_head() -> Json:
    return {
        "inputs": [matrix("states", "rows", WIDTH)],
        "constants": [weight("weight", WIDTH, 2), weight("bias", 1, 2)],
        "nodes": [
            node("product", "matmul", "states weight"),
            node("scores", "add", "product bias"),
        ],
        "outputs": ["scores"],
    }


if __name__ == "__main__":
    random.seed(0)
    Path("cell.json").write_text(json.dumps(make_cell()))
    Path("head.json").write_text(json.dumps(make_head()))
