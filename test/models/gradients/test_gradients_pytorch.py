"""Compiled gradients against PyTorch's: of layers, of complex functions and of real networks."""

import warnings

import numpy as np
import onnx
import pytest
import torch
from gradient_support import assert_gradients, run_gradients
from pretrained import fetch, image_inputs, text_inputs
from support import convert, node, run_model, write_graph


def compare(model, inputs, output, leaves, folder, *flags, tolerance=1e-4):
    """Backpropagates one random cotangent from `output` to `leaves`, here and in `model`."""
    seed = torch.randn_like(output)
    gradients = torch.autograd.grad(output, list(leaves.values()), seed)
    expected = {name: g.resolve_conj().numpy() for name, g in zip(leaves, gradients, strict=True)}
    _, actual = run_gradients(
        model, inputs, folder, list(leaves), *flags, cotangents=[seed.numpy()]
    )
    assert_gradients(actual, expected, tolerance)


def export(function, x, folder, layer=None):
    """`layer` has the weights that `function` uses. Their names start with "layer."."""

    class Model(torch.nn.Module):
        def forward(self, x):
            return function(x)

    model = Model()
    model.layer = layer
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Folding would transpose and rename the weights.
        options = {"dynamo": False, "do_constant_folding": False, "opset_version": 17}
        torch.onnx.export(model.eval(), (x,), folder / "layer.onnx", input_names=["x"], **options)
    return folder / "layer.onnx"


def randomize(layer):
    """The exporter merges weights that are equal, as fresh ones often are."""
    for weight in layer.parameters():
        torch.nn.init.uniform_(weight, -0.5, 0.5)
    return layer.eval()


IMAGE, SEQUENCE = (2, 4, 11, 10), (5, 2, 8)
LAYERS = {
    "strided": (IMAGE, lambda nn: nn.Conv2d(4, 6, (3, 4), (2, 3), (1, 2))),
    "dilated": (IMAGE, lambda nn: nn.Conv2d(4, 6, 3, 2, 2, dilation=2, groups=2)),
    "depthwise": (IMAGE, lambda nn: nn.Conv2d(4, 8, 5, 2, 2, groups=4)),
    "patches": (IMAGE, lambda nn: nn.Conv2d(4, 6, 4, 4)),
    "reflected": (IMAGE, lambda nn: nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect")),
    "transposed": (IMAGE, lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2)),
    "average": (IMAGE, lambda nn: nn.AvgPool2d(3, 2, 1, count_include_pad=False)),
    "batch_norm": (IMAGE, lambda nn: nn.BatchNorm2d(4)),
    "group_norm": (IMAGE, lambda nn: nn.GroupNorm(2, 4)),
    "bilinear": (IMAGE, lambda nn: nn.Upsample(scale_factor=1.5, mode="bilinear")),
    "activations": (IMAGE, lambda nn: nn.Sequential(nn.GELU(), nn.Mish(), nn.PReLU(4), nn.SiLU())),
    "lstm": (SEQUENCE, lambda nn: nn.LSTM(8, 6, 2, bidirectional=True)),
    "gru": (SEQUENCE, lambda nn: nn.GRU(8, 6)),
    "encoder": (SEQUENCE, lambda nn: nn.TransformerEncoderLayer(8, 2, 16)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, tmp_path):
    torch.manual_seed(0)
    shape, make = LAYERS[name]
    layer, x = randomize(make(torch.nn)), torch.randn(shape, requires_grad=True)

    def apply(x):
        return layer(x)[0] if name in ("lstm", "gru") else layer(x)

    leaves = {"x": x, **dict(layer.named_parameters("layer"))}
    model = export(apply, x, tmp_path, layer)
    compare(model, [x.detach().numpy()], apply(x), leaves, tmp_path)


TIES = {
    "relu": lambda x: x.relu(),
    "clamp": lambda x: x.clamp(-1, 1),
    "maximum": lambda x: x.maximum(x.flip(-1)),
    "abs": lambda x: x.abs(),
    "amax": lambda x: x.amax((1, 3)),
    "prod": lambda x: x.prod(-1),
}


ACTIVATIONS = ["CELU", "ELU", "Hardtanh", "LeakyReLU", "Mish", "ReLU6", "SELU", "Softplus"]


@pytest.mark.parametrize("name", [*TIES, *ACTIVATIONS, "MaxPool2d"])
def test_ties_and_zeros(name, tmp_path):
    function = TIES.get(name) or getattr(torch.nn, name)(*[3, 2, 1] if name == "MaxPool2d" else [])
    torch.manual_seed(0)
    x = torch.randint(-2, 3, (2, 3, 6, 5)).float().requires_grad_()
    model = export(function, x, tmp_path)
    compare(model, [x.detach().numpy()], function(x), {"x": x}, tmp_path)


UNARY = ["abs", "conj", "cos", "cosh", "exp", "imag", "log", "real", "sin", "sqrt", "tan", "tanh"]


@pytest.mark.parametrize(
    ("op", "types"),
    [(op, ["complex64"]) for op in UNARY]
    + [(op, ["complex64", "complex64"]) for op in ["div", "matmul", "mul", "pow"]]
    + [(op, ["f32", "complex128"]) for op in ["concat", "mul", "sub"]]
    + [("complex", ["f32", "f32"])],
)
def test_complex(op, types, tmp_path):
    torch.manual_seed(0)
    dtypes = {"f32": torch.float32, "complex64": torch.complex64, "complex128": torch.complex128}
    named = dict(zip("ab", types, strict=False))
    leaves = {k: torch.randn(3, 3, dtype=dtypes[t], requires_grad=True) for k, t in named.items()}
    operands, attributes = list(leaves.values()), {"axis": 0} if op == "concat" else {}
    output = torch.cat(operands) if op == "concat" else getattr(torch, op)(*operands)
    ports = {name: (dtype, [3, 3]) for name, dtype in named.items()}
    nodes = [node(op, list(named), "y", **attributes)]
    model = write_graph(tmp_path / "model.json", ports, nodes, ["y"])
    arrays = [operand.detach().numpy() for operand in operands]
    compare(model, arrays, output.resolve_conj(), leaves, tmp_path, "--complex-grad", "torch")


@pytest.mark.parametrize("loss", ["mse", "cross-entropy"])
def test_loss(loss, tmp_path):
    torch.manual_seed(0)
    layer, x = torch.nn.Conv2d(4, 3, 1), torch.randn(IMAGE)
    if loss == "mse":
        target, function = torch.randn_like(layer(x)), torch.nn.functional.mse_loss
    else:
        target, function = torch.randint(3, (2, 11, 10)), torch.nn.functional.cross_entropy
        target[0, 0] = -100
    model, arrays = export(layer, x, tmp_path, layer), [x.numpy(), target.numpy()]
    leaves = dict(layer.named_parameters("layer"))
    compare(model, arrays, function(layer(x), target), leaves, tmp_path, "--loss", loss)


def load_weights(graph):
    arrays = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
    return {
        name: torch.tensor(array, requires_grad=True)
        for name, array in arrays.items()
        if array.dtype == np.float32
    }


@pytest.mark.pretrained
def test_resnet18(tmp_path):
    """The exporter has folded the batch norms, so PyTorch runs the file's own nodes, and Tenon
    takes them as a graph, which does not claim to be the network that was exported.

    Of two million activations a few lie within rounding error of a kink. Falling on the other side
    there moves a gradient by percents, even between PyTorch's own f32 and f64. So PyTorch is given
    Tenon's activations, once they are seen to be the same but for rounding.
    """
    functional = torch.nn.functional
    operators = {
        "Add": lambda a, x, y: x + y,
        "Conv": lambda a, x, w, b: functional.conv2d(x, w, b, a["strides"], a["pads"][:2]),
        "Flatten": lambda a, x: x.flatten(1),
        "Gemm": lambda a, x, w, b: functional.linear(x, w, b),
        "GlobalAveragePool": lambda a, x: x.mean((2, 3), keepdim=True),
        "MaxPool": lambda a, x: functional.max_pool2d(x, 3, 2, 1),
    }
    torch.manual_seed(0)
    path, inputs = fetch("resnet18"), image_inputs()
    graph = onnx.load(path).graph
    leaves = {"image": torch.tensor(inputs["image"], requires_grad=True)}
    leaves |= load_weights(graph)
    values = dict(leaves)
    names = [step.output[0] for step in graph.node if step.op_type == "Relu"]
    # The forward pass has its filters as parameters, and so computes them directly too.
    flags = ["--no-winograd", *(f"--output-tensor={name}" for name in names)]
    activations = run_model(path, inputs, tmp_path, *flags)
    for step in graph.node:
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in step.attribute}
        operands = [values[name] for name in step.input]
        if step.op_type == "Relu":
            x, ours = operands[0], torch.tensor(activations.pop(0))
            torch.testing.assert_close(ours, x.relu(), rtol=0, atol=1e-5 * float(ours.max()))
            values[step.output[0]] = ours + (x - x.detach()) * (ours > 0)
        else:
            values[step.output[0]] = operators[step.op_type](attributes, *operands)
    graph_file = convert(path, tmp_path / "resnet18.tenon")
    compare(graph_file, inputs, values["logits"], leaves, tmp_path, tolerance=1e-3)


