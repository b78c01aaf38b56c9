"""Products and their memory on microcontrollers, against LiteRT and ONNX Runtime."""

import re

import numpy as np
import onnx_graphs
import pytest
from machines import MACHINES, MICROCONTROLLERS, on_machines
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from small_networks import make_network
from support import execute, inspect, list_seeds, run_model, tenon
from tflite_support import SAME, VALID, Quantized, run_litert
from tiny_networks import TINY_NETWORKS, Network, make_random_network

M4 = MACHINES["cortex-m4"].flags


def check(machine, model, folder, *flags):
    path, graph = model.save(folder), model.main
    expected = run_litert(path, graph.feeds)
    names = [graph.stored.tensors[index].name for index in graph.stored.inputs]
    inputs = dict(zip(names, graph.feeds, strict=True))
    assert_same(machine.run(path, inputs, expected, folder, "--verify-each", *flags), expected)


@on_machines(*MICROCONTROLLERS)
@pytest.mark.parametrize("seed", list_seeds(10))
def test_a_random_network(machine, seed, tmp_path):
    check(machine, make_random_network(seed), tmp_path)


@on_machines(*MICROCONTROLLERS)
def test_a_dense_layer_rounds_as_doubles_do(machine, tmp_path):
    """A tenth or a sixth of a sum is a tie only once the product has been rounded to a double."""
    net = Network()
    graph, random = net.graph, net.random
    x = graph.input(np.arange(-128, 128).reshape(-1, 1), Quantized(np.int8, 1))
    codes, biases = np.arange(1, 25).reshape(-1, 1), random.integers(-300, 300, 24)
    for scales, step in [(1, 2), (1, 6), (1, 10), (3, 70), (random.uniform(0.01, 1, 24), 7)]:
        weights = graph.constant(codes, Quantized(np.int8, scales))
        bias = graph.constant(biases, Quantized(np.int32, scales))
        graph.show("FULLY_CONNECTED", x, weights, bias, to=Quantized(np.int8, step, 3))
    check(machine, net.model, tmp_path)
    assert "__aeabi_d" not in execute("llvm-nm-22", tmp_path / "model.o").stdout


@on_machines(*MICROCONTROLLERS)
@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_onnx_rounds_ties_to_even_and_saturates(machine, kind, tmp_path):
    model = parse(
        f"""({kind}[256, 1] x) => ({kind}[256, 24] y)
            <float one = {{1}}, float step = {{8}}, {kind} zero = {{0}}, {kind} odd = {{7}}> {{
          y = QLinearMatMul (x, one, odd, w, one, zero, step, odd)
        }}"""
    )
    add_weights(model, {"w": np.arange(24, dtype=kind).reshape(1, 24)})
    inputs = {"x": np.arange(256).astype(kind).reshape(256, 1)}
    expected = run_onnxruntime(model, inputs)
    assert_same(machine.run(save(model, tmp_path), inputs, expected, tmp_path), expected)


# Each has the shapes of an input and of its filter, and the attributes of a convolution.
CONVOLUTIONS = [
    ((2, 5, 31), (7, 5, 4), "pads = [3, 1], strides = [2]"),
    ((1, 24, 40), (24, 1, 31), "pads = [15, 15], group = 24"),
    ((1, 3, 6, 5, 7), (6, 3, 3, 2, 3), "pads = [1, 0, 1, 1, 1, 0]"),
    ((1, 12, 9, 8), (18, 4, 3, 3), "pads = [2, 2, 2, 2], dilations = [2, 2], group = 3"),
    ((1, 6, 9, 8), (12, 1, 3, 3), "pads = [1, 1, 1, 1], group = 6"),
    ((1, 70, 5, 4), (67, 70, 3, 3), "pads = [1, 1, 1, 1]"),
    ((1, 9, 2, 1), (9, 1, 7, 7), "pads = [3, 3, 3, 3], group = 9"),
    ((1, 4, 3, 3), (1, 4, 1, 1), "pads = [2, 0, 0, 1]"),
]


