// A client of the module that release 0.2 writes for cache.json with --device webgpu.
import { load, TenonError } from "./gpu.mjs";

try {
  const first = await load();
  const model = await load({ device: first.device });
  const kept = await model.run({ x: Float32Array.of(1, 2) }, { keepOnGpu: ["twice"] });
  const buffer: GPUBuffer = kept.twice.data;
  await model.run({ x: { data: buffer, shape: [2] } }, { keepOnGpu: true });
  await model.setState("past", await model.getState("past"));
  await Promise.all([model.reset(), model.setSeed(1)]);
  const values: Float32Array = (await model.createContext().run({ x: kept.twice })).twice.data;
  console.log(values.join());
  await model.dispose();
} catch (error) {
  if (!(error instanceof TenonError)) throw error;
  console.log(error.code);
}
