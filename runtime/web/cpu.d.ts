export type InputData<T extends ElementType> = HostData<T>;

export interface LoadOptions extends FileOptions {
  /** With false, results have the same bits on every machine, and take longer. */
  relaxedSimd?: boolean;
}

export interface Model {
  /** The code that was chosen, such as "relaxed" or "baseline". */
  readonly variant: string;
  /** The outputs are the caller's to keep. A call that throws leaves the states as they were. */
  run(inputs: Inputs): Outputs;
  /** Makes every state as it was after loading. */
  reset(): void;
  /** Gives a copy. */
  getState<Name extends keyof States>(name: Name): States[Name];
  setState<Name extends keyof States>(name: Name, value: StateValue<Name>): void;
  /** Random numbers are a function of the seed and of the number of the call. */
  setSeed(seed: number | bigint, call?: number | bigint): void;
  /** Another model with the same weights, and new states of its own. */
  createContext(): Model;
  /** Leaves its memory to the other contexts. */
  dispose(): void;
}
