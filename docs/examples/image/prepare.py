"""Writes classifier.onnx, labels.txt and picture.ppm into the current folder."""

import argparse
from pathlib import Path

import numpy as np
import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
stripes (float[1, 3, 224, 224] image) => (float[1, 4] logits) {
  differences = Conv (image, filters)
  sizes = Abs (differences)
  means = GlobalAveragePool (sizes)
  changes = Flatten (means)
  logits = Neg (changes)
}
"""
# A picture changes least along its stripes.
DIRECTIONS = {"horizontal": (0, 1), "vertical": (1, 0), "falling": (1, 1), "rising": (-1, 1)}


def make_stripes() -> tuple[list[str], np.ndarray]:
    filters = np.zeros((len(DIRECTIONS), 3, 3, 3), np.float32)
    for position, (down, right) in enumerate(DIRECTIONS.values()):
        filters[position, :, 1 + down, 1 + right] = 1
        filters[position, :, 1 - down, 1 - right] = -1
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.append(onnx.numpy_helper.from_array(filters, "filters"))
    onnx.save(model, "classifier.onnx")
    y, x, colour = np.indices((300, 400, 3))
    picture = 128 + 100 * np.sin((x + y) / 4 + colour)
    return [f"{direction} stripes" for direction in DIRECTIONS], picture.astype(np.uint8)


def export_resnet18() -> tuple[list[str], np.ndarray]:
    """Needs timm and scikit-learn, and downloads 45 MB of weights."""
    import timm
    import torch
    from sklearn.datasets import load_sample_image

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    names = {"input_names": ["image"], "output_names": ["logits"]}
    torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), "classifier.onnx", **names)
    classes = timm.data.ImageNetInfo()
    return [classes.index_to_description(k) for k in range(1000)], load_sample_image("china.jpg")


if __name__ == "__main__":
    networks = {"stripes": make_stripes, "resnet18": export_resnet18}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=networks, nargs="?", default="stripes")
    labels, picture = networks[parser.parse_args().network]()
    Path("labels.txt").write_text("".join(f"{label}\n" for label in labels))
    header = f"P6\n{picture.shape[1]} {picture.shape[0]}\n255\n"
    Path("picture.ppm").write_bytes(header.encode() + picture.tobytes())