@on_machines(*MICROCONTROLLERS)
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
def test_convolutions_of_every_rank_and_grouping(machine, dtype, tmp_path):
    """ONNX's are channels-first, so no window is one run of memory."""
    random, kind = np.random.default_rng(0), np.dtype(dtype).name.replace("float32", "float")
    inputs, weights, ports, results, nodes = {}, {"zero": dtype(9)}, [], [], []
    for n, (shape, window, attributes) in enumerate(CONVOLUTIONS):
        inputs[f"x{n}"] = random.integers(-128, 128, shape).astype(dtype)
        weights[f"w{n}"] = random.integers(-128, 128, window).astype(dtype)
        ports.append(f"{kind}{list(shape)} x{n}")
        results.append(
            f"{'float' if kind == 'float' else 'int32'}[{','.join('?' * len(shape))}] y{n}"
        )
        op, zero = ("Conv", "") if kind == "float" else ("ConvInteger", ", zero")
        nodes.append(f"y{n} = {op} <{attributes}> (x{n}, w{n}{zero})")
    text = f"({', '.join(ports)}) => ({', '.join(results)}) {{ {' '.join(nodes)} }}"
    model = add_weights(parse(text), weights)
    # Sums of such whole numbers are exact in f32 too.
    expected = run_onnxruntime(model, inputs)
    assert_same(machine.run(save(model, tmp_path), inputs, expected, tmp_path), expected)


@on_machines("cortex-m4", "cortex-m55")
@pytest.mark.parametrize("seed", list_seeds(4))
def test_a_random_onnx_graph(machine, seed, tmp_path):
    graph = onnx_graphs.generate(seed)
    inputs, expected = {x.name: x.values for x in graph.inputs}, [y.values for y in graph.outputs]
    graph.check(machine.run(save(graph.finish(), tmp_path), inputs, expected, tmp_path))


@on_machines("cortex-m55")
def test_helium_keeps_nan_and_powers_of_two(machine, tmp_path):
    model = parse(
        """(float[16] x, int8[16] q) => (bool[16] less, bool[16] most, float[16] active,
                                       float[16] real, int32[16] whole, int32[16] twice)
           <float one = {1}, float zero = {0}, float quarter = {0.25}, float four = {4},
            int8 point = {-2}, int32 two = {2}> {
          less = Less (x, one)
          most = LessOrEqual (x, zero)
          active = Relu (x)
          real = DequantizeLinear (q, quarter, point)
          scaled = Mul (real, four)
          whole = Cast <to = 6> (scaled)
          twice = Max (whole, two)
        }"""
    )
    x = np.float32([np.nan, -1, 0, 0.5, 1, 2, np.nan, -np.inf] * 2)
    inputs = {"x": x, "q": np.arange(-8, 8, dtype=np.int8)}
    expected = run_onnxruntime(model, inputs)
    assert_same(machine.run(save(model, tmp_path), inputs, expected, tmp_path), expected)


@pytest.mark.parametrize(
    ("cpu", "wanted"),
    [
        ("cortex-m0", r"add\s+r11, r\d"),
        ("cortex-m4", r"smlad.*smlatt.*smmulr"),
        ("cortex-m7", r"smlad.*smlatt.*smmulr"),
        ("cortex-m33", r"smlad.*smlatt.*smmulr"),
        ("cortex-m55", r"vmlava\.s8.*vmullt\.s16.*vrmulh"),
        ("cortex-m85", r"vmlava\.s8.*vmullt\.s16.*vrmulh"),
    ],
)
def test_each_core_uses_its_instructions(cpu, wanted, tmp_path):
    flags = ["--target", "arm-none-eabi" + "hf" * (cpu != "cortex-m0"), "--cpu", cpu]
    path = TINY_NETWORKS["ds_cnn"]().save(tmp_path)
    assert re.search(wanted, tenon("compile", path, *flags, "--emit", "asm").stdout, re.DOTALL)


def test_helium_reads_no_further_than_a_short_row(tmp_path):
    net = Network()
    path = net.finish(net.convolve(net.input(1, 4, 4, 24), 8, (1, 1))).save(tmp_path)
    assembly = tenon("compile", path, *MACHINES["cortex-m55"].flags, "--emit", "asm").stdout
    assert "vldrbt.u8" in assembly


def count_flops(interface):
    return sum(step["flops"] * step["launches"] for step in interface["steps"])


