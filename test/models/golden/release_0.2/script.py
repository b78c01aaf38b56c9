"""A program against what release 0.2 adds to the Python package."""

from pathlib import Path

import numpy as np
import tenon

REPEAT = Path(__file__).parent / "repeat.json"

model = tenon.compile(REPEAT)
first, second = model(np.int64(2)), model(np.int64(3))
assert first.tolist() == [2, 2] and second.tolist() == [3, 3, 3]
assert tenon.compile(REPEAT, max_sizes={"y": 4})(np.int64(1)).tolist() == [1]

seeded = tenon.compile(REPEAT.with_name("seeded.json"), seed=7)
assert seeded().tolist() == [7, 0, 0, 0] and seeded.get_seed() == (7, 1)
seeded.set_seed(8, call=2)
assert seeded().tolist() == [8, 0, 2, 0]

joined = tenon.compile(REPEAT.with_name("listed.onnx"), lengths={"parts": 2})
assert joined(np.ones(1, np.float32), np.zeros(2, np.float32)).tolist() == [1, 0, 0]

OWN = Path(__file__).parent / "own"
try:
    tenon.compile(OWN.with_suffix(".onnx"), operators=[OWN.with_suffix(".json")], link=[])
except OSError as error:
    assert "tenon_op_scale" in str(error)
else:
    raise AssertionError("no library has the function")
