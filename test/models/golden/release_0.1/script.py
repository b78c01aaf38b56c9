"""A program against the Python package of release 0.1. Usage: script.py FOLDER_TO_WRITE"""

import copy
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import tenon
import tenon.backend

HERE = Path(__file__).parent
POINTS = np.array([[1, 0, 0], [1, 1, 1]], np.float32)
RESULT = [[11, 22], [19, 32]]


def check_calls(folder: Path) -> None:
    library = folder / "net.so"
    tenon.compile(HERE / "affine.json", library=library, flags=["--weights", "file"], device="cpu")
    model = tenon.load(library, name="net", weights=folder / "net.weights", threads=1, variant=None)
    assert isinstance(model, tenon.Model) and model.name == "net" and model.variant
    (info,) = model.inputs
    assert isinstance(info, tenon.TensorInfo)
    assert (info.name, info.dtype, info.shape) == ("/Input.1", np.float32, (None, 3))
    assert [output.name for output in model.outputs] == ["y"]
    assert model(POINTS).tolist() == model(**{"/Input.1": POINTS}).tolist() == RESULT
    y = np.empty((2, 2), np.float32)
    assert model(POINTS.tolist(), out=y) is y and y.tolist() == RESULT

    for argument, exception in (POINTS.astype(np.float64), TypeError), (POINTS.T, ValueError):
        try:
            model(argument)
            raise AssertionError(exception)
        except exception:
            pass


def check_options() -> None:
    contents = (HERE / "affine.json").read_bytes()
    model = tenon.compile(contents, dims={"batch": 2}, outputs=["product"], threads=2)
    assert model(POINTS).tolist() == [[1, 2], [9, 12]]
    assert tenon.compile(contents, shapes={"/Input.1": (5, 3)}).outputs[0].shape == (5, 2)
    assert tenon.compile(contents, constants={"/Input.1": POINTS})().tolist() == RESULT
    try:
        tenon.compile(b"no model")
        raise AssertionError(tenon.__version__)
    except tenon.CompileError:
        pass


def check_state() -> None:
    pairs = {"total": "next_total", "past": "next_past"}
    model = tenon.compile(HERE / "stream.json", state=pairs, max_dims={"length": 4})
    assert [info.name for info in model.states] == ["total", "past"]
    model.set_state({"total": np.array([5, 5], np.float32)})
    assert model([1, 10], 1).tolist() == [6]
    twin = copy.copy(model)
    model.reset()
    assert twin.get_state()["past"].tolist() == [1, 10] and not model.get_state()["past"].size


def check_gradients() -> None:
    model = tenon.compile(HERE / "affine.json", grad="@weights", loss="mse")
    assert model.parameters["b"].tolist() == [10, 20]
    (y, loss), pullback = model.vjp(POINTS, target=np.array([[10, 20], [20, 30]], np.float32))
    assert y.tolist() == RESULT and loss == 2.5
    assert pullback()["b"].tolist() == [0, 2] and pullback(np.float32(2))["b"].tolist() == [0, 4]


def check_backend() -> None:
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(header + "g (float[2] x) => (float[2] y) { y = Neg (x) }")
    x = np.array([1, -2], np.float32)
    assert tenon.backend.supports_device("CPU") and tenon.backend.is_compatible(model)
    prepared = tenon.backend.prepare(model)
    assert isinstance(prepared, tenon.backend.PreparedModel)
    for outputs in [
        prepared.run([x]),
        tenon.backend.run_model(model, [x]),
        tenon.backend.Backend.run_model(model, [x]),
        tenon.backend.run_node(model.graph.node[0], [x]),
    ]:
        assert outputs[0].tolist() == [-1, 2]


check_calls(Path(sys.argv[1]))
check_options()
check_state()
check_gradients()
check_backend()
