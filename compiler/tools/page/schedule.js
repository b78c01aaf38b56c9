// Arranges one function for drawing: a row for each step, input and output, in the order in which
// they are needed, and a lane down the graph for each tensor while it is in use.

const KINDS = [
  { name: "contraction", label: "Convolution, matmul", ops: /^(conv|matmul|winograd_.*)$/ },
  { name: "reduction", label: "Reduction, norm", ops: /^(reduce|pool|softmax|normalize)$/ },
  { name: "elementwise", label: "Elementwise", ops: /^(?!(copy|pad|concat|gather|scatter)$)/ },
  { name: "movement", label: "Movement", ops: /^/ },
];

const findKind = (step) => KINDS.find((kind) => step.ops.some((op) => kind.ops.test(op))).name;

function listTensors(source) {
  const port = (role) => (tensor) => ({ role, name: tensor.name, shape: formatTensor(tensor) });
  return [
    ...source.inputs.map(port("input")),
    ...source.outputs.map(port("output")),
    ...source.arena.buffers.map((buffer) => ({ ...buffer, role: "buffer", name: buffer.node })),
  ].map((tensor) => ({ ...tensor, readers: [], writers: [] }));
}

function listSteps(source, tensors, profile) {
  const measurements = new Map(profile.map((measured) => [measured.step, measured]));
  return source.steps.map((described, number) => {
    const measured = measurements.get(number);
    const flops = described.flops * described.launches;
    const step = {
      ...described,
      flops,
      bytes: described.bytes * described.launches,
      number,
      measured,
      name: described.name || described.kernel,
      kind: findKind(described),
      cost: profile.length ? (measured?.median_us ?? 0) : flops,
      reads: described.reads.map((position) => tensors[position]),
      writes: described.writes.map((position) => tensors[position]),
      scratch: tensors[described.scratch],
      text: [described.kernel, described.shape, ...described.ops, ...described.nodes].join("\n"),
    };
    for (const tensor of step.reads) tensor.readers.push(step);
    for (const tensor of step.writes) tensor.writers.push(step);
    if (step.scratch) step.scratch.worker = step;
    return step;
  });
}

function listRows(steps, tensors) {
  const portRow = (tensor) => {
    const isInput = tensor.role === "input";
    const row = { kind: "port", name: tensor.name, shape: tensor.shape, ops: [tensor.role] };
    Object.assign(row, { text: tensor.name, reads: [], writes: [] });
    (isInput ? row.writes : row.reads).push(tensor);
    (isInput ? tensor.writers : tensor.readers).push(row);
    return row;
  };
  const unused = tensors.filter((t) => t.role !== "buffer" && !t.readers[0] && !t.writers[0]);
  const rows = unused.map(portRow);
  for (const step of steps) {
    const inputs = step.reads.filter((t) => t.role === "input" && t.readers[0] === step);
    const outputs = step.writes.filter((t) => t.role === "output" && t.writers.at(-1) === step);
    rows.push(...inputs.map(portRow), step, ...outputs.map(portRow));
  }
  rows.forEach((row, position) => (row.position = position));
  return rows;
}

// A result takes over the lane of an operand that ends there, so that chains run straight down.
function assignLanes(rows, tensors) {
  for (const tensor of tensors)
    tensor.lastRow = largest([...tensor.readers, ...tensor.writers], (row) => row.position);
  const lanes = [];
  for (const row of rows) {
    const yields = (holder) =>
      holder.lastRow <= row.position &&
      holder.firstRow < row.position &&
      !row.writes.includes(holder);
    for (const tensor of [...row.writes, ...row.reads]) {
      if (tensor.lane !== undefined) continue;
      const inherited = row.reads.find((read) => lanes[read.lane] === read && yields(read));
      const free = inherited?.lane ?? lanes.findIndex(yields);
      tensor.lane = free < 0 ? lanes.length : free;
      tensor.firstRow = row.position;
      lanes[tensor.lane] = tensor;
    }
    row.lane = (row.writes[0] ?? row.reads[0])?.lane ?? 0;
  }
  return Math.max(lanes.length, 1);
}

// A step's cost is its time if there is a profile, and otherwise its arithmetic.
function makeSchedule(source, profile) {
  const tensors = listTensors(source);
  const buffers = tensors.filter((tensor) => tensor.role === "buffer");
  for (const buffer of buffers) {
    buffer.predecessor = buffers[buffer.overwrites];
    if (buffer.predecessor) buffer.predecessor.isOverwritten = true;
  }
  const steps = listSteps(source, tensors, profile);
  const rows = listRows(steps, tensors);
  return {
    source,
    steps,
    rows,
    tensors,
    laneCount: assignLanes(rows, tensors),
    buffers: buffers.filter((buffer) => buffer.first_step >= 0),
    isProfiled: profile.length > 0,
    formatCost: profile.length ? formatTime : formatFlops,
    totalCost: sum(steps, (step) => step.cost),
    largestCost: largest(steps, (step) => step.cost) || 1,
  };
}
