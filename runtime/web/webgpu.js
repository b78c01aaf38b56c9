// A model that runs on WebGPU. Its binary has the checks and the control flow, and asks for each
// launch through the imports of WebGpu.cpp.
//
// WebAssembly cannot wait for a promise. A request that must wait therefore answers PENDING, which
// ends the call, and the call is made again afterwards. Compiled code touches no tensor, so it then
// makes the same requests, and those that have been served are skipped.

const pending = statusNames.indexOf("PENDING");
const regions = { arena: -1, weights: -2, seed: -3 };
const bindingBytes = 24;
const faultBytes = 16;
const firstTag = 2 ** 31 - 1;

export async function load(options = {}) {
  checkOptions(options, ["weights", "wasm", "device", "onProgress", "signal"]);
  if (options.device !== undefined && classOf(options.device) !== "GPUDevice")
    fail("INVALID_ARGUMENT", `the device is a ${classOf(options.device)}, but must be a GPUDevice`);
  const program = new Program(options.device ?? (await openDevice()), !options.device);
  try {
    program.instance = await Instance.load(options, { webgpu: program.listImports() });
    return await program.queue.guard(() => new Model(program));
  } catch (error) {
    program.close();
    throw error;
  }
}

/** What the contexts of one module share. */
class Program {
  contextCount = 0;
  #ownsDevice;
  #turn = Promise.resolve();
  #server;
  #error;

  constructor(device, ownsDevice) {
    this.queue = new Queue(device);
    this.#ownsDevice = ownsDevice;
  }

  listImports() {
    const attach = (prelude, address, size) => {
      const getSource = (offset, count) => this.instance.bytes((address >>> 0) + offset, count);
      this.prelude ??= this.instance.text(prelude);
      this.weights ??= new Region(this.queue).resize(size, getSource);
      return 0;
    };
    // An exception must not unwind the binary, which would lose track of its stack.
    const serve =
      (name) =>
      (...values) => {
        try {
          return this.#server[name](...values) ?? 0;
        } catch (error) {
          this.#error = error;
          return statusNames.indexOf("DEVICE_ERROR");
        }
      };
    const names = "begin bindState fetchState dispatch read reserve deliver confirm finish".split(
      " ",
    );
    return { attach, ...Object.fromEntries(names.map((name) => [name, serve(name)])) };
  }

  /** Runs `task` after those that were asked for before it. */
  takeTurn(task) {
    const result = this.#turn.then(task);
    this.#turn = result.catch(() => {});
    return result;
  }

