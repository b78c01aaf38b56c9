"""The files of a module for the web: what is written or refused, how they load, and their types."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_support import add_weights, parse, save
from support import GOLDEN, SOURCE, execute, tenon
from web_support import compile_module

CLIENTS = GOLDEN / "release_0.2"
WASM = ["--target", "wasm32-wasip1"]
TSC = ["tsc", "--strict", "--target", "es2022", "--module", "node16"]
NAMES = ['a"b\\', "__proto__", "line\nfeed\u2028", "*/ </script> `${0}`", "then", "é😀", "0"]


def save_scaling(folder, seed=0):
    weights = np.random.default_rng(seed).standard_normal(50_000, np.float32)
    model = add_weights(parse("(float[1] x) => (y) { y = Mul (x, w) }"), {"w": weights})
    return save(model, folder), weights


@pytest.mark.parametrize("engine", ["node", "chromium"], indirect=True)
def test_weights_stream_from_any_source_and_are_verified(engine, tmp_path):
    engine.compile(save_scaling(tmp_path, seed=1)[0], name="other")
    model, weights = save_scaling(tmp_path)
    engine.compile(model)
    file = np.frombuffer((tmp_path / "model.weights").read_bytes(), np.uint8)
    results, progress, errors = engine.evaluate(
        """
      const bytes = file.data, beside = (name) => new URL(name, import.meta.url);
      async function* trickle() {
        for (let at = 0; at < bytes.length; at += 70001) yield bytes.subarray(at, at + 70001);
      }
      const sources = [beside("model.weights"), bytes, bytes.buffer, new Blob([bytes, "more"]),
                       new Response(bytes), new Blob([bytes]).stream()];
      const results = [], progress = [], errors = {};
      for (const weights of sources)
        results.push((await load({ weights })).run({ x: Float32Array.of(2) }).y);
      await load({ weights: trickle(), onProgress: (...both) => progress.push(both) });
      const stop = new AbortController();
      const bad = {
        missing: { weights: beside("none.weights") },
        short: { weights: bytes.subarray(0, -1) },
        flipped: { weights: bytes.map((byte, at) => byte ^ (at === 9999)) },
        page: { weights: new Response("<!doctype html>") },
        foreign: { weights: beside("other.weights") },
        number: { weights: 3 },
        stale: { wasm: beside("other.wasm") },
        text: { wasm: beside("model.d.mts") },
        misspelt: { weight: bytes },
        aborted: { weights: trickle(), signal: stop.signal, onProgress: () => stop.abort() },
      };
      for (const name in bad) errors[name] = await failure(() => load(bad[name]));
      return [results, progress, errors];""",
        file=file,
    )
    np.testing.assert_array_equal(results, [2 * weights] * 6)
    assert progress == [[loaded, file.size] for loaded in (70001, 140002, file.size)]
    for name, code, cause in [
        ("missing", "SYSTEM_ERROR", "none.weights"),
        ("short", "BAD_WEIGHTS", "is truncated"),
        ("flipped", "BAD_WEIGHTS", "checksum is wrong"),
        ("page", "BAD_WEIGHTS", "not a Tenon weights file"),
        ("foreign", "WEIGHTS_MISMATCH", "other.weights: the weights are of another model"),
        ("number", "SYSTEM_ERROR", "it is a Number"),
        ("stale", "ABI_MISMATCH", "other.wasm was not written with this module"),
        ("text", "ABI_MISMATCH", "model.d.mts is not WebAssembly"),
        ("misspelt", "INVALID_ARGUMENT", 'there is no option "weight"'),
        ("aborted", "AbortError", ""),
    ]:
        assert errors[name].startswith(f"{code}: ") and cause in errors[name]


def test_names_stay_text_in_the_module_and_its_types(node, tmp_path):
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [NAMES[3]]) for name in names]
        for names in (NAMES, [f"{name}!" for name in NAMES] + ["__proto__"])
    )
    nodes = [helper.make_node("Neg", [name], [f"{name}!"]) for name in NAMES]
    graph = save(helper.make_model(helper.make_graph(nodes, "names", inputs, outputs)), tmp_path)
    node.compile(graph)
    given = {name: np.full(2, position, "f4") for position, name in enumerate(NAMES)}
    body = """const results = (await load()).run(inputs);
              return [module.inputs, results, Object.getPrototypeOf(results) === {}.__proto__];"""
    ports, results, is_plain = node.evaluate(body, inputs=given)
    assert ports == [{"name": name, "type": "f32", "shape": [NAMES[3]]} for name in NAMES]
    expected = {f"{name}!": [-position] * 2 for position, name in enumerate(NAMES)}
    assert {k: v.tolist() for k, v in results.items()} == expected | {"__proto__": [1, 1]}
    assert is_plain

    node.compile(graph, name="a #b%é")
    body = 'return (await (await import("./a%20%23b%25%C3%A9.mjs")).load()).run(inputs)["0!"];'
    assert node.evaluate(body, inputs=given).tolist() == [-6, -6]

    members = ", ".join(f"[{json.dumps(name)}]: new Float32Array(1)" for name in NAMES)
    (tmp_path / "names.mts").write_text(f"""import {{ load }} from "./model.mjs";
        const data: Float32Array = (await load()).run({{ {members} }})["__proto__"].data;""")
    execute(*TSC, "--noEmit", "names.mts", cwd=tmp_path)


def test_the_clients_of_the_release_check_their_types_and_run(tmp_path):
    flags = ["--state", "past=present", "--max-dim", "length=8"]
    compile_module(CLIENTS / "cache.json", tmp_path, *flags, name="cache")
    compile_module(CLIENTS / "cache.json", tmp_path, *flags, "--device", "webgpu", name="gpu")
    for name in "web.mts", "webgpu.mts":
        shutil.copy(CLIENTS / name, tmp_path)
    execute(*TSC, "web.mts", "webgpu.mts", cwd=tmp_path)
    assert execute("node", "web.mjs", cwd=tmp_path).stdout == "2,4,6,8\n"
    # Node has no WebGPU.
    assert execute("node", "webgpu.mjs", cwd=tmp_path).stdout == "NO_DEVICE\n"


def test_the_same_model_gives_the_same_files_and_a_named_cpu_one_binary(tmp_path):
    model, _ = save_scaling(tmp_path)
    written = []
    for name, flags in [("first", []), ("second", []), ("plain", ["--cpu", "baseline"])]:
        (tmp_path / name).mkdir()
        compile_module(model, tmp_path / name, *flags)
        written.append({file.name: file.read_bytes() for file in (tmp_path / name).iterdir()})
    assert written[0] == written[1]
    assert set(written[2]) == {"model.mjs", "model.d.mts", "model.wasm", "model.weights"}
    assert set(written[0]) == {*written[2], "model.relaxed.wasm"}
    # What every module downloads, whatever its kernels.
    assert len(written[0]["model.mjs"]) + len(written[0]["model.wasm"]) < 70_000


@pytest.mark.parametrize(
    ("model", "flags", "status", "message"),
    [
        ("summing.json", [], 1, "give it --target wasm32-wasip1"),
        ("summing.json", ["--target", "wasm64"], 1, "give it --target wasm32-wasip1"),
        ("summing.json", [*WASM, "--grad", "w"], 2, "a .mjs cannot train"),
        ("summing.json", [*WASM, "--device", "opencl"], 1, "the web has no OpenCL"),
        ("summing.json", [*WASM, "--weights", "embed"], 2, "leave out --weights embed"),
        ("summing.json", [*WASM, "--link", "a.so"], 2, "cannot load the library of --link"),
        ("own.onnx", [*WASM, "--operators", "own.json"], 1, "cannot call the C function"),
    ],
)
def test_what_cannot_work_on_the_web_is_refused(model, flags, status, message, tmp_path):
    process = tenon("compile", model, *flags, "-o", tmp_path / "m.mjs", status=status, cwd=CLIENTS)
    assert message in process.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_module_knows_every_status_of_the_runtime():
    header = (SOURCE / "runtime" / "include" / "tenon" / "tenon.h").read_text()
    statuses = re.findall(r"TENON_(\w+) = \d+", header.split("enum {")[1].split("}")[0])
    script = (SOURCE / "runtime" / "web" / "errors.js").read_text()
    assert re.findall(r'"(\w+)"', script.split("= [")[1].split("]")[0]) == statuses


@pytest.mark.parametrize("engine", ["chromium", "webgpu"], indirect=True)
def test_the_example_page_classifies_its_picture(engine, tmp_path):
    shutil.copytree(SOURCE / "docs" / "examples" / "web", tmp_path, dirs_exist_ok=True)
    execute(sys.executable, SOURCE / "docs" / "examples" / "image" / "prepare.py", cwd=tmp_path)
    engine.compile(tmp_path / "classifier.onnx", name="classifier")
    shutil.copy(tmp_path / "classifier.mjs", tmp_path / "model.mjs")
    status, best = engine.evaluate("""
      const frame = document.body.appendChild(document.createElement("iframe"));
      frame.src = new URL("index.html", import.meta.url);
      const find = (selector) => frame.contentDocument.querySelector(selector);
      while (!find("main[aria-busy=false]")) await new Promise((go) => setTimeout(go, 20));
      const texts = ["#status", "li span"].map((selector) => find(selector)?.textContent);
      frame.remove();
      return texts;""")
    assert best == "rising stripes", status
