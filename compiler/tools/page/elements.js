// Builds elements and formats quantities. Strings only ever become text nodes, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const byId = (id) => document.getElementById(id);

function replace(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

function formatScaled(value, base, units) {
  let unit = 0;
  for (; value >= base && unit < units.length - 1; ++unit) value /= base;
  return `${value < 100 ? Number(value.toPrecision(3)) : Math.round(value)} ${units[unit]}`;
}

const formatBytes = (bytes) => formatScaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const formatFlops = (flops) =>
  formatScaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const formatTime = (microseconds) =>
  formatScaled(microseconds * 1000, 1000, ["ns", "µs", "ms", "s"]);
const formatShare = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
const formatTensor = (tensor) => `${tensor.type}[${tensor.shape.join(", ")}]`;

const sum = (items, get) => items.reduce((total, item) => total + get(item), 0);
const largest = (items, get) => items.reduce((most, item) => Math.max(most, get(item)), 0);
