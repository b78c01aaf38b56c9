// A tensor is overwritten only after its last read, and a state after the last step that can fail.
#include "compiler/codegen/model/InPlace.h"

#include "compiler/codegen/Kernels.h"
#include "compiler/dialect/IndexMaps.h"

#include "tenon/abi.h"

namespace tenon {
namespace {

bool uses(Operation &step, Value buffer) {
  return !isa<BufferOp>(step) &&
         llvm::any_of(buffer.getUsers(), [&](Operation *user) { return step.isAncestor(user); });
}

/// The requirements of the function's own block are checked at its start, or with a size.
bool canFail(const Model &model, Operation &step) {
  bool mayFail = false;
  step.walk([&](Operation *op) {
    auto launch = dyn_cast<LaunchOp>(op);
    auto size = dyn_cast<SizeOp>(op);
    mayFail |= (size && size.getValue()) || (isa<RequireOp>(op) && op != &step) ||
               (launch && canFault(model.getKernel(launch)));
  });
  return mayFail;
}

/// Whether each element of `state` goes only into the same element of `next`.
bool isElementByElement(const Model &model, LaunchOp launch, Value state, Value next) {
  FuncOp kernel = model.getKernel(launch);
  ValueRange buffers = launch.getBuffers();
  unsigned read = llvm::find(buffers, state) - buffers.begin(), written = kernel.getNumArguments();
  if (kernel.getNumResults() != 1 || buffers.back() != next || llvm::count(buffers, state) != 1 ||
      llvm::count(buffers, next) != 1 || launch.getOffsets()[read] != launch.getOffsets().back() ||
      getSlotType(kernel, read) != getSlotType(kernel, written) ||
      getSlotStrides(kernel, read) != getSlotStrides(kernel, written))
    return false;
  llvm::DenseSet<Value> derived{kernel.getArgument(read)};
  for (Operation &op : kernel.front().without_terminator()) {
    bool isDerived = llvm::any_of(op.getOperands(), [&](Value x) { return derived.contains(x); });
    if (isDerived ? !isa<MapOp>(op) : !isa<MapOp, View, ReduceOp, ConstantOp, DimsOp, IotaOp>(op))
      return false;
    if (isDerived)
      derived.insert(op.getResult(0));
  }
  return true;
}

} // namespace

std::vector<uint8_t> findInPlaceRules(const Model &model) {
  FuncOp main = model.entries[0].function;
  llvm::DenseMap<Value, size_t> firstUse, lastUse;
  llvm::DenseSet<size_t> multiPassSteps;
  // All that is in a loop or a branch counts as one step, which may read and write in any order.
  for (auto [step, op] : llvm::enumerate(main.front()))
    op.walk([&, number = step + 1](LaunchOp launch) {
      FuncOp kernel = model.getKernel(launch);
      if (launch->getParentOp() != main || !kernel.getOps<SliceOp>().empty() ||
          !llvm::all_equal(kernel.getResultTypes()))
        multiPassSteps.insert(number);
      for (Value buffer : launch.getBuffers())
        firstUse.try_emplace(buffer, lastUse[buffer] = number);
    });
  // Most kernels read each element of such an input just before they write that of the output. One
  // with slices, as for complex numbers, or with unlike results might read it later.
  std::vector<uint8_t> rules;
  for (Value output : main.front().getTerminator()->getOperands())
    for (Value input : main.getArguments().take_front(model.interface.inputs.size())) {
      size_t read = lastUse.lookup(input), written = firstUse.lookup(output);
      bool isSafe = read < written || (read == written && !multiPassSteps.contains(read));
      rules.push_back(isSafe ? TENON_IN_PLACE_DIRECT : TENON_IN_PLACE_STAGED);
    }
  return rules;
}

bool canUpdateInPlace(const Model &model, unsigned number) {
  FuncOp main = model.entries[0].function;
  mlir::Block &block = main.front();
  Value state = block.getArguments().take_back(model.interface.states.size())[number];
  Value next = block.getTerminator()->getOperand(model.interface.outputs.size() + number);
  // An append writes past the end of what the state holds, or else after all that can fail.
  if (state == next)
    return true;
  bool isOverwritten = false;
  for (Operation &step : block.without_terminator()) {
    bool wasOverwritten = isOverwritten;
    isOverwritten |= uses(step, next);
    if (!isOverwritten)
      continue;
    if (canFail(model, step))
      return false;
    auto launch = dyn_cast<LaunchOp>(step);
    if (uses(step, state) &&
        (wasOverwritten || !launch || !isElementByElement(model, launch, state, next)))
      return false;
  }
  return true;
}

bool mayRestartState(const Model &model, LaunchOp launch) {
  ArrayRef<State> states = model.interface.states;
  auto arguments = FuncOp(model.entries[0].function).getArguments().take_back(states.size());
  auto slots = llvm::zip(launch.getBuffers(), launch.getOffsets());
  for (auto [buffer, offset] : llvm::drop_begin(slots, model.getKernel(launch).getNumArguments())) {
    auto *argument = llvm::find(arguments, buffer);
    if (argument == arguments.end())
      continue;
    const State &state = states[argument - arguments.begin()];
    Shape strides = rowMajorStrides(state.getLargestShape());
    if (llvm::none_of(llvm::seq(strides.size()), [&, start = offset](size_t axis) {
          return provablyLessEqual(state.port.shape[axis] * strides[axis], start);
        }))
      return true;
  }
  return false;
}

} // namespace tenon
