// Counts a kernel's arithmetic op by op, and its traffic operand by operand.
#include "compiler/codegen/model/Work.h"

#include "compiler/dialect/Estimator.h"
#include "compiler/dialect/Reducing.h"
#include "compiler/dialect/ScheduleOps.h"

namespace tenon {
namespace {

Expr countFlops(Operation *op) {
  if (op->getNumResults() != 1)
    return 0;
  Expr results = elementCountOf(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Expr>(op)
      // max, subtract, exp, add and divide
      .Case([&](SoftmaxOp) { return 5 * results; })
      // square, add and scale, after add and subtract for the mean
      .Case([&](NormalizeOp norm) { return (norm.getCentered() ? 5 : 3) * results; })
      .Case([&](Reducing reducing) {
        return (isa<Product>(op) ? 2 : 1) * results * product(reducing.getStepExtents());
      })
      .Case([&](ScanOp) { return results; })
      .Case([&](MapOp map) { return map.getFunction() == Function::Cast ? 0 : results; })
      .Case([&](ScatterOp scatter) {
        return scatter.getFunction() ? elementCountOf(scatter.getUpdates()) : 0;
      })
      .Default([](Operation *) { return 0; });
}

/// Slices and gathers read only a part of their operand.
Expr countElementsRead(Value value) {
  Expr read;
  for (mlir::OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    if (!isa<View, GatherOp>(user) || use.getOperandNumber() != 0)
      return elementCountOf(value);
    read += countElementsRead(user->getResult(0));
  }
  return min(read, elementCountOf(value));
}

Operation *findContraction(FuncOp kernel) {
  auto found = llvm::find_if(kernel.front(), [](Operation &op) { return isContraction(&op); });
  return found == kernel.front().end() ? nullptr : &*found;
}

} // namespace

std::string describeFactors(FuncOp kernel) {
  Operation *op = findContraction(kernel);
  auto name = [&](unsigned position) { return getName(elementTypeOf(op->getOperand(position))); };
  if (auto contraction = dyn_cast_if_present<ContractOp>(op);
      contraction && contraction.getScales())
    return (name(0) + " x u" + Twine(contraction.getEncoding().getBits())).str();
  return op ? (name(0) + " x " + name(1)).str() : "";
}

bool runsInIntegers(FuncOp kernel) {
  auto isReal = [](Value value) { return isFloat(elementTypeOf(value)); };
  if (Operation *op = findContraction(kernel))
    return !isReal(op->getResult(0)) || !isReal(op->getOperand(0));
  return llvm::none_of(kernel.front(),
                       [&](Operation &op) { return llvm::any_of(op.getOperands(), isReal); });
}

Work countWork(FuncOp kernel) {
  Work work;
  auto addBytes = [&](Value value, const Expr &elements) {
    work.bytes += elements * getByteSize(elementTypeOf(value));
  };
  for (Value argument : kernel.getArguments())
    addBytes(argument, countElementsRead(argument));
  Expr written;
  for (Value result : kernel.front().getTerminator()->getOperands()) {
    addBytes(result, elementCountOf(result));
    written += elementCountOf(result);
  }
  kernel.walk([&](Operation *op) {
    work.flops += countFlops(op);
    if (auto hole = dyn_cast<HoleOp>(op))
      addBytes(hole, -elementCountOf(hole));
  });
  // With nothing to write, a kernel reads nothing either.
  work.bytes *= min(written, 1);
  return work;
}

Operation *findHeaviestOp(FuncOp kernel) {
  Operation *heaviest = nullptr;
  int64_t most = 1;
  kernel.walk([&](Operation *op) {
    if (int64_t flops = estimate(countFlops(op), op); flops >= most) {
      heaviest = op;
      most = flops;
    }
  });
  return heaviest;
}

} // namespace tenon
