// The C API of tenon.h, as the binary exports it.

// The public structures on a 32-bit machine.
const tensorLayout = { data: 0, shape: 24, strides: 88, size: 152 };
const weightsLayout = { module: 0, error: 4, size: 248 };
const alignment = 64;

const alignUp = (size, unit) => Math.ceil(size / unit) * unit;

/** An instance of the binary, with the weights in its memory. */
class Instance {
  static async load(options, imports) {
    const { binary, variant } = await compileBinary(options);
    const instance = new Instance(
      (await WebAssembly.instantiate(binary, imports)).exports,
      variant,
    );
    await instance.#loadWeights(options);
    return instance;
  }

  #view;

  constructor(api, variant) {
    this.api = api;
    this.variant = variant;
  }

  // Growing the memory detaches its views, so none is kept across a call.
  get view() {
    if (this.#view?.buffer !== this.api.memory.buffer)
      this.#view = new DataView(this.api.memory.buffer);
    return this.#view;
  }

  bytes(address, size) {
    return new Uint8Array(this.api.memory.buffer, address >>> 0, size);
  }

  pointer(address) {
    return this.view.getUint32(address >>> 0, true);
  }

  integers(address, count) {
    const { view } = this;
    const numbers = [];
    for (let index = 0; index < count; ++index)
      numbers.push(Number(view.getBigInt64((address >>> 0) + 8 * index, true)));
    return numbers;
  }

  text(address) {
    const rest = this.bytes(address);
    return address ? new TextDecoder().decode(rest.subarray(0, rest.indexOf(0))) : "";
  }

  allocate(size, purpose) {
    const padded = alignUp(Math.max(size, 1), alignment);
    const address = padded < 2 ** 31 && this.api.aligned_alloc(alignment, padded) >>> 0;
    return address || fail("OUT_OF_MEMORY", `cannot allocate ${size} bytes for ${purpose}`);
  }

  async #loadWeights({ weights: source = compiled.weights, onProgress, signal }) {
    const total = compiled.weightsSize;
    const file = this.allocate(total, "the weights");
    let loaded = 0;
    for await (const piece of readPieces(source, "weights", signal)) {
      const size = Math.min(piece.length, total - loaded);
      this.bytes(file + loaded, size).set(piece.subarray(0, size));
      loaded += size;
      onProgress?.(loaded, total);
      if (size < piece.length) break;
    }
    const weights = this.allocate(weightsLayout.size, "the weights");
    const status =
      this.api.tenon_weights_attach(weights, this.api[compiled.descriptor].value, file, loaded) ||
      this.api.tenon_weights_verify(weights);
    if (status) {
      const cause = this.text(this.pointer(weights + weightsLayout.error));
      fail(statusNames[status], `${nameOf(source, "weights")}: ${cause}`);
    }
    this.module = this.pointer(weights + weightsLayout.module);
  }
}

/** A tenon_context, with a tenon_tensor for each input and output, and one for other uses. */
class Context {
  #handle;
  #views;
  #stages = new Map();

  constructor(instance) {
    this.instance = instance;
    this.api = instance.api;
    const size = (inputs.length + outputs.length + 1) * tensorLayout.size;
    this.#views = instance.allocate(size + 8 * maxRank, "a context");
    this.spare = this.viewAt(inputs.length + outputs.length);
    this.shape = this.#views + size;
    const status = this.api.tenon_context_create(instance.module, 0, this.spare);
    if (status) {
      this.api.free(this.#views);
      const cause = instance.text(this.api.tenon_status_message(status));
      fail(statusNames[status], `cannot create a context: ${cause}`);
    }
    this.#handle = instance.pointer(this.spare);
  }

  get isDisposed() {
    return !this.#handle;
  }

  #checkAlive() {
    if (this.isDisposed) fail("INVALID_ARGUMENT", "the model has been disposed of");
  }

  get handle() {
    this.#checkAlive();
    return this.#handle;
  }

