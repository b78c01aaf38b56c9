// The parts that are text: the totals, the rows, the selected step and the ranking.

const definitions = (pairs) =>
  pairs.filter(Boolean).map(([term, value, note]) => {
    const details = [html("dd", {}, value), note && html("dd", { class: "note" }, note)];
    return html("div", {}, html("dt", {}, term), details);
  });

function describeTotals(module, { source, steps, isProfiled, totalCost }) {
  const { size, lower_bound: bound, typical_dims: typical } = source.arena;
  const assuming = typical.map((value, position) => `, ${module.dims[position]} = ${value}`).join("");
  const flops = sum(steps, (step) => (isProfiled ? (step.measured?.flops ?? 0) : step.flops));
  const dependsOnData = steps.some((step) => /\b(while|then|else)\b/.test(step.scope));
  return definitions([
    isProfiled && [
      "Time",
      formatTime(totalCost),
      `${module.bench.variant}, threads: ${module.bench.threads}`,
    ],
    [
      "Arithmetic",
      formatFlops(flops),
      isProfiled
        ? `${(flops / (totalCost || 1) / 1000).toFixed(1)} GFLOP/s`
        : `${dependsOnData ? "with every branch taken" : "in one call"}${assuming}`,
    ],
    ["Steps", `${steps.length}`, `distinct kernels: ${source.kernel_count}`],
    ["Weights", formatBytes(module.weight_bytes)],
    ["Arena", formatBytes(size), `lower bound ${formatBytes(bound)}${assuming}`],
    module.firmware && ["Flash", formatBytes(module.firmware.flash_bytes), "without the runtime"],
    module.firmware?.stack_bytes && ["Stack", formatBytes(module.firmware.stack_bytes)],
  ]);
}

// Names are often paths, whose end says the most, so a long one loses its start.
const shorten = (name) => html("span", { class: "tail" }, html("bdi", {}, name));

const drawBar = (kind, fraction, text) =>
  html("span", { class: `cost ${kind}`, style: `--fraction: ${fraction}` }, text);

function describeHeading({ isProfiled }) {
  const number = (text) => html("span", { class: "number" }, text);
  const titles = ["Node", "Fused ops", "Result"].map((title) => html("span", {}, title));
  const costs = isProfiled ? ["Time", "GFLOP/s", "GB/s"] : ["Arithmetic", "Traffic", "Weights"];
  const arena = html("span", { class: "arena-title" }, "Arena, by offset");
  return html("div", { class: "row heading" }, number("#"), titles, costs.map(number), arena);
}

function describeRow(schedule, row, select) {
  const cell = (name, text) => html("span", { class: name }, text);
  const fused = row.nodes?.length > 1 && html("i", {}, `+${row.nodes.length - 1}`);
  const scope = row.scope && html("em", { title: row.scope }, row.scope.split(" ")[0]);
  let costs = [];
  if (row.measured) costs = [row.measured.gflops_per_second, row.measured.gigabytes_per_second];
  costs = costs.map((rate) => (rate ? rate.toFixed(1) : ""));
  if (row.kernel && !schedule.isProfiled)
    costs = [row.bytes, row.weight_bytes].map((bytes) => (bytes ? formatBytes(bytes) : ""));
  const cost = row.cost ? schedule.formatCost(row.cost) : "";
  return html(
    "div",
    { class: `row ${row.kind}`, click: () => select(row) },
    cell("number quiet", row.kernel && `${row.number}`),
    cell("name", [scope, shorten(row.name), fused]),
    cell("ops", row.ops.join(" ")),
    cell("quiet", row.shape),
    row.kernel && drawBar(row.kind, row.cost / schedule.largestCost, cost),
    costs.map((text) => cell("number", text)),
  );
}

const link = (row, select, ...after) =>
  html(
    "li",
    {},
    html("button", { class: row.kind, click: () => select(row) }, shorten(row.name), after),
  );

function describeSelection(schedule, row, select) {
  const list = (title, items) => items.length > 0 && [html("h3", {}, title), html("ul", {}, items)];
  const neighbours = (tensors, getRows) =>
    [...new Set(tensors.flatMap(getRows))].map((other) => link(other, select));
  const earlierWriters = ({ writers }) => writers.filter((other) => other.position < row.position);
  const laterReaders = ({ readers }) => readers.filter((other) => other.position > row.position);
  const place = (tensor) =>
    tensor.role === "buffer"
      ? `${formatBytes(tensor.size)} of the arena at ${tensor.offset}` +
        (tensor.predecessor ? ", over what it has read" : "")
      : `${tensor.role} ${tensor.name}`;
  const sharing = schedule.steps.filter((step) => step.kernel === row.kernel).length;
  const share = formatShare(row.cost, schedule.totalCost);
  const work = row.measured ?? row;
  const facts = !row.kernel
    ? [["Shape", row.shape]]
    : [
        ["Result", row.shape],
        ["Kernel", sharing > 1 ? `${row.kernel}, shared by ${sharing} steps` : row.kernel],
        ["Ops", row.ops.join(", ")],
        row.scope && ["Inside", row.scope],
        row.measured && ["Time", `${formatTime(row.cost)}, ${share}`],
        row.measured?.launches > 1 && ["Launches", `${row.measured.launches}`],
        ["Work", `${formatFlops(work.flops)}, ${formatBytes(work.bytes)}`],
        row.weight_bytes && ["Weights", formatBytes(row.weight_bytes)],
        ["Writes", row.writes.map(place).join("; ")],
        row.scratch && ["Scratch", place(row.scratch)],
        row.arena_bytes && ["Arena in use", formatBytes(row.arena_bytes)],
      ];
  return [
    html("h2", {}, html("bdi", {}, row.name)),
    html("dl", {}, definitions(facts)),
    list("Fused nodes", (row.nodes ?? []).map((node) => html("li", { class: "node" }, node))),
    list("Reads from", neighbours(row.reads, earlierWriters)),
    list("Read by", neighbours(row.writes, laterReaders)),
  ];
}

function describeRanking({ steps, totalCost, isProfiled }, select) {
  const share = (kind, cost) =>
    drawBar(kind, cost / (totalCost || 1), formatShare(cost, totalCost));
  const kinds = KINDS.map(({ name, label }) => {
    const cost = sum(steps, (step) => (step.kind === name ? step.cost : 0));
    return html("li", { class: `total ${name}` }, html("span", {}, label), share(name, cost));
  });
  const costliest = [...steps].sort((a, b) => b.cost - a.cost).slice(0, 10);
  return [
    html("h3", {}, isProfiled ? "Time by kind" : "Arithmetic by kind"),
    html("ul", {}, kinds),
    html("h3", {}, isProfiled ? "Slowest steps" : "Heaviest steps"),
    html("ul", {}, costliest.map((step) => link(step, select, share(step.kind, step.cost)))),
  ];
}
