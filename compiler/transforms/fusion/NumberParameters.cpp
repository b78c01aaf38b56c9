// An exporter unrolls a loop over classes or steps, and leaves the counter as a number in each
// copy.
#include "compiler/transforms/fusion/NumberParameters.h"

#include "compiler/dialect/Annotations.h"
#include "compiler/dialect/Constants.h"
#include "compiler/dialect/ScheduleOps.h"

#include "mlir/IR/Builders.h"

namespace tenon::fusion {

template <typename View>
static Value skipSingleUses(Value value) {
  while (value.hasOneUse() && value.getDefiningOp<View>())
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether the starts of `slice` only move an address. Seams, the divisions of a reshape that is
/// not dense, and the loads that the parts of a record share need them as numbers.
static bool isOnlyReadOfArgument(FuncOp kernel, SliceOp slice) {
  Value reshaped = skipSingleUses<TransposeOp>(slice.getInput());
  auto argument = dyn_cast<mlir::BlockArgument>(skipSingleUses<ReshapeOp>(reshaped));
  return argument && argument.hasOneUse() &&
         (argument == reshaped || !kernel.getArgAttr(argument.getArgNumber(), stridesAttribute));
}

/// Whether no code would gain from knowing `value`, as a division does from knowing its divisor.
static bool isOnlyPassedOn(Value value) {
  using enum Function;
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    if (auto map = dyn_cast<MapOp>(user))
      return llvm::is_contained({Add, Eq}, map.getFunction());
    return isa<BroadcastOp, ReshapeOp>(user) ? isOnlyPassedOn(user->getResult(0))
                                             : isa<CopyOp, ConcatOp, mlir::func::ReturnOp>(user);
  });
}

SmallVector<mlir::NamedAttribute> replaceNumbers(FuncOp kernel, StringRef prefix) {
  SmallVector<mlir::NamedAttribute> parameters;
  mlir::OpBuilder builder(kernel.getContext());
  auto getParameter = [&](const Expr &number) {
    std::string name = (prefix + "n" + Twine(parameters.size())).str();
    parameters.push_back(builder.getNamedAttr(name, ExprsAttr::get(kernel.getContext(), number)));
    return Expr::symbol(name);
  };
  for (Operation &op : llvm::make_early_inc_range(kernel.front())) {
    if (auto slice = dyn_cast<SliceOp>(op); slice && isOnlyReadOfArgument(kernel, slice)) {
      Shape starts(slice.getStarts());
      for (auto [start, part, whole] : llvm::zip(starts, shapeOf(slice), shapeOf(slice.getInput())))
        if (start.getConstant().value_or(-1) >= 0 && part != whole)
          start = getParameter(start);
      slice.setStartsAttr(ExprsAttr::get(kernel.getContext(), starts));
    } else if (auto constant = dyn_cast<ConstantOp>(op);
               constant && elementTypeOf(constant) == ElementType::I64 &&
               elementCountOf(constant) == 1 && isOnlyPassedOn(constant)) {
      // A symbol is never negative.
      int64_t number = getTensor(constant).getInteger(0);
      if (number < 0)
        continue;
      builder.setInsertionPoint(constant);
      constant.replaceAllUsesWith(DimsOp::create(builder, constant.getLoc(), constant.getType(),
                                                 Shape{getParameter(number)})
                                      .getResult());
      constant.erase();
    }
  }
  return parameters;
}

} // namespace tenon::fusion
