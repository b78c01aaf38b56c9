// Buffers, kernels and commands on a GPUDevice. tenon/device_abi.h has the rules that these follow.

const bindingAlignment = 256;
const bindingPadding = 16;
const parameterBytes = 1 << 18;
const maxBindGroups = 1 << 14;

/** Asks for the adapter's own limits, since the defaults are those of the smallest devices. */
async function openDevice() {
  const gpu = globalThis.navigator?.gpu;
  if (!gpu)
    fail(
      "NO_DEVICE",
      "there is no WebGPU here; a page needs a browser with it, and https or localhost",
    );
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) fail("NO_DEVICE", "WebGPU finds no GPU that it can use");
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  return adapter
    .requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } })
    .catch((error) => fail("NO_DEVICE", `cannot open the GPU: ${error.message}`, error));
}

/** The commands of one module's contexts, which take turns. */
class Queue {
  #pipelines = [];
  #bindGroups = new Map();
  #serials = new WeakMap();
  #serialCount = 0;
  // The parameters of all launches in a submission are one write.
  #words = new Int32Array(parameterBytes / 4);
  #wordBytes = 0;
  #parameters;
  #encoder;
  #pass;
  #loss;

  constructor(device) {
    this.device = device;
    this.limits = device.limits;
    device.lost.then((loss) => (this.#loss = loss));
  }

  checkAlive() {
    if (this.#loss)
      fail("DEVICE_LOST", `the GPU was lost: ${this.#loss.message || this.#loss.reason}`);
  }

  /** Gives the result of `work` once the device has accepted all that it asked for. */
  async guard(work) {
    this.checkAlive();
    const codes = {
      "out-of-memory": "OUT_OF_MEMORY",
      validation: "DEVICE_ERROR",
      internal: "DEVICE_ERROR",
    };
    const filters = Object.keys(codes);
    // The scopes end before any wait, since the page may use the device too.
    for (const filter of [...filters].reverse()) this.device.pushErrorScope(filter);
    let result, errors;
    try {
      result = work();
    } finally {
      this.submit();
      errors = Promise.all(filters.map(() => this.device.popErrorScope().catch(() => null)));
    }
    for (const [index, error] of (await errors).entries())
      if (error) fail(codes[filters[index]], `WebGPU: ${error.message.trim()}`, error);
    this.checkAlive();
    return result;
  }

  allocate(size) {
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    size = alignUp(Math.max(size, 1), bindingPadding);
    return this.device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
  }

  release(buffer) {
    if (!buffer) return;
    this.submit();
    buffer.destroy();
  }

  /** Happens before the commands that have not been submitted. */
  write(buffer, bytes) {
    const whole = bytes.length & ~3;
    this.device.queue.writeBuffer(buffer, 0, bytes, 0, whole);
    if (whole === bytes.length) return;
    const tail = new Uint8Array(4);
    tail.set(bytes.subarray(whole));
    this.device.queue.writeBuffer(buffer, whole, tail);
  }

  #endPass() {
    this.#pass?.end();
    this.#pass = undefined;
    return (this.#encoder ??= this.device.createCommandEncoder());
  }

  clear(buffer) {
    this.#endPass().clearBuffer(buffer);
  }

  copy(to, { buffer, offset = 0, size }) {
    if (size) this.#endPass().copyBufferToBuffer(buffer, offset, to, 0, alignUp(size, 4));
  }

  /** Submits, and promises an ArrayBuffer for each slice. Offsets are multiples of 4. */
  download(slices) {
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const copies = slices.map((slice) => {
      const copy = this.device.createBuffer({ size: alignUp(slice.size, 4), usage });
      this.copy(copy, slice);
      return copy;
    });
    this.submit();
    const map = async (copy, index) => {
      try {
        await copy.mapAsync(GPUMapMode.READ);
        return copy.getMappedRange().slice(0, slices[index].size);
      } catch (error) {
        this.checkAlive();
        const code = error.name === "AbortError" ? "DEVICE_LOST" : "DEVICE_ERROR";
        fail(code, `cannot read from the GPU: ${error.message}`, error);
      } finally {
        copy.destroy();
      }
    };
    return Promise.all(copies.map(map));
  }

  submit() {
    if (!this.#encoder) return;
    if (this.#wordBytes)
      this.device.queue.writeBuffer(this.#parameters, 0, this.#words, 0, this.#wordBytes / 4);
    this.device.queue.submit([this.#endPass().finish()]);
    this.#encoder = undefined;
    this.#wordBytes = 0;
  }

  // The parameters come between the tensors and the fault record.
  #arrange(kernel, slices, forSlice, forParameters) {
    const entries = slices.map(forSlice);
    entries.splice(kernel.bindingCount, 0, forParameters);
    return entries.map((entry, binding) => ({ binding, ...entry }));
  }

  #compile(kernel, slices) {
    const { device } = this;
    const { name: label, code } = kernel.read();
    const visibility = GPUShaderStage.COMPUTE;
    const storage = ({ isWritable }) => ({
      visibility,
      buffer: { type: isWritable ? "storage" : "read-only-storage" },
    });
    const uniform = { visibility, buffer: { type: "uniform", hasDynamicOffset: true } };
    const entries = this.#arrange(kernel, slices, storage, uniform);
    const layout = device.createBindGroupLayout({ entries });
    const pipeline = device.createComputePipeline({
      label,
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: device.createShaderModule({ label, code }), entryPoint: label },
    });
    return { layout, pipeline };
  }

  #bind(kernel, layout, slices, size) {
    let key = String(kernel.number);
    for (const { buffer, offset, size } of slices) {
      if (!this.#serials.has(buffer)) this.#serials.set(buffer, ++this.#serialCount);
      key += ` ${this.#serials.get(buffer)},${offset},${size}`;
    }
    if (!this.#bindGroups.has(key)) {
      if (this.#bindGroups.size >= maxBindGroups) this.#bindGroups.clear();
      const { UNIFORM, COPY_DST } = GPUBufferUsage;
      this.#parameters ??= this.device.createBuffer({
        size: parameterBytes,
        usage: UNIFORM | COPY_DST,
      });
      const forSlice = ({ buffer, offset, size }) => ({ resource: { buffer, offset, size } });
      const uniform = { resource: { buffer: this.#parameters, size } };
      const entries = this.#arrange(kernel, slices, forSlice, uniform);
      this.#bindGroups.set(key, this.device.createBindGroup({ layout, entries }));
    }
    return this.#bindGroups.get(key);
  }

  /** `parameters` start with the number of workgroups. A kernel is compiled at its first launch. */
  launch(kernel, slices, parameters) {
    for (const value of parameters)
      if (value !== (value | 0))
        fail(
          "DEVICE_ERROR",
          `${value} is too large for a kernel's 32-bit indices; use smaller dimensions`,
        );
    const { layout, pipeline } = (this.#pipelines[kernel.number] ??= this.#compile(kernel, slices));
    const size = alignUp(4 * parameters.length, bindingPadding);
    const group = this.#bind(kernel, layout, slices, size);
    if (this.#wordBytes + size > parameterBytes) this.submit();
    this.#words.set(parameters, this.#wordBytes / 4);
    this.#pass ??= this.#endPass().beginComputePass();
    this.#pass.setPipeline(pipeline);
    this.#pass.setBindGroup(0, group, [this.#wordBytes]);
    this.#wordBytes += alignUp(size, bindingAlignment);
    const height = Math.ceil(parameters[0] / this.limits.maxComputeWorkgroupsPerDimension);
    this.#pass.dispatchWorkgroups(Math.ceil(parameters[0] / height), height);
  }

  /** After an error, which may have left some of what is kept invalid. */
  forget() {
    this.#pipelines = [];
    this.#bindGroups.clear();
    this.release(this.#parameters);
    this.#parameters = undefined;
  }
}

/** Bytes on the device. Where they outgrow one buffer, each tensor in them gets its own. */
class Region {
  #queue;
  #pieces;
  #getSource;

  constructor(queue) {
    this.#queue = queue;
  }

  /** What it held is lost, unless it has room already. `getSource` gives a part of its content. */
  resize(size, getSource) {
    const limit = this.#queue.limits.maxBufferSize;
    const had = this.buffer?.size ?? 0;
    if (this.buffer && size <= had) return this;
    this.release();
    this.#getSource = getSource;
    if (alignUp(size, bindingPadding) > limit) {
      this.#pieces = new Map();
      return this;
    }
    // With room to spare, a sequence that keeps getting longer seldom allocates.
    this.buffer = this.#queue.allocate(
      had * 1.25 < limit - bindingPadding ? Math.max(size, had * 1.25) : size,
    );
    if (getSource) this.#queue.write(this.buffer, getSource(0, size));
    return this;
  }

  find(offset, size) {
    if (this.buffer) return { buffer: this.buffer, offset, size };
    const key = `${offset},${size}`;
    if (!this.#pieces.has(key)) {
      this.#pieces.set(key, this.#queue.allocate(size));
      if (this.#getSource) this.#queue.write(this.#pieces.get(key), this.#getSource(offset, size));
    }
    return { buffer: this.#pieces.get(key), offset: 0, size };
  }

  release() {
    for (const buffer of [this.buffer, ...(this.#pieces?.values() ?? [])])
      this.#queue.release(buffer);
    this.buffer = this.#pieces = undefined;
  }
}