  /** Calls `attempt`, a function of the C API, until `server` has had all its answers. */
  async drive(server, attempt) {
    const once = () => {
      [this.#server, this.#error] = [server, undefined];
      const status = attempt();
      if (this.#error) throw this.#error;
      if (status !== pending) server.context.check(status);
      return status;
    };
    while ((await this.queue.guard(once)) === pending) await server.waiting;
  }

  close() {
    this.queue.forget();
    this.weights?.release();
    if (this.#ownsDevice) this.queue.device.destroy();
  }
}

/** A context's memory on the device. */
class Memory {
  #queue;
  #kept = new Map();

  constructor(queue) {
    this.#queue = queue;
  }

  get(key) {
    if (!this.#kept.has(key)) this.#kept.set(key, new Region(this.#queue));
    return this.#kept.get(key);
  }

  /** The two buffers of a state change places along with those on the host. */
  getState(index, half) {
    return this.get(`state ${index} ${half}`);
  }

  release(keepsStates) {
    for (const [key, region] of this.#kept)
      if (!keepsStates || !String(key).startsWith("state")) region.release();
  }
}

/** Serves the requests of one function of the C API, through all attempts at it. */
class Server {
  /** The buffers that have been made for outputs. */
  results = [];
  /** The outputs that the host has read. */
  downloads = [];
  /** The regions of states that this call has allocated. */
  newStates = [];
  #program;
  #queue;
  #memory;
  #operands;
  #keeps;
  #bound = [];
  #fetched = new Set();
  #position = 0;
  #served = 0;
  #answers = new Map();
  /** Of the launches that may have met a fault since the last wait. */
  #nodes = [];
  #isFinished = false;

  constructor(program, context, memory, operands = [], keeps = []) {
    [this.#program, this.#queue, this.context] = [program, program.queue, context];
    [this.#memory, this.#operands, this.#keeps] = [memory, operands, keeps];
  }

  /** Skips a request that an earlier attempt has served. */
  #serve(action) {
    if (this.#position++ < this.#served) return 0;
    if (action() === pending) return pending;
    ++this.#served;
  }

  #describe(node) {
    return node && this.context.instance.text(node) ? `${this.context.instance.text(node)}: ` : "";
  }

  #checkSize(what, size, node) {
    const limit = this.#queue.limits.maxStorageBufferBindingSize;
    if (alignUp(size, bindingPadding) > limit)
      fail(
        "DEVICE_ERROR",
        `${this.#describe(node)}${what} has ${size} bytes, but the GPU binds at most ${limit}`,
      );
  }

  /** Reads `slices` along with the fault record, and gives them to `use` if that is clear. */
  #wait(slices, use) {
    const nodes = this.#nodes.splice(0);
    const record = nodes.length ? [this.#memory.get("fault").find(0, faultBytes)] : [];
    this.waiting = this.#queue.download([...slices, ...record]).then((buffers) => {
      const fault = record.length && new DataView(buffers.pop());
      if (fault && fault.getInt32(0, true))
        fail(
          "INDEX_OUT_OF_RANGE",
          `${this.#describe(nodes[firstTag - fault.getInt32(0, true)])}index ` +
            `${fault.getBigInt64(4, true)} is out of range for an axis of extent ${fault.getInt32(12, true)}`,
        );
      use?.(buffers);
    });
    // An error of the device comes first, and then nothing waits for this.
    this.waiting.catch(() => {});
    return pending;
  }

  #bringIn({ label, port, size, bytes, buffer }, position) {
    this.#checkSize(label, size);
    const isBindable =
      buffer?.usage & GPUBufferUsage.STORAGE && buffer.size >= alignUp(size, bindingPadding);
    if (isBindable) return buffer;
    if (buffer && buffer.size < alignUp(size, 4))
      fail(
        "SHAPE_MISMATCH",
        `${label} takes ${alignUp(size, 4)} bytes, but its buffer has ${buffer.size}`,
      );
    if (buffer && !(buffer.usage & GPUBufferUsage.COPY_SRC))
      fail(
        "INVALID_ARGUMENT",
        `the buffer of ${label} needs the usage COPY_SRC, or else STORAGE and a multiple of 16 bytes`,
      );
    const index = position - inputs.length;
    if (this.#keeps[index] && !port.unbounded)
      return (this.results[index] = this.#queue.allocate(size));
    const own = this.#memory.get(`operand ${position}`).resize(size).buffer;
    if (buffer) this.#queue.copy(own, { buffer, size });
    else if (bytes) this.#queue.write(own, bytes);
    return own;
  }

  begin(workspaceSize, seed) {
    this.#position = 0;
    return this.#serve(() => {
      this.#memory.get(regions.arena).resize(workspaceSize);
      this.seed = seed;
      this.#bound = this.#operands.map((operand, position) => this.#bringIn(operand, position));
    });
  }

  bindState(index, half, nextHalf, capacity, upload) {
    return this.#serve(() => {
      this.#checkSize(`state ${quote(states[index].name)}`, capacity);
      const [value, next] = [half, nextHalf].map((each) => {
        const region = this.#memory.getState(index, each);
        if (region.buffer !== region.resize(capacity).buffer) this.newStates.push(region);
        return region.buffer;
      });
      this.#bound[this.#operands.length + index] = value;
      this.#bound[this.#operands.length + states.length + index] = next;
      if (upload) this.#queue.write(value, this.context.instance.bytes(upload, capacity));
    });
  }

