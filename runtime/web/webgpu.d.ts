// These merge with WebGPU's own types, where a project has those.
declare global {
  interface GPUBuffer {
    readonly size: number;
    readonly usage: number;
  }
  interface GPUDevice {}
}

export type InputData<T extends ElementType> = HostData<T> | GPUBuffer;

export interface LoadOptions extends FileOptions {
  /** Instead of a device of the model's own. */
  device?: GPUDevice;
}

/** The outputs, with those that are named in `Kept` on the GPU. */
export type KeptOutputs<Kept> = {
  [Name in keyof Outputs]: Name extends Kept
    ? Omit<Outputs[Name], "data"> & { data: GPUBuffer }
    : Outputs[Name];
};

/** Calls take turns, in the order in which they were made. */
export interface Model {
  readonly variant: string;
  readonly device: GPUDevice;
  /** Inputs must not change until it is done. A call that fails leaves the states as they were. */
  run(inputs: Inputs, options?: { keepOnGpu?: false }): Promise<Outputs>;
  /** The buffers are the caller's to destroy. */
  run(inputs: Inputs, options: { keepOnGpu: true }): Promise<KeptOutputs<keyof Outputs>>;
  run<Kept extends keyof Outputs>(
    inputs: Inputs,
    options: { keepOnGpu: readonly Kept[] },
  ): Promise<KeptOutputs<Kept>>;
  /** Makes every state as it was after loading. */
  reset(): Promise<void>;
  /** Gives a copy on the host. */
  getState<Name extends keyof States>(name: Name): Promise<States[Name]>;
  setState<Name extends keyof States>(name: Name, value: StateValue<Name>): Promise<void>;
  /** Random numbers are a function of the seed and of the number of the call. */
  setSeed(seed: number | bigint, call?: number | bigint): Promise<void>;
  /** Another model with the same weights, and new states of its own. */
  createContext(): Model;
  /** Frees its memory on the GPU; the last context frees the weights too. */
  dispose(): Promise<void>;
}
