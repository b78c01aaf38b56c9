// Runs static_model.c. The module may import nothing but these two functions, as in a browser.
import { readFileSync, writeFileSync } from "node:fs";

let input = readFileSync("input.bin");
const output = [];
const bytes = (address, size) => new Uint8Array(instance.exports.memory.buffer, address, size);
const board = {
  read(address, size) {
    bytes(address, size).set(input.subarray(0, size));
    input = input.subarray(size);
  },
  write: (address, size) => output.push(bytes(address, size).slice()),
};
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]), { board });
process.exitCode = instance.exports.run_model();
writeFileSync("output.bin", Buffer.concat(output));