@on_machines("cortex-m4")
def test_filters_of_zeros_cost_nothing(machine, tmp_path):
    def build(filters, dead):
        net = Network()
        x = net.input(1, 8, 8, 8)
        for _ in range(3):
            net.dead = dead
            x = net.convolve(x, filters, (1, 1))
            net.dead = 0
            x = net.convolve(x, None, padding=VALID)
        return net.classify(x, 3)

    check(machine, model := build(128, dead=0.8), tmp_path)
    sparse = inspect(model.save(tmp_path), *M4)
    third = inspect(build(44, dead=0).save(tmp_path), *M4)
    assert count_flops(sparse) < count_flops(third)
    assert sparse["weight_bytes"] < third["weight_bytes"]


def test_a_host_prunes_channels_too(tmp_path):
    net = Network(dead=0.6)
    x = net.convolve(net.input(1, 9, 9, 16), 96, (1, 1))
    x = net.add(x, net.convolve(net.convolve(net.convolve(x, 128), None), 96, (1, 1), relu=False))
    path = net.finish(net.convolve(net.pool(x, "MAX", (2, 2), (2, 2)), 24)).save(tmp_path)
    feeds = net.graph.feeds
    assert_same(run_model(path, feeds, tmp_path), run_litert(path, feeds))
    assert count_flops(inspect(path)) < 0.8 * count_flops(inspect(path, "-O0"))


def test_a_chain_of_layers_takes_little_more_than_one_map(tmp_path):
    path = TINY_NETWORKS["ds_cnn"]().save(tmp_path)
    assert inspect(path, *M4)["arena"]["size"] < 1.5 * 25 * 5 * 64


def find_least(path, *flags):
    message = tenon("inspect", path, *flags, "--memory-budget", 0, status=1).stderr
    return int(re.search(r"needs at least (\d+) of workspace", message)[1])


@on_machines("cortex-m4")
def test_a_budget_trades_work_for_room(machine, tmp_path):
    net = Network()
    x = net.convolve(net.input(1, 61, 30, 3), 24)
    x = net.add(x, net.convolve(net.convolve(x, None, (5, 5)), 24, (1, 1), relu=False))
    x = net.convolve(net.pool(x, "MAX", (3, 3), (2, 2), SAME), 16, stride=(2, 2))
    path = net.finish(net.convolve(x, 8)).save(tmp_path)
    usual, least = inspect(path, *M4), find_least(path, *M4)
    assert least < 0.7 * usual["arena"]["size"] < 61 * 30 * 24 * 2
    work = [count_flops(usual)]
    for budget in [(least + usual["arena"]["size"]) // 2, least]:
        plan = inspect(path, *M4, "--memory-budget", budget)
        assert plan["arena"]["size"] <= budget
        work.append(count_flops(plan))
        check(machine, net.model, tmp_path, f"--memory-budget={budget}")
    assert work[0] < work[1] < work[2]
    tenon("inspect", path, *M4, "--memory-budget", least - 1, status=1)


def test_an_early_output_is_not_computed_twice(tmp_path):
    net = Network()
    early = net.convolve(net.input(1, 64, 32, 3), 8)
    x = net.convolve(net.convolve(early, 32, (1, 1)), None, stride=(2, 2))
    path = net.finish(early, net.convolve(x, 4, (1, 1))).save(tmp_path)
    assert count_flops(inspect(path, *M4)) < 1.05 * count_flops(inspect(path, *M4, "-O0"))


def test_a_host_runs_in_patches_to_fit_a_budget(tmp_path):
    model, inputs = make_network(
        """(float[2, 3, 160, 96] image) => (float[2, 8, 20, 12] y) {
          stem = Conv <pads = [1, 1, 1, 1]> (image, w1)
          active = Relu (stem)
          wide = Conv <pads = [1, 1, 1, 1]> (active, w2)
          depthwise = Conv <pads = [2, 2, 2, 2], group = 32> (wide, w3)
          sum = Add (depthwise, active)
          pooled = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (sum)
          y = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (pooled, w4)
        }""",
        {"w1": (32, 3, 3, 3), "w2": (32, 32, 3, 3), "w3": (32, 1, 5, 5), "w4": (8, 32, 3, 3)},
        lambda random: {"image": random.standard_normal((2, 3, 160, 96), np.float32)},
    )
    path = save(model, tmp_path)
    budget = inspect(path)["arena"]["size"] // 4
    assert inspect(path, "--memory-budget", budget)["arena"]["size"] <= budget
    actual = run_model(path, inputs, tmp_path, "--memory-budget", budget, "--verify-each")
    assert_same(actual, run_onnxruntime(model, inputs), tolerance=1e-5)
