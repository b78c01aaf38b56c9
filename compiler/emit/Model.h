// A scheduled model, with all that the parts of its object file share.
#pragma once

#include "compiler/codegen/Target.h"
#include "compiler/dialect/ScheduleOps.h"
#include "compiler/emit/Interface.h"

#include "llvm/ADT/MapVector.h"

namespace tenon {

/// The constants that launches read, laid out as one run of bytes.
class Weights {
public:
  explicit Weights(FuncOp function);

  int64_t getSize() const { return size; }
  int64_t getOffset(ConstantOp constant) const {
    return offsets.lookup(constant.getValue()).second;
  }
  void write(llvm::raw_ostream &stream) const;

private:
  llvm::MapVector<mlir::Attribute, std::pair<ConstantOp, int64_t>> offsets;
  int64_t size = 0;
};

/// Whether each result of a function as imported comes from its arguments element by element, so
/// that a caller may expect to compute it in place.
bool isElementwise(FuncOp function);

struct Model {
  /// `function` has been fused and planned.
  Model(FuncOp function, Interface interface, std::vector<Target> targets, bool isElementwise);

  FuncOp getKernel(LaunchOp launch) const { return kernels[getKernelNumber(launch)]; }
  unsigned getKernelNumber(LaunchOp launch) const {
    return kernelNumbers.lookup(launch.getKernel());
  }
  std::string getKernelSymbol(unsigned kernel, unsigned variant) const;
  /// The table of tenon_function.in_place; empty if all of it would be refusals.
  std::vector<uint8_t> getInPlaceRules() const;

  FuncOp function;
  Interface interface;
  std::vector<Target> targets;
  std::vector<FuncOp> kernels;
  Weights weights;

private:
  llvm::StringMap<unsigned> kernelNumbers;
  bool allowsInPlace;
};

} // namespace tenon
