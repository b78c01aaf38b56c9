// A client of the module that release 0.2 writes for cache.json, with `past` as a state.
import { inputs, load, outputs, states, TenonError } from "./cache.mjs";
import type { Inputs, LoadOptions, Model, Outputs, States, Tensor } from "./cache.mjs";

const options: LoadOptions = {
  weights: "cache.weights",
  wasm: new URL("cache.wasm", import.meta.url),
  relaxedSimd: false,
  signal: new AbortController().signal,
  onProgress: (loaded, total) => console.assert(loaded <= total),
};
const model: Model = await load(options);
const first: Inputs = { x: Float32Array.of(1, 2) };
model.setSeed(1n, 0);
model.run(first);
const past: States["past"] = model.getState(states[0].name);
model.reset();

const other = model.createContext();
other.setState("past", past);
const results: Outputs = other.run({ x: { type: "f32", shape: [2], data: Float32Array.of(3, 4) } });
const twice: Tensor<"f32"> = results[outputs[0].name];
try {
  // @ts-expect-error: the types refuse what the module does.
  model.run({ x: new Int32Array(2) });
} catch (error) {
  if (error instanceof TenonError && error.code === "TYPE_MISMATCH" && model.variant === "baseline")
    if (inputs[0].type === twice.type && inputs[0].shape[0] === 2) console.log(twice.data.join());
}
model.dispose();
