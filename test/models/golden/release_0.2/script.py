"""A program against what release 0.2 adds to the Python package."""

import sys
from pathlib import Path

import numpy as np
import tenon
import torch

REPEAT = Path(__file__).parent / "repeat.json"

model = tenon.compile(REPEAT)
first, second = model(np.int64(2)), model(np.int64(3))
assert first.tolist() == [2, 2] and second.tolist() == [3, 3, 3]
assert tenon.compile(REPEAT, max_sizes={"y": 4})(np.int64(1)).tolist() == [1]

seeded = tenon.compile(REPEAT.with_name("seeded.json"), seed=7)
assert seeded().tolist() == [7, 0, 0, 0] and seeded.get_seed() == (7, 1)
seeded.set_seed(8, call=2)
assert seeded().tolist() == [8, 0, 2, 0]

saved = tenon.Checkpoint({"w": np.float32([1, 2])}, scope="net", position=3)
saved.optimizer["w"] = tenon.OptimizerState(name="sgd", steps=3, moments=(np.float32([4, 5]),))
tenon.save_checkpoint(Path(sys.argv[1], "net.checkpoint"), saved)
loaded = tenon.load_checkpoint(Path(sys.argv[1], "net.checkpoint"), scope="net")
assert loaded["w"].tolist() == [1, 2] and (loaded.position, loaded.others) == (3, {})
assert loaded.optimizer["w"].moments[0].tolist() == [4, 5] and loaded.optimizer["w"].master is None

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

SUMMING = REPEAT.with_name("summing.json")
summing = tenon.compile(SUMMING, state={"sum": "next"}, grad="w", eval=SUMMING)
assert summing.vjp([1, 10])[1](sum=[5, 5])["w"].tolist() == [4, 40]
assert summing([1, 1], w=[1, 1]).tolist() == [-3, -31]
assert tenon.compile(REPEAT, memory_budget="1M")(np.int64(1)).tolist() == [1]

AFFINE = REPEAT.parents[1] / "release_0.1" / "affine.json"
x = np.float32([[1, 2, 3]])
assert tenon.compile(AFFINE, derivatives="/Input.1")(x)[1].tolist() == [[3, 7, 11]]
fitted = tenon.compile(AFFINE, grad="b", loss="mse")
fitted.set_next_order(tenon.compile(AFFINE, grad="b", loss="mse", order=2))
gradients, multiply = fitted.hvp(x, target=np.float32([[30, 50]]))
assert gradients["b"].tolist() == [2, -2] and multiply({"b": [1, 2]})["b"].tolist() == [1, 2]

rectifier = tenon.compile(
    torch.nn.ReLU(), example_inputs=(torch.ones(4),), dynamic_shapes=({0: torch.export.Dim("n")},)
)
assert rectifier(torch.tensor([-1.0, 2.0])).tolist() == [0, 2]

OWN = Path(__file__).parent / "own"
try:
    tenon.compile(OWN.with_suffix(".onnx"), operators=[OWN.with_suffix(".json")], link=[])
except OSError as error:
    assert "tenon_op_scale" in str(error)
else:
    raise AssertionError("no library has the function")
