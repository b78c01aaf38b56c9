// The instruction sequences for each kind of vector access.
#include "compiler/codegen/cpu/VectorMemory.h"

#include "compiler/codegen/ScalarFunctions.h"
#include "compiler/codegen/cpu/LoopSchedule.h"
#include "compiler/dialect/Annotations.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace tenon {

namespace arith = mlir::arith;
namespace vector = mlir::vector;
namespace LLVM = mlir::LLVM;
using Values = LoopBuilder::Values;

//===--- Moving lanes ---===//

Value VectorMemory::splat(Value value, unsigned count) {
  if (isa<mlir::VectorType>(value.getType())) {
    if (getLaneCount(value) == count)
      return value;
    value = vector::ExtractOp::create(builder, value, 0);
  }
  return vector::BroadcastOp::create(builder, mlir::VectorType::get(count, value.getType()), value);
}

Value VectorMemory::widen(Value vector, unsigned count) {
  int64_t own = getLaneCount(vector);
  if (own == 1 || own == count)
    return splat(vector, count);
  SmallVector<int64_t> picks = llvm::to_vector(llvm::seq(own));
  picks.resize(count, own);
  Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(vector.getType()));
  return vector::ShuffleOp::create(builder, vector, zeros, picks);
}

Value VectorMemory::extract(Value vector, int64_t first, int64_t count) {
  if (getLaneCount(vector) == count)
    return vector;
  return vector::ShuffleOp::create(builder, vector, vector,
                                   llvm::to_vector(llvm::seq(first, first + count)));
}

Value VectorMemory::assemble(unsigned count, llvm::function_ref<Value(unsigned)> getScalar) {
  Values scalars = llvm::map_to_vector(llvm::seq(count), getScalar);
  return vector::FromElementsOp::create(builder, mlir::VectorType::get(count, scalars[0].getType()),
                                        scalars);
}

Value VectorMemory::reverse(Value vector) {
  return vector::ShuffleOp::create(builder, vector, vector,
                                   llvm::to_vector(llvm::reverse(llvm::seq(getLaneCount(vector)))));
}

/// Rounds the number of vectors up to a power of two, by repeating the last.
Value VectorMemory::concatenate(ValueRange vectors) {
  Values level(vectors);
  level.resize(llvm::bit_ceil(level.size()), level.back());
  for (; level.size() > 1; level.resize(level.size() / 2))
    for (size_t pair = 0; pair < level.size() / 2; ++pair)
      level[pair] =
          vector::ShuffleOp::create(builder, level[2 * pair], level[2 * pair + 1],
                                    llvm::to_vector(llvm::seq(2 * getLaneCount(level[2 * pair]))));
  return level[0];
}

Value VectorMemory::interleave(ValueRange vectors) {
  if (vectors.size() == 1)
    return vectors[0];
  int64_t count = getLaneCount(vectors[0]);
  SmallVector<int64_t> order;
  for (int64_t lane : llvm::seq(count))
    for (int64_t position : llvm::seq(int64_t(vectors.size())))
      order.push_back(position * count + lane);
  Value all = concatenate(vectors);
  return vector::ShuffleOp::create(builder, all, all, order);
}

Expr VectorMemory::getLaneAddress(const Expr &address, const LaneSpan &lanes, unsigned lane) {
  return address.substitute([&](const Atom &atom) -> std::optional<Expr> {
    if (atom.kind != Atom::Index || atom.id != lanes.id || lane == 0)
      return std::nullopt;
    Expr index = Expr::index(atom.id, atom.lhs) + int64_t(lane);
    return lanes.mask ? min(index, lanes.limit - 1) : index;
  });
}

//===--- Loads ---===//

Value VectorMemory::decode(unsigned slot, Value vector) {
  return emitFromMemory(builder, target, vector, loops.getElementType(slot));
}

Value VectorMemory::loadScalar(unsigned slot, const Expr &address) {
  ElementType type = loops.getElementType(slot);
  return LLVM::LoadOp::create(builder, getMemoryType(builder.getContext(), type),
                              loops.getPointer(slot, address), getByteSize(type));
}

