// The layout of weights, the numbering of kernels, and which outputs may overwrite which inputs.
#include "compiler/emit/Model.h"

#include "compiler/dialect/Constants.h"
#include "compiler/transforms/memory/Arena.h"

namespace tenon {

Weights::Weights(FuncOp function) {
  for (ConstantOp constant : function.getOps<ConstantOp>()) {
    auto bytes = int64_t(getTensor(constant).getBytes().size());
    int64_t offset =
        llvm::alignTo(size, std::clamp<uint64_t>(llvm::bit_ceil(uint64_t(bytes)), 1, 64));
    if (offsets.insert({constant.getValue(), {constant, offset}}).second)
      size = offset + bytes;
  }
}

void Weights::write(llvm::raw_ostream &stream) const {
  int64_t position = 0;
  for (auto [constant, offset] : llvm::make_second_range(offsets)) {
    HostTensor tensor = getTensor(constant);
    stream.write_zeros(offset - position).write(tensor.getData(), tensor.getBytes().size());
    position = offset + int64_t(tensor.getBytes().size());
  }
}

bool isElementwise(FuncOp function) {
  return llvm::all_of(function.front().without_terminator(), [](Operation &op) {
    // Such a slice only restates extents; the runtime sees to it that they are equal.
    if (auto slice = dyn_cast<SliceOp>(op))
      if (llvm::all_of(slice.getStarts(), [](const Expr &start) { return start == 0; }) &&
          llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; }) &&
          !provablyDifferent(typeOf(slice).getElementCount(),
                             typeOf(slice.getInput()).getElementCount()))
        return true;
    return isa<MapOp, BroadcastOp, ReshapeOp, ConstantOp, DimsOp, IotaOp, RequireOp>(op);
  });
}

Model::Model(FuncOp function, Interface interface, std::vector<Target> targets, bool isElementwise)
    : function(function), interface(std::move(interface)), targets(std::move(targets)),
      weights(function), allowsInPlace(isElementwise) {
  for (FuncOp kernel : function->getParentOfType<ModuleOp>().getOps<FuncOp>())
    if (kernel.isPrivate()) {
      kernelNumbers[kernel.getName()] = kernels.size();
      kernels.push_back(kernel);
    }
  if (this->interface.dims.empty())
    this->interface.workspaceSize = Arena(function).size;
}

std::string Model::getKernelSymbol(unsigned kernel, unsigned variant) const {
  // The dots keep these apart from anything that another model or a C program can define.
  return interface.name + ".kernel" + std::to_string(kernel) + "." + targets[variant].name;
}

std::vector<uint8_t> Model::getInPlaceRules() const {
  if (!allowsInPlace)
    return {};
  FuncOp main = function;
  llvm::DenseMap<Value, size_t> firstUse, lastUse;
  llvm::DenseSet<size_t> slicingSteps;
  for (auto [step, launch] : llvm::enumerate(main.getOps<LaunchOp>())) {
    if (!getKernel(launch).getOps<SliceOp>().empty())
      slicingSteps.insert(step + 1);
    for (Value buffer : launch.getBuffers())
      firstUse.try_emplace(buffer, lastUse[buffer] = step + 1);
  }
  // A kernel without slices reads each element of such an input just before it writes that of the
  // output. One with slices, as for complex numbers, might read it later.
  std::vector<uint8_t> rules;
  for (Value output : main.front().getTerminator()->getOperands())
    for (Value input : main.getArguments()) {
      size_t read = lastUse.lookup(input), written = firstUse.lookup(output);
      bool isSafe = read < written || (read == written && !slicingSteps.contains(read));
      rules.push_back(isSafe ? TENON_IN_PLACE_DIRECT : TENON_IN_PLACE_STAGED);
    }
  return rules;
}

} // namespace tenon
