// A scheduled model, with all that the parts of its object file share.
#pragma once

#include "compiler/codegen/model/Interface.h"
#include "compiler/codegen/model/Prepared.h"
#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/target/Target.h"
#include "compiler/transforms/memory/Offsets.h"
#include "compiler/transforms/memory/Scratch.h"

#include "llvm/ADT/StringMap.h"

namespace tenon {

/// The constants that launches read, and the model's values of parameters and states, as one run
/// of bytes.
class Weights {
public:
  Weights(ModuleOp module, const Interface &interface);

  int64_t getSize() const { return size; }
  /// That the first byte needs.
  uint64_t getAlignment() const { return maxAlignment; }
  int64_t getOffset(ConstantOp constant) const { return offsets.lookup(constant.getValue()); }
  int64_t getParameterOffset(size_t parameter) const { return tensors[parameter].second; }
  void write(llvm::raw_ostream &stream) const;

  /// As in tenon_module, and in tenon_gradient.
  SmallVector<int64_t> stateOffsets, gradientStateOffsets;

private:
  int64_t add(const HostTensor &tensor);

  std::vector<std::pair<HostTensor, int64_t>> tensors;
  llvm::DenseMap<mlir::Attribute, int64_t> offsets;
  int64_t size = 0;
  /// A GPU binds each tensor on its own.
  uint64_t minAlignment = 1;
  uint64_t maxAlignment;
};

/// Where an argument or a result of a function is.
struct PortPlace {
  int64_t position; ///< in tenon_invocation.buffers, or TENON_REGION_SEED
  Expr offset;      ///< in bytes, which only saved values have
};
using PortPlaces = llvm::DenseMap<Value, PortPlace>;

/// One tenon_function.
struct Entry {
  FuncOp function;
  Signature signature;
  /// The function whose requirements on the dimensions it has too, if any.
  FuncOp prerequisite;
  Offsets offsets = Offsets();
  Scratch scratch = Scratch();
  Prepared prepared = Prepared();

  /// As in tenon_function. Only the model itself has states.
  ArrayRef<State> getStates(const Interface &interface) const;
  bool hasSizes(const Interface &interface) const;

  PortPlaces getPortPlaces() const;
};

struct Model {
  /// `module` has been planned.
  Model(ModuleOp module, StringRef name, bool hasWeightsFile);

  bool isFirmware() const { return !isOnGpu && tenon::isFirmware(targets[0].triple); }
  int32_t getSymbolNumber(StringRef name) const {
    return int32_t(llvm::find(symbols, name) - symbols.begin());
  }
  /// The index among the dimensions of an input's extent, as in tenon_function.input_dims.
  int32_t getInputDim(const Expr &extent) const;
  const Entry &getEntry(Operation *step) const {
    return *std::ranges::find(entries, step->getParentOfType<FuncOp>(), &Entry::function);
  }
  /// A call keeps the symbols, the levels, the address of each arena but the workspace, and then
  /// for each depth of parallel loops that of the thread's scratch.
  size_t getScratchCell(const Entry &entry, unsigned depth) const {
    return symbols.size() + entry.offsets.levels.size() + entry.offsets.arenas.size() - 1 + depth;
  }
  size_t countCells(const Entry &entry) const { return getScratchCell(entry, entry.scratch.depth); }
  FuncOp getKernel(LaunchOp launch) const { return kernels[getKernelNumber(launch)]; }
  unsigned getKernelNumber(LaunchOp launch) const {
    return kernelNumbers.lookup(launch.getKernel());
  }
  /// As in tenon_step.index.
  int32_t getStepNumber(LaunchOp launch) const { return stepNumbers.lookup(launch); }
  std::string getKernelSymbol(unsigned kernel, unsigned variant) const;
  /// The model's table of tenon_function.in_place; empty if all of it would be refusals.
  std::vector<uint8_t> getInPlaceRules() const;

  ModuleOp module;
  /// In the order of the descriptor.
  SmallVector<Entry, 1> entries;
  Interface interface;
  /// The dimensions, then the counters of loops and the parameters of launches.
  std::vector<std::string> symbols;
  std::vector<Target> targets;
  std::vector<FuncOp> kernels;
  /// What each takes on one thread, in its own symbols.
  std::vector<Expr> kernelCycles;
  /// Shaders then run in place of the kernels, and the one target is the host.
  bool isOnGpu;
  Weights weights;
  /// The tenon_weights_header of the file that holds the weights, unless the object does.
  std::optional<std::array<uint64_t, 8>> weightsHeader;
  /// Whether the object has metadata, the text of its faults, and the code to profile its steps.
  bool hasDiagnostics = !isFirmware();
  /// As for -mabi; empty for the default.
  std::string abi;

private:
  llvm::StringMap<unsigned> kernelNumbers;
  llvm::DenseMap<Operation *, int32_t> stepNumbers;
  bool allowsInPlace;
};

} // namespace tenon
