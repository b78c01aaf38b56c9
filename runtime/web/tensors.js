// Takes the caller's tensors apart. Their shapes are left for the runtime to check.

// In the order of tenon_dtype. `parts` numbers make one element.
const elementTypes = [
  ["bool", Uint8Array],
  ["i8", Int8Array],
  ["i16", Int16Array],
  ["i32", Int32Array],
  ["i64", BigInt64Array],
  ["u8", Uint8Array],
  ["u16", Uint16Array],
  ["u32", Uint32Array],
  ["u64", BigUint64Array],
  ["f16", Uint16Array],
  ["bf16", Uint16Array],
  ["f32", Float32Array],
  ["f64", Float64Array],
  ["complex64", Float32Array, 2],
  ["complex128", Float64Array, 2],
].map(([name, array, parts = 1], dtype) => {
  const alike = { u8: ["Uint8ClampedArray"], f16: ["Float16Array"] }[name] ?? [];
  const size = array.BYTES_PER_ELEMENT * parts;
  return { name, dtype, array, parts, size, classes: [array.name, ...alike] };
});
const maxRank = 8;

const typeOf = (port) => elementTypes.find((type) => type.name === port.type);
const countOf = (shape) => shape.reduce((count, extent) => count * extent, 1);
const sizeOf = (port, shape) => countOf(shape) * typeOf(port).size;
const bytesOf = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
const showShape = (shape) => `[${shape.join(", ")}]`;

function freeze(value) {
  if (typeof value === "object") Object.values(value).forEach(freeze);
  return Object.freeze(value);
}

function findPort(ports, role, name) {
  const index = ports.findIndex((port) => port.name === name);
  if (index >= 0) return index;
  const names = ports.slice(0, 8).map((port) => quote(port.name));
  const known = (names.join(", ") || "none") + (ports.length > names.length ? ", ..." : "");
  fail("INVALID_ARGUMENT", `there is no ${role} ${quote(name)}; the model has ${known}`);
}

/** The shape of `count` elements, if at most one extent is open. */
function inferShape(label, port, count) {
  const isFixed = (extent) => typeof extent === "number";
  const fixed = port.shape.filter(isFixed);
  const open = port.shape.length - fixed.length;
  if (open === 0) return fixed;
  const declared = port.type + showShape(port.shape);
  if (open > 1 || countOf(fixed) === 0 || count === undefined)
    fail("INVALID_ARGUMENT", `${label} is ${declared}, so it needs its shape: { data, shape }`);
  if (count % countOf(fixed))
    fail("SHAPE_MISMATCH", `${label} has ${count} elements, which do not make a ${declared}`);
  return port.shape.map((extent) => (isFixed(extent) ? extent : count / countOf(fixed)));
}

function readShape(label, given) {
  const isList = Array.isArray(given) || ArrayBuffer.isView(given);
  const shape = isList && Array.from(given, (n) => (typeof n === "bigint" ? Number(n) : n));
  if (!shape || shape.length > maxRank || !shape.every((n) => Number.isSafeInteger(n) && n >= 0))
    fail(
      "INVALID_ARGUMENT",
      `the shape of ${label} is ${shape ? showShape(shape) : `a ${classOf(given)}`}, but must be ` +
        `an array of up to ${maxRank} whole numbers that are not negative`,
    );
  return shape;
}

/** Gives { label, port, shape }, and either `bytes` or with `takesBuffers` a GPU's `buffer`. */
function readTensor(role, port, value, takesBuffers) {
  const label = `${role} ${quote(port.name)}`;
  const type = typeOf(port);
  const isBare = ArrayBuffer.isView(value) || Array.isArray(value) || typeof value !== "object";
  const given = isBare || !value || classOf(value) === "GPUBuffer" ? { data: value } : value;
  const { data } = given;
  if (given.type !== undefined && given.type !== port.type)
    fail("TYPE_MISMATCH", `${label} is ${given.type}, but must be ${port.type}`);
  const isBuffer = takesBuffers && classOf(data) === "GPUBuffer";
  if (!isBuffer && !type.classes.includes(classOf(data)))
    fail(
      "TYPE_MISMATCH",
      `${label} is ${port.type}, so its data must be ${type.array.name}, not ${classOf(data)}`,
    );
  const count = isBuffer ? undefined : data.length / type.parts;
  const shape =
    given.shape === undefined ? inferShape(label, port, count) : readShape(label, given.shape);
  if (isBuffer) return { label, port, shape, buffer: data };
  if (count !== countOf(shape))
    fail(
      "SHAPE_MISMATCH",
      `${label} has ${count} elements, but its shape ${showShape(shape)} has ${countOf(shape)}`,
    );
  // Kernels count on a bool being 0 or 1, and an array that was given to a worker has no buffer.
  const exact = port.type === "bool" ? data.map((element) => element !== 0) : data;
  return { label, port, shape, bytes: count ? bytesOf(exact) : new Uint8Array() };
}

/** In the model's order. */
function readInputs(given, takesBuffers) {
  if (!["Object", "Module"].includes(classOf(given)))
    fail("INVALID_ARGUMENT", `run() takes an object of inputs by name, not ${classOf(given)}`);
  const names = Object.keys(given);
  const isGiven = (port) => Object.hasOwn(given, port.name);
  if (names.length !== inputs.length || !inputs.every(isGiven))
    for (const name of names) findPort(inputs, "input", name);
  return inputs.map((port) => {
    if (!isGiven(port)) fail("INVALID_ARGUMENT", `input ${quote(port.name)} is missing`);
    return readTensor("input", port, given[port.name], takesBuffers);
  });
}

/** `data` is a GPU's buffer, or an ArrayBuffer that the tensor then owns. */
function makeTensor(port, shape, data) {
  const { array, parts } = typeOf(port);
  if (classOf(data) !== "GPUBuffer") data = new array(data, 0, countOf(shape) * parts);
  return { type: port.type, shape, data };
}

// Unlike an assignment, this makes an ordinary property of any name.
const nameOutputs = (tensors) =>
  Object.fromEntries(outputs.map((port, index) => [port.name, tensors[index]]));
