// A kernel on its way to shaders: the memory that it touches, and the tasks that do its work.
#pragma once

#include "compiler/codegen/program/Program.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ScheduleOps.h"

#include <functional>

namespace tenon::gpu {

/// The most that every WebGPU device, and every common OpenCL one, runs in a workgroup.
constexpr int64_t groupThreads = 256;
/// The widest access, and the alignment that the offsets of slots are analysed for.
constexpr int64_t vectorBytes = 16;
/// A thread adds up to this many floats in a row, and more in blocks of a quarter of that.
constexpr int64_t maxPlainSum = 2048;

/// The loop indices of the emitters, above those of gathers.
enum IndexId : uint8_t { StepId = 60, LaneId, GroupId, ThreadId };

/// Where the elements of an argument, a result or some scratch are.
struct Slot {
  ElementType type;
  /// A position in `Kernel::memories`.
  int64_t memory;
  /// In elements, from the start of that memory.
  Expr offset;
};

/// One tensor that the device binds.
struct Memory {
  bool isMutable;
  Expr bytes;
  int64_t estimatedBytes = 0;
};

class Scope;

/// The work of some workgroups.
struct Task {
  Expr groups;
  /// What each of their threads does.
  std::function<void(Scope &scope, const Expr &group, const Expr &thread)> emit;
  SmallVector<unsigned> slots;
  int64_t threads = groupThreads;
};

/// Tasks that do not depend on one another, and so can share a dispatch. Its workgroups go through
/// all of them `rounds` times, a part of each at a time, which may give a task a few too many.
struct Phase {
  std::vector<Task> tasks;
  Expr rounds = 1;
  /// 1, or 0 for the dimensions that another phase serves in its place.
  Expr runs = 1;
};

struct Kernel {
  FuncOp function;
  Device device;
  GpuAttr gpu;
  /// The last is the scratch, which only this kernel's own phases share.
  SmallVector<Memory> memories;
  /// The arguments, the results, and then whatever tasks add.
  SmallVector<Slot> slots;
  /// How many memories a shader can have.
  size_t maxBindings;
  /// The width of indices: 32, or 64 where a tensor needs it.
  unsigned indexBits;
  /// A parameter for every shader, which exceeds 32 bits whenever an index might. The runtime
  /// refuses a call whose parameters do not fit.
  std::optional<Expr> indexGuard;
  Program program;
  std::vector<Phase> phases;

  /// What cost models take a size to be.
  int64_t estimate(const Expr &size) const;
  /// Roughly what keeps the GPU busy.
  int64_t getResidentThreads() const { return gpu.getProcessors() * gpu.getThreads(); }
  int64_t getScratch() const { return std::ssize(memories) - 1; }
  /// A new slot in the scratch.
  unsigned addScratch(ElementType type, const Expr &count);
  /// The memories of some slots, in order and once each.
  SmallVector<int64_t> getMemories(ArrayRef<unsigned> someSlots) const;
};

/// Loops, outermost first, around stores that need no order.
struct Nest {
  SmallVector<Loop> loops;
  SmallVector<Store> stores;
};

Expr countIterations(ArrayRef<Loop> loops);
/// The number of the current iteration.
Expr getPosition(ArrayRef<Loop> loops);
SmallVector<const ScalarOp *> getValues(ArrayRef<Store> stores);
SmallVector<unsigned> getSlots(ArrayRef<const ScalarOp *> roots);
SmallVector<unsigned> getSlots(ArrayRef<Store> stores);
/// Makes `loop` take `factor` iterations at a time, leaving out any rest, and gives the
/// substitution for each of them.
std::vector<Substitution> unroll(Loop &loop, int64_t factor);

//===--- Nests.cpp ---===//

/// Unrolls the innermost loop by `factor`, if that turns the nest's stores into vectors.
bool vectorize(Kernel &kernel, Nest &nest, int64_t factor);
/// Adds the phases of a kernel that has neither a scatter nor a tiled contraction.
void addNests(Kernel &kernel);
/// Adds to `phase` the work of `pad`, a kernel that only fills the borders of the slot given.
void addBorders(Kernel &kernel, Phase &phase, FuncOp pad, unsigned slot);
/// A task with a thread for each iteration, or for a few.
Task getElementwiseTask(Kernel &kernel, const Nest &nest, int64_t threads = groupThreads);

//===--- Rows.cpp, Scatter.cpp and Tiles.cpp ---===//

/// Whether the node is a reduction that has loops.
inline bool isLongReduction(const ScalarOp *node) {
  return node->kind == ScalarOp::Reduce && !node->loops.empty();
}
/// The task of a nest with such reductions. Any work that must come first is added as phases.
Task getReductionTask(Kernel &kernel, Nest nest);
void addScatter(Kernel &kernel, ScatterOp scatter);
void addTiles(Kernel &kernel, ContractOp contraction);

} // namespace tenon::gpu
