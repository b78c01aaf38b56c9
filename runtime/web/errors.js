// The one kind of error that a module throws.

// By their numbers in tenon.h.
const statusNames = [
  "OK",
  "INVALID_ARGUMENT",
  "TYPE_MISMATCH",
  "SHAPE_MISMATCH",
  "OVERLAP",
  "INDEX_OUT_OF_RANGE",
  "OUT_OF_MEMORY",
  "UNSUPPORTED_CPU",
  "ABI_MISMATCH",
  "SYSTEM_ERROR",
  "NO_GRADIENT",
  "STALE",
  "BAD_CHECKPOINT",
  "CHECKPOINT_MISMATCH",
  "NO_WEIGHTS",
  "BAD_WEIGHTS",
  "WEIGHTS_MISMATCH",
  "PENDING",
  "NO_DEVICE",
  "DEVICE_LOST",
  "DEVICE_ERROR",
  "STATE_FULL",
  "OPERATOR_FAILED",
];

export class TenonError extends Error {
  constructor(code, message, options) {
    super(message, options);
    this.name = "TenonError";
    this.code = code;
  }
}

function fail(code, message, cause) {
  throw new TenonError(code, message, cause && { cause });
}

const quote = (name) => JSON.stringify(String(name));

// Unlike instanceof, this holds for a value from another frame or sandbox too.
const classOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** Refuses an option that would otherwise be ignored, such as a misspelt one. */
function checkOptions(options, known) {
  if (classOf(options) !== "Object")
    fail("INVALID_ARGUMENT", `the options are a ${classOf(options)}, but must be an object`);
  for (const name of Object.keys(options))
    if (!known.includes(name))
      fail("INVALID_ARGUMENT", `there is no option ${quote(name)}; there are ${known.join(", ")}`);
}
