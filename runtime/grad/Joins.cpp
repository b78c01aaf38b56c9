// Concat, stack, split, unstack and slice. Seen as rows, each relates a whole to pieces that lie
// side by side in it, and the gradient of a join is a cut, and that of a cut a join.
#include "runtime/core/Copy.h"
#include "runtime/core/Tensor.h"
#include "runtime/grad/Backward.h"
#include "runtime/grad/Variables.h"

using namespace tenon::runtime;

namespace {

/// Where the next piece lies in a whole that has a row for each position before the axis.
struct Seam {
  int64_t rows;
  int64_t offset; ///< In bytes, within a row.

  int64_t widthOf(const Variable &variable) const { return rows ? variable.size / rows : 0; }

  /// The place of a piece that is not empty in `data`, which is laid out like `whole`.
  Layout place(char *data, const Variable &whole, const Variable &piece) const {
    int64_t elementSize = elementTypes[whole.value.dtype].size;
    tenon_tensor view = {data + offset,
                         whole.value.dtype,
                         2,
                         0,
                         {rows, widthOf(piece) / elementSize},
                         {widthOf(whole) / elementSize, 1}};
    return Layout::of(view);
  }
  Rows rowsIn(char *data, const Variable &whole) const { return {data + offset, widthOf(whole)}; }
  Rows rowsOf(const Variable &piece) const { return {piece.gradient, widthOf(piece)}; }
  void pass(const Variable &piece) { offset += widthOf(piece); }
};

struct SeamRecord : Record {
  Seam first;
};

tenon_status propagateJoin(Backward &backward, const Record &record) {
  Seam seam = static_cast<const SeamRecord &>(record).first;
  const Variable &whole = record.outputs[0];
  for (Variable *piece : record.inputs) {
    if (piece->hasGradient) {
      backward.add(whole.value.dtype, seam.rowsOf(*piece), seam.rowsIn(whole.gradient, whole),
                   seam.rows, seam.widthOf(*piece));
    } else if (piece->needsGradient) {
      if (!backward.beginPart(*piece))
        return backward.tape.failMemory();
      if (piece->size)
        pack(seam.place(whole.gradient, whole, *piece), piece->gradient,
             backward.tape.options.executor);
    }
    seam.pass(*piece);
  }
  return TENON_OK;
}

tenon_status propagateCut(Backward &backward, const Record &record) {
  Seam seam = static_cast<const SeamRecord &>(record).first;
  Variable &whole = *record.inputs[0];
  int64_t covered = 0;
  for (const Variable &piece : record.outputs)
    covered += piece.hasGradient ? piece.size : 0;
  bool isFirst = !whole.hasGradient;
  if (isFirst &&
      !(covered == whole.size ? !!backward.beginPart(whole) : backward.materialize(whole)))
    return backward.tape.failMemory();
  for (const Variable &piece : record.outputs) {
    if (piece.hasGradient && piece.size) {
      if (isFirst)
        unpack(piece.gradient, seam.place(whole.gradient, whole, piece),
               backward.tape.options.executor);
      else
        backward.add(whole.value.dtype, seam.rowsIn(whole.gradient, whole), seam.rowsOf(piece),
                     seam.rows, seam.widthOf(piece));
    }
    seam.pass(piece);
  }
  return TENON_OK;
}

constexpr Record::Rules joinRules = {nullptr, propagateJoin};
constexpr Record::Rules cutRules = {nullptr, propagateCut};

/// What joining and cutting share. What it takes from the arena is given back unless it finishes.
class Operation {
protected:
  Operation(tenon_tape &tape, const char *name) : tape(tape), name(name), scratch(tape.arena) {}

  tenon_status start(const tenon_variable *handles, const char *role, int32_t inputCount,
                     const tenon_variable *results, int32_t outputCount) {
    if (!handles || !results || inputCount < 1 || outputCount < 1)
      return tape.fail(TENON_INVALID_ARGUMENT, "{0} needs a whole and at least one piece", {name});
    if (tenon_status status = tape.reserve(tape.variables, outputCount))
      return status;
    record = tape.make<SeamRecord>();
    auto *inputs = tape.make<Variable *>(inputCount);
    auto *outputs = tape.make<Variable>(outputCount);
    if (!record || !inputs || !outputs)
      return tape.failMemory();
    record->name = name;
    record->inputs = {inputs, static_cast<size_t>(inputCount)};
    record->outputs = {outputs, static_cast<size_t>(outputCount)};
    for (int32_t index = 0; index < inputCount; ++index)
      if (tenon_status status =
              tape.find(handles[index], role, inputCount > 1 ? index : -1, inputs[index]))
        return status;
    return TENON_OK;
  }

