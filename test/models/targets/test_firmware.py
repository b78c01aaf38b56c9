"""What firmware leaves out and gets back, and what it takes of flash and RAM."""

import itertools
import json
import re

import numpy as np
import pytest
from loaded_model import Status
from machines import MACHINES, MICROCONTROLLERS, count_flash, on_machines
from onnx_support import add_weights, parse, save
from support import SHARED_MODELS, SOURCE, execute, inspect, tenon
from toolchains import needs

RUNTIME_BUDGET = 6000
M4 = MACHINES["cortex-m4"].flags
LOOKUP = """(int32[2] at) => (float[2] y) <float[3] table = {5, 6, 7}> {
  [lookup_node] y = Gather(table, at) }"""
HEAD = """#include "board.h"
#include "model.h"
#include <string.h>
#include <tenon/profile.h>
char memory[MODEL_CONTEXT_SIZE + MODEL_WORKSPACE_SIZE];
int32_t at[3];
float y[2];
"""
CALL = """int run_model(void) {
  tenon_context *context;
  tenon_status status = tenon_context_create_in(&model_module, 0, memory, sizeof(memory), &context);
  return status ? status : model_run(context, at, y);
}"""
REPORT = r"""
static void say(const char *text) { board_write(text, strlen(text)); board_write("\n", 1); }
static void hear(void *self, const tenon_step *step) { (void)self; say(step->name); }

int run_model(void) {
  tenon_context *context;
  size_t size;
  if (tenon_context_create_in(&model_module, 0, memory, sizeof(memory), &context))
    return 1;
  say(tenon_module_metadata(&model_module, &size) && size ? "metadata" : "none");
  say(tenon_module_input(&model_module, 0)->name);
  model_run(context, at, (float *)(at + 1));
  say(tenon_context_error(context));
  at[1] = 3;
  model_run(context, at, y);
  say(tenon_context_error(context));
  at[1] = 2;
  if (tenon_context_profile(context, hear, 0))
    say(tenon_context_error(context));
  tenon_status status = model_run(context, at, y);
  say(tenon_context_error(context));
  return status || y[0] != 5 || y[1] != 7;
}"""


def build(machine, text, folder, *flags):
    tenon("compile", save(parse(LOOKUP), folder), *machine.flags, *flags, "-o", folder / "model.o")
    (folder / "main.c").write_text(HEAD + text)
    return machine.build(folder, folder / "main.c", folder / "model.o")


@on_machines("cortex-m4")
def test_the_runtime_is_small_and_has_no_text(machine, tmp_path):
    empty = count_flash(build(machine, "int run_model(void) { return 0; }", tmp_path))
    program = build(machine, CALL, tmp_path)
    assert machine.start(program) == b""
    added = count_flash(program) - empty - count_flash(tmp_path / "model.o")
    print(f"{added} bytes")
    assert added <= RUNTIME_BUDGET
    execute("llvm-objcopy-22", "-Obinary", program, tmp_path / "image")
    assert not re.search(
        rb"[a-z]{2,} [a-z]{2,} |lookup_node|TNMD|TENON_", (tmp_path / "image").read_bytes()
    )
    assert not re.search("div|strcmp|malloc", execute("llvm-nm-22", program).stdout)


@on_machines("cortex-m4")
def test_without_diagnostics_a_failure_is_the_name_of_its_status(machine, tmp_path):
    assert machine.start(build(machine, REPORT, tmp_path)).decode().splitlines() == [
        *("none", "at", "TENON_OVERLAP", "TENON_INDEX_OUT_OF_RANGE", "TENON_INVALID_ARGUMENT", ""),
    ]


@on_machines("cortex-m4")
def test_diagnostics_bring_back_metadata_messages_and_profiles(machine, tmp_path):
    program = build(machine.with_diagnostics(), REPORT, tmp_path, "--diagnostics")
    metadata, _, overlap, index, step, success = machine.start(program).decode().splitlines()
    assert (metadata, step, success) == ("metadata", "lookup_node", "")
    assert 'output 0 "y" overlaps input 0 "at"' in overlap
    assert "lookup_node" in index and "index 3 is out of range" in index


@on_machines("cortex-m4")
def test_the_model_and_the_runtime_need_not_agree_on_diagnostics(machine, tmp_path):
    lines = machine.start(build(machine.with_diagnostics(), REPORT, tmp_path)).decode().splitlines()
    assert lines[3] == "an index is out of range" and "compile it with --diagnostics" in lines[4]
    lines = machine.start(build(machine, REPORT, tmp_path, "--diagnostics")).decode().splitlines()
    assert lines[3:5] == [f"TENON_{Status.INDEX_OUT_OF_RANGE.name}", "lookup_node"]


@on_machines("cortex-m4", "cortex-m55")
def test_the_keyword_spotter_fits_in_its_flash(machine, tmp_path):
    model = SHARED_MODELS / "kws_int8.tflite"
    if not model.exists():
        pytest.skip(f"needs {model}")
    inputs, like = {"input_1": np.zeros((1, 49, 10, 1), np.int8)}, [np.zeros(12, np.int8)]
    measured = machine.measure(model, inputs, like, tmp_path, "--shape", "input_1=1x49x10x1")
    assert measured.flash < 47_000


