"""Running statistics, and a network's two modes in one object, against PyTorch."""

import copy
import importlib

import numpy as np
import pytest
import torch
from gpu_support import DEVICES, find_drivers
from loaded_model import LoadedModel
from loaded_tape import Tape, TapeError, link_for_training
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from python_support import tenon as package
from support import build_program, execute, inspect, run_model, tenon
from torch import nn
from torch.nn.functional import cross_entropy

find_drivers()

TRAINING = ["--grad", "@weights", "--loss", "cross-entropy"]


def make_network(seed=0, classes=5):
    torch.manual_seed(seed)
    layers = [nn.Conv2d(2, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Tanh(), nn.AvgPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(72, 24), nn.BatchNorm1d(24, momentum=0.3), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(24, classes))


def export(network, path, training):
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    example = (torch.randn(4, 2, 6, 6),)
    program = torch.export.export(
        copy.deepcopy(network).train(training), example, None, dynamic_shapes=shapes
    )
    torch.export.save(program, path)
    return path


def make_batch(size):
    return torch.randn(size, 2, 6, 6) + 0.5, torch.randint(5, (size,))


def assert_close(actual, expected):
    expected = expected.detach().numpy()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


def assert_all_close(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, value in expected.items():
        assert_close(actual[name], value)


def train(network, steps, take_step):
    """Takes the same steps in PyTorch, on batches of changing sizes."""
    optimizer = torch.optim.SGD(network.parameters(), 0.05, momentum=0.9)
    for step in range(steps):
        images, classes = make_batch(5 + step % 3)
        optimizer.zero_grad()
        loss = cross_entropy(network.train()(images), classes)
        loss.backward()
        optimizer.step()
        assert_close(take_step(images.numpy(), classes.numpy()), loss)


def stepper(tape):
    def take_step(images, classes):
        _, loss = tape.call(images, classes, outputs=2)
        value = tape.read(loss)
        tape.backward(loss)
        tape.step(0.05, 0.9)
        return value

    return take_step


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modes")
    return [export(make_network(), folder / f"{k}.pt2", k == "train") for k in ("train", "eval")]


@pytest.fixture(scope="module")
def library(files):
    return link_for_training(
        files[0], files[0].parent, "--eval", files[1], *TRAINING, "--verify-each"
    )


WAYS = {"cpu": [], **{device: ["--device", device] for device in DEVICES}}


@pytest.mark.parametrize("flags", WAYS.values(), ids=WAYS)
def test_a_context_starts_from_the_first_values(files, tmp_path, flags):
    model = LoadedModel(files[0], tmp_path, *flags)
    names = [state["name"] for state in inspect(files[0])["states"]]
    for _ in range(2):
        network = make_network()
        for size in 3, 6:
            assert_all_close(
                {name: model.get_state(k) for k, name in enumerate(names)},
                dict(network.named_buffers()),
            )
            images, _ = make_batch(size)
            assert_close(model(images.numpy())[0], network(images))
        model.reset()


@pytest.mark.parametrize("way", ["compiled", "reference", "library", "gradients"])
def test_run_starts_from_the_first_values(files, tmp_path, monkeypatch, way):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # They must outlive the weights of the module.
    model, flags = (
        files[0],
        {"reference": ["--reference"], "gradients": ["--grad", "8.bias"]}.get(way, []),
    )
    if way == "library":
        model = tmp_path / "net.so"
        tenon("compile", files[0], "--cpu=native", "--weights=file", "-o", model)
    network, (images, _) = make_network(), make_batch(4)
    assert_close(run_model(model, [images.numpy()], tmp_path, *flags)[0], network(images))
    for position, state in enumerate(inspect(files[0])["states"]):
        assert_close(
            np.load(tmp_path / "outputs" / f"state_{position}.npy"),
            network.get_buffer(state["name"]),
        )


def test_first_values_take_the_type_of_their_states(files):
    model = package.compile(files[0], state_type="f16", flags=["--weights=file"])
    for _ in range(2):
        variance = model.get_state()["1.running_var"]
        assert variance.dtype == np.float16 and variance.tolist() == [1] * 8
        model(make_batch(4)[0])
        assert model.get_state()["1.running_var"].max() < 1
        model.reset()


def test_training_follows_pytorch_and_scores_the_same(library):
    network, tape = make_network(), Tape(library)
    buffers = {name for name, info in tape.list_parameters().items() if info.is_buffer}
    assert buffers == dict(network.named_buffers()).keys()
    for _ in range(2):
        train(network, 6, stepper(tape))
        assert_all_close(tape.values(), network.state_dict())
        tape.set_training(False)
        for size in 2, 9, 4:
            images, classes = make_batch(size)
            scores = network.eval()(images)
            assert_close(tape.read(tape.call(images.numpy())[0]), scores)
            _, loss = tape.call(images.numpy(), classes.numpy(), outputs=2)
            assert_close(tape.read(loss), cross_entropy(scores, classes))
        with pytest.raises(TapeError, match="called with training off"):
            tape.backward(loss)
        assert_all_close(tape.values(), network.state_dict())
        # Both start again without momentum.
        values, tape = tape.values(), Tape(library)
        for name, value in values.items():
            tape.assign(name, value)


@pytest.mark.parametrize("flags", [["-O0"], ["--device", "opencl"]], ids=["O0", "opencl"])
def test_one_mode_is_enough_for_training(files, tmp_path, flags):
    network, tape = make_network(), Tape(link_for_training(files[0], tmp_path, *TRAINING, *flags))
    train(network, 3, stepper(tape))
    assert_all_close(tape.values(), network.state_dict())
    with pytest.raises(TapeError, match="has only one mode; compile it with --eval"):
        tape.set_training(False)


def test_gradients_accumulate_over_calls_that_each_update_the_statistics(library):
    """Calls outnumber updates and then do not, so packed parameters are kept, renewed and left."""
    network, tape = make_network(), Tape(library)
    optimizer = torch.optim.SGD(network.parameters(), 0.05)
    for calls in 3, 4, 1, 1, 2, 1:
        optimizer.zero_grad()
        batches = [make_batch(4 + call) for call in range(calls)]
        losses = [tape.call(x.numpy(), y.numpy(), outputs=2)[1] for x, y in batches]
        for loss, (images, classes) in zip(losses, batches, strict=True):
            tape.backward(loss)
            cross_entropy(network(images), classes).backward()
        assert_all_close(tape.gradients(), {k: p.grad for k, p in network.named_parameters()})
        optimizer.step()
        tape.step(0.05)
        assert_all_close(tape.values(), network.state_dict())


def test_kept_parameters_follow_an_assignment_and_a_load(library, tmp_path):
    tape, (images, _) = Tape(library), make_batch(3)
    tape.set_training(False)
    tape.save(tmp_path / "first")
    other = make_network(seed=1).eval()

    def check(network):
        for _ in range(3):
            assert_close(tape.read(tape.call(images.numpy())[0]), network(images))

    check(make_network().eval())
    for name, value in other.state_dict().items():
        tape.assign(name, value.numpy())
    check(other)
    tape.load(tmp_path / "first")
    check(make_network().eval())


def test_a_checkpoint_has_the_buffers(library, tmp_path):
    network, tape, resumed = make_network(), Tape(library), Tape(library)
    train(network, 2, stepper(tape))
    tape.save(tmp_path / "checkpoint")
    resumed.load(tmp_path / "checkpoint")
    images, classes = make_batch(5)
    for each in tape, resumed:
        stepper(each)(images.numpy(), classes.numpy())
    np.testing.assert_equal(resumed.values(), tape.values())
    assert resumed.values()["6.num_batches_tracked"] == 3
    with pytest.raises(TapeError, match='"1.running_mean" is a buffer'):
        tape.read(tape.parameter("1.running_mean"), "gradient")


def test_a_call_that_fails_leaves_the_buffers(library):
    tape, (images, classes) = Tape(library), make_batch(4)
    with pytest.raises(TapeError, match="out of range"):
        tape.call(images.numpy(), classes.numpy() + 5, outputs=2)
    assert_all_close(tape.values(), make_network().state_dict())


def test_statistics_cost_no_backward_work(files):
    described = inspect(files[0], "--eval", files[1], "--grad", "*")
    weights = [f"grad_{name}" for name, _ in make_network().named_parameters()]
    assert [port["name"] for port in described["backward"]["outputs"]][1:] == weights
    assert described["states"] == [] and described["evaluate"]["steps"]


def test_the_typed_entry_points_take_the_buffers(files, library):
    network, folder = make_network(), files[0].parent
    images = torch.linspace(-1, 1, 144).reshape(2, 2, 6, 6)
    source = """
        #include "model.h"
        #include <stdio.h>
        int main(void) {
          float images[144], scores[10];
          tenon_context *context;
          for (int k = 0; k < 144; ++k) images[k] = -1 + 2 * (float)k / 143;
          if (tenon_context_create(&model_module, NULL, &context) ||
              model_run(context, 2, images, scores)) return 1;
          for (int k = 0; k < 10; ++k) printf("%.9g ", scores[k]);
          void (*volatile linked)(void) = (void (*)(void))model_evaluate;
          return !linked;
        }"""
    scores = execute(build_program(source, [folder / "model.o"], folder, flags=["-lm"])).stdout
    assert_close(np.float32(scores.split()).reshape(2, 5), network.eval()(images))


@pytest.mark.parametrize("has_evaluation", [True, False])
def test_python_trains_and_then_runs_with_the_result(files, has_evaluation):
    second = files[1] if has_evaluation else None
    model = package.compile(files[0], eval=second, grad="@weights", loss="cross-entropy", threads=1)
    network, parameters = make_network(), dict(model.parameters)
    velocities = dict.fromkeys(parameters, 0)

    def take_step(images, classes):
        (_, loss), pullback = model.vjp(images, classes, **parameters)
        for name, gradient in pullback().items():
            velocities[name] = 0.9 * velocities[name] + gradient
            parameters[name] = parameters[name] - 0.05 * velocities[name]
        return loss

    train(network, 4, take_step)
    assert_all_close(parameters | model.get_state(), network.state_dict())
    trained = copy.deepcopy(network.train(not has_evaluation).state_dict())
    images, classes = make_batch(3)
    scores = network(images)
    assert_close(copy.copy(model)(images, **parameters), scores)
    assert_close(model(images, target=classes, **parameters)[1], cross_entropy(scores, classes))
    assert_all_close(model.get_state(), dict(network.named_buffers()))

    model.reset()
    first = make_network().train(not has_evaluation)
    assert_all_close(model.get_state(), dict(first.named_buffers()))
    assert_close(model(images), first(images))
    assert_close(model(images, **trained), scores)
    with pytest.raises(TypeError, match='there is no input "9.weight"'):
        model(images, **parameters, **{"9.weight": 0})
    with pytest.raises(ValueError, match='state "1.running_var"'):
        model.set_state({"1.running_var": np.ones(3, np.float32)})


def test_a_module_holds_the_statistics_as_buffers():
    network, shapes = make_network(), ({0: torch.export.Dim.DYNAMIC},)
    model = package.compile(
        network, make_batch(4)[0], dynamic_shapes=shapes, grad="@weights", eval=True, threads=1
    )
    assert all(part.training for part in network.modules())
    module = importlib.import_module("tenon.torch").Module(model)
    optimizer = torch.optim.SGD(module.parameters(), 0.05, momentum=0.9)

    def take_step(images, classes):
        optimizer.zero_grad()
        loss = cross_entropy(module(torch.tensor(images)), torch.tensor(classes))
        loss.backward()
        optimizer.step()
        return loss.detach().numpy()

    train(network, 3, take_step)
    images, _ = make_batch(3)
    assert_close(module.eval()(images).numpy(), network.eval()(images))
    assert_all_close({k: x.numpy() for k, x in module.state_dict().items()}, network.state_dict())


def test_dropout_is_only_for_training(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(72, 200), nn.Dropout(0.5))
    paths = [export(network, tmp_path / f"{mode}.pt2", mode) for mode in (True, False)]
    tape = Tape(link_for_training(paths[0], tmp_path, "--eval", paths[1], "--grad", "@weights"))
    images, _ = make_batch(4)
    expected, dropped = network.eval()(images), tape.read(tape.call(images.numpy())[0])
    assert 0.4 < (dropped == 0).mean() < 0.6
    assert_close(dropped, 2 * expected * torch.tensor(dropped != 0))
    tape.set_training(False)
    assert_close(tape.read(tape.call(images.numpy())[0]), expected)


def test_the_modes_may_name_their_dimensions_and_formulas_apart(tmp_path):
    """Slices this many deep give extents so long that they get names."""

    def write(name, dim, cuts):
        steps = [
            f"cut{k} = Slice(x{k}, one, most, one, two) x{k + 1} = Concat<axis = 1>(cut{k}, x{k}) "
            for k in range(cuts)
        ]
        text = f"""(float[2, {dim}] x0) => (float[] y) <int64[1] one = {{1}}, int64[1] two = {{2}},
          int64[1] most = {{40}}> {{ {"".join(steps)}
            sum = ReduceSum(x{cuts}, one)
            y = Mul(sum, w) }}"""
        (tmp_path / name).mkdir()
        return save(add_weights(parse(text), {"w": np.float32([2, 3, 4])}), tmp_path / name)

    paths = write("train", "length", 5), write("eval", "n", 6)
    model = package.compile(paths[0], eval=paths[1], grad="w", flags=["--verify-each"], threads=1)
    for length in 9, 50:
        x = np.arange(2 * length, dtype=np.float32).reshape(2, length)
        trained, evaluated = (run_onnxruntime(path, {"x0": x})[0] for path in paths)
        y, pullback = model.vjp(x)
        assert_same([y, pullback()["w"]], [trained, trained.sum(0) / model.parameters["w"]])
        assert_same([model(x), model(x, w=2 * model.parameters["w"])], [evaluated, 2 * evaluated])


def test_a_saved_stage_keeps_both_modes(files, tmp_path):
    saved = tmp_path / "saved.mlir"
    tenon("compile", files[0], "--eval", files[1], *TRAINING, "--emit=simplify", "-o", saved)
    network, tape = make_network(), Tape(link_for_training(saved, tmp_path, *TRAINING))
    train(network, 2, stepper(tape))
    tape.set_training(False)
    images, _ = make_batch(3)
    assert_close(tape.read(tape.call(images.numpy())[0]), network.eval()(images))


@pytest.mark.parametrize(
    "network, message",
    [
        (lambda: make_network(seed=1), 'weight "0.weight" has other values than in the model for'),
        (lambda: make_network(classes=6), "is f32[input_dim0, 6] here, but f32[input_dim0, 5] in"),
        (lambda: nn.Sequential(make_network()), 'training has no weight "0.0.weight"'),
    ],
)
def test_another_network_is_refused(files, tmp_path, network, message):
    other = export(network(), tmp_path / "other.pt2", False)
    error = tenon("inspect", files[0], "--eval", other, *TRAINING, status=1).stderr
    assert f"{other}: " in error and message in error


def test_misuse_is_refused(files):
    swapped = tenon("inspect", files[1], "--eval", files[0], *TRAINING, status=1).stderr
    assert '"1.running_mean" is a state here, but not in the model for training' in swapped
    assert "needs --grad" in tenon("inspect", files[0], "--eval", files[1], status=2).stderr
    assert "only buffers" in tenon("inspect", files[0], "--grad", "*_var", status=1).stderr