  /// `rank` is the whole's. The first input has its extents up to the axis.
  tenon_status setAxis(int32_t given, int32_t rank) {
    if (given < -rank || given >= rank)
      return tape.fail(TENON_INVALID_ARGUMENT, "{0}: there is no axis {1} in a tensor of rank {2}",
                       {name, given, rank});
    axis = given < 0 ? given + rank : given;
    record->first.rows = denseSize(1, axis, record->inputs[0]->value.shape);
    return TENON_OK;
  }

  tenon_status finish(const Record::Rules &rules, tenon_variable *handles) {
    record->rules = &rules;
    if (tape.needsRecord(record->inputs))
      tape.append(*record);
    scratch.keep();
    tape.publish(record->outputs, handles);
    return TENON_OK;
  }

  tenon_tape &tape;
  const char *name;
  Scratch scratch;
  SeamRecord *record = nullptr;
  int32_t axis = 0;
};

class Join : Operation {
public:
  Join(tenon_tape &tape, bool addsAxis)
      : Operation(tape, addsAxis ? "tenon_stack" : "tenon_concat"), addsAxis(addsAxis) {}

  tenon_status run(const tenon_variable *pieces, int32_t count, int32_t givenAxis,
                   tenon_variable *result) {
    if (tenon_status status = start(pieces, "piece", count, result, 1))
      return status;
    if (tenon_status status = shapeWhole(givenAxis))
      return status;
    const Variable &whole = record->outputs[0];
    Seam seam = record->first;
    for (const Variable *piece : record->inputs) {
      if (piece->size)
        unpack(piece->data(), seam.place(whole.data(), whole, *piece), tape.options.executor);
      seam.pass(*piece);
    }
    return finish(joinRules, result);
  }

private:
  tenon_status checkPiece(int32_t index) {
    const Variable &first = *record->inputs[0], &piece = *record->inputs[index];
    if (piece.value.dtype != first.value.dtype)
      return tape.fail(
          TENON_TYPE_MISMATCH, "{0}: piece {1} is {2}, but piece 0 is {3}",
          {name, index, tenon_dtype_name(piece.value.dtype), tenon_dtype_name(first.value.dtype)});
    tenon_tensor alike = piece.value;
    if (!addsAxis)
      alike.shape[axis] = first.value.shape[axis];
    if (Extents{alike.shape, alike.rank} == first.shape())
      return TENON_OK;
    return tape.fail(TENON_SHAPE_MISMATCH,
                     addsAxis ? "{0}: piece {1} is {2}, but piece 0 is {3}"
                              : "{0}: piece {1} is {2}, but piece 0 is {3}; they may differ only "
                                "on axis {4}",
                     {name, index, piece.shape(), first.shape(), axis});
  }

  tenon_status shapeWhole(int32_t givenAxis) {
    const tenon_tensor &first = record->inputs[0]->value;
    int32_t rank = first.rank + addsAxis;
    if (rank > TENON_MAX_RANK)
      return tape.fail(TENON_SHAPE_MISMATCH, "{0}: the result's rank would be more than {1}",
                       {name, TENON_MAX_RANK});
    if (tenon_status status = setAxis(givenAxis, rank))
      return status;
    int64_t shape[TENON_MAX_RANK];
    for (int32_t index = 0; index < rank; ++index)
      shape[index] = index == axis ? 0 : first.shape[index - (addsAxis && index > axis)];
    for (int32_t index = 0; index < std::ssize(record->inputs); ++index) {
      if (tenon_status status = checkPiece(index))
        return status;
      // It stops at an extent that is refused as too large, and so cannot overflow.
      int64_t extent = addsAxis ? 1 : record->inputs[index]->value.shape[axis];
      shape[axis] = std::min(shape[axis], maxBytes + 1) + extent;
    }
    return shapeVariable(tape, record->outputs[0], first.dtype, {shape, rank});
  }

  bool addsAxis;
};

/// Open it, check the request against extent(), then run it.
class Cut : Operation {
public:
  Cut(tenon_tape &tape, const char *name) : Operation(tape, name) {}

  tenon_status open(tenon_variable handle, int32_t givenAxis, const tenon_variable *pieces,
                    int32_t count) {
    if (tenon_status status = start(&handle, "the whole", 1, pieces, count))
      return status;
    return setAxis(givenAxis, whole().value.rank);
  }