@on_machines(*MICROCONTROLLERS)
def test_a_board_counts_instructions_exactly(machine, tmp_path):
    """The last loop outlasts the first word of an MPS board's clock."""
    step = "addi %0, %0, -1\\nbnez %0, 1b" if "rv32" in machine.cpu else "subs %0, #1\\nbne 1b"
    syntax, register = ("", "r") if "rv32" in machine.cpu else (".syntax unified\\n", "l")
    (tmp_path / "main.c").write_text(f"""#include "board.h"
      int run_model(void) {{
        for (int i = 0; i < 4; ++i) {{
          uint32_t turns, clocks[2][2];
          board_read(&turns, sizeof(turns));
          board_read_clock(clocks[0]);
          __asm__ volatile("{syntax}1: {step}" : "+{register}"(turns) : : "cc", "memory");
          board_read_clock(clocks[1]);
          board_write(clocks, sizeof(clocks));
        }}
        return 0;
      }}""")
    turns = np.uint32([1, 2, 1001, 90_000_007])
    options = ["-icount", f"shift={machine.clock.shift}"]
    written = machine.start(machine.build(tmp_path, tmp_path / "main.c"), turns.tobytes(), *options)
    clocks = np.frombuffer(written, np.uint32).reshape(-1, 2, 2)
    counts = [machine.clock.count_instructions(*pair) for pair in clocks]
    assert [count - counts[0] for count in counts] == [2 * (int(n) - 1) for n in turns]


@pytest.fixture
def layers(tmp_path):
    """The last two convolutions are alike, and so share their code."""
    text = """(float[1, 3, 16, 16] x) => (float[1, 8, 1, 1] y) {
      [first] a = Conv <pads = [1, 1, 1, 1]> (x, w1)
      [second] b = Conv <pads = [1, 1, 1, 1]> (a, w2)
      [third] c = Conv <pads = [1, 1, 1, 1]> (b, w3)
      [pool] y = GlobalMaxPool (c) }"""
    random = np.random.default_rng(0)
    depths = {"w1": 3, "w2": 8, "w3": 8}
    weights = {name: random.random((8, depth, 3, 3), "f4") for name, depth in depths.items()}
    return save(add_weights(parse(text), weights), tmp_path)


def test_inspect_gives_the_flash_that_the_object_has(layers, tmp_path):
    tenon("compile", layers, *M4, "-o", tmp_path / "model.o")
    firmware = inspect(layers, *M4)["firmware"]
    nodes = {node["name"]: node for node in firmware["nodes"]}
    assert firmware["flash_bytes"] == count_flash(tmp_path / "model.o")
    symbols = execute("llvm-nm-22", "-Std", tmp_path / "model.o").stdout
    code = sum(map(int, re.findall(r"(\d+) . model\.kernel", symbols)))
    assert sum(node["code_bytes"] for node in nodes.values()) == code
    weights = [nodes[name]["weight_bytes"] for name in ["first", "second", "third", "pool"]]
    assert weights == [4 * 8 * 9 * depth for depth in [3, 8, 8, 0]]
    header = (tmp_path / "model.h").read_text()
    for part in ["context", "stack"]:
        assert f"MODEL_{part.upper()}_SIZE {firmware[part + '_bytes']}\n" in header
    table = tenon("inspect", layers, *M4).stdout.split("Bytes by node\n")[1].splitlines()[1:]
    assert sum(int(line.split()[0]) for line in table) == firmware["flash_bytes"]
    assert "firmware" not in inspect(layers)


def test_inspect_gives_the_arena_in_use_where_buffers_overlap(layers):
    described = inspect(layers, *M4)
    buffers = described["arena"]["buffers"]
    spans = [set(range(buffer["offset"], buffer["offset"] + buffer["size"])) for buffer in buffers]
    assert any(buffer["overwrites"] is not None for buffer in buffers)
    most = {}
    for number, step in enumerate(described["steps"]):
        live = [k for k, b in enumerate(buffers) if b["first_step"] <= number <= b["last_step"]]
        used = len(set().union(*(spans[k] for k in live)))
        assert step["arena_bytes"] == used
        most[step["name"]] = max(most.get(step["name"], 0), used)
        for one, other in itertools.combinations(live, 2):
            is_declared = one == buffers[other]["overwrites"] or other == buffers[one]["overwrites"]
            assert bool(spans[one] & spans[other]) == is_declared
        if step["scratch"] is not None:
            assert step["scratch"] - len(described["inputs"] + described["outputs"]) in live
    assert any(step["scratch"] is not None for step in described["steps"])
    assert {node["name"]: node["arena_bytes"] for node in described["firmware"]["nodes"]} == most
    assert described["arena"]["lower_bound"] <= max(most.values())


@needs("node")
def test_the_page_draws_each_buffer_apart_and_with_its_step(layers):
    page = SOURCE / "compiler" / "tools" / "page"
    script = "".join(
        (page / name).read_text() for name in ["elements.js", "schedule.js", "pictures.js"]
    )
    script += f"""
      const document = {{
        createElementNS: () => ({{ setAttribute() {{}}, addEventListener() {{}}, append() {{}} }}),
      }};
      const schedule = makeSchedule({json.dumps(inspect(layers, *M4))}, []), boxes = [];
      drawBuffers(schedule, (...box) => void boxes.push(box));
      console.log(JSON.stringify([boxes, schedule.buffers.map((b) => ownerOf(b)?.name)]));"""
    boxes, owners = json.loads(execute("node", input=script).stdout)
    assert all(owners) and len(boxes) > 2
    for one, other in itertools.combinations(boxes, 2):
        common = [
            min(one[k] + one[k + 1], other[k] + other[k + 1]) - max(one[k], other[k])
            for k in (0, 2)
        ]
        assert min(common) < 1e-9