  dispose() {
    if (this.isDisposed) return;
    this.api.tenon_context_destroy(this.#handle);
    for (const { address } of this.#stages.values()) this.api.free(address);
    this.api.free(this.#views);
    this.#handle = 0;
  }

  check(status) {
    if (status)
      fail(statusNames[status], this.instance.text(this.api.tenon_context_error(this.handle)));
  }

  viewAt(position) {
    return this.#views + position * tensorLayout.size;
  }

  describe(view, { port, shape }, data = 0) {
    this.#checkAlive();
    const memory = this.instance.view;
    shape.forEach((extent, axis) =>
      memory.setBigInt64(this.shape + 8 * axis, BigInt(extent), true),
    );
    this.api.tenon_tensor_view(view, data, typeOf(port).dtype, shape.length, this.shape);
  }

  /** Memory of the operand at `position`, which is kept for the calls that fit it. */
  stage(position, size, label) {
    const old = this.#stages.get(position);
    if (old && size <= old.size) return old.address;
    if (old) size = Math.max(size, Math.floor(old.size * 1.25));
    const address = this.instance.allocate(size, label);
    this.api.free(old?.address ?? 0);
    this.#stages.set(position, { address, size });
    return address;
  }

  place(position, address) {
    this.instance.view.setUint32(this.viewAt(position) + tensorLayout.data, address, true);
  }

  #withOperands(callee) {
    const first = this.viewAt(inputs.length);
    return callee(this.handle, this.#views, inputs.length, first, outputs.length);
  }

  /** Checks the inputs' shapes, and adds the outputs at their largest. */
  listOperands(tensors) {
    tensors.forEach((tensor, position) => this.describe(this.viewAt(position), tensor));
    this.check(this.#withOperands(this.api.tenon_infer_outputs));
    const results = outputs.map((port, index) => {
      const extents = this.viewAt(inputs.length + index) + tensorLayout.shape;
      const shape = this.instance.integers(extents, port.shape.length);
      return { label: `output ${quote(port.name)}`, port, shape };
    });
    return [...tensors, ...results].map((each) => ({
      ...each,
      size: sizeOf(each.port, each.shape),
    }));
  }

  /** Once each operand has been placed. Gives the status. */
  call() {
    return this.#withOperands(this.api.tenon_call);
  }

  getOutputShape(index) {
    this.check(this.api.tenon_context_output_shape(this.handle, index, this.shape));
    return this.instance.integers(this.shape, outputs[index].shape.length);
  }

  /** A dense copy of the view `spare`, whose last axis is contiguous. */
  copySpare(port) {
    const { instance, spare } = this;
    const { size } = typeOf(port);
    const shape = instance.integers(spare + tensorLayout.shape, port.shape.length);
    const strides = instance.integers(spare + tensorLayout.strides, port.shape.length);
    const copy = new Uint8Array(sizeOf(port, shape));
    let [outer, run, written] = [shape.length, 1, 0];
    while (outer > 0 && strides[outer - 1] === run) run *= shape[--outer];
    const visit = (axis, address) => {
      if (axis < outer) {
        for (let index = 0; index < shape[axis]; ++index)
          visit(axis + 1, address + index * strides[axis] * size);
      } else {
        copy.set(instance.bytes(address, run * size), written);
        written += run * size;
      }
    };
    if (copy.length) visit(0, instance.pointer(spare + tensorLayout.data));
    return makeTensor(port, shape, copy.buffer);
  }

  /** Leaves the state's view in `spare`, and gives the status. */
  viewState(index) {
    return this.api.tenon_context_get_state(this.handle, index, this.spare);
  }

  /** Gives the status. */
  setState(index, tensor) {
    const { handle } = this;
    const address = this.instance.allocate(tensor.bytes.length, tensor.label);
    this.instance.bytes(address, tensor.bytes.length).set(tensor.bytes);
    this.describe(this.spare, tensor, address);
    const status = this.api.tenon_context_set_state(handle, index, this.spare);
    this.api.free(address);
    return status;
  }

  reset() {
    this.check(this.api.tenon_context_reset(this.handle));
  }

  setSeed(seed, call) {
    const words = Object.entries({ seed, call }).map(([name, value]) => {
      if (
        (typeof value === "bigint" || Number.isSafeInteger(value)) &&
        value >= 0 &&
        value < 2n ** 64n
      )
        return BigInt(value);
      fail("INVALID_ARGUMENT", `the ${name} is ${value}, but must be a whole number in [0, 2^64)`);
    });
    this.check(this.api.tenon_context_set_seed(this.handle, ...words));
  }
}
