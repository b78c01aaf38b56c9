/** The array of each element type. f16 and bf16 are their bits; a complex number is two floats. */
export interface Arrays {
  bool: Uint8Array;
  i8: Int8Array;
  i16: Int16Array;
  i32: Int32Array;
  i64: BigInt64Array;
  u8: Uint8Array;
  u16: Uint16Array;
  u32: Uint32Array;
  u64: BigUint64Array;
  f16: Uint16Array;
  bf16: Uint16Array;
  f32: Float32Array;
  f64: Float64Array;
  complex64: Float32Array;
  complex128: Float64Array;
}
export type ElementType = keyof Arrays;

/** Dense, in row-major order. */
export interface Tensor<T extends ElementType = ElementType, Shape = number[], Data = Arrays[T]> {
  type: T;
  shape: Shape;
  data: Data;
}

export type HostData<T extends ElementType> =
  | Arrays[T]
  | (T extends "u8" ? Uint8ClampedArray : never)
  | (T extends "f16" ? { readonly [Symbol.toStringTag]: "Float16Array" } : never);

export interface ShapedInput<T extends ElementType, Data = InputData<T>> {
  type?: T;
  shape: ArrayLike<number>;
  data: Data;
}

/** With at most one dynamic axis, the length of an array tells its shape. */
export type Input<T extends ElementType, Data = InputData<T>> = Data | ShapedInput<T, Data>;

export type StateValue<Name extends keyof States> = States[Name] extends { type: infer T }
  ? T extends ElementType
    ? Input<T, HostData<T>>
    : never
  : never;

export interface Port<Name> {
  readonly name: Name;
  readonly type: ElementType;
  /** A dynamic extent is its name or its formula. */
  readonly shape: readonly (number | string)[];
  /** Whether nothing limits the size of an output. */
  readonly unbounded?: true;
  /** The classes of a classifier's output. */
  readonly labels?: readonly string[];
}
export const inputs: readonly Port<keyof Inputs>[];
export const outputs: readonly Port<keyof Outputs>[];
export const states: readonly Port<keyof States>[];

export class TenonError extends Error {
  private constructor();
  readonly code:
    | "INVALID_ARGUMENT"
    | "TYPE_MISMATCH"
    | "SHAPE_MISMATCH"
    | "INDEX_OUT_OF_RANGE"
    | "STATE_FULL"
    | "OUT_OF_MEMORY"
    | "UNSUPPORTED_CPU"
    | "ABI_MISMATCH"
    | "SYSTEM_ERROR"
    | "BAD_WEIGHTS"
    | "WEIGHTS_MISMATCH"
    | "NO_DEVICE"
    | "DEVICE_LOST"
    | "DEVICE_ERROR";
}

/** A string is a URL, or in Node a path. */
export type Source =
  | string
  | URL
  | Response
  | Promise<Response>
  | Blob
  | ArrayBuffer
  | ArrayBufferView
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array>;

export interface FileOptions {
  /** Instead of the .weights file beside the module. */
  weights?: Source;
  /** Instead of the .wasm file beside the module. */
  wasm?: Source | WebAssembly.Module;
  /** Told of the bytes of weights, as they arrive. */
  onProgress?: (loaded: number, total: number) => void;
  signal?: AbortSignal;
}

/** Compiles the code, and streams and verifies the weights. */
export function load(options?: LoadOptions): Promise<Model>;