Value VectorMemory::loadContiguous(unsigned slot, const Expr &address, unsigned count, Value mask) {
  ElementType element = loops.getElementType(slot);
  auto type = mlir::VectorType::get(count, getMemoryType(builder.getContext(), element));
  Value pointer = loops.getPointer(slot, address);
  // The hardware prefetcher stops at each page, and loses track where pieces are read out of order.
  constexpr int64_t prefetchBytes = 8192;
  int64_t size = getByteSize(element);
  for (int64_t offset = 0; isStreaming && offset + target.caches.getLine() <= count * size;
       offset += target.caches.getLine())
    LLVM::Prefetch::create(builder,
                           loops.getPointer(slot, address + (prefetchBytes + offset) / size),
                           /*rw=*/0, /*hint=*/2, /*cache=*/1);
  if (!mask)
    return LLVM::LoadOp::create(builder, type, pointer, getByteSize(element));
  Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  return LLVM::MaskedLoadOp::create(builder, type, pointer, mask, zeros, getByteSize(element));
}

Value VectorMemory::loadRecords(unsigned slot, const Expr &address, ArrayRef<int64_t> offsets) {
  return decode(slot, loadShuffled(slot, address, offsets, -*llvm::min_element(offsets),
                                   *llvm::max_element(offsets)));
}

Value VectorMemory::loadShuffled(unsigned slot, const Expr &address, ArrayRef<int64_t> offsets,
                                 int64_t before, int64_t after) {
  LaneSpan lanes = loops.getLanes(address.getIndexMask());
  int64_t count = lanes.count, stride = address.getStride(lanes.id).value_or(0).getConstantTerm();
  // The last vector moves back so as to end on the last element that anybody wants.
  int64_t span = (count - 1) * stride + before + after + 1;
  int64_t last = llvm::divideCeilSigned(span, int64_t(count)) - 1, lastStart = span - count;
  Values vectors;
  for (int64_t position : llvm::seq_inclusive<int64_t>(0, last))
    vectors.push_back(
        loadContiguous(slot, address - before + std::min(position * count, lastStart), count));
  SmallVector<int64_t> picks;
  for (int64_t lane : llvm::seq(count))
    for (int64_t field : offsets) {
      int64_t offset = before + lane * stride + field;
      picks.push_back(offset < last * count ? offset : last * count + offset - lastStart);
    }
  Value all = concatenate(vectors);
  return vector::ShuffleOp::create(builder, all, all, picks);
}

Value VectorMemory::load(unsigned slot, const Expr &address, int64_t before, int64_t after) {
  LaneSpan lanes = loops.getLanes(address.getIndexMask());
  auto loadEach = [&] {
    return assemble(lanes.count, [&](unsigned lane) {
      return loadScalar(slot, getLaneAddress(address, lanes, lane));
    });
  };
  auto loadWhole = [&] { return loadContiguous(slot, address, lanes.count, lanes.mask); };
  std::optional<Expr> stride = lanes.count > 1 ? address.getStride(lanes.id) : std::nullopt;
  int64_t step = stride ? stride->getConstant().value_or(0) : 0;

  Value vector;
  if (step == 1) {
    vector = loadWhole();
  } else if (step == -1 && !lanes.mask) {
    vector = reverse(loadContiguous(slot, address - (lanes.count - 1), lanes.count));
  } else if (step > 1 && step <= maxShuffledStride && !lanes.mask) {
    vector = loadShuffled(slot, address, 0, before, after);
  } else if (step == 2 && target.hasFastMaskedStores) {
    // The last lane that exists may end its tensor, so only the even elements are read.
    Value none = arith::ConstantOp::create(builder, builder.getZeroAttr(lanes.mask.getType()));
    Value pairs = loadContiguous(slot, address, 2 * lanes.count, interleave({lanes.mask, none}));
    vector = vector::DeinterleaveOp::create(builder, pairs).getRes1();
  } else if (stride && provablyNonNegative(*stride) && provablyLessEqual(*stride, 1)) {
    // An axis that only the run-time shapes show to be broadcast or not.
    vector = loops.branch(
        loops.emitNonNegative(*stride - 1), [&] { return Values{loadWhole()}; },
        [&] { return Values{splat(loadScalar(slot, address), lanes.count)}; })[0];
  } else {
    vector = loadEach();
  }
  return decode(slot, vector);
}