  fetchState(index, half, capacity, to) {
    if (this.#fetched.has(index)) return 0;
    return this.#wait([this.#memory.getState(index, half).find(0, capacity)], ([buffer]) => {
      this.context.instance.bytes(to, capacity).set(new Uint8Array(buffer));
      this.#fetched.add(index);
    });
  }

  /** `tensor` has the three numbers of a tenon_binding. */
  #find([region, offset, size], node) {
    this.#checkSize(region === regions.weights ? "a weight" : "a tensor", size, node);
    if (region >= 0) return { buffer: this.#bound[region], offset, size };
    if (region === regions.seed && this.seed) {
      this.#queue.write(
        this.#memory.get(region).resize(size).buffer,
        this.context.instance.bytes(this.seed, size),
      );
      this.seed = 0;
    }
    return (region === regions.weights ? this.#program.weights : this.#memory.get(region)).find(
      offset,
      size,
    );
  }

  #bind(tensor, position, node) {
    const [region, , size] = tensor;
    const isWritable =
      region >= inputs.length ||
      (region < 0 && region !== regions.weights && region !== regions.seed);
    // No binding may be empty, so an empty tensor gets a few bytes, which if writable are its own.
    const slice = size
      ? this.#find(tensor, node)
      : this.#memory
          .get(`empty ${isWritable && position}`)
          .resize(1)
          .find(0, 1);
    return { ...slice, size: alignUp(slice.size, bindingPadding), isWritable };
  }

  /** The state whose one buffer `region` overwrites, or -1. */
  #findOverwritten(region) {
    const index = region - this.#operands.length - states.length;
    return index >= 0 && this.#bound[region] === this.#bound[region - states.length] ? index : -1;
  }

  dispatch(
    number,
    name,
    source,
    canFault,
    groupCount,
    bindings,
    bindingCount,
    values,
    count,
    node,
  ) {
    return this.#serve(() => {
      const { instance } = this.context;
      const tensors = Array.from({ length: bindingCount }, (_, at) =>
        instance.integers(bindings + at * bindingBytes, 3),
      );
      const overwritten = tensors
        .map(([region]) => this.#findOverwritten(region))
        .filter((index) => index >= 0);
      // Kernels go on after a fault, but a call that fails must leave the states as they were.
      if (overwritten.length && this.#nodes.length) return this.#wait([]);
      const slices = tensors.map((tensor, position) => this.#bind(tensor, position, node));
      // A kernel that has both a state's value and its next one reads a copy of the former.
      for (const index of overwritten) {
        const slice =
          slices[tensors.findIndex(([region]) => region === this.#operands.length + index)];
        if (!slice) continue;
        const { buffer } = this.#memory.get(`aside ${index}`).resize(slice.size);
        this.#queue.copy(buffer, slice);
        Object.assign(slice, { buffer, offset: 0 });
      }
      const tag = canFault ? firstTag - this.#nodes.length : 0;
      if (canFault) {
        const record = this.#memory.get("fault").resize(faultBytes).find(0, faultBytes);
        if (this.#nodes.push(node) === 1) this.#queue.clear(record.buffer);
        slices.push({ ...record, isWritable: true });
      }
      const read = () => ({
        name: instance.text(name),
        code: this.#program.prelude + instance.text(source),
      });
      this.#queue.launch({ number, bindingCount, read }, slices, [
        groupCount,
        tag,
        ...instance.integers(values, count),
      ]);
    });
  }

  read(tensor, offset, size, to) {
    const { instance } = this.context;
    const position = this.#position;
    const answer = this.#answers.get(position);
    if (answer) instance.bytes(to, size).set(answer);
    return this.#serve(() => {
      if (answer) return;
      const whole = this.#find(instance.integers(tensor, 3));
      const skipped = offset % 4;
      const slice = { ...whole, offset: whole.offset + offset - skipped, size: size + skipped };
      return this.#wait([slice], ([buffer]) =>
        this.#answers.set(position, new Uint8Array(buffer, skipped)),
      );
    });
  }

  reserve(region, size, largest, node) {
    return this.#serve(() => {
      this.#checkSize("its size gives a tensor that", largest, node);
      this.#memory.get(region).resize(size);
    });
  }

  deliver(tensor, size, position) {
    return this.#serve(() => {
      const buffer = (this.results[position - inputs.length] = this.#queue.allocate(size));
      if (size)
        this.#queue.copy(buffer, {
          ...this.#find(this.context.instance.integers(tensor, 3)),
          size,
        });
      this.#bound[position] = buffer;
      this.#operands[position].size = size;
    });
  }

  confirm() {
    return this.#serve(() => (this.#nodes.length ? this.#wait([]) : undefined));
  }

  // Waits even with nothing to read: the states must not advance if the device refuses a command.
  finish() {
    if (this.#isFinished) return 0;
    const wanted = [...outputs.keys()].filter((index) => !this.#keeps[index]);
    const slices = wanted.map((index) => {
      const position = inputs.length + index;
      return { buffer: this.#bound[position], size: this.#operands[position].size };
    });
    return this.#wait(slices, (buffers) => {
      wanted.forEach((index, at) => (this.downloads[index] = buffers[at]));
      this.#isFinished = true;
    });
  }
}

