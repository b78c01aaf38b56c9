"""What --emit STAGE -o NAME.mlir writes is a model for every command, and --typical-dim."""

import json
import re

import numpy as np
import pytest
from gpu_support import DEVICES, find_drivers
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from support import inspect, run_model, tenon

RANDOM = np.random.default_rng(4)
STAGES = ["import", "simplify", "layout", "fuse", "schedule", "plan"]
X = RANDOM.normal(size=(2, 3, 12, 12)).astype(np.float32)


@pytest.fixture
def network(tmp_path):
    model = parse("""(float[n,3,12,12] x) => (float[n,100,40] y) {
        c = Conv(x, filter)
        r = Relu(c)
        rows = Constant<value = int64[3] {0, 20, 100}>()
        flat = Reshape(r, rows)
        t = Transpose<perm = [0,2,1]>(flat)
        s = MatMul(t, flat)
        p = Softmax(s)
        mixed = MatMul(p, t)
        y = MatMul(mixed, dense) }""")
    shapes = {"filter": (20, 3, 3, 3), "dense": (20, 40)}
    add_weights(model, {k: RANDOM.normal(0, 0.1, v).astype(np.float32) for k, v in shapes.items()})
    return save(model, tmp_path)


def stop_after(stage, model, *flags):
    path = model.with_name(f"{stage}.mlir")
    tenon("compile", model, "--emit", stage, "-o", path, *flags)
    return path


@pytest.mark.parametrize("stage", STAGES)
def test_every_command_goes_on_from_a_stage(stage, network, tmp_path):
    staged = stop_after(stage, network)
    expected = run_onnxruntime(network, {"x": X})
    network.unlink()
    assert_same(run_model(staged, [X], tmp_path), expected, 1e-5)
    tenon("check", staged)
    assert json.loads(tenon("bench", staged, "--iterations", 1, "--json").stdout)["median_us"] > 0
    assert inspect(staged)["inputs"][0]["name"] == "x"
    tenon("convert", staged, "-o", tmp_path / "back.tenon")
    assert_same(run_model(tmp_path / "back.tenon", [X], tmp_path), expected, 1e-5)


@pytest.mark.parametrize(
    "flags", [[], ["--grad", "@weights"], ["--device", "webgpu"]], ids=["cpu", "grad", "gpu"]
)
def test_stopping_after_every_stage_gives_the_same_object(flags, network, tmp_path):
    staged = stop_after("import", network)
    staged = stop_after("simplify", staged, *flags)
    for stage in STAGES[2:]:
        staged = stop_after(
            stage, staged, *(flags if stage == "layout" and "--device" in flags else [])
        )
    objects = []
    for model, own in (network, flags), (staged, []):
        tenon("compile", model, *own, "-o", tmp_path / "net.o")
        objects.append((tmp_path / "net.o").read_bytes())
    assert objects[0] == objects[1]


@pytest.mark.parametrize("device", DEVICES)
def test_a_plan_for_a_gpu_runs(device, network, tmp_path):
    find_drivers()
    staged = stop_after("plan", network, "--device", device)
    assert_same(run_model(staged, [X], tmp_path), run_onnxruntime(network, {"x": X}), 1e-5)


@pytest.mark.parametrize("flags", [["--cpu", "baseline"], ["--dim", "n=2"], ["--grad", "x"]])
def test_a_flag_that_comes_too_late_is_refused(flags, network):
    assert flags[0] in tenon("inspect", stop_after("layout", network), *flags, status=1).stderr


def test_a_plan_that_was_edited_is_proved_again(network):
    staged = stop_after("plan", network, "--dim", "n=1")
    staged.write_text(re.sub(r"buffer offset \d+", "buffer offset 0", staged.read_text()))
    assert "overlap" in tenon("inspect", staged, status=1).stderr


def bench_shape(model, *flags):
    report = json.loads(tenon("bench", model, "--iterations", 1, "--json", *flags).stdout)
    return report["inputs"][0]["shape"]


def test_reports_go_by_the_typical_size(network, tmp_path):
    flags = ["--typical-dim", "n=5"]
    tenon("compile", network, *flags, "-o", tmp_path / "net.so")
    for model, own in (network, flags), (tmp_path / "net.so", []):
        assert "at n = 5" in tenon("inspect", model, *own).stdout
        assert bench_shape(model, *own) == [5, 3, 12, 12]
    assert "[5, 3, 12, 12]" in tenon("check", network, *flags).stdout
    assert "did you mean" in tenon("inspect", network, "--typical-dim", "nn=5", status=1).stderr


@pytest.mark.parametrize("streams", [False, True])
def test_a_guessed_length_outlasts_the_strides(streams, tmp_path):
    state = "Neg" if streams else "ReduceSum"
    model = parse(f"""(float[1,1,samples] x, float[1,8] h) => (y, next) {{
        next = {state}(h)
        a = Conv<strides = [20]>(x, first)
        y = Conv<strides = [16]>(a, second) }}""")
    shapes = {"first": (8, 1, 20), "second": (8, 8, 16)}
    add_weights(model, {name: np.ones(shape, np.float32) for name, shape in shapes.items()})
    positions = bench_shape(save(model, tmp_path))[2] // 320
    assert positions == 1 if streams else 48 <= positions < 96
