"""split_models.py TEST FOLDER: saves each model in ONNX's text form as FOLDER/NAME.onnx.

A model starts at a line `#--- NAME OPSET`, which stands for its header.
"""

import re
import sys
from pathlib import Path

import onnx

source, folder = Path(sys.argv[1]), Path(sys.argv[2])
folder.mkdir(parents=True, exist_ok=True)
_, *parts = re.split(r"^#--- (\S+) (\d+)$", source.read_text(), flags=re.MULTILINE)
for name, opset, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')
    onnx.save(model, folder / f"{name}.onnx")
