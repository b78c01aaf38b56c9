// Reads a module's files, from wherever the caller or the environment has them.

const isLocation = (source) => typeof source === "string" || source instanceof URL;

function nameOf(source, role) {
  const location = isLocation(source) ? String(source) : source?.url || source?.name;
  return location && !location.startsWith("data:") ? location : `the option ${role}`;
}

/** Gives bytes, a stream or another iterable of pieces. */
async function open(source, signal) {
  if (isLocation(source)) {
    const isPath = typeof source === "string" && !/^(https?|file|blob|data):/i.test(source);
    const hasFiles = globalThis.process?.versions?.node && !(isPath && globalThis.location);
    if (hasFiles && (isPath || /^file:/i.test(source))) {
      // Through a variable, so that no bundler tries to resolve it for a browser.
      const name = "node:fs";
      const files = await import(/* webpackIgnore: true */ /* @vite-ignore */ name);
      return files.createReadStream(isPath ? source : new URL(source), { highWaterMark: 1 << 20 });
    }
    source = await fetch(source, { signal });
  }
  if (classOf(source) === "Response") {
    if (!source.ok) throw new Error(`the server answers ${source.status} ${source.statusText}`);
    return source.body ?? [];
  }
  if (["Blob", "File"].includes(classOf(source))) return source.stream();
  if (classOf(source).endsWith("ArrayBuffer")) return [new Uint8Array(source)];
  if (ArrayBuffer.isView(source)) return [bytesOf(source)];
  if (source?.getReader || source?.[Symbol.asyncIterator]) return source;
  throw new Error(`it is a ${classOf(source)}, but must be a URL, a Response, a stream or bytes`);
}

/** Not every browser can iterate a stream. */
async function* iterate(stream) {
  const reader = stream.getReader();
  try {
    for (let next; !(next = await reader.read()).done; ) yield next.value;
  } finally {
    reader.cancel().catch(() => {});
  }
}

async function* readPieces(source, role, signal) {
  try {
    signal?.throwIfAborted();
    const opened = await open(await source, signal);
    for await (const piece of opened.getReader ? iterate(opened) : opened) {
      signal?.throwIfAborted();
      if (!ArrayBuffer.isView(piece)) throw new Error(`it gives a ${classOf(piece)}, not bytes`);
      yield bytesOf(piece);
    }
  } catch (error) {
    signal?.throwIfAborted();
    fail("SYSTEM_ERROR", `cannot read ${nameOf(source, role)}: ${error.message}`, error);
  }
}

/** Whether the engine takes a function that has `code` after `operands` vectors of zeros. */
function hasInstruction(operands, code) {
  const zeros = Array(operands).fill([0x41, 0, 0xfd, 0x0f]).flat();
  const body = [0, ...zeros, ...code, 0x0b];
  const start = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0, 1, 5, 1, 0x60, 0, 1, 0x7b, 3, 2, 1, 0];
  return WebAssembly.validate(
    Uint8Array.of(...start, 10, body.length + 2, 1, body.length, ...body),
  );
}

/** A binary for WebGPU is in zlib's format, which its first byte tells. */
async function inflate(file) {
  const [first] = new Uint8Array(await file.slice(0, 1).arrayBuffer());
  if (first !== 0x78) return file.arrayBuffer();
  return new Response(file.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

/** Compiles the best binary that the engine can run, unless the options name one. */
async function compileBinary({ wasm, relaxedSimd = true, signal }) {
  const relaxedMultiplyAdd = [0xfd, 0x85, 0x02];
  if (!hasInstruction(1, []))
    fail("UNSUPPORTED_CPU", "this JavaScript engine lacks WebAssembly's SIMD; use a later one");
  const source =
    wasm ??
    ((relaxedSimd && hasInstruction(3, relaxedMultiplyAdd) && compiled.relaxedWasm) ||
      compiled.wasm);
  const name = nameOf(source, "wasm");
  let binary = source;
  if (classOf(source) !== "WebAssembly.Module") {
    const pieces = [];
    for await (const piece of readPieces(source, "wasm", signal)) pieces.push(piece);
    binary = await inflate(new Blob(pieces))
      .then(WebAssembly.compile)
      .catch((error) =>
        fail("ABI_MISMATCH", `${name} is not WebAssembly for this engine: ${error.message}`, error),
      );
  }
  const [stamp] = WebAssembly.Module.customSections(binary, "tenon");
  const [identity, variant] = new TextDecoder().decode(stamp).split(" ");
  if (identity !== compiled.identity)
    fail("ABI_MISMATCH", `${name} was not written with this module; a cache may have an old one`);
  return { binary, variant };
}
