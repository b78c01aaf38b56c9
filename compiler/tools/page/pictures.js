// The drawings: the graph, the arena over time, and the overview. Each shape that stands for a
// tensor is added to `tensor.marks`, so that selecting a step can highlight it everywhere.

const ROW_HEIGHT = 24;

function mark(tensor, element) {
  (tensor.marks ??= []).push(element);
  return element;
}

const ownerOf = (tensor) => tensor.writers[0] ?? tensor.worker;
const kindOf = (tensor) => ownerOf(tensor)?.kind ?? "movement";

function drawGraph({ rows, tensors, laneCount }) {
  const margin = 14;
  const spacing = Math.min(14, 160 / laneCount);
  const x = (lane) => (margin + lane * spacing).toFixed(1);
  const y = (position) => (position + 0.5) * ROW_HEIGHT;
  const edges = tensors
    .filter((tensor) => tensor.lane !== undefined)
    .map((tensor) => {
      const lane = x(tensor.lane);
      const last = rows[tensor.lastRow];
      const turnsOff = last.lane !== tensor.lane && !last.writes.includes(tensor);
      const end = Math.max(tensor.lastRow - (turnsOff ? 0.75 : 0), tensor.firstRow);
      let path = `M${lane} ${y(tensor.firstRow)}V${y(end)}`;
      for (const row of tensor.readers.filter((reader) => reader.lane !== tensor.lane)) {
        const level = y(row.position);
        path += `M${lane} ${y(row.position - 0.75)}Q${lane} ${level} ${x(row.lane)} ${level}`;
      }
      for (const row of tensor.writers.filter((writer) => writer.lane !== tensor.lane))
        path += `M${x(row.lane)} ${y(row.position)}H${lane}`;
      return mark(tensor, svg("path", { d: path, class: "edge" }));
    });
  const dots = rows.map((row) =>
    svg("circle", { cx: x(row.lane), cy: y(row.position), r: 4.5, class: row.kind }),
  );
  const width = Math.max(2 * margin + (laneCount - 1) * spacing, 56);
  return svg("svg", { id: "graph", width, height: rows.length * ROW_HEIGHT }, edges, dots);
}

// Offsets are fractions of the arena, and time is in rows. Where a step writes one buffer over
// another, each has half of its row.
function drawBuffers({ buffers, steps, source }, place, select) {
  const step = (number) => steps[Math.min(number, steps.length - 1)];
  return buffers.map((buffer) => {
    const start = step(buffer.first_step).position + (buffer.predecessor ? 0.5 : 0);
    const rowCount = step(buffer.last_step).position + (buffer.isOverwritten ? 0.5 : 1) - start;
    const whole = source.arena.size || 1;
    const span = `${formatBytes(buffer.size)} at offset ${buffer.offset}`;
    const label = [buffer.name, buffer.shape, span].join("\n");
    const attributes = {
      ...place(start, rowCount, buffer.offset / whole, buffer.size / whole),
      class: `buffer ${kindOf(buffer)}`,
      click: (event) => {
        event.stopPropagation();
        select(ownerOf(buffer));
      },
    };
    return mark(buffer, svg("rect", attributes, svg("title", {}, label)));
  });
}

function drawLowerBound({ source: { arena } }, path) {
  if (arena.lower_bound >= arena.size) return null;
  return svg("path", { class: "bound", d: path(arena.lower_bound / arena.size) });
}

const stretched = (attributes, width, height, ...children) =>
  svg(
    "svg",
    { ...attributes, viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" },
    ...children,
  );

// Beside the rows: time runs down, and addresses to the right.
function drawArena(schedule, select) {
  const count = schedule.rows.length;
  const place = (y, height, offset, size) => ({ x: 1000 * offset, y, width: 1000 * size, height });
  return stretched(
    { id: "arena", height: count * ROW_HEIGHT },
    1000,
    count,
    drawBuffers(schedule, place, select),
    drawLowerBound(schedule, (offset) => `M${1000 * offset} 0V${count}`),
  );
}

// Time runs to the right, and addresses up.
function drawOverview(schedule, select) {
  const { rows, steps, source, largestCost } = schedule;
  const { size, lower_bound: bound } = source.arena;
  const click = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    select(rows[Math.floor(((event.clientX - box.left) / box.width) * rows.length)]);
  };
  const strip = (id, title, top, ...shapes) =>
    html(
      "figure",
      { id },
      html("figcaption", {}, html("b", {}, title), html("span", {}, top)),
      stretched(
        { click, class: rows.length > 400 ? "dense" : "" },
        rows.length,
        1000,
        ...shapes,
        svg("rect", { class: "window", height: 1000 }),
      ),
    );
  const place = (x, width, offset, span) => ({
    x,
    width,
    y: 1000 * (1 - offset - span),
    height: 1000 * span,
  });
  const bars = steps.map((step) =>
    svg(
      "rect",
      { ...place(step.position + 0.1, 0.8, 0, step.cost / largestCost), class: `bar ${step.kind}` },
      svg("title", {}, `${step.name}\n${schedule.formatCost(step.cost)}`),
    ),
  );
  return [
    strip(
      "memory",
      "Arena",
      `0 to ${formatBytes(size)}${bound < size ? "\ndashed: lower bound" : ""}`,
      drawBuffers(schedule, place, select),
      drawLowerBound(schedule, (offset) => `M0 ${1000 * (1 - offset)}H${rows.length}`),
    ),
    strip(
      "costs",
      schedule.isProfiled ? "Time" : "Arithmetic",
      `0 to ${schedule.formatCost(largestCost)}`,
      bars,
    ),
  ];
}
