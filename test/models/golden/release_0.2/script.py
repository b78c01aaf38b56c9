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

stream = tenon.compile(
    REPEAT.with_name("cache.json"),
    outputs="tw*[::2]",
    state={"past": "present"},
    state_type="f16",
    max_dims={"length": 8},
)
stream.set_state({"past": np.float16([10, 20])})
assert stream(np.float32([1, 2])).tolist() == [20, 2]
assert stream.get_state()["past"].dtype == np.float16

OWN = Path(__file__).parent / "own"
try:
    tenon.compile(OWN.with_suffix(".onnx"), operators=[OWN.with_suffix(".json")], link=[])
except OSError as error:
    assert "tenon_op_scale" in str(error)
else:
    raise AssertionError("no library has the function")
