// Runs one script of web_support.py, in Node or in a page. Arrays cross in JSON, as base64.

const arrays = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
};

function revive(key, value) {
  if (value?.base64 === undefined) return value;
  const bytes = Uint8Array.from(atob(value.base64), (character) => character.charCodeAt(0));
  return { shape: value.shape, data: new arrays[value.dtype](bytes.buffer) };
}

function replace(key, value) {
  if (!ArrayBuffer.isView(value?.data)) return value;
  const { buffer, byteOffset, byteLength } = value.data;
  const bytes = new Uint8Array(buffer, byteOffset, byteLength);
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return { type: value.type, shape: value.shape, base64 };
}

/** What `action` throws, as "CODE: message". */
async function failure(action) {
  try {
    await action();
  } catch (error) {
    return `${error.name === "TenonError" ? error.code : error.name}: ${error.message}`;
  }
  return "no error";
}

export async function runJob(url) {
  try {
    const { default: script, given } = await import(url);
    return JSON.stringify({ value: await script(JSON.parse(given, revive), failure) }, replace);
  } catch (error) {
    return JSON.stringify({ error: error.stack ?? String(error) });
  }
}
