"""Writes an untrained CNN, and scikit-learn's 8x8 digits, into the current folder."""

import numpy as np
import onnx
from sklearn.datasets import load_digits

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
digits (float[batch, 1, 8, 8] images) => (float[batch, 10] scores) {
  edges = Conv <pads = [1, 1, 1, 1]> (images, first_weight, first_bias)
  active_edges = Relu (edges)
  strokes = Conv <pads = [1, 1, 1, 1]> (active_edges, second_weight, second_bias)
  active_strokes = Relu (strokes)
  pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (active_strokes)
  features = Flatten (pooled)
  scores = Gemm <transB = 1> (features, last_weight, last_bias)
}
"""
LAYERS = {"first": (16, 1, 3, 3), "second": (32, 16, 3, 3), "last": (10, 32 * 4 * 4)}
HELD_OUT = 360


def write_model(random: np.random.Generator) -> None:
    model = onnx.parser.parse_model(GRAPH)
    for layer, shape in LAYERS.items():
        bound = np.prod(shape[1:]) ** -0.5
        for name, size in ((f"{layer}_weight", shape), (f"{layer}_bias", shape[:1])):
            values = random.uniform(-bound, bound, size).astype(np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, "digits.onnx")


def write_samples(random: np.random.Generator) -> None:
    """Each sample is 65 bytes: its pixels, from 0 to 16, and its digit."""
    samples = np.column_stack(load_digits(return_X_y=True)).astype(np.uint8)
    random.shuffle(samples)
    samples[:HELD_OUT].tofile("held_out.bin")
    samples[HELD_OUT:].tofile("training.bin")


if __name__ == "__main__":
    write_model(np.random.default_rng(0))
    write_samples(np.random.default_rng(0))