class Model {
  #program;
  #context;
  #memory;

  constructor(program) {
    this.#program = program;
    this.#context = new Context(program.instance);
    this.#memory = new Memory(program.queue);
    ++program.contextCount;
  }

  get variant() {
    return this.#context.instance.variant;
  }

  get device() {
    return this.#program.queue.device;
  }

  #makeServer(...call) {
    return new Server(this.#program, this.#context, this.#memory, ...call);
  }

  async run(given = {}, options = {}) {
    checkOptions(options, ["keepOnGpu"]);
    const { keepOnGpu = false } = options;
    if (typeof keepOnGpu !== "boolean" && !Array.isArray(keepOnGpu))
      fail("INVALID_ARGUMENT", "keepOnGpu must be a boolean, or an array of the names of outputs");
    if (Array.isArray(keepOnGpu)) for (const name of keepOnGpu) findPort(outputs, "output", name);
    const keeps = outputs.map(({ name }) =>
      Array.isArray(keepOnGpu) ? keepOnGpu.includes(name) : keepOnGpu,
    );
    const tensors = readInputs(given, true);
    return this.#program.takeTurn(() => this.#call(tensors, keeps));
  }

  async #call(tensors, keeps) {
    const context = this.#context;
    const operands = context.listOperands(tensors);
    // Tensors never enter the binary's memory. It gets addresses that only have to lie apart.
    let address = alignment;
    operands.forEach(({ size }, position) => {
      context.place(position, address);
      address += alignUp(size, alignment);
    });
    if (address >= 2 ** 32)
      fail("OUT_OF_MEMORY", `the inputs and outputs take ${address} bytes, which is over 4 GiB`);
    const server = this.#makeServer(operands, keeps);
    try {
      await this.#program.drive(server, () => context.call());
    } catch (error) {
      for (const buffer of server.results) buffer?.destroy();
      // A buffer that found no memory is invalid, and so is all that refers to it.
      if (error.cause || error.code === "OUT_OF_MEMORY") {
        this.#memory.release(true);
        for (const region of server.newStates) region.release();
        this.#program.queue.forget();
      }
      throw error;
    }
    server.results.forEach((buffer, index) => keeps[index] || buffer.destroy());
    const takeOut = (port, index) =>
      makeTensor(
        port,
        context.getOutputShape(index),
        server.downloads[index] ?? server.results[index],
      );
    return nameOutputs(outputs.map(takeOut));
  }

  reset() {
    return this.#program.takeTurn(() => this.#context.reset());
  }

  getState(name) {
    return this.#program.takeTurn(async () => {
      const index = findPort(states, "state", name);
      await this.#program.drive(this.#makeServer(), () => this.#context.viewState(index));
      return this.#context.copySpare(states[index]);
    });
  }

  setState(name, value) {
    return this.#program.takeTurn(() => {
      const index = findPort(states, "state", name);
      const tensor = readTensor("state", states[index], value, false);
      return this.#program.drive(this.#makeServer(), () => this.#context.setState(index, tensor));
    });
  }

  setSeed(seed, call = 0) {
    return this.#program.takeTurn(() => this.#context.setSeed(seed, call));
  }

  createContext() {
    if (!this.#program.contextCount) fail("INVALID_ARGUMENT", "the model has been disposed of");
    return new Model(this.#program);
  }

  dispose() {
    return this.#program.takeTurn(() => {
      if (this.#context.isDisposed) return;
      this.#context.dispose();
      this.#memory.release(false);
      if (--this.#program.contextCount === 0) this.#program.close();
    });
  }
}