  int64_t extent() const { return whole().value.shape[axis]; }

  /// In `pattern`, "{3}" and "{4}" stand for the two values.
  tenon_status refuse(const char *pattern, int64_t first, int64_t second = 0) {
    return tape.fail(TENON_SHAPE_MISMATCH, pattern, {name, axis, whole().shape(), first, second});
  }

  /// The pieces start at `position`. Without `sizes` they share the axis equally.
  tenon_status run(int64_t position, const int64_t *sizes, bool dropsAxis, tenon_variable *pieces) {
    const Variable &whole = this->whole();
    if (position)
      record->first.offset = record->first.widthOf(whole) / extent() * position;
    // A piece that is one run of a value that cannot change needs no copy.
    bool sharesMemory = record->first.rows == 1 && !whole.isParameter;
    int64_t shape[TENON_MAX_RANK];
    int32_t rank = whole.value.rank - dropsAxis;
    for (int32_t index = 0; index < rank; ++index)
      shape[index] = whole.value.shape[index + (dropsAxis && index >= axis)];
    Seam seam = record->first;
    for (Variable &piece : record->outputs) {
      if (!dropsAxis)
        shape[axis] = sizes ? *sizes++ : extent() / std::ssize(record->outputs);
      if (tenon_status status = shapeVariable(tape, piece, whole.value.dtype, {shape, rank},
                                              sharesMemory ? whole.data() + seam.offset : nullptr))
        return status;
      if (piece.size && !sharesMemory)
        pack(seam.place(whole.data(), whole, piece), piece.data(), tape.options.executor);
      seam.pass(piece);
    }
    return finish(cutRules, pieces);
  }

private:
  const Variable &whole() const { return *record->inputs[0]; }
};

} // namespace

tenon_status tenon_concat(tenon_tape *tape, const tenon_variable *pieces, int32_t count,
                          int32_t axis, tenon_variable *whole) {
  return enter(tape) ? Join(*tape, false).run(pieces, count, axis, whole)
                     : tenon_status{TENON_INVALID_ARGUMENT};
}

tenon_status tenon_stack(tenon_tape *tape, const tenon_variable *pieces, int32_t count,
                         int32_t axis, tenon_variable *whole) {
  return enter(tape) ? Join(*tape, true).run(pieces, count, axis, whole)
                     : tenon_status{TENON_INVALID_ARGUMENT};
}

tenon_status tenon_split(tenon_tape *tape, tenon_variable whole, int32_t axis, const int64_t *sizes,
                         tenon_variable *pieces, int32_t count) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  Cut cut(*tape, "tenon_split");
  if (tenon_status status = cut.open(whole, axis, pieces, count))
    return status;
  if (!sizes && cut.extent() % count)
    return cut.refuse("{0}: axis {1} of {2} does not divide into {3} equal pieces", count);
  if (sizes) {
    int64_t left = cut.extent();
    for (int32_t index = 0; index < count; left -= sizes[index++])
      if (sizes[index] < 0 || sizes[index] > left)
        return cut.refuse("{0}: piece {3} has size {4}, which does not fit on axis {1} of {2}",
                          index, sizes[index]);
    if (left)
      return cut.refuse("{0}: the sizes add up to {3}, which is less than axis {1} of {2}",
                        cut.extent() - left);
  }
  return cut.run(0, sizes, false, pieces);
}

tenon_status tenon_unstack(tenon_tape *tape, tenon_variable whole, int32_t axis,
                           tenon_variable *pieces, int32_t count) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  Cut cut(*tape, "tenon_unstack");
  if (tenon_status status = cut.open(whole, axis, pieces, count))
    return status;
  if (cut.extent() != count)
    return cut.refuse("{0}: axis {1} of {2} gives {3} pieces, not {4}", cut.extent(), count);
  return cut.run(0, nullptr, true, pieces);
}

tenon_status tenon_slice(tenon_tape *tape, tenon_variable whole, int32_t axis, int64_t start,
                         int64_t end, tenon_variable *piece) {
  if (!enter(tape))
    return TENON_INVALID_ARGUMENT;
  Cut cut(*tape, "tenon_slice");
  if (tenon_status status = cut.open(whole, axis, piece, 1))
    return status;
  if (start < 0 || start > end || end > cut.extent())
    return cut.refuse("{0}: [{3}, {4}) is not a range on axis {1} of {2}", start, end);
  int64_t size = end - start;
  return cut.run(start, &size, false, piece);
}