//===--- Stores ---===//

void VectorMemory::storeContiguous(unsigned slot, const Expr &address, Value vector, Value mask) {
  unsigned alignment = getByteSize(loops.getElementType(slot));
  Value pointer = loops.getPointer(slot, address);
  if (mask) {
    LLVM::MaskedStoreOp::create(builder, vector, pointer, mask, alignment);
    return;
  }
  auto storeAligned = [&](unsigned bytes, bool isNonTemporal) {
    LLVM::StoreOp::create(builder, vector, pointer, bytes, /*isVolatile=*/false, isNonTemporal);
    return Values();
  };
  constexpr unsigned leastStreamed = 16;
  int64_t size = getLaneCount(vector) * alignment;
  if (!isStreaming || size % leastStreamed != 0) {
    storeAligned(alignment, false);
    return;
  }
  Value bits = LLVM::PtrToIntOp::create(builder, builder.getI64Type(), pointer);
  auto streamOr = [&](unsigned bytes, llvm::function_ref<Values()> otherwise) {
    Value misalignment = arith::AndIOp::create(builder, bits, loops.constant(bytes - 1));
    return loops.branch(
        arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, misalignment, loops.constant(0)),
        [&] { return storeAligned(bytes, true); }, otherwise);
  };
  auto streamInParts = [&] {
    return streamOr(leastStreamed, [&] { return storeAligned(alignment, false); });
  };
  // A whole cache line in one store is the fastest, but what malloc gives is not aligned for it.
  if (target.vectorBytes == target.caches.getLine() && size % target.vectorBytes == 0)
    streamOr(target.vectorBytes, streamInParts);
  else
    streamInParts();
}

/// Writes the lanes that exist by halves, quarters and so on, out of a copy on the stack.
void VectorMemory::storeInSteps(unsigned slot, const Expr &address, Value vector,
                                const LaneSpan &lanes) {
  auto type = cast<mlir::VectorType>(vector.getType());
  unsigned size = getByteSize(loops.getElementType(slot));
  int64_t run = type.getNumElements() / lanes.count;
  Value copy = loops.allocate(type.getNumElements() * size),
        destination = loops.getPointer(slot, address);
  LLVM::StoreOp::create(builder, vector, copy, size);
  for (int64_t step = lanes.count / 2; step >= 1; step /= 2) {
    Value bit = arith::AndIOp::create(builder, lanes.active, loops.constant(step));
    auto move = [&] {
      Value done = arith::AndIOp::create(builder, lanes.active, loops.constant(-2 * step));
      Value offset = arith::MulIOp::create(builder, done, loops.constant(run));
      auto at = [&](Value base) {
        return LLVM::GEPOp::create(builder, base.getType(), type.getElementType(), base,
                                   ValueRange{offset});
      };
      Value part = LLVM::LoadOp::create(
          builder, mlir::VectorType::get(step * run, type.getElementType()), at(copy), size);
      LLVM::StoreOp::create(builder, part, at(destination), size);
      return Values();
    };
    loops.branch(arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, bit, loops.constant(0)),
                 move, [] { return Values(); });
  }
}

void VectorMemory::store(unsigned slot, const Expr &address, Value value, int64_t run) {
  LaneSpan lanes = loops.getLanes(address.getIndexMask());
  Value all =
      emitToMemory(builder, target, splat(value, lanes.count * run), loops.getElementType(slot));
  if (lanes.count == 1 || address.getStride(lanes.id) == Expr(run)) {
    if (lanes.mask && (run > 1 || !target.hasFastMaskedStores))
      return storeInSteps(slot, address, all, lanes);
    return storeContiguous(slot, address, all, lanes.mask);
  }
  // Backwards, so that the last lane that exists overwrites those that borrowed its address.
  for (unsigned position : llvm::seq(lanes.count)) {
    unsigned lane = lanes.mask ? lanes.count - 1 - position : position;
    storeContiguous(slot, getLaneAddress(address, lanes, lane), extract(all, lane * run, run));
  }
}

} // namespace tenon