@pytest.mark.pretrained
def test_minilm(tmp_path):
    functional = torch.nn.functional
    torch.manual_seed(0)
    path, inputs = fetch("minilm"), text_inputs(batch=2, length=48)
    graph = onnx.load(path).graph
    leaves = load_weights(graph)
    weights = {n.name: leaves[name] for n in graph.node for name in n.input if name in leaves}

    def dense(x, name):
        return x @ weights[f"{name}/MatMul"] + weights[f"{name}/Add"]

    def normalize(x, name):
        scale, shift = weights[f"{name}/LayerNorm/Mul"], weights[f"{name}/LayerNorm/Add_1"]
        return functional.layer_norm(x, (384,), scale, shift, 1e-12)

    ids, mask, types = (torch.tensor(array) for array in inputs.values())
    lookups = {"word": ids, "token_type": types, "position": torch.arange(ids.shape[1])}
    x = sum(weights[f"/embeddings/{kind}_embeddings/Gather"][at] for kind, at in lookups.items())
    x = normalize(x, "/embeddings")
    for layer in (f"/encoder/layer.{number}" for number in range(6)):
        heads = (
            dense(x, f"{layer}/attention/self/{role}").unflatten(-1, (12, 32)).transpose(1, 2)
            for role in ["query", "key", "value"]
        )
        mixed = functional.scaled_dot_product_attention(*heads, mask.bool()[:, None, None])
        mixed = dense(mixed.transpose(1, 2).flatten(2), f"{layer}/attention/output/dense")
        x = normalize(x + mixed, f"{layer}/attention/output")
        hidden = functional.gelu(dense(x, f"{layer}/intermediate/dense"))
        x = normalize(x + dense(hidden, f"{layer}/output/dense"), f"{layer}/output")
    # The exporter has transposed and renamed the matrices, and these are the file's own.
    compare(convert(path, tmp_path / "minilm.tenon"), inputs, x, leaves, tmp_path, tolerance=1e-3)
