// The state behind a tenon_tape: its variables, and the record of how they were computed.
#ifndef TENON_RUNTIME_GRAD_TAPE_H
#define TENON_RUNTIME_GRAD_TAPE_H

#include "runtime/core/Failure.h"
#include "runtime/grad/Arena.h"
#include "tenon/grad.h"

#include <new>
#include <span>

namespace tenon::runtime {

class Backward;
struct Loops;

inline bool isDifferentiable(tenon_dtype dtype) { return dtype >= TENON_F16; }

struct Variable {
  tenon_tensor value; ///< Dense.
  int64_t size;       ///< In bytes.

  /// A leaf keeps this memory. A computed variable has it only during a backward pass.
  char *gradient;
  /// If not, the gradient is zero whatever its memory holds, and the first part is written there.
  bool hasGradient;
  bool needsGradient;
  bool isLeaf; ///< Whether it needs a gradient for its own sake.
  bool isParameter;

  uint64_t changedAt; ///< The tape's clock when its value last changed.
  uint64_t visitedAt; ///< The clock of the last pass that came by it.

  char *data() const { return static_cast<char *>(value.data); }
  Extents shape() const { return {value.shape, value.rank}; }
};

enum class Optimizer : uint8_t { None, Sgd, AdamW };

/// The struct is followed in one allocation by its value, its gradient and its two names.
struct Parameter : Variable {
  tenon_parameter_info info;
  Optimizer optimizer;
  int64_t steps;
  char *moments[2]; ///< Allocated when an optimizer first needs them.
  /// Of a 16-bit float, the f32 in which small steps add up. An element that does not round to the
  /// value is out of date, and the value replaces it.
  char *master;
  /// Of a buffer: the variable of this step that has its value, unless that has changed since.
  Variable *latest;
};

/// One operation that had an input in need of a gradient.
struct Record {
  struct Rules {
    /// Refuses if the pass that visits at `pass` could not go through the record. May be null.
    tenon_status (*check)(tenon_tape &tape, const Record &record, uint64_t pass);
    /// Adds to the inputs' gradients what follows from the outputs'.
    tenon_status (*propagate)(Backward &backward, const Record &record);
  };

  const Rules *rules;
  const char *name; ///< Of the module or function, for messages.
  std::span<Variable *> inputs;
  std::span<Variable> outputs;
  Record *previous;
  uint64_t recordedAt;
  bool isUsedUp;
};

/// A growing array of pointers.
struct Table {
  Variable **items = nullptr;
  int32_t count = 0;
  int32_t capacity = 0;

  Variable **begin() const { return items; }
  Variable **end() const { return items + count; }
};

} // namespace tenon::runtime

struct tenon_tape {
  using Variable = tenon::runtime::Variable;
  using Parameter = tenon::runtime::Parameter;

  explicit tenon_tape(const tenon_context_options &options);

  tenon_context_options options;
  const tenon::runtime::Loops *singleLoops; ///< The best that this CPU has for f32.
  tenon::runtime::Arena arena;

  tenon_model *lastModel = nullptr;
  tenon::runtime::Table parameters;
  tenon::runtime::Table variables; ///< All the others. They lie in the arena.
  tenon::runtime::Record *lastRecord = nullptr;

  uint32_t generation = 1; ///< Tells this step's handles from earlier ones. 0 marks a parameter's.
  uint64_t clock = 0;      ///< Advances with each change of parameters, and with each pass.
  bool isRecording = true;
  tenon::runtime::Failure error;

  Parameter &parameter(int32_t index) const {
    return static_cast<Parameter &>(*parameters.items[index]);
  }

  /// Sets the error text and returns `status`.
  [[gnu::always_inline]] tenon_status fail(tenon_status status, const char *pattern,
                                           tenon::runtime::Message::Arguments arguments = {}) {
    return tenon::runtime::hasMessages ? failInWords(status, pattern, arguments)
                                       : error.set(status, pattern, arguments);
  }
  [[gnu::cold]] tenon_status failInWords(tenon_status status, const char *pattern,
                                         tenon::runtime::Message::Arguments arguments);
  [[gnu::always_inline]] tenon_status failNull(const char *what) {
    return fail(TENON_INVALID_ARGUMENT, "`{0}` is null", {what});
  }
  [[gnu::cold]] tenon_status failMemory();

  /// Value-initialized objects in the arena, or null.
  template <typename T>
  T *make(int64_t count = 1) {
    char *memory = arena.take(count * int64_t{sizeof(T)});
    return memory ? new (memory) T[count]() : nullptr;
  }

  /// `role`, and `position` unless it is negative, name the argument in a message.
  tenon_status find(tenon_variable handle, const char *role, int32_t position, Variable *&variable);
  tenon_status findParameter(tenon_variable handle, int32_t position, Parameter *&parameter);

  /// Makes room in `table` for `more` items.
  tenon_status reserve(tenon::runtime::Table &table, int64_t more);

  /// Whether an operation on these is to be recorded.
  bool needsRecord(std::span<Variable *const> inputs) const;
  /// Appends a record whose rules, name, inputs and outputs are set.
  void append(tenon::runtime::Record &record);

  /// Gives out handles to new variables, for which there is room in the table.
  void publish(std::span<Variable> created, tenon_variable *handles);
};

namespace tenon::runtime {

/// What every function of the API does first. Returns false if the tape is null.
inline bool enter(tenon_tape *tape) {
  if (tape)
    tape->error.clear();
  return tape;
}

} // namespace tenon::runtime

#endif
