"""What only a module on WebGPU has: buffers, devices, their limits and their loss."""

import numpy as np
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save

DEVICE = "const device = await (await navigator.gpu.requestAdapter()).requestDevice();"


def test_buffers_go_in_and_out_and_calls_take_turns(webgpu, tmp_path):
    model = parse("(float[n] x) => (y, z) { y = Add (x, x)  z = Neg (x) }")
    webgpu.compile(save(model, tmp_path))
    seen = webgpu.evaluate(f"""{DEVICE}
      const model = await load({{ device }}), seen = {{}}, usage = GPUBufferUsage;
      const first = await model.run({{ x: Float32Array.of(1, 2, 3) }}, {{ keepOnGpu: ["y"] }});
      const second = await model.run({{ x: first.y }}, {{ keepOnGpu: true }});
      seen.kept = [first.y, first.z, second.y, second.z].map((t) => t.data instanceof GPUBuffer);
      const own = (size, flags) => {{
        const data = device.createBuffer({{ size, usage: flags | usage.COPY_DST }});
        device.queue.writeBuffer(data, 0, Float32Array.of(5, 6));
        return {{ x: {{ data, shape: [3] }} }};
      }};
      const calls = [{{ x: first.y }}, {{ x: second.y }}, own(12, usage.COPY_SRC)];
      seen.results = (await Promise.all(calls.map((x) => model.run(x)))).map(({{ z }}) => z);
      seen.small = await failure(() => model.run(own(8, usage.COPY_SRC)));
      seen.usage = await failure(() => model.run(own(16, usage.UNIFORM)));
      seen.bare = await failure(() => model.run({{ x: first.y.data }}));
      first.y.data.destroy();
      seen.destroyed = await failure(() => model.run({{ x: first.y }}));
      seen.results.push((await model.run({{ x: second.z }})).z);
      device.destroy();
      await device.lost;
      seen.lost = await failure(() => model.run({{ x: Float32Array.of(1) }}));
      await model.dispose();
      return seen;""")
    assert seen["kept"] == [True, False, True, True]
    results = [z.tolist() for z in seen["results"]]
    assert results == [[-2, -4, -6], [-4, -8, -12], [-5, -6, 0], [2, 4, 6]]
    assert seen["small"] == 'SHAPE_MISMATCH: input "x" takes 12 bytes, but its buffer has 8'
    assert seen["usage"].startswith('INVALID_ARGUMENT: the buffer of input "x" needs the usage')
    assert "needs its shape" in seen["bare"]
    assert seen["destroyed"].startswith("DEVICE_ERROR: ") and "destroyed" in seen["destroyed"]
    assert seen["lost"].startswith("DEVICE_LOST: ")


def test_a_small_device_splits_its_regions_and_folds_its_grids(webgpu, tmp_path):
    random = np.random.default_rng(0)
    model = parse("""(float[n, 64] x) => (y) {
      a = MatMul (x, u)  b = MatMul (a, v)  c = MatMul (b, w)
      d = Add (c, a)  y = MatMul (d, u) }""")
    add_weights(model, {name: random.standard_normal((64, 64), np.float32) for name in "uvw"})
    webgpu.compile(save(model, tmp_path))
    x = random.standard_normal((70, 64), np.float32)
    # WebGPU gives no device under its default limits, so this one only claims to be.
    y, sizes, refusal = webgpu.evaluate(
        f"""{DEVICE}
      const value = {{ maxBufferSize: 20000, maxStorageBufferBindingSize: 20000,
                      maxComputeWorkgroupsPerDimension: 3 }};
      Object.defineProperty(device, "limits", {{ value }});
      const sizes = [], create = device.createBuffer.bind(device);
      device.createBuffer = (wanted) => {{
        if (wanted.usage & GPUBufferUsage.STORAGE) sizes.push(wanted.size);
        return create(wanted);
      }};
      const model = await load({{ device }});
      const refusal = await failure(() => model.run({{ x: new Float32Array(6400) }}));
      return [(await model.run({{ x }})).y, sizes, refusal];""",
        x=x,
    )
    assert_same([y], run_onnxruntime(model, {"x": x}), 1e-5)
    assert max(sizes) <= 20000
    assert refusal == 'DEVICE_ERROR: input "x" has 25600 bytes, but the GPU binds at most 20000'
