// A model that runs in WebAssembly, on the thread that calls it.

export async function load(options = {}) {
  checkOptions(options, ["weights", "wasm", "relaxedSimd", "onProgress", "signal"]);
  return new Model(await Instance.load(options, {}));
}

class Model {
  #context;

  constructor(instance) {
    this.#context = new Context(instance);
  }

  get variant() {
    return this.#context.instance.variant;
  }

  run(given = {}) {
    const context = this.#context;
    const { instance } = context;
    const operands = context.listOperands(readInputs(given, false));
    const addresses = operands.map(({ label, size, bytes }, position) => {
      const address = context.stage(position, size, label);
      context.place(position, address);
      if (bytes) instance.bytes(address, size).set(bytes);
      return address;
    });
    context.check(context.call());
    const takeOut = (port, index) => {
      if (port.unbounded) {
        context.check(context.api.tenon_context_get_output(context.handle, index, context.spare));
        return context.copySpare(port);
      }
      const shape = context.getOutputShape(index);
      const bytes = instance.bytes(addresses[inputs.length + index], sizeOf(port, shape));
      return makeTensor(port, shape, bytes.slice().buffer);
    };
    return nameOutputs(outputs.map(takeOut));
  }

  reset() {
    this.#context.reset();
  }

  getState(name) {
    const index = findPort(states, "state", name);
    this.#context.check(this.#context.viewState(index));
    return this.#context.copySpare(states[index]);
  }

  setState(name, value) {
    const index = findPort(states, "state", name);
    const tensor = readTensor("state", states[index], value, false);
    this.#context.check(this.#context.setState(index, tensor));
  }

  setSeed(seed, call = 0) {
    this.#context.setSeed(seed, call);
  }

  createContext() {
    return new Model(this.#context.instance);
  }

  dispose() {
    this.#context.dispose();
  }
}
